"""The standard ABI against MPICH 5, whose prefix TW_MPICH names."""

import os
from pathlib import Path

import pytest

PREFIX = Path(os.environ.get("TW_MPICH", "/nonexistent"))
pytestmark = [
    pytest.mark.large,
    pytest.mark.skipif(not PREFIX.exists(), reason="TW_MPICH names no installation of MPICH 5"),
]


def test_their_header_on_our_library(run, run_job, build_dir, tmp_path):
    sources = sorted((Path(__file__).parent / "comparison").glob("*.cpp"))
    # The standard ABI has toint and fromint instead.
    renamed = ["-DMPI_Comm_c2f=MPI_Comm_toint", "-DMPI_Comm_f2c=MPI_Comm_fromint"]
    compiler = [PREFIX / "bin/mpicxx_abi", "-cxx=c++", "-std=c++20", *renamed]
    run(*compiler, *sources, "-o", tmp_path / "theirs", timeout=300)
    preload = f"LD_PRELOAD={build_dir}/lib/mpi/libmpi_abi.so.1"
    expected = run_job(3, build_dir / "tests/mpi/comparison/comparison", "--quick").stdout
    assert run_job(3, "env", preload, tmp_path / "theirs", "--quick").stdout == expected


def test_our_header_on_their_library(run, source_dir, build_dir, tmp_path):
    mpicc = build_dir / "tools/tagwire-mpicc"
    run(mpicc, source_dir / "examples/solver.c", "-o", tmp_path / "ours")
    preload = f"LD_PRELOAD={PREFIX}/lib/libmpi_abi.so.1"
    job = run(PREFIX / "bin/mpiexec", "-n", 2, "env", preload, tmp_path / "ours")
    assert job.stdout.count(" 0 wrong points") == 1
