"""The fuzzer's entry point, built by the ordinary compiler. ./dev fuzz looks for new inputs."""

from pathlib import Path

import pytest

KEPT = sorted((Path(__file__).parent / "kept").iterdir())


@pytest.mark.parametrize("kept", KEPT, ids=lambda path: path.name)
def test_kept_input(run, build_dir, kept):
    assert run(build_dir / "tests/fuzz/fuzz-replay", kept).stdout == "1 inputs passed\n"


def test_seeded_inputs(run, build_dir):
    assert run(build_dir / "tests/fuzz/fuzz-replay").stdout == "3000 inputs passed\n"
