"""tagwire-run --shared-heap."""

import re
import shutil
import sys

import pytest
from places import BUILD_DIR, LOCAL_SSH, RUNNER

MALLOC_TESTS = "tests/runtime/memory/malloc-tests"
PRELOAD = BUILD_DIR / "lib/libtagwire-malloc.so"
EXCHANGE = [BUILD_DIR / MALLOC_TESTS, "--gtest_filter=Ranks.*"]
COUNT_READS = {"TAGWIRE_STATS": "1", "TAGWIRE_RENDEZVOUS": "read"}
NO_EFFECT = "note: malloc's blocks are not in the shared heap"

LOADS_LATE = """
import _ctypes, ctypes, sys
def blocks():
    maps = [line.split("-")[0] for line in open("/proc/self/maps") if "/memfd:tagwire" in line]
    return len(maps)
early = bytearray(1 << 20)
print(blocks())
_ctypes.dlclose(ctypes.CDLL(sys.argv[1])._handle)
late = bytearray(1 << 20)
early += late
print(blocks())
"""
# Its fork handlers are registered before libtagwire is initialised.
FORK_HANDLERS = """
#include <pthread.h>
#include <stdlib.h>
char* block;
static void before(void) { free(block); (block = malloc(1 << 20))[0] = 1; }
static void in_child(void) { if (block[0]++ != 1) abort(); free(block); }
static void in_parent(void) { if (block[0]++ != 1) abort(); free(block); }
__attribute__((constructor)) static void start(void) {
  pthread_atfork(before, in_parent, in_child);
}
"""
FORKS = """
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
extern char* block;
int main(void) {
  int status = 0;
  block = malloc(1 << 20);
  if (fork() != 0) wait(&status);
  return status != 0;
}
"""
OWN_ALLOCATOR = """
void* __libc_malloc(unsigned long);
void* malloc(unsigned long bytes) { return __libc_malloc(bytes); }
"""
OVERRUN = """
#include <stdlib.h>
int main(void) { return ((volatile char*)malloc(1 << 20))[1 << 20]; }
"""
WITH_TAGWIRE = [f"-L{BUILD_DIR}/lib", f"-Wl,-rpath,{BUILD_DIR}/lib,--no-as-needed", "-ltagwire"]


@pytest.fixture
def unsanitized(sanitized):
    if sanitized:
        pytest.skip("the sanitizer keeps malloc to itself")


@pytest.fixture
def compile_c(run, tmp_path):
    def compile_as(name, source, *flags):
        run("cc", "-xc", "-", "-xnone", *flags, "-o", tmp_path / name, input=source)
        return tmp_path / name

    return compile_as


def ranks_that_mapped(result):
    return len(re.findall(r"shm_mapped_copies\W+[1-9]", result.stderr))


@pytest.mark.gtest(MALLOC_TESTS, filter="Malloc.*")
def test_contract(unsanitized, gtest_case):
    gtest_case.run(env={"LD_PRELOAD": str(PRELOAD)})


@pytest.mark.parametrize("option, ranks", [([], 0), (["--shared-heap"], 2)])
def test_messages_are_mapped_only_on_request(unsanitized, run_job, option, ranks):
    assert ranks_that_mapped(run_job(2, *option, *EXCHANGE, env=COUNT_READS)) == ranks


@pytest.mark.parametrize("env", [{}, {"TAGWIRE_RENDEZVOUS": "read"}], ids=["any", "read"])
def test_messages_are_right_after_the_heaps_descriptor_is_closed(unsanitized, run_job, env):
    run_job(2, "--shared-heap", BUILD_DIR / MALLOC_TESTS, "--gtest_filter=ClosedHeap.*", env=env)


def test_on_other_hosts_and_under_a_wrapper(unsanitized, run):
    hosts = ["--ssh", LOCAL_SSH, "-H", "a:2", "--shared-heap"]
    result = run(RUNNER, *hosts, "sh", "-c", '"$@" | cat', "sh", *EXCHANGE, env=COUNT_READS)
    assert ranks_that_mapped(result) == 2


def test_the_users_preload_stays_first(unsanitized, run):
    show = ["printenv", "LD_PRELOAD"]
    parts = [*show, ":", "-x", "LD_PRELOAD=libdl.so.2", *show]
    lines = run(RUNNER, "--shared-heap", "-n", 1, *parts, env={"LD_PRELOAD": "libm.so.6"}).stdout
    assert sorted(lines.split()) == [f"libdl.so.2:{PRELOAD}", f"libm.so.6:{PRELOAD}"]


def test_a_program_without_tagwire_gets_nothing_else(run_job):
    def files(*option):
        maps = run_job(1, *option, "sh", "-c", "cat /proc/self/maps").stdout
        return set(re.findall(r" (/.*)", maps))

    assert files("--shared-heap") - files() == {str(PRELOAD)}


def test_the_heap_serves_once_tagwire_is_loaded(unsanitized, run_job):
    library = BUILD_DIR / "lib/libtagwire.so"
    result = run_job(1, "--shared-heap", sys.executable, "-c", LOADS_LATE, library)
    assert (result.stdout.split(), result.stderr) == (["0", "1"], "")


def test_other_fork_handlers_may_use_the_heap(unsanitized, run_job, compile_c):
    library = compile_c("handlers.so", FORK_HANDLERS, "-shared", "-fPIC")
    program = compile_c("forks", FORKS, *WITH_TAGWIRE, library)
    assert run_job(1, "--shared-heap", program).stderr == ""


def test_another_allocator_keeps_malloc(unsanitized, run_job, compile_c):
    library = compile_c("allocator.so", OWN_ALLOCATOR, "-shared", "-fPIC")
    result = run_job(2, "--shared-heap", "-x", f"LD_PRELOAD={library}", *EXCHANGE)
    assert result.stderr.count(f"{NO_EFFECT}, since another allocator") == 1


def test_address_sanitizer_still_checks_large_blocks(unsanitized, run_job, compile_c):
    program = compile_c("overrun", OVERRUN, "-fsanitize=address", *WITH_TAGWIRE)
    errors = run_job(1, "--shared-heap", program, check=False).stderr
    assert NO_EFFECT in errors and "heap-buffer-overflow" in errors


def test_a_limit_on_address_space_is_left_to_the_program(unsanitized, run_job):
    limited = ["sh", "-c", 'ulimit -v 2000000 && exec "$@"', "sh"]
    result = run_job(2, "--shared-heap", *limited, *EXCHANGE, env=COUNT_READS)
    assert result.stderr.count(f"{NO_EFFECT}, since ulimit -v") == 1
    assert ranks_that_mapped(result) == 0


@pytest.mark.parametrize("name, cause", [("bare", "not installed"), ("a b", "no space or colon")])
def test_a_library_that_cannot_be_preloaded(run, tmp_path, name, cause):
    for directory in "tools", "lib":
        (tmp_path / name / directory).mkdir(parents=True)
    runner = shutil.copy(RUNNER, tmp_path / name / "tools")
    if name != "bare":
        shutil.copy(PRELOAD, tmp_path / name / "lib")
    result = run(runner, "--shared-heap", "-n", 1, "true", check=False)
    assert result.returncode == 1 and "cannot preload" in result.stderr and cause in result.stderr
