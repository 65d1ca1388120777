"""Several threads in a rank. `./dev test --races` runs these alone, under ThreadSanitizer."""

import pytest


@pytest.fixture(params=["shm", "udp"])
def settings(request):
    return {"TAGWIRE_TRANSPORTS": request.param, "TAGWIRE_DEVICES": "lo"}


def test_mpi(run_job, build_dir, settings):
    run_job(2, build_dir / "tests/races/mpi-threads", env=settings, timeout=120)


def test_the_queue(run_job, build_dir, settings):
    command = [build_dir / "tests/queue/conformance", "--thread-safe", "--scale-down=16"]
    job = run_job(2, *command, "--gtest_filter=Threads.*", env=settings, timeout=120)
    assert job.stdout.count("[  PASSED  ]") == 2 and "SKIPPED" not in job.stdout
