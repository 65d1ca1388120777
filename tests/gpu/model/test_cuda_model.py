"""The model of CUDA's driver, and the script that runs a command with it."""

import re
import signal
import sys
from pathlib import Path

import pytest

PROGRAM = "tests/gpu/model/model-tests"
CUDA_H = Path("/usr/local/cuda/include/cuda.h")


@pytest.mark.gtest(PROGRAM, filter="Documented.*")
def test_what_the_driver_promises(gtest_case, gpu):
    gtest_case.run(prefix=gpu)


@pytest.mark.gtest(PROGRAM, filter="Strict.*")
def test_what_the_model_adds(gtest_case, gpu, model_only):
    gtest_case.run(prefix=gpu)


@pytest.fixture(scope="module")
def ordinary(run, gpu, tmp_path_factory):
    program = tmp_path_factory.mktemp("ordinary") / "ordinary"
    source = Path(__file__).with_name("ordinary.c")
    library = "-lcuda" if gpu else "-l:libcuda.so.1"  # Only a toolkit has the short name.
    run(*gpu, "cc", "-I", CUDA_H.parent, source, library, "-o", program)
    return program


def test_an_ordinary_program_runs(run, gpu, ordinary):
    result = run(*gpu, ordinary)
    assert (result.stdout, result.stderr) == ("there and back\n", "")


def test_a_touch_of_device_memory_faults(run, gpu, ordinary):
    assert run(*gpu, ordinary, "touch", check=False).returncode == -signal.SIGSEGV


@pytest.mark.parametrize(
    "name, value, message",
    [
        ("TW_CUDA_FAIL", "cuMemFree_v2:1:1:1,cuMemAlloc_v2:0:1:2", "sizeof text) gave 2"),
        ("TW_CUDA_FAIL", "any:2:9:999", "cuCtxSetCurrent(context) gave 999"),
        ("TW_CUDA_FAIL", "cuInit", "TW_CUDA_FAIL must be"),
        ("TW_CUDA_DEVICES", "0", "cuInit(0) gave 100"),
        ("TW_CUDA_RATE", "1G", "TW_CUDA_RATE must be"),
    ],
)
def test_settings(run, gpu, model_only, ordinary, name, value, message):
    result = run(*gpu, ordinary, env={name: value}, check=False)
    assert result.returncode != 0 and message in result.stdout + result.stderr


@pytest.mark.gtest(PROGRAM, filter="Documented.RowsLeaveTheirGaps")
def test_memory_that_stays_pinned_is_reported(gtest_case, gpu, model_only):
    assert "left at exit: 65536 pinned bytes" in gtest_case.run(prefix=gpu).stderr


@pytest.mark.system
def test_the_script_needs_no_build(run, gpu, model_only, ordinary, tmp_path):
    result = run(*gpu, ordinary, env={"TW_BUILD_DIR": str(tmp_path)}, timeout=120)
    assert result.stdout == "there and back\n"


@pytest.mark.skipif(not CUDA_H.exists(), reason="there is no cuda.h")
def test_errors_have_the_numbers_of_cuda_h(run, gpu, model_only):
    script = """if True:
        import ctypes
        library, name = ctypes.CDLL("libcuda.so.1"), ctypes.c_char_p()
        for code in range(1000):
            if library.cuGetErrorName(code, ctypes.byref(name)) == 0:
                print(name.value.decode(), code)
    """
    ours = set(run(*gpu, sys.executable, "-c", script).stdout.splitlines())
    theirs = re.findall(r"(CUDA_(?:SUCCESS|ERROR_\w+)) *= (\d+)", CUDA_H.read_text())
    assert len(ours) > 10 and ours <= {" ".join(pair) for pair in theirs}
