"""Spawning, ports and names. A port listens on no network here, except between namespaces."""

import pytest
from places import BUILD_DIR, RUNNER

TESTS = "tests/mpi/processes/processes-tests"


def case(name):
    return [BUILD_DIR / TESTS, f"--gtest_filter={name}"]


@pytest.fixture
def settings(tmp_path):
    return {"TAGWIRE_DEVICES": "lo", "TAGWIRE_NAME_DIRECTORY": str(tmp_path / "names")}


def passed(job):
    """How many processes have passed their case. None has failed."""
    assert "FAILED" not in job.stdout, job.stdout + job.stderr
    return job.stdout.count("[  PASSED  ] 1 test.")


@pytest.mark.gtest(TESTS, filter="Ports.*:Names.*")
def test_in_one_job(gtest_case, settings, tmp_path):
    gtest_case.run(ranks=2, env=settings)
    assert list(tmp_path.glob("names/*")) == []


@pytest.mark.parametrize("transport", ["shm", "udp"])
@pytest.mark.gtest(TESTS, filter="Spawn*:AcrossJobs.*")
def test_spawning(gtest_case, run_job, settings, transport, tmp_path):
    settings |= {"TAGWIRE_TRANSPORTS": transport, "TAGWIRE_QUEUES": "2"}
    assert passed(run_job(2, *case(gtest_case.name), env=settings, cwd=tmp_path)) > 2


def test_a_program_that_was_started_alone_spawns(run, settings):
    assert passed(run(*case("Spawn.NoTwo*"), env=settings)) == 3


def test_a_death_in_another_job(run_job, settings):
    job = run_job(2, "--keep-going", *case("Survival.*"), env=settings, check=False)
    assert passed(job) == 4


@pytest.mark.parametrize("spawns", [20, pytest.param(1000, marks=pytest.mark.large)])
@pytest.mark.parametrize("transport", ["shm", "udp"])
def test_spawns_leak_nothing(run_job, settings, transport, spawns):
    settings |= {"TAGWIRE_TRANSPORTS": transport, "TW_SPAWNS": str(spawns)}
    assert passed(run_job(2, *case("Endurance.*"), env=settings, timeout=600)) == 2 + 6 + spawns


def start_server(start, *launcher, env):
    """It serves two clients. Gives the process, and its port's name."""
    server = start(*launcher, *case("Separate.Server"), env=env)
    lines = (line.split() for line in server.stdout)
    return server, next(words[1] for words in lines if words[:1] == ["serving"])


def refusal(run, *launcher, env):
    return run(*launcher, *case("Separate.Client"), env=env, check=False).stdout


@pytest.mark.parametrize("transport", ["shm", "udp"])
def test_separate_jobs_meet_through_a_name(start, run, run_job, settings, transport):
    settings["TAGWIRE_TRANSPORTS"] = transport
    server, _ = start_server(start, RUNNER, "-n", 2, env=settings)
    assert passed(run_job(3, *case("Separate.Client"), env=settings)) == 3
    assert passed(run(*case("Separate.Client"), env=settings)) == 1
    assert server.wait(timeout=60) == 0


def test_a_name_and_a_port_end_with_their_process(start, run, settings, tmp_path):
    server, port = start_server(start, env=settings)
    assert "published already" in run(*case("Separate.Server"), env=settings, check=False).stdout
    server.kill()
    server.wait()
    assert "nobody has published it" in refusal(run, env=settings)
    assert "its process has ended" in refusal(run, env=settings | {"TW_PORT": port})
    assert start_server(start, env=settings)[1] != port


def test_names_are_private(start, run, settings, tmp_path):
    del settings["TAGWIRE_NAME_DIRECTORY"]
    settings["HOME"] = str(tmp_path)
    start_server(start, env=settings)
    directory = tmp_path / ".tagwire-names"
    assert [path.stat().st_mode & 0o777 for path in (directory, *directory.iterdir())] == [
        0o700,
        0o600,
    ]
    directory.chmod(0o777)
    assert "only this user can write" in refusal(run, env=settings)


@pytest.mark.system
@pytest.mark.parametrize("ipv6", [False, True])
def test_jobs_on_two_hosts_meet(network, start, run, settings, ipv6):
    del settings["TAGWIRE_DEVICES"]
    settings["TAGWIRE_UDP_PORTS"] = "7000-7009"
    hosts = network(2, ipv6=ipv6)
    server, port = start_server(start, *hosts[0].prefix, RUNNER, "-n", 2, env=settings)
    assert f",7000,{hosts[0].address}," in port
    assert passed(hosts[1].run(RUNNER, "-n", 2, *case("Separate.Client"), env=settings)) == 2
    assert passed(hosts.run_job(*case("Separate.Client"), ranks=3, env=settings)) == 3
    assert server.wait(timeout=60) == 0
    stale = settings | {"TW_PORT": port}
    assert "Connection refused" in refusal(run, *hosts[1].prefix, env=stale)
    start_server(start, *hosts[0].prefix, env=settings)
    assert "not this port" in refusal(run, *hosts[1].prefix, env=stale)
