"""Draws docs/figures/scale.svg: `simulate growth NAMES all 32 8 | python3 draw.py > scale.svg`.

Its NAMES are barrier,bcast,allreduce,gather,allgather,alltoall. There are colours for six.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[3] / "benchmarks"))

import record  # noqa: E402

TITLES = {
    "messages": "messages sent or received (simulated)",
    "rounds": "rounds (simulated)",
    "bytes": "bytes sent or received (simulated)",
    "memory": "bytes of steps and scratch (simulated)",
}


def point(row, column):
    figure = float(row[column])
    return record.Point(row["collective"], column, int(row["ranks"]), "", figure, figure, figure)


def picture(lines):
    heading, *table = (line.split() for line in lines)
    rows = [dict(zip(heading, row)) for row in table]
    names = list(dict.fromkeys(row["collective"] for row in rows))
    plots = [
        record.plot(title, [point(row, key) for row in rows if float(row[key])], names, "ranks")
        for key, title in TITLES.items()
    ]
    caption = f"A model, not a measurement: the busiest rank, with {rows[0]['per_node']} on a node."
    return record.sheet([plots[:2], plots[2:]], [caption, *names])


if __name__ == "__main__":
    sys.stdout.write(picture(sys.stdin))
