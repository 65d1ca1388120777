"""Engines whose peers the tests play."""

import pytest


@pytest.mark.gtest("tests/protocol/protocol-tests")
def test_protocol(gtest_case):
    gtest_case.run()
