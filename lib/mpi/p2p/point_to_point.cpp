// Sends and receives in every mode: blocking, non-blocking and persistent.
#include "lib/mpi/p2p/attached_buffer.hpp"
#include "lib/mpi/p2p/transfer.hpp"

namespace tagwire::mpi {

bool TransferTask::start(Call& call) {
  if (mode_ == Mode::buffered) return buffered_send(call, transfer);
  request = transfer.post(mode_);
  return true;
}

namespace {

/// A transfer that passes a PlainCheck. Any other, right or wrong, is checked again with a Call.
struct Plain : Transfer {
  [[gnu::always_inline]] bool recognize(Mode mode, const Arguments& given, MPI_Comm comm) {
    return checker.enter(comm) && check(checker, mode, given);
  }

  [[gnu::always_inline]] bool try_send() const {
    return queue->try_send(envelope.peer, envelope.label(), {data.base(), data.count()});
  }

  PlainCheck checker;
};

/// Lets the plain path keep the arguments in registers. A copy of the whole would read wide what
/// was just stored narrow, which stalls.
[[gnu::always_inline]] inline Arguments spilled(const Arguments& given) {
  return {given.buffer, given.count, given.datatype, given.peer, given.tag};
}

template <Mode mode>
[[gnu::noinline]] int any_blocking(const char* function, const Arguments& given, MPI_Comm comm,
                                   MPI_Status* status) {
  Call call{function};
  Transfer transfer;
  if (!call.enter(comm) || !transfer.check(call, mode, given)) return call.error();
  if constexpr (mode == Mode::buffered) {
    return buffered_send(call, transfer) ? MPI_SUCCESS : call.error();
  }
  return report(call, transfer.run(mode), status);
}

[[gnu::cold, gnu::noinline]] int report_failure(const char* function, Communicator* communicator,
                                                const Status& failure, MPI_Status* status) {
  Call call{function};
  call.set_communicator(communicator);
  return report(call, failure, status);
}

template <Mode mode>
[[gnu::always_inline]] inline int blocking(const char* function, const Arguments& given,
                                           MPI_Comm comm, MPI_Status* status = MPI_STATUS_IGNORE) {
  if (Plain plain; plain.recognize(mode, given, comm)) [[likely]] {
    if (mode == Mode::standard && plain.try_send()) return MPI_SUCCESS;
    if (mode == Mode::receive) {
      Communicator* communicator = &plain.checker.communicator();
      const auto hold =
          may_be_freed_meanwhile(comm) ? CommunicatorHold{communicator} : CommunicatorHold{};
      const Request request = plain.queue->irecv(plain.envelope.peer, plain.envelope.pattern,
                                                 {plain.data.base(), plain.data.count()});
      plain.queue->await(request);
      if (!request.status().ok()) {
        return report_failure(function, communicator, request.status(), status);
      }
      describe_in(status, request.status());
      return MPI_SUCCESS;
    }
  }
  return any_blocking<mode>(function, spilled(given), comm, status);
}

[[gnu::noinline]] int start_as_task(Call& call, Mode mode, const Transfer& transfer,
                                    MPI_Request* request) {
  return start_task(call, std::make_unique<TransferTask>(mode, transfer), request);
}

template <Mode mode>
[[gnu::noinline]] int any_nonblocking(const char* function, const Arguments& given, MPI_Comm comm,
                                      MPI_Request* request) {
  Call call{function};
  Transfer transfer;
  if (!call.enter_briefly(comm) || !transfer.check(call, mode, given) ||
      !call.check_pointer(request, "request")) {
    return call.error();
  }
  if (transfer.envelope.proc_null()) {
    *request = mode == Mode::receive ? finished_receive() : finished_send();
    return MPI_SUCCESS;
  }
  if (mode == Mode::buffered || !transfer.data.contiguous()) {
    return start_as_task(call, mode, transfer, request);
  }
  if (mode == Mode::receive) {
    add_request(call.communicator(), *request)
        .receive.post(*transfer.queue, transfer.envelope.peer, transfer.envelope.pattern,
                      transfer.data.recv_buffer());
    return MPI_SUCCESS;
  }
  Request posted = transfer.post(mode);
  if (mode == Mode::standard && posted.done() && posted.status().ok()) [[likely]] {
    *request = finished_send();
  } else {
    add_request(call.communicator(), *request).send = std::move(posted);
  }
  return MPI_SUCCESS;
}

template <Mode mode>
[[gnu::always_inline]] inline int nonblocking(const char* function, const Arguments& given,
                                              MPI_Comm comm, MPI_Request* request) {
  if (Plain plain; request != nullptr && plain.recognize(mode, given, comm)) [[likely]] {
    if (mode == Mode::standard && plain.try_send()) {
      *request = finished_send();
      return MPI_SUCCESS;
    }
    if (mode == Mode::receive &&
        try_add_receive(plain.checker.communicator(), plain.envelope.peer, plain.envelope.label(),
                        plain.data.base(), plain.data.count(), *request)) {
      return MPI_SUCCESS;
    }
  }
  return any_nonblocking<mode>(function, spilled(given), comm, request);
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

// The linker then inlines the queue's part of these, which it would find too long.
extern "C" __attribute__((flatten)) decltype(::MPI_Send) PMPI_Send;
extern "C" __attribute__((flatten)) decltype(::MPI_Isend) PMPI_Isend;
extern "C" __attribute__((flatten)) decltype(::MPI_Irecv) PMPI_Irecv;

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
