"""The match queues."""

import pytest


@pytest.mark.gtest("tests/match/match-tests")
def test_match(gtest_case):
    gtest_case.run()
