"""Ranks that Open MPI's mpirun starts on this host. test_slurm.py has several nodes."""

import pytest
from places import BUILD_DIR, RUNNER

COMPARISON = [BUILD_DIR / "tests/mpi/comparison/comparison", "--quick"]
HANGS = BUILD_DIR / "tests/system/failures/hangs"
LAUNCHED = BUILD_DIR / "tests/system/cluster/launched"
NO_LEAK_CHECK = {"ASAN_OPTIONS": "detect_leaks=0"}
EXPLAIN = {"TAGWIRE_EXPLAIN": "1"} | NO_LEAK_CHECK
MPIRUN = "mpirun.openmpi --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo".split()

either_launcher = pytest.mark.parametrize("launcher", [MPIRUN, [RUNNER]], ids=["pmix", "runner"])


@pytest.mark.parametrize("transport", ["shm", "udp"])
def test_under_open_mpis_mpirun(run, run_job, transport):
    settings = {"TAGWIRE_TRANSPORTS": "udp", "TAGWIRE_DEVICES": "lo"} if transport == "udp" else {}
    result = run(*MPIRUN, "-n", 3, *COMPARISON, env=EXPLAIN | settings)
    assert result.stdout == run_job(3, *COMPARISON).stdout
    assert f"rank 0 reaches rank 2 by {transport}" in result.stderr


def test_the_lookups_at_the_start_grow_as_the_logarithm_of_the_job(run):
    def most_gets(ranks):
        output = run(*MPIRUN, "-n", ranks, LAUNCHED, "costs", env=NO_LEAK_CHECK).stdout
        return max(int(line.split()[0]) for line in output.splitlines())

    assert 0 < most_gets(16) - most_gets(4) <= 3


@pytest.mark.system
def test_ranks_of_one_host_that_seem_to_be_on_several_nodes_are_told_apart(run, tmp_path):
    for node in range(3):
        (tmp_path / str(node)).write_text(f"boot-{node}\n")
    script = 'mount --bind $((PMIX_RANK % 3)) /proc/sys/kernel/random/boot_id && exec "$0"'
    rank = ["unshare", "--mount", "sh", "-c", script, LAUNCHED]
    settings = {"TAGWIRE_DEVICES": "lo"} | NO_LEAK_CHECK
    result = run(*MPIRUN, "-n", 7, *rank, env=settings, cwd=tmp_path)
    expected = [f"{rank}/7 program 0 beside {rank % 3}" for rank in range(7)]
    assert sorted(result.stdout.splitlines()) == expected


def test_an_abort_ends_a_pmix_job(run):
    result = run(*MPIRUN, "-n", 2, BUILD_DIR / "tests/queue/c-api", "no coffee", check=False)
    assert result.returncode == 42 and "no coffee" in result.stderr


@pytest.mark.parametrize("code, status", [(256, 1), (-512, 1), (259, 3), (-1, 255)])
def test_no_code_of_an_abort_reads_as_success(run, code, status):
    result = run(*MPIRUN, "-n", 2, LAUNCHED, "abort", code, check=False)
    assert result.returncode == status and f"with code {code}:" in result.stderr


@either_launcher
def test_each_program_has_its_number_and_its_children_are_jobs_of_one(run, launcher):
    program = [LAUNCHED, "run", f"'{LAUNCHED}'"]
    result = run(*launcher, "-n", 1, *program, ":", "-n", 2, *program, env=NO_LEAK_CHECK)
    ranks = ["0/3 program 0 beside 0", "1/3 program 1 beside 0", "2/3 program 1 beside 0"]
    assert sorted(result.stdout.splitlines()) == ["0/1 program 0 beside 0"] * 6 + ranks


@either_launcher
def test_a_second_program_from_one_wrapper_is_refused(run, launcher):
    twice = ["sh", "-c", '"$0" && "$0"', LAUNCHED]
    result = run(*launcher, "-n", 1, *twice, env=NO_LEAK_CHECK, check=False)
    assert result.returncode != 0 and "rank joins only once" in result.stderr
    assert result.stdout == "0/1 program 0 beside 0\n"


def test_a_second_program_beside_the_rank_is_refused(run, tmp_path):
    script = """"$0" run 'touch joined; until [ -e refused ]; do sleep 0.05; done' &
        until [ -e joined ]; do sleep 0.05; done; "$0" || touch refused; wait $!"""
    result = run(*MPIRUN, "-n", 1, "sh", "-c", script, LAUNCHED, cwd=tmp_path, env=NO_LEAK_CHECK)
    assert "another process has already joined" in result.stderr


@pytest.mark.parametrize(
    "variable, value",
    [("PMI_SIZE", "4"), ("SLURM_STEP_NUM_TASKS", "2"), ("PMIX_NAMESPACE", "gone")],
)
def test_a_launcher_that_we_cannot_talk_to(run, tmp_path, variable, value):
    result = run(HANGS, "computes", env={variable: value, "TMPDIR": str(tmp_path)}, check=False)
    assert result.returncode != 0 and variable in result.stderr and result.stdout == ""
