"""The MPI libraries that are compared: where each is, and tagwire-bench built against it."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

SOURCES = Path(__file__).resolve().parent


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


def build_with_open_mpi(compiler: str, launcher: str, bench: Path) -> Library:
    inputs = [*SOURCES.glob("*.[ch]pp"), *SOURCES.glob("*.h"), Path(compiler)]
    newest = max(path.stat().st_mtime for path in inputs)
    if not bench.exists() or bench.stat().st_mtime < newest:
        print(f"building tagwire-bench with {compiler}", file=sys.stderr)
        bench.parent.mkdir(parents=True, exist_ok=True)
        # The compiler and flags of our own release build, whatever the wrapper would choose.
        subprocess.run(
            [compiler, "-std=c++20", "-O3", "-fno-plt", "-DNDEBUG", "-DOMPI_SKIP_MPICXX"]
            + [str(path) for path in sorted(SOURCES.glob("*.cpp"))]
            + ["-lfmt", "-o", str(bench)],
            env=os.environ | {"OMPI_CXX": os.environ.get("CXX", "c++")},
            check=True,
        )
    return Library([launcher, "--allow-run-as-root"], bench)


def tagwire(places: Places) -> Library:
    runner = places.build / "tools" / "tagwire-run"
    return Library([str(runner)], places.build / "benchmarks" / "tagwire-bench")


def openmpi_debian(places: Places) -> Library:
    compiler = shutil.which("mpicxx.openmpi")
    if not compiler:
        raise Unavailable("Debian's libopenmpi-dev is not installed")
    return build_with_open_mpi(compiler, "mpirun.openmpi", places.build / "peers" / "debian")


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
    return build_with_open_mpi(
        str(programs / "mpicxx"), str(programs / "mpirun"), places.build / "peers" / "openmpi5"
    )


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
