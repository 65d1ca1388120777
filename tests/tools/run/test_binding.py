"""Which processors tagwire-run gives to ranks, on this machine and on made-up ones."""

import os
import re
import sys
from pathlib import Path

import pytest
from places import LOCAL_SSH

CPUS = "grep Cpus_allowed_list /proc/self/status | cut -f2"
# Processors 0-15. Each socket has two NUMA nodes, of two cores with two threads each.
TWO_SOCKETS = "package:2 numa:2 core:2 pu:2"
# The same, with caches in place of the NUMA nodes.
FOUR_CACHES = "package:2 l3:2 core:2 pu:2"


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

    info = (build_dir / "tests/tools/run/scripted-rank", "join", "info", "finalize")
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
        (TWO_SOCKETS, "--map-by ppr:2:socket", "0-1 2-3 8-9 10-11"),
        (TWO_SOCKETS, "--npersocket 2", "0-1 2-3 8-9"),
        (TWO_SOCKETS, "--map-by ppr:2:socket --rank-by socket", "0-1 8-9 2-3 10-11"),
        (TWO_SOCKETS, "--map-by ppr:1:socket:PE=2", "0-3 8-11"),
        (TWO_SOCKETS, "--map-by ppr:1:numa --bind-to numa:overload-allowed", "0-3 4-7 8-11"),
        (TWO_SOCKETS, "--map-by socket --rank-by core", "0-1 2-3 8-9 10-11"),
        (TWO_SOCKETS, "--map-by socket --rank-by slot", "0-1 8-9 2-3 10-11"),
        (TWO_SOCKETS, "--map-by core --rank-by socket", "0-1 8-9 2-3 10-11 4-5 6-7"),
        (TWO_SOCKETS, "--map-by hwthread", "0 1 2"),
        (TWO_SOCKETS, "--map-by hwthread --bind-to core", "0-1 0-1 2-3"),
        (TWO_SOCKETS, "--use-hwthread-cpus --map-by slot:PE=3", "0-2 3-5"),
        (TWO_SOCKETS, "--cpus-per-proc 2", "0-3 4-7"),
        (TWO_SOCKETS, "--cpu-set 2,5-6", "4-5 10-11 12-13"),
        (TWO_SOCKETS, "--cpu-set 2,5 --use-hwthread-cpus", "2 5"),
        (TWO_SOCKETS, "--cpu-set 2,5 --bind-to none", "4-5,10-11"),
        (TWO_SOCKETS, "--cpu-set 2", "4-5 4-5"),
        (FOUR_CACHES, "--map-by l3cache", "0-1 4-5 8-9 12-13 2-3"),
        (FOUR_CACHES, "--map-by ppr:1:l3cache --bind-to l3cache", "0-3 4-7 8-11 12-15"),
        ("package:2 core:2 pu:1(indexes=0,2,1,3)", "--cpu-set 1,2", "2 1"),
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


def test_that_warning_also_comes_from_another_host(run_job):
    said = run_job(2, "--ssh", LOCAL_SSH, "-H", "a:2", "--map-by", "slot:PE=4096", "true").stderr
    assert said.count("PE=4096 needs 8192 free cores on the host of rank 0") == 1


@pytest.mark.parametrize(
    "how, complaint",
    [
        ("slot:PE=0", "'0' is not a number of cores"),
        ("slot:PE=", "'' is not a number of cores"),
        ("socket:SPAN", "not by :span"),
        ("ppr:2:rack", "node, not by 'rack'"),
        ("ppr:two:node", "'two' is not a number of ranks"),
    ],
)
def test_a_bad_mapping_is_named(run_job, how, complaint):
    result = run_job(1, "--map-by", how, "true", check=False)
    assert result.returncode == 2 and complaint in result.stderr


@pytest.mark.parametrize(
    "options, ranks",
    [
        ("", 8),
        ("--use-hwthread-cpus", 16),
        ("--map-by hwthread", 16),
        ("--map-by slot:PE=3", 2),
        ("--cpu-set 0-2", 3),
        ("--map-by ppr:3:socket", 6),
        ("--map-by ppr:1:numa", 4),
        ("-N 3", 3),
    ],
)
def test_without_a_count_the_hardware_gives_it(run, runner, options, ranks):
    result = run(runner, *options.split(), "echo", env={"HWLOC_SYNTHETIC": TWO_SOCKETS})
    assert (result.stdout, result.stderr) == ("\n" * ranks, "")


def test_without_a_count_only_the_given_cpuset_counts(run, runner):
    last = max(os.sched_getaffinity(0))
    result = run(runner, "sh", "-c", CPUS, preexec_fn=lambda: os.sched_setaffinity(0, [last]))
    assert result.stdout.split() == [str(last)]


def test_a_cpu_set_confines_ranks_for_real(run, runner):
    words = ["-n", 3, "--cpu-set", 0, "--use-hwthread-cpus", "sh", "-c", CPUS]
    result = run(runner, *words, check=False)
    if "outside the cpuset" in result.stderr:
        pytest.skip("the first processor is not ours")
    assert len(set(result.stdout.split())) == 1 and result.stdout.split()[0].isdigit()


@pytest.fixture
def by_rank_file(run, runner, tmp_path):
    def launch(text, *options):
        (tmp_path / "ranks").write_bytes(text)
        words = ["--report-bindings", "-rf", "ranks", *options, "true"]
        return run(runner, *words, env={"HWLOC_SYNTHETIC": TWO_SOCKETS}, cwd=tmp_path, check=False)

    return launch


def seats_in(result):
    assert result.returncode == 0, result.stderr
    seats = sorted(re.findall(r"rank (\d+) is bound to processors (\S+)", result.stderr))
    return " ".join(seat for _, seat in seats)


@pytest.mark.parametrize(
    "slot, options, expected",
    [
        ("1:0-2", "", "8-13"),
        ("0:0,3", "", "0-1,6-7"),
        ("1-2", "", "2-5"),
        ("1:*", "", "8-15"),
        ("*", "", "0-15"),
        ("0:0;1:1", "", "0-1,10-11"),
        ("0-1:0", "", "0-1,8-9"),
        ("1-2", "--use-hwthread-cpus", "1-2"),
        ("5", "--bind-to socket", "8-15"),
    ],
)
def test_the_cores_of_a_rank_file(by_rank_file, slot, options, expected):
    text = f"rank 0=localhost slot={slot}\n".encode()
    assert seats_in(by_rank_file(text, *options.split())) == expected


@pytest.mark.parametrize(
    "text",
    [
        b"rank 1=localhost slot=0\nrank 0=+n0 slot=1:0,1",
        b"\xef\xbb\xbfrank 0=localhost slot=4-5\r\n\r\nrank 1=localhost slot=0\r\n",
        b"# a=b\n\tRank  0 = localhost\tSLOT = 1 : 0, 1 # c\nrank\xc2\xa01=localhost slots=0 \n",
        b"rank 0=localhost slot=4-5\rrank 1=localhost slot=0\r",
    ],
)
def test_rank_files_as_people_write_them(by_rank_file, text):
    assert seats_in(by_rank_file(text)) == "8-11 0-1"
    assert seats_in(by_rank_file(text, "-n", 1)) == "8-11"


@pytest.mark.parametrize(
    "text, options, status, complaint",
    [
        ("", "", 2, "ranks names no rank"),
        ("localhost slots=2", "", 2, "ranks:1: expected 'rank N=HOST slot=CORES'"),
        ("rank 0=localhost", "", 2, "ranks:1: expected"),
        ("rank x=localhost slot=0", "", 2, "'x' is not a rank"),
        ("rank 0=-oProxy slot=0", "", 2, "'-oProxy' is not a host name"),
        ("rank 0=+n1 slot=0", "", 2, "'+n1' is not among the job's hosts"),
        ("rank 0=localhost slot=2-1", "", 2, "ranks:1: '2-1' is not a list of cores"),
        ("rank 0=localhost slot=", "", 2, "'' is not a list of cores"),
        ("rank 0=+n0 slot=0\nrank 0=+n0 slot=1", "", 2, "ranks:2: rank 0 is given twice"),
        ("rank 1=localhost slot=0", "", 2, "has no line for rank 0"),
        ("rank 0=localhost slot=0", "-n 2", 2, "has no line for rank 1"),
        ("rank 0=localhost slot=0", "--map-by node", 2, "leave out --map-by"),
        ("rank 0=localhost slot=8", "", 1, "names core 8, but the host has 8"),
        ("rank 0=localhost slot=1:4", "", 1, "names core 4, but the socket has 4"),
        ("rank 0=localhost slot=2:0", "", 1, "names socket 2, but the host has 2"),
        ("rank 0=localhost slot=3", "--cpu-set 0-2", 1, "'3' names a core outside the cpuset"),
    ],
)
def test_a_wrong_rank_file_is_named(by_rank_file, text, options, status, complaint):
    result = by_rank_file(text.encode(), *options.split())
    assert result.returncode == status and complaint in result.stderr
