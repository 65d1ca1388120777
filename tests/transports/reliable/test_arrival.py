"""What the reliable transport makes of each datagram."""

import pytest


@pytest.mark.gtest("tests/transports/reliable/arrival-tests")
def test_arrival(gtest_case):
    gtest_case.run(env={"RC_PARAMS": "seed=1"})
