// The start and end of MPI, and what it says about itself and its host.
#include <sys/utsname.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <thread>

#include "lib/base/number.hpp"
#include "lib/base/system.hpp"
#include "lib/mpi/faults/recovery.hpp"
#include "lib/mpi/processes/processes.hpp"
#include "lib/mpi/text.hpp"
#include "lib/runtime/strangers.hpp"
#include "tagwire/job.hpp"
#include "tagwire/memory.hpp"

namespace tagwire::mpi {
namespace {

enum class Stage { before, running, after };

constinit std::atomic<Stage> stage{Stage::before};

/// Never destroyed: an exit without MPI_Finalize must not look like leaving, and requests that the
/// program forgot must not outlive their queue.
struct Membership {
  Job job;
  Membership* former;  ///< That MPI_Finalize ended, if this is of a later session.
  std::vector<Vci> vcis = std::vector<Vci>(job.queue_count());
};

constinit Membership* membership = nullptr;
constinit int thread_level = MPI_THREAD_SINGLE;
std::thread::id main_thread;
constinit std::atomic<int> users = 0;

int initialize(Call& call, int level, int* provided) {
  if (stage != Stage::before) return call.fail(MPI_ERR_OTHER, "MPI can be initialized only once");
  if (!call.check_pointer(provided, "provided") ||
      !enter_runtime(call, level == MPI_THREAD_MULTIPLE))
    return call.error();
  // An earlier session has settled whether the queue is thread-safe.
  *provided = thread_level = runtime.threaded ? level : std::min(level, MPI_THREAD_SERIALIZED);
  main_thread = std::this_thread::get_id();
  stage = Stage::running;
  return MPI_SUCCESS;
}

void leave_job(Call& call) {
  if (users > 0 || !runtime.running) return;
  try {
    finish_revocations();
    own_job().leave();
  } catch (const std::exception& error) {
    call.fail(MPI_ERR_OTHER, "{}", error.what());
  }
  free_predefined_communicators();
  runtime.running = false;
}

double in_seconds(const timespec& time) {
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

}  // namespace

bool enter_runtime(Call& call, bool threaded) {
  static std::mutex joining;
  const std::lock_guard lock{joining};
  ++users;
  if (runtime.running) return true;
  try {
    const Options options{threaded, threaded ? auto_queues : 1};
    membership = new Membership{
        membership != nullptr ? own_job().rejoin(options) : Job::join(options), membership};
  } catch (const std::exception& error) {
    --users;
    return call.reject(MPI_ERR_OTHER, "{}", error.what());
  }
  Job& job = own_job();
  job.set_wording(words_for);
  runtime.former_vcis = std::exchange(runtime.vcis, membership->vcis);
  for (int index = 0; Vci & vci : runtime.vcis) {
    vci.queue = &job.queue(index);
    vci.index = index++;
  }
  runtime.running = true;
  runtime.threaded = threaded;
  runtime.crowded = job.crowded();
  runtime.nodes = {job.size(), [&](Rank rank) { return job.node_of(rank); }};
  runtime.job_key = strangers().identity_of(job.rank()).key;
  runtime.neighbourhood = strangers().neighbourhood();
  create_predefined_communicators(job.rank(), job.size());
  return membership->former != nullptr || meet_parents(call);
}

// Joining waits for all ranks, so unless MPI_Finalize says otherwise we stay for further sessions.
void leave_runtime(Call& call) {
  if (--users == 0) {
    close_all_ports();
    unpublish_all_names();
  }
  if (stage == Stage::after && membership->former == nullptr) return leave_job(call);
  [[maybe_unused]] static const int once = std::atexit([] {
    Call last{"PMPI_Session_finalize"};
    leave_job(last);
  });
}

Job& own_job() { return membership->job; }

std::string_view why_not_running() {
  return stage == Stage::before ? "called before MPI_Init" : "called after MPI_Finalize";
}

void abort_job(int code, std::string_view reason) {
  if (runtime.running) {
    own_job().abort(code, reason);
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
  int provided = 0;
  return initialize(call, MPI_THREAD_SINGLE, &provided);
}

TAGWIRE_MPI(MPI_Init_thread)(int* /*argc*/, char*** /*argv*/, int required, int* provided) {
  Call call{__func__};
  if (required != MPI_THREAD_SINGLE && required != MPI_THREAD_FUNNELED &&
      required != MPI_THREAD_SERIALIZED && required != MPI_THREAD_MULTIPLE) {
    return call.fail(MPI_ERR_ARG, "{} is no thread level", required);
  }
  return initialize(call, required, provided);
}

TAGWIRE_MPI(MPI_Finalize)() {
  Call call{__func__};
  if (stage != Stage::running) return call.fail(MPI_ERR_OTHER, "{}", why_not_running());
  self->attributes.clear(call, MPI_COMM_SELF);
  world->attributes.clear(call, MPI_COMM_WORLD);
  stage = Stage::after;
  leave_runtime(call);
  return call.error();
}

TAGWIRE_MPI(MPI_Abort)(MPI_Comm /*comm*/, int errorcode) {
  abort_job(errorcode, "MPI_Abort was called");
}

TAGWIRE_MPI(MPI_Initialized)(int* flag) {
  Call call{__func__};
  return call.give(flag, stage != Stage::before, "flag");
}

TAGWIRE_MPI(MPI_Finalized)(int* flag) {
  Call call{__func__};
  return call.give(flag, stage == Stage::after, "flag");
}

TAGWIRE_MPI(MPI_Query_thread)(int* provided) {
  Call call{__func__};
  return call.enter() ? call.give(provided, thread_level, "provided") : call.error();
}

TAGWIRE_MPI(MPI_Is_thread_main)(int* flag) {
  Call call{__func__};
  if (!call.enter()) return call.error();
  return call.give(flag, std::this_thread::get_id() == main_thread, "flag");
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
  call.give(version, MPI_VERSION, "version");
  return call.give(subversion, MPI_SUBVERSION, "subversion");
}

TAGWIRE_MPI(MPI_Abi_get_version)(int* abi_major, int* abi_minor) {
  Call call{__func__};
  call.give(abi_major, MPI_ABI_VERSION, "abi_major");
  return call.give(abi_minor, MPI_ABI_SUBVERSION, "abi_minor");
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

TAGWIRE_MPI(MPI_Abi_get_info)(MPI_Info* info) {
  Call call{__func__};
  return give_info(
      call, {{{"mpi_aint_size", "8"}, {"mpi_count_size", "8"}, {"mpi_offset_size", "8"}}}, info);
}

// Only a profiler gives it a meaning.
TAGWIRE_MPI_RETURNING(int, MPI_Pcontrol)(int /*level*/, ...) { return MPI_SUCCESS; }

TAGWIRE_MPI(MPI_Alloc_mem)(MPI_Aint size, MPI_Info info, void* baseptr) {
  // Reading hints would cost more than a small block does.
  if (info == MPI_INFO_NULL && baseptr != nullptr && size >= 0) {
    if (void* memory = allocate(size)) {
      *static_cast<void**>(baseptr) = memory;
      return MPI_SUCCESS;
    }
  }
  Call call{__func__};
  Info hints;
  if (!check_hints(call, info, hints) || !call.check_pointer(baseptr, "baseptr"))
    return call.error();
  if (size < 0) return call.fail(MPI_ERR_ARG, "size {} is negative", size);
  const std::string* wanted = hints.find("mpi_minimum_memory_alignment");
  const std::size_t alignment =
      wanted != nullptr ? whole_number<std::uint32_t>(*wanted).value_or(0) : 0;
  void* memory = allocate(size, std::bit_ceil(alignment));
  if (memory != nullptr) return call.give(static_cast<void**>(baseptr), memory, "baseptr");
  return call.fail(MPI_ERR_NO_MEM, "there is no memory for {} bytes", size);
}

TAGWIRE_MPI(MPI_Free_mem)(void* base) {
  deallocate(base);
  return MPI_SUCCESS;
}

}  // namespace tagwire::mpi
