"""The closing line and status of .ci/run, with a stand-in for ./dev."""

import shutil

import pytest

STAND_IN = r"""#!/bin/bash
report() {
  for word in "${words[@]}"; do
    [[ $word == --junitxml=* ]] && echo "<testsuites><testsuite name='' $1>" >"${word#*=}"
  done
}
words=("$@")
case "$*" in
  FAULT) ACTION ;;
  *'-m system') report 'errors="0" failures="0" skipped="0" tests="0"'; exit 5 ;;
  test*) report 'errors="0" failures="0" skipped="1" tests="11"' ;;
esac
exit 0
"""
THREE_BAD = """report 'errors="1" failures="2" skipped="1" tests="11"'; exit 1"""


@pytest.mark.parametrize(
    "fault, action, closing",
    [
        ("nothing", ":", "37 passed, 0 failed, 3 skipped"),
        ("'lint mypy'", "exit 1", "36 passed, 1 failed, 3 skipped"),
        ("'lint clang'", "exit 1", "36 passed, 1 failed, 3 skipped"),
        ("fuzz*", "exit 1", "36 passed, 1 failed, 3 skipped"),
        ("*--sanitize", THREE_BAD, "34 passed, 3 failed, 3 skipped"),
        ("*--sanitize", "exit 1", "27 passed, 1 failed, 2 skipped"),
        ("*--sanitize", "exit 5", "27 passed, 1 failed, 2 skipped"),
    ],
    ids=["all well", "linter", "clang", "fuzzer", "tests", "build", "no tests"],
)
def test_every_failure_is_counted(run, source_dir, tmp_path, fault, action, closing):
    shutil.copytree(source_dir / ".ci", tmp_path / ".ci")
    (tmp_path / "dev").write_text(STAND_IN.replace("FAULT", fault).replace("ACTION", action))
    (tmp_path / "dev").chmod(0o755)
    result = run("bash", tmp_path / ".ci" / "run", check=False)
    assert result.stdout.splitlines()[-1] == closing
    assert (result.returncode == 0) == (" 0 failed" in closing)
