"""The MPI layer on a simulated network. Its times are the model's, so they never vary."""

import functools
import sys
from xml.etree import ElementTree

import pytest

TESTS = "tests/mpi/simulator/simulator-tests"
COLLECTIVES = "barrier bcast reduce allreduce scan gather scatter allgather alltoall reduce_scatter"


@pytest.fixture
def simulate(run, build_dir):
    return functools.partial(run, build_dir / "tests/mpi/simulator/simulate", timeout=300)


def rows_of(result):
    heading, *rows = (line.split() for line in result.stdout.splitlines())
    return [dict(zip(heading, row, strict=True)) for row in rows]


@pytest.mark.gtest(TESTS, filter="-Large.*")
def test_simulated(gtest_case):
    gtest_case.run(timeout=300)


@pytest.mark.large
@pytest.mark.gtest(TESTS, filter="Large.*")
def test_simulated_at_length(gtest_case):
    gtest_case.run(timeout=1800)


@pytest.mark.parametrize("collective", COLLECTIVES.split())
def test_near_the_best_textbook_algorithm(simulate, sanitized, collective):
    assert "\n0 of " in simulate("check", collective, "24" if sanitized else "16,24,100").stdout


@pytest.mark.large
@pytest.mark.parametrize("collective", COLLECTIVES.split())
def test_near_the_best_textbook_algorithm_up_to_4096_ranks(simulate, collective):
    assert "\n0 of " in simulate("check", collective, timeout=3600).stdout


def test_the_ranks_of_a_large_job_are_counted(simulate):
    small, large = rows_of(simulate("growth", "alltoall", "64,100000", 32, "64M"))
    for row in small, large:
        parts = int(row["ranks"])
        assert int(row["bytes"]) >= int(row["length"]) // parts * (parts - 1)
    assert float(small["time_us"]) > 0 and large["time_us"] == "-"


def test_a_short_collective_costs_a_rank_little_more_in_a_large_job(simulate):
    rows = rows_of(simulate("growth", "barrier,bcast,reduce,allreduce,scan", "256,8192", 32, 8))
    for small, large in zip(rows[::2], rows[1::2], strict=True):
        for figure in "messages", "rounds", "bytes", "memory", "world", "time_us":
            assert float(large[figure]) <= 4 * float(small[figure]), (figure, small, large)


def test_communicators_are_made(simulate):
    rows = rows_of(simulate("communicators", 64, 8))
    assert [row["call"] for row in rows] == ["dup", "cart_create", "split"]
    assert all(int(row["messages"]) > 0 and int(row["memory"]) > 0 for row in rows)


@pytest.mark.parametrize("words", ["", "judge gossip", "check bcast 0", "growth all 4 1 8 9"])
def test_bad_arguments(simulate, words):
    result = simulate(*words.split(), check=False)
    assert result.returncode == 2 and "usage:" in result.stderr


def test_the_curves_are_drawn(simulate, run, source_dir):
    table = simulate("growth", "barrier,gather", "64,128,256", 32, 8).stdout
    picture = run(sys.executable, source_dir / "tests/mpi/simulator/draw.py", input=table).stdout
    curves = ElementTree.fromstring(picture).findall(".//{*}polyline")
    # A barrier has no bytes, which a logarithmic axis cannot show.
    assert [len(curve.get("points").split()) for curve in curves] == [3, 3, 3, 3, 0, 3, 3, 3]
