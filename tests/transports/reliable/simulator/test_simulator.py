import pytest


@pytest.mark.gtest("tests/transports/reliable/simulator/simulator-tests")
def test_simulator(gtest_case):
    gtest_case.run(timeout=300)
