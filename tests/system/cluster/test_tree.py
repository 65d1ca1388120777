"""The tree of hosts, all of which are this machine behind a stand-in for ssh.

With a fan-out of 2, the hosts a to g make this one:   a - c - g     b - d
                                                         \\ e           \\ f
"""

import contextlib
import os
import signal
import time
from pathlib import Path

import pytest
from daemons import wait_until
from places import BUILD_DIR, LOCAL_SSH, RUNNER
from work import check_growth, most_work

RANK = BUILD_DIR / "tests/tools/run/scripted-rank"
NARROW = [RUNNER, "--ssh", LOCAL_SSH, "--fan-out", 2]
TREE = [*NARROW, "-H", "a,b,c,d,e,f,g"]
PARENTS = ["sh", "-c", "echo $TAGWIRE_RANK $TW_FROM"]


def by_rank(lines):
    return [line.split()[1] for line in sorted(lines)]


def is_marked(process, mark):
    return f"TMPDIR={mark}\0".encode() in (process / "environ").read_bytes()


def await_no_process(mark):
    def left():
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if is_marked(process, mark):
                    return True
        return False

    wait_until(lambda: not left(), "The end of the job's processes")


@pytest.fixture
def started(start, tmp_path):
    """Starts a script on each host, and gives the job and its relays. None may be left over."""

    def start_job(script, *options, **popen_options):
        command = [*TREE, *options, "sh", "-c", script.format(ready="echo $TW_HOST $TW_LOGIN")]
        job = start(*command, env={"TMPDIR": str(tmp_path)}, **popen_options)
        lines = [job.stdout.readline().split() for _ in range(7)]
        return job, {host[-1]: int(relay) for host, relay in lines}

    yield start_job
    await_no_process(tmp_path)


def test_hosts_start_each_other(run):
    assert by_rank(run(*TREE, *PARENTS).stdout.splitlines()) == "here here a b a b c".split()


def test_the_front_end_starts_those_that_other_hosts_cannot(run):
    result = run(*NARROW, "-H", "a,b,guarded1,d,guarded2,f,g", *PARENTS)
    assert by_rank(result.stdout.splitlines()) == "here here here b here b guarded1".split()


@pytest.mark.parametrize("options", [[], ["--keep-going"]])
def test_a_host_that_nobody_reaches_is_named(run, options):
    result = run(*NARROW, *options, "-H", "a,b,refusing,d,e,f,g", "sleep", 100, check=False)
    assert result.returncode == 1 and "on host refusing: refusing: Permission" in result.stderr


def test_hosts_are_surveyed_along_the_tree(run):
    result = run(*TREE, "--map-by", "ppr:1:socket", "sh", "-c", "echo $TW_HOST")
    assert set(result.stdout.split()) == set("abcdefg")


def test_input_and_output_cross_the_tree_whole(run):
    data = bytes(range(256)) * 8192
    assert run(*TREE, "--stdin", 6, "cat", input=data, text=False).stdout == data


def test_signals_reach_the_leaves_and_a_stop_is_no_silence(started):
    script = "trap 'echo got; exit 0' USR1; {ready}; while :; do sleep 1; done"
    job, _ = started(script, "--host-timeout", 2)
    job.send_signal(signal.SIGTSTP)
    time.sleep(3.3)
    job.send_signal(signal.SIGCONT)
    job.send_signal(signal.SIGUSR1)
    assert job.communicate(timeout=20)[0] == "got\n" * 7 and job.returncode == 0


def test_a_death_at_a_leaf_ends_the_job(run):
    result = run(*TREE, RANK, "join", "all", "6:raise=9", "hang", check=False)
    assert result.returncode == 137 and "rank 6 on g was killed by signal 9" in result.stderr


def test_a_deadlock_is_reported_from_the_leaves(run):
    hangs = BUILD_DIR / "tests/system/failures/hangs"
    result = run(*TREE, "--deadlock-after", 0.1, hangs, "sends", check=False)
    assert result.returncode == 1 and "they wait in a cycle" in result.stderr


def test_the_loss_of_an_inner_host_ends_the_job(started):
    job, relays = started("{ready}; sleep 100")
    os.kill(relays["c"], signal.SIGKILL)
    assert "lost the agent on host c" in job.communicate(timeout=20)[1] and job.returncode == 1


def test_nothing_survives_the_front_end(started):
    job, _ = started("{ready}; sleep 100")
    job.kill()


@pytest.mark.large
def test_orphans_that_nobody_adopts_end_by_themselves(started):
    job, _ = started("{ready}; sleep 100", "--keep-going")
    job.kill()


@pytest.mark.parametrize("victims", ["a", "c", "ac", "ab"])
def test_no_byte_is_lost_or_repeated_with_an_inner_host(started, victims, tmp_path):
    """The victims are stopped first, so that they take frames in both directions with them."""
    script = f"{{ready}}; head -n 1 >/dev/null; cd {tmp_path}; touch $TW_HOST; "
    script += "until [ -e stopped ]; do sleep 0.02; done; seq 500; touch $TW_HOST.said; cat"
    job, relays = started(script, "--keep-going", "--stdin=all", "--tag-output", stdin=-1)
    print(file=job.stdin, flush=True)
    wait_until(lambda: len(list(tmp_path.iterdir())) == 7, "The first line")
    for host in victims:
        os.kill(relays[host], signal.SIGSTOP)
    (tmp_path / "stopped").touch()
    print(*range(501, 1001), sep="\n", file=job.stdin, flush=True)
    wait_until(lambda: len(list(tmp_path.glob("*.said"))) == 7, "The ranks' output")
    for host in victims:
        os.kill(relays[host], signal.SIGKILL)
    output, errors = job.communicate("1001\n", timeout=30)

    assert job.returncode == 0 and errors.count("the job goes on") == len(victims), errors
    for rank, host in enumerate("abcdefg"):
        tag = f"[1,{rank}]<stdout>:"
        lines = [int(line[len(tag):]) for line in output.splitlines() if line.startswith(tag)]
        assert host in victims or lines == list(range(1, 1002))


@pytest.mark.parametrize("victim", ["$TW_LOGIN", "$(ps -o ppid= $PPID)"], ids=["relay", "agent"])
def test_barriers_go_on_without_an_inner_host(run, victim):
    steps = ["join", f"0:system=kill -9 {victim}", "0:hang", "publish=7", "enter", "await"]
    result = run(*TREE, "--keep-going", RANK, *steps, "lookup=6", "print=x\n", "finalize")
    assert result.stdout.count("x\n") == 6 and "lost the agent on host a" in result.stderr


def test_no_work_grows_faster_than_the_job(start, tmp_path):
    def work(hosts):
        mark = tmp_path / str(hosts)
        names = ",".join(f"h{i}" for i in range(hosts))
        steps = ["size=20000", "join", "all", "finalize", "print=x\n", "hang"]
        job = start(*NARROW, "-H", names, RANK, *steps, env={"TMPDIR": str(mark)})
        assert [job.stdout.readline() for _ in range(hosts)] == ["x\n"] * hosts
        counts = most_work(RUNNER, job.pid, lambda process: is_marked(process, mark))
        job.terminate()
        job.wait(30)
        return counts

    check_growth(work(6), work(30), factor=5)
