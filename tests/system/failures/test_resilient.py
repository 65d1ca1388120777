"""examples/resilient.c, which shrinks and then spawns."""

import pytest

UDP = {"TAGWIRE_TRANSPORTS": "udp", "TAGWIRE_DEVICES": "lo"}


@pytest.mark.parametrize("env", [{}, UDP], ids=["shm", "udp"])
@pytest.mark.parametrize("victim", [0, 2])
def test_the_solver_replaces_a_lost_rank(run_job, build_dir, victim, env):
    result = run_job(4, "--with-ft", "ulfm", build_dir / "examples/resilient", victim, env=env)
    assert result.stdout == "3 ranks are left in stage 3\n4 ranks, 0 wrong points\n"
    assert f"rank {victim} was killed" in result.stderr


def test_the_solver_needs_no_failure(run_job, build_dir):
    assert run_job(3, build_dir / "examples/resilient").stdout == "3 ranks, 0 wrong points\n"
