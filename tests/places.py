"""Where things are. TW_BUILD_DIR names the build under test (default: build/)."""

import os
from pathlib import Path

SOURCE_DIR = Path(__file__).resolve().parent.parent
BUILD_DIR = Path(os.environ.get("TW_BUILD_DIR", SOURCE_DIR / "build")).resolve()
RUNNER = BUILD_DIR / "tools" / "tagwire-run"
MPICH_DIR = BUILD_DIR / "lib/mpi/bindings/mpich"
MPICH_PRELOADS = f"{MPICH_DIR}/libmpi.so.12:{MPICH_DIR}/libmpich.so.12"
LOCAL_SSH = SOURCE_DIR / "tests/system/cluster/local-ssh"
