"""Fixtures shared by all tests. TW_BUILD_DIR names the build under test (default: build/).

    def test_hostname(run_job):
        assert len(run_job(2, "hostname").stdout.splitlines()) == 2

    @pytest.mark.gtest("tests/queue/queue-tests")  # one pytest case per GoogleTest case
    def test_queue(gtest_case):
        gtest_case.run(ranks=2)
"""

import contextlib
import functools
import os
import re
import shlex
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

import conda
import guest
import pytest
from hosts import Hosts
from places import BUILD_DIR, RUNNER, SOURCE_DIR

DEFAULT_TIMEOUT = 60

# Tests with one of these markers run only when the option of the same name is given.
OPT_IN = {
    "system": "need root, a guest or daemons",
    "large": "need too much memory or time for CI",
}


def start_command(*command, env=None, **popen_options):
    """Starts a command in a process group of its own, with text pipes for its output.

    `env` is added to the environment, which inherits no TAGWIRE_ setting.
    """
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("TAGWIRE_")}
    defaults = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "text": True,
        "start_new_session": True,
    }
    words = [word if isinstance(word, bytes) else str(word) for word in command]
    return subprocess.Popen(words, env=inherited | (env or {}), **(defaults | popen_options))


def kill_group(process):
    # Once a process has been reaped its number may belong to someone else.
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run_command(*command, input=None, timeout=DEFAULT_TIMEOUT, check=True, **options):
    """Runs a command to its end and returns a CompletedProcess.

    Fails the test if the command outlasts `timeout` or, with `check`, exits with an error.
    """
    if input is not None:
        options["stdin"] = subprocess.PIPE
    with start_command(*command, **options) as process:
        problem = None
        try:
            stdout, stderr = process.communicate(input, timeout)
            if check and process.returncode != 0:
                problem = f"exited with status {process.returncode}"
        except subprocess.TimeoutExpired as expired:
            stdout, stderr = expired.stdout, expired.stderr
            problem = f"was still running after {timeout} s"
        finally:
            kill_group(process)
    if problem:
        line = shlex.join(os.fsdecode(word) for word in process.args)
        pytest.fail(f"{line} {problem}\n{tail(stdout)}{tail(stderr)}", pytrace=False)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run_ranks(ranks, *command, **options):
    return run_command(RUNNER, "-n", ranks, *command, **options)


def tail(output):
    end = (output or "")[-8000:]
    return end.decode(errors="replace") if isinstance(end, bytes) else end


@pytest.fixture(scope="session")
def source_dir():
    return SOURCE_DIR


@pytest.fixture(scope="session")
def build_dir():
    return BUILD_DIR


@pytest.fixture(scope="session")
def runner():
    return RUNNER


@pytest.fixture(scope="session")
def sanitized():
    """Whether the build has sanitizers, under which memory and CPU budgets mean little."""
    return "-fsanitize=" in (BUILD_DIR / "compile_commands.json").read_text()


@pytest.fixture(scope="session")
def mpifort():
    """The Fortran wrapper. Skips the test if the build has no Fortran."""
    if not (BUILD_DIR / "lib/mpi/libmpifort_abi.so").exists():
        pytest.skip("this build has no Fortran")
    return BUILD_DIR / "tools/tagwire-mpifort"


@pytest.fixture(scope="session")
def mpich(sanitized):
    """The prefix of MPICH 5: the one that TW_MPICH names, or else conda-forge's."""
    if sanitized:
        pytest.skip("MPICH's programs and library have no sanitizers")
    if named := os.environ.get("TW_MPICH"):
        assert Path(named, "bin/mpicxx_abi").exists(), "TW_MPICH names no MPICH with the MPI ABI"
        return Path(named)
    return conda.environment(run_command, "mpich", "mpich=5")


@pytest.fixture(scope="session")
def mpich_python(sanitized):
    """conda-forge's Python, with packages that were built with MPICH."""
    if sanitized:
        pytest.skip("these packages have no sanitizers")
    packages = ["mpich=5", "mpi4py", "petsc4py", "petsc=*=real*", "h5py=*=mpi_mpich*"]
    return conda.environment(run_command, "mpich-packages", *packages) / "bin/python"


@pytest.fixture(scope="session")
def mpich_solver(mpich, tmp_path_factory):
    """examples/solver.c, built with MPICH. Its RPATH names that library, as conda's programs do."""
    program, source = tmp_path_factory.mktemp("mpich") / "solver", SOURCE_DIR / "examples/solver.c"
    rpath = f"-Wl,--disable-new-dtags,-rpath,{mpich}/lib"
    run_command(mpich / "bin/mpicc", "-cc=cc", rpath, source, "-o", program)
    return program


@pytest.fixture(scope="session")
def run():
    """run(*command, input=, env=, timeout=, check=, **popen_options): see run_command."""
    return run_command


@pytest.fixture(scope="session")
def run_job():
    """run_job(ranks, *command, ...): the same under tagwire-run."""
    return run_ranks


@pytest.fixture
def start():
    """start(*command, env=, **popen_options) gives a Popen that is killed after the test."""
    with contextlib.ExitStack() as cleanup:

        def start_until_test_ends(*command, **options):
            process = cleanup.enter_context(start_command(*command, **options))
            cleanup.callback(kill_group, process)
            return process

        yield start_until_test_ends


@pytest.fixture
def network():
    """network(count, mtu=, ipv6=) gives Hosts that are deleted after the test: see hosts.py."""
    with contextlib.ExitStack() as cleanup:
        yield functools.partial(Hosts, run_command, run_ranks, cleanup)


@pytest.fixture(scope="session")
def guest_outcomes(request, sanitized, tmp_path_factory):
    """Boots the guest once, for the commands of all selected tests."""
    if sanitized:
        pytest.skip("an emulated guest is too slow for sanitizers")
    calls = [item.callspec.params for item in request.session.items if hasattr(item, "callspec")]
    commands = [params["outcome"] for params in calls if "outcome" in params]
    return guest.boot(run_command, commands, tmp_path_factory.mktemp("guest"))


@pytest.fixture
def outcome(request, guest_outcomes):
    """What became of the test's command in the guest, as a CompletedProcess: see guest.py."""
    problem, result = guest_outcomes[request.param]
    if problem:
        line = shlex.join(result.args)
        pytest.fail(f"{line} {problem}\n{tail(result.stdout)}{tail(result.stderr)}", pytrace=False)
    return result


@dataclass
class GoogleTestCase:
    binary: Path
    name: str

    def run(self, ranks=None, prefix=(), **options):
        """Runs the case alone, or as every rank of a job. `prefix` is a wrapping command."""
        command = [*prefix, self.binary, f"--gtest_filter={self.name}", "--gtest_color=no"]
        launch = functools.partial(run_ranks, ranks) if ranks else run_command
        result = launch(*command, **options)
        if skipped := re.search(r": Skipped\n(.*)", result.stdout):
            pytest.skip(skipped[1])
        assert result.stdout.count(f"[       OK ] {self.name}") == (ranks or 1), result.stdout
        return result


@functools.cache
def gtest_names(binary, pattern):
    listing = run_command(binary, "--gtest_list_tests", f"--gtest_filter={pattern}").stdout
    names, suite = [], ""
    for indent, word in re.findall(r"^( *)(\S+)(?: +#.*)?$", listing, re.MULTILINE):
        if indent:
            names.append(suite + word)
        else:
            suite = word
    assert names, f"{binary} has no test that matches {pattern}"
    return names


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("gtest"):
        binary = BUILD_DIR / marker.args[0]
        names = gtest_names(binary, marker.kwargs.get("filter", "*"))
        metafunc.parametrize("gtest_case", [GoogleTestCase(binary, n) for n in names], ids=names)


def pytest_addoption(parser):
    for name, reason in OPT_IN.items():
        parser.addoption(f"--{name}", action="store_true", help=f"add the tests that {reason}")


def pytest_configure(config):
    config.addinivalue_line("markers", "gtest(binary, filter='*'): parametrizes gtest_case")
    for name, reason in OPT_IN.items():
        config.addinivalue_line("markers", f"{name}: tests that {reason}")


def pytest_collection_modifyitems(config, items):
    unwanted = [name for name in OPT_IN if not config.getoption(name)]
    left_out = {item for item in items if any(map(item.get_closest_marker, unwanted))}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]
    for item in items:
        if item.get_closest_marker("system") and os.geteuid() != 0:
            if "outcome" not in item.fixturenames:  # The guest needs no privilege.
                item.add_marker(pytest.mark.skip(reason="it needs root"))
