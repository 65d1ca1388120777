"""Signals, and what is left when a job has ended."""

import os
import signal
import sys
import time
from pathlib import Path

import pytest

# Prints the agent, the rank, a child, and an orphan in a session of its own.
FAMILY = "sleep 100 & echo $PPID $$ $! $(setsid sh -c 'sleep 100 >&- & echo $!')"

CATCHER = """if True:
    import os, signal, sys, time
    wanted = int(sys.argv[1])
    signal.pthread_sigmask(signal.SIG_BLOCK, [wanted])
    print("ready", flush=True)
    signal.sigwait([wanted])
    time.sleep(0.3 * int(os.environ["TAGWIRE_RANK"]))
    print("twice" if signal.sigpending() else "once")
"""


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except OSError:
        return "Z"


def await_state(pids, wanted):
    deadline = time.monotonic() + 5
    while others := [pid for pid in pids if state(pid) != wanted]:
        assert time.monotonic() < deadline, f"not in state {wanted}: {others}"
        time.sleep(0.01)


@pytest.fixture
def started(start, runner):
    """Starts two ranks, and gives the job and the words of the first line of each."""

    def start_job(*command, **options):
        job = start(runner, "-n", 2, *command, **options)
        return job, [word for _ in range(2) for word in job.stdout.readline().split()]

    return start_job


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "USR1", "USR2", "ALRM"])
def test_a_signal_to_the_runners_group_reaches_each_rank_once(started, name):
    number = signal.Signals[f"SIG{name}"]
    default_hang_up = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)}
    job, _ = started(sys.executable, "-c", CATCHER, int(number), **default_hang_up)
    os.killpg(job.pid, number)
    assert job.communicate(timeout=10)[0] == "once\nonce\n"
    assert job.returncode == 0


def test_sigquit_and_a_hang_up_under_nohup_leave_the_job_running(started):
    nohup = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)}
    job, _ = started("--kill-after", 0, "sh", "-c", "echo ready; sleep 0.7; echo ok", **nohup)
    job.send_signal(signal.SIGQUIT)
    job.send_signal(signal.SIGHUP)
    output, errors = job.communicate(timeout=10)
    assert (job.returncode, output) == (0, "ok\nok\n")
    assert "2 ranks: 2 not joined" in errors


@pytest.mark.parametrize("patience, signals", [(1, 1), (100, 2)])
def test_ranks_that_ignore_an_interrupt_are_killed(started, patience, signals):
    job, _ = started("--kill-after", patience, "sh", "-c", "trap '' TERM; echo ready; sleep 100")
    for _ in range(signals):
        assert job.poll() is None
        job.terminate()
        time.sleep(0.5)
    assert "were killed" in job.communicate(timeout=10)[1]
    assert job.returncode == 128 + signal.SIGTERM


def test_a_job_stops_and_continues_as_a_whole(started):
    job, ranks = started("sh", "-c", "echo $$; exec sleep 100")
    job.send_signal(signal.SIGTSTP)
    await_state([job.pid, *ranks], "T")
    job.send_signal(signal.SIGCONT)
    await_state([job.pid, *ranks], "S")


@pytest.mark.parametrize("victim", ["runner", "group", "agent", "rank"])
def test_nothing_survives_kill_9(started, victim):
    job, pids = started("sh", "-c", f"{FAMILY}; wait")
    assert len(pids) == 8
    target = {"runner": job.pid, "group": -job.pid, "agent": pids[0], "rank": pids[1]}[victim]
    os.kill(int(target), signal.SIGKILL)
    await_state(pids, "Z")
    errors = job.communicate(timeout=10)[1]
    assert job.returncode != 0
    assert victim in errors or target in (job.pid, -job.pid)


def test_ranks_die_with_both_halves_of_the_runner(started):
    job, (agent, first, _, second) = started("sh", "-c", "echo $PPID $$; exec sleep 100")
    os.kill(int(agent), signal.SIGSTOP)
    job.kill()
    os.kill(int(agent), signal.SIGKILL)
    await_state([first, second], "Z")


def test_nothing_survives_a_successful_job(run_job):
    pids = run_job(2, "sh", "-c", FAMILY, timeout=10).stdout.split()
    assert [state(pid) for pid in pids] == ["Z"] * 8


def test_what_the_runner_did_not_start_is_spared(run, runner):
    script = "sleep 100 >&- 2>&- & echo $!; exec \"$0\" -n 1 sh -c 'kill -9 $PPID'"
    bystander = int(run("sh", "-c", script, runner, check=False).stdout)
    await_state([bystander], "S")
    os.kill(bystander, signal.SIGKILL)
