"""Times the program in limit/, which does the least that a message between two cores can."""

import subprocess
from pathlib import Path

from placement import Sample
from suites import Case


class MachineLimit:
    """Stands in for a CuedJob."""

    name = "limit"
    version = "two threads, one memcpy and a flag"

    def __init__(self, build: Path, cases: list[Case], seconds: float) -> None:
        self.program = build / "benchmarks" / "limit-of-machine"
        self.cases = [case for case in cases if case.benchmark in ("latency", "bandwidth")]
        self.seconds = seconds

    def measure(self, case: Case) -> Sample:
        command = [str(self.program), case.benchmark, str(case.size), str(self.seconds)]
        output = subprocess.check_output([*command, "--placement"])
        figure, before, after = map(float, output.split())
        return Sample(figure * case.unit.scale, (before, after))
