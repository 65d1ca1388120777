"""MPI's files. Cases share a job where they can."""

import re

import pytest
from places import BUILD_DIR

BINARY = BUILD_DIR / "tests/mpi/files/files-test"
MPI_ERR_NO_SPACE = 41

each_transport = pytest.mark.parametrize("transport", ["shm", "udp"])


@pytest.fixture
def job(run_job, tmp_path):
    def run(cases, transport="shm", ranks=3, options=(), flags=(), **others):
        command = [*options, BINARY, f"--gtest_filter={cases}", *flags]
        settings = {"TAGWIRE_TRANSPORTS": transport, "TAGWIRE_DEVICES": "lo"}
        settings["TAGWIRE_QUEUES"] = "2"  # Only for MPI_THREAD_MULTIPLE.
        return run_job(ranks, *command, env=settings, cwd=tmp_path, timeout=120, **others)

    return run


def assert_passed(result, ranks=3):
    assert len(re.findall(r"\[  PASSED  \] [1-9]", result.stdout)) == ranks, result.stdout


# An aggregator serves 16 ranks at a time.
CROWD = pytest.param("shm", 18, marks=pytest.mark.large)


@pytest.mark.parametrize(
    "transport, ranks", [("shm", 1), ("shm", 2), ("shm", 3), ("shm", 4), ("udp", 3), CROWD]
)
def test_random_programs(job, transport, ranks):
    """Nor is any of their waits taken for a deadlock."""
    result = job("Random.*", transport, ranks, options=["--deadlock-after", "0.001"])
    assert_passed(result, ranks)
    assert result.stderr == ""


@pytest.mark.parametrize("transport, ranks", [("shm", 1), ("shm", 3), ("udp", 2)])
@pytest.mark.parametrize("suite", ["Objects", "Representations", "Races", "Failures", "Sizes"])
def test_calls(job, suite, transport, ranks):
    assert_passed(job(f"{suite}.*", transport, ranks), ranks)


@each_transport
def test_threads(job, transport):
    cases = "Threads.*:Races.TheShared*"
    assert_passed(job(cases, transport, ranks=2, flags=["--thread-multiple"]), 2)


@pytest.mark.parametrize("case, transport", [("Sessions.*", "shm"), ("Unclosed.*", "udp")])
def test_the_data_is_there_however_mpi_starts_and_ends(job, tmp_path, case, transport):
    assert_passed(job(case, transport))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["aaa"]


def test_a_view_of_a_million_pieces(job):
    assert_passed(job("Scale.AView*", ranks=2), 2)


@each_transport
def test_ten_times_the_data_takes_no_more_memory(job, transport, sanitized):
    if sanitized:
        pytest.skip("AddressSanitizer holds back freed memory")
    assert_passed(job("Scale.TenTimes*", transport, ranks=2), 2)


@pytest.mark.system
@each_transport
def test_a_full_disk(run, runner, tmp_path, transport):
    mount = 'mount -t tmpfs -o size=64k tmpfs "$0" && cd "$0" && exec "$@"'
    command = [runner, "-n", 3, BINARY, "--gtest_filter=FullDisk.*"]
    settings = {"TAGWIRE_TRANSPORTS": transport, "TAGWIRE_DEVICES": "lo"}
    assert_passed(run("unshare", "--mount", "sh", "-c", mount, tmp_path, *command, env=settings))


def test_a_fatal_error_names_the_file_and_leaves_no_other(job, tmp_path):
    result = job("Fatal.*", check=False)
    assert result.returncode == MPI_ERR_NO_SPACE
    assert re.search(r"MPI_File_write_shared: .*12:30 a file.*No space left", result.stderr)
    assert [path.name for path in tmp_path.iterdir()] == ["12:30 a file"]


@each_transport
@pytest.mark.parametrize(
    "case", ["BeforeCollectiveCalls", "OfAnAggregator", "InAnAtomicWrite", "OfTheFirstRank"]
)
def test_a_death_is_an_error(job, case, transport):
    assert_passed(job(f"Deaths.{case}", transport, options=["--keep-going"]), 2)
