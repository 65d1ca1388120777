// The counters as performance variables, each summed over the rank's queues.
#include <algorithm>
#include <cstring>
#include <map>

#include "lib/base/counters.hpp"
#include "lib/mpi/tool_interface/tool.hpp"
#include "lib/mpi/vci.hpp"

namespace tagwire::mpi {
namespace {

std::uint64_t total_of(int index) {
  std::uint64_t total = 0;
  for (const std::span<Vci> vcis : {runtime.former_vcis, runtime.vcis}) {
    for (const Vci& vci : vcis) total += vci.queue->counters()[index].value;
  }
  return total;
}

/// One handle's view of a counter, which counts only while it is started.
class Meter {
 public:
  explicit Meter(int index) : index_(index) {}

  /// Returns the value, and goes on from `next` if that is given.
  std::uint64_t read(std::optional<std::uint64_t> next = {}) {
    const std::uint64_t total = total_of(index_);
    if (started_) value_ += total - last_total_;
    last_total_ = total;
    return std::exchange(value_, next.value_or(value_));
  }
  void set_started(bool started) {
    read();
    started_ = started;
  }

 private:
  int index_;
  bool started_ = false;
  std::uint64_t value_ = 0;
  std::uint64_t last_total_ = 0;
};

using Meters = std::map<MPI_T_pvar_handle, Meter>;

/// Never destroyed, since a tool may finish in an exit handler.
std::map<MPI_T_pvar_session, Meters>& performance_sessions() {
  static auto* const sessions = new std::map<MPI_T_pvar_session, Meters>;
  return *sessions;
}

bool is_counter(int index) { return static_cast<unsigned>(index) < Counters::names.size(); }

template <class Body>
int with_meters(MPI_T_pvar_session session, const Body& body) {
  return tool::call([&] {
    const auto found = performance_sessions().find(session);
    return found != performance_sessions().end() ? body(found->second) : MPI_T_ERR_INVALID_SESSION;
  });
}

/// `handle` may be MPI_T_PVAR_ALL_HANDLES.
template <class Change>
int change_meters(MPI_T_pvar_session session, MPI_T_pvar_handle handle, const Change& change) {
  return with_meters(session, [&](Meters& meters) {
    if (handle == MPI_T_PVAR_ALL_HANDLES) {
      for (auto& [each, meter] : meters) change(meter);
      return MPI_SUCCESS;
    }
    const auto found = meters.find(handle);
    if (found == meters.end()) return MPI_T_ERR_INVALID_HANDLE;
    change(found->second);
    return MPI_SUCCESS;
  });
}

int read_meter(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void* buffer,
               std::optional<std::uint64_t> next) {
  return with_meters(session, [&](Meters& meters) {
    const auto found = meters.find(handle);
    if (found == meters.end()) return MPI_T_ERR_INVALID_HANDLE;
    if (buffer == nullptr) return MPI_T_ERR_INVALID;
    const std::uint64_t value = found->second.read(next);
    std::memcpy(buffer, &value, sizeof value);
    return MPI_SUCCESS;
  });
}

}  // namespace

int tool::performance_variable_count() { return static_cast<int>(Counters::names.size()); }
void tool::free_performance_sessions() { performance_sessions().clear(); }

TAGWIRE_MPI(MPI_T_pvar_get_num)(int* num_pvar) {
  return tool::call([&] { return tool::give(num_pvar, tool::performance_variable_count()); });
}

TAGWIRE_MPI(MPI_T_pvar_get_index)(const char* name, int var_class, int* pvar_index) {
  return tool::call([&] {
    if (name == nullptr) return MPI_T_ERR_INVALID;
    const auto* found =
        std::find(Counters::names.begin(), Counters::names.end(), std::string_view{name});
    if (found == Counters::names.end() || var_class != MPI_T_PVAR_CLASS_COUNTER)
      return MPI_T_ERR_INVALID_NAME;
    return tool::give(pvar_index, found - Counters::names.begin());
  });
}

TAGWIRE_MPI(MPI_T_pvar_get_info)
(int pvar_index, char* name, int* name_len, int* verbosity, int* var_class, MPI_Datatype* datatype,
 MPI_T_enum* enumtype, char* desc, int* desc_len, int* bind, int* readonly, int* continuous,
 int* atomic) {
  return tool::call([&] {
    if (!is_counter(pvar_index)) return MPI_T_ERR_INVALID_INDEX;
    tool::offer_text(Counters::names.at(pvar_index), name, name_len);
    tool::offer_text("A counter of tagwire, summed over the rank's queues.", desc, desc_len);
    tool::offer(verbosity, MPI_T_VERBOSITY_TUNER_BASIC);
    tool::offer(var_class, MPI_T_PVAR_CLASS_COUNTER);
    tool::offer(datatype, MPI_UNSIGNED_LONG_LONG);
    tool::offer(enumtype, MPI_T_ENUM_NULL);
    tool::offer(bind, MPI_T_BIND_NO_OBJECT);
    tool::offer(readonly, 0);
    tool::offer(continuous, 0);
    tool::offer(atomic, 1);
    return MPI_SUCCESS;
  });
}

TAGWIRE_MPI(MPI_T_pvar_session_create)(MPI_T_pvar_session* session) {
  return tool::call([&] {
    if (session == nullptr) return MPI_T_ERR_INVALID;
    performance_sessions().try_emplace(*session = tool::new_handle<MPI_T_pvar_session>());
    return MPI_SUCCESS;
  });
}

TAGWIRE_MPI(MPI_T_pvar_session_free)(MPI_T_pvar_session* session) {
  return tool::call([&] {
    if (session == nullptr) return MPI_T_ERR_INVALID;
    return performance_sessions().erase(*session) > 0 ? tool::give(session, MPI_T_PVAR_SESSION_NULL)
                                                      : MPI_T_ERR_INVALID_SESSION;
  });
}

TAGWIRE_MPI(MPI_T_pvar_handle_alloc)
(MPI_T_pvar_session session, int pvar_index, void* /*obj_handle*/, MPI_T_pvar_handle* handle,
 int* count) {
  return with_meters(session, [&](Meters& meters) {
    if (!is_counter(pvar_index)) return MPI_T_ERR_INVALID_INDEX;
    if (handle == nullptr || count == nullptr) return MPI_T_ERR_INVALID;
    meters.try_emplace(*handle = tool::new_handle<MPI_T_pvar_handle>(), pvar_index);
    return tool::give(count, 1);
  });
}

TAGWIRE_MPI(MPI_T_pvar_handle_free)(MPI_T_pvar_session session, MPI_T_pvar_handle* handle) {
  return with_meters(session, [&](Meters& meters) {
    if (handle == nullptr) return MPI_T_ERR_INVALID;
    return meters.erase(*handle) > 0 ? tool::give(handle, MPI_T_PVAR_HANDLE_NULL)
                                     : MPI_T_ERR_INVALID_HANDLE;
  });
}

TAGWIRE_MPI(MPI_T_pvar_start)(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
  return change_meters(session, handle, [](Meter& meter) { meter.set_started(true); });
}

TAGWIRE_MPI(MPI_T_pvar_stop)(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
  return change_meters(session, handle, [](Meter& meter) { meter.set_started(false); });
}

TAGWIRE_MPI(MPI_T_pvar_reset)(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
  return change_meters(session, handle, [](Meter& meter) { meter.read(0); });
}

TAGWIRE_MPI(MPI_T_pvar_read)(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void* buf) {
  return read_meter(session, handle, buf, std::nullopt);
}

TAGWIRE_MPI(MPI_T_pvar_readreset)(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void* buf) {
  return read_meter(session, handle, buf, 0);
}

TAGWIRE_MPI(MPI_T_pvar_write)
(MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void* buf) {
  std::uint64_t value = 0;
  if (buf != nullptr) std::memcpy(&value, buf, sizeof value);
  return read_meter(session, handle, buf != nullptr ? &value : nullptr, value);
}

}  // namespace tagwire::mpi
