"""The manual's programs compile and run, and its links lead somewhere."""

import re

import pytest
from places import BUILD_DIR, SOURCE_DIR

PAGES = [SOURCE_DIR / "README.md", *sorted(SOURCE_DIR.glob("docs/**/*.md"))]


@pytest.mark.parametrize("language, compiler", [("cpp", "c++ -std=c++20"), ("c", "cc -std=c11")])
def test_the_programs_of_the_api(run, run_job, sanitized, tmp_path, language, compiler):
    manual = (SOURCE_DIR / "docs/api.md").read_text()
    source = tmp_path / f"example.{language}"
    source.write_text(re.search(rf"```{language}\n(.*?)```", manual, re.DOTALL)[1])
    flags = ["-Wall", "-Werror", f"-I{SOURCE_DIR}/include", *sanitized * ["-fsanitize=address"]]
    libraries = [f"-L{BUILD_DIR}/lib", f"-Wl,-rpath,{BUILD_DIR}/lib", "-ltagwire"]
    run(*compiler.split(), *flags, source, *libraries, "-o", tmp_path / "example")
    lines = run_job(3, tmp_path / "example").stdout.splitlines()
    assert sorted(lines) == ["24 bytes from rank 1", "24 bytes from rank 2"]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.+?\]\((.+?)\)", PAGES[0].read_text(), re.MULTILINE)
    assert sorted(SOURCE_DIR / name for name in listed) == PAGES[1:]
