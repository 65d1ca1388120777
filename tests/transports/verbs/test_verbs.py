"""The ud and rc transports on Soft-RoCE, between rxe0 and rxe1."""

import re
import signal

import pytest
from guest import Command, in_guest, job
from places import BUILD_DIR

CONFORMANCE = BUILD_DIR / "tests/queue/conformance"
MPI_TESTS = BUILD_DIR / "tests/mpi/mpi-tests"
SCENARIOS = BUILD_DIR / "tests/transports/verbs/scenarios"

MODES = {
    "ud": {"TAGWIRE_TRANSPORTS": "ud"},
    "read": {"TAGWIRE_TRANSPORTS": "rc", "TAGWIRE_RENDEZVOUS": "read"},
    "tid": {"TAGWIRE_TRANSPORTS": "rc", "TAGWIRE_RENDEZVOUS": "tid"},
}
CHECKED = {"LD_PRELOAD": BUILD_DIR / "tests/transports/verbs/libchecker.so"}
SHORT_MESSAGES = CHECKED | {"TW_MAX_MESSAGE": 65536}
STATS = {"TAGWIRE_STATS": 1}
IMPATIENT = CHECKED | {"TAGWIRE_PEER_TIMEOUT": 2}


def jobs(*words, modes=MODES, ranks=2, env=CHECKED, **options):
    return {mode: job(ranks, *words, env=MODES[mode] | env, **options) for mode in modes}


def scenario(name, **options):
    return jobs(SCENARIOS, f"--gtest_filter={name}", **options)


def scenario_alone(name, modes=MODES, env=CHECKED, **options):
    words = [SCENARIOS, f"--gtest_filter={name}"]
    return {mode: Command(words, env=MODES[mode] | env, **options) for mode in modes}


def assert_passed(outcome, ranks=2):
    assert len(re.findall(r"\[  PASSED  \] [1-9]", outcome.stdout)) == ranks, outcome.stdout
    assert_checked(outcome, ranks)


def assert_checked(outcome, ranks=2):
    """Also that the library had nothing to say."""
    checked = any(word.startswith("LD_PRELOAD=") for word in outcome.args)
    assert outcome.stderr.count(" requests seen") == (ranks if checked else 0), outcome.stderr
    assert "warning" not in outcome.stderr


def total(outcome, counter):
    return sum(map(int, re.findall(rf" {counter}=(\d+)", outcome.stderr)))


@in_guest(jobs(CONFORMANCE, "--thread-safe", "--scale-down=32", env=SHORT_MESSAGES, timeout=300))
def test_conformance(outcome):
    assert_passed(outcome)
    assert "SKIPPED" not in outcome.stdout


@in_guest(
    jobs(
        CONFORMANCE,
        "--gtest_filter=-Threads.*",
        "--scale-down=128",
        modes=["ud"],
        env=CHECKED | STATS,
        netem="loss 2% reorder 10% delay 1ms duplicate 1%",
        timeout=300,
    )
)
def test_conformance_on_a_bad_link(outcome):
    assert_passed(outcome)
    for counter in "retransmissions", "duplicates", "early_packets":
        assert total(outcome, counter) > 0


@in_guest(jobs(BUILD_DIR / "tests/mpi/comparison/comparison", "--quick", timeout=200))
def test_mpi_comparison(outcome):
    assert "collectives rank 1: done" in outcome.stdout
    assert_checked(outcome)


ABSENT_SENDER = [BUILD_DIR / "tests/queue/promises", "--gtest_filter=Job.*WhileItsSenderComputes"]


@in_guest(jobs(*ABSENT_SENDER, "--scale-down=16", modes=["ud"]))
def test_a_large_send_finishes_while_its_sender_computes(outcome):
    assert_passed(outcome)


WINDOWS = [BUILD_DIR / "tests/mpi/windows/windows-test", "--gtest_filter=Random.*:Accumulates.*"]


@in_guest(jobs(*WINDOWS, "--small", modes=["ud", "read"], timeout=200))
def test_mpi_windows(outcome):
    assert_passed(outcome)


# Each case needs a job of its own. These are the ones that lean on the transport.
MPI_CASES = ["Truncation", "Isendrecv", "AFreedSendOfPairs", "ManyMay", "MakeCommunicators"]
WITHOUT_RENDEZVOUS = ["Truncation", "ManyMay"]


@in_guest(
    {
        f"{mode}-{case}": command
        for case in MPI_CASES
        for mode, command in jobs(MPI_TESTS, f"--gtest_filter=*.{case}*").items()
        if mode != "tid" or case not in WITHOUT_RENDEZVOUS
    }
)
def test_mpi_calls(outcome):
    assert_passed(outcome)


@in_guest(
    jobs(MPI_TESTS, "--gtest_filter=*.WaitanyWatches*", env=CHECKED | {"TAGWIRE_QUEUES": 2})
)
def test_two_queues_in_a_rank(outcome):
    assert_passed(outcome)


@in_guest(scenario("Costs.NoPayloadIsCopied", modes=["read", "tid"]))
def test_no_payload_is_copied(outcome):
    assert_passed(outcome)


@in_guest(scenario("Costs.ARepeatedBuffer*"))
def test_a_repeated_buffer_is_not_registered_again(outcome):
    assert_passed(outcome)


@in_guest(scenario("Costs.ABurst*", modes=["ud", "read"], env={"TAGWIRE_EAGER_LIMIT": "64K"}))
def test_a_burst_is_one_post(outcome):
    assert_passed(outcome)


@in_guest(scenario_alone("Alone.ASmallMessage*", modes=["ud", "read"], env={}))
def test_a_small_message_needs_no_allocation_and_no_system_call(outcome):
    assert_passed(outcome, 1)


@in_guest(scenario("Costs.ABlockingReceiveSleeps", modes=["ud", "read"]))
def test_a_blocking_receive_sleeps(outcome):
    assert_passed(outcome)


@in_guest(scenario("NewPages.*:ReadOnly.*", locked_kib=8192))
def test_new_pages_at_an_old_address_and_read_only_ones(outcome):
    assert_passed(outcome)


@in_guest(scenario("LockedMemory.AMessageFourTimesTheLimit", locked_kib=8192))
def test_a_user_with_8_mib_of_locked_memory_moves_32(outcome):
    assert len(re.findall(r"\[  PASSED  \] 1", outcome.stdout)) == 2
    assert outcome.stderr.count("ulimit -l") <= 2


@in_guest(scenario("LockedMemory.NoRoomForAWindow", locked_kib=8192))
def test_each_rank_warns_once_if_a_window_cannot_be_locked(outcome):
    assert len(re.findall(r"\[  PASSED  \] 1", outcome.stdout)) == 2
    assert outcome.stderr.count("ulimit -l") == 2, outcome.stderr


@in_guest(scenario("Costs.NoPayloadIsCopied", modes=["ud", "read"], locked_kib=4, check=False))
def test_too_little_locked_memory_to_start_is_named(outcome):
    assert outcome.returncode != 0
    assert "ulimit -l" in outcome.stdout + outcome.stderr


@in_guest(
    scenario(
        "Connections.AComputingPeer*",
        modes=["ud", "read"],
        env=CHECKED | {"TAGWIRE_CONNECT_TIMEOUT": 3, "TAGWIRE_PEER_TIMEOUT": 3},
    )
)
def test_connecting_to_a_computing_peer(outcome):
    assert_passed(outcome)


@in_guest(scenario_alone("Alone.ConnectsMayCross", modes=["ud", "read"]))
def test_crossing_connects(outcome):
    assert_passed(outcome, 1)


@in_guest(
    scenario(
        "Connections.PeersPastTheLimit*",
        modes=["read"],
        ranks=4,
        env=CHECKED | {"TAGWIRE_TRANSPORTS": "rc,ud", "TAGWIRE_RC_PEERS": 1},
    )
)
def test_peers_past_the_limit_use_ud(outcome):
    assert_passed(outcome, 4)


@in_guest(
    scenario_alone(
        "Alone.ADeclinedPeerMovesOn*", modes=["read"], env=CHECKED | {"TAGWIRE_TRANSPORTS": "rc,ud"}
    )
)
def test_a_declined_peer_moves_on_in_order(outcome):
    assert_passed(outcome, 1)


@in_guest(scenario_alone("Alone.ADeclinedPeerWithNoOther*", modes=["read"]))
def test_a_declined_peer_with_no_other_transport(outcome):
    assert_passed(outcome, 1)


@in_guest(scenario_alone("Alone.MoreTransfers*", modes=["read", "tid"]))
def test_more_transfers_than_a_send_queue_holds(outcome):
    assert_passed(outcome, 1)


NO_RNR = CHECKED | {"TW_NO_RNR": 1}


@in_guest(
    scenario_alone("Flow.*", modes=["read"], env=NO_RNR, timeout=120)
    | scenario_alone("Flow.Many*:Flow.Both*", modes=["tid"], env=NO_RNR | {"TW_NO_SRQ": 1})
)
def test_no_receiver_is_overrun(outcome):
    assert_passed(outcome, 1)


@in_guest(scenario_alone("Rdma.*", modes=["read", "tid"], env=SHORT_MESSAGES))
def test_regions_are_reached_by_rdma(outcome):
    assert_passed(outcome, 1)


@in_guest(scenario_alone("Alone/KilledPeer.*", env=IMPATIENT))
def test_a_killed_peer(outcome):
    assert_passed(outcome, 1)


@in_guest(scenario_alone("Link.DeliversTooLate", env=IMPATIENT, harms_link=True))
def test_no_late_write_reaches_a_returned_buffer(outcome):
    assert_passed(outcome, 1)


@in_guest(scenario_alone("Link.GoesDown", modes=["ud", "read"], env=IMPATIENT, harms_link=True))
def test_a_link_that_goes_down(outcome):
    assert_passed(outcome, 1)


QUICK_RETRIES = CHECKED | {"TAGWIRE_VERBS_ACK_TIMEOUT": 0.05}


@in_guest(
    scenario_alone("Flap.*", modes=["read"], env=QUICK_RETRIES, harms_link=True)
    | scenario_alone(
        "Flap.TheLink*:Flap.OneWay*",
        modes=["tid"],
        env=QUICK_RETRIES | {"TW_NO_SRQ": 1},
        harms_link=True,
    )
)
def test_a_flap_loses_and_repeats_nothing(outcome):
    assert_passed(outcome, 1)


@in_guest(
    scenario_alone("Failover.TheFirstDevice*", modes=["read"])
    | scenario_alone("Failover.TheFirstLink*", modes=["tid"], harms_link=True)
)
def test_rc_goes_on_over_another_device(outcome):
    assert "[  PASSED  ] 1" in outcome.stdout
    assert outcome.stderr.count("over another device") == 2, outcome.stderr


@in_guest(
    scenario_alone(
        "Fallback.*",
        modes=["read"],
        env=CHECKED | {"TAGWIRE_TRANSPORTS": "rc,udp", "TAGWIRE_CONNECT_TIMEOUT": 1},
        harms_link=True,
    )
)
def test_a_transport_that_cannot_connect_gives_way(outcome):
    assert "[  PASSED  ] 1" in outcome.stdout
    assert outcome.stderr.count("tries the next way") == 2, outcome.stderr


OTHER_HOST = CHECKED | {"TW_CONNECTX": 1, "TW_OLD_KERNEL": 1, "TAGWIRE_VERBS_RELAXED_ORDERING": 1}


@in_guest(
    scenario_alone("*.ConnectsMayCross:*.ForksTwice:*.PutsArrive*", modes=["read"], env=OTHER_HOST)
)
def test_thread_domains_relaxed_ordering_and_an_old_kernel(outcome):
    assert_passed(outcome, 1)
    assert " relaxed regions" in outcome.stderr


TOO_LATE = CHECKED | {"TW_OLD_KERNEL": 1, "TW_REGISTERED_FIRST": 1}


@in_guest(scenario_alone("Alone.ForksTwice", modes=["ud"], env=TOO_LATE))
def test_the_first_fork_warns_if_it_cannot_be_made_safe(outcome):
    assert "[  PASSED  ] 1" in outcome.stdout
    warnings = [part.count("set RDMAV_FORK_SAFE=1") for part in outcome.stderr.split("forking\n")]
    assert warnings == [0, 1, 0], outcome.stderr


@in_guest(scenario_alone("UdLink.*", modes=["ud"], harms_link=True))
def test_ud_outlives_a_flap_a_dead_link_and_a_dead_device(outcome):
    assert "[  PASSED  ] 6 tests" in outcome.stdout
    assert "moves ud to RDMA port rxe1:1: RDMA port rxe0:1 is on a device that" in outcome.stderr


CHECK = [BUILD_DIR / "benchmarks/tagwire-bench", "--check", "--report=/tmp/check", "--seconds=150"]


@pytest.mark.large
@in_guest({"both": job(2, *CHECK, env=CHECKED | {"TAGWIRE_TRANSPORTS": "rc,ud"}, timeout=200)})
def test_a_sites_first_check(outcome):
    assert "All passed" in outcome.stdout
    rows = re.findall(r"^(rc|ud) +(\S+) +ok ", outcome.stdout, re.MULTILINE)
    assert [row for transport, row in rows if transport == "rc"] == "eager read tid put/get".split()
    assert [row for transport, row in rows if transport == "ud"] == "eager tid put/get".split()


FAULTS = {
    "unsignalled": r"\d+ requests in a send queue of \d+",
    "unpolled": r"\d+ requests in a send queue of \d+",
    "receives": r"\d+ requests in a receive queue of \d+",
    "overrun": r"\d+ requests could overrun a completion queue of \d+",
    "oversize": "a transfer of 65537 bytes, above 65536",
    "unready": "a send has found no receive",
    "none": r"\d+ requests seen",
}
MISUSE = BUILD_DIR / "tests/transports/verbs/misuse"
STRICTEST = SHORT_MESSAGES | NO_RNR


@in_guest({fault: Command([MISUSE, fault], env=STRICTEST, check=False) for fault in FAULTS})
def test_the_checker_catches(outcome):
    fault = outcome.args[-1]
    assert re.search(f"checker: {FAULTS[fault]}", outcome.stderr), outcome.stderr
    assert outcome.returncode == (0 if fault == "none" else 128 + signal.SIGABRT)
