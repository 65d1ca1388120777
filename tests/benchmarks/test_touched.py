"""The benchmarks that write and read their data, and the cases of record made of them."""

import json
from dataclasses import replace

import pytest

BRIEF = ["--iterations=2", "--warmup=1", "--window=2"]
PATTERNS = ["latency", "bandwidth", "ring", "bcast", "allgather", "alltoall", "allreduce", "vector"]


def results(job):
    return json.loads(job.stdout)["results"]


def test_touched_data_is_checked_without_being_asked(run_job, bench, damaging_bench):
    words = ["touched=4104@8+4088", "ring=8", "--json", *BRIEF]
    *whole, untouched = results(run_job(2, bench, *words))
    assert {f"touched-{name}" for name in PATTERNS} <= {row["benchmark"] for row in whole}
    assert all(row["valid"] for row in whole) and "valid" not in untouched
    job = run_job(2, damaging_bench, *words, check=False)
    assert [row["valid"] for row in results(job)[:-1]] == [False] * len(whole)
    assert job.returncode == 1


@pytest.mark.parametrize(
    "word, message",
    [
        ("ring=8@1", "offsets are written @SEND+RECEIVE"),
        ("ring@0+4096", "'4096' is not a number from 0 to 4095"),
        ("touched-allreduce=8@0+4", "offsets must be multiples of 8"),
        ("posted=1@0+0", "posted takes no offsets"),
    ],
)
def test_bad_offsets_are_explained(run_job, bench, word, message):
    job = run_job(2, bench, word, check=False)
    assert job.returncode == 2 and job.stderr.count(message) == 1


@pytest.mark.parametrize(
    "name", ["record", "record-8", "record-udp", "sweep", "one-sided", "one-sided-udp"]
)
def test_every_case_is_a_table_of_the_program(scripts, run_job, bench, name):
    cases = scripts.suites.SUITES[name].cases
    assert len({case.title for case in cases}) == len(cases)
    rows = results(run_job(2, bench, *scripts.jobs.tables(cases), "--json", "-i1", "-x0", "-W1"))
    assert all(scripts.jobs.figure(row, case) > 0 for row, case in zip(rows, cases, strict=True))


def test_damage_ends_a_comparison(scripts):
    with pytest.raises(SystemExit, match="exchange 3 KiB: messages arrived damaged"):
        scripts.jobs.figure({"us": 1, "valid": False}, scripts.suites.RECORD.cases[0])


def test_cases_of_record_are_found_by_their_titles(compare, tmp_path):
    options = ["--peers=none", "--rounds=2", "--seconds=0.001", "--report", tmp_path / "r"]
    heading, _, *rows = compare(*options, "exchange 3", "ping-pong").stdout.splitlines()
    assert heading.startswith("# record, ")
    assert {" ".join(row.split()[:3]) for row in rows} == {"exchange 3 KiB", "ping-pong 100 KB"}


def test_every_loss_is_listed_and_the_cost_of_alignment(scripts, capsys):
    suites = scripts.suites
    cases = suites.at_offsets(suites.touched("exchange", [8]), [(0, 0), (0, 8), (1, 0)])
    assert scripts.jobs.tables(cases)[1] == "touched-ring=8@0+8"
    rows = [
        scripts.placement.Row(case, {"ours": [time], "a": [9], "b": [4]}, "far", 0.2)
        for case, time in zip(cases, [1, 5, 8])
    ]
    scripts.compare.print_comparison(rows, ["ours", "a", "b"])
    _, losses, alignment = capsys.readouterr().out.split("\n\n")
    assert losses.splitlines() == [
        "# ours loses 2 of 3; the geometric mean is 1.17x",
        " 0.500x  exchange 8 B @1+0, far",
        " 0.800x  exchange 8 B @0+8, far",
    ]
    assert alignment.splitlines()[1:] == [" 8.000x  exchange 8 B, far, @1+0"]


def test_the_shared_heap_has_its_own_target_and_is_no_peer(scripts, capsys):
    case = replace(scripts.suites.RECORD.cases[0], target=1.5, heap_target=5)
    row = scripts.placement.Row(case, {"ours": [2], "peer": [4], "shared-heap": [1]})
    scripts.compare.print_comparison([row], list(row.runs))
    line = capsys.readouterr().out.splitlines()[1]
    assert line.split()[-7:] == ["2.00x", "1.5x", "met", "1.000", "4.00x", "5.0x", "MISSED"]
