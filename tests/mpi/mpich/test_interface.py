"""libmpi.so.12 against real MPICH: its header, its libraries, and programs that it has built."""

import importlib
import re
import shutil
import sys
from pathlib import Path

import conda
import pytest
from places import BUILD_DIR, SOURCE_DIR

HERE = Path(__file__).parent
OURS = BUILD_DIR / "lib/mpi/bindings/mpich/libmpi.so.12"
COMMON_CASES = """
    statuses threads removed_functions distributed_arrays predefined_attributes callbacks
    generalized_requests unusual_values exit_handler
""".split()


@pytest.fixture(scope="module")
def generator():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(SOURCE_DIR / "lib/mpi/bindings")
        patch.setattr(sys, "dont_write_bytecode", True)
        return importlib.import_module("mpich_entries")


@pytest.fixture(scope="module")
def on_ours(run_job):
    return lambda ranks, *command, **options: run_job(ranks, "--abi", "mpich", *command, **options)


@pytest.fixture(
    scope="module",
    params=[5, *(pytest.param(old, marks=pytest.mark.system) for old in ("3.2", "3.4", "4.1"))],
)
def any_mpich(request, run, mpich):
    """The older ones lack what their C library needs, so nothing can run on that by mistake."""
    if request.param == 5:
        return mpich
    package = f"mpich={request.param}=h*"
    return conda.environment(run, f"mpich-{request.param}", "--no-deps", package)


def constants_of(run, headers, folder):
    """Each constant's value. Those that are variables are left out."""
    text = run("cc", "-E", "-dD", "-I", headers, "-", input="#include <mpi.h>").stdout
    macros = dict(re.findall(r"^#define (MPI_[A-Z0-9_]+) (.+)", text, re.MULTILINE))
    listed = " ".join(re.findall(r"\benum\b(?! QMPI)[\w ]*\{([^}]*)\}", text))
    names = {*macros, *re.findall(r"\bMPI_[A-Z0-9_]+\b", listed)}
    names -= {name for name, value in macros.items() if re.search(r'"|tagwire|_FN|Dup|_F_', value)}
    prints = "".join(f'printf("{name} %ld\\n", (long)({name}));' for name in names)
    source = f"#include <mpi.h>\n#include <stdio.h>\nint main(void) {{ {prints} }}"
    run("cc", "-I", headers, "-x", "c", "-", "-o", folder / "constants", input=source)
    return {n: int(v) for n, v in map(str.split, run(folder / "constants").stdout.splitlines())}


def test_every_constant(run, mpich, generator, tmp_path):
    listed = {n: v for group in generator.read_groups() for n, v in group.values.items()}
    ours = constants_of(run, BUILD_DIR / "lib/mpi/bindings", tmp_path) | listed
    for synonym, name in ("LONG_LONG_INT", "LONG_LONG"), ("C_COMPLEX", "C_FLOAT_COMPLEX"):
        ours[f"MPI_{synonym}"] = ours[f"MPI_{name}"]
    theirs = constants_of(run, mpich / "include", tmp_path)
    assert len(theirs) > 300
    wrong = {name for name in theirs if name in ours and (ours[name] - theirs[name]) % 2**32}
    assert wrong == set()
    # No call takes or gives these.
    unknown = "COMBINER_HVECTOR_INTEGER COMBINER_HINDEXED_INTEGER COMBINER_STRUCT_INTEGER"
    unknown += " T_VERBOSITY_INVALID T_BIND_INVALID T_SCOPE_INVALID T_PVAR_CLASS_INVALID"
    assert theirs.keys() - ours.keys() == {f"MPI_{name}" for name in unknown.split()}
    assert {name for name in listed if name.isupper()} <= theirs.keys()


def test_every_signature_and_layout(run, mpich, generator):
    """Each parameter has the size, and points to the size, that MPICH's prototype says."""
    header = (SOURCE_DIR / "lib/mpi/bindings/mpich/arguments.hpp").read_text()
    source = f"""
        #include <mpi.h>
        #include <cstddef>
        #include <cstdint>
        {re.search(r"struct Status {.*?};", header, re.DOTALL)[0]}
        struct File {{ using Theirs = void*; }};
        template <class T> constexpr int shape = sizeof(T);
        template <class T> constexpr int shape<const T> = shape<T>;
        template <class T> constexpr int shape<T*> = 100 + shape<T>;
        template <class T> requires (!requires {{ sizeof(T); }}) constexpr int shape<T*> = 100;
        template <class... A, class... B> constexpr bool same(int (*)(A...), int (*)(B...)) {{
          return ((shape<A> == shape<B>) && ...);
        }}
        static_assert(sizeof(MPI_Aint) == sizeof(void*) && sizeof(MPI_Count) == 8);
        static_assert(sizeof(MPI_Offset) == 8 && sizeof(Status) == sizeof(MPI_F08_status));
    """
    fields = zip(
        "length_low length_high_and_cancelled source tag error".split(),
        "count_lo count_hi_and_cancelled MPI_SOURCE MPI_TAG MPI_ERROR".split(),
    )
    for ours, theirs in fields:
        source += f"static_assert(offsetof(Status, {ours}) == offsetof(MPI_Status, {theirs}));\n"
    pattern = r"TAGWIRE_MPICH\(int, (?!MPI_Pcontrol)(\w+),\s+(\(.*\))\) \{"
    signatures = re.findall(pattern, "\n".join(generator.entries()))
    assert len(signatures) > 500
    lacking = {f"MPIX_Comm_{name}" for name in ("ack_failed", "iagree", "is_revoked", "ishrink")}
    for name, parameters in (each for each in signatures if each[0] not in lacking):
        source += f"static_assert(same(P{name}, (int (*){parameters})nullptr));\n"
    flags = ["-std=c++20", "-fsyntax-only", "-DMPICH_SKIP_MPICXX", "-pedantic-errors"]
    run("c++", *flags, "-isystem", mpich / "include", "-x", "c++", "-", input=source)


def symbols(run, option, *libraries):
    listing = run("nm", "-D", "--format=just-symbols", option, *libraries).stdout
    return set(listing.split())


def test_every_exported_name(run, any_mpich):
    """Those of the interface, and whatever MPICH's other libraries take from its C library."""
    lib = any_mpich / "lib"
    theirs = symbols(run, "--defined-only", lib / "libmpi.so.12")
    needed = symbols(run, "--undefined-only", lib / "libmpifort.so.12", lib / "libmpicxx.so.12")
    wanted = set(filter(re.compile(r"[PQ]?MPIX?_(?!.*_impl$)|MPIR_(Dup|F08|C_)").match, theirs))
    assert len(wanted) > 800
    assert (wanted | theirs & needed) - symbols(run, "--defined-only", OURS) == set()


def test_the_comparison_suite(run, run_job, on_ours, mpich, tmp_path):
    sources = sorted((HERE.parent / "comparison").glob("*.cpp"))
    joined = tmp_path / "comparison.cpp"
    joined.write_text("".join(f'#include "{path}"\n' for path in sources))
    compiler = [mpich / "bin/mpicxx", "-cxx=c++", "-std=c++20"]
    run(*compiler, joined, "-o", tmp_path / "theirs", timeout=300)
    expected = run_job(3, BUILD_DIR / "tests/mpi/comparison/comparison", "--quick").stdout
    assert on_ours(3, tmp_path / "theirs", "--quick").stdout == expected


@pytest.fixture(scope="module")
def translated(run, mpich, tmp_path_factory):
    program = tmp_path_factory.mktemp("mpich") / "translated"
    flags = ["-cc=cc", "-w", "-pthread", f"-Wl,--disable-new-dtags,-rpath,{mpich}/lib"]
    run(mpich / "bin/mpicc", *flags, HERE / "translated.c", "-o", program)
    return program


@pytest.mark.parametrize(
    "case", [*COMMON_CASES, "own_bad_arguments", "own_allocations", "own_spawning"]
)
def test_special_cases(on_ours, translated, case):
    job = on_ours(2, translated, case, env={"TAGWIRE_DEVICES": "lo"})
    assert job.stdout == "passed\n" * 2


@pytest.mark.system
@pytest.mark.parametrize("case", [case for case in COMMON_CASES if case != "threads"])
def test_mpich_itself_passes_them(run, mpich, translated, case):
    assert run(mpich / "bin/mpiexec", "-n", 2, translated, case).stdout.count("passed") == 2


@pytest.mark.parametrize(
    "flags, settings, expected",
    [
        (["-DRECOVERS"], {}, "MPIX_ERR_PROC_FAILED"),
        ([], {"MPIR_CVAR_ENABLE_FT": "1"}, "MPIX_ERR_PROC_FAILED"),
        ([], {}, "MPI_ERR_PROC_ABORTED"),
    ],
)
def test_a_death_has_the_class_that_is_expected(
    run, on_ours, mpich, tmp_path, flags, settings, expected
):
    flags = ["-cc=cc", *flags, f"-DEXPECTED={expected}"]
    run(mpich / "bin/mpicc", *flags, HERE / "death.c", "-o", tmp_path / "death")
    job = on_ours(3, "--keep-going", tmp_path / "death", env=settings)
    assert job.stdout == "passed\n" * 2, job.stderr


def test_a_lacking_extension_says_so(on_ours, translated):
    job = on_ours(2, translated, "own_lacking_extension", check=False)
    assert job.returncode != 0 and job.stdout == ""
    assert "MPIX_Stream_create: this is an extension of MPICH's, which tagwire" in job.stderr


@pytest.mark.parametrize(
    "compiler, source, library",
    [("gfortran", "fortran.f90", "mpifort"), ("c++", "classes.cpp", "mpicxx")],
)
def test_their_other_languages(run, on_ours, any_mpich, tmp_path, compiler, source, library):
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    lib = any_mpich / "lib"
    # The oldest names a run-time library of its own time, of which it uses nothing here.
    (tmp_path / "libgfortran.so.4").symlink_to(
        run("cc", "-print-file-name=libgfortran.so").stdout.strip()
    )
    flags = ["-w", "-I", any_mpich / "include", *["-fallow-argument-mismatch"] * ("f90" in source)]
    libraries = [f"-L{lib}", f"-l{library}", "-lmpi", "-Wl,--allow-shlib-undefined"]
    paths = f"-Wl,--disable-new-dtags,-rpath,{lib}:{tmp_path}"
    run(compiler, *flags, HERE / source, *libraries, paths, "-o", "program", cwd=tmp_path)
    assert on_ours(2, tmp_path / "program").stdout == "passed\n" * 2
