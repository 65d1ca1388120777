"""The lane and the inbox within one process, and rings that change hands."""

import pytest


@pytest.mark.gtest("tests/transports/shm/shm-tests")
def test_shm(gtest_case):
    gtest_case.run()


@pytest.mark.gtest("tests/transports/shm/rings")
def test_rings(gtest_case):
    rings = 2 if gtest_case.name.startswith("TwoRings") else 1
    gtest_case.run(ranks=4, env={"TAGWIRE_SHM_RINGS": str(rings)})
