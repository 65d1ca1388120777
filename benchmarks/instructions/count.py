#!/usr/bin/env python3
"""Counts the instructions of an 8-byte message on rc and ud, beside UCX's, on Soft-RoCE."""

import argparse
import re
import subprocess
from collections import Counter
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
RUNS = ["tagwire-rc", "ucx-rc", "tagwire-ud", "ucx-ud"]


def count(build: Path, openmpi: Path, runs: list[str], output: Path) -> None:
    output.mkdir(parents=True, exist_ok=True)
    mpi = build / "lib/mpi"
    for program, headers, library in (
        ("tagwire", [ROOT / "include/mpi", mpi / "bindings"], mpi / "libmpi_abi.so"),
        ("ucx", [openmpi / "include"], openmpi / "lib/libmpi.so"),
    ):
        flags = [f"-I{it}" for it in headers] + [f"-Wl,-rpath,{library.parent}"]
        source = HERE / "messages.c"
        subprocess.run(["cc", "-O2", source, library, *flags, "-o", output / program], check=True)
    shown = [f"-s{it}" for it in (HERE, build, openmpi)]
    guest = [str(ROOT / "tools/rdma-vm"), "-c1", "-t1500", *shown]
    subprocess.run([*guest, HERE / "in-guest", build, openmpi, *runs], cwd=output, check=True)


def own_costs(profile: str) -> Counter[str]:
    """Each function's instructions, without those of what it calls."""
    names: dict[str, str] = {}
    costs: Counter[str] = Counter()
    function, is_call = "", False
    for line in profile.splitlines():
        if found := re.match(r"(c?)fn=(\(\d+\)) ?(.*)", line):
            name = names.setdefault(found[2], found[3])
            function = function if found[1] else name
        elif re.match(r"[-+*\d]", line) and not is_call:
            costs[function] += int([*line.split(), "0"][1])
        is_call = line.startswith("calls=")
    return costs


def report(output: Path, functions: int) -> None:
    for run in RUNS:
        for path in sorted(output.glob(f"{run}.[01].[12]")):
            profile = path.read_text()
            burst, messages = map(int, re.findall(r"burst (\d+) messages (\d+)", profile)[0])
            total = int(re.findall(r"totals: (\d+)", profile)[0])
            side = "send" if path.suffixes[0] == ".0" else "receive"
            print(f"{run} {side}, bursts of {burst}: {total / messages:.0f}")
            for name, cost in own_costs(profile).most_common(functions):
                print(f"  {cost / messages:6.0f} {name[:110]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the directory for callgrind's files")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="a release build")
    parser.add_argument("--openmpi", type=Path, default=Path.home() / ".cache/tagwire/openmpi5")
    parser.add_argument("--runs", nargs="*", choices=RUNS, default=RUNS, help="none only reports")
    parser.add_argument("--functions", type=int, default=0, help="list so many of the costliest")
    options = parser.parse_args()
    if options.runs:
        places = options.build.resolve(), options.openmpi.resolve()
        count(*places, options.runs, options.output.resolve())
    report(options.output, options.functions)


if __name__ == "__main__":
    main()
