"""Hosts made of network namespaces, for the `network` fixture. Needs root.

    def test_lossy(network):
        hosts = network(2)
        hosts.lose(percent=5)
        hosts.run_job(program)  # rank i runs on host i

Each host has an eth0 with 10.77.0.N/24 or fd77::N/64, N counting from 1. Their veth peers, port0
and so on, are on a bridge in a further namespace. Nothing leads to the real network.
"""

import contextlib
import json
import secrets
import time


class Namespace:
    def __init__(self, name, run, cleanup):
        self.name = name
        self.prefix = ["ip", "netns", "exec", name]
        self._run = run
        run("ip", "netns", "add", name)
        cleanup.callback(run, "ip", "netns", "delete", name)

    def run(self, *command, **options):
        return self._run(*self.prefix, *command, **options)

    def ip(self, *commands):
        self._run("ip", "-n", self.name, "-batch", "-", input="\n".join(commands) + "\n")

    def filter(self, *rules, hook="input"):
        """Replaces the nftables rules."""
        lines = "\n".join(rules)
        chain = f"chain test {{\ntype filter hook {hook} priority 0\n{lines}\n}}"
        self.run("nft", "-f", "-", input=f"flush ruleset\ntable inet test {{\n{chain}\n}}\n")

    def rule_counts(self):
        """The packets that each `counter` in the rules has seen."""
        items = json.loads(self.run("nft", "-j", "list", "ruleset").stdout)["nftables"]
        steps = [step for item in items for step in item.get("rule", {}).get("expr", [])]
        return [step["counter"]["packets"] for step in steps if "counter" in step]

    def statistics(self):
        """The kernel's counts, under names such as UdpInDatagrams and Ip6FragCreates."""
        lines = [line.split() for line in self.run("cat", "/proc/net/snmp").stdout.splitlines()]
        counts = {}
        for (group, *names), (_, *values) in zip(lines[::2], lines[1::2]):
            counts |= {group[:-1] + name: int(value) for name, value in zip(names, values)}
        words = self.run("cat", "/proc/net/snmp6").stdout.split()
        return counts | dict(zip(words[::2], map(int, words[1::2])))

    def bytes_received(self, interface):
        return int(self.run("cat", f"/sys/class/net/{interface}/statistics/rx_bytes").stdout)

    def await_traffic(self, datagrams=100, timeout=30):
        end = time.monotonic() + timeout
        while self.statistics()["UdpInDatagrams"] < datagrams:
            assert time.monotonic() < end, f"no traffic reaches {self.name}"
            time.sleep(0.05)


class Hosts(list):
    """A list of Namespaces, which are deleted with `cleanup`."""

    def __init__(self, run, run_job, cleanup: contextlib.ExitStack, count, mtu=1500, ipv6=False):
        self._run_job = run_job
        self._stem = f"tagwire-{secrets.token_hex(4)}-"
        self.switch = Namespace(self._stem + "switch", run, cleanup)
        self.switch.ip("link add bridge0 up type bridge mcast_snooping 0")
        for i in range(count):
            host = Namespace(f"{self._stem}{i}", run, cleanup)
            host.address = f"fd77::{i + 1:x}" if ipv6 else f"10.77.0.{i + 1}"
            self.switch.ip(
                f"link add port{i} mtu {mtu} type veth peer eth0 mtu {mtu} netns {host.name}",
                f"link set port{i} master bridge0 up",
            )
            host.ip(
                "link set lo up",
                "link set eth0 up",
                f"address add {host.address}/{'64 nodad' if ipv6 else '24'} dev eth0",
            )
            self.append(host)

    @property
    def wrapper(self):
        """A command that runs its arguments on host $TAGWIRE_RANK, modulo the number of hosts."""
        enter = f'exec ip netns exec "{self._stem}$((TAGWIRE_RANK % {len(self)}))" "$@"'
        return ["sh", "-c", enter, "sh"]

    def run_job(self, *command, ranks=None, **options):
        return self._run_job(ranks or len(self), *self.wrapper, *command, **options)

    def know_neighbours(self):
        """Does without ARP, whose table holds only 1,024 entries for all namespaces together."""
        hardware = {host.address: f"02:00:00:00:00:{i:02x}" for i, host in enumerate(self)}
        entries = [f"neigh add {ip} lladdr {mac} dev eth0" for ip, mac in hardware.items()]
        for host in self:
            host.ip(f"link set eth0 address {hardware[host.address]}", *entries)

    def split_batches(self):
        """Makes single packets cross the links. Otherwise a GSO batch travels whole."""
        for host in self:
            host.run("ethtool", "-K", "eth0", "tx-udp-segmentation", "off")

    def lose(self, percent):
        """Drops single UDP packets at random. Each host's one rule counts them."""
        self.split_batches()
        for host in self:
            host.filter(f"meta l4proto udp numgen random mod 100 < {percent} counter drop")

    def add_rail(self):
        """Joins two hosts by a further veth pair: eth1, with 10.78.0.N/24."""
        self[0].ip(f"link add eth1 type veth peer eth1 netns {self[1].name}")
        for i in (0, 1):
            self[i].ip("link set eth1 up", f"address add 10.78.0.{i + 1}/24 dev eth1")

    def route_through_switch(self, narrow_mtu=1500):
        """Moves host 1 to a subnet of its own, behind a router."""
        self.switch.run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward")
        self.switch.ip(
            "link set port1 nomaster",
            "address add 10.77.0.254/24 dev bridge0",
            "address add 10.77.1.254/24 dev port1 noprefixroute",
            f"route add 10.77.1.0/24 dev port1 mtu {narrow_mtu}",
        )
        self[0].ip("route add default via 10.77.0.254")
        self[1].ip(
            "address flush dev eth0",
            "address add 10.77.1.2/24 dev eth0",
            "route add default via 10.77.1.254",
        )

    def cut(self, i):
        self.switch.ip(f"link set port{i} nomaster")

    def mend(self, i):
        self.switch.ip(f"link set port{i} master bridge0")
