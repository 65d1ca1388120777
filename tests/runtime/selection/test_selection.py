"""Which transport reaches which peer."""

import re

import pytest


@pytest.mark.gtest("tests/runtime/selection/selection-tests")
def test_choice(gtest_case):
    gtest_case.run()


def test_a_job_on_one_node_loads_no_network_library(run_job, build_dir, tmp_path):
    debug = ["LD_DEBUG=files", f"LD_DEBUG_OUTPUT={tmp_path}/loads", "FI_PROVIDER=tcp"]
    run_job(2, "env", *debug, build_dir / "benchmarks/tagwire-bench", "halo=8", "--seconds=0.001")
    loads = "".join(path.read_text() for path in tmp_path.iterdir())
    assert "libtagwire.so" in loads
    assert not re.search("libfabric|libibverbs|libhwloc", loads)


def test_an_unreachable_peer_gets_both_sides_offers(run_job, build_dir):
    differ = 'set -- shm udp "$0"; shift $TAGWIRE_RANK; TAGWIRE_TRANSPORTS=$1 exec "$0"'
    program = build_dir / "benchmarks/tagwire-bench"
    result = run_job(2, "sh", "-c", differ, program, env={"TAGWIRE_DEVICES": "lo"}, check=False)
    assert result.returncode != 0
    said = result.stdout + result.stderr
    assert re.search(r"not offer it; we offer self, \w+.*; the peer offers self, \w", said)


@pytest.mark.system
@pytest.mark.parametrize("transports", ["auto", "shm,ofi"])
def test_a_job_mixes_shared_memory_and_a_network(network, build_dir, transports):
    """The suite has any-source receives that all other ranks compete for."""
    command = [build_dir / "tests/queue/conformance", "--scale-down=8", "--thread-safe"]
    settings = {"TAGWIRE_TRANSPORTS": transports, "TAGWIRE_EXPLAIN": "1"}
    result = network(2).run_job(*command, ranks=4, env=settings, timeout=240)
    assert result.stdout.count("[  PASSED  ]") == 4
    ways = dict(re.findall(r"rank 0 reaches rank ([1-3]) by (\w+)", result.stderr))
    far = "udp" if transports == "auto" else "ofi"
    assert ways == {"1": far, "2": "shm", "3": far}
