"""Fixtures for the tests of benchmarks/."""

import importlib
import sys
from types import SimpleNamespace

import pytest


@pytest.fixture
def bench(build_dir):
    return build_dir / "benchmarks" / "tagwire-bench"


@pytest.fixture
def damaging_bench(build_dir):
    return build_dir / "tests" / "benchmarks" / "damaging-bench"


@pytest.fixture
def compare(run, source_dir, build_dir):
    script = source_dir / "benchmarks" / "compare.py"
    return lambda *words, **options: run(
        sys.executable, script, "--build-dir", build_dir, *words, **options
    )


@pytest.fixture
def scripts(source_dir, monkeypatch):
    monkeypatch.syspath_prepend(source_dir / "benchmarks")
    names = ["compare", "jobs", "placement", "record", "suites"]
    return SimpleNamespace(**{name: importlib.import_module(name) for name in names})
