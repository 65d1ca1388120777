"""Which processors tagwire-run gives to ranks, on this machine and on made-up ones."""

import os
import re
import sys
from pathlib import Path

import pytest

CPUS = "grep Cpus_allowed_list /proc/self/status | cut -f2"
# Processors 0-15. Each socket has two NUMA nodes, of two cores with two threads each.
TWO_SOCKETS = "package:2 numa:2 core:2 pu:2"


@pytest.fixture
def free_cores():
    if "@tagwire-core-" in Path("/proc/net/unix").read_text():
        pytest.skip("another tagwire job holds cores")


@pytest.fixture
def two_cores(free_cores):
    """Two processors on different cores, and the Popen option that confines a job to them."""
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings"
    cores = {Path(siblings.format(cpu)).read_text(): cpu for cpu in os.sched_getaffinity(0)}
    if len(cores) < 2:
        pytest.skip("needs two cores")
    cpus = list(cores.values())[:2]
    return set(map(str, cpus)), {"preexec_fn": lambda: os.sched_setaffinity(0, cpus)}


def test_two_ranks_get_a_core_each(run_job, two_cores):
    cpus, confined = two_cores
    assert set(run_job(2, "sh", "-c", CPUS, **confined).stdout.split()) == cpus


def test_ranks_stay_inside_the_given_cpuset(run_job):
    last = max(os.sched_getaffinity(0))
    confined = {"preexec_fn": lambda: os.sched_setaffinity(0, [last])}
    for ranks in (1, 3):
        result = run_job(ranks, "sh", "-c", CPUS, **confined)
        assert result.stdout.split() == [str(last)] * ranks


def test_two_jobs_take_different_cores(start, runner, run_job, build_dir, two_cores):
    cpus, confined = two_cores
    jobs = [start(runner, "-n", 1, "sh", "-c", f"{CPUS}; sleep 60", **confined) for _ in range(2)]
    assert {job.stdout.readline().strip() for job in jobs} == cpus

    info = (build_dir / "tests/runner/scripted-rank", "join", "info", "finalize")
    assert '"crowded": true' in run_job(1, *info, **confined).stdout
    for job in jobs:
        job.terminate()
        job.wait(10)
    assert run_job(2, *info, **confined).stdout.count('"crowded": false') == 2
    assert run_job(3, *info, **confined).stdout.count('"crowded": true') == 3


@pytest.mark.parametrize("options", ["-n 1 --bind-to none", "-n 3"])
def test_unbound_ranks_keep_the_whole_cpuset(run, runner, two_cores, options):
    _, confined = two_cores
    whole = run("sh", "-c", CPUS, **confined).stdout.split()
    result = run(runner, *options.split(), "sh", "-c", CPUS, **confined)
    assert set(result.stdout.split()) == set(whole)


def test_one_rank_gets_two_cores(run_job, two_cores):
    cpus, confined = two_cores
    affinity = "import os; print(*os.sched_getaffinity(0))"
    result = run_job(1, "--map-by", "slot:PE=2", sys.executable, "-c", affinity, **confined)
    assert (set(result.stdout.split()), result.stderr) == (cpus, "")


@pytest.mark.parametrize(
    "machine, options, expected",
    [
        (TWO_SOCKETS, "", "0-1 2-3 4-5"),
        (TWO_SOCKETS, "--bind-to hwthread", "0 2 4"),
        (TWO_SOCKETS, "--bind-to numa", "0-3 0-3 4-7"),
        (TWO_SOCKETS, "--map-by socket", "0-1 8-9 2-3"),
        (TWO_SOCKETS, "--map-by NUMA", "0-1 4-5 8-9 12-13 2-3"),
        (TWO_SOCKETS, "--map-by package --bind-to socket", "0-7 8-15 0-7"),
        (TWO_SOCKETS, "--map-by slot:PE=3", "0-5 6-11"),
        (TWO_SOCKETS, "--map-by ppr:2:node:pe=4:OVERSUBSCRIBE", "0-7 8-15"),
        (TWO_SOCKETS, "--map-by socket:PE=2 --bind-to hwthread", "0,2 8,10 4,6 12,14"),
        (TWO_SOCKETS, "--map-by numa:PE=3", "0-5 6-11"),
        ("package:2 [numa] [numa] core:2 pu:1", "--map-by numa", "0 2 1"),
        ("core:3 pu:1", "--map-by socket --bind-to socket", "0-2 0-2"),
    ],
)
def test_made_up_machines(run_job, free_cores, machine, options, expected):
    ranks = len(expected.split())
    env = {"HWLOC_SYNTHETIC": machine}
    said = run_job(ranks, "--report-bindings", *options.split(), "true", env=env).stderr
    seats = sorted(re.findall(r"rank (\d+) is bound to processors (\S+)", said))
    assert [seat for _, seat in seats] == expected.split()


def test_too_few_cores_for_each_rank_bring_a_warning(run_job, free_cores):
    options = ("--explain", "--map-by", "slot:PE=3")
    said = run_job(3, *options, "true", env={"HWLOC_SYNTHETIC": TWO_SOCKETS}).stderr
    assert "PE=3 needs 9 free cores on the host of rank 0, which has 8" in said
    assert said.count("is not bound") == 3


@pytest.mark.parametrize(
    "how, complaint",
    [
        ("slot:PE=0", "'0' is not a number of cores"),
        ("slot:PE=", "'' is not a number of cores"),
        ("socket:SPAN", "not by :span"),
        ("ppr:2:socket", "'ppr:2:socket' is not slot"),
        ("ppr:two:node", "'two' is not a number of ranks"),
    ],
)
def test_a_bad_mapping_is_named(run_job, how, complaint):
    result = run_job(1, "--map-by", how, "true", check=False)
    assert result.returncode == 2 and complaint in result.stderr
