"""tagwire-run on hosts made of network namespaces, most with a real sshd."""

import os
import re
import time
from pathlib import Path

import pytest
from daemons import start_sshd
from places import BUILD_DIR, LOCAL_SSH, RUNNER
from work import check_growth, most_work

COMPARISON = [BUILD_DIR / "tests/mpi/comparison/comparison", "--quick"]
BENCH = BUILD_DIR / "benchmarks/tagwire-bench"
HANGS = BUILD_DIR / "tests/system/failures/hangs"
EXPLAIN = {"TAGWIRE_EXPLAIN": "1", "ASAN_OPTIONS": "detect_leaks=0"}

system = pytest.mark.system


@pytest.fixture
def cluster(run, start, network, tmp_path):
    """Three hosts, and the words that start the runner on a fourth."""
    hosts = network(3)
    return hosts, [*hosts.switch.prefix, RUNNER, "--ssh", start_sshd(run, start, hosts, tmp_path)]


@system
def test_over_ssh(run, run_job, cluster):
    _, runner = cluster
    names = run(*runner, "-H", "node0,node1,node2", "uname", "-n").stdout.split()
    assert sorted(names) == ["node0", "node1", "node2"]
    result = run(*runner, "-H", "node0:2,node1,node2", "--bind-to=none", *COMPARISON, env=EXPLAIN)
    assert result.stdout == run_job(4, *COMPARISON).stdout
    assert "rank 0 reaches rank 1 by shm" in result.stderr
    assert "rank 0 reaches rank 2 by udp" in result.stderr

    for host, complaint in ("absent", "port 22"), ("locked", "Permission denied"):
        result = run(*runner, "-H", f"node0,{host}", "sleep", 100, check=False, timeout=20)
        assert re.search(f"cannot start an agent on host {host}: .*{complaint}", result.stderr)


@system
def test_a_cut_cable_ends_both_sides(run, start, cluster):
    hosts, runner = cluster
    job = start(*runner, "-H", "node0,node1", "--host-timeout", 2, HANGS, "computes-for-ever")
    assert [job.stdout.readline() for _ in range(2)] == ["ready\n"] * 2
    hosts.cut(1)
    assert "host node1 has not answered" in job.communicate(timeout=20)[1] and job.returncode == 1

    def names_on(host):
        pids = run("ip", "netns", "pids", host.name).stdout.split()
        return run("ps", "-o", "comm=", *pids).stdout

    deadline = time.monotonic() + 20
    while left := re.findall("hangs|tagwire-agent", names_on(hosts[0]) + names_on(hosts[1])):
        assert time.monotonic() < deadline, left
        time.sleep(0.1)


@system
@pytest.mark.parametrize("walled", [False, True], ids=["open", "walled"])
def test_the_hosts_below_a_cut_cable_go_on(start, cluster, walled):
    """node2 is below node0, unless it takes logins from the runner's host alone."""
    hosts, runner = cluster
    if walled:
        hosts[2].filter("ip saddr != 10.77.0.254 tcp dport 22 reject with tcp reset")
    options = ["--fan-out", 2, "--keep-going", "--host-timeout", 2, "--stdin", 2]
    script = "echo $TAGWIRE_RANK ${SSH_CLIENT%% *}; [ $TAGWIRE_RANK = 0 ] && sleep 100; cat"
    job = start(*runner, "-H", "node0,node1,node2", *options, "sh", "-c", script, stdin=-1)
    clients = dict(job.stdout.readline().split() for _ in range(3))
    assert clients["2"] == ("10.77.0.254" if walled else hosts[0].address)
    hosts.cut(0)
    output, errors = job.communicate("still here\n", timeout=30)
    assert (job.returncode, output) == (0, "still here\n")
    assert "host node0 has not answered for 2 s (see --host-timeout); the job goes on" in errors


@system
@pytest.mark.large
def test_128_hosts_over_ssh(run, start, network, tmp_path):
    """Prints the figures of docs/performance.md."""
    hosts = network(128)
    hosts.know_neighbours()
    runner = [*hosts.switch.prefix, RUNNER, "--ssh", start_sshd(run, start, hosts, tmp_path)]
    spaces = {os.stat(f"/run/netns/{host.name}").st_ino for host in [*hosts, hosts.switch]}
    script = '"$0" halo=1K --validate --seconds 0.001 >/dev/null && echo done && exec sleep 1000'

    def work(count, fan_out):
        names = ",".join(f"node{i}:2" for i in range(count))
        options = ["-H", names, "--fan-out", fan_out, "--host-timeout", 300, "--timeout", 900]
        job = start(*runner, *options, "--deadlock-after", 900, "sh", "-c", script, BENCH)
        assert [job.stdout.readline() for _ in range(2 * count)] == ["done\n"] * (2 * count)
        counts = most_work(RUNNER, job.pid, lambda it: (it / "ns/net").stat().st_ino in spaces)
        job.terminate()
        job.wait(60)
        print(f"{count} hosts, fan-out {fan_out}: {counts}")
        return counts

    check_growth(work(32, fan_out=4), work(128, fan_out=4), factor=4)
    assert work(128, fan_out=32)["front end"]["children"] == 32
    few, many = (work(count, fan_out=128)["front end"]["bytes"] for count in (32, 128))
    assert many > 8 * few, "the counts miss what a flat job costs"


@system
def test_64_ranks_on_16_hosts(start, network):
    hosts = network(16)
    settings = {"TW_NAMESPACES": hosts[0].name.removesuffix("0")}
    # Each rank stays for a second, so that the runner can be measured.
    script = '"$0" halo=1K --validate --seconds 0.001 >/dev/null && echo done && sleep 1'

    def peak_kib(count):
        names = ",".join(f"{i}:4" for i in range(count))
        options = ["--ssh", LOCAL_SSH, "-H", names, "--timeout", 120]
        job = start(RUNNER, *options, "sh", "-c", script, BENCH, env=settings)
        assert [job.stdout.readline() for _ in range(4 * count)] == ["done\n"] * (4 * count)
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{job.pid}/status").read_text())[1]
        assert job.wait(30) == 0
        return int(peak)

    assert peak_kib(16) - peak_kib(2) < 56 * 32
