"""The standard ABI against MPICH 5: the one that TW_MPICH names, or else conda-forge's."""

import os
import shutil
from pathlib import Path

import pytest

INSTALLED = "installed"  # A file that tells a whole installation from an interrupted one.


@pytest.fixture(scope="module")
def mpich(run, sanitized, build_dir):
    """Its prefix. What micromamba installs is kept in the build directory."""
    if sanitized:
        pytest.skip("MPICH's programs and library have no sanitizers")
    if named := os.environ.get("TW_MPICH"):
        assert Path(named, "bin/mpicxx_abi").exists(), "TW_MPICH names no MPICH with the MPI ABI"
        return Path(named)
    prefix = build_dir / "mpich"
    if (prefix / INSTALLED).exists():
        return prefix
    if not shutil.which("micromamba"):
        pytest.skip("there is no micromamba to install MPICH 5, and TW_MPICH is not set")
    shutil.rmtree(prefix, ignore_errors=True)
    create = ["micromamba", "create", "-y", "-q", "-p", prefix, "--override-channels"]
    result = run("timeout", 120, *create, "-c", "conda-forge", "mpich=5", timeout=150, check=False)
    if result.returncode != 0:
        why = " ".join(result.stderr.split())[-300:] or f"status {result.returncode}"
        pytest.skip(f"micromamba could not install MPICH 5: {why}")
    (prefix / INSTALLED).touch()
    return prefix


def test_their_header_on_our_library(mpich, run, run_job, build_dir, tmp_path):
    sources = sorted((Path(__file__).parent / "comparison").glob("*.cpp"))
    joined = tmp_path / "comparison.cpp"
    joined.write_text("".join(f'#include "{path}"\n' for path in sources))
    # The standard ABI has toint and fromint instead.
    renamed = ["-DMPI_Comm_c2f=MPI_Comm_toint", "-DMPI_Comm_f2c=MPI_Comm_fromint"]
    compiler = [mpich / "bin/mpicxx_abi", "-cxx=c++", "-std=c++20", *renamed]
    run(*compiler, joined, "-o", tmp_path / "theirs", timeout=300)
    preload = f"LD_PRELOAD={build_dir}/lib/mpi/libmpi_abi.so.1"
    expected = run_job(3, build_dir / "tests/mpi/comparison/comparison", "--quick").stdout
    assert run_job(3, "env", preload, tmp_path / "theirs", "--quick").stdout == expected


def test_our_header_on_their_library(mpich, run, source_dir, build_dir, tmp_path):
    mpicc = build_dir / "tools/tagwire-mpicc"
    run(mpicc, source_dir / "examples/solver.c", "-o", tmp_path / "ours")
    preload = f"LD_PRELOAD={mpich}/lib/libmpi_abi.so.1"
    job = run(mpich / "bin/mpiexec", "-n", 2, "env", preload, tmp_path / "ours")
    assert job.stdout.count(" 0 wrong points") == 1
