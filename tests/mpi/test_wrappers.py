"""What the compiler wrappers answer when they are questioned as Open MPI's or MPICH's."""

import re
import shlex

import pytest
from places import BUILD_DIR, SOURCE_DIR

INCLUDE_DIR = str((BUILD_DIR / "lib/mpi/bindings").resolve())
LIBRARY_DIR = str((BUILD_DIR / "lib/mpi").resolve())
COMPILE = [f"-I{INCLUDE_DIR}"]
LINK = [f"-L{LIBRARY_DIR}", "-Xlinker", "-rpath", "-Xlinker", LIBRARY_DIR, "-lmpi_abi"]


@pytest.fixture
def words(run):
    def printed_words(*arguments, wrapper="mpicc", **env):
        text = run(BUILD_DIR / f"tools/tagwire-{wrapper}", *arguments, env=env).stdout
        return [word for word in shlex.split(text) if not word.startswith("-fsanitize=")]

    return printed_words


@pytest.mark.parametrize(
    "options, expected",
    [
        ("--showme:command -showme:command", ["cc"]),
        ("--showme:incdirs -showme:incdirs", [INCLUDE_DIR]),
        ("--showme:libdirs -showme:libdirs", [LIBRARY_DIR]),
        ("--showme:libs -showme:libs", ["mpi_abi"]),
        ("--showme:compile -showme:compile -show-compile-info", COMPILE),
        ("--showme:link -showme:link -show-link-info", LINK),
        ("-compile-info -compile_info", ["cc", *COMPILE]),
        ("-link-info -link_info -show --showme", ["cc", *COMPILE, *LINK]),
    ],
)
def test_questions(words, options, expected):
    for option in options.split():
        assert words(option) == expected


def test_the_version_is_the_projects(words):
    version = re.search(r"\bversion: '(.*)'", (SOURCE_DIR / "meson.build").read_text())[1]
    found = " ".join(words("--showme:version", wrapper="mpicxx"))
    assert found == f"tagwire-mpicxx: tagwire {version} (Language: C++)"


def test_an_unknown_question_is_an_error(run):
    result = run(BUILD_DIR / "tools/tagwire-mpicc", "--showme:lib", check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert "no --showme:lib\n" in result.stderr and "--showme:libs" in result.stderr


@pytest.mark.parametrize("wrapper, language", [("mpicc", "CC"), ("mpicxx", "CXX")])
def test_who_chooses_the_compiler(words, wrapper, language):
    env = {}
    for library in "MPICH", "OMPI", "TAGWIRE":
        env[f"{library}_{language}"] = f"env {library}"
        assert words("--showme:command", wrapper=wrapper, **env) == ["env", library]
    option = f"-{language.lower()}=mine"
    assert words(option, "-compile-info", wrapper=wrapper, **env) == ["mine", *COMPILE]


def test_another_mpi_is_not_linked(words):
    expected = ["cc", *COMPILE, "a.o", "-lmpiP", *LINK]
    assert words("-show", "a.o", "-lmpi", "-lmpiP", "-lmpich", "-lmpi_cxx") == expected


@pytest.mark.parametrize("passed", ["-Xlinker -E", "-Xlinker -S", "-Xassembler -c"])
def test_an_option_for_another_tool_is_not_the_compilers(words, passed):
    arguments = ["a.c", *passed.split()]
    assert words("-show", *arguments) == ["cc", *COMPILE, *arguments, *LINK]


def test_fortran_has_its_own_compiler_and_library(words, mpifort):
    assert words("--showme:libs", wrapper="mpifort") == ["mpifort_abi", "mpi_abi"]
    others = ["-lmpi_usempif08", "-lmpi_mpifh", "-lmpifort", "-lmpi"]
    expected = ["mine", *COMPILE, "a.o", *LINK[:-1], "-lmpifort_abi", "-lmpi_abi"]
    assert words("-show", "-fc=mine", "a.o", *others, wrapper="mpifort") == expected
    env = {}
    for name in "MPICH_FC", "OMPI_FC", "TAGWIRE_FC":
        env[name] = name
        assert words("--showme:command", wrapper="mpifort", **env) == [name]


def test_the_wrapper_of_a_build_without_fortran_says_so(run):
    result = run("sh", SOURCE_DIR / "tools/mpicc/no_fortran.sh.in", "-c", "a.f90", check=False)
    assert result.returncode == 1 and "built without Fortran" in result.stderr
