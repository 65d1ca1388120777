"""libmpi_abi and its compiler wrappers, where no other MPI can serve as the reference."""

import fnmatch
import re
import shlex
import socket

import pytest


@pytest.fixture(scope="module")
def mpicc(build_dir):
    return build_dir / "tools" / "tagwire-mpicc"


@pytest.fixture(scope="module")
def ending(run, mpicc, source_dir, tmp_path_factory):
    """Compiled and linked in two steps, under a name that needs quoting."""
    program = tmp_path_factory.mktemp("ending") / "it's a $program"
    strict = ["-std=c89", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    run(mpicc, *strict, "-c", source_dir / "tests/mpi/ending.c", "-o", f"{program}.o")
    run(mpicc, f"{program}.o", "-o", program)
    return program


@pytest.mark.gtest("tests/mpi/mpi-tests")
def test_calls(gtest_case):
    gtest_case.run(ranks=2, env={"TAGWIRE_QUEUES": "1"})


def reads_of_rows(run_job, build_dir, case, rendezvous):
    command = [build_dir / "tests/mpi/mpi-tests", f"--gtest_filter=MappedRows.{case}"]
    settings = {"TAGWIRE_RENDEZVOUS": rendezvous, "TAGWIRE_STATS": "1", "TAGWIRE_QUEUES": "1"}
    stats = run_job(2, *command, env=settings).stderr
    return sum(map(int, re.findall(r"\breads\W+(\d+)", stats)))


@pytest.mark.parametrize("rendezvous, shapes", [("auto", 3), ("read", 5), ("tid", 0)])
def test_which_rows_are_copied_once(run_job, build_dir, rendezvous, shapes):
    """Each rank sends each of six shapes six times. One is irregular, and two are mostly gaps."""
    assert reads_of_rows(run_job, build_dir, "GoFromAnyShape*", rendezvous) == 12 * shapes


def test_short_rows_are_copied_once_at_first_and_then_tried_packed(run_job, build_dir):
    assert 16 <= reads_of_rows(run_job, build_dir, "ArriveWhileBoth*", "auto") < 2 * 45


@pytest.mark.parametrize("transport", ["shm", "udp"])
@pytest.mark.gtest("tests/mpi/mpi-tests", filter="Threads.*:TwoCommunicators.*")
def test_threads_on_several_queues(gtest_case, transport):
    settings = {"TAGWIRE_TRANSPORTS": transport, "TAGWIRE_DEVICES": "lo", "TAGWIRE_QUEUES": "3"}
    gtest_case.run(ranks=2, env=settings)


def test_a_rank_does_without_queues_that_it_cannot_open(run, build_dir):
    settings = {"TAGWIRE_TRANSPORTS": "udp", "TAGWIRE_DEVICES": "lo", "TAGWIRE_QUEUES": "3"}
    bench = build_dir / "benchmarks/tagwire-bench"
    command = [bench, "threads=3", "--thread-multiple", "-cW1", "-i1"]
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        settings["TAGWIRE_UDP_PORTS"] = str(probe.getsockname()[1])
    assert "could open only 1 queue" in run(*command, env=settings).stderr


def test_a_program_runs_alone_and_can_be_profiled(run, ending):
    assert run(ending, env={"LD_LIBRARY_PATH": ""}).stdout == "size 1, profiled 1"


@pytest.mark.parametrize("code, status", [(42, 42), (-1, 255), (256, 1)])
def test_abort_gives_the_status_and_keeps_the_last_output(run, run_job, ending, code, status):
    alone = run(ending, "abort", code, check=False)
    in_a_job = run_job(3, ending, "abort", code, check=False)
    for result in alone, in_a_job:
        assert result.returncode == status
        assert "profiled 1" in result.stdout
        assert "MPI_Abort" in result.stderr


@pytest.mark.parametrize(
    "how, message",
    [
        ("rank", r"rank 1 .*MPI_Send: destination rank 41 .*MPI_ERR_RANK"),
        ("early", r"MPI_Comm_size: called before MPI_Init"),
        ("late", r"MPI_Barrier: called after MPI_Finalize"),
        ("unfinalized", r"rank 1 .*without finalizing"),
    ],
)
def test_an_error_ends_the_job_by_default(run_job, ending, how, message):
    result = run_job(2, ending, how, check=False)
    assert result.returncode != 0
    assert re.search(message, result.stderr), result.stderr


@pytest.mark.parametrize("launcher", ["alone", "shm", "udp", "pmix"])
def test_sessions_may_follow_finalize(run, runner, ending, launcher):
    mpirun = "mpirun.openmpi --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo"
    prefix = {"alone": [], "pmix": [*mpirun.split(), "-n", 3]}.get(launcher, [runner, "-n", 3])
    env = {"TAGWIRE_TRANSPORTS": "udp", "TAGWIRE_DEVICES": "lo"} if launcher == "udp" else {}
    if launcher == "pmix":
        env["ASAN_OPTIONS"] = "detect_leaks=0"
    result = run(*prefix, ending, "session", "mpi://WORLD", 0, env=env)
    assert re.findall(r"sum (\d+)", result.stdout) == (["6"] * 6 if prefix else ["1"] * 2)
    assert result.stderr == ""


def test_a_session_that_cannot_start_returns_the_cause(run, ending):
    assert "TAGWIRE_EAGER_LIMIT" in run(ending, "try", env={"TAGWIRE_EAGER_LIMIT": "much"}).stdout


def test_a_late_session_does_without_the_ranks_that_have_exited(run_job, ending):
    result = run_job(4, ending, "session", "mpi://SELF", 2)
    assert re.findall(r"sum (\d+)", result.stdout) == ["1"] * 4
    assert result.stderr == ""
    result = run_job(4, ending, "session", "mpi://WORLD", 1, check=False)
    assert result.returncode != 0
    assert re.search("MPI_Comm_create_from_group: .*rank 0", result.stderr), result.stderr


def test_a_failure_to_start_names_its_cause(run, ending):
    result = run(ending, env={"TAGWIRE_TRANSPORTS": "pigeon"}, check=False)
    assert result.returncode != 0
    assert re.search("MPI_Init: .*pigeon", result.stderr), result.stderr


def functions_in(header):
    return set(re.findall(r"^TW_MPI\(\s*\w+,\s*(\w+)", header.read_text(), re.MULTILINE))


@pytest.fixture(scope="module")
def declared(build_dir):
    return functions_in(build_dir / "lib/mpi/bindings/mpi_functions.h")


# The manual's families. A function belongs to the first with a pattern that matches it.
FAMILIES = {
    "Handles as integers": "*_toint *_fromint *_c2f *_f2c",
    "One-sided": "Win_* Put* Get Get_c Rput* Rget* *ccumulate* Compare_and_swap Fetch_and_op",
    "Files": "File_* Register_datarep*",
    "Tool interface": "T_*",
    "Spawning and connecting": (
        "Comm_spawn* Comm_accept Comm_connect Comm_join *_port Lookup_name *ublish_name"
    ),
    "Fortran's kinds": "Abi_*_fortran_* Type_create_f90_*",
    "Start and end": "Init* Finalize* Abort Query_thread Is_thread_main Session_*",
    "Environment": (
        "Wtime Wtick *_version Abi_get_info Get_processor_name Get_hw_resource_info Pcontrol "
        "Alloc_mem Free_mem Info_*"
    ),
    "Partitioned messages": "Psend_init* Precv_init* Pready* Parrived",
    "Point-to-point": "*[Ss]end* *[Rr]ecv* *[Pp]robe Buffer_*",
    "Requests and statuses": (
        "Wait* Test* Start* Cancel Request_* Grequest_* Status_* Get_count* Get_elements*"
    ),
    "Datatypes": "Type_* Pack* Unpack* Get_address Aint_*",
    "Communicators": "Comm_* Intercomm_* Group_* Attr_* Keyval_*",
    "Topologies": "Cart* Dims_create Graph* Dist_graph_* Topo_test",
    "Collectives": (
        "*[Bb]arrier* *[Bb]cast* *[Gg]ather* *[Ss]catter* *[Aa]lltoall* *[Rr]educe* *[Ss]can* "
        "Op_*"
    ),
    "Errors": "Err* Add_error_* Remove_error_*",
}


def test_the_manual_lists_every_family_of_functions(source_dir, declared):
    manual = (source_dir / "docs/mpi.md").read_text()
    section = manual.split("\n## Functions\n")[1].split("\n## ")[0]
    rows = dict(re.findall(r"^\| ([^|]+) \|(.*)", section, re.MULTILINE)[2:])
    assert rows.keys() == FAMILIES.keys()
    left = set(declared)
    for family, patterns in FAMILIES.items():
        members = set()
        for pattern in patterns.split():
            names = fnmatch.filter(left - members, f"MPI_{pattern}")
            assert names, f"{pattern} names nothing"
            members.update(names)
        assert set(re.findall(r"`(MPI_\w+)`", rows[family])) <= members, family
        left -= members
    assert left == set()


def test_the_exports_are_the_declared_functions_and_their_twins(run, build_dir, declared):
    listing = run("nm", "-D", "--defined-only", build_dir / "lib/mpi/libmpi_abi.so.1").stdout
    address_of = {name: address for address, _, name in map(str.split, listing.splitlines())}
    public = {name for name in address_of if not name.startswith("tagwire_mpi_")}
    queries = {f"MPIX_Query_{kind}_support" for kind in ("cuda", "rocm", "hip")}
    extensions = functions_in(build_dir / "lib/mpi/bindings/mpi-ext.h")
    assert public == {p + name for name in declared | extensions for p in ("", "P")} | queries
    assert all(address_of[name] == address_of[f"P{name}"] for name in declared)


def test_what_a_process_has_once_is_only_in_libtagwire(run, build_dir):
    def names(library, *options):
        return run("nm", "-Cj", *options, build_dir / "lib" / library).stdout

    native = names("libtagwire.so", "--defined-only")
    own = names("mpi/libmpi_abi.so.1", "--defined-only")
    imported = names("mpi/libmpi_abi.so.1", "-D", "--undefined-only")
    for entry in "heap_key_of", "heap_file", "module_symbol", "open_bootstrap", "find_gpu_driver":
        assert f"tagwire::detail::{entry}(" in imported
    for part in "Heap::own(", "HeapFile::map(", "allocate_private_block(", "claim_pmix_rank(":
        assert part in native and part not in own


def test_the_cxx_wrapper_links_the_cxx_library(run, run_job, build_dir, tmp_path):
    source = """#include <mpi.h>
        #include <iostream>
        int main() { MPI_Init(nullptr, nullptr); std::cout << "hi\\n"; return MPI_Finalize(); }"""
    run(build_dir / "tools/tagwire-mpicxx", "-x", "c++", "-", "-o", tmp_path / "hi", input=source)
    assert run_job(2, tmp_path / "hi").stdout == "hi\nhi\n"


def test_show_prints_a_command_that_a_shell_reads_back(run, mpicc):
    odd = ["-DTEXT='a  b'", "$(x) *.c", ""]
    words = shlex.split(run(mpicc, "-show", *odd, env={"TAGWIRE_CC": "env my-cc"}).stdout)
    assert words[:2] == ["env", "my-cc"]
    assert [word for word in words if word in odd] == odd
    assert words[-1] == "-lmpi_abi"
    assert "-lmpi_abi" in run(mpicc, "-show").stdout
    assert "-lmpi_abi" not in run(mpicc, "-show", "-c", "a.c").stdout


def test_options_alone_link_nothing(run, mpicc):
    assert "version" in run(mpicc, "-v").stderr


@pytest.mark.parametrize("habit", ["only-sends", "freed-receive", "unmatched-freed", "listener"])
def test_an_unusual_but_correct_habit(run_job, build_dir, habit, tmp_path):
    run_job(2, build_dir / "tests/mpi/habits", habit, tmp_path / "cue", timeout=30)
