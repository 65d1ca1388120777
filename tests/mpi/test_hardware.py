"""MPI_Get_hw_resource_info and MPI_Comm_split_type, on this machine and on invented ones."""

import os
import shutil

import pytest
from places import BUILD_DIR

PROGRAM = BUILD_DIR / "tests/mpi/hardware"
ON_ONE_PROCESSOR = ["--bind-to", "none", "taskset", "-c", min(os.sched_getaffinity(0))]
TWO_PACKAGES = "package:2 l3:2 [numa] core:2 pu:2"
ONE_NUMA_NODE_FOR_TWO_PACKAGES = "group:2 [numa] package:2 core:2 pu:2"
TWO_KINDS_OF_MEMORY = "package:2 [numa] l3:2 [numa] [numa] core:2 pu:2"
ONLY_SHM = {"TAGWIRE_TRANSPORTS": "shm"}


def answers(result):
    """For each question, the answers in the order of the ranks."""
    table = {}
    for line in sorted(result.stdout.splitlines()):
        _, question, answer = line.split(" ", 2)
        table.setdefault(question, []).append(answer.strip())
    return table


@pytest.fixture
def ask(run_job):
    """ask(machine, bindings, *questions) runs a rank on each list of the machine's processors."""

    def ask_ranks(machine, bindings, *questions, wrapper=()):
        env = {"HWLOC_THISSYSTEM": "1", "HWLOC_SYNTHETIC": machine}
        for rank, processors in enumerate(bindings):
            env[f"BINDING_{rank}"] = " ".join(map(str, processors))
        command = ["env", *(f"{name}={value}" for name, value in env.items()), PROGRAM]
        return answers(run_job(len(bindings), *wrapper, *command, *questions))

    return ask_ranks


def test_resources_say_what_a_rank_is_bound_within(ask):
    types = ["Machine", "Package", "NUMANode", "L3Cache", "Core", "PU"]
    found = ask(TWO_PACKAGES, [[5], [0, 1], [0, 2], [0, 4], [0, 8]], "resources")["resources"]
    assert [text.split() for text in found] == [
        [f"hwloc://{name}={str(i < within).lower()}" for i, name in enumerate(types)]
        for within in (6, 5, 4, 2, 1)
    ]


def test_guided_splits(ask):
    packages = "0123 0123 0123 0123 4 null"
    nothing = "null null null null null null"
    everyone = "012345 012345 012345 012345 012345 012345"
    expected = {
        "guided=hwloc://Machine": everyone,
        "guided=mpi_shared_memory": everyone,
        "guided=hwloc://Package": packages,
        "resource=hwloc://Package": packages,
        "guided=socket": packages,
        "guided=NUMANode": "012 012 012 3 4 null",
        "resource=hwloc://l3cache": "012 012 012 3 4 null",
        "guided=hwloc://Core": "01 01 2 3 4 null",
        "guided=hwloc://PU": "0 1 2 3 4 null",
        "guided=hwloc://L2Cache": nothing,
        "guided=hwloc://Nonsense": nothing,
        "guided=": nothing,
        "reversed=Package": "3210 3210 3210 3210 4 null",
        "without-0=Package": "null 123 123 123 4 null",
        "inter=Package": "13 02 13 02 null null",
        "pset=mpi://WORLD": everyone,
        "pset=mpi://SELF": "0 1 2 3 4 5",
        "pset=app://nonsense": nothing,
    }
    found = ask(TWO_PACKAGES, [[0], [1], [2], [4], [8], [0, 8]], *expected)
    assert {question: " ".join(each) for question, each in found.items()} == expected


def levels(found):
    return [text.replace("hwloc://", "") for text in found["levels"]]


def test_unguided_splits_descend_through_strict_subsets(ask):
    assert levels(ask(TWO_PACKAGES, [[0], [1], [2], [4], [8], [0, 8]], "levels")) == [
        "Package=0123 NUMANode=012 Core=01 PU=0",
        "Package=0123 NUMANode=012 Core=01 PU=1",
        "Package=0123 NUMANode=012 Core=2",
        "Package=0123 NUMANode=3",
        "Package=4",
        "",
    ]


def test_unguided_splits_take_the_larger_part_first(ask):
    assert levels(ask(ONE_NUMA_NODE_FOR_TWO_PACKAGES, [[0], [4], [8]], "levels")) == [
        "NUMANode=01 Package=0",
        "NUMANode=01 Package=1",
        "Package=2",
    ]


def test_of_overlapping_numa_nodes_the_nearest_counts(ask):
    found = ask(TWO_KINDS_OF_MEMORY, [[0], [2], [4], [0, 4]], "guided=NUMANode")
    assert found["guided=NUMANode"] == ["01", "01", "2", "null"]


@pytest.mark.system
def test_equal_parts_of_two_nodes_stay_apart(ask, network):
    questions = "guided=Package", "levels"
    bindings = [[0], [0], [2], [8]]
    found = ask(TWO_PACKAGES, bindings, *questions, wrapper=network(2).wrapper)
    assert found["guided=Package"] == ["02", "1", "02", "3"]
    assert levels(found) == [
        "Machine=02 Core=0",
        "Machine=13 Package=1",
        "Machine=02 Core=2",
        "Machine=13 Package=3",
    ]


def test_this_machine(run_job):
    found = answers(run_job(2, *ON_ONE_PROCESSOR, PROGRAM, "resources", "guided=PU", "levels"))
    assert {"hwloc://NUMANode=true", "hwloc://PU=true"} <= set(found["resources"][0].split())
    assert found["guided=PU"] == ["01", "01"]
    assert found["levels"] == ["", ""]


@pytest.mark.parametrize(
    "question, loaded", [("shared=", "no"), ("guided=mpi_shared_memory", "no"), ("levels", "yes")]
)
def test_hwloc_is_loaded_only_when_needed(run_job, question, loaded):
    assert answers(run_job(2, PROGRAM, question, "loaded", env=ONLY_SHM))["loaded"] == [loaded] * 2


def test_two_kinds_of_resource_at_once_are_an_error(run_job):
    for answer in answers(run_job(2, PROGRAM, "both=Core"))["both=Core"]:
        assert "both mpi_hw_resource_type and mpi_pset_name" in answer


def test_a_rank_without_the_module_says_so_and_keeps_no_other_waiting(run_job, tmp_path):
    shutil.copy(BUILD_DIR / "lib/libtagwire.so.0", tmp_path)
    script = '[ "$TAGWIRE_RANK" = 0 ] && export LD_LIBRARY_PATH="$0"; exec "$@"'
    command = [*ON_ONE_PROCESSOR, "sh", "-c", script, tmp_path, PROGRAM, "resources", "guided=PU"]
    found = answers(run_job(2, *command, env=ONLY_SHM))
    assert "cannot load the topology module" in found["resources"][0]
    assert "cannot load the topology module" in found["guided=PU"][0]
    assert found["guided=PU"][1] == "1"
