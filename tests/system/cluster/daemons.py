"""A real sshd or a real Slurm on some hosts. They have their own keys and files."""

import os
import shlex
import time


def wait_until(ready, what):
    deadline = time.monotonic() + 60
    while not ready():
        assert time.monotonic() < deadline, f"{what} did not come in time"
        time.sleep(0.05)


def boot(start, host, name, script, directory):
    """Runs a script as process 1 of a host with its own name and /run. All ends with the test."""
    own = ["unshare", "--uts", "--mount", "--pid", "--mount-proc", "--kill-child"]
    prepare = f"echo {name} >/proc/sys/kernel/hostname; mount -t tmpfs tmpfs /run"
    with open(directory / f"{name}.log", "w") as log:
        command = [*host.prefix, *own, "sh", "-ec", f"{prepare}; {script}"]
        return start(*command, cwd=directory, stdout=log, stderr=log)


def start_sshd(run, start, hosts, directory):
    """Gives the ssh command by which hosts.switch reaches node0, node1 and so on."""
    for key in "host_key", "user_key", "wrong_key":
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / key)
    (directory / "sshd_config").write_text(
        f"HostKey {directory}/host_key\nAuthorizedKeysFile {directory}/user_key.pub\n"
        f"PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nSetEnv HOME=/run\n"
    )
    (directory / "known_hosts").write_text("* " + (directory / "host_key.pub").read_text())
    names = [f"Host node{i}\nHostName {host.address}" for i, host in enumerate(hosts)]
    (directory / "ssh_config").write_text(
        "\n".join(names) + "\nHost absent\nHostName 10.77.0.200\n"
        f"Host locked\nHostName {hosts[0].address}\nIdentityFile {directory}/wrong_key\n"
        f"Host node*\nIdentityFile {directory}/user_key\n"
        f"Host *\nUserKnownHostsFile {directory}/known_hosts\nIdentitiesOnly yes\n"
    )
    hosts.switch.ip("address add 10.77.0.254/24 dev bridge0")
    # A locked root account would be refused even with a key.
    (directory / "shadow").write_text("root:*:1::::::\n")
    script = """mkdir /run/sshd; mount --bind shadow /etc/shadow
        /usr/sbin/sshd -De -f "$(pwd)/sshd_config" & wait"""
    for i, host in enumerate(hosts):
        boot(start, host, f"node{i}", script, directory)
        wait_until(lambda: "listening" in (directory / f"node{i}.log").read_text(), "sshd")
    return f"ssh -F {directory}/ssh_config"


SLURM_CONF = """
ClusterName=test
SlurmctldHost=login
SlurmUser=root
StateSaveLocation=/run/state
SlurmdSpoolDir=/run/spool
TmpFS=/run
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_min_interval=0,batch_sched_delay=0,bf_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
MailProg=/bin/true
MpiDefault=none
NodeName={nodes} CPUs={cpus} RealMemory=1000
PartitionName=all Nodes={nodes} Default=YES
"""


def start_slurm(run, start, hosts, directory, cpus):
    """Gives the words that run a command on the login host. The nodes are node0 and so on."""
    names = {f"node{i}": host for i, host in enumerate(hosts)}
    (directory / "slurm.conf").write_text(SLURM_CONF.format(nodes=",".join(names), cpus=cpus))
    # It uses no cgroup, but would look for the kind that there is.
    (directory / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    addresses = "".join(f"{host.address} {name}\n" for name, host in names.items())
    (directory / "hosts").write_text(f"127.0.0.1 localhost\n10.77.0.254 login\n{addresses}")
    hosts.switch.ip("link set lo up", "address add 10.77.0.254/24 dev bridge0")
    path = f"PATH={os.environ['PATH']}:/usr/sbin"
    run("env", path, "mungekey", "-k", directory / "key")
    settings = ["env", path, f"SLURM_CONF={directory}/slurm.conf"]

    def boot_with(daemon, host, name):
        script = f"""export {shlex.join(settings[1:])}
            mount --bind hosts /etc/hosts; mount -t tmpfs tmpfs /dev/shm
            mkdir /run/munge /run/state /run/spool
            munged -f --key-file "$(pwd)/key" --log-file /run/log --seed-file /run/seed
            {daemon} -D & touch {name}.started; wait"""
        return boot(start, host, name, script, directory).pid

    login = boot_with("slurmctld", hosts.switch, "login")
    wait_until((directory / "login.started").exists, "munge")
    for name, host in names.items():
        boot_with("slurmd", host, name)
    there = ["nsenter", "-a", "-t", run("pgrep", "-P", login).stdout.strip(), *settings]
    states = [*there, "sinfo", "-ho%t %D"]
    wait_until(lambda: run(*states, check=False).stdout == f"idle {len(hosts)}\n", "Slurm")
    return there
