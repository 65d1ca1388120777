"""Samples are filed by a cache line's trip between the two ranks' cores."""

import json
import os
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

NEAR, FAR = 0.06, 0.3
LIBRARIES = ["ours", "peer"]


@pytest.fixture
def file(scripts):
    """file(NAME=[(figure, trip before, trip after), ...]) gives the rows of one case."""
    case = scripts.suites.Case("latency 8 B", "latency", 8, scripts.suites.MICROSECONDS, 1.5)

    def file_runs(**runs):
        samples = {
            (case, name): [scripts.placement.Sample(it[0], it[1:] or None) for it in run]
            for name, run in runs.items()
        }
        return scripts.placement.file_by_placement([case], LIBRARIES, samples)

    return file_runs


def steady(figure, trip, count=3):
    return [(figure, trip, trip)] * count


@pytest.fixture
def both_placements(file):
    """One median of everything would have us lose, since we were far more often."""
    return file(ours=steady(4, FAR, 9) + steady(1, NEAR), peer=steady(2, NEAR, 9) + steady(5, FAR))


def test_the_table_has_a_row_for_each_placement(scripts, both_placements, capsys):
    scripts.compare.print_table(both_placements, LIBRARIES)
    heading, near, far = (line.split() for line in capsys.readouterr().out.splitlines())
    assert heading[-3:] == ["placement", "floor/us", "samples"]
    assert " ".join(near[4:]) == "1.000 2.000 2.00x 2.00x 2.00x 1.5x met near 0.060 3"
    assert " ".join(far[4:]) == "4.000 5.000 1.25x 1.25x 1.25x 1.5x MISSED far 0.300 3"


def test_the_report_keeps_placements_apart(scripts, both_placements, tmp_path):
    points = [scripts.record.summarize("ours", row) for row in both_placements]
    scripts.record.write_report(tmp_path / "r", points, {"ours": "1"}, 12)
    stored = json.loads((tmp_path / "r.json").read_text())["points"]
    fields = [(it["placement"], it["floor_us"], it["median"], it["samples"]) for it in stored]
    assert fields == [("near", NEAR, 1, 3), ("far", FAR, 4, 9)]
    plots = ElementTree.parse(tmp_path / "r.svg").findall("{*}g")
    assert [plot.find("{*}text").text for plot in plots] == [
        "latency, us (near: floor 0.06 us)",
        "latency, us (far: floor 0.3 us)",
    ]


def test_a_report_without_placements_is_still_drawn(scripts):
    old = dict(library="ours", benchmark="latency", size=8, unit="us", median=2, low=1, high=3)
    picture = scripts.record.picture([scripts.record.Point(**old)], {"ours": "1"}, "")
    assert ElementTree.fromstring(picture).find("{*}g/{*}text").text == "latency, us"


def test_a_sample_during_which_the_cores_moved_counts_nowhere(file):
    moved = [(9, NEAR, FAR), (9, FAR, NEAR)] * 3
    (row,) = file(ours=steady(1, NEAR) + moved, peer=steady(2, NEAR) + moved)
    assert row.runs == {"ours": [1] * 3, "peer": [2] * 3}


@pytest.mark.parametrize("seen", [0, 2])
def test_a_placement_that_a_library_hardly_saw_is_left_out(file, seen):
    peer = steady(2, NEAR, seen) + steady(5, FAR)
    (row,) = file(ours=steady(1, NEAR) + steady(4, FAR), peer=peer)
    assert row.placement == "far"


def test_a_short_run_shows_its_fullest_placement(file):
    run = steady(1, NEAR, 1) + steady(4, FAR, 2)
    (row,) = file(ours=run, peer=run)
    assert (row.placement, row.runs["ours"]) == ("far", [4, 4])


def test_the_limit_is_filed_but_need_not_see_a_placement(file):
    run = steady(1, NEAR) + steady(4, FAR)
    near, far = file(ours=run, peer=run, limit=steady(3, FAR, 1))
    assert "limit" not in near.runs and far.runs["limit"] == [3]


def test_libraries_that_shared_no_placement_get_no_ratio(scripts, file, capsys):
    scripts.compare.print_table(file(ours=steady(1, NEAR), peer=steady(5, FAR)), LIBRARIES)
    assert "no placement that all libraries saw" in capsys.readouterr().out


def test_samples_without_trips_make_one_row(file):
    (row,) = file(ours=[(1,), (3,)], peer=[(2,)])
    assert (row.placement, row.runs) == (None, {"ours": [1, 3], "peer": [2]})


@pytest.mark.parametrize(
    "trips, names",
    [
        ([0.11, 0.125, 0.13, 0.14], ["far"] * 4),
        ([0.02, 0.06, 0.065, 0.3, 900], ["near-2", "near", "near", "far", "busy"]),
        (
            [0.06] * 3 + [0.08, 0.11, 0.15, 0.2] + [0.26] * 3,
            ["near"] * 4 + ["far-2"] * 2 + ["far"] * 4,
        ),
    ],
    ids=["no fixed threshold", "more than two", "strays do not join two"],
)
def test_placements_form_around_the_commonest_trips(scripts, trips, names):
    placements = scripts.placement.name_placements(trips)
    assert [placements[trip] for trip in trips] == names


def test_a_sample_is_taken_again_if_the_cores_moved(scripts):
    moved, good = (scripts.placement.Sample(1, (NEAR, after)) for after in (FAR, NEAR))
    samples = [moved, good, moved]
    job = SimpleNamespace(measure=lambda case: samples.pop(0))
    assert scripts.compare.steady_sample(job, None) is good


def test_rows_have_trips_only_when_asked(run_job, bench):
    words = [bench, "latency=8", "posted=16", "--json", "--iterations=3", "--warmup=1"]
    first, second = json.loads(run_job(2, *words, "--placement").stdout)["results"]
    assert all(row["line_before_us"] > 0 < row["line_after_us"] for row in (first, second))
    assert "line_" not in run_job(2, *words).stdout


def test_ranks_on_one_core_still_finish(run_job, bench):
    one_core = ["taskset", "-c", min(os.sched_getaffinity(0))]
    job = run_job(2, *one_core, bench, "latency=8", "--placement", "-c", "-i3", "-x1")
    _, heading, row = job.stdout.splitlines()
    assert " ".join(heading.split()[4:]) == "Line before (us) Line after (us) Validation"
    _, _, before, after, validation = row.split()
    assert float(before) > 0 < float(after) and validation == "Pass"


@pytest.mark.system
def test_ranks_that_share_no_memory_are_refused(run_job, bench):
    apart = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /dev/shm && exec "$@"', "sh"]
    job = run_job(2, *apart, bench, "latency=8", "--placement", check=False)
    assert job.returncode == 1 and job.stderr.count("needs both ranks to share /dev/shm") == 1


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two cores")
def test_the_comparison_files_every_two_rank_sample(compare, tmp_path):
    options = ["--peers=none", "--rounds=4", "--seconds=0.001", "--report", tmp_path / "r"]
    compare(*options, "latency 100", "rate 40", "empty")
    *filed, job = json.loads((tmp_path / "r.json").read_text())["points"]
    assert {point["size"] for point in filed} == {100, 40}
    assert all(point["placement"] and point["floor_us"] > 0 for point in filed)
    assert (job["benchmark"], job["placement"]) == ("empty", None)
