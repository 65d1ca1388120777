"""Tests in the Soft-RoCE guest of tools/rdma-vm. One boot serves all that were selected.

    @in_guest({"lossy": job(2, BUILD_DIR / "tests/queue/c-api", netem="loss 1%")})
    def test_c_api(outcome):
        assert "rank 1 passed" in outcome.stdout
"""

import shlex
import subprocess
from dataclasses import dataclass, field

import pytest
from places import BUILD_DIR, RUNNER, SOURCE_DIR

BOOT_TIMEOUT = 180
TOTAL_TIMEOUT = 1400

# The user may still read every file, since the build may lie in a private directory.
AS_NOBODY = """setpriv --reuid=65534 --regid=65534 --clear-groups
    --inh-caps=+dac_read_search --ambient-caps=+dac_read_search""".split()

MEND_LINK = """
for i in 0 1; do
  tc qdisc del dev veth$i root 2>/dev/null
  ip link set veth$i up
  ip neigh replace 192.0.2.$((2 - i)) lladdr 02:00:00:00:00:0$((2 - i)) dev veth$i
done
for i in 0 1; do
  for _ in {1..100}; do
    [[ $(</sys/class/infiniband/rxe$i/ports/1/state) == *ACTIVE ]] && break
    sleep 0.1
  done
done"""


@dataclass(eq=False)
class Command:
    """Runs in a PID namespace of its own, so that it leaves nothing behind for the next."""

    words: list
    env: dict = field(default_factory=dict)
    timeout: int = 120
    check: bool = True  # Whether an exit with an error fails the test.
    netem: str = ""  # Impairs both directions of the link.
    harms_link: bool = False  # The command itself changes the link, which is mended afterwards.
    locked_kib: int = 0  # Runs as a user other than root, with this `ulimit -l`.

    def line(self):
        words = ["env", *(f"{name}={value}" for name, value in self.env.items()), *self.words]
        if self.locked_kib:
            words = ["prlimit", f"--memlock={self.locked_kib * 1024}", *AS_NOBODY, *words]
        return [str(word) for word in words]

    def script(self, name):
        lines = []
        if self.netem:
            lines += [
                f"tc qdisc add dev veth{i} root netem limit 100000 {self.netem} || exit"
                for i in (0, 1)
            ]
        confined = f"unshare -pf --mount-proc timeout -k 5 {self.timeout} {shlex.join(self.line())}"
        lines += [
            "SECONDS=0",
            f"{confined} >/tmp/stdout 2>/tmp/stderr",
            "status=$?",
            f"cp /tmp/stdout {name}.stdout; cp /tmp/stderr {name}.stderr",
            f"echo $status $SECONDS >{name}.status",
        ]
        if self.netem or self.harms_link:
            lines.append(MEND_LINK)
        return "\n".join(lines) + "\n"


def job(ranks, *words, **options):
    """A Command under tagwire-run whose even ranks use rxe0, and odd ones rxe1."""
    pick_device = 'export TAGWIRE_DEVICES=rxe$((TAGWIRE_RANK % 2)); exec "$@"'
    return Command([RUNNER, "-n", ranks, "sh", "-c", pick_device, "sh", *words], **options)


def in_guest(commands):
    """Makes a system test of each named Command. The fixture `outcome` says how it went."""
    cases = [pytest.param(c, id=name, marks=pytest.mark.system) for name, c in commands.items()]
    return pytest.mark.parametrize("outcome", cases, indirect=True)


def boot(run, commands, directory):
    """Runs the commands in turn. Gives for each a problem or None, and a CompletedProcess."""
    (directory / "script").write_text("".join(c.script(i) for i, c in enumerate(commands)))
    limit = min(TOTAL_TIMEOUT, BOOT_TIMEOUT + sum(command.timeout for command in commands))
    vm = [SOURCE_DIR / "tools/rdma-vm", "-t", limit, "-k", "kernel.log", "-s", BUILD_DIR]
    # The first boot also downloads the kernel.
    guest = run(*vm, "bash", "script", cwd=directory, timeout=limit + 300, check=False)

    def read(name):
        path = directory / name
        return path.read_text(errors="replace") if path.exists() else ""

    def judge(i, command):
        if not (ending := read(f"{i}.status")):
            result = subprocess.CompletedProcess(command.line(), None, guest.stdout, guest.stderr)
            return "did not finish, because the guest stopped", result
        status, seconds = map(int, ending.split())
        output = read(f"{i}.stdout"), read(f"{i}.stderr")
        result = subprocess.CompletedProcess(command.line(), status, *output)
        if status != 0 and seconds >= command.timeout:
            return f"was still running after {command.timeout} s", result
        return f"exited with status {status}" if command.check and status != 0 else None, result

    return {command: judge(i, command) for i, command in enumerate(commands)}
