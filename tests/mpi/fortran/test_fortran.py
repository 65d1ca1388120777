"""mpif.h, mpi and mpi_f08, each of which runs the same cases."""

import functools
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest
from places import BUILD_DIR, SOURCE_DIR

HERE = Path(__file__).parent
BINDINGS = {"mpif.h": 77, "mpi": 90, "mpi_f08": 2008}
UNITS = "checks arguments callbacks faults files processes profiler sections main".split()
FOR_ALL, FOR_F08 = (
    re.findall(r"case \('(\w+)'\)", part) for part in (HERE / "main.F90").read_text().split("#if")
)


@pytest.fixture(scope="module")
def program(run, mpifort, tmp_path_factory):
    @functools.cache
    def compiled_for(binding):
        directory = tmp_path_factory.mktemp("fortran")
        flags = [f"-DBINDING={BINDINGS[binding]}", "-ffree-line-length-none"]
        # mpif.h has no interfaces, and so the compiler compares calls with each other.
        flags += ["-fallow-argument-mismatch", "-w"] if binding == "mpif.h" else []
        sources = [HERE / f"{unit}.F90" for unit in UNITS]
        run(mpifort, *flags, *sources, HERE / "c_side.c", "-o", "cases", cwd=directory)
        return directory / "cases"

    return compiled_for


@pytest.mark.parametrize(
    "binding, case",
    [(binding, case) for binding in BINDINGS for case in FOR_ALL]
    + [("mpi_f08", case) for case in FOR_F08],
)
def test_case(run_job, program, binding, case, tmp_path):
    settings = {"TAGWIRE_DEVICES": "lo", "TAGWIRE_NAME_DIRECTORY": str(tmp_path / "names")}
    job = run_job(2, program(binding), case, cwd=tmp_path, env=settings)
    assert job.stdout == "passed\npassed\n"


@pytest.mark.parametrize(
    "module, call",
    [
        ("mpi", "MPI_Barrier(MPI_COMM_WORLD)"),
        ("mpi", "MPI_Win_attach(MPI_WIN_NULL, ierror, 4, ierror)"),
        ("mpi_f08", "MPI_Barrier(MPI_INFO_NULL)"),
    ],
)
def test_the_modules_check_arguments(run, mpifort, module, call):
    source = f"use {module}\ninteger ierror\ncall {call}\nend\n"
    command = [mpifort, "-fsyntax-only", "-ffree-form", "-x", "f95", "-"]
    result = run(*command, input=source, check=False)
    assert result.returncode != 0 and re.search(":3:.*(argument|specific)", result.stderr, re.S)


@pytest.mark.parametrize("form", ["-ffixed-line-length-72", "-ffixed-line-length-132"])
def test_the_header_is_also_in_fixed_form(run, mpifort, tmp_path, form):
    source = tmp_path / "fixed.f"
    lines = ["implicit none", "include 'mpif.h'", "print *, MPI_WTIME(), MPI_COMM_WORLD", "end"]
    source.write_text("".join(f"      {line}\n" for line in lines))
    assert run(mpifort, "-fsyntax-only", form, source).stderr == ""


def test_plugins_that_are_loaded_apart_share_the_sentinels(run, mpifort, sanitized, tmp_path):
    if sanitized:
        pytest.skip("Python cannot load a sanitized library")
    (tmp_path / "plugin.f90").write_text(
        "integer(8) function bottom() bind(c)\nuse mpi\n"
        "call MPI_Get_address(MPI_BOTTOM, bottom, ierror)\nend\n"
    )
    run(mpifort, "-shared", "-fPIC", "plugin.f90", "-o", "a.so", cwd=tmp_path)
    shutil.copy(tmp_path / "a.so", tmp_path / "b.so")
    script = "import ctypes; print([ctypes.CDLL(f'./{name}.so').bottom() for name in 'ab'])"
    assert run(sys.executable, "-c", script, cwd=tmp_path).stdout == "[0, 0]\n"


def test_every_function_of_the_table_is_exported_with_its_twin(run, mpifort):
    expected = set()
    for function in runpy.run_path(SOURCE_DIR / "lib/mpi/bindings/table.py")["read_functions"]():
        name = function.name.lower()
        if "c_only" in function.marks:
            continue
        if not function.is_twin:
            expected.add(f"{name}_")
        if "no_f08" not in function.marks:
            expected.add(f"{function.name}_f08ts" if "async" in function.marks else f"{name}_f08_")
    listing = run("nm", "-Dj", "--defined-only", BUILD_DIR / "lib/mpi/libmpifort_abi.so").stdout
    assert {"mpi_send_", "MPI_Isend_c_f08ts", "mpi_win_fence_f08_"} < expected
    twins = {("p" if name.islower() else "P") + name for name in expected}
    assert (expected | twins) - set(listing.split()) == set()
