"""Packages that others have built with MPICH, under tagwire-run --abi mpich."""

import json
import re
import shutil
import sysconfig
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SCALAPACK = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "scalapack/mpich-tests")
MUMPS = "-ksp_type preonly -pc_type lu -pc_factor_mat_solver_type mumps"

pytestmark = pytest.mark.system


@pytest.fixture
def output_of(run_job, sanitized, tmp_path):
    """output_of(ranks, *command) also checks that so many ranks have joined one job of ours."""
    if sanitized:
        pytest.skip("these packages have no sanitizers")

    def run(ranks, *command):
        env = {"OMP_NUM_THREADS": "1"}
        result = run_job(ranks, "--abi", "mpich", "--explain", *command, cwd=tmp_path, env=env)
        assert f"rank 0 reaches rank {ranks - 1} by shm" in result.stderr
        assert "another MPI" not in result.stderr
        return result.stdout

    return run


def test_mpi4py(output_of, mpich_python):
    triangle = sum(range(100_000))
    alike = {"library": "tagwire", "sum": 6 * triangle, "digits": 123, "window": 6, "error": True}
    assert json.loads(output_of(3, mpich_python, HERE / "with_mpi4py.py")) == [
        alike | {"object": {"from": left}, "status": [left, 7], "array": (left + 1) * triangle}
        for left in (2, 0, 1)
    ]


@pytest.mark.parametrize("method, options", [("cg", "-ksp_type cg"), ("mumps", MUMPS)])
def test_petsc4py(output_of, mpich_python, method, options):
    output = output_of(3, mpich_python, HERE / "with_petsc4py.py", options)
    ranks, peak, total, used = output.split()
    assert (ranks, used) == ("3", method)
    exact = [x * (200 - x) for x in range(200)]
    assert [float(peak), float(total)] == pytest.approx([max(exact), sum(exact)], rel=1e-9)


def test_h5py(output_of, mpich_python):
    assert output_of(3, mpich_python, HERE / "with_h5py.py", "table.h5") == "3000 3000\n"


def test_an_environment_keeps_its_newer_cxx_library(output_of, mpich_python):
    script = """
import ctypes, mpi4py.MPI
ctypes.CDLL("libhdf5_cpp.so")
mpi4py.MPI.COMM_WORLD.allreduce(1)
print(*(line for line in open("/proc/self/maps") if "stdc++" in line))
"""
    output = output_of(2, mpich_python, "-c", script)
    assert f"{mpich_python.parents[1]}/lib/libstdc++" in output


@pytest.mark.skipif(not SCALAPACK.exists(), reason="needs Debian's scalapack-mpi-test")
@pytest.mark.parametrize("program, data", [("xdinv", "INV"), ("xzhrd", "HRD")])
def test_scalapack(output_of, tmp_path, program, data):
    shutil.copy(SCALAPACK / f"{data}.dat", tmp_path)
    output = output_of(4, SCALAPACK / program)
    # With fewer ranks, the cases on larger grids would count as skipped.
    totals = re.findall(r"Finished +(\d+) tests", output)
    assert totals and re.findall(r"(\d+) tests completed and passed", output) == totals
    assert int(totals[0]) > 0
