"""tagwire-run with the variables and files of PBS, LSF and Grid Engine, and a stand-in for ssh."""

import os

import pytest
from places import LOCAL_SSH, RUNNER

HERE = os.uname().nodename


@pytest.fixture
def launch(run, tmp_path):
    """A value in bytes is the text of the file that its variable names."""

    def inside(variables, *options, check=True):
        settings = dict(variables)
        for name, value in variables.items():
            if isinstance(value, bytes):
                settings[name] = str(tmp_path / name)
                (tmp_path / name).write_bytes(value)
        where = ["sh", "-c", "echo $TAGWIRE_RANK ${TW_HOST:-here}"]
        return run(RUNNER, "--ssh", LOCAL_SSH, *options, *where, env=settings, check=check)

    return inside


def places(result):
    return " ".join(line.split()[1] for line in sorted(result.stdout.splitlines()))


@pytest.mark.parametrize(
    "variables",
    [
        {"PBS_NODEFILE": b"a\na\nb\n"},
        {"PBS_NODEFILE": b"\xef\xbb\xbfa\r\nb\r\n\r\na"},
        {"LSB_MCPU_HOSTS": "a 2 b 1 ", "LSB_HOSTS": "a a"},
        {"LSB_MCPU_HOSTS": "a 1 b 1 a 1"},
        {"LSB_DJOB_HOSTFILE": b"a\na\nb\n"},
        {"LSB_HOSTS": "a a b", "PBS_NODEFILE": ""},
        {"PE_HOSTFILE": b"a 2 all.q@a UNDEFINED\r\n\r\nb 1 all.q@b 0,0:0,1\n"},
    ],
    ids="+".join,
)
def test_the_hosts_are_the_allocations(launch, variables):
    assert places(launch(variables)) == "a a b"
    assert places(launch(variables, "-n", 2, "--map-by", "node")) == "a b"


def test_this_host_needs_no_login_under_the_schedulers_name_for_it(launch):
    name = HERE if "." in HERE else f"{HERE}.cluster.test"
    assert places(launch({"LSB_HOSTS": f"{name} b"})) == "here b"


@pytest.mark.parametrize("variables", [{"LSB_HOSTS": "a b"}, {"PBS_NODEFILE": "/no/such"}])
def test_named_hosts_come_before_the_allocation(launch, variables):
    assert places(launch(variables, "-H", "localhost:2,b")) == "here here b"


@pytest.mark.parametrize(
    "variable, value, complaint",
    [
        ("PBS_NODEFILE", "/no/such", "cannot read /no/such"),
        ("PBS_NODEFILE", b"\n", "names no host"),
        ("LSB_MCPU_HOSTS", "a 2 b", "'b' has no number of slots"),
        ("LSB_MCPU_HOSTS", "a b", "'b' is not a number of slots"),
        ("LSB_HOSTS", "a -v", "'-v' is not a host name"),
        ("PE_HOSTFILE", b"a\n", "'a' has no number of slots"),
        ("PE_HOSTFILE", b"", "names no host"),
    ],
)
def test_a_wrong_allocation_is_named(launch, variable, value, complaint):
    result = launch({variable: value}, "-n", 1, check=False)
    assert result.returncode == 2 and result.stdout == ""
    assert f"{variable}: " in result.stderr and complaint in result.stderr
