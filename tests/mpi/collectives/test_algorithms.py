"""The collectives' algorithms at sizes and roots that the comparison suite does not reach."""

import pytest

BINARY = "tests/mpi/collectives/algorithms-test"


@pytest.mark.gtest(BINARY, filter="Algorithms.*")
def test_at_every_size_up_to_18(gtest_case):
    gtest_case.run(ranks=18, timeout=180)


@pytest.mark.gtest(BINARY, filter="Schedules.*")
def test_schedules(gtest_case):
    gtest_case.run(ranks=3)
