"""srun, Open MPI's mpirun and tagwire-run on a real Slurm: a login host and three nodes."""

import contextlib
import functools
import os
import re
import shlex
import signal
from pathlib import Path

import pytest
from daemons import start_slurm, wait_until
from places import BUILD_DIR, MPICH_PRELOADS, RUNNER

COMPARISON = [BUILD_DIR / "tests/mpi/comparison/comparison", "--quick"]
HANGS = BUILD_DIR / "tests/system/failures/hangs"
LAUNCHED = BUILD_DIR / "tests/system/cluster/launched"
EXPLAIN = {"TAGWIRE_EXPLAIN": "1"}
SRUN = ["srun", "--mpi=pmix"]
MPIRUN = ["mpirun.openmpi", "--allow-run-as-root", "--bind-to", "none"]
SALLOC = ["salloc", "--quiet"]
TWO_COMPONENTS = ["-N1", "-n2", ":", "-N2", "-n3"]
WHERE = ["sh", "-c", "echo $TAGWIRE_RANK $(uname -n)"]

pytestmark = pytest.mark.system


@pytest.fixture
def nodes(network):
    return network(3)


@pytest.fixture
def there(run, start, nodes, tmp_path):
    """The words that run a command on the login host. Each node has two processors."""
    return [*start_slurm(run, start, nodes, tmp_path, cpus=2), "ASAN_OPTIONS=detect_leaks=0"]


@pytest.fixture
def login(run, there):
    return functools.partial(run, *there)


@pytest.fixture
def batch(login, tmp_path):
    """Gives the output of a job script."""

    def submit(options, script):
        (tmp_path / "script").write_text(f"#!/bin/sh -e\n{script}\n")
        done = login("sbatch", "--wait", "-o", tmp_path / "out", *options, tmp_path / "script",
                     check=False)
        output = (tmp_path / "out").read_text()
        assert done.returncode == 0, output
        return output

    return submit


def line(*words):
    return shlex.join(map(str, words))


def places(output):
    return " ".join(text.split()[1] for text in sorted(output.splitlines()))


def described(firsts, programs=None):
    """What `launched` prints, given the first rank on each rank's node."""
    pairs = enumerate(zip(programs or [0] * len(firsts), firsts))
    return [f"{i}/{len(firsts)} program {number} beside {first}" for i, (number, first) in pairs]


def test_the_shared_heap_under_srun(login, sanitized):
    if sanitized:
        pytest.skip("the sanitizer keeps malloc to itself")
    preload = ["env", f"LD_PRELOAD={BUILD_DIR}/lib/libtagwire-malloc.so"]
    exchange = [BUILD_DIR / "tests/runtime/memory/malloc-tests", "--gtest_filter=Ranks.*"]
    settings = {"TAGWIRE_STATS": "1", "TAGWIRE_RENDEZVOUS": "read"}
    result = login(*SRUN, "-N1", "-n2", *preload, *exchange, env=settings)
    assert len(re.findall(r"shm_mapped_copies\W+[1-9]", result.stderr)) == 2


def test_a_program_built_with_mpich_under_srun(login, mpich_solver):
    result = login(*SRUN, "-N2", "-n3", "env", f"LD_PRELOAD={MPICH_PRELOADS}", mpich_solver)
    assert result.stdout.count(" 0 wrong points") == 1


def test_srun_on_one_node(login, run_job):
    result = login(*SRUN, "-N1", "--overcommit", "-n3", *COMPARISON, env=EXPLAIN)
    assert result.stdout == run_job(3, *COMPARISON).stdout
    assert "rank 0 reaches rank 2 by shm" in result.stderr

    bound = 'c() { grep Cpus_allowed_list /proc/$1/status; }; "$@" & sleep 0.7; c $$; c $!; wait'
    lines = login(*SRUN, "-N1", "-l", "--cpu-bind=threads", "-n2", "sh", "-c", bound,
                  "sh", HANGS, "computes").stdout.splitlines()
    assert len({text for text in lines if "Cpus" in text}) == 2, "a rank has changed its binding"

    foreign = login("srun", "-n2", *COMPARISON, check=False)
    assert foreign.returncode != 0 and "use srun --mpi=pmix" in foreign.stderr


def test_pmix_on_several_nodes(login, run_job):
    expected = run_job(4, *COMPARISON).stdout
    for launcher in [*SRUN, "-N2", "-n4"], [*SALLOC, "-N2", "-n4", *MPIRUN]:
        result = login(*launcher, *COMPARISON, env=EXPLAIN)
        assert result.stdout == expected
        assert "rank 0 reaches rank 1 by shm" in result.stderr
        assert "rank 0 reaches rank 2 by udp" in result.stderr


def test_pmix_tells_each_rank_its_node_and_program(login):
    def lines(*command):
        return sorted(login(*command, LAUNCHED).stdout.splitlines())

    assert lines(*SRUN, "-N3", "-n6", "-mcyclic") == described([0, 1, 2, 0, 1, 2])
    assert lines(*SRUN, "-N3", "-n3") == described([0, 1, 2])
    two_programs = [*SALLOC, "-N3", "-n6", *MPIRUN, "-n", 3, LAUNCHED, ":", "-n", 2]
    assert lines(*two_programs) == described([0, 0, 2, 2, 4], programs=[0, 0, 0, 1, 1])


def test_no_rank_asks_pmix_about_each_other_rank(login):
    def most_gets(*launcher):
        output = login(*launcher, LAUNCHED, "costs").stdout
        return max(int(text.split()[0]) for text in output.splitlines())

    few = most_gets(*SRUN, "-N3", "-n3")
    assert 0 < most_gets(*SRUN, "-N3", "--overcommit", "-n18") <= few
    assert most_gets(*SALLOC, "-N3", "-n6", *MPIRUN) <= few


def test_pmix_tells_each_rank_of_a_heterogeneous_step_its_node(start, there, tmp_path):
    """The ranks say how they end, since srun itself may never end after such a step.

    Before Slurm 24.11, each component has a thread in srun that stops the PMIx plugin's one abort
    thread. If two join that thread at once, one of them waits for ever, whatever the program was.
    """
    rank = ["sh", "-c", '"$0"; echo ended with $?', LAUNCHED]
    with open(tmp_path / "out", "w") as out:
        start(*there, *SRUN, "-N1", "-n2", *rank, ":", "-N2", "-n2", *rank, stdout=out, stderr=None)

    def lines():
        return sorted((tmp_path / "out").read_text().splitlines())

    wait_until(lambda: sum(text.startswith("ended") for text in lines()) == 4, "The ranks' end")
    assert lines() == described([0, 0, 2, 3]) + ["ended with 0"] * 4


def test_an_abort_and_a_child_under_srun(login):
    for code, status in (256, 1), (42, 42):
        result = login(*SRUN, "-N2", LAUNCHED, "abort", code, check=False)
        assert result.returncode == status
        assert f"rank 1 aborted the job with code {code}" in result.stderr
    result = login(*SRUN, "-N2", LAUNCHED, "run", line(LAUNCHED))
    assert sorted(result.stdout.splitlines()) == described([0]) * 4 + described([0, 1])


def test_the_runner_in_an_allocation(login, run_job):
    inside = [*SALLOC, "-N2", "-n3", RUNNER]
    assert login(*inside, *COMPARISON).stdout == run_job(3, *COMPARISON).stdout
    assert places(login(*inside, *WHERE).stdout) == "node0 node0 node1"
    data = bytes(range(256)) * 1024
    assert login(*inside, "-n", 1, "cat", input=data, text=False).stdout == data

    in_step = login(*SALLOC, "-N2", "srun", "-N1", "-n1", "-wnode1", RUNNER, "-n", 2, *WHERE)
    assert places(in_step.stdout) == "node1 node1"


def test_a_job_is_one_step_unless_a_firewall_is_in_the_way(login, nodes):
    def steps():
        say = ["sh", "-c", "echo $TAGWIRE_RANK $SLURM_STEP_ID"]
        return places(login(*SALLOC, "-N3", RUNNER, "--fan-out", 2, *say).stdout)

    assert steps() == "0 0 0"
    not_slurmds = "tcp flags == syn tcp dport != 6818 reject with tcp reset"
    nodes[2].filter(f"ip saddr {nodes[0].address} counter {not_slurmds}")
    assert steps() == "0 0 0" and nodes[2].rule_counts()[0] > 0
    nodes[2].filter(not_slurmds)
    assert steps() == "0 0 1"


def test_the_others_outlive_an_inner_node_and_ignore_a_stranger(run, start, there, nodes):
    script = "echo ready; [ $TAGWIRE_RANK = 0 ] && sleep 100; cat"
    options = ["--fan-out", 2, "--keep-going", "--stdin", 2]
    job = start(*there, *SALLOC, "-N3", RUNNER, *options, "sh", "-c", script, stdin=-1)
    assert [job.stdout.readline() for _ in range(3)] == ["ready\n"] * 3

    listeners = nodes[2].run("ss", "-ltnp").stdout
    [port] = re.findall(rf'{nodes[2].address}:(\d+).*"tagwire-run"', listeners)
    knock = f"exec 3<>/dev/tcp/{nodes[2].address}/{port}; echo call 0000000000000000 >&3"
    assert nodes[1].run("bash", "-c", f"{knock}; timeout 0.2 cat <&3; true").stdout == ""

    for pid in run("ip", "netns", "pids", nodes[0].name).stdout.split():
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text() == "tagwire-run\n":
                os.kill(int(pid), signal.SIGKILL)
    output, errors = job.communicate("still here\n", timeout=30)
    assert (job.returncode, output) == (0, "still here\n"), errors
    assert re.search("lost the agent on host node0.*; the job goes on", errors)


def test_the_runner_in_a_heterogeneous_allocation(login, batch):
    everywhere = "node0 node0 node1 node1 node2"
    assert places(login(*SALLOC, *TWO_COMPONENTS, RUNNER, *WHERE).stdout) == everywhere
    # The script's variables give the first component's memory as if it were the job's.
    unlike = ["--mem-per-cpu=300", *TWO_COMPONENTS, "--mem=100"]
    assert places(batch(unlike, line(RUNNER, *WHERE))) == everywhere
    result = login(*SALLOC, *TWO_COMPONENTS, RUNNER, LAUNCHED)
    assert sorted(result.stdout.splitlines()) == described([0, 0, 2, 2, 4])


def test_named_hosts_in_an_allocation(login, batch):
    hosts = ["-H", "localhost:2,node1.cluster.test,node0"]
    assert places(batch(["-N2"], line(RUNNER, *hosts, *WHERE))) == "node0 node0 node1 node0"
    assert places(login(*SALLOC, "-N2", RUNNER, *hosts, *WHERE).stdout) == "login login node1 node0"
    outside = login(*SALLOC, "-N2", RUNNER, "-H", "node2", "true", check=False)
    assert outside.returncode == 1 and "cannot start an agent on host node2" in outside.stderr


def test_the_scripts_variables_reach_the_ranks_despite_export_none(batch):
    command = line(RUNNER, "sh", "-c", 'echo "$CHOSEN"')
    script = f"export CHOSEN='a, b'\n{command}\nSRUN_EXPORT_ENV=NONE {command}"
    assert batch(["--export=NONE", "-N2"], script) == "a, b\n" * 4


def test_variables_that_are_meant_for_srun_do_not_upset_the_runner(login, tmp_path):
    settings = [
        f"SLURM_STDOUTMODE={tmp_path}/stray",
        f"SLURM_STDERRMODE={tmp_path}/stray",
        "SLURM_STDINMODE=none",
        "SLURM_LABELIO=1",
        "SLURM_DEBUG=1",
        "SLURM_DISTRIBUTION=arbitrary",
        "SLURM_EXACT=1",
        "SLURM_UNBUFFEREDIO=1",
        "SLURM_EXCLUSIVE=",
        "SLURM_NTASKS_PER_NODE=2",
        "SLURM_CPUS_PER_TASK=1",
        "SRUN_CPUS_PER_TASK=1",
    ]
    processors = min(2, len(os.sched_getaffinity(0)))
    for setting in settings:
        name, value = setting.split("=")
        script = f"[ $TAGWIRE_RANK = 1 ] && exit; cat; nproc; printenv {name}"
        job = [RUNNER, "-N", 1, "--bind-to", "none", "sh", "-c", script]
        result = login(*SALLOC, "-N2", "-n4", "env", setting, *job, input="in\n", timeout=20)
        assert result.stdout == f"in\n{processors}\n{value}\n", setting
    assert not (tmp_path / "stray").exists()
