"""MPI programs that spawn ranks or lose them, under each launcher."""

import os

import pytest
from daemons import start_slurm, start_sshd
from places import BUILD_DIR, LOCAL_SSH, MPICH_PRELOADS, RUNNER, SOURCE_DIR

ELASTIC = BUILD_DIR / "tests/system/cluster/elastic"
MPIRUN = "mpirun.openmpi --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo".split()
REMOTE = [RUNNER, "--ssh", LOCAL_SSH]
LOOPBACK = {"TAGWIRE_DEVICES": "lo"}
NO_LEAK_CHECK = {"ASAN_OPTIONS": "detect_leaks=0"}


def children(parents, host=os.uname().nodename):
    return f"child of {parents} on {host}\n" * 2


@pytest.mark.parametrize("launcher", [[RUNNER, "-n", 1], []], ids=["runner", "alone"])
def test_a_deadlock_between_jobs_is_reported(run, launcher):
    result = run(*launcher, ELASTIC, "tangle", check=False)
    assert result.returncode != 0 and "the job was ended for a deadlock" in result.stderr
    assert "rank 0 of job 2 waits" in result.stderr and "from rank 0 of job 1" in result.stderr
    assert "cycle: 0 of job 1 -> 0 of job 2 -> 0 of job 1" in result.stderr


@pytest.mark.parametrize("key, value", [("host", "c:2"), ("hostfile", "hosts")])
def test_an_info_key_names_the_hosts(run, tmp_path, key, value):
    """Without it, the children would go to b."""
    (tmp_path / "hosts").write_text("c slots=2\n")
    command = [*REMOTE, "-H", "a,b:2,c", "-n", 1, ELASTIC, "spawn", key, value]
    assert run(*command, env=LOOPBACK, cwd=tmp_path).stdout == children(1, "c")


@pytest.mark.parametrize(
    "launcher, setting, sizes",
    [
        ([*REMOTE, "-H", "a:2,b:3", "-n", 1], "auto", "5 5"),
        ([*REMOTE, "-H", "a", "-n", 2], "", "2 2 2"),
        ([RUNNER, "--universe-size", 7, "-n", 1], "9", "7 7"),
        ([RUNNER, "-n", 2], "1", "1 2 2"),
        ([], "9", "9 9"),
    ],
)
def test_the_universe_size(run, launcher, setting, sizes):
    result = run(*launcher, ELASTIC, "universe", env=LOOPBACK | {"TAGWIRE_UNIVERSE_SIZE": setting})
    assert sorted(result.stdout.split()) == sizes.split()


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
    result = run(*runner, "-H", "node0:2,node1,node2", "-n", 2, ELASTIC, "spawn", "host", "node2")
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
