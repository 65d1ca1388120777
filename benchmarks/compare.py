"""Runs tagwire-bench on tagwire and its peers in turn, and prints medians and ratios."""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from libraries import FINDERS, Library, Places, Unavailable
from suites import JOB_MILLISECONDS, SUITES, Case, Contender, Suite

JOB_TIMEOUT_SECONDS = 300

Samples = dict[tuple[Case, str], list[float]]  # By case and contender's name.


@dataclass(frozen=True)
class Entrant:
    contender: Contender
    library: Library

    def measure(self, ranks: int, cases: list[Case], seconds: float) -> list[float]:
        """Runs the cases in one job."""
        command = [*self.library.launcher, *self.contender.launch_options, "-n", str(ranks)]
        command += [str(self.library.bench), "--json", f"--seconds={seconds}"]
        command += [f"{case.benchmark}={case.size}" for case in cases]
        start = time.perf_counter()
        job = subprocess.run(
            ["timeout", "--foreground", str(JOB_TIMEOUT_SECONDS), *command],
            env=os.environ | self.contender.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        whole_job = {JOB_MILLISECONDS.key: time.perf_counter() - start}
        if job.returncode != 0:
            sys.exit(f"\n{shlex.join(command)}: status {job.returncode}\n{job.stdout}{job.stderr}")
        # UCX writes its warnings to standard output, around the document.
        document, _ = json.JSONDecoder().raw_decode(job.stdout, job.stdout.index("{\n"))
        rows = document["results"] or [whole_job]
        return [row[case.unit.key] * case.unit.scale for case, row in zip(cases, rows, strict=True)]


def enter(contenders: list[Contender], places: Places) -> list[Entrant]:
    entrants = []
    for contender in contenders:
        try:
            entrants.append(Entrant(contender, FINDERS[contender.library](places)))
        except Unavailable as reason:
            print(f"leaving out {contender.name}: {reason}", file=sys.stderr)
    return entrants


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)
    elif text:
        print(text, file=sys.stderr)


def collect(
    ranks: int, cases: list[Case], entrants: list[Entrant], rounds: int, seconds: float
) -> Samples:
    """Contenders take turns, so that a slow spell of the machine hits them all."""
    timed_inside = [case for case in cases if case.unit != JOB_MILLISECONDS]
    jobs = [timed_inside] + [[case] for case in cases if case not in timed_inside]
    samples: Samples = defaultdict(list)
    for done in range(rounds):
        first = done % len(entrants)
        for entrant in entrants[first:] + entrants[:first]:
            show_progress(f"round {done + 1} of {rounds}: {entrant.contender.name}")
            for job in filter(None, jobs):
                for case, value in zip(job, entrant.measure(ranks, job, seconds)):
                    samples[case, entrant.contender.name].append(value)
    show_progress("")
    return samples


def verdict(case: Case, ours: float, peers: list[float]) -> str:
    ratio = ours / max(peers) if case.unit.higher_is_better else min(peers) / ours
    if case.target is None:
        return f"{ratio:8.2f}x"
    return f"{ratio:8.2f}x{case.target:7.1f}x  {'met' if ratio >= case.target else 'MISSED'}"


def print_table(cases: list[Case], names: list[str], samples: Samples) -> None:
    """The first name is ours."""
    heading = f"{'case':<20}{'unit':<5}" + "".join(f"{name:>13}" for name in names)
    print(heading + (f"{'ratio':>9}{'target':>8}" if names[1:] else ""))
    for case in cases:
        medians = [statistics.median(samples[case, name]) for name in names]
        line = f"{case.title:<20}{case.unit.label:<5}" + "".join(f"{m:13.3f}" for m in medians)
        print(line + (verdict(case, medians[0], medians[1:]) if names[1:] else ""))


def make_parser() -> argparse.ArgumentParser:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add("filters", nargs="*", metavar="CASE", help="run the cases whose title starts like this")
    add("--suite", choices=SUITES, default="shm")
    add("--rounds", type=int, default=5, help="runs of each case (default: %(default)s)")
    add("--seconds", type=float, default=0.03, help="least time of a run (default: %(default)s)")
    add("--peers", metavar="LIST", help="a comma list of peers, or none (default: all)")
    add("--build-dir", type=Path, default=os.environ.get("TW_BUILD_DIR", "build"), metavar="DIR")
    add(
        "--openmpi5",
        type=Path,
        default=os.environ.get("TW_OPENMPI5", cache / "tagwire" / "openmpi5"),
        metavar="DIR",
        help="where Open MPI 5 is, or gets installed (default: TW_OPENMPI5, else %(default)s)",
    )
    return parser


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


def main() -> None:
    parser = make_parser()
    options = parser.parse_intermixed_args()
    suite = SUITES[options.suite]
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    try:
        cases = choose_cases(suite, options.filters)
        peers = choose_peers(suite, options.peers)
    except ValueError as mistake:
        parser.error(str(mistake))

    places = Places(options.build_dir.resolve(), options.openmpi5.resolve())
    entrants = enter([suite.ours, *peers], places)
    samples = collect(suite.ranks, cases, entrants, options.rounds, options.seconds)
    print(f"# {suite.name}, {suite.ranks} ranks: medians of {options.rounds} rounds;", end=" ")
    print("the ratio is the best peer's time over ours")
    print_table(cases, [entrant.contender.name for entrant in entrants], samples)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as failure:
        sys.exit(f"{shlex.join(failure.cmd)}: status {failure.returncode}")
    except KeyboardInterrupt:
        sys.exit(130)
