"""Whole jobs over UDP, as far as they can be tested without root."""

import pytest

UDP = {"TAGWIRE_TRANSPORTS": "udp", "TAGWIRE_DEVICES": "lo"}


@pytest.mark.parametrize(
    "ranks, flags",
    [
        (2, ["--gtest_filter=-Threads.*"]),
        (3, ["--scale-down=4", "--thread-safe"]),
    ],
    ids=["plain", "thread-safe"],
)
def test_conformance(run_job, build_dir, ranks, flags):
    result = run_job(ranks, build_dir / "tests/queue/conformance", *flags, env=UDP, timeout=180)
    assert result.stdout.count("[  PASSED  ]") == ranks


@pytest.mark.gtest("tests/system/network/scenarios", filter="Strays.*")
def test_stray_datagrams_are_counted_and_dropped(gtest_case):
    gtest_case.run(ranks=2, env=UDP)


# Rows arrive without their sender's help only where the receiver maps them.
@pytest.mark.gtest("tests/mpi/mpi-tests", filter="-MappedRows.ArriveWhileTheirSenderComputes")
def test_mpi_calls(gtest_case):
    gtest_case.run(ranks=2, env=UDP)


@pytest.mark.gtest("tests/queue/promises", filter="ProgressThread.*:Job.*WhileItsSenderComputes")
def test_progress_while_the_program_computes(gtest_case):
    gtest_case.run(ranks=2, env=UDP)
