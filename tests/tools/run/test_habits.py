"""Command lines and wrapper scripts that were written for Open MPI or MPICH."""

import itertools
import os
import subprocess

import pytest
from places import BUILD_DIR, LOCAL_SSH, RUNNER

SCRIPTED_RANK = BUILD_DIR / "tests/tools/run/scripted-rank"


@pytest.fixture
def launch(run):
    return lambda *words, **options: run(RUNNER, "--ssh", LOCAL_SSH, *words, **options)


def saying(text):
    return ["sh", "-c", f'echo "$TAGWIRE_RANK {text}"']


def by_rank(result):
    said = dict(line.split(" ", 1) for line in result.stdout.splitlines())
    return " ".join(said[str(rank)] for rank in range(len(said)))


@pytest.mark.parametrize(
    "options, expected",
    [
        ("-hosts localhost -n 2", "here here"),
        ("-hosts a,b -n 5", "a b a b a"),
        ("-hosts a:2,b -n 4", "a a b a"),
        ("-f hosts -n 4", "a a b a"),
        ("-hosts a,b -ppn 2", "a a b b"),
        ("-ppn 2 -hosts a,b -n 7", "a a b b a a b"),
        ("-H a:9,b -N 2", "a a b b"),
        ("-H a,b -npernode 2 -n 3", "a a b"),
        ("-H a,b -N 2 --rank-by node", "a b a b"),
        ("-H a:3,b:3 -n 4 --rank-by node", "a b a a"),
        ("-H a:3,b:3 -n 4 --map-by node --rank-by slot", "a a b b"),
        ("-H a,b --rankfile ranks", "b c a b"),
    ],
)
def test_which_host_each_rank_gets(launch, tmp_path, options, expected):
    (tmp_path / "hosts").write_bytes(b"\xef\xbb\xbfa:2\r\nb\r\n")
    lines = [f"rank {rank}={host} slot=*\n" for rank, host in enumerate(["+n1", "c", "a", "b"])]
    (tmp_path / "ranks").write_text("".join(lines))
    result = launch(*options.split(), *saying("${TW_HOST:-here}"), cwd=tmp_path)
    assert (by_rank(result), result.stderr) == (expected, "")


def test_each_host_counts_its_own_sockets(run, tmp_path):
    ssh = tmp_path / "ssh"
    ssh.write_text(
        '#!/bin/sh\nwhile [ "$1" != -- ]; do shift; done\n'
        'HWLOC_SYNTHETIC="package:${2#sockets} core:2 pu:1" TW_HOST=$2 exec sh -c "$3"\n'
    )
    ssh.chmod(0o755)
    words = ["--ssh", ssh, "-H", "sockets1,sockets3", "--map-by", "ppr:1:socket"]
    assert by_rank(run(RUNNER, *words, *saying("${TW_HOST#sockets}"))) == "1 3 3 3"
    result = run(RUNNER, *words, "-n", 5, "true", check=False)
    assert result.returncode == 2 and "room for 4 ranks, not 5" in result.stderr


@pytest.mark.parametrize(
    "options, status, complaint",
    [
        ("-hostfil x", 2, "unknown option '-hostfil'; did you mean '-hostfile'?"),
        ("--mapby node", 2, "unknown option '--mapby'; did you mean '--map-by'?"),
        ("-npernod 2", 2, "did you mean '-npernode'?"),
        ("-xterm 0", 2, "unknown option '-xterm'"),
        ("-hnp x", 2, "unknown option '-hnp'"),
        ("-", 2, "unknown option '-'"),
        ("-prepend-rank", 2, "'-prepend-rank' is not supported: --tag-output"),
        ("-N 2 -n 3", 2, "-N 2 has room for 2 ranks, not 3"),
        ("-N 2 --map-by ppr:1:socket", 2, "give only one of"),
        ("--rank-by socket:span", 2, "not by :span"),
        ("--cpu-set 1-", 2, "--cpu-set: '1-' is not a list of cores"),
        ("-n 1 --cpu-set 99999", 1, "names core 99999"),
        ("-n 2 --stdin 2", 2, "a job of 2 has no rank 2"),
        ("--stdin some", 2, "'some' is not a rank, all or none"),
        ("-genv A", 2, "no program"),
        ("-genv", 2, "-genv needs a name and a value"),
        ("-n 1 --output-filename /dev/null/x", 1, "(see --output-filename): Not a directory"),
        ("-H a,refusing --npersocket 1", 1, "host refusing: refusing: Permission denied"),
        ("-H a --npersocket 1 --cpu-set 99999", 1, "names core 99999"),
    ],
)
def test_mistakes_are_named_and_nothing_runs(launch, options, status, complaint):
    result = launch(*options.split(), "echo", check=False, timeout=20)
    assert (result.returncode, result.stdout) == (status, "")
    assert complaint in result.stderr


def test_genv_reaches_every_program_and_env_only_its_own(launch):
    say = saying("$A/$B/$C")
    first = ["-env", "A", "-own", "-env", "B", "[a,b] =", "-n", 1, *say]
    result = launch(*first, ":", "-genv", "A", "all", "-genv", "C=3", *say)
    assert by_rank(result) == "-own/[a,b] =/3 all//3"


@pytest.mark.parametrize(
    "options, expected",
    [("-H a", "/"), ("-hosts a", "1/2"), ("-H a -genvall", "1/2"), ("-H a -envlist B", "/2")],
)
def test_the_variables_that_reach_another_host(launch, options, expected):
    result = launch(*options.split(), *saying("$A/$B"), env={"A": "1", "B": "2"})
    assert by_rank(result) == expected


def test_an_unset_variable_stays_unset(launch):
    result = launch("-n", 1, "-x", "TW_UNSET", *saying("${TW_UNSET-unset}"))
    assert by_rank(result) == "unset" and "TW_UNSET" in result.stderr


def test_mca_parameters_bring_one_note(launch):
    words = ["--mca", "btl", "^openib", "-mca", "pml", "ob1", "-n", 2, "echo", "x"]
    result = launch(*words, ":", "--gmca", "level", "-1", "true")
    [note] = result.stderr.splitlines()
    assert result.stdout == "x\nx\n" and "--mca is ignored (btl, pml, level)" in note
    assert launch("-q", *words).stderr == ""


@pytest.mark.parametrize(
    "reader, expected",
    [("0", "300000 0 0"), ("2", "0 0 300000"), ("none", "0 0 0"), ("all", "300000 " * 3)],
)
def test_who_reads_the_input(launch, reader, expected):
    words = ["-H", "localhost:2,a", "--stdin", reader, *saying("$(wc -c)")]
    assert by_rank(launch(*words, input="x" * 300_000)) == expected.strip()


def test_a_reader_that_has_left_does_not_hold_up_the_others(launch):
    words = ["--stdin", "all", "true", ":", "wc", "-c"]
    assert launch(*words, input="x" * 1_000_000, timeout=20).stdout == "1000000\n"


def test_nor_does_a_host_whose_readers_have_all_left(launch):
    """A child keeps the pipe open, so that no write to it fails before the host's part is over."""
    leaves = ["-H", "a", "sh", "-c", "exec 3<&0; sleep 100 &"]
    words = ["--stdin", "all", *leaves, ":", "-H", "b", "wc", "-c"]
    assert launch(*words, input="x" * 1_000_000, timeout=20).stdout == "1000000\n"


def test_no_input_is_consumed_when_nobody_reads(run):
    script = '"$0" -n 1 --stdin none sleep 0.1; cat'
    assert run("sh", "-c", script, RUNNER, input="kept").stdout == "kept"


@pytest.mark.parametrize(
    "value, directory, copied",
    [("a/b", "a/b/1", True), ("a:nocopy", "a/1", False), ("a:NOJOBID,nocopy", "a", False)],
)
def test_a_file_for_each_stream_of_each_rank(launch, tmp_path, value, directory, copied):
    stale = tmp_path / directory / "rank.03/stderr"
    stale.parent.mkdir(parents=True)
    stale.write_text("from an earlier job")
    script = "seq 30000; printf $TAGWIRE_RANK >&2"
    words = ["-H", "localhost:9,a:2", "--output-filename", value, "sh", "-c", script]
    result = launch(*words, cwd=tmp_path)
    numbers = "".join(f"{number + 1}\n" for number in range(30000))
    for rank in range(11):
        assert (tmp_path / directory / f"rank.{rank:02}/stdout").read_text() == numbers
        assert (tmp_path / directory / f"rank.{rank:02}/stderr").read_text() == str(rank)
    assert result.stdout.count("30000\n") == (11 if copied else 0)


def test_a_file_that_cannot_be_written_fails_the_job(launch, tmp_path):
    (tmp_path / "1/rank.0").mkdir(parents=True)
    (tmp_path / "1/rank.0/stdout").symlink_to("/dev/full")
    result = launch("-n", 1, "--output-filename", f"{tmp_path}:nocopy", "echo", "x", check=False)
    assert (result.returncode, result.stdout) == (1, "x\n")
    assert "rank.0/stdout: No space left" in result.stderr


@pytest.mark.parametrize(
    "text, expected",
    [
        ("$TAGWIRE_LOCAL_RANK/$TAGWIRE_LOCAL_SIZE", "0/3 0/2 1/3 1/2 2/3"),
        ("$OMPI_COMM_WORLD_LOCAL_RANK/$OMPI_COMM_WORLD_LOCAL_SIZE", "0/3 0/2 1/3 1/2 2/3"),
        ("$OMPI_COMM_WORLD_RANK/$OMPI_COMM_WORLD_SIZE", "0/5 1/5 2/5 3/5 4/5"),
        ("$MPI_LOCALRANKID", "0 0 1 1 2"),
    ],
)
def test_each_rank_knows_its_place_on_its_host(launch, text, expected):
    stale = {"TAGWIRE_LOCAL_RANK": "9", "MPI_LOCALRANKID": "9"}
    result = launch("-H", "localhost:3,a:2", "--map-by", "node", *saying(text), env=stale)
    assert by_rank(result) == expected


def test_the_local_variables_are_not_taken_for_misspelt_settings(run_job):
    libfabric_leaks = {"ASAN_OPTIONS": "detect_leaks=0"}
    assert run_job(1, BUILD_DIR / "tools/tagwire-info", env=libfabric_leaks).stderr == ""


def test_open_mpi_s_variables_do_not_look_like_its_launcher(run_job):
    detached = ["env", "-u", "TAGWIRE_LAUNCHER", "-u", "TAGWIRE_RANK", "-u", "TAGWIRE_SIZE"]
    steps = [SCRIPTED_RANK, "join", "info", "finalize"]
    assert run_job(2, *detached, *steps).stdout.count('"size": 1,') == 2
    result = run_job(2, *detached, "-u", "MPI_LOCALRANKID", *steps, check=False)
    assert "OMPI_COMM_WORLD_SIZE is 2" in result.stderr


CLOSED = [fds for count in (1, 2, 3) for fds in itertools.combinations(range(3), count)]
# Prints what the standard streams of the rank's agent and of that one's parent are.
STREAMS = """ls -l /proc/$PPID/fd/[012] /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/fd/[012] >"$0"
cat; echo out; echo err >&2; exec "$1" join next finalize"""


def assert_null_device(listing, closed):
    targets = [line.rsplit("/fd/")[1] for line in listing.read_text().splitlines() if "->" in line]
    assert [targets.count(f"{fd} -> /dev/null") for fd in closed] == [2] * len(closed), targets


@pytest.mark.parametrize("closed", CLOSED, ids=str)
def test_nothing_takes_the_number_of_a_closed_stream(run_job, tmp_path, closed):
    close = {"preexec_fn": lambda: [os.close(fd) for fd in closed], "stdin": subprocess.PIPE}
    result = run_job(1, "sh", "-c", STREAMS, tmp_path / "fds", SCRIPTED_RANK, **close)
    assert_null_device(tmp_path / "fds", closed)
    assert result.stdout == ("" if 1 in closed else "out\n")
    assert result.stderr == ("" if 2 in closed else "err\n")


def test_nor_on_a_host_whose_login_has_no_standard_error(run, tmp_path):
    ssh = tmp_path / "ssh"
    ssh.write_text('#!/bin/sh\nwhile [ "$1" != -- ]; do shift; done\nexec sh -c "$3" 2>&-\n')
    ssh.chmod(0o755)
    words = ["--ssh", ssh, "-H", "a", "sh", "-c", STREAMS, tmp_path / "fds", SCRIPTED_RANK]
    result = run(RUNNER, *words)
    assert_null_device(tmp_path / "fds", [2])
    assert (result.stdout, result.stderr) == ("out\n", "err\n")
