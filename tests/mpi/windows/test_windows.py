"""MPI's one-sided calls. Cases share a job where they can."""

import re

import pytest
from places import BUILD_DIR

BINARY = BUILD_DIR / "tests/mpi/windows/windows-test"
UDP = {"TAGWIRE_TRANSPORTS": "udp", "TAGWIRE_DEVICES": "lo"}
OFI = {"TAGWIRE_TRANSPORTS": "ofi", "FI_PROVIDER": "tcp", "TAGWIRE_DEVICES": "127.0.0.1"}
AT_ONCE = ["--deadlock-after", "0.001"]
# Ranks 0 and 1 share memory, and rank 2 reaches them by UDP.
MIXED = ["sh", "-c", '[ $TAGWIRE_RANK = 2 ] && export TAGWIRE_TRANSPORTS=udp; exec "$@"', "sh"]

# A wrapping command, the program's flags and the settings.
PATHS = {
    "shm": ([], [], {}),
    "refused": ([], ["--refuse-copies"], {}),
    "udp": ([], [], UDP),
    "ofi": ([], ["--small"], OFI | {"ASAN_OPTIONS": "detect_leaks=0"}),
    "mixed": (MIXED, [], UDP | {"TAGWIRE_TRANSPORTS": "shm,udp"}),
}


@pytest.fixture
def job(run_job):
    def run(cases, path="shm", ranks=3, options=(), flags=(), env=None, **others):
        wrapper, needed, settings = PATHS[path]
        command = [*options, *wrapper, BINARY, f"--gtest_filter={cases}", *needed, *flags]
        return run_job(ranks, *command, env=settings | (env or {}), timeout=180, **others)

    return run


def assert_passed(result, ranks=3):
    assert len(re.findall(r"\[  PASSED  \] [1-9]", result.stdout)) == ranks, result.stdout


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("suite", ["Random", "Accumulates", "Locks", "Passive"])
def test_on_every_path(job, suite, path):
    """Nor is any of their waits taken for a deadlock."""
    result = job(f"{suite}.*", path, options=AT_ONCE)
    assert_passed(result)
    assert result.stderr == ""


def test_the_mixed_path_has_mapped_and_remote_origins(job):
    stats = job("Accumulates.Each*/allocate", "mixed", env={"TAGWIRE_STATS": "1"}).stderr
    sent = dict(re.findall(r"rank (\d):.* rma_messages=(\d+)", stats))
    assert int(sent["1"]) == 0 and int(sent["2"]) > 0, stats


@pytest.mark.system
def test_between_hosts_under_loss(job, network):
    hosts = network(3)
    hosts.lose(5)
    assert_passed(job("Random.*:Accumulates.Each*", options=hosts.wrapper, flags=["--small"]))


@pytest.mark.parametrize("ranks", [1, 6])
def test_random_programs_on_other_numbers_of_ranks(job, ranks):
    assert_passed(job("Random.*", ranks=ranks, flags=["--small"]), ranks)


def test_cross_memory_calls_may_be_refused_midway(job):
    assert_passed(job("RefusedMidway.*"))


@pytest.mark.parametrize("path", ["shm", "udp"])
@pytest.mark.parametrize("cases", ["Errors.*", "Objects.*:Shared*:Sparse.*", "Attachments.*"])
def test_calls(job, cases, path):
    assert_passed(job(cases, path, env={"ASAN_OPTIONS": "allocator_may_return_null=1"}))


@pytest.mark.parametrize("path, queues", [("shm", "1"), ("shm", "3"), ("udp", "2")])
def test_threads(job, path, queues):
    settings = {"TAGWIRE_QUEUES": queues}
    assert_passed(job("Threads.*:Passive.*", path, flags=["--thread-multiple"], env=settings))


def test_a_lack_of_memory_goes_to_the_windows_handler(job):
    result = job("NoMemory.*", ranks=1)
    if "SKIPPED" in result.stdout:
        pytest.skip("AddressSanitizer ends a program whose allocation fails")
    assert_passed(result, 1)


def test_costs(job):
    assert_passed(job("Costs.*", ranks=2), 2)


@pytest.mark.large
@pytest.mark.parametrize("path", ["shm", "udp"])
def test_large_counts(job, path):
    assert_passed(job("Large.*", path, ranks=2), 2)


each_kind_of_memory = pytest.mark.parametrize(
    "path, flavor", [("shm", "allocate"), ("shm", "create"), ("udp", "allocate")]
)


@each_kind_of_memory
@pytest.mark.parametrize("case", ["OfATarget", "OfALockHolder", "InActiveEpochs"])
def test_a_death_is_an_error(job, case, path, flavor):
    assert_passed(job(f"Deaths.{case}/{flavor}", path, options=["--keep-going"]), 2)


@each_kind_of_memory
@pytest.mark.parametrize(
    "case, call",
    [("OnLocks", "MPI_Win_lock"), ("OnAFence", "MPI_Win_fence"), ("OnAnExposure", "MPI_Win_wait")],
)
def test_a_deadlock_is_reported(job, case, call, path, flavor):
    options = ["--deadlock-after", "0.05", "--timeout", "20"]
    result = job(f"Deadlocks.{case}/{flavor}", path, ranks=2, options=options, check=False)
    assert result.returncode == 1 and "deadlock" in result.stderr, result.stderr
    assert f"waits in {call} for" in result.stderr


@each_kind_of_memory
def test_polling_is_no_deadlock(job, path, flavor):
    result = job(f"NoDeadlock.*/{flavor}", path, options=AT_ONCE)
    assert_passed(result)
    assert result.stderr == ""
