"""Jobs that go on without a rank, and kills at random moments. TW_KILLS says how many."""

import contextlib
import os
import random
import signal
import time
from pathlib import Path

import pytest
from places import BUILD_DIR, LOCAL_SSH, RUNNER

SCENARIOS = BUILD_DIR / "tests/system/failures/failures"
UDP = {"TAGWIRE_TRANSPORTS": "udp", "TAGWIRE_DEVICES": "lo"}

on_each_transport = pytest.mark.parametrize("settings", [{}, UDP], ids=["shm", "udp"])


@on_each_transport
@pytest.mark.parametrize("ranks, case", [(4, "FailsOnly*"), (2, "BeforeFirstContact*")])
def test_survivors(run_job, settings, ranks, case):
    result = run_job(ranks, "--keep-going", SCENARIOS, f"--gtest_filter=Death.{case}", env=settings)
    assert result.stdout.count("[  PASSED  ] 1") == ranks - 1
    assert "was killed by signal 9 (SIGKILL, Killed); the job goes on" in result.stderr


@pytest.mark.parametrize(
    "ranks, victim, settings, hosts",
    [
        (7, 4, {}, []),
        (5, 0, UDP, []),
        (3, 1, {}, []),
        (6, 2, {}, ["--ssh", LOCAL_SSH, "--host", "a:2,b:3,c"]),
    ],
)
@pytest.mark.parametrize(
    "case", ["Collectives*", "Shared*", "Midway*", "NoCommunicator*", "Splitting*", "Wildcards*"]
)
def test_mpi_after_a_death(run_job, ranks, victim, settings, hosts, case):
    command = [BUILD_DIR / "tests/system/failures/survivors", f"--gtest_filter=Survivors.{case}"]
    command = ["env", f"TW_VICTIM={victim}", *command]
    result = run_job(ranks, "--keep-going", *hosts, *command, env=settings)
    assert result.stdout.count("[  PASSED  ] 1") == ranks - 1, result.stdout


@on_each_transport
def test_the_manager_example(run_job, settings):
    output = run_job(4, "--keep-going", BUILD_DIR / "examples/manager", env=settings).stdout
    assert "task 1 goes to another worker" in output and output.endswith(" is 338350\n")


def test_a_death_before_joining_holds_nobody_up(run_job):
    command = ["sh", "-c", '[ $TAGWIRE_RANK = 1 ] && exit 3; exec "$0"']
    result = run_job(3, "--keep-going", *command, BUILD_DIR / "examples/manager")
    assert result.stdout.endswith(" is 338350\n") and "rank 1 exited with status 3" in result.stderr


def test_a_job_with_no_survivor_fails(run_job):
    assert run_job(2, "--keep-going", "sh", "-c", "exit 3", check=False).returncode == 3


def processes_marked(mark):
    """The living ones with `mark` in their environment, by role."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if mark.encode() in (process / "environ").read_bytes():
                found[int(process.name)] = (process / "comm").read_text().strip()
    return found


@pytest.mark.parametrize("seed", range(int(os.environ.get("TW_KILLS", 24))))
def test_a_random_kill_leaves_nothing(start, tmp_path, seed):
    chance = random.Random(seed)
    phase = ["start", "eager", "rendezvous", "finalize"][seed % 4]
    role = ["failures", "tagwire-agent", "tagwire-run"][seed % 3]
    settings = chance.choice([{}, UDP]) | {"TMPDIR": str(tmp_path)}
    hosts = ["--ssh", LOCAL_SSH, "--host", "localhost,a:2,b"]
    command = [RUNNER, *hosts, SCENARIOS, "--gtest_filter=Victim.*"]
    shared_files = set(Path("/dev/shm").iterdir())
    job = start(*command, env=settings, cwd=tmp_path)

    output = ""
    while phase != "start" and f"phase {phase}" not in output and job.poll() is None:
        output += job.stdout.readline()
    time.sleep(chance.random() * 0.005)
    victims = []
    while not victims and job.poll() is None:
        victims = [pid for pid, name in processes_marked(str(tmp_path)).items() if name == role]
    with contextlib.suppress(IndexError, ProcessLookupError):
        os.kill(chance.choice(victims), signal.SIGKILL)

    job.wait(30)
    deadline = time.monotonic() + 10
    while orphans := processes_marked(str(tmp_path)):
        assert time.monotonic() < deadline, orphans
        time.sleep(0.01)
    output += job.stdout.read()
    assert "WRONG DATA" not in output
    assert job.returncode != 0 or output.count("[  PASSED  ] 1") == 4
    assert not any(tmp_path.iterdir()) and set(Path("/dev/shm").iterdir()) <= shared_files
