"""Times libfabric's tcp provider by itself, with fi_pingpong."""

import itertools
import os
import subprocess
import time
from pathlib import Path

from jobs import JOB_TIMEOUT_SECONDS, Entrant
from placement import Sample
from suites import KIB, Case

PORTS = itertools.count(20000)  # The suite has a network namespace to itself.


class BareProvider:
    """Stands in for a CuedJob."""

    def __init__(self, entrant: Entrant, cases: list[Case]) -> None:
        self.name = entrant.contender.name
        self.version = "libfabric alone"
        self.cases = cases
        self.program = entrant.library.bench

    def measure(self, case: Case) -> Sample:
        port = next(PORTS)
        trips = 5000 if case.size < KIB else 100
        cores = sorted(os.sched_getaffinity(0))

        def on(core: int, *words: str) -> list[str]:
            command = ["timeout", str(JOB_TIMEOUT_SECONDS), "taskset", "-c", str(core)]
            options = f"-p tcp -e msg -d lo -S {case.size} -I {trips}".split()
            return [*command, str(self.program), *options, *words]

        with subprocess.Popen(on(cores[0], "-B", str(port)), stdout=subprocess.PIPE) as server:
            while f":{port:04X} " not in Path("/proc/net/tcp").read_text():
                if server.poll() is not None:
                    raise subprocess.CalledProcessError(server.returncode, on(cores[0]))
                time.sleep(0.01)
            client = on(cores[-1], "-P", str(port), "127.0.0.1")
            heading, row = subprocess.check_output(client, text=True).splitlines()[-2:]
            server.communicate()
        return Sample(float(dict(zip(heading.split(), row.split()))["usec/xfer"]))
