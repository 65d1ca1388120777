"""The ofi transport on libfabric's software providers, and on verbs in the guest."""

import json
import re
import signal

import pytest
from guest import in_guest, job
from places import BUILD_DIR

CONFORMANCE = BUILD_DIR / "tests/queue/conformance"
COMPARISON = BUILD_DIR / "tests/mpi/comparison/comparison"
SCENARIOS = BUILD_DIR / "tests/transports/verbs/scenarios"
HARDWARE = BUILD_DIR / "tests/transports/ofi/hardware"
STRICTLY = ["env", f"LD_PRELOAD={BUILD_DIR}/tests/transports/ofi/libstrict.so"]

PROVIDERS = ["tcp", "tcp;ofi_rxm", "sockets", "shm"]
ENDPOINTS = PROVIDERS[:2]  # One of each kind.


def on(provider, **settings):
    device = "shm" if provider == "shm" else "127.0.0.1"
    ofi = {"TAGWIRE_TRANSPORTS": "ofi", "FI_PROVIDER": provider}
    return ofi | {"TAGWIRE_DEVICES": device, "TW_DEVICE": device} | settings


def assert_passed(result, ranks):
    assert len(re.findall(r"\[  PASSED  \] [1-9]", result.stdout)) == ranks, result.stdout


@pytest.fixture(autouse=True)
def forgive_the_providers_leaks(monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0:verify_asan_link_order=0:handle_segv=0")


@pytest.mark.parametrize("rendezvous", ["read", "tid"])
@pytest.mark.parametrize("provider", PROVIDERS)
def test_conformance(run_job, provider, rendezvous):
    # The sockets provider has a thread that spins, and two cores have no room for it.
    scale_down = 256 if provider == "sockets" else 8
    flags = ["--thread-safe"] if rendezvous == "tid" else ["--gtest_filter=-Threads.*"]
    settings = on(provider, TAGWIRE_RENDEZVOUS=rendezvous)
    command = [CONFORMANCE, f"--scale-down={scale_down}", *flags]
    assert_passed(run_job(2, *command, env=settings, timeout=240), 2)


@pytest.mark.parametrize("rendezvous", ["read", "tid"])
@pytest.mark.parametrize("provider", ENDPOINTS)
def test_every_mode_is_obeyed(run_job, provider, rendezvous):
    command = [*STRICTLY, CONFORMANCE, "--scale-down=32", "--thread-safe"]
    result = run_job(3, *command, env=on(provider, TAGWIRE_RENDEZVOUS=rendezvous), timeout=180)
    assert_passed(result, 3)
    assert result.stderr.count("operations seen") == 3


@pytest.mark.parametrize("rendezvous", ["read", "tid"])
def test_the_librarys_memory_is_registered_once(run_job, rendezvous):
    command = [SCENARIOS, "--gtest_filter=Costs.ARepeatedBufferOfTheLibrary*"]
    assert_passed(run_job(2, *command, env=on("tcp", TAGWIRE_RENDEZVOUS=rendezvous)), 2)


def test_without_a_registration_cache_info_says_why_and_more_is_eager(run, build_dir):
    def ofi(**settings):
        command = [*STRICTLY, build_dir / "tools/tagwire-info", "--json"]
        report = json.loads(run(*command, env=on("tcp", **settings)).stdout)
        return next(it for it in report["transports"] if it["name"] == "ofi")

    usual, without = ofi(), ofi(TAGWIRE_REGISTRATION_CACHE="0")
    assert "TAGWIRE_REGISTRATION_CACHE" in without["registration_cache"]["reason"]
    frame = usual["sizes"][0]["last"]
    assert without["sizes"][-1]["first"] == 4 * frame + 1
    assert (usual["sizes"][-1]["first"] == frame + 1) == usual["registration_cache"]["usable"]


def test_receive_buffers_stay_registered_until_their_endpoint_is_closed(run_job):
    command = [*STRICTLY, CONFORMANCE, "--gtest_filter=Transfer.EverySmallSize"]
    result = run_job(2, *command, env=on("tcp;ofi_rxm", TW_UNBOUND_REGIONS="1"))
    assert_passed(result, 2)
    assert result.stderr.count("operations seen") == 2


@pytest.mark.parametrize(
    "role, writes_data", [("efa", True), ("psm3", True), ("cxi", False), ("iwarp", False)]
)
def test_the_habits_of_hardware(run, role, writes_data):
    cases = ["*FillsWindows*"]
    cases += {"iwarp": ["*Iwarp*"], "psm3": []}.get(role, ["*NativeFabric*"])
    settings = on("tcp", TW_ACTS_AS=role, TAGWIRE_RENDEZVOUS="tid")
    settings["TAGWIRE_OFI_ENDPOINT"] = "rdm" if role == "psm3" else "auto"
    result = run(*STRICTLY, HARDWARE, "--gtest_filter=" + ":".join(cases), env=settings)
    assert f"[  PASSED  ] {len(cases)} test" in result.stdout
    assert ("writes with data" in result.stderr) == writes_data


@pytest.mark.parametrize("case, fault", [("*Overtake*", "hold"), ("*OutsideTheWindow*", "jump")])
def test_frames_out_of_order_are_bounded(run_job, case, fault):
    command = [*STRICTLY, HARDWARE, f"--gtest_filter={case}"]
    assert_passed(run_job(2, *command, env=on("tcp", TW_FAULT=fault)), 2)


@pytest.mark.parametrize("provider", ENDPOINTS)
def test_a_provider_that_cannot_connect_gives_way(run, provider):
    settings = on(provider, TW_FAULT="unreachable", TAGWIRE_TRANSPORTS="ofi,udp")
    if provider != "tcp":
        settings["TAGWIRE_CONNECT_TIMEOUT"] = "1"
    assert_passed(run(*STRICTLY, HARDWARE, "--gtest_filter=*Unreachable*", env=settings), 1)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_mpi_prints_the_same_as_on_shared_memory(run_job, provider):
    expected = run_job(2, COMPARISON, "--quick", env={"TAGWIRE_TRANSPORTS": "shm"}).stdout
    assert ": done" in expected
    assert run_job(2, COMPARISON, "--quick", env=on(provider), timeout=180).stdout == expected


@pytest.mark.parametrize("provider", ENDPOINTS)
@pytest.mark.parametrize("case", ["Connections.AComputingPeer*", "Costs.ABlockingReceiveSleeps"])
def test_an_absent_peer(run_job, provider, case):
    impatient = {f"TAGWIRE_{name}_TIMEOUT": "3" for name in ("CONNECT", "OFI_CONNECT", "PEER")}
    assert_passed(run_job(2, SCENARIOS, f"--gtest_filter={case}", env=on(provider, **impatient)), 2)


@pytest.mark.parametrize("provider", ENDPOINTS)
@pytest.mark.parametrize(
    "case", ["Alone.ConnectsMayCross", "Alone.MoreTransfers*", "*Killed*Wait*", "*Killed*Fetch*"]
)
def test_connections(run, provider, case):
    settings = on(provider, TAGWIRE_PEER_TIMEOUT="2")
    assert_passed(run(SCENARIOS, f"--gtest_filter={case}", env=settings), 1)


@pytest.mark.parametrize("prefix", [[], STRICTLY], ids=["plain", "strict"])
@pytest.mark.parametrize("provider", ENDPOINTS)
def test_regions_are_reached_by_rdma(run, provider, prefix):
    settings = on(provider, TAGWIRE_PEER_TIMEOUT="2")
    assert_passed(run(*prefix, SCENARIOS, "--gtest_filter=Rdma.*", env=settings), 1)


@pytest.mark.parametrize("fatal", [signal.SIGSEGV, signal.SIGTERM], ids=lambda it: it.name)
@pytest.mark.parametrize("provider", ["tcp", "shm"])
def test_signals_keep_their_meaning(start, tmp_path, provider, fatal):
    command = [SCENARIOS, "--gtest_filter=Alone.WaitsForASignal"]
    process = start(*command, env=on(provider), cwd=tmp_path)
    assert "waiting\n" in process.stdout
    process.send_signal(fatal)
    assert process.wait(30) == -fatal
    assert [path.name for path in tmp_path.iterdir() if not path.name.startswith("core")] == []


def test_a_provider_that_does_not_exist_is_a_reason(run_job):
    result = run_job(2, BUILD_DIR / "tests/queue/c-api", env=on("pigeon"), check=False)
    assert result.returncode != 0
    assert re.search("ofi: libfabric has no provider.*FI_PROVIDER", result.stderr), result.stderr


def on_verbs(*words):
    ofi = {"TAGWIRE_TRANSPORTS": "ofi", "FI_UNIVERSE_SIZE": 16}
    ways = [("verbs", "read"), ("verbs", "tid"), ("verbs;ofi_rxm", "read")]
    return {
        f"{provider}-{way}": job(
            2, *words, env=ofi | {"FI_PROVIDER": provider, "TAGWIRE_RENDEZVOUS": way}, timeout=240
        )
        for provider, way in ways
    }


@in_guest(on_verbs(CONFORMANCE, "--gtest_filter=-Threads.*", "--scale-down=128"))
def test_conformance_on_verbs(outcome):
    assert_passed(outcome, 2)


@in_guest({"verbs": on_verbs(COMPARISON, "--quick")["verbs-read"]})
def test_mpi_on_verbs(outcome):
    assert "collectives rank 1: done" in outcome.stdout
