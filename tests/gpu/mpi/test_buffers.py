"""GPU buffers in MPI's datatypes, sends, collectives and files."""

import re

import pytest
from places import BUILD_DIR

BINARY = BUILD_DIR / "tests/gpu/mpi/buffers-test"
ON_UDP = {"TAGWIRE_TRANSPORTS": "udp", "TAGWIRE_DEVICES": "lo", "TAGWIRE_GPU_BUFFERS": "1"}


@pytest.fixture
def job(gpu_job, tmp_path):
    def run(cases, settings):
        settings = settings | {"TAGWIRE_STATS": "1"}
        result = gpu_job(3, BINARY, f"--gtest_filter={cases}", env=settings, cwd=tmp_path)
        assert len(re.findall(r"\[  PASSED  \] [1-9]", result.stdout)) == 3, result.stdout
        return result.stderr

    return run


def test_on_a_node(job):
    counters = job("Calls.*", {})
    assert len(re.findall(r" shared_collectives=[1-9]", counters)) == 3


def test_between_nodes_with_one_buffer(job, sanitized):
    if sanitized:
        pytest.skip("one configuration is enough for the sanitizers")
    assert len(re.findall(r" gpu_windows_in=[1-9]", job("Calls.*", ON_UDP))) == 3


def test_copies_and_their_failures(job, model_only):
    assert len(re.findall(r" shared_collectives=[1-9]", job("Model.*", {}))) == 3
