"""A directory includes only its own headers and those of the layers below it."""

import os
import re
from pathlib import Path

import pytest
from places import SOURCE_DIR

# From the bottom up. The parts of one layer know nothing of each other.
LAYERS = [
    ["include"],
    ["lib/base"],
    ["lib/transport"],
    ["transports/self", "transports/shm", "transports/reliable", "lib/cuda"],
    ["transports/udp", "transports/verbs", "transports/ofi"],
    ["transports/mlx5"],
    ["lib/match"],
    ["lib/protocol"],
    ["lib/queue", "lib/bootstrap", "lib/topology"],
    ["lib/runtime"],
    ["lib/api"],
    ["lib/mpi"],
    ["tools/run", "tools/info", "examples"],
    ["benchmarks"],
    ["tests"],
]
HEIGHTS = {part: height for height, layer in enumerate(LAYERS) for part in layer}
TREES = sorted({part.split("/")[0] for part in HEIGHTS})
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)', re.MULTILINE)


def part_of(path):
    return next((part for part in HEIGHTS if path.is_relative_to(part)), None)


def complaint(source, header):
    """Why one file may not include another, or None."""
    ours, theirs = part_of(source), part_of(header)
    if ours == theirs or None in (ours, theirs):
        return None
    if HEIGHTS[theirs] >= HEIGHTS[ours]:
        return f"{theirs} is not below {ours}"
    # Every queue has the transport to itself, so the router makes that one.
    chosen_at_run_time = theirs.startswith("transports/") and theirs != "transports/self"
    if chosen_at_run_time and ours.startswith("lib/") and ours != "lib/runtime":
        return "only lib/runtime names a transport"
    return None


def faults(root):
    files = [path.relative_to(root) for tree in TREES for path in (root / tree).rglob("*")]
    for source in sorted(path for path in files if path.suffix in (".c", ".h", ".cpp", ".hpp")):
        if part_of(source) is None:
            yield f"{source} is in no layer"
        for name in INCLUDE.findall((root / source).read_text()):
            places = [Path(os.path.normpath(base / name)) for base in (source.parent, Path())]
            header = next((place for place in places if (root / place).is_file()), None)
            if header and (why := complaint(source, header)):
                yield f"{source} includes {header}: {why}"


def test_no_include_points_up():
    assert list(faults(SOURCE_DIR)) == []


@pytest.mark.parametrize(
    "source, name, header, why",
    [
        ("lib/base/a.cpp", '"lib/queue/b.hpp"', "lib/queue/b.hpp", "is not below"),
        ("lib/base/a.cpp", '"../queue/b.hpp"', "lib/queue/b.hpp", "is not below"),
        ("include/tagwire/a.hpp", "<lib/base/b.hpp>", "lib/base/b.hpp", "is not below"),
        ("lib/queue/a.cpp", '"lib/bootstrap/b.hpp"', "lib/bootstrap/b.hpp", "is not below"),
        ("lib/api/a.cpp", '"transports/shm/b.hpp"', "transports/shm/b.hpp", "only lib/runtime"),
        ("lib/new/a.cpp", '"lib/base/b.hpp"', "lib/base/b.hpp", "is in no layer"),
    ],
)
def test_a_fault_is_found(tmp_path, source, name, header, why):
    for file, text in (source, f"#include {name}\n"), (header, ""):
        (tmp_path / file).parent.mkdir(parents=True)
        (tmp_path / file).write_text(text)
    (fault,) = faults(tmp_path)
    assert fault.startswith(source) and why in fault
