"""The warning about ranks that use another MPI's library."""

import shutil
import subprocess
import sys

import pytest
from places import BUILD_DIR, LOCAL_SSH, RUNNER

# Loads a library, and stays until a line comes.
LOADER = "import ctypes, sys, time; time.sleep(0.2); ctypes.CDLL(sys.argv[1]); input()"


@pytest.fixture
def library(run, tmp_path):
    """library(name, needs=None) makes an empty shared library."""

    def make(name, needs=None):
        path = tmp_path / "a folder" / name
        path.parent.mkdir(exist_ok=True)
        run("cc", "-shared", f"-Wl,-soname,{name}", *linking(needs), "-xc", "/dev/null", "-o", path)
        return path

    return make


@pytest.fixture
def program(run, tmp_path):
    """program(library) makes one that is linked to it and exits at once."""

    def make(needs, rpath=True):
        flags = [*linking(needs, rpath), "-xc", "-", "-o", tmp_path / "brief"]
        run("cc", *flags, input="int main(void) { return 0; }")
        return tmp_path / "brief"

    return make


def linking(path, rpath=True):
    flags = ["-Wl,--no-as-needed", path] if path else []
    return flags + ([f"-Wl,-rpath,{path.parent}"] if path and rpath else [])


@pytest.mark.parametrize(
    "name, remedy",
    [
        ("libmpi.so.40", "tagwire-mpicc"),
        ("libmpi.so.120", "tagwire-mpicc"),
        ("libmpi.so.12.6.1", "--abi mpich"),
        ("libmpich.so.12", "--abi mpich"),
        ("libmpi_gnu_123.so.12", "tagwire-mpicc"),
        ("libmpi_abi.so.1", "LD_LIBRARY_PATH"),
    ],
)
def test_a_program_that_exits_at_once_is_named_once(run_job, library, program, name, remedy):
    foreign = library(name)
    [warning] = run_job(3, program(library("libsolver.so", foreign))).stderr.splitlines()
    assert f"uses {foreign}," in warning and remedy in warning


def test_the_library_is_the_one_that_the_rank_would_find(run, library, program):
    foreign = library("libmpi.so.12")
    brief = program(foreign, rpath=False)
    setting = ["-x", f"PATH={brief.parent}", "-x", "LD_LIBRARY_PATH=.", "--wdir", foreign.parent]
    words = ["--ssh", LOCAL_SSH, "-H", "a,b:2", "/bin/true", ":", "-n", 2, *setting, "brief"]
    [warning] = run(RUNNER, *words).stderr.splitlines()
    assert f"uses {foreign}," in warning


def test_an_interpreter_that_loads_it_later_under_a_wrapper(start, library):
    foreign = library("libmpi.so.40")
    wrapped = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-c", LOADER, foreign]
    job = start(RUNNER, "-n", 2, "--timeout", 20, "--stdin", "all", *wrapped, stdin=subprocess.PIPE)
    assert f"rank 0 uses {foreign}," in job.stderr.readline()
    assert job.communicate("\n", timeout=20) == ("", "") and job.returncode == 0


def test_nothing_is_said_of_a_job_of_one_or_of_similar_names(run_job, library, program):
    assert run_job(1, program(library("libmpi.so.40"))).stderr == ""
    assert run_job(2, program(library("libmpir.so.23"))).stderr == ""


@pytest.mark.parametrize(
    "name", ["libmpi_abi.so.1", "bindings/mpich/libmpi.so.12", "bindings/mpich/libmpich.so.12"]
)
def test_nothing_is_said_of_our_own_library(run_job, program, sanitized, name):
    if sanitized:
        pytest.skip("a sanitized library needs a sanitized program")
    ours = BUILD_DIR / "lib/mpi" / name
    assert run_job(2, program(ours)).stderr == ""
    lingering = LOADER.replace("input()", "time.sleep(0.3)")
    assert run_job(2, sys.executable, "-c", lingering, ours).stderr == ""


def test_the_search_runs_no_program_again(run, run_job, tmp_path):
    source = '#include <stdio.h>\nint main(void) { return fputs("x", fopen("log", "a")) < 0; }'
    for flags in ([], ["-static"]):
        run("cc", *flags, "-xc", "-", "-o", tmp_path / "appender", input=source)
        assert run_job(2, "./appender", cwd=tmp_path).stderr == ""
    assert (tmp_path / "log").read_text() == "xxxx"


@pytest.mark.skipif(not shutil.which("mpicc.openmpi"), reason="needs Open MPI")
def test_open_mpi_itself(run, run_job, tmp_path):
    source = "#include <mpi.h>\nint main(void) { MPI_Init(0, 0); return MPI_Finalize(); }"
    run("mpicc.openmpi", "-xc", "-", "-o", tmp_path / "theirs", input=source)
    alone = {"OMPI_MCA_btl": "self", "OMPI_MCA_pml": "ob1", "OMPI_MCA_ess_singleton_isolated": "1"}
    assert "/libmpi.so.40" in run_job(2, "env", tmp_path / "theirs", env=alone, check=False).stderr
