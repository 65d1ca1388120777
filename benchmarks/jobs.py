"""Starts tagwire-bench on one library and reads its figures."""

import contextlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from libraries import Library
from placement import Sample
from suites import JOB_MILLISECONDS, Case, Contender

JOB_TIMEOUT_SECONDS = 600
UNSHARE = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]


@dataclass(frozen=True)
class Entrant:
    contender: Contender
    library: Library
    hosts: str = ""  # A comma list, with a host for each rank.
    network: str = ""  # Sets up a network namespace for each job.

    def start(self, ranks: int, arguments: list[str]) -> "subprocess.Popen[str]":
        ranks = self.contender.ranks or ranks
        command = [*self.library.launcher, *self.contender.launch_options, "-n", str(ranks)]
        if self.hosts:
            # A rank on another host inherits nothing.
            settings = {k: v for k, v in os.environ.items() if k.startswith(("TAGWIRE_", "UCX_"))}
            settings |= self.contender.environment
            command += ["--host", self.hosts, "env", *(f"{k}={v}" for k, v in settings.items())]
        if self.network:
            # In one namespace, a second tagwire job would find all cores claimed by the first.
            command = [*UNSHARE, "sh", "-c", f'{self.network} && exec "$@"', "sh", *command]
        command += [str(self.library.bench), "--json", *self.contender.arguments, *arguments]
        return subprocess.Popen(
            ["timeout", "--foreground", str(JOB_TIMEOUT_SECONDS), *command],
            env=os.environ | self.contender.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def time_job(self, ranks: int, case: Case) -> float:
        if case.unit != JOB_MILLISECONDS:
            return self.measure_once(ranks, [case], 1)[0]
        start = time.perf_counter()
        job = self.start(ranks, [case.benchmark])
        output, _ = job.communicate()
        if job.returncode != 0:
            give_up(job, output)
        return (time.perf_counter() - start) * case.unit.scale

    def measure_once(self, ranks: int, cases: list[Case], seconds: float) -> list[float]:
        """A figure for each case, from a job of their own."""
        job = self.start(ranks, [f"--seconds={seconds}", *tables(cases)])
        output, _ = job.communicate()
        if job.returncode != 0:
            give_up(job, output)
        rows = next_document(job, output.splitlines(keepends=True))["results"]
        return [figure(row, case) for row, case in zip(rows, cases, strict=True)]


def tables(cases: list[Case]) -> list[str]:
    return [
        f"{case.benchmark}={case.size}" + ("@%d+%d" % case.offsets if case.offsets else "")
        for case in cases
    ]


def figure(row: Any, case: Case) -> float:
    if not row.get("valid", True):
        sys.exit(f"\n{case.title}: messages arrived damaged")
    return float(row[case.unit.key] * case.unit.scale)


def next_document(job: "subprocess.Popen[str]", output: Iterable[str]) -> Any:
    # Warnings come in between the documents.
    lines = []
    for line in output:
        lines.append(line)
        if line == "}\n":
            return json.loads("".join(lines[lines.index("{\n"):]))
    give_up(job, "".join(lines))


def give_up(job: "subprocess.Popen[str]", output: str) -> NoReturn:
    assert isinstance(job.args, list)
    sys.exit(f"\n{shlex.join(job.args)}: status {job.wait()}\n{output}")


class CuedJob(contextlib.ExitStack):
    """A job on this machine that sleeps until it is asked for a figure."""

    def __init__(
        self, entrant: Entrant, ranks: int, cases: list[Case], seconds: float, placement: bool
    ) -> None:
        super().__init__()
        self.name = entrant.contender.name
        self.cases = cases
        fifos = Path(self.enter_context(tempfile.TemporaryDirectory()))
        for rank in range(entrant.contender.ranks or ranks):
            os.mkfifo(fifos / str(rank))
        options = [f"--cues={fifos}", f"--seconds={seconds}"]
        options += ["--placement"] if placement else []
        self.job = self.enter_context(entrant.start(ranks, [*options, *tables(cases)]))
        # Opening for reading too does not wait for the rank. Closing ends the job.
        self.cues = [self.enter_context(open(fifo, "r+b", 0)) for fifo in fifos.iterdir()]
        self.version = ""
        self.measure(cases[0])  # Lets the start-up finish before any other job is timed.

    def measure(self, case: Case) -> Sample:
        for cue in self.cues:
            cue.write(b"%d\n" % self.cases.index(case))
        document = next_document(self.job, self.job.stdout or [])
        self.version = document["library"]
        row = document["results"][0]
        trips = (row["line_before_us"], row["line_after_us"]) if "line_before_us" in row else None
        return Sample(figure(row, case), trips)
