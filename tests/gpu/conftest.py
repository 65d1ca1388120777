"""These tests run on the model of CUDA's driver, or with TW_GPU=real on the machine's own."""

import os

import pytest
from places import RUNNER, SOURCE_DIR

IS_REAL = os.environ.get("TW_GPU") == "real"


@pytest.fixture(scope="session")
def gpu():
    """The words that go before a command which needs a GPU."""
    return [] if IS_REAL else [SOURCE_DIR / "tests/with-cuda-model"]


@pytest.fixture(scope="session")
def gpu_job(run, gpu):
    """As run_job."""
    return lambda ranks, *command, **options: run(*gpu, RUNNER, "-n", ranks, *command, **options)


@pytest.fixture
def model_only():
    if IS_REAL:
        pytest.skip("only the model injects failures and keeps records")
