"""Joining a job, and the verdict on ranks that leave it badly."""

import json
import shlex
import signal
import sys
import time

import pytest

WHOLE_LIFE = ["join", "info", "next", "enter", "await", "finalize"]


@pytest.fixture
def rank(build_dir):
    return build_dir / "tests/tools/run/scripted-rank"


def infos(result):
    lines = result.stdout.splitlines()
    return sorted((json.loads(line) for line in lines if "{" in line), key=lambda i: i["rank"])


def test_ranks_agree_on_their_job(run_job, rank):
    first, second = (infos(run_job(4, rank, *WHOLE_LIFE)) for _ in range(2))
    for number, info in enumerate(first):
        assert info["rank"] == info["local_rank"] == number
        assert info["size"] == info["local_size"] == len(first) == 4
        assert info["key"] == first[0]["key"] != second[0]["key"]
        assert info["launcher"] == info["parent"]


def test_without_the_runner_a_program_is_a_job_of_one(run, rank):
    [info] = infos(run(rank, *WHOLE_LIFE))
    assert (info["rank"], info["size"], info["launcher"]) == (0, 1, 0)


def test_a_barrier_waits_for_the_last_rank(run_job, rank, tmp_path):
    mark = tmp_path / "mark"
    steps = ["1:sleep=200", f"1:system=touch {mark}", "enter", "await", f"system=test -e {mark}"]
    assert run_job(3, rank, "join", *steps, "finalize").stdout == "status 0\n" * 4


def test_a_lookup_does_not_swallow_the_end_of_a_barrier(run_job, rank):
    result = run_job(2, rank, "join", "enter", "sleep=100", "next", "await", "info", "finalize")
    assert len(infos(result)) == 2


def test_values_outlive_their_rank(run_job, rank):
    assert infos(run_job(2, rank, "join", "0:sleep=200", "0:lookup=1", "0:info", "finalize"))


def test_a_missing_value_is_an_error(run, run_job, rank):
    steps = (rank, "join", "lookup=7")
    for result in (run(*steps, check=False), run_job(2, *steps, check=False)):
        assert "rank 7 has not published 'value'" in result.stderr


@pytest.mark.parametrize(
    "wrapper",
    [
        ["env"],
        ["sh", "-c", '"$@"; true', "sh"],
        [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])"],
        pytest.param(["unshare", "--net"], marks=pytest.mark.system),
    ],
    ids=["env", "shell", "closes-descriptors", "network-namespace"],
)
def test_ranks_join_through_wrappers(run_job, rank, wrapper):
    assert [info["size"] for info in infos(run_job(2, *wrapper, rank, *WHOLE_LIFE))] == [2, 2]


def test_a_program_that_a_rank_starts_is_a_job_of_one(run_job, rank):
    child = shlex.join([str(rank), *WHOLE_LIFE])
    result = run_job(2, rank, "join", f"1:system={child}", "enter", "await", "finalize")
    assert [(info["rank"], info["size"]) for info in infos(result)] == [(0, 1)]


def test_a_rank_can_run_a_job_of_its_own(run_job, runner, rank):
    result = run_job(2, runner, "-n", 3, rank, *WHOLE_LIFE)
    assert [info["rank"] for info in infos(result)] == [0, 0, 1, 1, 2, 2]


def test_a_rank_joins_only_once(run_job, rank):
    result = run_job(2, "sh", "-c", '"$@"; "$@"', "sh", rank, *WHOLE_LIFE, check=False)
    assert result.returncode == 9
    assert "already joined" in result.stderr


@pytest.mark.parametrize(
    "change, named",
    [
        ("TAGWIRE_RANK=x", "TAGWIRE_RANK"),
        ("TAGWIRE_RANK=2", "TAGWIRE_RANK"),
        ("-u TAGWIRE_RANK", "TAGWIRE_RANK"),
        ("-u TAGWIRE_SIZE TAGWIRE_RANK=5", "TAGWIRE_RANK"),
        ("TAGWIRE_SIZE=0", "TAGWIRE_SIZE"),
        ("TAGWIRE_SIZE=3", "TAGWIRE_SIZE"),
        ("TAGWIRE_LAUNCHER=junk", "TAGWIRE_LAUNCHER"),
        ("-u TAGWIRE_LAUNCHER", "TAGWIRE_LAUNCHER"),
        ("TAGWIRE_LAUNCHER=${TAGWIRE_LAUNCHER%%:*}:1:-1", "TAGWIRE_LAUNCHER"),  # Wrong secret.
    ],
)
def test_a_bad_variable_is_named(run_job, rank, change, named):
    result = run_job(2, "sh", "-c", f'exec env {change} "$0" join', rank, check=False)
    assert result.returncode == 9
    assert named in result.stderr


def test_the_variables_of_a_finished_job_are_an_error(run, run_job, rank):
    stale = run_job(1, "printenv", "TAGWIRE_LAUNCHER").stdout.strip()
    result = run(rank, "join", env={"TAGWIRE_LAUNCHER": stale, "TAGWIRE_RANK": "0"}, check=False)
    assert "cannot reach the tagwire-run that TAGWIRE_LAUNCHER names" in result.stderr


@pytest.mark.parametrize(
    "steps, status, message",
    [
        ("join 1:raise=9", 137, "rank 1 was killed by signal 9 (SIGKILL"),
        ("join 1:fork 1:raise=6", 134, "rank 1 was killed by signal 6 (SIGABRT"),
        ("join 1:exit=0", 1, "rank 1 exited with status 0 without finalizing"),
        ("join 1:exit=5", 5, "rank 1 exited with status 5 without finalizing"),
        ("1:exit=3", 3, "rank 1 exited with status 3"),
        ("1:exit=0 sleep=100 join", 1, "rank 1 exited without joining"),
        ("1:sleep=100 1:exit=0 join", 1, "rank 1 exited without joining"),
        ("join 1:finalize 1:exit=0 enter", 1, "rank 1 exited after finalizing"),
        ("join 1:abort=42 1:exit=1", 42, "rank 1 aborted the job with code 42: out of {} luck %s"),
        ("join 1:abort=0", 0, "code 0"),
        ("join 1:abort=256", 1, "code 256"),
        ("join 1:abort=-1", 255, "code -1"),
    ],
)
def test_a_failed_rank_ends_the_job(run_job, rank, steps, status, message):
    began = time.monotonic()
    result = run_job(3, rank, f"ignore={signal.SIGTERM:d}", *steps.split(), "hang", check=False)
    assert time.monotonic() - began < 3
    assert result.returncode == status
    assert message in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("steps", ["1:exit=0", "1:fork 1:exit=0"])
def test_a_wrapper_cannot_hide_its_programs_death(run_job, rank, steps):
    result = run_job(2, "sh", "-c", f'"$0" join {steps} hang; sleep 100', rank, check=False)
    assert result.returncode == 1
    assert "rank 1 left the job without finalizing" in result.stderr


def test_no_output_is_lost_to_an_abort(run_job, rank):
    steps = ["join", "0:print=bystander\n", "enter", "await", "1:print=last", "1:abort=7", "hang"]
    result = run_job(2, rank, *steps, check=False)
    assert result.returncode == 7
    assert sorted(result.stdout.split()) == ["bystander", "last"]


def test_a_status_after_finalizing_lets_the_others_finish(run_job, rank):
    result = run_job(2, rank, "join", "finalize", "1:exit=4", "sleep=600", "print=ok", check=False)
    assert (result.returncode, result.stdout) == (4, "ok")
    assert "rank 1 exited with status 4" in result.stderr
