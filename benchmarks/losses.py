"""What to look at first in a long table: the losses, and what a bad alignment costs."""

import statistics
from collections import defaultdict

from placement import Row


def label(title: str, placement: str | None) -> str:
    return f"{title}, {placement}" if placement else title


def print_losses(rows: list[Row], ours: str, peers: list[str]) -> None:
    """Every row in which a peer is faster, the worst first."""
    ratios = []
    for row in rows:
        if row.runs:
            own, *others = (statistics.median(row.runs[name]) for name in [ours, *peers])
            ratios.append((row.case.speedup(own, others), label(row.case.title, row.placement)))
    if not ratios:
        return
    losses = sorted(it for it in ratios if it[0] < 1)
    mean = statistics.geometric_mean(ratio for ratio, _ in ratios)
    print(f"\n# {ours} loses {len(losses)} of {len(ratios)}; the geometric mean is {mean:.2f}x")
    for ratio, title in losses:
        print(f"{ratio:6.3f}x  {title}")


def print_alignment_costs(rows: list[Row], ours: str) -> None:
    """Compares the rows that differ only in the offsets of their buffers."""
    groups: dict[str, list[tuple[float, str]]] = defaultdict(list)
    for row in rows:
        if row.runs and row.case.offsets:
            title, offsets = row.case.title.split(" @")
            groups[label(title, row.placement)].append((statistics.median(row.runs[ours]), offsets))
    compared = {title: times for title, times in groups.items() if times[1:]}
    if compared:
        print(f"\n# {ours}: the time at the worst alignment over that at the best")
    for title, times in compared.items():
        (best, _), (worst, offsets) = min(times), max(times)
        print(f"{worst / best:6.3f}x  {title}, @{offsets}")
