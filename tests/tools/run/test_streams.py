"""Standard input, output and error of a job."""

import fcntl
import os
import pty
import random
import re
import select
import signal
import subprocess
import sys
import termios
import time
from collections import Counter
from pathlib import Path

import pytest


def read_until(fd, wanted):
    seen = b""
    while wanted not in seen:
        assert select.select([fd], [], [], 10)[0], f"waited for {wanted}, saw {seen}"
        more = os.read(fd, 4096)
        assert more, f"ended before {wanted}, after {seen}"
        seen += more
    return seen


def test_megabytes_of_input_reach_rank_0_alone(run_job):
    data = random.Random(1).randbytes(20 << 20)
    assert run_job(3, "cat", input=data, text=False).stdout == data


def test_unread_endless_input_does_no_harm(run_job):
    with open("/dev/zero") as zeros:
        assert run_job(2, "sh", "-c", "sleep 0.2; echo ok", stdin=zeros).stdout == "ok\nok\n"


def test_closed_streams_do_no_harm(run, runner):
    script = '"$0" -n 2 sh -c "cat; echo lost; exit 3" <&- >&- 2>&-'
    assert run("sh", "-c", script, runner, check=False).returncode == 3


def test_output_and_error_stay_apart(run_job):
    result = run_job(2, "sh", "-c", "echo out; echo err >&2")
    assert (result.stdout, result.stderr) == ("out\nout\n", "err\nerr\n")


@pytest.mark.parametrize("length, count", [(70, 5000), (5000, 200), (1 << 20, 3)])
def test_lines_stay_whole(run_job, length, count):
    script = f"""if True:
        import os
        rank = int(os.environ["TAGWIRE_RANK"])
        texts = [(letter * {length} + "\\n").encode() * {count} for letter in ("abcd"[rank], "e")]
        for at in range(0, len(texts[0]), 997):
            os.write(1 + rank % 2, texts[0][at:at + 997])
        os.write(2 - rank % 2, texts[1])
    """
    result = run_job(4, sys.executable, "-c", script, stderr=subprocess.STDOUT)
    lines = Counter((line[0], len(line), len(set(line))) for line in result.stdout.splitlines())
    assert lines == {(letter, length, 1): count * (4 if letter == "e" else 1) for letter in "abcde"}


def test_a_line_written_slowly_stays_whole(run_job):
    script = "printf $TAGWIRE_RANK; sleep 0.3; echo $TAGWIRE_RANK"
    assert sorted(run_job(3, "sh", "-c", script).stdout.split()) == ["00", "11", "22"]


def test_last_lines_without_a_newline_are_not_joined(run_job):
    assert run_job(1, "printf", "end").stdout == "end"
    assert run_job(2, "printf", "end").stdout == "end\nend"


def test_nothing_is_added_to_binary_output(run_job):
    assert run_job(3, "head", "-c", 1_000_000, "/dev/zero").stdout == "\0" * 3_000_000


def test_a_prompt_shows_and_holds_nobody_up_for_long(start, runner):
    script = """case $TAGWIRE_RANK in
        0) printf 'Name? '; read name; echo "hello $name";;
        1) sleep 0.5; echo meanwhile;;
    esac"""
    job = start(runner, "-n", 2, "sh", "-c", script, stdin=subprocess.PIPE)
    seen = read_until(job.stdout.fileno(), b"meanwhile\n")
    assert b"Name? " in seen or read_until(job.stdout.fileno(), b"Name? ")
    assert job.communicate("you\n", 10)[0] == "hello you\n"


def test_head_ends_the_job_quietly(run, runner):
    result = run("bash", "-c", '"$0" -n 3 yes | head -2; echo ${PIPESTATUS[0]}', runner)
    assert (result.stdout, result.stderr) == ("y\ny\n141\n", "")


def test_a_failed_write_fails_the_job(run_job):
    with open("/dev/full", "w") as full:
        result = run_job(2, "echo", "x", stdout=full, check=False)
    assert result.returncode == 1
    assert "No space left" in result.stderr


def test_a_slow_reader_loses_nothing(start, runner):
    job = start(runner, "-n", 4, "seq", 30000)
    time.sleep(1)
    lines = Counter(job.communicate(timeout=20)[0].split())
    assert lines == {str(number): 4 for number in range(1, 30001)}


def test_a_stalled_reader_costs_no_memory_and_blocks_no_signal(start, runner, sanitized):
    job = start(runner, "-n", 4, "sh", "-c", "echo $PPID >&2; exec yes")
    agent = int(job.stderr.readline())
    time.sleep(1)
    for pid in (job.pid, agent):
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
        assert peak < (200_000 if sanitized else 20_000)
        ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15]))
        assert ticks < 0.3 * os.sysconf("SC_CLK_TCK")
    job.terminate()
    assert job.wait(10) == 128 + signal.SIGTERM


def test_a_stalled_reader_does_not_hide_a_failure(start, runner):
    job = start(runner, "-n", 2, "sh", "-c", "[ $TAGWIRE_RANK = 0 ] && exec yes; sleep 0.3; exit 6")
    read_until(job.stderr.fileno(), b"rank 1 exited with status 6")
    job.communicate(timeout=10)
    assert job.returncode == 6


@pytest.fixture
def terminal(start):
    """Starts a command on a new controlling terminal; gives the process and the other side."""
    master, slave = pty.openpty()

    def start_on_terminal(*command):
        streams = {"stdin": slave, "stdout": slave, "stderr": slave}
        own = {"preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
        return start(*command, **streams, **own), master

    yield start_on_terminal
    os.close(master)
    os.close(slave)


def test_a_terminal_can_be_read_and_interrupted(terminal, runner):
    script = """if True:
        import os, time
        if os.environ["TAGWIRE_RANK"] == "0":
            print("hello", input("Name? "))
        time.sleep(100)
    """
    job, keyboard = terminal(runner, "-n", 2, sys.executable, "-c", script)
    read_until(keyboard, b"Name? ")
    os.write(keyboard, b"you\n")
    read_until(keyboard, b"hello you\r\n")
    os.write(keyboard, b"\x03")
    read_until(keyboard, b"ended by signal 2")
    assert job.wait(10) == -signal.SIGINT


def test_a_background_job_is_not_stopped_by_its_terminal(terminal, runner):
    script = '"$0" -n 1 sh -c "sleep 0.3; echo running; head -1" & read go; fg; echo status $?'
    job, keyboard = terminal("bash", "-mc", script, runner)
    read_until(keyboard, b"running")
    os.write(keyboard, b"go\nline\n")
    read_until(keyboard, b"status 0")
