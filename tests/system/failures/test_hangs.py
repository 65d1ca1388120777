"""Hangs that explain themselves, and waits that are no hangs."""

import re
import signal
import subprocess
import time

import pytest
from places import BUILD_DIR, RUNNER

HANGS = BUILD_DIR / "tests/system/failures/hangs"
SLOW = [BUILD_DIR / "tests/system/failures/failures", "--gtest_filter=Slow.*"]
SOON = ["--deadlock-after", "0.05"]
AT_ONCE = ["--deadlock-after", "0.001"]
UDP = {"TAGWIRE_TRANSPORTS": "udp", "TAGWIRE_DEVICES": "lo"}
WORLD = "on MPI_COMM_WORLD"


@pytest.fixture
def hang_report(run_job):
    """The lines between the first of a deadlock's report and the last."""

    def of(ranks, *arguments, **options):
        result = run_job(ranks, *SOON, HANGS, *arguments, check=False, **options)
        first, *lines, last = result.stderr.replace("tagwire-run:", "").splitlines()
        assert result.returncode == 1 and "deadlock" in first and "deadlock" in last
        return [line.strip() for line in lines]

    return of


def test_a_deadlock_needs_no_flag(run_job):
    result = run_job(2, HANGS, "receives", check=False, timeout=10)
    assert result.returncode == 1 and "they wait in a cycle: 0 -> 1 -> 0" in result.stderr


@pytest.mark.parametrize(
    "settings", [{}, UDP, UDP | {"TAGWIRE_TRANSPORTS": "ofi"}], ids=["shm", "udp", "ofi"]
)
def test_sends_that_wait_on_each_other(hang_report, settings):
    assert hang_report(2, "sends", env=settings) == [
        f"rank 0 waits in MPI_Send for rank 1 to receive 1048576 bytes with tag 5 {WORLD}",
        f"rank 1 waits in MPI_Send for rank 0 to receive 1048576 bytes with tag 5 {WORLD}",
        "they wait in a cycle: 0 -> 1 -> 0",
    ]


def test_a_deadlock_at_the_budget_names_it(hang_report):
    lines = hang_report(2, "floods", env={"TAGWIRE_UNEXPECTED_BUDGET": "1M"})
    assert "unreceived messages fill the TAGWIRE_UNEXPECTED_BUDGET of rank 1" in lines[1]


def test_like_ranks_share_a_line(hang_report):
    waiting, cycle = hang_report(16, "receives")
    assert waiting == (
        "each of ranks 0-15 waits in MPI_Recv for a message from rank (its own + 1)"
        f" with tag 5 {WORLD}"
    )
    assert cycle.endswith("11 -> ... (16 ranks) -> 0")


@pytest.mark.parametrize(
    "ranks, program, expected",
    [
        (2, "wrong-tag", f"rank 1 holds a message from 0 with tag 7 {WORLD}, and waits for tag 8"),
        (3, "wrong-source", f"from 0 with tag 7 {WORLD}, and waits for one from 2"),
        (1, "probe", "rank 0 waits in MPI_Probe for a message from rank 0 with any tag"),
        (2, "waitall", "in MPI_Waitall for a message from rank 1 with tag 1 on communicator 0.2"),
        (4, "skipped-collective", "in MPI_Allreduce for a message from rank 1 with its part of"),
        (4, "skipped-collective", "rank 1 waits in MPI_Recv for a message from rank 0 with tag 3"),
        (4, "any-source", "rank 0 waits in MPI_Recv for a message from any rank with tag 4"),
        (4, "any-source", "each of ranks 1-3 waits in MPI_Finalize for the other ranks"),
    ],
)
def test_the_report(hang_report, ranks, program, expected):
    assert expected in "\n".join(hang_report(ranks, program))


def test_a_skipped_collective_in_a_segment(hang_report):
    """Rank 2 waits behind a non-blocking barrier, and the report names that one."""
    report = "\n".join(hang_report(3, "skipped-shared"))
    waits = f"in MPI_Barrier for a message from rank 1 with its part of collective 21 {WORLD}"
    assert f"each of ranks 0, 2 waits {waits}" in report and "cycle: 0 -> 1 -> 0" in report


def test_a_collective_in_a_segment_with_a_rank_that_has_finalized(run_job):
    result = run_job(2, HANGS, "finalized-shared", check=False)
    assert result.returncode != 0 and "MPI_Barrier: rank 1 has finalized" in result.stderr


def test_no_deadlock_while_ranks_are_late_for_collectives(run_job):
    assert run_job(3, *AT_ONCE, HANGS, "late-for-collectives").stderr == ""


def test_a_thread_safe_rank_with_one_thread_can_deadlock(hang_report):
    assert "cycle" in hang_report(2, "receives", "multiple", env=UDP)[-1]


def test_a_deadlock_on_a_further_queue(hang_report):
    lines = hang_report(2, "waitall", "multiple", env={"TAGWIRE_QUEUES": "2"})
    assert "with tag 1 on communicator 0.2" in lines[0] and "cycle" in lines[-1]


def test_waiting_for_a_rank_that_has_finalized(run_job):
    result = run_job(2, HANGS, "finalized", check=False)
    assert result.returncode != 0 and "MPI_Recv: rank 1 has finalized" in result.stderr


def test_polling_for_a_rank_that_has_finalized(start):
    job = start(RUNNER, "-n", 2, "--timeout", 30, HANGS, "tests-finalized")
    assert "can never finish: rank 1 has finalized" in job.stderr.readline()


def test_finalizing_names_unreceived_messages(run_job):
    warning = f"rank 1 finalized without receiving 4 bytes from rank 0 with tag 9 {WORLD}\n"
    assert run_job(2, HANGS, "unreceived").stderr.endswith(warning)


@pytest.mark.parametrize("arguments", [["computes"], ["thread", "multiple"]], ids=lambda it: it[0])
def test_no_deadlock_while_someone_may_send(run_job, arguments):
    assert run_job(2, *AT_ONCE, HANGS, *arguments).stderr == ""


@pytest.mark.parametrize("settings", [{}, UDP], ids=["shm", "udp"])
def test_no_deadlock_while_another_queue_is_at_work(run_job, settings):
    settings = settings | {"TAGWIRE_QUEUES": "2"}
    assert run_job(2, *AT_ONCE, HANGS, "two-queues", "multiple", env=settings).stderr == ""


def test_no_deadlock_while_a_rank_reads(start):
    job = start(RUNNER, "-n", 2, *AT_ONCE, HANGS, "reads", stdin=subprocess.PIPE)
    time.sleep(1)
    assert job.communicate("x", timeout=30)[1] == "" and job.returncode == 0


def test_no_false_deadlock_in_random_programs(run_job):
    assert run_job(3, *AT_ONCE, *SLOW).stderr == ""


@pytest.mark.system
def test_no_false_deadlock_under_loss(network, run_job):
    hosts = network(3)
    hosts.lose(5)
    assert run_job(3, *AT_ONCE, *hosts.wrapper, *SLOW, timeout=240).stderr == ""


def test_a_deadlocked_job_can_be_kept(start):
    job = start(RUNNER, "-n", 2, *SOON, "--on-deadlock=wait", HANGS, "receives")
    assert "deadlock" in job.stderr.readline()
    time.sleep(0.5)
    assert job.poll() is None
    job.terminate()
    assert "deadlock" not in job.stderr.read()


def assert_shows_who_computes(errors):
    assert "rank 0 does not answer: it computes" in errors
    assert re.search("each of ranks 1-2 waits in MPI_Recv for a message from rank 0", errors)


def test_sigquit_shows_a_running_job(start):
    job = start(RUNNER, "-n", 3, HANGS, "computes-for-ever")
    assert [job.stdout.readline() for _ in range(3)] == ["ready\n"] * 3
    job.send_signal(signal.SIGQUIT)
    assert_shows_who_computes("".join(job.stderr.readline() for _ in range(3)))
    assert job.poll() is None


def test_a_timeout_shows_the_job_and_ends_it(run_job):
    result = run_job(3, "--timeout", 2, HANGS, "computes-for-ever", check=False)
    assert_shows_who_computes(result.stderr)
    assert result.returncode == 124 and result.stderr.endswith("--timeout\n")
