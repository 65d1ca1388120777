"""What `./dev bench` compares: the cases, the speed-up each aims for, and the rivals."""

from dataclasses import dataclass, field

KIB = 1 << 10
MIB = 1 << 20


@dataclass(frozen=True)
class Unit:
    label: str
    key: str  # In the JSON of tagwire-bench.
    scale: float = 1
    higher_is_better: bool = False


MICROSECONDS = Unit("us", "us")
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


@dataclass(frozen=True)
class Contender:
    name: str
    library: str  # A key of libraries.FINDERS.
    launch_options: tuple[str, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Suite:
    name: str
    ranks: int
    ours: Contender
    peers: list[Contender]
    cases: list[Case]


def by_bytes(benchmark: str, unit: Unit, targets: dict[int, float | None]) -> list[Case]:
    def spell(size: int) -> str:
        if size >= MIB:
            return f"{size // MIB} MiB"
        return f"{size // KIB} KiB" if size >= KIB else f"{size} B"

    return [Case(f"{benchmark} {spell(n)}", benchmark, n, unit, t) for n, t in targets.items()]


def by_depth(benchmark: str, targets: dict[int, float | None]) -> list[Case]:
    return [Case(f"{benchmark} {n}", benchmark, n, MICROSECONDS, t) for n, t in targets.items()]


def mca(**settings: str) -> tuple[str, ...]:
    return tuple(word for name, value in settings.items() for word in ("--mca", name, value))


UCX = mca(pml="ucx", pml_ucx_tls="any", pml_ucx_devices="any")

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
        *by_bytes(
            "latency", MICROSECONDS, {8: 1.3, 256: 1.3, 4 * KIB: 1.1, 64 * KIB: 1.3, MIB: 1.5}
        ),
        *by_bytes("rate", MILLIONS_PER_SECOND, {8: 2.5}),
        *by_bytes(
            "bandwidth",
            GB_PER_SECOND,
            {256: 1.5, 4 * KIB: 1.1, 64 * KIB: 1.2, MIB: 1.6, 4 * MIB: 1.6},
        ),
        *by_bytes("halo", MICROSECONDS, {16 * KIB: 1.0, MIB: 1.0}),
        *by_depth("posted", {16: 1.5, 10000: 1.5}),
        *by_depth("unexpected", {10000: 20}),
        Case("empty job", "empty", 0, JOB_MILLISECONDS, 5),
    ],
)

SUITES = {suite.name: suite for suite in [ONE_NODE]}
