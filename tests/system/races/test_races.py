"""Several threads in a rank. `./dev test --races` runs these alone, under ThreadSanitizer."""

import re

import pytest
from places import BUILD_DIR

MPI_THREADS = BUILD_DIR / "tests/system/races/mpi-threads"
# Rank 0 has four queues and rank 1 two.
UNEQUAL = ["sh", "-c", 'export TAGWIRE_QUEUES=$((4 - 2 * TAGWIRE_RANK)); exec "$0"', MPI_THREADS]


@pytest.fixture(params=["shm", "udp"])
def settings(request):
    return {"TAGWIRE_TRANSPORTS": request.param, "TAGWIRE_DEVICES": "lo"}


@pytest.mark.parametrize("queues", [1, 3])
def test_mpi(run_job, settings, queues):
    run_job(2, MPI_THREADS, env=settings | {"TAGWIRE_QUEUES": str(queues)}, timeout=120)


def test_communicators_spread_over_the_queues_that_all_ranks_have(run_job, settings):
    errors = run_job(2, *UNEQUAL, env=settings | {"TAGWIRE_STATS": "1"}, timeout=120).stderr
    sent = re.findall(r"rank 0(?:, queue \d)?: injected=(\d+)", errors)
    assert [int(count) > 50 for count in sent] == [True, True, False, False], errors


@pytest.mark.parametrize("flags", [[], ["--thread-safe"]], ids=["plain", "thread-safe"])
def test_the_progress_thread(run_job, build_dir, settings, flags):
    command = [build_dir / "tests/queue/conformance", "--scale-down=16", *flags]
    job = run_job(2, *command, "--gtest_filter=Regions.*", env=settings, timeout=120)
    assert job.stdout.count("[  PASSED  ]") == 2


def test_the_queue(run_job, build_dir, settings):
    command = [build_dir / "tests/queue/conformance", "--thread-safe", "--scale-down=16"]
    job = run_job(2, *command, "--gtest_filter=Threads.*", env=settings, timeout=120)
    assert job.stdout.count("[  PASSED  ]") == 2 and "SKIPPED" not in job.stdout
