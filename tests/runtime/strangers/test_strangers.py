"""Processes of separate jobs that meet below MPI."""

import pytest
from guest import Command, in_guest
from places import BUILD_DIR

PROGRAM = "tests/runtime/strangers/strangers"
COME_AND_GO = "--gtest_filter=*LeaveNothingBehind"
IMPATIENT = {"TAGWIRE_PEER_TIMEOUT": "2", "TAGWIRE_CONNECT_TIMEOUT": "2"}
# The host has only shared memory until it meets its first guest.
LATE_UDP = {"TW_GUEST": "env TAGWIRE_TRANSPORTS=udp", "TAGWIRE_DEVICES": "lo"}


def on_ofi(provider):
    ofi = {"TAGWIRE_TRANSPORTS": "ofi", "FI_PROVIDER": provider, "TAGWIRE_DEVICES": "127.0.0.1"}
    return ofi | {"ASAN_OPTIONS": "detect_leaks=0"}


@pytest.mark.gtest(PROGRAM)
def test_on_shared_memory(gtest_case):
    gtest_case.run(env={"TW_GUESTS": "12", "TW_HEAP_SLACK": "4096"})


def test_on_udp_that_opens_late(run, build_dir):
    cases = COME_AND_GO + ":*Outlast*:*Again*:*Memory*:*Freed*:*Threads"
    result = run(build_dir / PROGRAM, cases, env=LATE_UDP | {"TW_GUESTS": "1"})
    assert "[  PASSED  ] 7" in result.stdout


def test_on_libfabric(run, build_dir):
    result = run(build_dir / PROGRAM, COME_AND_GO, env=on_ofi("tcp") | {"TW_GUESTS": "1"})
    assert "[  PASSED  ] 1" in result.stdout


NETWORKS = {
    "udp": LATE_UDP | IMPATIENT | {"TW_GUESTS": "100", "TW_HEAP_SLACK": "16384"},
    "tcp": on_ofi("tcp") | IMPATIENT,
    "rxm": on_ofi("tcp;ofi_rxm") | IMPATIENT,
}


@pytest.mark.large
@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.gtest(PROGRAM, filter="Strangers.*")
def test_on_each_network(gtest_case, name):
    gtest_case.run(env=NETWORKS[name], timeout=300)


ON_RC = {
    "TAGWIRE_TRANSPORTS": "rc",
    "TAGWIRE_RC_PEERS": 1,  # Each guest needs the place of the one before.
    "TAGWIRE_DEVICES": "rxe0",
    "TW_GUEST": "env TAGWIRE_DEVICES=rxe1",
    "TW_GUESTS": 1,
    "LD_PRELOAD": BUILD_DIR / "tests/transports/verbs/libchecker.so",
}


@in_guest({"rc": Command([BUILD_DIR / PROGRAM, COME_AND_GO], env=ON_RC)})
@pytest.mark.large
def test_on_verbs(outcome):
    assert "[  PASSED  ] 1" in outcome.stdout


@pytest.mark.system
def test_between_hosts(network, build_dir):
    hosts = network(2)
    hosts.lose(percent=1)
    elsewhere = {"TW_GUEST": " ".join(hosts[1].prefix), "TW_ELSEWHERE": "1"}
    cases = "--gtest_filter=*OneNumber*:*Outlast*:*Memory*:*Threads:*Death*:*AnySource*"
    result = hosts[0].run(build_dir / PROGRAM, cases, env=IMPATIENT | elsewhere)
    assert "[  PASSED  ] 7" in result.stdout
