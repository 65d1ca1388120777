"""The device layer, the UD wire by itself, and the registration cache on the guest's kernel."""

import re

import pytest
from guest import Command, in_guest, job
from places import BUILD_DIR

DEVICE_TESTS = "tests/transports/verbs/device-tests"
CHECKED = {"LD_PRELOAD": BUILD_DIR / "tests/transports/verbs/libchecker.so"}


@pytest.mark.gtest(DEVICE_TESTS, filter="-Ud*:RcCut.*")
def test_decisions(gtest_case):
    gtest_case.run()


@in_guest(
    {
        "ud": Command([BUILD_DIR / DEVICE_TESTS, "--gtest_filter=Ud*:RcCut.*"], env=CHECKED),
        "registration": Command([BUILD_DIR / "tests/transport/registration/registration-tests"]),
    }
)
def test_by_itself(outcome):
    assert re.search(r"\[  PASSED  \] [1-9]", outcome.stdout)


@in_guest({"auto": job(2, BUILD_DIR / "tests/queue/c-api")})
def test_naming_only_an_rdma_device_is_no_error(outcome):
    assert "rank 1 passed" in outcome.stdout
