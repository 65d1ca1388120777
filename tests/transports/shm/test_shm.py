"""The lane and the inbox, within one process."""

import pytest


@pytest.mark.gtest("tests/transports/shm/shm-tests")
def test_shm(gtest_case):
    gtest_case.run()
