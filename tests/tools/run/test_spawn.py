"""Further jobs that ranks ask for, under tagwire-run and from a program started alone."""

import json
import os
import shutil
import signal
import time
from pathlib import Path

import pytest
from places import BUILD_DIR, LOCAL_SSH, RUNNER

RANK = BUILD_DIR / "tests/tools/run/scripted-rank"
REMOTE = [RUNNER, "--ssh", LOCAL_SSH]
ONE = [RUNNER, "-n", 1]
LAUNCHERS = pytest.mark.parametrize("launcher", [ONE, []], ids=["runner", "alone"])


def part(count, *command, **keys):
    """The steps that add a program to the request."""
    return [f"part={count}", *(f"arg={word}" for word in command)] + [
        f"{key}={value}" for key, value in keys.items()
    ]


def shell(count, script, *steps, **keys):
    """A part whose ranks run a script, and then join."""
    steps = steps or ["join", "finalize"]
    return part(count, "sh", "-c", script + '; exec "$@"', "sh", RANK, *steps, **keys)


def parent(*steps):
    return [RANK, "join", *steps, "finalize"]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def await_end(pids):
    deadline = time.monotonic() + 10
    while left := [pid for pid in pids if is_alive(pid)]:
        assert time.monotonic() < deadline, f"still running: {left}"
        time.sleep(0.01)


@LAUNCHERS
def test_children_are_a_job_of_their_own(run, launcher):
    child = [RANK, "join", "all", "info", "finalize"]
    steps = ["info", *part(1, *child), *part(0, "absent"), *part(2, *child), "value=port", "spawn"]
    output = run(*launcher, *parent(*steps)).stdout
    infos = sorted(map(json.loads, output.splitlines()), key=lambda it: (it["job"], it["rank"]))
    seen = [[it[key] for key in ("job", "rank", "size", "program", "value")] for it in infos]
    assert seen == [[1, 0, 1, 0, ""], *([2, r, 3, p, "port"] for r, p in enumerate([0, 2, 2]))]
    assert len({it["key"] for it in infos}) == 2 and len({it["universe"] for it in infos}) == 1


@pytest.mark.parametrize("host", ["localhost", "a"])
def test_arguments_and_variables_stay_text(run, host, tmp_path):
    words = ["a b", "$(touch x)", "", ":", "'\"", "--", "*"]
    script = 'printf "<%s>" "$@" "$OWN" "$GIVEN"; exec "$0" join finalize'
    steps = part(1, "sh", "-c", script, RANK, *words, env="OWN=`id`; x=y")
    result = run(*REMOTE, "-H", host, "-x", "GIVEN=$1", *parent(*steps, "spawn"), cwd=tmp_path)
    assert result.stdout == "".join(f"<{word}>" for word in [*words, "`id`; x=y", "$1"])
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "name, keys, found, directory",
    [
        ("./tool", {}, "caller", "caller"),
        ("tool", {}, "caller", "caller"),
        ("./tool", {"wdir": "bin"}, "caller", "bin"),
        ("tool", {"wdir": "empty"}, "caller", "empty"),
        ("tool", {"path": "absent:empty:bin"}, "bin", "caller"),
    ],
)
def test_names_count_from_the_callers_directory(run, tmp_path, name, keys, found, directory):
    caller = tmp_path / "caller"
    (caller / "empty").mkdir(parents=True)
    (caller / "bin").mkdir()
    for place in caller, caller / "bin":
        script = f'#!/bin/sh\necho {place.name} "${{PWD##*/}}"; exec {RANK} join finalize'
        (place / "tool").write_text(script)
        (place / "tool").chmod(0o755)
    result = run(*ONE, "env", "-C", caller, *parent(*part(1, name, **keys), "spawn"))
    assert result.stdout.split() == [found, directory]


@pytest.mark.parametrize(
    "steps, complaint",
    [
        (part(2, "no-such-program"), "cannot run 'no-such-program': No such file"),
        (part(1, RANK, wdir="/no/such/place"), "cannot enter '/no/such/place'"),
        (part(1, RANK, hosts="unlisted"), "host unlisted is not among"),
        (part(1, RANK, hosts="refusing"), "on host refusing: refusing: Permission denied"),
        (part(1, RANK, hosts="-oProxy"), "'-oProxy' is not a host name"),
        (part(1, RANK, hostfile="/no/such/file"), "/no/such/file"),
        (part(1, RANK, env="nameless"), "'nameless' is not a variable"),
        (part(70000, RANK), "at most 65536 ranks"),
        (part(1, "true"), "'true' did not start: rank 0 of job 2 exited without joining"),
        (part(2, RANK, "0:raise=9", "join"), "rank 0 of job 2 was killed by signal 9"),
    ],
)
def test_a_failure_to_start_is_the_callers_to_hear(run, steps, complaint):
    again = ["clear", *shell(1, "echo next"), "spawn"]
    result = run(*REMOTE, "-H", "localhost:9,refusing", "-n", 1, *parent(*steps, "spawn", *again))
    failure, after = sorted(result.stdout.replace(" on this host", "").splitlines())
    assert complaint in failure and after == "next" and result.stderr == ""


@LAUNCHERS
def test_a_job_that_fails_to_start_is_ended_while_its_parent_lives(start, launcher, tmp_path):
    wait = f"until [ -e {tmp_path}/up ]; do sleep 0.01; done; exit 3"
    others = shell(1, f"trap '' TERM; sleep 100 & echo $$ $!; touch {tmp_path}/up; wait")
    steps = [*others, *shell(1, wait), "spawn", "flush", "read"]
    job = start(*launcher, *parent(*steps), stdin=-1)
    pids, failure = sorted(job.stdout.readline() for _ in range(2))
    assert "rank 1 of job 2 exited with status 3" in failure
    await_end(pids.split())
    assert job.communicate("\n", timeout=20) == ("", "") and job.returncode == 0


def test_ranks_go_to_free_slots_and_to_the_hosts_that_are_named(run, tmp_path):
    (tmp_path / "hosts").write_text("d\n")
    where = "echo $TAGWIRE_RANK$TW_HOST"
    steps = [*shell(4, where), *shell(2, where, hosts="localhost,c")]
    steps += [*shell(1, where, hostfile="hosts"), "spawn"]
    options = ["-H", "a:2,b:2,c,d", "--fan-out=2", "-n", 1]
    result = run(*REMOTE, *options, *parent(*steps), cwd=tmp_path)
    assert sorted(result.stdout.split()) == "0a 1b 2b 3c 4a 5c 6d".split()


def test_the_runners_own_host_takes_ranks_if_it_is_listed(run):
    steps = [*shell(1, "echo ${TW_HOST:-here}"), "spawn"]
    assert run(*REMOTE, "-H", "a,localhost", "-n", 1, *parent(*steps)).stdout == "here\n"


def test_an_allocated_host_takes_ranks(run, tmp_path):
    (tmp_path / "nodes").write_text("a\nb\n")
    steps = [*shell(1, "echo $TW_HOST"), "spawn"]
    result = run(*REMOTE, "-n", 1, *parent(*steps), env={"PBS_NODEFILE": str(tmp_path / "nodes")})
    assert result.stdout == "b\n"


@LAUNCHERS
def test_children_spawn_at_once_and_outlive_their_parents(run, launcher, tmp_path):
    late = f"system=until [ -e {tmp_path}/over ]; do sleep 0.01; done; sleep 0.1"
    middle = parent(*part(1, *parent(late)), "ask", "ask", "answers")
    command = [*parent(*part(2, *middle), "spawn"), f"system=touch {tmp_path}/over"]
    with open(tmp_path / "log", "a") as log:
        run(*launcher, *command, stdout=log)  # No pipe, whose end would be waited for.
    assert (tmp_path / "log").read_text() == "status 0\n" * 5


def test_output_is_tagged_and_filed_by_job(run, tmp_path):
    steps = ["print=parent\n", *shell(2, "echo child; cat"), "spawn"]
    options = ["--tag-output", "--output-filename", tmp_path]
    lines = run(*ONE, *options, *parent(*steps), input="not theirs\n").stdout.splitlines()
    assert sorted(lines) == ["[1,0]<stdout>:parent", "[2,0]<stdout>:child", "[2,1]<stdout>:child"]
    assert (tmp_path / "2/rank.1/stdout").read_text() == "child\n"


def test_a_child_finds_a_closed_output_closed(start):
    steps = ["print=x\n", "sleep=200", *part(1, RANK, "join", "system=yes", "exit=5"), "spawn"]
    job = start(*ONE, *parent(*steps))
    job.stdout.close()
    assert job.wait(20) in (5, 128 + signal.SIGPIPE)


def test_children_get_the_jobs_preloads(run, sanitized):
    if sanitized:
        pytest.skip("nothing may be preloaded before a sanitizer")
    steps = [*shell(1, "echo $LD_PRELOAD"), "spawn"]
    assert run(*ONE, "--shared-heap", *parent(*steps)).stdout.endswith("libtagwire-malloc.so\n")
    preload = {"LD_PRELOAD": str(BUILD_DIR / "lib/libtagwire-malloc.so")}
    assert run(*parent(*steps), env=preload).stdout.strip() == preload["LD_PRELOAD"]


@pytest.mark.parametrize(
    "steps, status, line",
    [
        (["1:raise=9", "hang"], 137, "rank 1 of job 2 was killed by signal 9"),
        (["1:abort=7", "hang"], 7, "rank 1 of job 2 aborted the job with code 7"),
    ],
)
@LAUNCHERS
def test_a_childs_failure_ends_all_jobs(run, launcher, steps, status, line):
    command = parent(*part(2, RANK, "join", *steps), "spawn", "hang")
    result = run(*launcher, *command, check=False)
    assert result.returncode == (status if launcher else -signal.SIGTERM)
    assert line in result.stderr.splitlines()[-1]


def test_a_childs_late_status_counts(run):
    result = run(*ONE, *parent(*part(1, *parent(), "exit=6"), "spawn"), check=False)
    assert result.returncode == 6 and "rank 0 of job 2 exited with status 6" in result.stderr


@pytest.mark.parametrize("option", [["--keep-going"], ["--with-ft", "ulfm"], ["-with-ft=mpi"]])
def test_with_keep_going_other_jobs_hear_of_a_death(run, option):
    steps = [*part(1, RANK, "join", "info", "raise=9"), "spawn", "death"]
    result = run(*ONE, *option, *parent(*steps))
    died, info = sorted(result.stdout.splitlines())
    assert died == f"died: {json.loads(info)['key']} 0" and "the job goes on" in result.stderr


def test_a_child_hears_of_earlier_deaths(run):
    steps = ["1:raise=9", "enter", "await", *part(1, *parent("death")), "spawn", "enter", "await"]
    assert run(RUNNER, "-n", 2, "--keep-going", *parent(*steps)).stdout.endswith(" 1\n")


def test_with_ft_takes_open_mpis_words(run):
    assert run(*ONE, "--with-ft", "no", RANK, "join", "raise=9", check=False).returncode == 137
    result = run(*ONE, "--with-ft", "maybe", "true", check=False)
    assert result.returncode == 2 and "expected ulfm, mpi or no, not 'maybe'" in result.stderr


def test_the_loss_of_a_childs_host_is_survived_and_the_host_passed_over(run):
    victim = part(1, RANK, "join", "system=kill -9 $TW_LOGIN", "hang")
    steps = [*victim, "spawn", "death", "clear", *shell(1, "echo on $TW_HOST"), "spawn"]
    result = run(*REMOTE, "--keep-going", "-H", "localhost,a,b", "-n", 1, *parent(*steps))
    assert "on b\n" in result.stdout and "lost the agent on host a" in result.stderr


def test_a_timeout_reports_on_every_job(run):
    steps = [*part(2, RANK, "join", "finalize", "hang"), "spawn"]
    result = run(*ONE, "--timeout", 1.5, *parent(*steps), "hang", check=False)
    assert result.returncode == 124 and "each of ranks 0-1 of job 2 has finalized" in result.stderr


@LAUNCHERS
def test_children_crowd_their_parent_while_they_run(run, launcher):
    core = str(max(os.sched_getaffinity(0)))
    alone = json.loads(run("taskset", "-c", core, *ONE, *parent("info")).stdout)
    if alone["crowded"]:
        pytest.skip("another job holds the core")
    command = parent(*part(1, *parent("info", "sleep=200")), "ask", "crowded=yes", "crowded=no")
    assert json.loads(run("taskset", "-c", core, *launcher, *command).stdout)["crowded"]


FAMILY = "sleep 100 & echo $PPID $$ $! $(setsid sh -c 'sleep 100 >&- & echo $!')"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM], ids=["KILL", "TERM"])
@pytest.mark.parametrize("last_steps", [["hang"], ["finalize"]], ids=["running", "exiting"])
@LAUNCHERS
def test_no_child_survives_a_signal(start, launcher, number, last_steps):
    steps = [*shell(1, FAMILY, "join", "hang"), "spawn", "print=~\n", "flush", *last_steps]
    job = start(*launcher, RANK, "join", *steps)
    pids, _ = sorted(job.stdout.readline() for _ in range(2))
    job.send_signal(number)
    job.communicate(timeout=20)
    await_end(pids.split())


@pytest.mark.parametrize("step, status", [("exit=3", 3), ("abort=4", 0)])
def test_a_lone_parent_that_fails_ends_its_children_first(run, tmp_path, step, status):
    steps = [*shell(1, f"({FAMILY}) >{tmp_path}/pids", "join", "hang"), "spawn", step]
    result = run(RANK, "join", *steps, check=False, stdout=None, stderr=None)
    pids = (tmp_path / "pids").read_text().split()
    assert result.returncode == status and not any(map(is_alive, pids))


def test_an_interrupt_that_a_lone_parent_ignores_spares_its_runner(start):
    child = shell(1, "echo child")
    steps = ["ignore=2", *child, "spawn", "sleep=300", "print=ready\n", "flush", "read", "spawn"]
    job = start(*parent(*steps), stdin=-1)
    assert [job.stdout.readline() for _ in range(2)] == ["child\n", "ready\n"]
    os.killpg(job.pid, signal.SIGINT)
    assert job.communicate("\n", timeout=20) == ("child\n", "") and job.returncode == 0


def test_a_lone_parent_names_the_runner_that_its_library_lacks(run, tmp_path):
    (tmp_path / "lib").mkdir()
    shutil.copy(BUILD_DIR / "lib/libtagwire.so.0", tmp_path / "lib")
    command = parent(*shell(1, "echo child"), "spawn")
    result = run(*command, env={"LD_LIBRARY_PATH": "lib"}, cwd=tmp_path, check=False)
    wanted = result.stderr.split("'")[1]
    assert "cannot spawn without" in result.stderr and wanted.endswith("/tagwire-run")
    if not Path(wanted).is_relative_to(tmp_path):  # The library's directory is deeper.
        wanted = tmp_path / "tools/tagwire-run"
    Path(wanted).parent.mkdir()
    shutil.copy(RUNNER, wanted)
    assert run(*command, env={"LD_LIBRARY_PATH": "lib"}, cwd=tmp_path).stdout == "child\n"


def holdings(pid):
    """Open descriptors, mappings, and KiB of private memory."""
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return len(os.listdir(f"/proc/{pid}/fd")), len(maps), int(status["RssAnon"].split()[0])


@pytest.mark.parametrize("count", [50, pytest.param(5000, marks=pytest.mark.large)])
def test_spawns_leak_nothing(start, sanitized, count):
    pause = ["sleep=100", "info", "flush", "read"]
    child = part(2, *parent("print=x\n"))
    job = start(*ONE, *parent(*child, "spawn=10", *pause, f"spawn={count}", *pause), stdin=-1)

    def measure():
        agent = json.loads(next(it for it in job.stdout if it.startswith("{")))["launcher"]
        deadline = time.monotonic() + 10
        while len(Path(f"/proc/{agent}/task/{agent}/children").read_text().split()) > 1:
            assert time.monotonic() < deadline
        time.sleep(0.1)  # For the front end to hear of the last child's end.
        both = holdings(job.pid), holdings(agent)
        print(file=job.stdin, flush=True)
        return both

    for before, after in zip(measure(), measure()):
        print(before, after)
        assert after[0] == before[0]
        assert sanitized or (after[1] <= before[1] + 2 and after[2] <= before[2] + 512)
    assert job.wait(20) == 0
