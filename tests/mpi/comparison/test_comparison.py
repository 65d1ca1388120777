"""The same MPI program must pass its own checks, and print the same, here and on Open MPI."""

import functools
from collections import defaultdict
from pathlib import Path

import pytest

SECTIONS = """
    send_modes late_receives exchanges completion persistent probes matched_probes wildcards tags
    cancellation truncation error_classes datatypes reductions communicators collectives
    derived groups attributes topologies forms two_groups windows files
""".split()


def sizes_for(ranks):
    return ["--quick"] if ranks > 3 else []


@pytest.fixture(scope="module")
def comparison(build_dir):
    return build_dir / "tests" / "mpi" / "comparison" / "comparison"


@pytest.fixture(scope="module")
def open_mpi_lines(run, tmp_path_factory):
    """Gives each section's lines for a number of ranks."""
    program = tmp_path_factory.mktemp("open-mpi") / "comparison"
    # As one unit, so that the standard headers are read once.
    unit = "".join(f'#include "{path}"\n' for path in sorted(Path(__file__).parent.glob("*.cpp")))
    flags = ["-std=c++20", "-DOMPI_SKIP_MPICXX", "-x", "c++", "-"]
    run("mpicxx.openmpi", *flags, "-o", program, input=unit, timeout=300)

    @functools.cache
    def lines_at(ranks):
        launcher = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", ranks]
        # Open MPI spins unless told that its ranks share cores with each other or anything else.
        settings = ["--bind-to", "none", "--mca", "mpi_yield_when_idle", "1"]
        settings += ["--mca", "btl", "self,vader"]
        lines = defaultdict(list)
        output = run(*launcher, *settings, program, *sizes_for(ranks), timeout=180).stdout
        for line in output.splitlines():
            lines[line.split()[0]].append(line)
        assert list(lines) == SECTIONS
        return lines

    return lines_at


@pytest.mark.parametrize("transport", ["shm", "udp"])
@pytest.mark.parametrize("section", SECTIONS)
@pytest.mark.parametrize("ranks", [1, 2, 3, 5, 8])
def test_same_output_as_open_mpi(
    run_job, comparison, open_mpi_lines, sanitized, ranks, section, transport
):
    if sanitized and (ranks, transport) not in [(1, "shm"), (2, "shm"), (5, "shm"), (5, "udp")]:
        pytest.skip("sanitizers are too slow for every size of job")
    settings = {"TAGWIRE_TRANSPORTS": transport, "TAGWIRE_DEVICES": "lo"}
    job = run_job(ranks, comparison, section, *sizes_for(ranks), env=settings)
    assert job.stdout.splitlines() == open_mpi_lines(ranks)[section]


def test_quick_mode_runs_every_section(run_job, comparison):
    lines = run_job(4, comparison, "--quick").stdout.splitlines()
    finished = [line for line in lines if line.endswith(": done")]
    assert finished == [f"{section} rank {rank}: done" for section in SECTIONS for rank in range(4)]
