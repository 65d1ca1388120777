"""Settings, cursors, pools and locks."""

import re

import pytest


@pytest.mark.gtest("tests/base/base-tests")
def test_base(gtest_case):
    gtest_case.run(env={"RC_PARAMS": "seed=1"})


def test_every_setting_and_counter_is_documented(source_dir):
    manual = (source_dir / "docs/settings.md").read_text()
    base = source_dir / "lib/base"
    settings = re.findall(r'Setting\{\s*"(\w+)",\s*"([^"]*)"', (base / "settings.cpp").read_text())
    counters = re.findall(r"^ +X\((\w+)\)", (base / "counters.hpp").read_text(), re.MULTILINE)
    assert settings and counters
    assert [name for name, default in settings if f"| `{name}` | `{default}` |" not in manual] == []
    assert [name for name in counters if f"`{name}`" not in manual] == []
