"""Counts what each of the runner's processes has done for a job that is still running."""

import contextlib
import os
from pathlib import Path

MEASURES = ["children", "descriptors", "calls", "bytes"]


def work_of(process, role):
    io = dict(line.split(": ") for line in (process / "io").read_text().splitlines())
    # An agent also reads its ranks' memory maps, for as long as they take to start.
    ways = "w" if role == "agent" else "rw"
    return {
        "children": len((process / "task" / process.name / "children").read_text().split()),
        "descriptors": len(os.listdir(process / "fd")),
        "calls": sum(int(io[f"sysc{way}"]) for way in ways),  # Each has one message or several.
        "bytes": sum(int(io[f"{way}char"]) for way in ways),
    }


def most_work(runner, front_end, in_job):
    """The largest of each measure among the front end, the relays and the agents."""
    most = {role: dict.fromkeys(MEASURES, 0) for role in ("front end", "relay", "agent")}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if not (process / "exe").samefile(runner) or not in_job(process):
                continue
            role = "agent" if (process / "comm").read_text() == "tagwire-agent\n" else "relay"
            counts = most["front end" if process.name == str(front_end) else role]
            counts |= {name: max(counts[name], n) for name, n in work_of(process, role).items()}
    return most


def check_growth(small, large, factor):
    """One job is `factor` times the other, in which some relay already has all its children."""
    for role, counts in large.items():
        assert 0 < counts["children"] <= small[role]["children"], role
        assert counts["descriptors"] <= small[role]["descriptors"], role
        for measure in "calls", "bytes":
            assert counts[measure] <= 1.25 * factor * small[role][measure], (role, measure)
