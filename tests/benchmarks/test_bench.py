"""tagwire-bench, and the comparison that ./dev bench makes with it."""

import json
from xml.etree import ElementTree

import pytest

BY_BYTES = ["bystanders", "alloc-bw", "ring"]
BY_BYTES += ["latency", "bandwidth", "bibandwidth", "rate", "halo"]
COLLECTIVES = ["bcast", "allgather", "alltoall", "allreduce"]
BY_SIDE = ["face", "face-by-hand", "solver"]
BY_DEPTH = ["posted", "unexpected"]
ONE_SIDED = ["put", "get", "accumulate", "put-rate", "fence", "pscw"]
ONE_SIDED += ["own-put", "own-get", "own-put-rate"]
FETCHES = ["fetch-op", "own-fetch-op"]
BRIEF = ["--iterations=3", "--warmup=1", "--window=4"]


def results(job):
    return json.loads(job.stdout)["results"]


def test_every_benchmark_validates(run_job, bench):
    rows = results(run_job(2, bench, "-c", "--json", "-m", "0,13,300K", "-d", "1,500", *BRIEF))
    sized = BY_BYTES + COLLECTIVES + ONE_SIDED
    expected = [(name, size) for name in sized for size in (0, 13, 307200)]
    expected += [(name, 0) for name in FETCHES]
    expected += [(name, side) for name in BY_SIDE for side in (8, 16, 32, 64)] + [("barrier", 0)]
    expected += [(name, depth) for name in BY_DEPTH for depth in (1, 500)]
    assert sorted((row["benchmark"], row["size"]) for row in rows) == sorted(expected)
    assert all(row["valid"] and row["iterations"] == 3 for row in rows)


@pytest.mark.parametrize("ranks", [1, 4])
def test_the_benchmarks_of_files_validate(run_job, bench, tmp_path, ranks):
    arguments = ["files", "-c", "--json", "-m", "0,300K", "--sides", "1,33", *BRIEF]
    rows = results(run_job(ranks, bench, *arguments, env={"TMPDIR": str(tmp_path)}))
    assert [row["valid"] for row in rows] == [True] * 16
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("ranks", [1, 2])
def test_threads(run_job, bench, ranks):
    arguments = [bench, "threads=2", "-c", "--json", *BRIEF]
    (row,) = results(run_job(ranks, *arguments, "--thread-multiple", env={"TAGWIRE_QUEUES": "2"}))
    assert row["valid"]
    assert "needs --thread-multiple" in run_job(ranks, *arguments, check=False).stderr


@pytest.mark.parametrize(
    "name, ranks", [("bystanders", 3), ("ring", 3), ("halo", 3), ("halo", 5), ("rate", 4)]
)
def test_more_than_two_ranks(run_job, bench, name, ranks):
    (row,) = results(run_job(ranks, bench, name, "-c", "--json", "-m", "5000", *BRIEF))
    assert row["valid"]


@pytest.mark.parametrize("name", ["first-alltoall", "first-pairs"])
def test_a_first_call_is_timed_alone(run_job, bench, name):
    (row,) = results(run_job(5, bench, f"{name}=1K", "-c", "--json", "--seconds=5"))
    assert row["valid"] and row["iterations"] == 1


@pytest.mark.parametrize("name", BY_BYTES + BY_DEPTH)
def test_validation_finds_a_wrong_byte(run_job, damaging_bench, name):
    job = run_job(2, damaging_bench, name, "-c", "-m", "1,4099", "-d", "1,9", *BRIEF, check=False)
    assert [line.split()[-1] for line in job.stdout.splitlines()[2:]] == ["Fail", "Fail"]
    assert job.returncode == 1 and "arrived damaged" in job.stderr


@pytest.mark.parametrize("name", COLLECTIVES + BY_SIDE)
def test_validation_finds_a_wrong_result(run_job, damaging_bench, name):
    job = run_job(2, damaging_bench, f"{name}=8", "-c", *BRIEF, check=False)
    assert job.stdout.split()[-1] == "Fail"


def test_validation_finds_a_wrong_window(run_job, damaging_bench):
    cases = ONE_SIDED + FETCHES
    job = run_job(2, damaging_bench, *cases, "-c", "--json", "-m", "24", *BRIEF, check=False)
    assert [row["valid"] for row in results(job)] == [False] * len(cases)


def test_validation_finds_a_wrong_file(run_job, damaging_bench):
    cases = ["file-read=64", "interleaved-write=64", "array-write=4"]
    job = run_job(2, damaging_bench, *cases, "-c", "--json", *BRIEF, check=False)
    assert [row["valid"] for row in results(job)] == [False] * len(cases)


def test_table_has_the_osu_layout(run_job, bench):
    title, heading, *rows = run_job(2, bench, "-m", "0:4,1K", "latency", *BRIEF).stdout.splitlines()
    assert title == "# tagwire-bench MPI Latency Test"
    assert heading.split() == ["#", "Size", "Latency", "(us)"]
    assert [row.split()[0] for row in rows] == ["0", "1", "2", "4", "1024"]
    assert all(float(row.split()[1]) > 0 for row in rows)


def test_figures_add_up_to_the_time_asked_for(run_job, bench):
    job = run_job(2, bench, "latency", "rate", "--json", "-m", "64", "-W", "8", "--seconds=0.05")
    latency, rate = results(job)
    assert 2 * latency["us"] * latency["iterations"] >= 0.0499e6
    assert 8 * rate["iterations"] / rate["messages_per_s"] >= 0.0499
    assert rate["mb_per_s"] == pytest.approx(rate["messages_per_s"] * 64 / 1e6)


@pytest.mark.parametrize(
    "ranks, words, message",
    [
        (2, ["latnecy"], "latnecy"),
        (2, ["--sizes=8x"], "'8x' is not a number"),
        (2, ["--sizes=2G"], "'2G' is not a number from 0 to 2147483647"),
        (2, ["--sizes=9:8"], "'9:8' is an empty range"),
        (2, ["posted=1,"], "posted: '' is not a number from 1"),
        (2, ["--depths=0"], "--depths: '0'"),
        (2, ["--window=0"], "--window"),
        (3, ["latency"], "latency needs exactly 2 ranks, but the job has 3"),
        (3, ["ring", "--placement"], "--placement needs exactly 2 ranks, but the job has 3"),
        (3, ["rate"], "rate needs an even number of ranks"),
    ],
)
def test_a_mistake_is_explained_once(run_job, bench, ranks, words, message):
    job = run_job(ranks, bench, *words, check=False)
    assert job.returncode == 2 and job.stderr.count(message) == 1 and job.stdout == ""


def test_comparison_runs_the_chosen_cases(compare):
    output = compare("--peers=none", "--rounds=2", "--seconds=0.001", "posted", "empty").stdout
    rows = [line.split() for line in output.splitlines()[2:]]
    assert [" ".join(row[:2]) for row in rows] == ["posted 16", "posted 10000", "empty job"]
    assert all(float(row[3]) > 0 for row in rows)


@pytest.mark.parametrize("word", ["nonesuch", "--peers=nonesuch", "--suite=nonesuch"])
def test_comparison_names_an_unknown_choice(compare, word):
    refusal = compare(word, check=False)
    assert refusal.returncode == 2 and "'nonesuch'" in refusal.stderr


@pytest.mark.parametrize(
    "words, message",
    [
        (["--transport=nonesuch"], "'nonesuch'"),
        (["--transport=rc", "--suite=shm"], "not allowed with"),
        (["--hosts=localhost,localhost"], "--hosts needs --transport"),
        (["--hosts=localhost,localhost", "--transport=shm"], "--hosts needs --transport"),
        (["--hosts=localhost", "--transport=rc"], "two host names"),
        (["--hosts=", "--transport=rc"], "two host names"),
        (["--hosts=-x,localhost", "--transport=rc"], "two host names"),
    ],
)
def test_comparison_explains_a_bad_transport_or_host_list(compare, words, message):
    refusal = compare("--peers=none", *words, check=False)
    assert refusal.returncode == 2 and message in refusal.stderr


def test_a_host_list_gets_a_job_for_each_round(compare, build_dir, tmp_path):
    (tmp_path / "benchmarks").symlink_to(build_dir / "benchmarks")
    launcher = tmp_path / "tools" / "tagwire-run"
    launcher.parent.mkdir()
    launcher.write_text('#!/bin/sh\necho "$*" >>"$0.log"\nshift 4\nexec "$RUNNER" -n 2 "$@"\n')
    launcher.chmod(0o755)
    output = compare(
        *["--build-dir", tmp_path, "--transport=udp", "--hosts=localhost,localhost"],
        *["--peers=none", "--rounds=2", "--seconds=0.001", "latency 8", "rate"],
        env={"RUNNER": str(build_dir / "tools" / "tagwire-run"), "TAGWIRE_DEVICES": "lo"},
    ).stdout
    rows = [line.split() for line in output.splitlines()[2:]]
    assert [row[0] for row in rows] == ["latency", "rate"]
    assert all(float(row[4]) >= 0 for row in rows)
    first, second = launcher.with_suffix(".log").read_text().splitlines()
    assert first == second and first.startswith("-n 2 --host localhost,localhost env ")
    assert {"TAGWIRE_TRANSPORTS=udp", "TAGWIRE_DEVICES=lo"} <= set(first.split())


@pytest.mark.parametrize("ours, theirs", [("rc", "rc_verbs"), ("ud", "ud_verbs"), ("udp", "tcp")])
def test_a_transport_meets_its_counterpart(source_dir, monkeypatch, ours, theirs):
    monkeypatch.syspath_prepend(source_dir / "benchmarks")
    from compare import choose_suite

    for hosts in None, "a,b":
        suite = choose_suite(None, ours, hosts)
        assert suite.ours.environment == {"TAGWIRE_TRANSPORTS": ours}
        assert suite.peers[-1].environment["UCX_TLS"].split(",")[0] == theirs
        assert not (hosts and suite.network)


def test_ratio_is_against_the_best_peer(source_dir, monkeypatch):
    monkeypatch.syspath_prepend(source_dir / "benchmarks")
    from compare import verdict
    from suites import GB_PER_SECOND, MICROSECONDS, Case

    time = Case("latency", "latency", 8, MICROSECONDS, target=1.5)
    rate = Case("bandwidth", "bandwidth", 8, GB_PER_SECOND, target=1.5)
    assert verdict(time, 2, [8, 4]).split() == ["2.00x", "1.5x", "met"]
    assert verdict(rate, 2, [8, 4]).split() == ["0.25x", "1.5x", "MISSED"]


def test_the_report_has_the_figures_of_the_table_and_their_curves(compare, tmp_path):
    words = ["latency", "--peers", "none", "--rounds", 3, "--report", tmp_path / "a.b"]
    table = compare(*words).stdout
    report = json.loads((tmp_path / "a.b.json").read_text())
    ours = [point for point in report["points"] if point["library"] == "tagwire"]
    printed = [float(line.split()[4]) for line in table.splitlines()[2:]]
    assert [point["median"] for point in ours] == pytest.approx(printed, rel=0.02)
    assert all(0 < point["low"] <= point["median"] <= point["high"] for point in report["points"])
    assert "tagwire" in report["versions"]["tagwire"]
    curves = ElementTree.parse(tmp_path / "a.b.svg").findall(".//{*}polyline")
    assert [point["size"] for point in ours] == [8, 100, 256, 4096, 65536, 1048576]
    assert sum(len(curve.get("points").split()) for curve in curves) == len(report["points"])
