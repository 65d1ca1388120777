// The start and end of MPI, and what it says about itself and its host.
#include <sys/utsname.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <thread>

#include "lib/base/system.hpp"
#include "lib/mpi/text.hpp"
#include "tagwire/job.hpp"

namespace tagwire::mpi {
namespace {

enum class Stage { before, running, after };

constinit std::atomic<Stage> stage{Stage::before};
/// Never destroyed: an exit without MPI_Finalize must not look like leaving, and requests that the
/// program forgot must not outlive their queue.
constinit Job* job = nullptr;
constinit int thread_level = MPI_THREAD_SINGLE;
std::thread::id main_thread;

int initialize(Call& call, int level) {
  if (stage != Stage::before) return call.fail(MPI_ERR_OTHER, "MPI can be initialized only once");
  try {
    job = new Job{Job::join({.thread_safe = level == MPI_THREAD_MULTIPLE})};
  } catch (const std::exception& error) {
    return call.fail(MPI_ERR_OTHER, "{}", error.what());
  }
  job->set_wording(words_for);
  thread_level = level;
  main_thread = std::this_thread::get_id();
  runtime.queue = &job->queue();
  runtime.threaded = level == MPI_THREAD_MULTIPLE;
  create_predefined_communicators(job->rank(), job->size());
  stage = Stage::running;
  return MPI_SUCCESS;
}

int return_int(Call& call, int value, int* out, const char* argument) {
  if (call.check_pointer(out, argument)) *out = value;
  return call.error();
}

double in_seconds(const timespec& time) {
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

}  // namespace

std::string_view why_not_running() {
  return stage == Stage::before ? "called before MPI_Init" : "called after MPI_Finalize";
}

void abort_job(int code, std::string_view reason) {
  if (stage == Stage::running) {
    job->abort(code, reason);
  } else {
    warn(reason);
  }
  // Only now, because this blocks while another thread reads a stream.
  std::fflush(nullptr);
  // Only the low byte of a status survives, and a failure must not turn into success.
  std::_Exit(code != 0 && code % 256 == 0 ? 1 : code);
}

TAGWIRE_MPI(MPI_Init)(int* /*argc*/, char*** /*argv*/) {
  Call call{__func__};
  return initialize(call, MPI_THREAD_SINGLE);
}

TAGWIRE_MPI(MPI_Init_thread)(int* /*argc*/, char*** /*argv*/, int required, int* provided) {
  Call call{__func__};
  if (required != MPI_THREAD_SINGLE && required != MPI_THREAD_FUNNELED &&
      required != MPI_THREAD_SERIALIZED && required != MPI_THREAD_MULTIPLE) {
    return call.fail(MPI_ERR_ARG, "{} is no thread level", required);
  }
  if (!call.check_pointer(provided, "provided")) return call.error();
  *provided = required;
  return initialize(call, required);
}

TAGWIRE_MPI(MPI_Finalize)() {
  Call call{__func__};
  if (!call.enter()) return call.error();
  try {
    job->leave();
  } catch (const std::exception& error) {
    call.fail(MPI_ERR_OTHER, "{}", error.what());
  }
  free_predefined_communicators();
  runtime.queue = nullptr;
  stage = Stage::after;
  return call.error();
}

TAGWIRE_MPI(MPI_Abort)(MPI_Comm /*comm*/, int errorcode) {
  abort_job(errorcode, "MPI_Abort was called");
}

TAGWIRE_MPI(MPI_Initialized)(int* flag) {
  Call call{__func__};
  return return_int(call, stage != Stage::before, flag, "flag");
}

TAGWIRE_MPI(MPI_Finalized)(int* flag) {
  Call call{__func__};
  return return_int(call, stage == Stage::after, flag, "flag");
}

TAGWIRE_MPI(MPI_Query_thread)(int* provided) {
  Call call{__func__};
  return call.enter() ? return_int(call, thread_level, provided, "provided") : call.error();
}

TAGWIRE_MPI(MPI_Is_thread_main)(int* flag) {
  Call call{__func__};
  if (!call.enter()) return call.error();
  return return_int(call, std::this_thread::get_id() == main_thread, flag, "flag");
}

TAGWIRE_MPI_RETURNING(double, MPI_Wtime)() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return in_seconds(now);
}

TAGWIRE_MPI_RETURNING(double, MPI_Wtick)() {
  timespec resolution{};
  clock_getres(CLOCK_MONOTONIC, &resolution);
  return in_seconds(resolution);
}

TAGWIRE_MPI(MPI_Get_version)(int* version, int* subversion) {
  Call call{__func__};
  return_int(call, MPI_VERSION, version, "version");
  return return_int(call, MPI_SUBVERSION, subversion, "subversion");
}

TAGWIRE_MPI(MPI_Abi_get_version)(int* abi_major, int* abi_minor) {
  Call call{__func__};
  return_int(call, MPI_ABI_VERSION, abi_major, "abi_major");
  return return_int(call, MPI_ABI_SUBVERSION, abi_minor, "abi_minor");
}

TAGWIRE_MPI(MPI_Get_library_version)(char* version, int* resultlen) {
  Call call{__func__};
  return return_text(call, "tagwire " PROJECT_VERSION, version, MPI_MAX_LIBRARY_VERSION_STRING,
                     resultlen);
}

TAGWIRE_MPI(MPI_Get_processor_name)(char* name, int* resultlen) {
  Call call{__func__};
  utsname host{};
  uname(&host);
  return return_text(call, host.nodename, name, MPI_MAX_PROCESSOR_NAME, resultlen);
}

}  // namespace tagwire::mpi
