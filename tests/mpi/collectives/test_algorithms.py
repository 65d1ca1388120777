"""The collectives' algorithms at sizes and roots that the comparison suite does not reach."""

import pytest

BINARY = "tests/mpi/collectives/algorithms-test"


@pytest.mark.gtest(BINARY, filter="Algorithms.*")
def test_at_every_size_up_to_18(gtest_case):
    gtest_case.run(ranks=18, timeout=180)


def test_every_method(run_job, build_dir):
    """No message is eager, so a send finishes only with its receive, and reads its buffer late."""
    command = [build_dir / BINARY, "--gtest_filter=Methods.*"]
    job = run_job(11, *command, env={"TAGWIRE_EAGER_LIMIT": "0"}, timeout=180)
    assert job.stdout.count("[  PASSED  ] 9") == 11, job.stdout


@pytest.mark.gtest(BINARY, filter="Schedules.*")
def test_schedules(gtest_case):
    gtest_case.run(ranks=3)


@pytest.mark.system
@pytest.mark.parametrize("place", ["RANK % 3", "RANK / 3"], ids=["dealt out", "in runs"])
def test_within_nodes_and_between_them(network, run_job, build_dir, place):
    wrapper = [word.replace("RANK % 3", place) for word in network(3).wrapper]
    run_job(8, *wrapper, build_dir / BINARY, "--gtest_filter=Algorithms.*", timeout=180)
    suite = [build_dir / "tests/mpi/comparison/comparison", "--quick"]
    assert run_job(8, *wrapper, *suite, timeout=180).stdout == run_job(8, *suite).stdout
