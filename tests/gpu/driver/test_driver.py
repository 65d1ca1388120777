"""The CUDA module, how it is found, and the tools that show it."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from places import BUILD_DIR, SOURCE_DIR

PROGRAM = "tests/gpu/driver/driver-tests"
BENCH = BUILD_DIR / "benchmarks/tagwire-bench"
WITH_CUDA = {"TW_EXPECT_CUDA": "1"}
SWITCHED_OFF = {"TAGWIRE_GPU": "0"}


@pytest.fixture
def toolkit():
    places = [Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")), Path("/usr")]
    for place in places:
        header = place / "include/cuda.h"
        if header.exists() and b"CU_CTX_SYNC_MEMOPS" in header.read_bytes():
            return place
    pytest.skip("there is no cuda.h of CUDA 12.1 or later here; CUDA_HOME can name a toolkit")


@pytest.fixture(scope="module")
def no_driver(run):
    script = "import ctypes; ctypes.CDLL('libcuda.so.1')"
    if run(sys.executable, "-c", script, check=False).returncode == 0:
        pytest.skip("this machine has a driver")


@pytest.mark.parametrize(
    "right, wrong",
    [
        ("", ""),
        ("ATTRIBUTE_BUFFER_ID, 7", "ATTRIBUTE_BUFFER_ID, 5"),
        ("X(cuMemHostRegister_v2,", "X(cuMemHostRegister,"),
        ("unsigned long long*)", "unsigned*)"),
    ],
    ids=["ours", "wrong-constant", "older-version", "wrong-parameter"],
)
def test_our_declarations_against_cuda_h(run, toolkit, tmp_path, right, wrong):
    (tmp_path / "lib/cuda").mkdir(parents=True)
    header = (SOURCE_DIR / "lib/cuda/api.hpp").read_text()
    (tmp_path / "lib/cuda/api.hpp").write_text(header.replace(right, wrong))
    flags = ["-std=c++20", "-fsyntax-only", f"-I{tmp_path}", f"-I{toolkit}/include"]
    result = run("c++", *flags, Path(__file__).with_name("declarations.cpp"), check=not wrong)
    assert len(re.findall(r"error: static.assert\w* failed", result.stderr)) == bool(wrong)


@pytest.mark.gtest(PROGRAM, filter="-Lifetime.*")
def test_with_a_driver(gtest_case, gpu):
    gtest_case.run(ranks=2, prefix=gpu, env=WITH_CUDA)


@pytest.mark.gtest(PROGRAM, filter="Discovery.*:Switch.*")
def test_switched_off(gtest_case, gpu):
    gtest_case.run(ranks=2, prefix=gpu, env=SWITCHED_OFF)


@pytest.mark.gtest(PROGRAM, filter="Discovery.*")
def test_without_a_driver(gtest_case, no_driver):
    assert gtest_case.run(ranks=2).stderr == ""


@pytest.mark.parametrize("ipc", ["0", "1"])
@pytest.mark.gtest(PROGRAM, filter="Lifetime.*")
def test_lifetime(gtest_case, gpu, ipc):
    assert gtest_case.run(ranks=2, prefix=gpu, env={"TAGWIRE_GPU_IPC": ipc}).stderr == ""


def test_mpichs_interface_gives_the_same_answer(run, gpu, sanitized):
    if sanitized:
        pytest.skip("Python has no sanitizers")
    library = BUILD_DIR / "lib/mpi/bindings/mpich/libmpi.so.12"
    script = f"import ctypes; print(ctypes.CDLL({str(library)!r}).MPIX_Query_cuda_support())"
    assert run(*gpu, sys.executable, "-c", script).stdout == "1\n"
    assert run(*gpu, sys.executable, "-c", script, env=SWITCHED_OFF).stdout == "0\n"


@pytest.fixture
def info(run):
    def show(prefix, *options, **env):
        # One of hwloc's plugins leaks.
        env |= {"ASAN_OPTIONS": "detect_leaks=0", "TAGWIRE_TRANSPORTS": "shm"}
        return run(*prefix, BUILD_DIR / "tools/tagwire-info", *options, env=env)

    return show


def test_info_names_the_devices(info, gpu):
    gpus = json.loads(info(gpu, "--json").stdout)["gpus"]
    assert gpus["kind"] == "cuda" and gpus["found"][1].startswith("device 0: ")
    assert "GPUs\n  none: TAGWIRE_GPU is 0\n" in info(gpu, **SWITCHED_OFF).stdout


def test_info_says_what_a_driver_lacks(info, gpu, model_only):
    assert "  no devices: CUDA_ERROR_NO_DEVICE" in info(gpu, TW_CUDA_DEVICES="0").stdout
    assert "as it has no dma-buf" in info(gpu, TW_CUDA_DMABUF="0").stdout
    assert "as it does not order an adapter's writes" in info(gpu, TW_CUDA_ORDERED="0").stdout


def test_info_says_that_there_is_no_driver(info, no_driver):
    gpus = json.loads(info([], "--json").stdout)["gpus"]
    assert gpus["kind"] is None and gpus["reason"].startswith("libcuda.so.1: cannot open")


def test_an_old_driver_gets_a_warning(run, info, tmp_path):
    run("cc", "-shared", "-xc", "-", "-o", tmp_path / "libcuda.so.1", input="int cuInit;")
    result = info([], LD_LIBRARY_PATH=str(tmp_path))
    assert "none: libcuda.so.1 lacks cuDriverGetVersion" in result.stdout
    assert result.stderr.count("GPU buffers cannot be used") == 1


def test_the_toolkits_stub_has_every_function_but_is_no_driver(info, toolkit, tmp_path):
    stubs = list(toolkit.glob("lib*/stubs/libcuda.so")) or pytest.skip("the toolkit has no stub")
    shutil.copy(stubs[0], tmp_path / "libcuda.so.1")
    report = info([], LD_LIBRARY_PATH=str(tmp_path)).stdout
    assert "none: libcuda.so.1 is no working driver" in report


def test_every_benchmark_that_takes_device_memory(gpu_job):
    options = "--device --json -c -m 0,8,70000 -d 4 -W 2 -i 2 -x 1".split()
    job = gpu_job(2, BENCH, *options, env={"TAGWIRE_STATS": "1"})
    rows = json.loads(job.stdout)["results"]
    names = {row["benchmark"] for row in rows}
    assert {"latency", "bandwidth", "allreduce", "own-put", "copy-on-device"} <= names
    assert "face" not in names and all(row["valid"] for row in rows)
    assert "gpu_eager_copies=" in job.stderr and "gpu_eager_copies=0" not in job.stderr


@pytest.mark.parametrize(
    "words, complaint",
    [("--device face", "face cannot run with --device"), ("copy-to-host", "needs --device")],
)
def test_a_benchmark_for_the_other_kind_of_memory(run_job, words, complaint):
    job = run_job(2, BENCH, *words.split(), check=False)
    assert job.returncode == 2 and complaint in job.stderr


def test_the_benchmark_without_a_driver(run_job, no_driver):
    job = run_job(2, BENCH, "--device", "latency", check=False)
    assert job.returncode != 0 and "--device needs CUDA's driver: libcuda.so.1" in job.stderr
