"""What the core promises for other jobs, as MPI programs see it."""

import re
import subprocess

import pytest
from places import BUILD_DIR

PROGRAM = BUILD_DIR / "tests/runtime/strangers/spawning"
WAYS = {
    "shm": {},
    "refused": {"TW_REFUSE_COPIES": "1"},
    "udp": {"TAGWIRE_TRANSPORTS": "udp", "TAGWIRE_DEVICES": "lo"},
}


@pytest.mark.parametrize("way", WAYS)
def test_threads_spawn_and_use_windows_with_unequal_numbers_of_queues(run_job, way):
    assert run_job(2, PROGRAM, "threads", env=WAYS[way] | {"TAGWIRE_QUEUES": "3"}).stderr == ""


@pytest.mark.parametrize("way", ["shm", "udp"])
def test_children_that_finalize_while_connected_lose_nothing(run_job, way):
    assert run_job(2, PROGRAM, "last-words", env=WAYS[way]).stderr == ""


@pytest.mark.parametrize(
    "way, spawns",
    [
        ("shm", 8),
        pytest.param("shm", 1000, marks=pytest.mark.large),
        pytest.param("udp", 1000, marks=pytest.mark.large),
    ],
)
def test_spawns_with_collectives_and_windows_leak_nothing(run_job, way, spawns):
    counts = {"TW_GUESTS": str(spawns), "TW_HEAP_SLACK": "16384"}
    result = run_job(2, PROGRAM, "come-and-go", env=WAYS[way] | counts, timeout=60 + spawns)
    assert f"{spawns} guests left" in result.stdout


def test_a_childs_death_ends_a_receive_from_any_source_and_is_named(run_job):
    result = run_job(1, "--keep-going", PROGRAM, "death", check=False)
    assert result.stdout == "noticed\n"
    assert "MPI_Recv: rank 1 of job 2: " in result.stderr


def test_parent_and_child_can_deadlock(run_job):
    errors = run_job(1, PROGRAM, "deadlock", check=False).stderr
    assert "rank 0 of job 1 waits in MPI_Recv for a message from rank 0 of job 2 with" in errors
    assert "they wait in a cycle" in errors


def test_a_wait_for_a_separate_job_is_no_deadlock_and_ends_with_that_job(start, runner):
    command = [runner, "-n", 2, PROGRAM, "separate"]
    server = start(*command)
    client = start(*command, env={"TW_PORT": server.stdout.readline().strip()})
    assert client.stdout.readline() == "met\n"
    with pytest.raises(subprocess.TimeoutExpired):
        server.wait(timeout=1.6)  # A deadlock is found after one second.
    client.kill()
    errors = server.communicate(timeout=60)[1]
    assert re.search(r"MPI_Recv: rank \d of another job \(process \d+ on \S+\): ", errors)
    assert "deadlock" not in errors
