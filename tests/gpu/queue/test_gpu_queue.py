"""Messages from and to GPU memory through the native API."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from places import BUILD_DIR

CONFORMANCE = BUILD_DIR / "tests/queue/conformance"
MESSAGES = BUILD_DIR / "tests/gpu/queue/gpu-messages"
SCENARIOS = BUILD_DIR / "tests/system/network/scenarios"

STAGED = {"TAGWIRE_GPU_IPC": "0"}
WAYS = {
    "ipc": {},
    "staged": STAGED,
    "one-buffer": STAGED | {"TAGWIRE_GPU_BUFFERS": "1"},
    "udp": {"TAGWIRE_TRANSPORTS": "udp", "TAGWIRE_DEVICES": "lo"},
    "ofi": {
        "TAGWIRE_TRANSPORTS": "ofi",
        "FI_PROVIDER": "tcp",
        "TAGWIRE_DEVICES": "127.0.0.1",
        "ASAN_OPTIONS": "detect_leaks=0:verify_asan_link_order=0:handle_segv=0",
    },
}
# As messages.cpp expects.
SIZES = {"TAGWIRE_TID_WINDOW": "64K", "TAGWIRE_EAGER_LIMIT": "32K", "TAGWIRE_GPU_BUFFERS": "8"}


@pytest.fixture
def passes(gpu_job):
    def run(ranks, *command, env):
        result = gpu_job(ranks, *command, env=env, timeout=180)
        assert len(re.findall(r"\[  PASSED  \] [1-9]", result.stdout)) == ranks, result.stdout
        assert "cuda model" not in result.stderr.lower()
        return result

    return run


@pytest.mark.parametrize(
    "way, ranks, flags",
    [
        ("ipc", 2, ["--gpu=all", "--thread-safe"]),
        ("one-buffer", 3, ["--gpu=all", "--thread-safe"]),
        ("udp", 2, ["--gpu=odd"]),
        ("ofi", 2, ["--gpu=all"]),
    ],
    ids=["ipc", "one-buffer", "udp", "ofi"],
)
def test_conformance(passes, sanitized, way, ranks, flags):
    if sanitized and way != "one-buffer":
        pytest.skip("the sanitized run has time for one configuration")
    settings = {"TAGWIRE_TID_WINDOW": "64K", "TAGWIRE_STATS": "1"} | WAYS[way]
    command = [CONFORMANCE, "--scale-down=16", "--gtest_filter=-Regions.*", *flags]
    stats = passes(ranks, *command, env=settings).stderr
    used = "gpu_ipc_copies" if way == "ipc" else "gpu_windows_in"
    assert re.search(rf" {used}=[1-9]", stats)


@pytest.mark.parametrize("way", ["ipc", "staged", "one-buffer"])
def test_kinds_of_memory_cancels_and_closing(passes, way):
    cases = "AnyGpu.*:Ipc.*" if way == "ipc" else "AnyGpu.*"
    passes(2, MESSAGES, f"--gtest_filter={cases}", env=SIZES | WAYS[way])


@pytest.mark.parametrize("way", WAYS)
def test_failures_and_the_pipeline(passes, model_only, way):
    cases = "IpcOnModel.*" if way == "ipc" else "StagedOnModel.*"
    passes(2, MESSAGES, f"--gtest_filter={cases}", env=SIZES | WAYS[way])


@pytest.mark.parametrize("way", ["ipc", "one-buffer"])
@pytest.mark.parametrize("victim", ["Sender", "Receiver"])
def test_a_peer_killed_in_mid_transfer(passes, way, victim):
    slow = {"TW_CUDA_RATE": "1e7"}  # So that the death is noticed while a copy is under way.
    passes(1, MESSAGES, f"--gtest_filter=Killed.{victim}*", env=SIZES | WAYS[way] | slow)


def test_ranks_whose_windows_differ(passes):
    choose = 'TAGWIRE_TID_WINDOW=$((TAGWIRE_RANK == 0 ? 20000 : 70000)) exec "$@"'
    passes(2, "sh", "-c", choose, "sh", MESSAGES, "--gtest_filter=AnyGpu.*", env=SIZES | STAGED)


@pytest.mark.system
def test_staged_windows_survive_the_loss_of_a_rail(network, gpu):
    hosts = network(2)
    hosts.add_rail()
    scenario = [SCENARIOS, "--gtest_filter=Network.ExchangeUntilARailFails", "--gpu=all"]
    settings = {"TAGWIRE_DEVICES": "eth0,eth1", "TAGWIRE_PEER_TIMEOUT": "1.5", "TAGWIRE_STATS": "1"}
    with ThreadPoolExecutor() as background:
        job = background.submit(hosts.run_job, *gpu, *scenario, env=settings)
        while not job.done() and min(host.bytes_received("eth1") for host in hosts) < 8 << 20:
            time.sleep(0.05)
        hosts[1].filter("iifname eth1 drop")
        result = job.result()
    assert result.stdout.count("[  PASSED  ] 1") == 2
    assert re.search(r" gpu_windows_in=[1-9]", result.stderr)
