"""Real launchers: sshd, Slurm and Open MPI's mpirun."""

import os
import re
import time
from pathlib import Path

import pytest
from daemons import start_slurm, start_sshd
from places import BUILD_DIR, LOCAL_SSH, RUNNER

COMPARISON = [BUILD_DIR / "tests/mpi/comparison/comparison", "--quick"]
BENCH = BUILD_DIR / "benchmarks/tagwire-bench"
HANGS = BUILD_DIR / "tests/bad_days/hangs"
CPUS = len(os.sched_getaffinity(0))
EXPLAIN = {"TAGWIRE_EXPLAIN": "1", "ASAN_OPTIONS": "detect_leaks=0"}
MPIRUN = "mpirun.openmpi --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo".split()

system = pytest.mark.system


@pytest.fixture
def expected(run_job):
    return lambda ranks: run_job(ranks, *COMPARISON).stdout


@pytest.mark.parametrize("transport", ["shm", "udp"])
def test_under_open_mpis_mpirun(run, expected, transport):
    settings = {"TAGWIRE_TRANSPORTS": "udp", "TAGWIRE_DEVICES": "lo"} if transport == "udp" else {}
    result = run(*MPIRUN, "-n", 3, *COMPARISON, env=EXPLAIN | settings)
    assert result.stdout == expected(3)
    assert f"rank 0 reaches rank 2 by {transport}" in result.stderr


def test_an_abort_ends_a_pmix_job(run):
    result = run(*MPIRUN, "-n", 2, BUILD_DIR / "tests/queue/c-api", "no coffee", check=False)
    assert result.returncode == 42 and "no coffee" in result.stderr


@pytest.mark.parametrize(
    "variable, value",
    [("PMI_SIZE", "4"), ("SLURM_STEP_NUM_TASKS", "2"), ("PMIX_NAMESPACE", "gone")],
)
def test_a_launcher_that_we_cannot_talk_to(run, tmp_path, variable, value):
    result = run(HANGS, "computes", env={variable: value, "TMPDIR": str(tmp_path)}, check=False)
    assert result.returncode != 0 and variable in result.stderr and result.stdout == ""


@system
def test_under_slurm(run, start, network, tmp_path, expected):
    there = start_slurm(run, start, network(1)[0], tmp_path, CPUS)
    result = run(*there, "srun", "--mpi=pmix", "--overcommit", "-n3", *COMPARISON, env=EXPLAIN)
    assert result.stdout == expected(3) and "rank 0 reaches rank 2 by shm" in result.stderr

    bound = 'c() { grep Cpus_allowed_list /proc/$1/status; }; "$@" & sleep 0.7; c $$; c $!; wait'
    lines = run(*there, "srun", "--mpi=pmix", "-l", "--cpu-bind=threads", "-n2", "sh", "-c", bound,
                "sh", HANGS, "computes").stdout.splitlines()
    assert len({line for line in lines if "Cpus" in line}) == 2, "a rank has changed its binding"

    foreign = run(*there, "srun", "--overcommit", "-n2", *COMPARISON, check=False)
    assert foreign.returncode != 0 and "use srun --mpi=pmix" in foreign.stderr

    inside = [*there, "salloc", "--quiet", "-n2", RUNNER]
    assert run(*inside, *COMPARISON).stdout == expected(2)
    assert run(*inside, "sh", "-c", "echo $SLURM_STEP_NODELIST").stdout == "node0\n" * 2
    data = bytes(range(256)) * 1024
    assert run(*inside, "-n", 1, "cat", input=data, text=False).stdout == data


@pytest.fixture
def cluster(run, start, network, tmp_path):
    """Three hosts, and the words that start the runner on a fourth."""
    hosts = network(3)
    return hosts, [*hosts.switch.prefix, RUNNER, "--ssh", start_sshd(run, start, hosts, tmp_path)]


@system
def test_over_ssh(run, cluster, expected):
    _, runner = cluster
    names = run(*runner, "-H", "node0,node1,node2", "uname", "-n").stdout.split()
    assert sorted(names) == ["node0", "node1", "node2"]
    result = run(*runner, "-H", "node0:2,node1,node2", "--bind-to=none", *COMPARISON, env=EXPLAIN)
    assert result.stdout == expected(4)
    assert "rank 0 reaches rank 1 by shm" in result.stderr
    assert "rank 0 reaches rank 2 by udp" in result.stderr

    for host, complaint in ("absent", "port 22"), ("locked", "Permission denied"):
        result = run(*runner, "-H", f"node0,{host}", "sleep", 100, check=False, timeout=20)
        assert re.search(f"cannot start an agent on host {host}: .*{complaint}", result.stderr)


@system
def test_a_cut_cable_ends_both_sides(run, start, cluster):
    hosts, runner = cluster
    job = start(*runner, "-H", "node0,node1", "--host-timeout", 2, HANGS, "computes-for-ever")
    assert [job.stdout.readline() for _ in range(2)] == ["ready\n"] * 2
    hosts.cut(1)
    assert "host node1 has not answered" in job.communicate(timeout=20)[1] and job.returncode == 1

    def names_on(host):
        pids = run("ip", "netns", "pids", host.name).stdout.split()
        return run("ps", "-o", "comm=", *pids).stdout

    deadline = time.monotonic() + 20
    while left := re.findall("hangs|tagwire-agent", names_on(hosts[0]) + names_on(hosts[1])):
        assert time.monotonic() < deadline, left
        time.sleep(0.1)


@system
def test_64_ranks_on_16_hosts(start, network):
    hosts = network(16)
    settings = {"TW_NAMESPACES": hosts[0].name.removesuffix("0")}
    # Each rank stays for a second, so that the runner can be measured.
    script = '"$0" halo=1K --validate --seconds 0.001 >/dev/null && echo done && sleep 1'

    def peak_kib(count):
        names = ",".join(f"{i}:4" for i in range(count))
        options = ["--ssh", LOCAL_SSH, "-H", names, "--timeout", 120]
        job = start(RUNNER, *options, "sh", "-c", script, BENCH, env=settings)
        assert [job.stdout.readline() for _ in range(4 * count)] == ["done\n"] * (4 * count)
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{job.pid}/status").read_text())[1]
        assert job.wait(30) == 0
        return int(peak)

    assert peak_kib(16) - peak_kib(2) < 56 * 32
