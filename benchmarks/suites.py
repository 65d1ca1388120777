"""What `./dev bench` compares: the cases, the speed-up each aims for, and the rivals."""

from dataclasses import dataclass, field, replace

KIB = 1 << 10
MIB = 1 << 20


@dataclass(frozen=True)
class Unit:
    label: str
    key: str  # In the JSON of tagwire-bench.
    scale: float = 1
    higher_is_better: bool = False


MICROSECONDS = Unit("us", "us")
NANOSECONDS = Unit("ns", "us", 1e3)
MILLISECONDS = Unit("ms", "us", 1e-3)
GB_PER_SECOND = Unit("GB/s", "mb_per_s", 1e-3, higher_is_better=True)
MILLIONS_PER_SECOND = Unit("M/s", "messages_per_s", 1e-6, higher_is_better=True)
JOB_MILLISECONDS = Unit("ms", "job_seconds", 1e3)  # The whole job, timed from outside.


@dataclass(frozen=True)
class Case:
    title: str
    benchmark: str
    size: int
    unit: Unit
    target: float | None  # The best peer's time over ours.
    heap_target: float | None = None  # The same with --shared-heap, if it is higher.
    offsets: tuple[int, int] | None = None  # Of the send and the receive buffer, in a page.

    def needs_own_job(self) -> bool:
        return self.unit == JOB_MILLISECONDS or self.benchmark.startswith("first-")

    def speedup(self, ours: float, peers: list[float]) -> float:
        return ours / max(peers) if self.unit.higher_is_better else min(peers) / ours


@dataclass(frozen=True)
class Contender:
    name: str
    library: str  # A key of libraries.FINDERS.
    launch_options: tuple[str, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)
    arguments: tuple[str, ...] = ()  # For tagwire-bench.
    ranks: int | None = None  # Instead of the suite's.


@dataclass(frozen=True)
class Suite:
    name: str
    ranks: int
    ours: Contender
    peers: list[Contender]
    cases: list[Case]
    network: str = ""  # Shell commands that set up a network namespace for the whole suite.
    rounds: int = 35
    seconds: float = 0.01  # The least time of a sample.


def by_bytes(benchmark: str, unit: Unit, targets: dict[int, float | None]) -> list[Case]:
    def spell(size: int) -> str:
        for scale, label in (MIB, "MiB"), (KIB, "KiB"), (1000, "KB"):
            if size % scale == 0:
                return f"{size // scale} {label}"
        return f"{size} B"

    return [Case(f"{benchmark} {spell(n)}", benchmark, n, unit, t) for n, t in targets.items()]


def by_number(benchmark: str, targets: dict[int, float | None]) -> list[Case]:
    return [Case(f"{benchmark} {n}", benchmark, n, MICROSECONDS, t) for n, t in targets.items()]


def mca(**settings: str) -> tuple[str, ...]:
    return tuple(word for name, value in settings.items() for word in ("--mca", name, value))


UCX = mca(pml="ucx", pml_ucx_tls="any", pml_ucx_devices="any")

CACHE_LINE_SIZES = (40, 100)  # With its header, each spills into a further line of shared memory.

ONE_NODE = Suite(
    name="shm",
    ranks=2,
    ours=Contender("tagwire", "tagwire"),
    peers=[
        Contender("ompi-debian", "openmpi-debian"),
        Contender("ompi5-ob1", "openmpi5", mca(pml="ob1")),
        Contender("ompi5-ucx", "openmpi5", UCX),
    ],
    cases=[
        *by_bytes("latency", MICROSECONDS, {8: 1.15, 100: 1.15, 256: 1.15}),
        *by_bytes("latency", MICROSECONDS, {4 * KIB: 1.3, 64 * KIB: 1.5, MIB: 1.7}),
        *by_bytes("rate", MILLIONS_PER_SECOND, {8: 2.5, 40: 2}),
        *by_bytes(
            "bandwidth",
            GB_PER_SECOND,
            {256: 1.5, 4 * KIB: 1.3, 64 * KIB: 1.3, MIB: 1.8, 4 * MIB: 1.8},
        ),
        *by_bytes("alloc-bw", GB_PER_SECOND, {MIB: 2.5}),
        *by_bytes("halo", MICROSECONDS, {16 * KIB: 1.1, MIB: 1.1}),
        *by_number("posted", {16: 2, 10000: 2}),
        *by_number("unexpected", {10000: 40}),
        Case("empty job", "empty", 0, JOB_MILLISECONDS, 10),
    ],
)


def crowded(ranks: int, cases: list[Case]) -> Suite:
    """More ranks than a small machine has cores."""
    peers = [
        replace(peer, launch_options=(*peer.launch_options, "--oversubscribe"))
        for peer in ONE_NODE.peers
    ]
    return Suite(f"ranks-{ranks}", ranks, ONE_NODE.ours, peers, cases)


CROWDED_CASES = [
    *by_bytes("allreduce", MICROSECONDS, {8: 1.5}),
    *by_bytes("ring", MICROSECONDS, {KIB: 1.1, 64 * KIB: 1.1}),
]

# Each sample is a whole job, and a peer's takes a minute on a small machine.
FULL_NODE = replace(
    crowded(
        256,
        [
            *by_bytes("first-alltoall", MILLISECONDS, {KIB: 1.0}),
            *by_bytes("first-pairs", MILLISECONDS, {KIB: 1.0}),
        ],
    ),
    rounds=21,
)

# The aim is that 100,000 entries cost at most twice as much each as 1,000. Peers take minutes.
DEEP_QUEUES = replace(
    ONE_NODE,
    name="deep-queues",
    peers=[],
    cases=[
        *by_number("posted", {1000: None, 100000: None}),
        *by_number("unexpected", {1000: None, 100000: None}),
    ],
)

APPLICATIONS = replace(
    ONE_NODE,
    name="applications",
    cases=[
        *by_bytes("allreduce", MICROSECONDS, {8: 2, 64 * KIB: 1.3, MIB: 1.3}),
        Case("barrier", "barrier", 0, MICROSECONDS, 1.2),
        *by_bytes("bcast", MICROSECONDS, {8: 1.2, MIB: 1.2}),
        *by_bytes("allgather", MICROSECONDS, {8: 1.2, MIB: 1.2}),
        *by_bytes("alltoall", MICROSECONDS, {8: 1.2, MIB: 1.2}),
        *by_number("face", {32: 1.3, 128: 1.3}),
        *by_number("face-by-hand", {32: None, 128: None}),
        *by_number("solver", {8: 1.1, 12: 1.1}),
    ],
)


def threaded(contender: Contender) -> Contender:
    unbound = (*contender.launch_options, "--bind-to", "none")
    return replace(contender, launch_options=unbound, arguments=("--thread-multiple",))


THREAD_SAFE = Suite(
    name="thread-safe",
    ranks=2,
    ours=Contender("multiple", "tagwire", arguments=("--thread-multiple",)),
    peers=[Contender("single", "tagwire")],
    cases=[
        *by_bytes("latency", MICROSECONDS, {8: 1 / 1.15}),
        *by_bytes("rate", MILLIONS_PER_SECOND, {8: 1 / 1.15}),
    ],
    network="true",
)

# Two cores have room for two threads only in a job of one rank, which sends to itself.
THREADS = Suite(
    name="threads",
    ranks=1,
    ours=threaded(ONE_NODE.ours),
    peers=[threaded(peer) for peer in ONE_NODE.peers],
    cases=[Case(f"threads {n}", "threads", n, MILLIONS_PER_SECOND, None) for n in (1, 2)],
)

BYSTANDERS = Suite(
    name="bystanders",
    ranks=2,
    ours=Contender("130 ranks", "tagwire", ranks=130),
    peers=[Contender("2 ranks", "tagwire")],
    cases=by_bytes("bystanders", MICROSECONDS, {8: 1 / 1.1}),
    network="true",
)

ETHERNET = "ip link set lo mtu 1500 up"
OVER_OFI = {"TAGWIRE_TRANSPORTS": "ofi", "FI_PROVIDER": "tcp"}
OVER_UDP = {"TAGWIRE_TRANSPORTS": "udp"}
OB1_TCP = mca(pml="ob1", btl="tcp,self", btl_tcp_if_include="lo")
TCP_PEERS = [
    Contender("debian-tcp", "openmpi-debian", OB1_TCP),
    Contender("ompi5-tcp", "openmpi5", OB1_TCP),
    Contender("ucx-tcp", "openmpi5", UCX, {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "lo"}),
]

UDP = Suite(
    name="udp",
    ranks=2,
    ours=Contender("tagwire", "tagwire", environment=OVER_UDP),
    peers=TCP_PEERS,
    cases=[
        *by_bytes("latency", MICROSECONDS, {8: 1.3, 4 * KIB: 1.1}),
        *by_bytes("rate", MILLIONS_PER_SECOND, {8: 5}),
        *by_bytes("bandwidth", GB_PER_SECOND, {4 * KIB: 1.5, MIB: 1.0}),
    ],
    network=ETHERNET,
)


def with_mca(peer: Contender, name: str, **settings: str) -> Contender:
    return replace(peer, name=name, launch_options=(*peer.launch_options, *mca(**settings)))


# Open MPI's sm component has only allocated windows, and no other is the best at all the rest.
ONE_SIDED = replace(
    ONE_NODE,
    name="one-sided",
    peers=[
        with_mca(ONE_NODE.peers[0], "debian-rdma", osc="sm,rdma"),
        with_mca(ONE_NODE.peers[0], "debian-pt2pt", osc="pt2pt"),
        with_mca(ONE_NODE.peers[1], "ompi5-rdma", osc="sm,rdma"),
        with_mca(ONE_NODE.peers[2], "ompi5-ucx", osc="ucx"),
    ],
    cases=[
        *by_bytes("put", NANOSECONDS, {8: 1.1}),
        *by_bytes("get", NANOSECONDS, {8: 1.1}),
        Case("fetch-op 8 B", "fetch-op", 0, NANOSECONDS, 1.1),
        *by_bytes("accumulate", NANOSECONDS, {8: 1.1}),
        *by_bytes("accumulate", MICROSECONDS, {64 * KIB: 1.0}),
        *by_bytes("put", MICROSECONDS, {MIB: 1.0}),
        *by_bytes("own-put", MICROSECONDS, {8: 1.0}),
        Case("own-fetch-op 8 B", "own-fetch-op", 0, MICROSECONDS, 1.0),
        *by_bytes("fence", MICROSECONDS, {8: 1.3}),
        *by_bytes("pscw", MICROSECONDS, {8: 1.3}),
    ],
)

# In the program's own memory, since the peers would map an allocated window and bypass TCP.
ONE_SIDED_UDP = replace(
    UDP,
    name="one-sided-udp",
    peers=[
        with_mca(TCP_PEERS[0], "debian-pt2pt", osc="pt2pt"),
        with_mca(TCP_PEERS[1], "ompi5-rdma", osc="rdma"),
        with_mca(TCP_PEERS[2], "ompi5-ucx", osc="ucx"),
    ],
    cases=[
        *by_bytes("own-put", MICROSECONDS, {8: 1.2}),
        *by_bytes("own-get", MICROSECONDS, {8: 1.2}),
        Case("own-fetch-op 8 B", "own-fetch-op", 0, MICROSECONDS, 1.2),
        *by_bytes("own-put-rate", MILLIONS_PER_SECOND, {8: 5}),
    ],
)


# Contiguous accesses aim to be within 5% of the bare system calls in the rows above them.
FILES = replace(
    ONE_NODE,
    name="files",
    rounds=7,
    seconds=0.02,
    peers=[
        with_mca(ONE_NODE.peers[0], "debian-ompio", io="ompio"),
        with_mca(ONE_NODE.peers[0], "debian-romio", io="romio321"),
        with_mca(ONE_NODE.peers[1], "ompi5-ompio", io="ompio"),
        with_mca(ONE_NODE.peers[1], "ompi5-romio", io="romio341"),
    ],
    cases=[
        *by_number("array-write", {64: 1.2, 192: 1.2}),
        *by_number("array-read", {64: 1.2, 192: 1.2}),
        *by_bytes("interleaved-write", MICROSECONDS, {MIB: 1.2}),
        *by_bytes("interleaved-read", MICROSECONDS, {MIB: 1.2}),
        *(
            case
            for name in ("pwrite", "file-write", "pread", "file-read")
            for case in by_bytes(name, MICROSECONDS, {4 * KIB: None, MIB: None})
        ),
    ],
)

OFI = Suite(
    name="ofi",
    ranks=2,
    ours=Contender("tagwire", "tagwire", environment=OVER_OFI),
    peers=TCP_PEERS[:2],
    cases=[
        *by_bytes("latency", MICROSECONDS, {8: 1}),
        *by_bytes("bandwidth", GB_PER_SECOND, {MIB: 1}),
    ],
    network=ETHERNET,
)

# fi_pingpong has no other pattern, so its bandwidth is that of one message at a time.
BARE_OFI = replace(
    OFI,
    name="ofi-bare",
    peers=[Contender("fi_pingpong", "fi_pingpong")],
    cases=by_bytes("latency", MICROSECONDS, {8: 1 / 1.1, MIB: 1 / 1.1}),
)


def lossy_udp(name: str, settings: dict[str, str]) -> Suite:
    """Our own bandwidth with 1% of the packets to some ports dropped, against that with none."""
    ports = "20000-20099"
    rule = f"udp dport {ports} numgen random mod 100 == 0 drop"
    chain = "type filter hook input priority 0"
    return Suite(
        name=name,
        ranks=2,
        ours=Contender("lossy", "tagwire", environment=settings | {"TAGWIRE_UDP_PORTS": ports}),
        peers=[Contender("loss-free", "tagwire", environment=settings)],
        cases=by_bytes("bandwidth", GB_PER_SECOND, {MIB: 0.5}),
        network=f"{ETHERNET} && nft 'table inet loss {{ chain in {{ {chain}; {rule}; }}; }}'",
    )


def idle(network: str) -> Suite:
    """Shared memory beside an open network transport that has nothing to do, against it alone."""
    both = {"TAGWIRE_TRANSPORTS": f"shm,{network}"}
    return Suite(
        name=f"idle-{network}",
        ranks=2,
        ours=Contender(f"shm,{network}", "tagwire", environment=both),
        peers=[Contender("shm", "tagwire", environment={"TAGWIRE_TRANSPORTS": "shm"})],
        cases=by_bytes("latency", MICROSECONDS, {8: 1 / 1.1}),
        network=ETHERNET,
    )


def touched(
    pattern: str, sizes: list[int], target: float | None = None, heap_target: float | None = None
) -> list[Case]:
    """Senders write their data, and receivers read it."""
    renamed = {"exchange": "ring", "ping-pong": "latency", "stream": "bandwidth"}
    benchmark = f"touched-{renamed.get(pattern, pattern)}"
    unit = GB_PER_SECOND if pattern == "stream" else MICROSECONDS
    cases = by_bytes(pattern, unit, dict.fromkeys(sizes, target))
    return [replace(case, benchmark=benchmark, heap_target=heap_target) for case in cases]


RECORD = replace(
    ONE_NODE,
    name="record",
    rounds=28,
    cases=[
        *touched("exchange", [3 * KIB, 8 * KIB, 16 * KIB], 1.15),
        *touched("exchange", [64 * KIB, 256 * KIB], 1.25, 1.5),
        *touched("exchange", [MIB, 4 * MIB], 1.1, 1.6),
        *touched("ping-pong", [100_000], 1.15),
        Case("vector 200", "touched-vector", 200, MICROSECONDS, 1.2),
        Case("vector 20000", "touched-vector", 20_000, MICROSECONDS, 1.2, 1.4),
        Case("barrier", "barrier", 0, MICROSECONDS, 1.25),
        *touched("bcast", [8], 1.1),
        *touched("allreduce", [8], 1.35),
        *touched("allreduce", [64 * KIB, MIB], 1.5, 1.7),
        *touched("allgather", [256 * KIB], 1.25, 1.5),
        *touched("alltoall", [256 * KIB], 1.25, 1.5),
        # The OSU patterns.
        *by_bytes("latency", MICROSECONDS, {n * KIB: 1.15 for n in (4, 8, 16, 32, 64)}),
        *by_bytes("latency", MICROSECONDS, {MIB: 1.7}),
        *by_bytes("bandwidth", GB_PER_SECOND, {4 * KIB: 1.1}),
        Case("bandwidth 1 MiB", "bandwidth", MIB, GB_PER_SECOND, 1.7, 3),
    ],
)

RECORD_CROWDED = replace(
    crowded(8, [*touched("ring", [64 * KIB], 1.1), *touched("allreduce", [8], 1.5)]),
    name="record-8",
    rounds=21,
    seconds=0.05,
)

# The peers keep the names that they have in shared memory, so that one --peers serves all three.
RECORD_UDP = replace(
    UDP,
    name="record-udp",
    peers=[replace(tcp, name=peer.name) for tcp, peer in zip(TCP_PEERS, ONE_NODE.peers)],
    cases=[*touched("stream", [MIB], 1.0), *by_bytes("bandwidth", GB_PER_SECOND, {MIB: 1.0})],
    rounds=14,
)

OF_RECORD = [RECORD, RECORD_CROWDED, RECORD_UDP]
SHARED_HEAP = Contender("shared-heap", "tagwire", ("--shared-heap",))


def at_offsets(cases: list[Case], offsets: list[tuple[int, int]]) -> list[Case]:
    return [
        replace(case, title=f"{case.title} @{send}+{receive}", offsets=(send, receive))
        for case in cases
        for send, receive in offsets
    ]


# Many lie just past a power of two, where libraries change their protocol.
ODD_SIZES = [1, 33, 257, 1001, 2049, 4097, 8193, 12_345, 16_385, 32_769, 50_001, 65_537]
ODD_SIZES += [131_073, 300_007, 524_289, 1_000_003, 2_500_009]
# Some processors copy slowly when the target lies a few bytes past the source, within a page.
WORD_OFFSETS = [(0, 0), (0, 8), (0, 16), (0, 24), (16, 0)]
BYTE_OFFSETS = [(1, 0), (5, 1000)]

SWEEP = replace(
    ONE_NODE,
    name="sweep",
    rounds=12,
    seconds=0.003,
    cases=[
        *touched("exchange", ODD_SIZES),
        *touched("ping-pong", ODD_SIZES),
        *by_bytes("latency", MICROSECONDS, dict.fromkeys(ODD_SIZES[1::2])),
        *touched("allreduce", [8 * size for size in (3, 129, 1001, 4097, 30_001, 200_003)]),
        *touched("bcast", ODD_SIZES[3::4]),
        *touched("allgather", ODD_SIZES[3::4]),
        *touched("alltoall", ODD_SIZES[3::4]),
        *at_offsets(touched("exchange", [8 * KIB, 128 * KIB, MIB]), WORD_OFFSETS + BYTE_OFFSETS),
        *at_offsets(touched("allreduce", [MIB]), WORD_OFFSETS),
    ],
)

SUITES = {
    suite.name: suite
    for suite in [
        *OF_RECORD,
        SWEEP,
        ONE_NODE,
        APPLICATIONS,
        THREAD_SAFE,
        THREADS,
        DEEP_QUEUES,
        BYSTANDERS,
        crowded(8, CROWDED_CASES),
        crowded(16, [Case("empty job", "empty", 0, JOB_MILLISECONDS, 5)]),
        crowded(32, CROWDED_CASES),
        FULL_NODE,
        UDP,
        ONE_SIDED,
        ONE_SIDED_UDP,
        FILES,
        OFI,
        BARE_OFI,
        idle("udp"),
        idle("ofi"),
        # With offload the kernel passes, and so drops, up to 45 packets as one.
        lossy_udp("udp-loss", OVER_UDP),
        lossy_udp("udp-loss-single", OVER_UDP | {"TAGWIRE_UDP_OFFLOAD": "off"}),
    ]
}


def over_network(transport: str, peers: list[Contender]) -> Suite:
    """Nothing here has been measured on hardware, so the cases have no targets."""
    return Suite(
        name=transport,
        ranks=2,
        ours=Contender("tagwire", "tagwire", environment={"TAGWIRE_TRANSPORTS": transport}),
        peers=peers,
        cases=[
            replace(case, target=None)
            for case in ONE_NODE.cases
            if case.benchmark in ("latency", "rate", "bandwidth", "halo")
            and case.size not in CACHE_LINE_SIZES
        ],
    )


def ucx(name: str, transports: str) -> Contender:
    return Contender(name, "openmpi5", UCX, {"UCX_TLS": f"{transports},self"})


# UCX sets up its RC connections over UD.
RC = over_network("rc", [ucx("ucx-rc", "rc_verbs,ud_verbs")])
UD = over_network("ud", [ucx("ucx-ud", "ud_verbs")])
ROUTED_UDP = over_network(
    "udp",
    [Contender("ompi5-tcp", "openmpi5", mca(pml="ob1", btl="tcp,self")), ucx("ucx-tcp", "tcp")],
)

# By transport.
ON_ONE_HOST = {suite.name: suite for suite in [ONE_NODE, UDP, RC, UD]}
BETWEEN_HOSTS = {suite.name: suite for suite in [ROUTED_UDP, RC, UD]}
