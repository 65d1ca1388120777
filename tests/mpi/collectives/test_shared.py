"""Collectives in a shared segment. The counters show that they ran there."""

import os
import re

import pytest
from places import BUILD_DIR

BINARY = BUILD_DIR / "tests/mpi/collectives/shared-test"


@pytest.fixture
def counters_after(run_job):
    """Runs a case, and gives a function from a counter's name to its value on each rank."""

    def run(case, ranks, *options, **settings):
        command = [*options, BINARY, f"--gtest_filter=Shared.{case}"]
        job = run_job(ranks, *command, env={"TAGWIRE_STATS": "1"} | settings, timeout=120)
        assert job.stdout.count("[  PASSED  ] 1") == ranks, job.stdout
        return lambda name: [int(it) for it in re.findall(rf" {name}=(\d+)", job.stderr)]

    return run


@pytest.mark.parametrize("ranks", [2, 5])
@pytest.mark.parametrize("case", ["Blocking", "Nonblocking", "Persistent", "Mapped"])
def test_every_collective_works_in_the_segment(counters_after, case, ranks):
    counter = counters_after(case, ranks)
    # 13 collectives, twice at each of 6 lengths, and two of the barriers before them.
    assert counter("shared_collectives") == [13 * 2 * 6 + 2] * ranks
    assert (min(counter("collective_mapped_reads")) > 0) == (case == "Mapped")
    if case != "Persistent":
        assert max(counter("injected")) < 50 and max(counter("eager_sends")) < 50
        assert case == "Mapped" or max(counter("rendezvous_sends")) == 0


@pytest.mark.parametrize(
    "case",
    [
        "MappedOnSomeRanks",
        "PartsOfDifferentLengths",
        "ManyAtOnce",
        "PersistentRequestsStartInAnyOrder",
        "LengthsThatDifferAreAnErrorAndSpoilNothingLater",
        "SegmentsAreBoundedAndGivenBack",
        "OnlyMuchUseEarnsASegment",
        "WaitersSleepAndAreWoken",
    ],
)
def test_with_three_ranks(counters_after, case):
    counter = counters_after(case, 3)
    assert len(set(counter("collective_segments"))) == 1
    assert min(counter("shared_collectives")) > 0


def test_ranks_may_reduce_equivalent_types(counters_after):
    assert min(counters_after("EquivalentTypes", 3)("shared_collectives")) > 0


@pytest.mark.parametrize("crowded", [False, True])
def test_a_rank_that_never_waits_makes_progress(counters_after, tmp_path, crowded):
    ranks = len(os.sched_getaffinity(0)) + 1 if crowded else 2
    if ranks > 17:
        pytest.skip("too many cores to outnumber")
    counter = counters_after("ARankThatNeverWaitsMakesProgress", ranks, TW_FOLDER=str(tmp_path))
    assert counter("collective_segments") == [3] * ranks


@pytest.mark.parametrize("ranks", [2, 3])
def test_long_parts_that_are_unchanged_go_as_messages(counters_after, ranks):
    assert min(counters_after("Unchanged", ranks)("rendezvous_sends")) > 0


def test_all_ranks_fall_back_together(counters_after):
    counter = counters_after("OneRankThatCanHaveNoSegmentMakesAllUseMessages", 3)
    assert counter("collective_segments") == [0] * 3


def test_no_segment_without_the_transport(counters_after):
    counter = counters_after("Nonblocking", 2, TAGWIRE_TRANSPORTS="udp", TAGWIRE_DEVICES="lo")
    assert counter("collective_segments") == [0] * 2


@pytest.mark.system
@pytest.mark.parametrize("ranks, expected", [(7, [False] + [True] * 6), (6, [True] * 6)])
@pytest.mark.parametrize("case", ["Mapped", "Persistent", "ManyAtOnce"])
def test_as_the_first_level(counters_after, network, case, ranks, expected):
    wrapper = [word.replace("RANK % 3", "RANK / 3") for word in network(3).wrapper]
    counter = counters_after(case, ranks, *wrapper)
    assert sorted(count > 0 for count in counter("shared_collectives")) == expected
