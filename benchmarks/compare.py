"""Runs tagwire-bench on tagwire and its peers in turn, and prints medians and ratios."""

import argparse
import contextlib
import os
import re
import shlex
import statistics
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from bare_provider import BareProvider
from jobs import UNSHARE, CuedJob, Entrant
from libraries import CACHE, FINDERS, Places, Unavailable
from losses import print_alignment_costs, print_losses
from machine_limit import MachineLimit
from placement import Row, Sample, Samples, file_by_placement
from record import deciles, summarize, write_report
from suites import BETWEEN_HOSTS, OF_RECORD, ON_ONE_HOST, SHARED_HEAP, SUITES
from suites import Case, Contender, Suite

# A job keeps its luck with addresses and ports, so no one job gives most of the samples.
ROUNDS_PER_JOB = 7
ATTEMPTS = 4  # At a sample during which the cores do not move.

Job = CuedJob | BareProvider | MachineLimit
Item = TypeVar("Item")


@dataclass(frozen=True)
class Plan:
    ranks: int
    cases: list[Case]
    entrants: list[Entrant]  # Ours first.
    rounds: int
    seconds: float

    def names(self) -> list[str]:
        return [entrant.contender.name for entrant in self.entrants]

    def has_placement(self) -> bool:
        """Whether every contender is two ranks of tagwire-bench, with a core for each."""
        return len(os.sched_getaffinity(0)) > 1 and all(
            entrant.library.speaks_mpi and (entrant.contender.ranks or self.ranks) == 2
            for entrant in self.entrants
        )


class Results:
    def __init__(self, plan: Plan) -> None:
        self.samples: Samples = defaultdict(list)
        self.versions = dict.fromkeys(plan.names(), "")

    def add(self, case: Case, name: str, sample: Sample) -> None:
        self.samples[case, name].append(sample)


def rotated(items: list[Item], steps: int) -> list[Item]:
    first = steps % len(items)
    return items[first:] + items[:first]


def enter(contenders: list[Contender], places: Places, hosts: str, network: str) -> list[Entrant]:
    entrants = []
    for contender in contenders:
        try:
            library = FINDERS[contender.library](places)
            entrants.append(Entrant(contender, library, hosts, network))
        except Unavailable as reason:
            print(f"leaving out {contender.name}: {reason}", file=sys.stderr)
    return entrants


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)
    elif text:
        print(text, file=sys.stderr)


def steady_sample(job: Job, case: Case) -> Sample:
    for _ in range(ATTEMPTS):
        sample = job.measure(case)
        if not sample.moved():
            break
    return sample


def collect(plan: Plan, limits: list[MachineLimit]) -> Results:
    """Contenders take turns at each case, so that a slow spell of the machine hits them all."""
    cued = [case for case in plan.cases if not case.needs_own_job()]
    results = Results(plan)
    for start in range(0, plan.rounds, ROUNDS_PER_JOB):
        for case in set(plan.cases) - set(cued):
            for entrant in plan.entrants:
                sample = Sample(entrant.time_job(plan.ranks, case))
                results.add(case, entrant.contender.name, sample)
        with contextlib.ExitStack() as stack:
            jobs: list[Job] = [*limits]
            for entrant in plan.entrants if cued else []:
                if entrant.library.speaks_mpi:
                    job = CuedJob(entrant, plan.ranks, cued, plan.seconds, plan.has_placement())
                    jobs.append(stack.enter_context(job))
                else:
                    jobs.append(BareProvider(entrant, cued))
            for done in range(start, min(start + ROUNDS_PER_JOB, plan.rounds)):
                show_progress(f"round {done + 1} of {plan.rounds}")
                for case in cued:
                    for it in rotated([it for it in jobs if case in it.cases], done):
                        results.add(case, it.name, steady_sample(it, case))
                        results.versions[it.name] = it.version
    return results


def collect_between_hosts(plan: Plan) -> Results:
    """Cues do not reach other hosts, so contenders take turns with a whole job each."""
    results = Results(plan)
    for done in range(plan.rounds):
        show_progress(f"round {done + 1} of {plan.rounds}")
        for entrant in rotated(plan.entrants, done):
            figures = entrant.measure_once(plan.ranks, plan.cases, plan.seconds)
            for case, figure in zip(plan.cases, figures):
                results.add(case, entrant.contender.name, Sample(figure))
    return results


def spread(case: Case, runs: list[list[float]]) -> str:
    """The ratio among each library's fast runs and among its slow ones: at the 10th percentiles."""
    lows, highs = ([deciles(run)[end] for run in runs] for end in (0, 1))
    ends = (highs, lows) if case.unit.higher_is_better else (lows, highs)
    return "".join(f"{case.speedup(end[0], end[1:]):7.2f}x" for end in ends)


def verdict(case: Case, ours: float, peers: list[float]) -> str:
    ratio = case.speedup(ours, peers)
    if case.target is None:
        return f"{ratio:8.2f}x"
    target = round(float(case.target), 2)
    return f"{ratio:8.2f}x{target:7}x  {'met' if ratio >= case.target else 'MISSED'}"


def print_table(rows: list[Row], names: list[str], shared_heap: bool = False) -> None:
    """The first name is ours."""
    titles = max([20, *(len(row.case.title) + 1 for row in rows)])
    heading = f"{'case':<{titles}}{'unit':<5}" + "".join(f"{name:>13}" for name in names)
    judged = f"{'ratio':>9}{'target':>8}{'':8}" if names[1:] else ""
    heading += f"{'fast':>8}{'slow':>8}{judged}" if names[1:] else ""
    heap_column = len(heading)
    heading += f"{SHARED_HEAP.name:>13}{judged}" if shared_heap else ""
    width = len(heading)
    if any(row.placement for row in rows):
        heading += f"{'placement':>11}{'floor/us':>10}{'samples':>9}"
    print(heading.rstrip())
    for row in rows:
        line = f"{row.case.title:<{titles}}{row.case.unit.label:<5}"
        if not row.runs:
            print(f"{line}  no placement that all libraries saw; raise --rounds")
            continue
        runs = [row.runs[name] for name in names]
        medians = [statistics.median(run) for run in runs]
        line += "".join(f"{median:13.3f}" for median in medians)
        if names[1:]:
            line += spread(row.case, runs) + verdict(row.case, medians[0], medians[1:])
        if shared_heap:
            median = statistics.median(row.runs[SHARED_HEAP.name])
            case = replace(row.case, target=row.case.heap_target or row.case.target)
            line = f"{line:<{heap_column}}{median:13.3f}"
            line += verdict(case, median, medians[1:]) if names[1:] else ""
        if row.placement:
            line = f"{line:<{width}}{row.placement:>11}{row.floor:10.3f}{min(map(len, runs)):9}"
        print(line)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add("filters", nargs="*", metavar="CASE", help="run the cases whose title starts like this")
    either = parser.add_mutually_exclusive_group().add_argument
    either("--suite", choices=SUITES, help="(default: the three of record)")
    either("--transport", choices=ON_ONE_HOST, help="compare this with the peers' counterpart")
    add("--hosts", metavar="A,B", help="run a rank on each; needs --transport")
    add("--rounds", type=int, help="runs of each case (default: the suite's)")
    add("--seconds", type=float, help="least time of a run (default: the suite's)")
    add("--shared-heap", action="store_true", help="add a column for tagwire-run --shared-heap")
    add("--peers", metavar="LIST", help="a comma list of peers, or none (default: all)")
    add("--report", type=Path, metavar="STEM", help="of .json and .svg (default: in DIR/reports)")
    add("--build-dir", type=Path, default=os.environ.get("TW_BUILD_DIR", "build"), metavar="DIR")
    add(
        "--openmpi5",
        type=Path,
        default=os.environ.get("TW_OPENMPI5", CACHE / "openmpi5"),
        metavar="DIR",
        help="where Open MPI 5 is, or gets installed (default: TW_OPENMPI5, else %(default)s)",
    )
    return parser


def suite_with(filters: list[str]) -> str:
    """The name of the suite that is meant by cases alone."""
    titles = [case.title for case in SUITES["shm"].cases]
    in_shm = all(any(title.startswith(start) for title in titles) for start in filters)
    return "shm" if in_shm else "record"


def choose_suite(name: str | None, transport: str | None, hosts: str | None) -> Suite:
    if hosts is None:
        return ON_ONE_HOST[transport] if transport else SUITES[name or "shm"]
    if transport is None or transport not in BETWEEN_HOSTS:
        raise ValueError(f"--hosts needs --transport with one of: {', '.join(BETWEEN_HOSTS)}")
    if not re.fullmatch(r"\w[\w.-]*,\w[\w.-]*", hosts):
        raise ValueError(f"--hosts takes two host names with a comma between, not {hosts!r}")
    return BETWEEN_HOSTS[transport]


def choose_cases(suite: Suite, filters: list[str]) -> list[Case]:
    for start in filters:
        if not any(case.title.startswith(start) for case in suite.cases):
            titles = ", ".join(case.title for case in suite.cases)
            raise ValueError(f"no case starts with {start!r}; there are: {titles}")
    return [case for case in suite.cases if case.title.startswith(tuple(filters) or "")]


def choose_peers(suite: Suite, names: str | None) -> list[Contender]:
    if names is None:
        return suite.peers
    known = [peer.name for peer in suite.peers]
    for name in names.split(","):
        if name not in [*known, "none"]:
            raise ValueError(f"no peer is called {name!r}; there are: {', '.join(known)}")
    return [peer for peer in suite.peers if peer.name in names.split(",")]


def restart_in_namespace(set_up: str) -> None:
    os.environ["TW_BENCH_NAMESPACE"] = "1"
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    script = f'{set_up} && exec "$@"'
    os.execvp("unshare", [*UNSHARE, "sh", "-c", script, "sh", sys.executable, *sys.argv])


def run_suites_of_record(report: Path | None) -> None:
    """Each in a process of its own, since a suite may move into a network namespace."""
    for suite in OF_RECORD:
        if suite.network and subprocess.run([*UNSHARE, "true"]).returncode != 0:
            print(f"leaving out {suite.name}: it needs a network namespace", file=sys.stderr)
            continue
        stem = [f"--report={report}{suite.name.removeprefix('record')}"] if report else []
        command = [sys.executable, *sys.argv, f"--suite={suite.name}", *stem]
        if status := subprocess.run(command).returncode:
            sys.exit(status)
        print(flush=True)


def print_comparison(rows: list[Row], names: list[str]) -> None:
    ours, *peers = (name for name in names if name != SHARED_HEAP.name)
    shared_heap = SHARED_HEAP.name in names
    print_table(rows, [ours, *peers], shared_heap)
    for name in [ours, SHARED_HEAP.name] if shared_heap else [ours]:
        if peers:
            print_losses(rows, name, peers)
        print_alignment_costs(rows, name)


def main() -> None:
    parser = make_parser()
    options = parser.parse_intermixed_args()
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not (options.suite or options.transport or options.filters) and options.hosts is None:
        return run_suites_of_record(options.report)
    try:
        name = options.suite or suite_with(options.filters)
        suite = choose_suite(name, options.transport, options.hosts)
        cases = choose_cases(suite, options.filters)
        peers = choose_peers(suite, options.peers)
    except ValueError as mistake:
        parser.error(str(mistake))

    places = Places(options.build_dir.resolve(), options.openmpi5.resolve())
    entrants = enter([suite.ours, *peers], places, options.hosts or "", suite.network)
    if suite.network and "TW_BENCH_NAMESPACE" not in os.environ:
        restart_in_namespace(suite.network)
    if options.shared_heap and suite.ours == SUITES["shm"].ours:
        entrants += enter([SHARED_HEAP], places, "", network="true")
    rounds = options.rounds or suite.rounds
    seconds = suite.seconds if options.seconds is None else options.seconds
    plan = Plan(suite.ranks, cases, entrants, rounds, seconds)
    has_limit = suite.name == "shm" and len(os.sched_getaffinity(0)) > 1
    limits = [MachineLimit(places.build, cases, seconds)] if has_limit else []
    results = collect_between_hosts(plan) if options.hosts else collect(plan, limits)
    show_progress("")
    print(f"# {suite.name}, {suite.ranks} ranks: medians of {rounds} rounds;", end=" ")
    print("the ratio is the best peer's time over ours")
    rows = file_by_placement(cases, plan.names(), results.samples)
    print_comparison(rows, plan.names())
    stem = options.report or places.build / "reports" / suite.name
    points = [summarize(name, row) for row in rows for name in row.runs]
    write_report(stem, points, results.versions, rounds)
    print(f"the report is in {stem}.*", file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as failure:
        sys.exit(f"{shlex.join(failure.cmd)}: status {failure.returncode}")
    except KeyboardInterrupt:
        sys.exit(130)
