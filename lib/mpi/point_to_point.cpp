// Sends and receives in every mode: blocking, non-blocking and persistent.
#include "lib/mpi/attached_buffer.hpp"
#include "lib/mpi/transfer.hpp"

namespace tagwire::mpi {

bool TransferTask::start(Call& call) {
  if (mode_ == Mode::buffered) return buffered_send(call, transfer);
  request = transfer.post(mode_);
  return true;
}

namespace {

template <Mode mode>
[[gnu::always_inline]] inline int blocking(const char* function, const Arguments& given,
                                           MPI_Comm comm, MPI_Status* status = MPI_STATUS_IGNORE) {
  Call call{function};
  Transfer transfer;
  if (!call.enter(comm) || !transfer.check(call, mode, given)) return call.error();
  if constexpr (mode == Mode::buffered) {
    return buffered_send(call, transfer) ? MPI_SUCCESS : call.error();
  }
  return report(call, transfer.run(mode), status);
}

[[gnu::noinline]] int start_as_task(Call& call, Mode mode, Transfer transfer,
                                    MPI_Request* request) {
  return start_task(call, std::make_unique<TransferTask>(mode, std::move(transfer)), request);
}

template <Mode mode>
[[gnu::always_inline]] inline int nonblocking(const char* function, const Arguments& given,
                                              MPI_Comm comm, MPI_Request* request) {
  Call call{function};
  Transfer transfer;
  if (!call.enter(comm) || !transfer.check(call, mode, given) ||
      !call.check_pointer(request, "request")) {
    return call.error();
  }
  if (mode == Mode::buffered || transfer.envelope.proc_null() || !transfer.data.type().contiguous())
      [[unlikely]] {
    return start_as_task(call, mode, transfer, request);
  }
  Request posted = transfer.post(mode);
  if (mode == Mode::standard && posted.done() && posted.status().ok()) [[likely]] {
    *request = finished_send();
  } else {
    *request = add_request(call.communicator(), std::move(posted));
  }
  return MPI_SUCCESS;
}

template <Mode mode>
int persistent(const char* function, const Arguments& given, MPI_Comm comm, MPI_Request* request) {
  Call call{function};
  Transfer transfer;
  if (!call.enter(comm) || !transfer.check(call, mode, given)) return call.error();
  return add_persistent_task(call, std::make_unique<TransferTask>(mode, transfer), request);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.
#define DEFINE_SEND(name, Count, mode)                                                  \
  TAGWIRE_MPI(name)                                                                     \
  (const void* buf, Count count, MPI_Datatype type, int dest, int tag, MPI_Comm comm) { \
    return blocking<mode>(__func__, {buf, count, type, dest, tag}, comm);               \
  }

#define DEFINE_RECV(name, Count)                                                             \
  TAGWIRE_MPI(name)                                                                          \
  (void* buf, Count count, MPI_Datatype type, int source, int tag, MPI_Comm comm,            \
   MPI_Status* status) {                                                                     \
    return blocking<Mode::receive>(__func__, {buf, count, type, source, tag}, comm, status); \
  }

#define DEFINE_WITH_REQUEST(name, Count, Void, make)                             \
  TAGWIRE_MPI(name)                                                              \
  (Void * buf, Count count, MPI_Datatype type, int peer, int tag, MPI_Comm comm, \
   MPI_Request* request) {                                                       \
    return make(__func__, {buf, count, type, peer, tag}, comm, request);         \
  }
// NOLINTEND(bugprone-macro-parentheses)

TAGWIRE_BOTH_COUNTS(DEFINE_SEND, MPI_Send, Mode::standard);
TAGWIRE_BOTH_COUNTS(DEFINE_SEND, MPI_Rsend, Mode::standard);
TAGWIRE_BOTH_COUNTS(DEFINE_SEND, MPI_Ssend, Mode::synchronous);
TAGWIRE_BOTH_COUNTS(DEFINE_SEND, MPI_Bsend, Mode::buffered);
TAGWIRE_BOTH_COUNTS(DEFINE_RECV, MPI_Recv);

TAGWIRE_BOTH_COUNTS(DEFINE_WITH_REQUEST, MPI_Isend, const void, nonblocking<Mode::standard>);
TAGWIRE_BOTH_COUNTS(DEFINE_WITH_REQUEST, MPI_Irsend, const void, nonblocking<Mode::standard>);
TAGWIRE_BOTH_COUNTS(DEFINE_WITH_REQUEST, MPI_Issend, const void, nonblocking<Mode::synchronous>);
TAGWIRE_BOTH_COUNTS(DEFINE_WITH_REQUEST, MPI_Ibsend, const void, nonblocking<Mode::buffered>);
TAGWIRE_BOTH_COUNTS(DEFINE_WITH_REQUEST, MPI_Irecv, void, nonblocking<Mode::receive>);

TAGWIRE_BOTH_COUNTS(DEFINE_WITH_REQUEST, MPI_Send_init, const void, persistent<Mode::standard>);
TAGWIRE_BOTH_COUNTS(DEFINE_WITH_REQUEST, MPI_Rsend_init, const void, persistent<Mode::standard>);
TAGWIRE_BOTH_COUNTS(DEFINE_WITH_REQUEST, MPI_Ssend_init, const void, persistent<Mode::synchronous>);
TAGWIRE_BOTH_COUNTS(DEFINE_WITH_REQUEST, MPI_Bsend_init, const void, persistent<Mode::buffered>);
TAGWIRE_BOTH_COUNTS(DEFINE_WITH_REQUEST, MPI_Recv_init, void, persistent<Mode::receive>);

}  // namespace tagwire::mpi
