"""MPI programs that spawn ranks or lose them, under each launcher."""

import os

import pytest
from daemons import start_slurm, start_sshd
from places import BUILD_DIR, MPICH_PRELOADS, RUNNER, SOURCE_DIR

ELASTIC = BUILD_DIR / "tests/system/cluster/elastic"
MPIRUN = "mpirun.openmpi --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo".split()
NO_LEAK_CHECK = {"ASAN_OPTIONS": "detect_leaks=0"}


def children(parents, host=os.uname().nodename):
    return f"child of {parents} on {host}\n" * 2


@pytest.mark.parametrize("launcher", [[RUNNER, "-n", 1], []], ids=["runner", "alone"])
def test_a_deadlock_between_jobs_is_reported(run, launcher):
    result = run(*launcher, ELASTIC, "tangle", check=False)
    assert result.returncode != 0 and "the job was ended for a deadlock" in result.stderr
    assert "rank 0 of job 2 waits" in result.stderr and "from rank 0 of job 1" in result.stderr
    assert "cycle: 0 of job 1 -> 0 of job 2 -> 0 of job 1" in result.stderr


def test_a_rank_of_a_pmix_launcher_spawns(run):
    assert run(*MPIRUN, "-n", 3, ELASTIC, "spawn", env=NO_LEAK_CHECK).stdout == children(3)


def test_a_program_built_with_mpich_spawns(run, mpich, tmp_path):
    program, source = tmp_path / "elastic", SOURCE_DIR / "tests/system/cluster/elastic.c"
    run(mpich / "bin/mpicc", "-cc=cc", source, "-o", program)
    assert run(RUNNER, "--abi", "mpich", "-n", 2, program, "spawn").stdout == children(2)
    assert run(program, "spawn", env={"LD_PRELOAD": MPICH_PRELOADS}).stdout == children(1)
    options = ["--abi", "mpich", "--with-ft", "ulfm", "-n", 1]
    assert run(RUNNER, *options, "printenv", "MPIR_CVAR_ENABLE_FT").stdout == "1\n"


@pytest.mark.system
def test_spawning_on_another_host_and_losing_one(run, start, network, tmp_path):
    hosts = network(3)
    runner = [*hosts.switch.prefix, RUNNER, "--ssh", start_sshd(run, start, hosts, tmp_path)]
    result = run(*runner, "-H", "node0:2,node1,node2", "-n", 2, ELASTIC, "spawn", "node2")
    assert result.stdout == children(2, "node2")

    # node0 has rank 0, and relays for node2.
    options = ["--with-ft", "ulfm", "--host-timeout", 2, "--fan-out", 2]
    job = start(*runner, "-H", "node0:2,node1:2,node2", *options, ELASTIC, "survive")
    assert [job.stdout.readline() for _ in range(5)] == ["ready\n"] * 5
    hosts.cut(0)
    output, errors = job.communicate(timeout=60)
    assert (job.returncode, output) == (0, "3 ranks found 499500\n" * 3), errors
    assert "host node0 has not answered for 2 s (see --host-timeout); the job goes on" in errors


@pytest.mark.system
def test_spawning_on_allocated_nodes_that_have_no_rank(run, start, network, tmp_path):
    login = start_slurm(run, start, network(3), tmp_path, cpus=1)
    salloc = [*login, "ASAN_OPTIONS=detect_leaks=0", "salloc", "--quiet", "-N3"]
    lines = run(*salloc, RUNNER, "-n", 1, ELASTIC, "spawn").stdout.splitlines()
    assert sorted(lines) == ["child of 1 on node1", "child of 1 on node2"]
