"""libmpi_abi and its compiler wrappers, where no other MPI can serve as the reference."""

import re
import shlex

import pytest


@pytest.fixture(scope="module")
def mpicc(build_dir):
    return build_dir / "tools" / "tagwire-mpicc"


@pytest.fixture(scope="module")
def ending(run, mpicc, source_dir, tmp_path_factory):
    """Compiled and linked in two steps, under a name that needs quoting."""
    program = tmp_path_factory.mktemp("ending") / "it's a $program"
    strict = ["-std=c89", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    run(mpicc, *strict, "-c", source_dir / "tests/mpi/ending.c", "-o", f"{program}.o")
    run(mpicc, f"{program}.o", "-o", program)
    return program


@pytest.mark.gtest("tests/mpi/mpi-tests")
def test_calls(gtest_case):
    gtest_case.run(ranks=2)


def test_a_program_runs_alone_and_can_be_profiled(run, ending):
    assert run(ending, env={"LD_LIBRARY_PATH": ""}).stdout == "size 1, profiled 1"


@pytest.mark.parametrize("code, status", [(42, 42), (-1, 255), (256, 1)])
def test_abort_gives_the_status_and_keeps_the_last_output(run, run_job, ending, code, status):
    alone = run(ending, "abort", code, check=False)
    in_a_job = run_job(3, ending, "abort", code, check=False)
    for result in alone, in_a_job:
        assert result.returncode == status
        assert "profiled 1" in result.stdout
        assert "MPI_Abort" in result.stderr


@pytest.mark.parametrize(
    "how, message",
    [
        ("rank", r"rank 1 .*MPI_Send: destination rank 41 .*MPI_ERR_RANK"),
        ("unsupported", r"MPI_Win_free: .*MPI_ERR_UNSUPPORTED_OPERATION"),
        ("early", r"MPI_Comm_size: called before MPI_Init"),
        ("late", r"MPI_Barrier: called after MPI_Finalize"),
        ("unfinalized", r"rank 1 .*without finalizing"),
    ],
)
def test_an_error_ends_the_job_by_default(run_job, ending, how, message):
    result = run_job(2, ending, how, check=False)
    assert result.returncode != 0
    assert re.search(message, result.stderr), result.stderr


def test_a_failure_to_start_names_its_cause(run, ending):
    result = run(ending, env={"TAGWIRE_TRANSPORTS": "pigeon"}, check=False)
    assert result.returncode != 0
    assert re.search("MPI_Init: .*pigeon", result.stderr), result.stderr


def test_the_exports_are_the_functions_of_the_header_and_their_twins(run, source_dir, build_dir):
    header = (source_dir / "include/mpi/mpi.h").read_text()
    declared = set(re.findall(r"^TW_MPI\(\s*\w+,\s*(\w+)", header, re.MULTILINE))
    listing = run("nm", "-D", "--defined-only", build_dir / "lib/mpi/libmpi_abi.so.1").stdout
    address_of = {name: address for address, _, name in map(str.split, listing.splitlines())}
    assert set(address_of) == declared | {f"P{name}" for name in declared}
    assert all(address_of[name] == address_of[f"P{name}"] for name in declared)


def test_the_cxx_wrapper_links_the_cxx_library(run, run_job, build_dir, tmp_path):
    source = """#include <mpi.h>
        #include <iostream>
        int main() { MPI_Init(nullptr, nullptr); std::cout << "hi\\n"; return MPI_Finalize(); }"""
    run(build_dir / "tools/tagwire-mpicxx", "-x", "c++", "-", "-o", tmp_path / "hi", input=source)
    assert run_job(2, tmp_path / "hi").stdout == "hi\nhi\n"


def test_show_prints_a_command_that_a_shell_reads_back(run, mpicc):
    odd = ["-DTEXT='a  b'", "$(x) *.c", ""]
    words = shlex.split(run(mpicc, "-show", *odd, env={"TAGWIRE_CC": "env my-cc"}).stdout)
    assert words[:2] == ["env", "my-cc"]
    assert [word for word in words if word in odd] == odd
    assert words[-1] == "-lmpi_abi"
    assert "-lmpi_abi" in run(mpicc, "-show").stdout
    assert "-lmpi_abi" not in run(mpicc, "-show", "-c", "a.c").stdout


def test_options_alone_link_nothing(run, mpicc):
    assert "version" in run(mpicc, "-v").stderr


@pytest.mark.parametrize("habit", ["only-sends", "freed-receive", "unmatched-freed", "listener"])
def test_an_unusual_but_correct_habit(run_job, build_dir, habit, tmp_path):
    run_job(2, build_dir / "tests/mpi/habits", habit, tmp_path / "cue", timeout=30)
