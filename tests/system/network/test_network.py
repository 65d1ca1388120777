"""Jobs between hosts that are network namespaces. They pick UDP by themselves."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

pytestmark = pytest.mark.system

FRAGMENTS = ["IpFragCreates", "IpReasmReqds", "Ip6FragCreates", "Ip6ReasmReqds"]


@pytest.fixture
def play(build_dir):
    """play(hosts, name, ...) runs a case of scenarios.cpp, and gives all that it printed."""

    def run_scenario(hosts, name, check=True, **options):
        command = [build_dir / "tests/system/network/scenarios", f"--gtest_filter=Network.{name}"]
        result = hosts.run_job(*command, check=check, **options)
        if check:
            assert result.stdout.count("[  PASSED  ] 1") == options.get("ranks", len(hosts))
        else:
            assert result.returncode != 0
        return result.stdout + result.stderr

    return run_scenario


def assert_no_fragments(hosts):
    for host in hosts:
        statistics = host.statistics()
        assert [statistics[name] for name in FRAGMENTS] == [0] * len(FRAGMENTS)


@pytest.mark.parametrize("percent, scale_down", [(1, 2), (5, 4), (20, 32)])
def test_conformance_under_loss(network, build_dir, percent, scale_down):
    hosts = network(2)
    hosts.lose(percent)
    command = [build_dir / "tests/queue/conformance", "--thread-safe", f"--scale-down={scale_down}"]
    assert hosts.run_job(*command, timeout=300).stdout.count("[  PASSED  ]") == 2
    for host in hosts:
        (dropped,), statistics = host.rule_counts(), host.statistics()
        assert 100 * dropped / statistics["IpInReceives"] == pytest.approx(percent, rel=0.3)
    assert_no_fragments(hosts)


@pytest.mark.parametrize("offload", ["auto", "off"])
@pytest.mark.parametrize("ipv6", [False, True], ids=["ipv4", "ipv6"])
def test_single_packets_cross_and_none_is_fragmented(network, play, ipv6, offload):
    hosts = network(2, ipv6=ipv6)
    hosts.split_batches()
    hosts[0].filter("meta length 1500 counter", "meta length > 1500 counter")
    play(hosts, "Exchange", env={"TAGWIRE_UDP_OFFLOAD": offload})
    full, oversized = hosts[0].rule_counts()
    assert full > 1000 and oversized == 0
    assert_no_fragments(hosts)


def test_a_device_without_checksum_offload(network, play):
    hosts = network(2)
    hosts[0].run("ethtool", "-K", "eth0", "tx", "off")
    play(hosts, "Exchange")


@pytest.mark.parametrize("ipv6", [False, True], ids=["ipv4", "ipv6"])
def test_congestion_marks_slow_the_sender(network, play, ipv6):
    hosts = network(2, ipv6=ipv6)
    # Raw bits for IPv6, where nft 1.0's `ip6 ecn set` changes nothing.
    family = "ip6" if ipv6 else "ip"
    mark = "@nh,0,16 set 0x6030" if ipv6 else "ip ecn set ce"
    for host in hosts:
        host.filter(f"{family} ecn ect0 numgen inc mod 4 == 0 {mark}")
    play(hosts, "ExchangeMeetsCongestionMarks")


def test_a_partition_of_five_seconds(network, play):
    hosts = network(2)
    with ThreadPoolExecutor() as background:
        job = background.submit(play, hosts, "ExchangeUntilAfterAnOutage")
        hosts[0].await_traffic()
        hosts.cut(1)
        time.sleep(5)
        hosts.mend(1)
        job.result()


def test_eight_senders_share_a_bottleneck(network, play):
    hosts = network(9)
    hosts.split_batches()
    bottleneck = "qdisc add dev port0 root tbf rate 200mbit burst 32k limit 256k"
    hosts.switch.run("tc", *bottleneck.split())
    play(hosts, "EverySenderGetsAShare")


def test_a_rank_that_sleeps_for_15_seconds(network, play):
    play(network(2), "ASleeperLosesNothing", env={"TAGWIRE_PEER_TIMEOUT": "4"})


def test_lost_packets_are_repeated_while_the_sender_computes(network, play, tmp_path):
    hosts = network(2)
    hosts.lose(20)
    play(hosts, "SendsArriveWhileTheSenderComputes", env={"TEST_TMPDIR": f"{tmp_path}/"})


def test_a_silent_peer_is_declared_dead(network, play):
    hosts = network(2)
    options = {"check": False, "env": {"TAGWIRE_PEER_TIMEOUT": "1.5"}}
    with ThreadPoolExecutor() as background:
        job = background.submit(play, hosts, "ExchangeUntilAfterAnOutage", **options)
        hosts[0].await_traffic()
        hosts.cut(1)
        output = job.result()
    assert re.search(r"rank (0.*10\.77\.0\.1|1.*10\.77\.0\.2):\d+ .*silent for 1\.5 s", output)


@pytest.mark.parametrize("hook, hint", [("input", "firewall"), ("output", "not permitted")])
def test_a_firewall_makes_connecting_time_out(network, play, hook, hint):
    hosts = network(2)
    for host in hosts:
        host.filter("meta l4proto udp drop", hook=hook)
    output = play(hosts, "Exchange", check=False, env={"TAGWIRE_CONNECT_TIMEOUT": "0.5"})
    assert re.search(r"rank \d.*10\.77\.0\.\d.*0\.5 s.*TAGWIRE_CONNECT_TIMEOUT", output)
    assert hint in output


def test_a_port_range_passes_a_firewall(network, play):
    hosts = network(2)
    for host in hosts:
        host.filter("udp dport != 7000-7001 drop", "udp sport != 7000-7001 drop")
    play(hosts, "Exchange", ranks=4, env={"TAGWIRE_UDP_PORTS": "7000-7001"})


def test_a_bad_device_is_named_with_the_real_ones(network, play):
    output = play(network(2), "Exchange", check=False, env={"TAGWIRE_DEVICES": "eht0"})
    assert re.search(r"TAGWIRE_DEVICES=eht0.*eth0, lo", output)


@pytest.mark.parametrize("devices", ["auto", "eth0", "mlx5_0:1,docker0,eth0"])
def test_addresses_that_lead_nowhere_are_passed_over(network, play, devices):
    hosts = network(2)
    for i, host in enumerate(hosts):
        host.ip(
            "link add docker0 up type bridge",
            "address add 172.17.0.1/16 dev docker0",
            f"address add 192.168.{i}.1/24 dev docker0",
            "route add default dev docker0",
        )
    play(hosts, "Exchange", env={"TAGWIRE_DEVICES": devices, "TAGWIRE_CONNECT_TIMEOUT": "10"})


def test_hosts_without_a_route_say_so(network, play):
    hosts = network(2)
    hosts[1].ip("address flush dev eth0", "address add 10.77.1.2/24 dev eth0")
    assert re.search(r"10\.77\.\d\.\d has no route", play(hosts, "Exchange", check=False))


def test_hosts_on_different_subnets(network, play):
    hosts = network(2)
    hosts.route_through_switch()
    play(hosts, "Exchange")


def test_hosts_with_different_mtus(network, play):
    hosts = network(2, mtu=9000)
    hosts.split_batches()
    hosts[1].ip("link set eth0 mtu 1300")
    play(hosts, "Exchange")
    assert_no_fragments(hosts)


def test_a_router_reports_a_narrow_path(network, play):
    hosts = network(2)
    hosts.split_batches()
    hosts.route_through_switch(narrow_mtu=1300)
    output = play(hosts, "Exchange", check=False, env={"TAGWIRE_PEER_TIMEOUT": "10"})
    assert "MTU is 1300, not the 1500" in output
    play(hosts, "Exchange")  # The kernel now knows the path.
    assert_no_fragments([*hosts, hosts.switch])


def test_a_switch_drops_large_packets_in_silence(network, play):
    hosts = network(2)
    hosts.split_batches()
    hosts.switch.ip("link set port1 mtu 1300")
    output = play(hosts, "Exchange", check=False, env={"TAGWIRE_PEER_TIMEOUT": "1.5"})
    assert re.search(r"rank \d.*check the MTU", output)


@pytest.mark.parametrize("offload", ["auto", "off"])
def test_a_stock_socket_buffer_never_overflows(network, play, offload):
    hosts = network(2)
    play(hosts, "Exchange", env={"TAGWIRE_UDP_BUFFER": "212992", "TAGWIRE_UDP_OFFLOAD": offload})
    assert [host.statistics()["UdpRcvbufErrors"] for host in hosts] == [0, 0]


TWO_RAILS = {"TAGWIRE_DEVICES": "eth0,eth1"}


@pytest.mark.parametrize("rails, shares", [("auto", [0.5, 0.5]), ("1", [1, 0])])
def test_a_transfer_puts_bytes_on_both_rails(network, play, rails, shares):
    hosts = network(2)
    hosts.add_rail()
    settings = TWO_RAILS | {"TAGWIRE_RAILS": rails, "TAGWIRE_EXPLAIN": "1"}
    output = play(hosts, "OneTransferOf32MiB", env=settings)
    received = [hosts[1].bytes_received(name) / (32 << 20) for name in ("eth0", "eth1")]
    assert received == pytest.approx(shares, rel=0.3, abs=0.01)
    assert ("by udp on eth0 to eth0 and udp on eth1 to eth1" in output) == (rails == "auto")


def test_conformance_over_two_rails(network, build_dir):
    hosts = network(2)
    hosts.add_rail()
    command = [build_dir / "tests/queue/conformance", "--scale-down=4"]
    assert hosts.run_job(*command, env=TWO_RAILS, timeout=300).stdout.count("[  PASSED  ]") == 2
    assert all(host.bytes_received("eth1") > 1 << 20 for host in hosts)


def test_a_rail_that_fails_loses_nothing(network, play):
    hosts = network(2)
    hosts.add_rail()
    settings = TWO_RAILS | {"TAGWIRE_PEER_TIMEOUT": "1.5"}
    with ThreadPoolExecutor() as background:
        job = background.submit(play, hosts, "ExchangeUntilARailFails", env=settings)
        while not job.done() and min(host.bytes_received("eth1") for host in hosts) < 8 << 20:
            time.sleep(0.05)
        hosts[1].filter("iifname eth1 drop")
        output = job.result()
    assert re.search(r"rank \d has lost its rails to rank \d .*10\.78\.0\.\d", output)
