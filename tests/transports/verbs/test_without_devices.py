"""A machine that has no RDMA device."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(Path("/dev/infiniband").exists(), reason="there is an RDMA device")


@pytest.fixture
def by_address(build_dir):
    """Queues outside a job open the transports for other nodes too."""
    return build_dir / "tests/queue/promises", "--gtest_filter=ByAddress.OneSidesConnectIsEnough"


def test_nothing_is_printed_and_no_verbs_library_is_loaded(run, by_address, tmp_path):
    result = run(*by_address, env={"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": f"{tmp_path}/loads"})
    assert result.stderr == "" and "[  PASSED  ] 1" in result.stdout
    loads = "".join(path.read_text() for path in tmp_path.iterdir())
    assert "libtagwire.so" in loads
    assert not re.search("libibverbs|libtagwire-verbs", loads)


@pytest.mark.parametrize("transport", ["rc", "ud"])
def test_asking_for_verbs_fails_with_the_reason(run_job, build_dir, transport):
    program = build_dir / "tests/queue/c-api"
    result = run_job(2, program, env={"TAGWIRE_TRANSPORTS": transport}, check=False)
    assert result.returncode != 0
    assert re.search(rf"{transport}: .*no RDMA device", result.stderr), result.stderr
