"""tagwire-info and tagwire-run --explain."""

import json
import os
import re

import pytest


@pytest.fixture
def info(run, build_dir, monkeypatch):
    # One of hwloc's plugins leaks, and is unloaded before a suppression could name it.
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    return lambda *words, **options: run(build_dir / "tools/tagwire-info", *words, **options)


@pytest.fixture
def report(info):
    def by_name(*arguments, **settings):
        whole = json.loads(info("--json", *arguments, env=settings).stdout)
        for part in ("transports", "settings"):
            whole[part] = {entry["name"]: entry for entry in whole[part]}
        return whole

    return by_name


def sizes(transport):
    return [(it["first"], it["last"], it["protocol"]) for it in transport["sizes"]]


def test_each_transport_is_usable_or_has_a_reason_and_a_remedy(report):
    transports = report(TAGWIRE_DEVICES="lo")["transports"]
    assert {"self", "shm", "rc", "ud", "udp"} <= transports.keys()
    assert all(transports[name]["usable"] for name in ("self", "shm", "udp"))
    assert [(it["name"], it["role"]) for it in transports["udp"]["devices"]] == [("lo", "first")]
    assert not transports["rc"]["usable"]
    for it in transports.values():
        assert it["sizes"] if it["usable"] else it["reason"] and it["remedy"]


def test_sizes_follow_the_settings(report):
    only = {"TAGWIRE_TRANSPORTS": "shm"}
    assert sizes(report(**only)["transports"]["shm"]) == [
        (0, 16384, "inject"),
        (16385, 32768, "eager"),
        (32769, None, "read"),
    ]
    changed = report(**only, TAGWIRE_EAGER_LIMIT="1K", TAGWIRE_RENDEZVOUS="tid")["transports"]
    assert sizes(changed["shm"]) == [(0, 1024, "inject"), (1025, None, "tid")]
    assert "TAGWIRE_TRANSPORTS" in changed["udp"]["reason"]


def test_every_setting_has_its_value_default_and_meaning(report, source_dir):
    settings = report(TAGWIRE_TRANSPORTS="self", TAGWIRE_TID_SLOTS="7")["settings"]
    manual = (source_dir / "docs/settings.md").read_text()
    documented = dict(re.findall(r"^\| `(TAGWIRE_\w+)` \| `([^`]*)` \|", manual, re.MULTILINE))
    assert {name: it["default"] for name, it in settings.items()} == documented
    changed = {name: it["value"] for name, it in settings.items() if it["value"] != it["default"]}
    assert changed == {"TAGWIRE_TRANSPORTS": "self", "TAGWIRE_TID_SLOTS": "7"}
    assert all(it["meaning"] for it in settings.values())


def test_the_text_has_every_part(info):
    machine = {"HWLOC_SYNTHETIC": "package:2 [numa] core:4 pu:1", "TAGWIRE_TRANSPORTS": "shm"}
    text = info("-n", 9, "--rank", 3, env=machine).stdout
    for line in [
        "Package 1: 4 cores, processors 4-7",
        "Transports of rank 3 of 9, not bound",
        "shm: usable",
        "32769 bytes and more: read",
        "udp: rejected: TAGWIRE_TRANSPORTS leaves it out\n    remedy: name it",
        "TAGWIRE_TRANSPORTS=shm (default auto)",
    ]:
        assert line in text


@pytest.mark.parametrize(
    "arguments, settings, status, complaint",
    [
        (["--rank", "-1"], {}, 2, "--rank"),
        (["--rank", "2", "-n", "2"], {}, 2, "from 0 to 1"),
        (["-n", "0x2"], {}, 2, "0x2"),
        (["--jsno"], {}, 2, "--jsno"),
        ([], {"TAGWIRE_TID_SLOTS": "many"}, 1, "TAGWIRE_TID_SLOTS=many"),
    ],
)
def test_mistakes_are_named(info, arguments, settings, status, complaint):
    result = info(*arguments, env=settings, check=False)
    assert (result.returncode, result.stdout) == (status, "")
    assert complaint in result.stderr


def test_a_device_that_does_not_exist_is_a_reason(report):
    udp = report(TAGWIRE_TRANSPORTS="udp", TAGWIRE_DEVICES="eht0")["transports"]["udp"]
    assert not udp["usable"] and "eht0" in udp["reason"]


def test_explain_gives_the_bindings_that_ranks_have(run_job):
    result = run_job(1, "--explain", "grep", "Cpus_allowed_list", "/proc/self/status")
    bound = re.search(r"rank 0 is bound to processors (\S+)", result.stderr)
    assert bound[1] == result.stdout.split()[1] if bound else "fewer free cores" in result.stderr
    assert "as --bind-to asks" in run_job(1, "--explain", "--bind-to", "none", "true").stderr
    crowd = len(os.sched_getaffinity(0)) + 1
    assert run_job(crowd, "--explain", "true").stderr.count("fewer free cores") == crowd


@pytest.mark.parametrize(
    "transports, way, largest", [("auto", "shm", "read"), ("udp", "udp on lo to lo", "tid")]
)
def test_explain_gives_the_way_to_each_peer(run_job, build_dir, transports, way, largest):
    command = [build_dir / "benchmarks/tagwire-bench", "latency=8", "--seconds=0.001"]
    settings = {"TAGWIRE_TRANSPORTS": transports, "TAGWIRE_DEVICES": "lo"}
    said = run_job(2, "--explain", *command, env=settings).stderr
    for rank in (0, 1):
        assert f"rank {rank} offers self, {way[:3]}" in said
        ranges = rf"0 to \d+ bytes: inject.*: {largest}\n"
        line = f"rank {rank} reaches rank {1 - rank} by {way}; {ranges}"
        assert len(re.findall(line, said)) == 1
    assert run_job(2, *command, env=settings).stderr == ""
