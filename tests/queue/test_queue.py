"""The native API on real processes: the conformance suite, the one-node promises and the C API."""

import re

import pytest

PROMISES = "tests/queue/promises"
BAD_SETTING = 6

SETTINGS = {
    "default": {},
    "read": {"TAGWIRE_RENDEZVOUS": "read"},
    "tid": {"TAGWIRE_RENDEZVOUS": "tid"},
    "one-slot": {
        "TAGWIRE_RENDEZVOUS": "tid",
        "TAGWIRE_TID_SLOTS": "1",
        "TAGWIRE_TID_WINDOW": "128K",
    },
    "small-budget": {"TAGWIRE_UNEXPECTED_BUDGET": "64K"},
    "low-eager-limit": {"TAGWIRE_EAGER_LIMIT": "1K"},
    "inbox-only": {"TAGWIRE_SHM_RINGS": "0", "TAGWIRE_TRANSPORTS": "shm"},
}


@pytest.fixture
def conformance(build_dir):
    return build_dir / "tests/queue/conformance"


@pytest.fixture
def c_api(build_dir):
    return build_dir / "tests/queue/c-api"


def assert_all_passed(result, ranks):
    assert len(re.findall(r"\[  PASSED  \] [1-9]", result.stdout)) == ranks, result.stdout
    assert "SKIPPED" not in result.stdout


@pytest.mark.parametrize(
    "ranks, setting", [(2, "default"), (2, "tid"), *((3, name) for name in SETTINGS)]
)
def test_conformance(run_job, conformance, ranks, setting):
    command = [conformance, "--gtest_filter=-Threads.*"]
    assert_all_passed(run_job(ranks, *command, env=SETTINGS[setting], timeout=180), ranks)


@pytest.mark.parametrize("ranks, setting", [(2, "default"), (3, "one-slot")])
def test_conformance_in_thread_safe_mode(run_job, conformance, ranks, setting):
    command = [conformance, "--thread-safe", "--scale-down=2"]
    assert_all_passed(run_job(ranks, *command, env=SETTINGS[setting], timeout=180), ranks)


@pytest.mark.system
def test_conformance_with_a_tiny_dev_shm(run, runner, conformance):
    mount = 'mount -t tmpfs -o size=1m tmpfs /dev/shm && "$@" && test -z "$(ls -A /dev/shm)"'
    job = [runner, "-n", 3, conformance, "--thread-safe"]
    assert_all_passed(run("unshare", "--mount", "sh", "-c", mount, "sh", *job, timeout=180), 3)


@pytest.mark.gtest(PROMISES, filter="Job*")
def test_promise(gtest_case):
    gtest_case.run(ranks=2)


@pytest.mark.gtest(PROMISES, filter="Budget.*")
def test_budget(gtest_case, sanitized):
    if sanitized:
        pytest.skip("sanitizers multiply the use of memory and CPU")
    gtest_case.run(ranks=2)


@pytest.mark.parametrize("setting", ["default", "inbox-only"])
@pytest.mark.gtest(PROMISES, filter="Crowd.*")
def test_24_ranks(gtest_case, setting):
    gtest_case.run(ranks=24, env=SETTINGS[setting])


@pytest.mark.parametrize(
    "ranks, settings",
    [
        (64, {}),
        (64, {"TAGWIRE_TRANSPORTS": "udp", "TAGWIRE_DEVICES": "lo"}),
        pytest.param(256, {}, marks=pytest.mark.large),
    ],
    ids=["shm", "udp", "256"],
)
def test_a_full_node(run_job, build_dir, sanitized, ranks, settings):
    if sanitized:
        pytest.skip("sanitizers multiply the use of memory")
    command = [build_dir / PROMISES, "--gtest_filter=FullNode.*"]
    limited = ["sh", "-c", 'ulimit -n 40 && exec "$@"', "sh", *command]
    assert_all_passed(run_job(ranks, *limited, env=settings, timeout=180), ranks)


@pytest.mark.gtest(PROMISES, filter="Outsider.*")
def test_a_peer_from_outside_the_job(gtest_case):
    gtest_case.run(ranks=3)


@pytest.mark.parametrize("setting", ["read", "tid"])
@pytest.mark.gtest(PROMISES, filter="Protocols.*")
def test_protocol_choice(gtest_case, setting):
    gtest_case.run(ranks=2, env=SETTINGS[setting])


@pytest.mark.large
@pytest.mark.parametrize("setting", ["default", "tid"])
@pytest.mark.gtest(PROMISES, filter="Huge.*")
def test_huge_message(gtest_case, setting):
    gtest_case.run(ranks=2, env=SETTINGS[setting], timeout=300)


@pytest.mark.parametrize("setting", ["default", "tid"])
@pytest.mark.gtest(PROMISES, filter="ByAddress.*")
def test_without_a_launcher(gtest_case, setting):
    # A queue that is gone looks like one on another node, which gets this long to answer.
    gtest_case.run(env=SETTINGS[setting] | {"TAGWIRE_CONNECT_TIMEOUT": "2"})


@pytest.mark.system
@pytest.mark.gtest(PROMISES, filter="PidNamespaces.*")
def test_across_pid_namespaces(gtest_case):
    gtest_case.run()


def test_c_api_in_a_job(run_job, c_api):
    lines = run_job(3, c_api).stdout.splitlines()
    assert sorted(lines) == [f"rank {rank} passed" for rank in range(3)]


def test_c_api_in_a_job_of_one(run, c_api):
    result = run(c_api)
    assert (result.stdout, result.stderr) == ("rank 0 passed\n", "")


def test_stats_are_printed_once_by_each_rank(run_job, c_api):
    lines = sorted(run_job(2, c_api, env={"TAGWIRE_STATS": "1"}).stderr.splitlines())
    busy = [line for line in lines if re.search(r" injected=[1-9]", line)]
    # The others are of queues that each process makes outside the job.
    assert [line.split()[2] for line in busy] == ["0:", "1:"]
    assert all(" retransmissions=0 " in line for line in busy)


def test_c_api_abort(run_job, c_api):
    result = run_job(2, c_api, "out of coffee", check=False)
    assert result.returncode == 42
    assert "out of coffee" in result.stderr


@pytest.mark.parametrize(
    "name, value",
    [
        ("TAGWIRE_TRANSPORTS", "pigeon"),
        ("TAGWIRE_RENDEZVOUS", "push"),
        ("TAGWIRE_EAGER_LIMIT", "12Q"),
        ("TAGWIRE_TID_SLOTS", "0"),
        ("TAGWIRE_TID_WINDOW", "-1"),
        ("TAGWIRE_UNEXPECTED_BUDGET", "99999999999999G"),
        ("TAGWIRE_MAX_UNEXPECTED", "many"),
        ("TAGWIRE_SHM_RINGS", "1.5"),
    ],
)
def test_a_bad_setting_is_named(run, c_api, name, value):
    result = run(c_api, env={name: value}, check=False)
    assert result.returncode == BAD_SETTING
    assert name in result.stderr and value in result.stderr


@pytest.mark.parametrize(
    "typo, meant",
    [("TAGWIRE_TRANSPORT", "TAGWIRE_TRANSPORTS"), ("TAGWIRE_RENDEVOUS", "TAGWIRE_RENDEZVOUS")],
)
def test_an_unknown_setting_gets_a_warning_with_the_nearest_name(run, c_api, typo, meant):
    warning = run(c_api, env={typo: "1"}).stderr
    assert re.search(rf"\b{typo}\b.*\b{meant}\b", warning)
