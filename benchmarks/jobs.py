"""Starts tagwire-bench on one library and reads its figures."""

import contextlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from libraries import Library
from suites import Case, Contender

JOB_TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class Entrant:
    contender: Contender
    library: Library

    def start(self, ranks: int, arguments: list[str]) -> "subprocess.Popen[str]":
        command = [*self.library.launcher, *self.contender.launch_options, "-n", str(ranks)]
        command += [str(self.library.bench), "--json", *arguments]
        return subprocess.Popen(
            ["timeout", "--foreground", str(JOB_TIMEOUT_SECONDS), *command],
            env=os.environ | self.contender.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def time_job(self, ranks: int, case: Case) -> float:
        start = time.perf_counter()
        job = self.start(ranks, [case.benchmark])
        output, _ = job.communicate()
        if job.returncode != 0:
            give_up(job, output)
        return (time.perf_counter() - start) * case.unit.scale


def give_up(job: "subprocess.Popen[str]", output: str) -> NoReturn:
    assert isinstance(job.args, list)
    sys.exit(f"\n{shlex.join(job.args)}: status {job.wait()}\n{output}")


class CuedJob(contextlib.ExitStack):
    """A job on this machine that sleeps until it is asked for a figure."""

    def __init__(self, entrant: Entrant, ranks: int, cases: list[Case], seconds: float) -> None:
        super().__init__()
        self.name = entrant.contender.name
        self.cases = cases
        fifos = Path(self.enter_context(tempfile.TemporaryDirectory()))
        for rank in range(ranks):
            os.mkfifo(fifos / str(rank))
        tables = [f"{case.benchmark}={case.size}" for case in cases]
        self.job = self.enter_context(
            entrant.start(ranks, [f"--cues={fifos}", f"--seconds={seconds}", *tables])
        )
        # Opening for reading too does not wait for the rank. Closing ends the job.
        self.cues = [self.enter_context(open(fifo, "r+b", 0)) for fifo in fifos.iterdir()]
        self.measure(cases[0])  # Lets the start-up finish before any other job is timed.

    def measure(self, case: Case) -> float:
        for cue in self.cues:
            cue.write(b"%d\n" % self.cases.index(case))
        return float(self.next_document()["results"][0][case.unit.key] * case.unit.scale)

    def next_document(self) -> Any:
        # Warnings come in between the documents.
        lines = []
        for line in self.job.stdout or []:
            lines.append(line)
            if line == "}\n":
                return json.loads("".join(lines[lines.index("{\n"):]))
        give_up(self.job, "".join(lines))
