"""tagwire-run --abi."""

import re

import pytest
from places import BUILD_DIR, LOCAL_SSH, MPICH_PRELOADS, RUNNER

MPICH = ["--abi", "mpich"]
SHOW = ["sh", "-c", "echo $LD_PRELOAD"]
COUNT = {"TAGWIRE_STATS": "1"}

# Rank 0 sends to rank 1, or else each sends to the other.
SENDS = """
#include <mpi.h>
#include <stdlib.h>
int main(int count, char** arguments) {
  int rank, size = 1 << 20;
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  char* data = calloc(size, 1);
  if (rank == 0 || count > 1) MPI_Send(data, size, MPI_CHAR, 1 - rank, 5, MPI_COMM_WORLD);
  else MPI_Recv(data, size, MPI_CHAR, 0, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return MPI_Finalize();
}
"""


@pytest.fixture(scope="module")
def sends(run, mpich, tmp_path_factory):
    program = tmp_path_factory.mktemp("sends") / "sends"
    run(mpich / "bin/mpicc", "-cc=cc", "-xc", "-", "-xnone", "-o", program, input=SENDS)
    return program


def ranks_that_counted(counter, result):
    return len(re.findall(rf"\b{counter}\W+[1-9]", result.stderr))


def test_an_unknown_interface_is_refused(run_job):
    result = run_job(1, "--abi", "ompi", "true", check=False)
    assert result.returncode == 2 and re.search("--abi: ompi .*standard,mpich", result.stderr)


def test_the_standard_interface_needs_no_library(run_job):
    assert run_job(1, "--abi", "standard", *SHOW).stdout == "\n"


def test_the_users_preload_stays_first(run_job, sanitized):
    if sanitized:
        pytest.skip("a sanitized library needs a sanitized program")
    result = run_job(1, "--shared-heap", *MPICH, *SHOW, env={"LD_PRELOAD": "libm.so.6"})
    assert result.stdout == f"libm.so.6:{MPICH_PRELOADS}:{BUILD_DIR}/lib/libtagwire-malloc.so\n"


def test_it_beats_an_rpath_on_every_host(run, mpich_solver):
    assert "(RPATH)" in run("readelf", "-d", mpich_solver).stdout
    hosts = ["--ssh", LOCAL_SSH, "-H", "a,b:2"]
    result = run(RUNNER, *hosts, *MPICH, "sh", "-c", 'sleep 0.1; "$0" | cat', mpich_solver)
    assert result.stdout.count(" 0 wrong points") == 1 and "warning" not in result.stderr


def test_the_warning_names_it(run_job, mpich_solver):
    alone = {"MPIR_CVAR_CH4_NETMOD": "ucx", "UCX_TLS": "self"}
    assert "--abi mpich" in run_job(2, mpich_solver, env=alone, check=False).stderr


def test_a_deadlock_is_reported(run_job, sends):
    result = run_job(2, *MPICH, "--deadlock-after", 0.05, sends, "both", check=False)
    wait = "rank 0 waits in MPI_Send for rank 1 to receive 1048576 bytes with tag 5"
    assert result.returncode == 1 and f"{wait} on MPI_COMM_WORLD" in result.stderr


def test_an_error_names_the_call(run_job, sends):
    result = run_job(1, *MPICH, sends, check=False)
    assert result.returncode != 0
    assert re.search(r"MPI_Send: destination rank 1 is not in .*MPI_ERR_RANK", result.stderr)


@pytest.mark.parametrize("option, mapped", [([], 0), (["--shared-heap"], 1)])
def test_counters_and_the_shared_heap(run_job, sends, option, mapped):
    result = run_job(2, *MPICH, *option, sends, env=COUNT | {"TAGWIRE_RENDEZVOUS": "read"})
    assert ranks_that_counted("rendezvous_sends", result) == 1
    assert min(ranks_that_counted("shm_mapped_copies", result), 1) == mapped
