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

/// A valid transfer of a plain predefined type with one named rank and tag, which is most of them.
/// It goes to the queue with none of the state that reporting a bad argument needs.
struct Plain {
  /// False if the transfer is anything else, wrong ones included.
  [[gnu::always_inline]] bool recognize(const Arguments& given, MPI_Comm comm) {
    communicator = find_communicator(comm);
    const std::size_t size = scalar_size(given.datatype);
    if (communicator == nullptr || size == 0 || given.tag < 0 ||
        !communicator->has_rank(given.peer) || !is_buffer(given.buffer, given.count)) {
      return false;
    }
    peer = communicator->queue_rank(given.peer);
    room = {const_cast<void*>(given.buffer), static_cast<std::size_t>(given.count) * size};
    return true;
  }

  [[gnu::always_inline]] bool try_send(int tag) const {
    const Label label{make_tag(communicator->rank(), tag), communicator->point_to_point_context()};
    return communicator->queue().try_send(peer, label, {room.base, room.size});
  }

  [[gnu::always_inline]] Request irecv(int source, int tag) const {
    const Pattern pattern{make_tag(source, tag), communicator->point_to_point_context()};
    return communicator->queue().irecv(peer, pattern, room);
  }

  Communicator* communicator = nullptr;
  Rank peer = 0;
  RecvBuffer room;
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
  if (Plain plain; plain.recognize(given, comm)) [[likely]] {
    if (mode == Mode::standard && plain.try_send(given.tag)) return MPI_SUCCESS;
    if (mode == Mode::receive) {
      const auto hold =
          may_be_freed_meanwhile(comm) ? CommunicatorHold{plain.communicator} : CommunicatorHold{};
      const Request request = plain.irecv(given.peer, given.tag);
      plain.communicator->queue().await(request);
      if (!request.status().ok()) {
        return report_failure(function, plain.communicator, request.status(), status);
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
  Request posted = transfer.post(mode);
  if (mode == Mode::standard && posted.done() && posted.status().ok()) [[likely]] {
    *request = finished_send();
  } else {
    *request = add_request(call.communicator(), std::move(posted));
  }
  return MPI_SUCCESS;
}

template <Mode mode>
[[gnu::always_inline]] inline int nonblocking(const char* function, const Arguments& given,
                                              MPI_Comm comm, MPI_Request* request) {
  if (Plain plain; request != nullptr && plain.recognize(given, comm)) [[likely]] {
    if (mode == Mode::standard && plain.try_send(given.tag)) {
      *request = finished_send();
      return MPI_SUCCESS;
    }
    if (mode == Mode::receive) {
      *request = add_request(*plain.communicator, plain.irecv(given.peer, given.tag));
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
