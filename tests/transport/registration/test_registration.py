"""The registration cache, on the real kernel and a registrar that only keeps books."""

import pytest


@pytest.mark.gtest("tests/transport/registration/registration-tests")
def test_registration(gtest_case):
    gtest_case.run()
