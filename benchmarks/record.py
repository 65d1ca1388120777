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

from suites import Case

COLOURS = ["#c0392b", "#7f8c8d", "#2471a3", "#1e8449", "#000000"]
PLOTTED = {"latency": "latency, us", "bandwidth": "bandwidth, GB/s"}
WIDTH, HEIGHT, MARGIN = 340, 240, 55  # Of one plot.


@dataclass(frozen=True)
class Point:
    library: str
    benchmark: str
    size: int
    unit: str
    median: float
    low: float  # The 10th and 90th percentiles of the rounds.
    high: float


def deciles(run: list[float]) -> tuple[float, float]:
    """The first and the last."""
    ranked, tenth = sorted(run), len(run) // 10
    return ranked[tenth], ranked[-1 - tenth]


def summarize(library: str, case: Case, run: list[float]) -> Point:
    figures = (statistics.median(run), *deciles(run))
    rounded = (float(f"{figure:.4g}") for figure in figures)
    return Point(library, case.benchmark, case.size, case.unit.label, *rounded)


def hardware() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()}"


def text(x: float, y: float, words: str, style: str = 'text-anchor="middle"') -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def plot(title: str, points: list[Point], libraries: list[str]) -> list[str]:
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

    parts = [text(WIDTH / 2, -10, title), text(WIDTH / 2, HEIGHT + 30, "bytes")]
    for figure in (10.0**power for power in range(bottom, top + 1)):
        parts.append(f'<path d="M0 {y(figure):.1f}h{WIDTH}" stroke="#ddd"/>')
        parts.append(text(-6, y(figure) + 4, f"{figure:g}", 'text-anchor="end"'))
    for size in sizes:
        scale = (size.bit_length() - 1) // 10
        parts.append(text(x(size), HEIGHT + 15, f"{size >> 10 * scale}{' KMG'[scale]}"))
    for library, colour in zip(libraries, COLOURS):
        own = [point for point in points if point.library == library]
        band = [(p.size, p.low) for p in own] + [(p.size, p.high) for p in reversed(own)]
        line = path([(p.size, p.median) for p in own])
        parts.append(f'<polygon points="{path(band)}" fill="{colour}" opacity="0.15"/>')
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
    return parts


def picture(points: list[Point], versions: dict[str, str], caption: str) -> str:
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for column, (benchmark, title) in enumerate(PLOTTED.items()):
        if own := [point for point in points if point.benchmark == benchmark]:
            parts.append(f'<g transform="translate({MARGIN + column * (WIDTH + MARGIN)} 30)">')
            parts += [*plot(title, own, list(versions)), "</g>"]
    legend = [f"{name}: {version}" for name, version in versions.items()]
    for row, (words, colour) in enumerate(zip([caption, *legend], ["#000", *COLOURS])):
        parts.append(text(MARGIN, HEIGHT + 85 + 16 * row, words, f'fill="{colour}"'))
    size = f'width="{2 * (WIDTH + MARGIN) + 20}" height="{HEIGHT + 100 + 16 * len(legend)}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif"'
    return "\n".join([f'{start} font-size="12">', *parts, "</svg>\n"])


def write_report(stem: Path, points: list[Point], versions: dict[str, str], rounds: int) -> None:
    """`versions` has each library's name, ours first."""
    about = {"hardware": hardware(), "rounds": rounds, "versions": versions}
    document = about | {"points": [asdict(point) for point in points]}
    stem.parent.mkdir(parents=True, exist_ok=True)
    Path(f"{stem}.json").write_text(json.dumps(document, indent=1) + "\n")
    if any(point.benchmark in PLOTTED for point in points):
        caption = f"{hardware()}. Medians of {rounds} rounds, with the 10th to 90th percentiles."
        Path(f"{stem}.svg").write_text(picture(points, versions, caption))
