"""The examples, built outside the checkout in each way that users have."""

import os
import re
import shlex
import shutil

import pytest

CMAKE = """
cmake_minimum_required(VERSION 3.16)
project(user C CXX)
find_package(tagwire 0.1 REQUIRED)
find_package(MPI REQUIRED COMPONENTS C)
add_executable(ring ring.cpp)
add_executable(ring-c ring.c)
add_executable(solver solver.c)
add_executable(found-solver solver.c)
target_link_libraries(ring tagwire::tagwire)
target_link_libraries(ring-c tagwire::tagwire)
target_link_libraries(solver tagwire::mpi)
target_link_libraries(found-solver MPI::MPI_C)
"""
MESON = """
project('user', 'c', 'cpp', default_options: 'cpp_std=c++20')
executable('ring', 'ring.cpp', dependencies: dependency('tagwire'))
executable('ring-c', 'ring.c', dependencies: dependency('tagwire'))
executable('solver', 'solver.c', dependencies: dependency('tagwire-mpi'))
"""
MESON_MPI = """
project('user', 'c', 'cpp', 'fortran')
executable('in-c', 'solver.c', dependencies: dependency('mpi', language: 'c', method: '{method}'))
executable('in-cxx', 'size.cpp',
  dependencies: dependency('mpi', language: 'cpp', method: '{method}'))
fortran = dependency('mpi', language: 'fortran', method: '{method}', required: false)
if fortran.found()
  executable('in-fortran', 'heat.f90', dependencies: fortran)
endif
"""
CMAKE_MPI = """
cmake_minimum_required(VERSION 3.16)
project(user C CXX Fortran)
find_package(MPI)
if(MPI_Fortran_FOUND)
  if(NOT (MPI_Fortran_HAVE_F77_HEADER AND MPI_Fortran_HAVE_F90_MODULE
      AND MPI_Fortran_HAVE_F08_MODULE))
    message(FATAL_ERROR "a Fortran binding was not found")
  endif()
  add_executable(in-fortran heat.f90)
  target_link_libraries(in-fortran MPI::MPI_Fortran)
endif()
add_executable(in-c solver.c)
add_executable(in-cxx size.cpp)
target_link_libraries(in-c MPI::MPI_C)
target_link_libraries(in-cxx MPI::MPI_CXX)
"""
CMAKE_FORTRAN = """
cmake_minimum_required(VERSION 3.16)
project(user Fortran)
find_package(tagwire REQUIRED)
add_executable(heat heat.f90)
target_link_libraries(heat tagwire::mpifort)
"""
HEAT = "total heat 1000.000, hottest point 2.807\n"
AUTOCONF = """
AC_INIT([user], [1])
AC_PROG_CC([mpicc])
AC_PROG_CXX([mpic++ mpicxx mpiCC])
AC_CHECK_HEADER([mpi.h], [], [AC_MSG_ERROR([no mpi.h])])
AC_CHECK_LIB([mpi], [MPI_Init], [], [AC_MSG_ERROR([no MPI_Init])])
AC_CONFIG_FILES([out/Makefile:Makefile.in])
AC_OUTPUT
"""
MAKEFILE_IN = """
all:
\t@CC@ ../solver.c @LIBS@ -o in-c
\t@CXX@ ../size.cpp @LIBS@ -o in-cxx
"""
SIZE = """
#include <mpi.h>
#include <iostream>
int main() {
  int size = 0;
  MPI_Init(nullptr, nullptr);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  std::cout << size << std::endl;
  return MPI_Finalize();
}
"""
WRAP = """
[wrap-git]
url = {url}
revision = HEAD
[provide]
dependency_names = tagwire, tagwire-mpi
"""


@pytest.fixture(scope="module")
def deb(run, source_dir, build_dir, sanitized, tmp_path_factory):
    if sanitized:
        pytest.skip("a sanitized build is not for installing")
    script = source_dir / "packaging/make-deb"
    return run(script, build_dir, tmp_path_factory.mktemp("deb"), timeout=180).stdout.strip()


@pytest.fixture(scope="module", params=["deb", pytest.param("clone", marks=pytest.mark.large)])
def prefix(request, run, source_dir, tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    if request.param == "deb":
        run("dpkg-deb", "-x", request.getfixturevalue("deb"), root)
        return root / "usr"
    run("git", "clone", source_dir.as_uri(), root / "clone")
    run("meson", "setup", f"--prefix={root}/opt", root / "out", root / "clone")
    run("meson", "install", "-C", root / "out", timeout=1200)
    shutil.rmtree(root / "out")
    shutil.rmtree(root / "clone")
    return root / "opt"


@pytest.fixture
def user(run, prefix, tmp_path):
    """Runs a command among the installed examples, with the paths that the manual asks for."""
    shutil.copytree(prefix / "share/doc/tagwire/examples", tmp_path, dirs_exist_ok=True)
    (library,) = prefix.glob("**/libtagwire.so")
    paths = {
        "PATH": f"{library.parent}/tagwire/bin:{prefix}/bin:{os.environ['PATH']}",
        "PKG_CONFIG_PATH": f"{library.parent}/pkgconfig",
        "CMAKE_PREFIX_PATH": str(prefix),
    }
    return lambda line: run("sh", "-c", line, cwd=tmp_path, env=paths, timeout=180).stdout


def check_examples(shell, runner, directory):
    greetings = [f'rank {rank} got "hello from {(rank - 1) % 3}"' for rank in range(3)]
    for ring in "ring", "ring-c":
        assert sorted(shell(f"{runner} -n 3 {directory}/{ring}").splitlines()) == greetings
    assert " 0 wrong points" in shell(f"{runner} -n 8 {directory}/solver 13")


def test_pkg_config(user):
    user("c++ -std=c++20 ring.cpp $(pkg-config --cflags --libs tagwire) -o ring")
    user("cc ring.c $(pkg-config --cflags --libs tagwire) -o ring-c")
    user("cc solver.c $(pkg-config --cflags --libs tagwire-mpi) -o solver")
    check_examples(user, "tagwire-run", ".")


def test_cmake_finds_the_package_and_takes_it_for_mpi(user, prefix, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(CMAKE)
    user("cmake -B out && cmake --build out -j 2")
    check_examples(user, "mpiexec", "out")
    assert f"libmpi_abi.so.1 => {prefix}" in user("ldd out/found-solver")
    assert user("mpiexec -n 2 out/found-solver 9").count(" 0 wrong points") == 1


@pytest.mark.parametrize(
    "build",
    [
        "mpif90 heat.f90 -o heat",
        "gfortran heat.f90 $(pkg-config --cflags --libs tagwire-mpifort) -o heat",
        "cmake . && cmake --build .",
    ],
    ids=["wrapper", "pkg-config", "cmake"],
)
def test_fortran(user, mpifort, tmp_path, build):
    (tmp_path / "CMakeLists.txt").write_text(CMAKE_FORTRAN)
    user(build)
    assert user("mpiexec -n 2 ./heat") == HEAT


@pytest.mark.parametrize("compiler", ["mpicc", "tagwire-mpicc"])
def test_make(user, compiler):
    user(f"make CC={compiler} solver")
    assert user("mpirun -np 3 ./solver 9").count(" 0 wrong points") == 1


@pytest.fixture
def beside_open_mpi(run, prefix, tmp_path):
    """shell(line, how) runs a command after loading the module, or after setting only PATH."""
    assert "Open MPI" in run("mpicc", "--showme:version").stdout
    shutil.copytree(prefix / "share/doc/tagwire/examples", tmp_path, dirs_exist_ok=True)
    (tmp_path / "size.cpp").write_text(SIZE)
    (library,) = prefix.glob("**/libtagwire.so")
    env = {"MODULEPATH": f"{prefix}/share/modules/modulefiles", "OURS": f"{library.parent}/tagwire"}
    setups = {"module": 'eval "$(modulecmd sh load tagwire)"', "PATH": 'PATH="$OURS/bin:$PATH"'}

    def shell(line, how="module", **options):
        script = f"{setups[how]}\n{line}"
        return run("sh", "-ec", script, cwd=tmp_path, env=env, timeout=180, **options)

    return shell


def linked_mpi_libraries(shell, prefix, program):
    libraries = dict(re.findall(r"(libmpi\S*) => (\S*)", shell(f"ldd {program}", "PATH").stdout))
    assert all(path.startswith(str(prefix)) for path in libraries.values())
    return sorted(libraries)


def check_fortran_is_ours_or_missing(shell, prefix):
    if not any(prefix.glob("**/libmpifort_abi.so")):
        shell("test ! -e out/in-fortran")
        return
    libraries = linked_mpi_libraries(shell, prefix, "out/in-fortran")
    assert libraries == ["libmpi_abi.so.1", "libmpifort_abi.so.1"]
    assert shell("mpiexec -n 2 out/in-fortran", "PATH").stdout == HEAT


def check_only_we_are_linked(shell, prefix):
    for program in "out/in-c", "out/in-cxx":
        assert linked_mpi_libraries(shell, prefix, program) == ["libmpi_abi.so.1"]
    assert shell("mpiexec -n 2 out/in-c 9", "PATH").stdout.count(" 0 wrong points") == 1
    assert shell("mpirun -n 2 out/in-cxx", "PATH").stdout == "2\n2\n"


@pytest.mark.parametrize("how, method", [("module", "auto"), ("PATH", "config-tool")])
def test_meson_beside_open_mpi(beside_open_mpi, prefix, tmp_path, how, method):
    (tmp_path / "meson.build").write_text(MESON_MPI.format(method=method))
    beside_open_mpi("meson setup out && ninja -C out", how)
    check_fortran_is_ours_or_missing(beside_open_mpi, prefix)
    check_only_we_are_linked(beside_open_mpi, prefix)


@pytest.mark.parametrize("how", ["module", "PATH"])
def test_cmake_beside_open_mpi(beside_open_mpi, prefix, tmp_path, how):
    (tmp_path / "CMakeLists.txt").write_text(CMAKE_MPI)
    beside_open_mpi("cmake -B out && cmake --build out", how)
    check_fortran_is_ours_or_missing(beside_open_mpi, prefix)
    check_only_we_are_linked(beside_open_mpi, prefix)


def test_autoconf_beside_open_mpi(beside_open_mpi, prefix, tmp_path):
    (tmp_path / "configure.ac").write_text(AUTOCONF)
    (tmp_path / "Makefile.in").write_text(MAKEFILE_IN)
    beside_open_mpi("autoconf && ./configure && make -C out", "PATH")
    check_only_we_are_linked(beside_open_mpi, prefix)


@pytest.mark.parametrize(
    "names, language", [("mpicc mpicc_abi", "C"), ("mpicxx mpic++ mpiCC mpicxx_abi", "C++")]
)
def test_the_usual_names_are_ours(beside_open_mpi, names, language):
    for name in names.split():
        version = beside_open_mpi(f"{name} --showme:version", "PATH").stdout
        assert version.startswith(f"{name}: tagwire ") and f"(Language: {language})" in version


def test_the_usual_names_for_fortran_are_ours(beside_open_mpi, mpifort):
    for name in "mpifort", "mpif77", "mpif90", "mpif95", "mpif08", "mpifort_abi", '"$MPIFC"':
        version = beside_open_mpi(f"{name} --showme:version").stdout
        assert ": tagwire " in version and "(Language: Fortran)" in version


def test_the_module_gives_everything_and_takes_it_back(beside_open_mpi, prefix):
    beside_open_mpi("cc ring.c $(pkg-config --cflags --libs tagwire) -o ring")
    assert "hello" in beside_open_mpi("tagwire-run -n 2 ./ring").stdout
    assert "tagwire" in beside_open_mpi('"$MPICXX" --showme:version').stdout
    assert str(prefix) in beside_open_mpi("pkg-config --cflags mpi").stdout
    left = beside_open_mpi('eval "$(modulecmd sh unload tagwire)"; env -u OURS -u MODULEPATH')
    assert str(prefix) not in left.stdout


def test_the_module_file_may_be_a_link(run, prefix, tmp_path):
    (module,) = prefix.glob("share/modules/modulefiles/tagwire/*")
    (tmp_path / "linked").symlink_to(module)
    commands = run("modulecmd", "sh", "load", "linked", env={"MODULEPATH": str(tmp_path)}).stdout
    assert f"{prefix}/bin:" in commands


@pytest.mark.parametrize("tool", ["tagwire-run", "tagwire-info", "tagwire-bench"])
def test_a_man_page_has_every_option(user, prefix, tool):
    (path,) = prefix.glob(f"share/man/man1/{tool}.1*")
    page = user(f"zcat -f {shlex.quote(str(path))}").replace("\\-", "-")
    option = r"--[a-z][a-z-]+"
    assert set(re.findall(option, user(f"{tool} --help"))) == set(re.findall(option, page))


def test_the_installed_modules_are_found(user):
    assert "cannot load" not in user("tagwire-info")
    user("cc ring.c $(pkg-config --cflags --libs tagwire) -o ring")
    assert "hello" in user("TAGWIRE_TRANSPORTS=udp TAGWIRE_DEVICES=lo tagwire-run -n 2 ./ring")


def test_the_shared_heap_is_installed(user, prefix):
    (library,) = prefix.glob("**/libtagwire-malloc.so")
    assert user("mpirun -n 1 --shared-heap printenv LD_PRELOAD") == f"{library}\n"
    user("mpicc solver.c -o solver")
    output = user("mpirun -n 2 --shared-heap ./solver 40 2>&1")
    assert " 0 wrong points" in output and "note" not in output


def test_a_program_started_alone_finds_the_installed_runner(user, source_dir):
    user(f"mpicc {source_dir}/tests/system/cluster/elastic.c -o elastic")
    assert user("PATH=/nowhere ./elastic spawn").count("child of 1") == 2


def test_mpichs_interface_is_installed(user, prefix, mpich_solver):
    (directory,) = prefix.glob("**/tagwire/mpich")
    preloads = user("mpirun -n 1 --abi mpich printenv LD_PRELOAD")
    assert preloads == f"{directory}/libmpi.so.12:{directory}/libmpich.so.12\n"
    assert f"libmpi_abi.so.1 => {prefix}" in user(f"ldd {directory}/libmpi.so.12")
    output = user(f"mpirun -n 2 --abi mpich {mpich_solver} 2>&1")
    assert output.count(" 0 wrong points") == 1 and "warning" not in output


@pytest.mark.system
def test_a_prebuilt_python_program_runs(user, mpich_python, source_dir):
    script = source_dir / "tests/system/packages/with_mpi4py.py"
    assert user(f"mpirun -n 3 --abi mpich {mpich_python} {script}").count('"tagwire"') == 3


def test_a_lost_rank_is_replaced(user):
    user("mpicc resilient.c -o resilient")
    assert "3 ranks, 0 wrong points" in user("mpirun --with-ft ulfm -n 3 ./resilient 1")


def test_only_the_api_is_exported(run, prefix):
    (library,) = prefix.glob("**/libtagwire.so.0")
    names = run("nm", "-DCj", "--defined-only", library).stdout.splitlines()
    ours = r"(Job|Queue|(Remote)?Region|detail)::|describe|(de)?allocate"
    api = rf"tw_|tagwire::({ours})|.* for tagwire::Error$"
    assert names and [name for name in names if not re.match(api, name) or "::Impl::" in name] == []


def test_the_cuda_module_is_installed_and_needs_no_toolkit(run, source_dir, deb, prefix, user):
    assert "cuda" not in run("dpkg-deb", "-f", deb, "Depends").stdout
    assert "driver for CUDA" in user(f"{source_dir}/tests/with-cuda-model tagwire-info")
    assert any(prefix.glob("include/**/mpi-ext.h"))


def test_every_file_of_the_package_has_our_name_in_its_path(run, deb):
    """So it cannot collide with another MPI."""
    listing = [line.split() for line in run("dpkg-deb", "-c", deb).stdout.splitlines()]
    files = [words[5] for words in listing if not words[0].startswith("d")]
    assert files and [path for path in files if "tagwire" not in path] == []
    assert "libhwloc" in run("dpkg-deb", "-f", deb, "Depends").stdout


@pytest.mark.large
def test_as_a_meson_subproject(run, source_dir, tmp_path):
    shutil.copytree(source_dir / "examples", tmp_path, dirs_exist_ok=True)
    (tmp_path / "meson.build").write_text(MESON)
    (tmp_path / "subprojects").mkdir()
    (tmp_path / "subprojects/tagwire.wrap").write_text(WRAP.format(url=source_dir.as_uri()))

    def shell(line):
        return run("sh", "-c", line, cwd=tmp_path, timeout=1200).stdout

    shell("meson setup out --force-fallback-for=tagwire && ninja -C out -j 2")
    check_examples(shell, "out/subprojects/tagwire/tools/tagwire-run", "out")
