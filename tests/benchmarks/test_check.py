"""tagwire-bench --check."""

import json

import pytest
from places import BUILD_DIR, SOURCE_DIR

BENCH = BUILD_DIR / "benchmarks/tagwire-bench"
STRICT = BUILD_DIR / "tests/transports/ofi/libstrict.so"
MLX5_MODEL = BUILD_DIR / "tests/transports/mlx5/libmlx5-model.so"
ALL = ["eager", "read", "tid", "put/get"]
NO_READ = ["eager", "tid", "put/get"]


@pytest.fixture
def check(run_job, tmp_path, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0:verify_asan_link_order=0:handle_segv=0")

    def run_check(transports, *prefix, **settings):
        env = {"TAGWIRE_TRANSPORTS": transports, "TAGWIRE_DEVICES": "127.0.0.1"} | settings
        command = [*prefix, BENCH, "--check"]
        result = run_job(2, *command, env=env, cwd=tmp_path, check=False, timeout=90)
        return result, json.loads((tmp_path / "tagwire-check.json").read_text())

    return run_check


def rows_of(report, transport):
    return {row["protocol"]: row for row in report["rows"] if row["transport"] == transport}


def test_every_protocol_is_validated_and_timed(check):
    result, report = check("shm,udp", FI_LOG_LEVEL="warn", FI_OPX_UUID="secret")
    assert result.returncode == 0 and report["passed"], result.stdout
    assert "Both ranks are on one host" in result.stdout
    shm, udp = rows_of(report, "shm"), rows_of(report, "udp")
    assert (list(shm), list(udp)) == (ALL, NO_READ)
    assert all(row["latency_us"] > 0 and row["mb_per_s"] > 0 for row in report["rows"])
    assert udp["eager"]["validated"][:2] == [0, 8]
    assert udp["eager"]["validated"][-1] + 1 == udp["tid"]["validated"][0]
    assert udp["tid"]["ranks"][1]["counters"]["tid_sessions"] > 0
    assert "rendezvous_sends" not in udp["eager"]["ranks"][0]["counters"]
    assert "rc" in report["skipped"]
    for host in report["hosts"]:
        assert host["kernel"] and host["info"]["settings"]
        assert host["environment"]["FI_LOG_LEVEL"] == "warn"
    assert "secret" not in json.dumps(report)


@pytest.mark.system
@pytest.mark.skipif(not STRICT.exists(), reason="libfabric is not installed")
def test_damage_or_a_crash_fails_its_row_alone(check):
    preload = ["env", f"LD_PRELOAD={STRICT}"]
    result, report = check("shm,ofi", *preload, FI_PROVIDER="tcp", TW_FAULT="corrupt,crash")
    assert result.returncode == 1 and not report["passed"]
    ofi = rows_of(report, "ofi")
    assert "is wrong" in ofi["eager"]["ranks"][1]["error"] and "FAILED" in result.stdout
    assert "signal 9" in ofi["read"]["ranks"][1]["error"]
    assert ofi["tid"]["passed"]
    assert all(row["passed"] for row in rows_of(report, "shm").values())
    assert report["hosts"][0]["versions"]["libfabric"]


def test_two_ranks_and_a_place_for_the_report_are_needed(run_job, tmp_path):
    assert "needs exactly 2 ranks" in run_job(1, BENCH, "--check", check=False).stderr
    path = tmp_path / "absent/report"
    env = {"TAGWIRE_TRANSPORTS": "shm"}
    result = run_job(2, BENCH, "--check", "--report", path, env=env, check=False)
    assert result.returncode != 0 and f"cannot write {path}" in result.stderr


@pytest.mark.system
def test_two_hosts_need_no_setting(network, tmp_path, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0:handle_segv=0")
    result = network(2).run_job(BENCH, "--check", cwd=tmp_path, timeout=90)
    report = json.loads((tmp_path / "tagwire-check.json").read_text())
    assert "All passed" in result.stdout
    assert list(rows_of(report, "udp")) == NO_READ
    assert report["skipped"]["shm"] == "the ranks share no memory"


@pytest.mark.system
@pytest.mark.large
@pytest.mark.skipif(not MLX5_MODEL.exists(), reason="mlx5 is not built")
def test_mlx5_on_the_model(network, tmp_path, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0:verify_asan_link_order=0:handle_segv=0")
    command = [SOURCE_DIR / "tests/with-mlx5-model", "--here", BENCH, "--check"]
    network(2).run_job(*command, env={"TAGWIRE_TRANSPORTS": "mlx5"}, cwd=tmp_path, timeout=90)
    report = json.loads((tmp_path / "tagwire-check.json").read_text())
    assert report["passed"] and list(rows_of(report, "mlx5")) == NO_READ
