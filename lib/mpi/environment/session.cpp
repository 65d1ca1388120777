#include "lib/mpi/environment/session.hpp"

#include <strings.h>

#include "lib/base/system.hpp"
#include "lib/mpi/communicators/group.hpp"
#include "lib/mpi/environment/error_handler.hpp"
#include "lib/mpi/environment/memory_kinds.hpp"

namespace tagwire::mpi {
namespace {

constexpr std::array<std::string_view, 2> process_sets{"mpi://WORLD", "mpi://SELF"};
constexpr const char* multiple = "MPI_THREAD_MULTIPLE";

/// A wrong value is no error, since released programs may have one.
bool wants_threads(const Info& hints) {
  const std::string* level = hints.find("thread_level");
  if (level == nullptr || *level == "MPI_THREAD_SINGLE" || *level == "MPI_THREAD_FUNNELED" ||
      *level == "MPI_THREAD_SERIALIZED") {
    return false;
  }
  if (*level == multiple) return true;
  warn(fmt::format("warning: MPI_Session_init ignores thread_level '{}': it is no level such as {}",
                   *level, multiple));
  return false;
}

/// Null after raising an error.
const Communicator* process_set(Call& call, MPI_Session session, const char* name) {
  if (!enter_session(call, session) || !call.check_pointer(name, "pset_name")) return nullptr;
  if (strcasecmp(name, process_sets[0].data()) == 0) return world;
  if (strcasecmp(name, process_sets[1].data()) == 0) return self;
  call.fail(MPI_ERR_ARG, "there is no process set '{}'", name);
  return nullptr;
}

}  // namespace

TAGWIRE_MPI(MPI_Session_init)(MPI_Info info, MPI_Errhandler errhandler, MPI_Session* session) {
  Call call{__func__};
  const GivenHandler given{errhandler, bits_of(MPI_SESSION_NULL)};
  Info hints;
  if (!check_hints(call, info, hints) || !call.check_pointer(session, "session") ||
      !enter_runtime(call, wants_threads(hints))) {
    return call.error();
  }
  auto* holder = new Communicator{{ContextId::offer().id, 1}, *self};
  *session = sessions.add(Guard{}, holder).handle;
  holder->handle = handle_from<MPI_Comm>(bits_of(*session));
  holder->hints.set("thread_level", runtime.threaded ? multiple : "MPI_THREAD_SERIALIZED");
  set_memory_kinds(holder->hints, hints);
  adopt_asserted_kinds(holder->hints, hints);
  if (errhandler == MPI_ERRHANDLER_NULL) errhandler = MPI_ERRORS_ARE_FATAL;
  if (!set_handler(call, *holder, errhandler)) PMPI_Session_finalize(session);
  return call.error();
}

TAGWIRE_MPI(MPI_Session_finalize)(MPI_Session* session) {
  Call call{__func__};
  if (!call.check_pointer(session, "session") || !enter_session(call, *session))
    return call.error();
  const int flushed = PMPI_Session_flush_buffer(*session);
  sessions.remove(Guard{}, std::exchange(*session, MPI_SESSION_NULL));
  call.communicator().release();
  call.set_communicator(nullptr);
  leave_runtime(call);
  return flushed != MPI_SUCCESS ? flushed : call.error();
}

TAGWIRE_MPI(MPI_Session_get_info)(MPI_Session session, MPI_Info* info_used) {
  Call call{__func__};
  return enter_session(call, session) ? give_info(call, call.communicator().hints, info_used)
                                      : call.error();
}

TAGWIRE_MPI(MPI_Session_get_num_psets)(MPI_Session session, MPI_Info /*info*/, int* npset_names) {
  Call call{__func__};
  return enter_session(call, session) ? call.give(npset_names, process_sets.size(), "npset_names")
                                      : call.error();
}

TAGWIRE_MPI(MPI_Session_get_nth_pset)
(MPI_Session session, MPI_Info /*info*/, int n, int* pset_len, char* pset_name) {
  Call call{__func__};
  if (!enter_session(call, session) || !call.check_pointer(pset_len, "pset_len") ||
      !call.check_array(pset_name, *pset_len, "pset_name")) {
    return call.error();
  }
  if (n < 0 || n >= std::ssize(process_sets))
    return call.fail(MPI_ERR_ARG, "there is no process set {}", n);
  if (*pset_len > 0) pset_name[process_sets[n].copy(pset_name, *pset_len - 1)] = '\0';
  *pset_len = static_cast<int>(process_sets[n].size() + 1);
  return MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_Session_get_pset_info)(MPI_Session session, const char* pset_name, MPI_Info* info) {
  Call call{__func__};
  const Communicator* set = process_set(call, session, pset_name);
  return set != nullptr ? give_info(call, {{{"mpi_size", std::to_string(set->size())}}}, info)
                        : call.error();
}

TAGWIRE_MPI(MPI_Group_from_session_pset)
(MPI_Session session, const char* pset_name, MPI_Group* newgroup) {
  Call call{__func__};
  const Communicator* set = process_set(call, session, pset_name);
  return set != nullptr ? give_group(call, {set->own_group(), session}, newgroup) : call.error();
}

}  // namespace tagwire::mpi
