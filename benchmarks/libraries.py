"""The MPI libraries that are compared: where each is, and tagwire-bench built against it."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tagwire"
UNTIMED = ["options.cpp", "report.cpp"]  # Optimising these would take most of a build's time.


@dataclass(frozen=True)
class Places:
    build: Path
    openmpi5: Path


@dataclass(frozen=True)
class Library:
    launcher: list[str]
    bench: Path
    speaks_mpi: bool = True


class Unavailable(Exception):
    """A peer that this machine does not have; the comparison goes on without it."""


def compile_bench(wrapper: str, compiler: str, bench: Path) -> None:
    def run(*words: str | Path) -> None:
        # The compiler and flags of our own release build, whatever the wrapper would choose.
        flags = ["-std=c++20", "-fno-plt", "-falign-loops=64", "-DNDEBUG", "-DOMPI_SKIP_MPICXX"]
        environment = os.environ | {"OMPI_CXX": compiler}
        subprocess.run([wrapper, *flags, *map(str, words)], env=environment, cwd=work, check=True)

    print(f"building tagwire-bench with {wrapper}", file=sys.stderr)
    bench.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=bench.parent) as work:
        run("-O0", "-c", *(SOURCES / name for name in UNTIMED))
        timed = [path for path in sorted(SOURCES.glob("*.cpp")) if path.name not in UNTIMED]
        # Of the copies of an inline function, the linker keeps the first.
        run("-O3", *timed, *Path(work).glob("*.o"), "-lfmt", "-o", "bench")
        Path(work, "bench").replace(bench)


def build_with_open_mpi(wrapper: str, launcher: str) -> Library:
    """The program is named after all that goes into it, so checkouts share it."""
    compiler = os.environ.get("CXX", "c++")
    digest = hashlib.sha256(f"{wrapper} {os.stat(wrapper).st_mtime} {compiler}".encode())
    borrowed = [SOURCES.parent / "examples/poisson.h", SOURCES.parent / "lib/cuda/api.hpp"]
    own = [*SOURCES.glob("*.[ch]pp"), *SOURCES.glob("*.h"), Path(__file__)]
    for path in sorted(own + borrowed):
        digest.update(path.read_bytes())
    bench = CACHE / "peers" / f"bench-{digest.hexdigest()[:16]}"
    if not bench.exists():
        compile_bench(wrapper, compiler, bench)
    return Library([launcher, "--allow-run-as-root"], bench)


def tagwire(places: Places) -> Library:
    runner = places.build / "tools" / "tagwire-run"
    return Library([str(runner)], places.build / "benchmarks" / "tagwire-bench")


def openmpi_debian(places: Places) -> Library:
    compiler = shutil.which("mpicxx.openmpi")
    if not compiler:
        raise Unavailable("Debian's libopenmpi-dev is not installed")
    return build_with_open_mpi(compiler, "mpirun.openmpi")


def openmpi5(places: Places) -> Library:
    programs = places.openmpi5 / "bin"
    if not (programs / "mpirun").exists():
        if not shutil.which("micromamba"):
            raise Unavailable("Open MPI 5 is installed with micromamba, which is not on PATH")
        subprocess.run(
            ["micromamba", "create", "--yes", "--prefix", str(places.openmpi5)]
            + ["--override-channels", "--channel", "conda-forge", "openmpi=5", "ucx"],
            stdout=sys.stderr,
            check=True,
        )
    return build_with_open_mpi(str(programs / "mpicxx"), str(programs / "mpirun"))


def fi_pingpong(places: Places) -> Library:
    program = shutil.which("fi_pingpong")
    if not program:
        raise Unavailable("Debian's libfabric-bin is not installed")
    return Library([], Path(program), speaks_mpi=False)


FINDERS: dict[str, Callable[[Places], Library]] = {
    "tagwire": tagwire,
    "openmpi-debian": openmpi_debian,
    "openmpi5": openmpi5,
    "fi_pingpong": fi_pingpong,
}
