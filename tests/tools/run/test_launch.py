"""tagwire-run's command line, and the surroundings that it gives to ranks."""

import resource

import pytest


def test_each_rank_knows_its_place(run_job):
    result = run_job(5, "sh", "-c", "echo $TAGWIRE_RANK/$TAGWIRE_SIZE")
    assert sorted(result.stdout.split()) == [f"{rank}/5" for rank in range(5)]
    assert result.stderr == ""


@pytest.mark.parametrize("plugins", [{}, {"HWLOC_PLUGINS_PATH": "/somewhere"}])
def test_only_the_documented_variables_are_added(run, run_job, plugins):
    alone = set(run("env", "-0", env=plugins).stdout.split("\0"))
    launched = set(run_job(1, "env", "-0", env=plugins).stdout.split("\0"))
    changed = {entry.split("=")[0] for entry in alone ^ launched}
    places = {"RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE"}
    expected = {prefix + place for prefix in ("TAGWIRE_", "OMPI_COMM_WORLD_") for place in places}
    assert changed == expected | {"TAGWIRE_LAUNCHER", "MPI_LOCALRANKID"}


def test_arguments_arrive_byte_for_byte(run_job):
    words = [b"", b"-n", b"--", b"--help", b"++", b":", b"[a,b]", b"a b\n", b"\xff\xfe", b"'$x\"\\"]
    words += [b"y" * 100_000] * 8
    result = run_job(1, "--", "printf", r"%s\0", *words, text=False)
    assert result.stdout.split(b"\0")[:-1] == words


@pytest.mark.parametrize(
    "count", ["-n 2", "-n2", "-np 2", "--np=2", "-n 02 --", "-c 2", "--n 2", "-np=2"]
)
def test_spellings_of_the_count(run, runner, count):
    assert run(runner, *count.split(), "echo", "x").stdout == "x\nx\n"


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        ("", "no program"),
        ("-n 2", "no program"),
        ("-n", "--np"),
        ("-n 0 true", "'0'"),
        ("-n -1 true", "'-1'"),
        ("-n 2x true", "'2x'"),
        ("-n true", "'true'"),
        ("-n 99999999999 true", "from 1 to 65536"),
        ("-n 2 --frobnicate true", "--frobnicate"),
        ("-n 2 --bind-to moon true", "moon"),
        ("-n 2 --kill-after soon true", "--kill-after: 'soon'"),
    ],
)
def test_bad_options_are_named(run, runner, arguments, complaint):
    result = run(runner, *arguments.split(), check=False)
    assert result.returncode == 2
    assert complaint in result.stderr


def test_help_and_version(run, runner):
    assert "PROGRAM [ARG...]" in run(runner, "--help").stdout
    assert run(runner, "--version").stdout.startswith("tagwire-run ")


@pytest.mark.parametrize(
    "name, status, cause",
    [
        ("absent", 127, "No such file"),
        ("./plain", 126, "Permission denied"),
        ("./folder", 126, "Is a directory"),
        ("./orphan", 127, "interpreter"),
    ],
)
def test_a_program_that_cannot_run_is_reported_once(run_job, tmp_path, name, status, cause):
    (tmp_path / "plain").touch()
    (tmp_path / "folder").mkdir()
    (tmp_path / "orphan").write_text("#!/no/such/shell\n")
    (tmp_path / "orphan").chmod(0o755)
    result = run_job(4, name, cwd=tmp_path, check=False, env={"PATH": "/usr/bin"})
    assert result.returncode == status
    [line] = result.stderr.splitlines()
    assert f"'{name}'" in line and cause in line


def test_the_working_directory_is_searched_last(run_job, tmp_path):
    for name in ("local", "echo"):
        (tmp_path / name).write_text("#!/bin/sh\necho here\n")
        (tmp_path / name).chmod(0o755)
    assert run_job(1, "local", cwd=tmp_path).stdout == "here\n"
    assert run_job(1, "echo", "path", cwd=tmp_path).stdout == "path\n"


def open_files(soft, hard):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.parametrize("soft, hard", [(256, 2048), (1024, 1024)])
def test_256_ranks_see_the_original_descriptor_limit(run_job, build_dir, soft, hard):
    rank = build_dir / "tests/tools/run/scripted-rank"
    script = 'ulimit -n; exec "$0" join next enter await finalize'
    limit = open_files(soft, hard)
    result = run_job(256, "sh", "-c", script, rank, preexec_fn=limit, timeout=240)
    assert result.stdout.split() == [str(soft)] * 256


def test_too_low_a_hard_limit_is_refused(run_job):
    result = run_job(256, "echo", check=False, preexec_fn=open_files(100, 100))
    assert (result.returncode, result.stdout) == (1, "")
    assert "ulimit -Hn" in result.stderr
