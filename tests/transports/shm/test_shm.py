"""The lane and the inbox within one process, and rings that change hands."""

import os

import pytest


@pytest.mark.gtest("tests/transports/shm/shm-tests")
def test_shm(gtest_case):
    gtest_case.run()


@pytest.mark.gtest("tests/transports/shm/rings")
def test_rings(gtest_case):
    rings = 2 if gtest_case.name.startswith("TwoRings") else 1
    gtest_case.run(ranks=4, env={"TAGWIRE_SHM_RINGS": str(rings)})


def test_ranks_that_share_a_core_send_more_eagerly(run, runner, build_dir):
    one_core = ["taskset", "-c", min(os.sched_getaffinity(0))]
    job = run(*one_core, runner, "--explain", "-n", 2, build_dir / "examples/ring")
    assert "16385 to 98304 bytes: eager" in job.stderr
