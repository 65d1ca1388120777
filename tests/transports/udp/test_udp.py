"""The UDP wire by itself, on loopback."""

import socket

import pytest


def has_ipv6():
    try:
        with socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as probe:
            probe.bind(("::1", 0))
    except OSError:
        return False
    return True


@pytest.mark.gtest("tests/transports/udp/udp-wire-tests")
def test_udp_wire(gtest_case):
    if ("/v6" in gtest_case.name or "Families" in gtest_case.name) and not has_ipv6():
        pytest.skip("loopback has no IPv6 address")
    gtest_case.run()
