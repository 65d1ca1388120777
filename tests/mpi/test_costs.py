"""What messages cost in instructions, and over a long time in memory and descriptors."""

import os
import platform
import re

import pytest

# For each 8-byte message over shared memory: a tenth above what GCC 12 makes of it.
BUDGETS = {"single": {"send": 206, "receive": 318}, "multiple": {"send": 222, "receive": 354}}


@pytest.mark.system
@pytest.mark.parametrize("level, ranks", [("single", 2), ("multiple", 2), ("single", 3)])
def test_the_fast_path_keeps_to_its_instructions(
    run_job, build_dir, sanitized, tmp_path, level, ranks
):
    """A third rank leaves an unexpected message behind, which must not turn the short path off."""
    if sanitized or platform.machine() != "x86_64":
        pytest.skip("the budgets are for a release build on x86-64")
    (tmp_path / "turn").write_bytes(bytes(4))
    callgrind = ["valgrind", "-q", "--tool=callgrind", "--toggle-collect=counted"]
    callgrind.append(f"--callgrind-out-file={tmp_path}/%q{{TAGWIRE_RANK}}")
    command = [*callgrind, build_dir / "tests/mpi/counted", tmp_path / "turn", level]
    job = run_job(ranks, *command, timeout=120)
    budgets = BUDGETS[level]
    totals = [re.findall(r"totals: (\d+)", (tmp_path / rank).read_text())[0] for rank in "01"]
    costs = {side: int(total) / int(job.stdout) for side, total in zip(budgets, totals)}
    assert all(20 < costs[side] <= budgets[side] for side in budgets), costs


@pytest.mark.system
def test_soak(network, build_dir):
    """Two ranks on each of two hosts, for TW_SOAK_SECONDS."""
    seconds = int(os.environ.get("TW_SOAK_SECONDS", 5))
    hosts = network(2)
    hosts.lose(1)
    job = hosts.run_job(build_dir / "tests/mpi/soak", seconds, ranks=4, timeout=seconds + 120)
    print(job.stdout)
    rows = [list(map(int, line.split())) for line in job.stdout.splitlines()]
    for rank in range(4):
        _, _, kibibytes, descriptors = zip(*(row for row in rows if row[0] == rank))
        assert len(kibibytes) == 10 and max(kibibytes[5:]) < max(kibibytes[:5]) + 8192
        assert descriptors[-1] == descriptors[4]
