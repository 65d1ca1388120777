"""The allocator, and what valgrind's memcheck makes of programs."""

import pytest
from places import BUILD_DIR

MEMCHECKED = BUILD_DIR / "tests/runtime/memory/memchecked"
MEMCHECK = ["valgrind", "--quiet", "--error-exitcode=9"]
PATHS = {
    "shm": (2, {"TAGWIRE_TRANSPORTS": "shm"}),
    "udp": (2, {"TAGWIRE_TRANSPORTS": "udp", "TAGWIRE_DEVICES": "lo"}),
    "self": (1, {}),
}


@pytest.mark.gtest("tests/runtime/memory/heap-tests")
def test_heap(gtest_case):
    gtest_case.run()


@pytest.fixture
def run_on(run_job, sanitized):
    if sanitized:
        pytest.skip("valgrind cannot run a sanitized program")
    return lambda path, *command: run_job(
        PATHS[path][0], *command, env=PATHS[path][1], check=False, timeout=120
    )


@pytest.mark.parametrize("path", PATHS)
def test_a_correct_program_is_clean(run_on, path):
    result = run_on(path, *MEMCHECK, "--leak-check=full", MEMCHECKED)
    assert (result.returncode, result.stderr) == (0, "")


def test_one_rank_alone_may_be_checked(run_on):
    script = 'if [ "$TAGWIRE_RANK" = 1 ]; then exec "$@" "$0"; else exec "$0"; fi'
    result = run_on("shm", "sh", "-c", script, MEMCHECKED, *MEMCHECK)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    "path, mistake, report",
    [
        ("shm", "beyond-message", "depends on uninitialised value"),
        ("shm", "beyond-message-in-heap", "depends on uninitialised value"),
        ("self", "after-free", "free'd"),
        ("udp", "short-buffer", "Unaddressable byte"),
    ],
)
def test_mistakes_are_still_found(run_on, path, mistake, report):
    result = run_on(path, *MEMCHECK, MEMCHECKED, mistake)
    assert result.returncode == 9
    assert report in result.stderr
