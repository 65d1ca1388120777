"""How ranks learn what the others have published."""

import os
import signal
import socket
import struct
import sys

import pytest
from places import BUILD_DIR, LOCAL_SSH, RUNNER

RANK = BUILD_DIR / "tests/tools/run/scripted-rank"

# What the library of release 0.1 says and understands. It reads no descriptor.
RELEASED_JOIN = """if True:
    import os, socket, struct
    _, secret, agent = map(int, os.environ["TAGWIRE_LAUNCHER"].split(":"))
    rank = int(os.environ["TAGWIRE_RANK"])
    ours, theirs = socket.socketpair()
    request = struct.pack("QIi", secret, 2, rank)
    socket.send_fds(socket.socket(fileno=agent), [request], [theirs.fileno()])
    stream = ours.makefile("rb")

    def send(kind, payload=b""):
        ours.sendall(struct.pack("IiI", kind, rank, len(payload)) + payload)

    def receive():
        kind, _, length = struct.unpack("IiI", stream.read(12))
        return kind, stream.read(length)

    kind, welcome = receive()
    assert kind == 6 and struct.unpack_from("QiiiiHHI", welcome)[1] == 2
"""
RELEASED_RANK = RELEASED_JOIN + """
    send(0, b"address\\0of %d" % rank)
    send(2, struct.pack("Q", rank))
    assert receive() == (10, struct.pack("ii", 0, 1))
    send(1, struct.pack("i", 1 - rank) + b"address")
    assert receive() == (9, b"of %d" % (1 - rank))
    send(1, struct.pack("i", 0) + b"add")
    assert receive() == (8, b"rank 0 has not published 'add'")
    send(3)
    assert receive() == (9, b"")
    print("done")
"""


def test_a_lookup_needs_no_other_process(run_job):
    stop, go_on = (f"0:signal-agent={number:d}" for number in (signal.SIGSTOP, signal.SIGCONT))
    result = run_job(3, RANK, "join", stop, "all", go_on, "print=x\n", "finalize", timeout=10)
    assert result.stdout == "x\n" * 3


@pytest.mark.parametrize("hosts", ["localhost:4", "localhost,a:2,b"])
def test_new_values_replace_the_old_in_a_table_larger_than_any_frame(run, hosts):
    steps = ["join", "all", "publish=3000000", "enter", "await", "all", "print=x\n", "finalize"]
    assert run(RUNNER, "--ssh", LOCAL_SSH, "-H", hosts, RANK, *steps).stdout == "x\n" * 4


def test_a_rank_that_cannot_take_the_table_asks_its_agent(run_job):
    steps = ["join", "no-descriptors", "publish=7", "enter", "await", "all", "print=x\n"]
    result = run_job(3, RANK, *steps, "finalize", env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert result.stdout == "x\n" * 3


def test_an_agent_that_cannot_share_the_table_answers_itself(run):
    limited = ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh"]
    result = run(*limited, RUNNER, "-n", 3, RANK, "join", "all", "print=x\n", "finalize")
    assert result.stdout == "x\n" * 3


def test_ranks_of_the_released_library(run_job):
    assert run_job(2, sys.executable, "-Sc", RELEASED_RANK).stdout == "done\n" * 2


def test_the_released_library_hears_nothing_of_other_jobs(run_job):
    """It would take that news for an answer."""
    barriers = """
    for _ in range(2):
        send(2, struct.pack("Q", 0))
        assert receive() == (10, b"")
    send(3)
    assert receive() == (9, b"")
    """
    steps = ["join", "part=1", f"arg={RANK}", "arg=join", "arg=raise=9", "spawn", "death"]
    released = [sys.executable, "-Sc", RELEASED_JOIN + barriers]
    result = run_job(1, "--keep-going", *released, ":", RANK, *steps, "enter", "await", "finalize")
    assert "rank 0 of job 2 was killed" in result.stderr and "Traceback" not in result.stderr


def test_the_released_library_cannot_be_spawned(run_job):
    child = ["part=2", f"arg={sys.executable}", "arg=-Sc", f"arg={RELEASED_RANK}"]
    assert "too old to be spawned" in run_job(1, RANK, "join", *child, "spawn", "finalize").stdout


@pytest.mark.parametrize("queues", [1, 4])
def test_a_rank_that_is_never_talked_to_costs_under_64_bytes(start, sanitized, queues):
    """The test plays the agent of rank 0, in a job whose other ranks each have a node."""
    if sanitized:
        pytest.skip("the sanitizer keeps malloc to itself")

    def heap_bytes(size):
        agent = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        name = os.getpid() * 2**20 + size
        agent.bind(f"\0tagwire-run-{name:x}")
        agent.settimeout(60)
        settings = {"TAGWIRE_LAUNCHER": f"{name}:1:-1", "TAGWIRE_RANK": "0"}
        settings |= {"TAGWIRE_DEVICES": "lo"}
        settings |= {"TAGWIRE_TRANSPORTS": "shm,udp", "TAGWIRE_QUEUES": str(queues)}
        rank = start(BUILD_DIR / "tests/system/cluster/launched", "costs", env=settings)
        with agent, socket.socket(fileno=socket.recv_fds(agent, 16, 1)[1][0]) as connection:
            connection.settimeout(60)
            stream = connection.makefile("rb")

            def send(kind, payload):
                connection.sendall(struct.pack("IiI", kind, 0, len(payload)) + payload)

            send(6, struct.pack("QiiiiHHI", 7, size, 0, 1, os.getpid(), 0, 0, 1000))
            barriers = published = 0
            while barriers < 2:
                kind, _, length = struct.unpack("IiI", stream.read(12))
                published += stream.read(length).startswith(b"address") and kind == 0
                if kind == 2:
                    barriers += 1
                    send(10, struct.pack(f"{size}i", *range(size)))
            assert published == 2 * queues
            return int(rank.stdout.readline().split()[2])

    each = (heap_bytes(65536) - heap_bytes(1024)) / (65536 - 1024)
    print(f"{each:.1f} bytes for each rank")
    assert each < 64
