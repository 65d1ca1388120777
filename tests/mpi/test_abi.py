"""The standard ABI against MPICH 5: the one that TW_MPICH names, or else conda-forge's."""

from pathlib import Path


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
