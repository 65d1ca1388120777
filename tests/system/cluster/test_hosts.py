"""tagwire-run with several hosts, all of which are this machine behind a stand-in for ssh."""

import signal
import time

import pytest
from places import BUILD_DIR, LOCAL_SSH, RUNNER

WHERE = ["sh", "-c", "echo $TAGWIRE_RANK ${TW_HOST:-here}"]


@pytest.fixture
def launch(run):
    return lambda *words, **options: run(RUNNER, "--ssh", LOCAL_SSH, *words, **options)


def hosts_by_rank(result):
    places = dict(line.split() for line in result.stdout.splitlines())
    return " ".join(places[str(rank)] for rank in range(len(places)))


@pytest.mark.parametrize(
    "options, expected",
    [
        ("--host a,b:2", "a b b"),
        ("-H a,b,a -np 3", "a a b"),
        ("-host a:2 -host localhost", "a a here"),
        ("--host a:4,b:4 -n 5", "a a a a b"),
        ("--host a,b -n 5 --oversubscribe --allow-run-as-root", "a a a b b"),
        ("--host a:3,b --map-by node", "a b a a"),
        ("--host a,b --map-by node -n 5", "a b a b a"),
        ("--host a:9,b --map-by ppr:2:node", "a a b b"),
        ("--host fd00::1,[fd00::2]:2,me@c", "fd00::1 fd00::2 fd00::2 me@c"),
    ],
)
def test_mapping(launch, options, expected):
    assert hosts_by_rank(launch(*options.split(), *WHERE)) == expected


@pytest.mark.parametrize(
    "text",
    [
        b"a slots=2\nb\n",
        b"a:2\nb:1",
        b"a\nb\na\n",
        b"# nodes\n\n\ta\tslots = 2  max_slots=4 # big\n  b  \n\n",
        b"\xef\xbb\xbfa slots=2\r\n\r\n\xef\xbb\xbfb\r\n",
        b"a\xc2\xa0slots=2\rb\r",
    ],
)
def test_host_files_as_people_write_them(launch, tmp_path, text):
    (tmp_path / "hosts").write_bytes(text)
    assert hosts_by_rank(launch("-hostfile", tmp_path / "hosts", *WHERE)) == "a a b"


def test_a_huge_host_file_is_read_quickly(launch, tmp_path):
    (tmp_path / "hosts").write_text("".join(f"node{i}\n" for i in range(300_000)) + "a b\n")
    result = launch("--hostfile", tmp_path / "hosts", "true", check=False, timeout=30)
    assert "hosts:300001: " in result.stderr


@pytest.mark.parametrize(
    "text, complaint",
    [
        (b"a\n\nb slots=two\n", "hosts:3: 'two' is not a number of slots"),
        (b"a b\n", "hosts:1: expected slots=N after the host, not 'b'"),
        (b"a:2 slots=3\n", "hosts:1: the slots are given twice"),
        (b"a:0\n", "hosts:1: '0'"),
        (b"-oProxyCommand=x\n", "hosts:1: '-oProxyCommand=x' is not a host name"),
        (b"a;b\n", "not a host name"),
        (b"# nothing\n", "names no host"),
        ("a\n".encode("utf-16"), "UTF-16"),
        (None, "cannot read"),
    ],
)
def test_a_wrong_host_file_is_named(launch, tmp_path, text, complaint):
    if text is not None:
        (tmp_path / "hosts").write_bytes(text)
    result = launch("--hostfile", tmp_path / "hosts", "true", check=False)
    assert result.returncode == 2 and complaint in result.stderr


@pytest.mark.parametrize(
    "arguments, status, complaint",
    [
        ("--host a/b true", 2, "--host: 'a/b' is not a host name"),
        ("--host a --map-by rack true", 2, "'rack' is not"),
        ("--host a --map-by ppr:1:node -n 2 true", 2, "room for 1 ranks, not 2"),
        ("--host a -x TW_UNSET true", 0, "not passed to the ranks: TW_UNSET"),
        ("--host a --timeout soon true", 2, "'soon' is not"),
        ("--host a true :", 2, "no program"),
        ("--host a:40000,b:40000 true", 2, "at most 65536"),
        ("--host a,silent no-such-program", 127, "'no-such-program': No such file"),
        ("--host a --wdir /no/such true", 1, "cannot enter '/no/such' (see --wdir)"),
        ("--host a,refusing sleep 100", 1, "agent on host refusing: refusing: Permission denied"),
        ("--host a,silent --host-timeout 2 sleep 100", 1, "host silent has not answered for 2 s"),
        ("--host a false", 1, "rank 0 on a exited with status 1"),
    ],
)
def test_mistakes_are_named(launch, arguments, status, complaint):
    result = launch(*arguments.split(), check=False, timeout=10)
    assert result.returncode == status and complaint in result.stderr


def test_several_programs(launch):
    say = ["sh", "-c", "echo $TAGWIRE_RANK ${TW_HOST}/$0/$X/$TAGWIRE_SIZE"]
    first = ["--host", "a,b:2", "-x", "X=1", "-n", 2, *say, "one"]
    result = launch(*first, ":", *say, "two", ":", "-H", "c", "-x", "X=2", *say, "three")
    assert hosts_by_rank(result) == "a/one/1/4 b/one/1/4 b/two/1/4 c/three/2/4"


def test_no_shell_sees_arguments_variables_or_the_directory(launch, tmp_path):
    nasty = "$(touch x) `y` ; 'a\" \\ *\n"
    (tmp_path / nasty).mkdir()
    script = 'printf "%s|" "$1" "$A" "$B" "$TAGWIRE_RAILS" "$LEFT" "$(pwd; echo)"; printf "$PWD" >f'
    passed = ["-x", "A", "-x", f"B={nasty}", "--wdir", nasty]
    settings = {"A": nasty, "TAGWIRE_RAILS": "1", "LEFT": "behind"}
    result = launch("-H", "a", *passed, "sh", "-c", script, "sh", nasty, env=settings, cwd=tmp_path)
    assert result.stdout.split("|")[:5] == [nasty, nasty, nasty, "1", ""]
    assert (tmp_path / nasty / "f").exists()


def test_input_and_binary_output_cross_whole(launch):
    data = bytes(range(256)) * 4096
    assert launch("-H", "a", "cat", input=data, text=False).stdout == data


def test_tagged_output(launch):
    result = launch("-H", "a,b", "--tag-output", "sh", "-c", "printf 'x\\n\\ny\\n'; echo z >&2")
    for rank in (0, 1):
        tag = f"[1,{rank}]<stdout>:"
        ours = [line for line in result.stdout.splitlines() if line.startswith(tag)]
        assert ours == [tag + "x", tag, tag + "y"]
        assert f"[1,{rank}]<stderr>:z\n" in result.stderr


def test_a_job_that_is_stopped_outlasts_the_host_timeout(start):
    trapping = ["sh", "-c", "trap 'echo got; exit 0' USR1; echo ready; while :; do sleep 1; done"]
    job = start(RUNNER, "--ssh", LOCAL_SSH, "-H", "a,b", "--host-timeout", 2, *trapping)
    assert [job.stdout.readline() for _ in range(2)] == ["ready\n"] * 2
    job.send_signal(signal.SIGTSTP)
    time.sleep(4)
    job.send_signal(signal.SIGCONT)
    time.sleep(0.3)
    job.send_signal(signal.SIGUSR1)
    assert job.communicate(timeout=10)[0] == "got\ngot\n" and job.returncode == 0


def test_a_deadlock_between_hosts(launch):
    result = launch("-H", "a,b", BUILD_DIR / "tests/system/failures/hangs", "sends", check=False)
    assert "they wait in a cycle: 0 -> 1 -> 0" in result.stderr
