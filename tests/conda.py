"""Environments of conda-forge's packages, which are kept in the build directory."""

import shutil

import pytest
from places import BUILD_DIR

PACKAGE_LIST = "installed"  # Written last, so it also tells a whole installation from a part.


def environment(run, name, *packages):
    """The prefix of an environment with these packages. Skips the test if there can be none."""
    prefix, wanted = BUILD_DIR / name, " ".join(packages)
    if (prefix / PACKAGE_LIST).exists() and (prefix / PACKAGE_LIST).read_text() == wanted:
        return prefix
    if not shutil.which("micromamba"):
        pytest.skip(f"there is no micromamba to install {wanted}")
    shutil.rmtree(prefix, ignore_errors=True)
    create = ["micromamba", "create", "-y", "-q", "-p", prefix, "--override-channels"]
    result = run("timeout", 120, *create, "-c", "conda-forge", *packages, timeout=150, check=False)
    if result.returncode != 0:
        why = " ".join(result.stderr.split())[-300:] or f"status {result.returncode}"
        pytest.skip(f"micromamba could not install {wanted}: {why}")
    (prefix / PACKAGE_LIST).write_text(wanted)
    return prefix
