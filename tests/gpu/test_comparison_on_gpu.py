"""The comparison suite must print the same with its buffers on a GPU: see twins.cpp."""

import functools
import re

import pytest

# So that the quick sizes take several windows.
STAGED = {"TAGWIRE_GPU_IPC": "0", "TAGWIRE_TID_WINDOW": "16K", "TAGWIRE_EAGER_LIMIT": "2K"}
OFI = {"TAGWIRE_TRANSPORTS": "ofi", "FI_PROVIDER": "tcp", "TAGWIRE_DEVICES": "127.0.0.1"}
JOBS = {
    "alone": (1, {}),
    "shm": (3, {}),
    "udp-mixed": (3, STAGED | {"TAGWIRE_TRANSPORTS": "udp", "TW_ODD_RANKS_ON_HOST": "1"}),
    "ofi": (2, OFI),
    "one-buffer": (2, STAGED | {"TAGWIRE_GPU_BUFFERS": "1"}),
}
SIZES = [pytest.param(["--quick"], id="quick"), pytest.param([], id="all", marks=pytest.mark.large)]


@pytest.fixture(scope="module")
def host_lines(run_job, build_dir):
    program = build_dir / "tests/mpi/comparison/comparison"
    return functools.cache(lambda n, *sizes: run_job(n, program, *sizes).stdout.splitlines())


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("name", JOBS)
def test_same_output_as_on_the_host(gpu_job, build_dir, host_lines, sanitized, name, sizes):
    if sanitized and name != "one-buffer":
        pytest.skip("sanitizers are too slow for every job")
    ranks, settings = JOBS[name]
    program = build_dir / "tests/gpu/comparison-on-gpu"
    job = gpu_job(ranks, program, *sizes, env={"TAGWIRE_DEVICES": "lo"} | settings, timeout=300)
    assert job.stdout.splitlines() == host_lines(ranks, *sizes)
    twins = map(int, re.findall(r"(\d+) buffers were on a GPU", job.stderr))
    on_gpu = (ranks + 1) // 2 if "TW_ODD_RANKS_ON_HOST" in settings else ranks
    assert sum(count > 1000 for count in twins) == on_gpu
    assert "cuda model:" not in job.stderr
