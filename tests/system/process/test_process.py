"""Ranks whose processes have closed descriptors, long signal handlers or a file size limit."""

import pytest
from places import BUILD_DIR

CLOSED_DESCRIPTORS = BUILD_DIR / "tests/system/process/closed-descriptors"
LONG_HANDLER = BUILD_DIR / "tests/system/process/long-handler"

OFI = {
    "TAGWIRE_TRANSPORTS": "ofi",
    "TAGWIRE_DEVICES": "127.0.0.1",
    "ASAN_OPTIONS": "detect_leaks=0:handle_segv=0",
}
NETWORKS = {
    "udp": {"TAGWIRE_TRANSPORTS": "udp", "TAGWIRE_DEVICES": "lo"},
    "ofi-msg": OFI | {"FI_PROVIDER": "tcp"},
    "ofi-rdm": OFI | {"FI_PROVIDER": "tcp;ofi_rxm"},
}
TRANSPORTS = NETWORKS | {"shm": {"TAGWIRE_TRANSPORTS": "shm"}}
IMPATIENT = {f"TAGWIRE_{kind}_TIMEOUT": "1.5" for kind in ["PEER", "CONNECT", "OFI_CONNECT"]}


@pytest.mark.parametrize("when, numbers", [("alloc", "1"), ("init", "012"), ("send", "02")])
@pytest.mark.parametrize("transport", TRANSPORTS)
def test_closed_descriptors_stay_closed(run_job, transport, when, numbers):
    run_job(2, CLOSED_DESCRIPTORS, when, numbers, env=TRANSPORTS[transport])


@pytest.mark.parametrize(
    "network, state", [*((name, "connected") for name in NETWORKS), ("udp", "unconnected")]
)
def test_a_rank_in_a_long_signal_handler_lives(run_job, network, state):
    result = run_job(2, LONG_HANDLER, state, env=NETWORKS[network] | IMPATIENT)
    assert float(result.stdout) < 0.5, "it has not slept"


def with_small_files(*command):
    return ["sh", "-c", 'ulimit -f 100 && exec "$@"', "sh", *command]


@pytest.mark.parametrize(
    "settings",
    [TRANSPORTS["shm"], OFI | {"FI_PROVIDER": "shm", "TAGWIRE_DEVICES": "shm"}],
    ids=["shm", "ofi"],
)
def test_a_file_size_limit_is_named(run_job, settings):
    result = run_job(2, *with_small_files(LONG_HANDLER, "connected"), env=settings, check=False)
    assert result.returncode != 0
    assert "(see ulimit -f)" in result.stderr
    assert "SIGXFSZ" not in result.stderr


def test_a_job_that_loses_shared_memory_to_the_limit_says_so(run_job):
    settings = NETWORKS["udp"] | {"TAGWIRE_TRANSPORTS": "shm,udp"}
    result = run_job(2, *with_small_files(CLOSED_DESCRIPTORS, "init", "0"), env=settings)
    assert result.stderr.count("cannot size shared memory (see ulimit -f)") == 2
