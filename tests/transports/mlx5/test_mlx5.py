"""The mlx5 wire on the model of an adapter, beside the stock libmlx5 and the kernel's UDP stack."""

import json
import re
from pathlib import Path

import pytest
from places import BUILD_DIR, RUNNER, SOURCE_DIR

MODEL = SOURCE_DIR / "tests/with-mlx5-model"
CONFORMANCE = [BUILD_DIR / "tests/queue/conformance", "--thread-safe", "--scale-down=32"]
EXCHANGE = [BUILD_DIR / "tests/system/network/scenarios", "--gtest_filter=Network.Exchange"]
INFO = [BUILD_DIR / "tools/tagwire-info", "--json"]
MLX5 = {"TAGWIRE_TRANSPORTS": "mlx5", "TAGWIRE_STATS": "1"}

system = pytest.mark.system


@pytest.fixture
def on_model(run):
    def run_there(*command, check=True, **settings):
        return run(MODEL, RUNNER, "-n", 2, *command, env=MLX5 | settings, check=check, timeout=240)

    return run_there


def total(result, counter):
    return sum(map(int, re.findall(rf" {counter}=(\d+)", result.stderr)))


def entry_of(info):
    return next(it for it in json.loads(info.stdout)["transports"] if it["name"] == "mlx5")


@system
@pytest.mark.gtest("tests/transports/mlx5/mlx5-tests", filter="-Mlx5/*:FailingAdapter.*")
def test_rings(gtest_case):
    gtest_case.run(prefix=[MODEL], env={"TW_MODEL_STEPPED": "1"})


@system
@pytest.mark.gtest("tests/transports/mlx5/mlx5-tests", filter="Mlx5/*")
def test_wire(gtest_case):
    gtest_case.run(prefix=[MODEL])


@system
@pytest.mark.gtest("tests/transports/mlx5/mlx5-tests", filter="FailingAdapter.*")
def test_wire_on_a_failing_adapter(gtest_case):
    gtest_case.run(prefix=[MODEL], env={"TW_MODEL_ERRORS": "1"})


@system
@pytest.mark.parametrize(
    "settings, counter",
    [
        ({}, "packets_sent"),
        ({"TW_MODEL_LOSS": "50"}, "retransmissions"),
        ({"TW_MODEL_ERRORS": "2000"}, "queue_restarts"),
        ({"TW_MODEL_ERRORS": "2000", "TAGWIRE_MLX5_QUEUES": "2"}, "queue_restarts"),
        ({"TW_MODEL_STARVATION": "100"}, "out_of_buffer"),
        ({"TW_MODEL_STARVATION": "100", "TW_MODEL_COUNTERS": "1"}, "out_of_buffer"),
    ],
    ids=["plain", "loss", "errors", "hashed-errors", "port-counter", "own-counter"],
)
def test_conformance(on_model, settings, counter):
    result = on_model(*CONFORMANCE, **settings)
    assert result.stdout.count("[  PASSED  ]") == 2
    assert total(result, counter) > 0
    assert total(result, "packets_garbled") == 0


@system
@pytest.mark.parametrize("loss", ["0", "50"])
def test_mpi_prints_the_same_as_on_shared_memory(run_job, on_model, loss):
    command = [BUILD_DIR / "tests/mpi/comparison/comparison", "--quick"]
    expected = run_job(2, *command).stdout
    assert ": done" in expected
    assert on_model(*command, TW_MODEL_LOSS=loss).stdout == expected


@system
def test_queues_that_keep_failing_are_given_up(on_model):
    result = on_model(*EXCHANGE, TW_MODEL_ERRORS="1", check=False)
    assert "queues of mlx5_0:1 have failed (error syndrome 0x4)" in result.stdout


@system
@pytest.mark.parametrize("routed", [False, True], ids=["on-link", "routed"])
def test_mlx5_talks_to_the_kernels_udp(network, routed):
    hosts = network(2)
    if routed:
        hosts.route_through_switch()
    # The kernel must make real checksums and single packets, as it would for a cable.
    hosts[1].run("ethtool", "-K", "eth0", "tx", "off")
    either = '[ $TAGWIRE_RANK = 0 ] && exec "$0" --here "$@"; TAGWIRE_TRANSPORTS=udp exec "$@"'
    settings = MLX5 | {"TAGWIRE_EXPLAIN": "1"}
    result = hosts.run_job("sh", "-c", either, MODEL, *EXCHANGE, env=settings)
    assert result.stdout.count("[  PASSED  ] 1") == 2
    assert "rank 0 reaches rank 1 by mlx5" in result.stderr
    assert "rank 1 reaches rank 0 by udp" in result.stderr
    kernel = hosts[1].statistics()
    assert kernel["UdpInDatagrams"] > 1000
    assert kernel["UdpInCsumErrors"] == kernel["IpInHdrErrors"] == 0


@system
@pytest.mark.parametrize(
    "knob, reason",
    [("TW_MODEL_UNPRIVILEGED", "CAP_NET_RAW"), ("TW_MODEL_INFINIBAND", "InfiniBand")],
)
def test_an_unfit_adapter_is_explained_and_passed_over(run, on_model, knob, reason):
    entry = entry_of(run(MODEL, *INFO, env=MLX5 | {knob: "1"}))
    assert not entry["usable"] and reason in json.dumps(entry)
    alone = on_model(*EXCHANGE, check=False, **{knob: "1"})
    assert alone.returncode != 0 and reason in alone.stdout + alone.stderr
    further = on_model(*EXCHANGE, TAGWIRE_TRANSPORTS="mlx5,udp", TAGWIRE_EXPLAIN="1", **{knob: "1"})
    assert "rank 0 reaches rank 1 by udp" in further.stderr


@system
def test_it_is_used_only_by_name_and_then_alone(run, on_model):
    assert entry_of(run(MODEL, *INFO))["reason"] == "it is used only on request"
    assert entry_of(run(MODEL, *INFO, env=MLX5))["usable"]
    both = on_model(*EXCHANGE, TAGWIRE_TRANSPORTS="mlx5,udp", TAGWIRE_EXPLAIN="1")
    assert "rank 0 reaches rank 1 by mlx5" in both.stderr
    assert total(both, "rail_bytes") == 0


@pytest.mark.skipif(Path("/dev/infiniband").exists(), reason="there is an RDMA device")
def test_without_an_adapter(run):
    settings = MLX5 | {"ASAN_OPTIONS": "detect_leaks=0"}  # One of hwloc's plugins leaks.
    assert entry_of(run(*INFO, env=settings))["reason"] == "there is no mlx5 adapter"


@system
def test_the_data_path_compiles_for_aarch64_and_calls_nothing(run):
    compiler = "aarch64-linux-gnu-g++ -std=c++20 -O3 -Wall -Wextra -Werror -I. -S -o -".split()
    assembly = run(*compiler, "transports/mlx5/rings.cpp", cwd=SOURCE_DIR).stdout
    assert {"dsb st", "dmb oshst", "dmb oshld"} <= set(re.findall(r"d[ms]b \w+", assembly))
    functions = re.findall(r"^(_Z\w+):\n(.*?)\.cfi_endproc", assembly, re.MULTILINE | re.DOTALL)
    bodies = "".join(body for name, body in functions if "SendRingC" not in name)
    assert "SendRing4send" in str(functions)
    assert [it for it in re.findall(r"\bbl?\t([^.]\S+)", bodies) if "4mlx5" not in it] == []
