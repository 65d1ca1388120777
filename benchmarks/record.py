"""Writes a comparison as JSON, and its latencies and bandwidths as curves in SVG."""

import json
import math
import os
import platform
import re
import statistics
from dataclasses import asdict, dataclass
from html import escape
from pathlib import Path

from placement import Row

COLOURS = ["#c0392b", "#7f8c8d", "#2471a3", "#1e8449", "#000000", "#d68910"]
PLOTTED = {"latency": "latency, us", "bandwidth": "bandwidth, GB/s"}
WIDTH, HEIGHT, MARGIN = 340, 240, 55  # Of one plot.
PITCH = HEIGHT + 65  # From one placement's plots to the next one's.


@dataclass(frozen=True)
class Point:
    library: str
    benchmark: str
    size: int
    unit: str
    median: float
    low: float  # The 10th and 90th percentiles of the rounds.
    high: float
    samples: int | None = None
    placement: str | None = None
    floor_us: float | None = None  # A cache line's trip in that placement.
    offsets: tuple[int, int] | None = None


def deciles(run: list[float]) -> tuple[float, float]:
    """The first and the last."""
    ranked, tenth = sorted(run), len(run) // 10
    return ranked[tenth], ranked[-1 - tenth]


def rounded(figure: float) -> float:
    return float(f"{figure:.4g}")


def summarize(library: str, row: Row) -> Point:
    case, run = row.case, row.runs[library]
    median, low, high = map(rounded, (statistics.median(run), *deciles(run)))
    filing = (len(run), row.placement, row.floor and rounded(row.floor), case.offsets)
    return Point(library, case.benchmark, case.size, case.unit.label, median, low, high, *filing)


def hardware() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()}"


def text(x: float, y: float, words: str, style: str = 'text-anchor="middle"') -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def plot(title: str, points: list[Point], libraries: list[str], axis: str = "bytes") -> list[str]:
    """Both axes are logarithmic. A band shows the spread between rounds."""
    sizes = sorted({point.size for point in points})
    bottom = math.floor(math.log10(min(point.low for point in points)))
    top = math.floor(math.log10(max(point.high for point in points))) + 1

    def x(size: int) -> float:
        return WIDTH * math.log(size / sizes[0]) / (math.log(sizes[-1] / sizes[0]) or 1)

    def y(figure: float) -> float:
        return HEIGHT * (top - math.log10(figure)) / (top - bottom)

    def path(pairs: list[tuple[int, float]]) -> str:
        return " ".join(f"{x(size):.1f},{y(figure):.1f}" for size, figure in pairs)

    parts = [text(WIDTH / 2, -10, title), text(WIDTH / 2, HEIGHT + 30, axis)]
    for figure in (10.0**power for power in range(bottom, top + 1)):
        parts.append(f'<path d="M0 {y(figure):.1f}h{WIDTH}" stroke="#ddd"/>')
        parts.append(text(-6, y(figure) + 4, f"{figure:g}", 'text-anchor="end"'))
    labelled = -math.inf
    for size in sizes:
        if x(size) - labelled < 24:  # It would overlap the last label.
            continue
        labelled = x(size)
        scale = (size.bit_length() - 1) // 10
        label = f"{size >> 10 * scale}{' KMG'[scale]}" if axis == "bytes" else f"{size:,}"
        parts.append(text(x(size), HEIGHT + 15, label))
    for library, colour in zip(libraries, COLOURS):
        own = [point for point in points if point.library == library]
        band = [(p.size, p.low) for p in own] + [(p.size, p.high) for p in reversed(own)]
        line = path([(p.size, p.median) for p in own])
        parts.append(f'<polygon points="{path(band)}" fill="{colour}" opacity="0.15"/>')
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
    return parts


def by_placement(points: list[Point]) -> list[tuple[str, list[Point]]]:
    """The points that are plotted, nearest placement first, with the end of their plots' titles."""
    groups: dict[str | None, list[Point]] = {}
    for point in sorted(points, key=lambda point: point.size):
        if point.benchmark in PLOTTED:
            groups.setdefault(point.placement, []).append(point)
    floors = {key: statistics.median(p.floor_us or 0 for p in groups[key]) for key in groups}
    return [
        (f" ({key}: floor {floors[key]:.2g} us)" if key else "", groups[key])
        for key in sorted(groups, key=floors.__getitem__)
    ]


def sheet(rows: list[list[list[str]]], legend: list[str]) -> str:
    """Rows of up to two plots, above a caption and a line for each colour."""
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for row, plots in enumerate(rows):
        for column, drawn in enumerate(plots):
            if drawn:
                left = MARGIN + column * (WIDTH + MARGIN)
                parts += [f'<g transform="translate({left} {row * PITCH + 30})">', *drawn, "</g>"]
    bottom = len(rows) * PITCH
    for row, (words, colour) in enumerate(zip(legend, ["#000", *COLOURS])):
        parts.append(text(MARGIN, bottom + 20 + 16 * row, words, f'fill="{colour}"'))
    size = f'width="{2 * (WIDTH + MARGIN) + 20}" height="{bottom + 19 + 16 * len(legend)}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif"'
    return "\n".join([f'{start} font-size="12">', *parts, "</svg>\n"])


def picture(points: list[Point], versions: dict[str, str], caption: str) -> str:
    rows: list[list[list[str]]] = []
    for placement, placed in by_placement(points):
        rows.append([])
        for benchmark, title in PLOTTED.items():
            own = [point for point in placed if point.benchmark == benchmark]
            rows[-1].append(plot(title + placement, own, list(versions)) if own else [])
    return sheet(rows, [caption, *(f"{name}: {version}" for name, version in versions.items())])


def write_report(stem: Path, points: list[Point], versions: dict[str, str], rounds: int) -> None:
    """`versions` has each library's name, ours first."""
    about = {"hardware": hardware(), "rounds": rounds, "versions": versions}
    document = about | {"points": [asdict(point) for point in points]}
    stem.parent.mkdir(parents=True, exist_ok=True)
    Path(f"{stem}.json").write_text(json.dumps(document, indent=1) + "\n")
    if any(point.benchmark in PLOTTED for point in points):
        caption = f"{hardware()}. Medians of {rounds} rounds, with the 10th to 90th percentiles."
        Path(f"{stem}.svg").write_text(picture(points, versions, caption))
