"""Models of the lane and of its two wake-ups, with the memory orders read from the source.

Each is also run with every order weakened in turn, which must break it.
"""

import re

import pytest
from machine import RELAXED, SEQ_CST, Violation, outcomes
from places import SOURCE_DIR

SHM = SOURCE_DIR / "transports/shm"
ACCESSES = {
    "publish": ("lane.hpp", "lane.mark_at(start).store("),
    "peek": ("lane.hpp", "lane_->mark_at(position_).load("),
    "claim": ("lane.hpp", "head_seen = lane.head.load("),
    "advance": ("lane.hpp", "    lane_->head.store("),
    "anyone_waits": ("lane.hpp", "lane_->writer_waits.load("),
    "await_room": ("link.cpp", "ring_->writer_waits = true"),
    "wake": ("link.hpp", "segment_->asleep.load("),
    "ring": ("link.cpp", "segment_->asleep.exchange("),
    "arm": ("shm.cpp", "segment->asleep.exchange("),
    "arm_fence": ("shm.cpp", "std::atomic_thread_fence("),
}


@pytest.fixture
def orders():
    found = {"short_nap": "? sweep_interval : short_nap" in (SHM / "shm.cpp").read_text()}
    for name, (file, start) in ACCESSES.items():
        (rest,) = re.findall(re.escape(start) + "(.*)", (SHM / file).read_text())
        found[name] = (re.findall(r"memory_order_(\w+)", rest) or [SEQ_CST])[0]
    return found


def lane_is_sound(orders):
    """Two laps of a lane with room for one entry."""

    def writer():
        for lap in 1, 2:
            if lap > 1 and (yield "load", "head", orders["claim"]) == 0:
                return
            yield "touch", "body"
            yield "store", "mark", lap, orders["publish"]

    def reader():
        for lap in 1, 2:
            if (yield "load", "mark", orders["peek"]) != lap:
                return lap - 1
            yield "touch", "body"
            yield "store", "head", lap, orders["advance"]
        return 2

    try:
        return {read for _, read in outcomes(writer, reader)} == {0, 1, 2}
    except Violation:
        return False


def a_stalled_writer_is_woken(orders):
    def writer():
        yield "store", "writer_waits", 1, orders["await_room"]
        if orders["arm_fence"] == SEQ_CST:
            yield ("fence",)
        return "writes" if (yield "load", "head", orders["claim"]) else "sleeps"

    def reader():
        yield "store", "head", 1, orders["advance"]
        return "wakes it" if (yield "load", "writer_waits", orders["anyone_waits"]) else "goes on"

    return ("sleeps", "goes on") not in outcomes(writer, reader)


def a_sleeping_reader_is_woken(orders):
    def writer():
        yield "store", "mark", 1, orders["publish"]
        if (yield "load", "asleep", orders["wake"]):
            if (yield "exchange", "asleep", 0, orders["ring"]):
                return "rings"
        return "goes on"

    def reader():
        while True:
            was_set = yield "exchange", "asleep", 1, orders["arm"]
            yield ("fence",)
            if (yield "load", "mark", orders["peek"]):
                return "reads"
            if was_set or not orders["short_nap"]:
                return "sleeps"
            yield ("nap",)

    return ("goes on", "sleeps") not in outcomes(writer, reader)


NEEDS = {
    lane_is_sound: ["publish", "peek", "claim", "advance"],
    a_stalled_writer_is_woken: ["arm_fence", "advance", "anyone_waits"],
    a_sleeping_reader_is_woken: ["short_nap"],
}


@pytest.mark.parametrize("holds", NEEDS)
def test_in_every_execution(orders, holds):
    assert holds(orders)
    for name in NEEDS[holds]:
        assert not holds(orders | {name: False if name == "short_nap" else RELAXED}), name
