"""Files samples by how near each other the two ranks' cores were, so that no median mixes them.

A hypervisor moves virtual cores at any time, which changes a cache line's trip several times over.
"""

import statistics
from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass

from suites import Case

TOLERANCE = 1.4  # Trips within this factor of each other are of one placement.
LEAST_SAMPLES = 3  # Of each library, for a placement to be reported.

# These only name a placement, by its trip in microseconds. No processor needs as long as the
# second: there, a rank was waiting for a core.
NEAR_BELOW, FAR_BELOW = 0.12, 2.0


@dataclass(frozen=True)
class Sample:
    figure: float
    # A cache line's trip just before and after it, in microseconds, if that was measured.
    trips: tuple[float, float] | None = None

    def moved(self) -> bool:
        return self.trips is not None and max(self.trips) > TOLERANCE * min(self.trips)

    def trip(self) -> float | None:
        """None unless the sample has one placement."""
        return None if self.trips is None or self.moved() else sum(self.trips) / 2


Samples = dict[tuple[Case, str], list[Sample]]  # By case and contender's name.


@dataclass(frozen=True)
class Row:
    """One case in one placement."""

    case: Case
    runs: dict[str, list[float]]  # By contender's name. Empty if they shared no placement.
    placement: str | None = None  # None if it was not measured.
    floor: float | None = None  # The median of the trips.


def name_placements(trips: list[float]) -> dict[float, str]:
    """Each trip's placement. They form around the commonest trips, whatever the processor."""
    left = sorted(trips)
    names: dict[float, str] = {}
    found: Counter[str] = Counter()
    while left:
        ends = [bisect_right(left, trip * TOLERANCE) for trip in left]
        first = max(range(len(left)), key=lambda index: ends[index] - index)
        centre = statistics.median(left[first:ends[first]])
        kind = "near" if centre < NEAR_BELOW else "far" if centre < FAR_BELOW else "busy"
        found[kind] += 1
        name = kind if found[kind] == 1 else f"{kind}-{found[kind]}"
        low, high = bisect_left(left, centre / TOLERANCE), bisect_right(left, centre * TOLERANCE)
        names |= dict.fromkeys(left[low:high], name)
        del left[low:high]
    return names


def rows_of_case(
    case: Case, runs: dict[str, list[Sample]], libraries: list[str], placements: dict[float, str]
) -> list[Row]:
    if all(sample.trips is None for run in runs.values() for sample in run):
        return [Row(case, {name: [sample.figure for sample in run] for name, run in runs.items()})]

    figures: dict[str, dict[str, list[float]]] = {}
    trips: dict[str, list[float]] = {}
    for name, run in runs.items():
        for sample in run:
            if (trip := sample.trip()) is not None:
                figures.setdefault(placements[trip], {}).setdefault(name, []).append(sample.figure)
                trips.setdefault(placements[trip], []).append(trip)

    fewest = {key: min(len(figures[key].get(name, [])) for name in libraries) for key in figures}
    floors = {key: statistics.median(trips[key]) for key in figures}
    shared = sorted((key for key in figures if fewest[key] > 0), key=floors.__getitem__)
    if not shared:
        return [Row(case, {})]
    # A run too short to fill any placement still shows its fullest.
    filled = [key for key in shared if fewest[key] >= LEAST_SAMPLES]
    chosen = filled or [max(shared, key=fewest.__getitem__)]
    return [Row(case, figures[key], key, floors[key]) for key in chosen]


def file_by_placement(cases: list[Case], libraries: list[str], samples: Samples) -> list[Row]:
    """For each case, a row for each placement that all `libraries` saw, the nearest first."""
    trips = [sample.trip() for run in samples.values() for sample in run]
    placements = name_placements([trip for trip in trips if trip is not None])
    rows = []
    for case in cases:
        runs = {name: run for (its_case, name), run in samples.items() if its_case == case}
        rows += rows_of_case(case, runs, libraries, placements)
    return rows
