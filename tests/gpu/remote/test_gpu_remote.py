"""One-sided calls with GPU memory at either end, and its registration through dma-bufs."""

import re

import pytest
from guest import in_guest, job
from places import BUILD_DIR

HERE = BUILD_DIR / "tests/gpu/remote"
REGIONS = HERE / "gpu-regions"
ONE_SIDED = "--gtest_filter=GpuRegions.*"

PATHS = {
    "ipc": {"TAGWIRE_TRANSPORTS": "shm", "TW_WAY": "ipc"},
    "shm": {"TAGWIRE_TRANSPORTS": "shm", "TAGWIRE_GPU_IPC": "0"},
    "udp": {"TAGWIRE_TRANSPORTS": "udp", "TAGWIRE_DEVICES": "lo"},
}


def assert_passed(result):
    assert len(re.findall(r"\[  PASSED  \] [1-9]", result.stdout)) == 2, result.stdout
    assert "left at exit" not in result.stderr


@pytest.mark.parametrize("path", PATHS)
def test_regions(gpu_job, sanitized, path):
    if sanitized and path != "ipc":
        pytest.skip("one path is enough for the sanitizers")
    assert_passed(gpu_job(2, REGIONS, ONE_SIDED, env=PATHS[path]))


@pytest.mark.parametrize("path", ["ipc", "udp"])
def test_windows(gpu_job, path):
    assert gpu_job(2, HERE / "gpu-windows", env=PATHS[path]).stdout.count("passed") == 2


@pytest.mark.parametrize(
    "provider, way, settings",
    [
        ("tcp", "dma-buf", {"TW_OFFER_HMEM": "1"}),
        ("tcp;ofi_rxm", "dma-buf", {"TW_OFFER_HMEM": "1"}),
        ("tcp", "staged", {"TW_OFFER_HMEM": "1", "TAGWIRE_GPU_RDMA": "0"}),
        ("tcp", "staged", {}),
    ],
    ids=["msg", "rdm", "switched-off", "not-offered"],
)
def test_ofi(gpu_job, model_only, sanitized, provider, way, settings):
    if sanitized and (provider, way) != ("tcp", "dma-buf"):
        pytest.skip("one provider is enough for the sanitizers")
    ofi = {"TAGWIRE_TRANSPORTS": "ofi", "FI_PROVIDER": provider, "TAGWIRE_DEVICES": "127.0.0.1"}
    ofi["ASAN_OPTIONS"] = "detect_leaks=0:verify_asan_link_order=0:handle_segv=0"
    strictly = ["env", f"LD_PRELOAD={BUILD_DIR}/tests/transports/ofi/libstrict.so"]
    cases = "*" if way == "dma-buf" else "*LongCopies*:*Registrations*"
    command = [*strictly, REGIONS, f"--gtest_filter={cases}"]
    assert_passed(gpu_job(2, *command, env=ofi | settings | {"TW_WAY": way}))


def on_rc(way, **settings):
    cases = "--gtest_filter=*LongCopies*:DmaBufs.*"
    settings |= {"TAGWIRE_TRANSPORTS": "rc", "TW_WAY": way}
    settings["LD_LIBRARY_PATH"] = BUILD_DIR / "tests/gpu/model"
    return job(2, REGIONS, cases, env=settings)


@in_guest(
    {
        "dma-buf": on_rc("dma-buf", LD_PRELOAD=HERE / "libdma-buf-verbs.so"),
        "staged": on_rc("staged"),
    }
)
def test_rc(model_only, outcome):
    assert_passed(outcome)
