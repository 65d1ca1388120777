"""Revoking, agreeing and shrinking in real jobs. TW_KILLS says how many have random kills."""

import os
import re

import pytest
from places import BUILD_DIR, LOCAL_SSH, SOURCE_DIR

ULFM = "tests/system/failures/ulfm"
SETTINGS = {"shm": {}, "udp": {"TAGWIRE_TRANSPORTS": "udp", "TAGWIRE_DEVICES": "lo"}}
HOSTS = ["--ssh", LOCAL_SSH, "--host", "a:2,b:3,c"]

LARGE = pytest.mark.large
on_each_transport = pytest.mark.parametrize("transport", SETTINGS)


def cases_of(suite):
    source = (SOURCE_DIR / f"{ULFM}.cpp").read_text()
    return re.findall(rf"^TEST_F\({suite}, (\w+)\)", source, re.MULTILINE)


def passed(run_job, ranks, case, *options, env):
    job = run_job(ranks, *options, BUILD_DIR / ULFM, f"--gtest_filter={case}", env=env)
    assert "FAILED" not in job.stdout and "warning" not in job.stderr, job.stdout + job.stderr
    return job.stdout.count("[  PASSED  ] 1"), job.stdout


@on_each_transport
@pytest.mark.parametrize("case", cases_of("Revoking"))
def test_revoking_needs_no_keep_going(run_job, transport, case):
    assert passed(run_job, 4, f"Revoking.{case}", env=SETTINGS[transport])[0] == 4


@pytest.mark.parametrize("case", ["PassesRanks*", pytest.param("InterruptsColl*", marks=LARGE)])
def test_revoking_on_several_hosts(run_job, case):
    assert passed(run_job, 6, f"Revoking.{case}", *HOSTS, env={})[0] == 6


@pytest.mark.parametrize("queues", ["1", "3"])
def test_threads(run_job, queues):
    assert passed(run_job, 3, "Threads.*", env={"TAGWIRE_QUEUES": queues})[0] == 3


@on_each_transport
@pytest.mark.parametrize("case", cases_of("Dying"))
def test_after_a_death(run_job, transport, case):
    assert passed(run_job, 6, f"Dying.{case}", "--keep-going", env=SETTINGS[transport])[0] == 5


@on_each_transport
def test_across_jobs(run_job, transport):
    settings = SETTINGS[transport] | {"TAGWIRE_DEVICES": "lo"}
    assert passed(run_job, 3, "TwoJobs.Agree*", "--with-ft", "ulfm", env=settings)[0] == 4


def test_children_that_have_finalized(run_job):
    assert passed(run_job, 3, "TwoJobs.Children*", env={"TAGWIRE_DEVICES": "lo"})[0] == 6


@pytest.mark.parametrize("seed", range(int(os.environ.get("TW_KILLS", 6))))
def test_the_sum_is_right_after_random_kills(run_job, seed):
    settings = SETTINGS[["shm", "udp"][seed % 2]] | {"TW_SEED": str(seed)}
    survivors, output = passed(run_job, 6 + seed % 3, "Killed.*", "--keep-going", env=settings)
    sums = re.findall(r"sum (\d+) among (\d+)", output)
    assert survivors >= 3 and sums == [(sums[0][0], str(survivors))] * survivors


def test_the_benchmark(run_job):
    output = run_job(4, "--keep-going", BUILD_DIR / "benchmarks/time-to-recover", 0).stdout
    assert re.fullmatch(r"noticed [\d.]+ shrunk [\d.]+ working [\d.]+ ms\n", output)


def test_the_manuals_program(run, run_job, tmp_path):
    manual = (SOURCE_DIR / "docs/fault-tolerance.md").read_text()
    (tmp_path / "sum.c").write_text(re.search(r"```c\n(.*?)```", manual, re.DOTALL)[1])
    mpicc = BUILD_DIR / "tools/tagwire-mpicc"
    run(mpicc, "-Wall", "-Werror", tmp_path / "sum.c", "-o", tmp_path / "sum")
    assert run_job(4, "--keep-going", tmp_path / "sum").stdout == "3 ranks found 499500\n"
