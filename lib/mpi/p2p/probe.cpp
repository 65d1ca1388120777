// Probes, matched probes, and the receives that go with the latter.
#include "lib/mpi/p2p/probe.hpp"

#include <optional>

#include "lib/mpi/p2p/transfer.hpp"

namespace tagwire::mpi {
namespace {

int hand_out(Call& call, Message message, MPI_Message* handle, MPI_Status* status) {
  if (report(call, message.status(), status) != MPI_SUCCESS) return call.error();
  Communicator& comm = call.communicator();
  const Vci::Lock lock{comm.vci()};
  comm.retain();
  *handle = probed_messages.add(comm.vci().messages, std::move(message), &comm).handle;
  return MPI_SUCCESS;
}

int hand_out_proc_null(Call& call, MPI_Message* handle, MPI_Status* status) {
  *handle = MPI_MESSAGE_NO_PROC;
  return report(call, proc_null_status, status);
}

class MatchedTask final : public TransferTask {
 public:
  MatchedTask(Message& message, const Elements& room)
      : TransferTask(Mode::receive, {room, {}}), message_(&message) {}

  bool start(Call& call) override {
    transfer.queue = &call.communicator().queue();
    request = transfer.queue->imrecv(std::move(*message_), transfer.data.recv_buffer());
    return true;
  }

 private:
  Message* message_;  ///< Left with its handle until the receive is sure to start.
};

// In both, `message` is null for MPI_MESSAGE_NO_PROC.
int receive(Call& call, Message* message, Elements& room, MPI_Status* status) {
  if (message == nullptr) return report(call, proc_null_status, status);
  return report(call, call.communicator().queue().mrecv(std::move(*message), room.recv_buffer()),
                status);
}

int receive(Call& call, Message* message, Elements& room, MPI_Request* request) {
  if (message == nullptr) {
    return start_task(call, std::make_unique<TransferTask>(Mode::receive, Transfer{}), request);
  }
  return start_task(call, std::make_unique<MatchedTask>(*message, room), request);
}

/// `Result` is MPI_Status for MPI_Mrecv and MPI_Request for MPI_Imrecv.
template <class Result>
int receive_matched(Call call, void* buffer, MPI_Count count, MPI_Datatype datatype,
                    MPI_Message* handle, Result* result) {
  if (!call.enter() || !call.check_pointer(handle, "message")) return call.error();
  Probed* probed = probed_messages.find(*handle);
  if (probed == nullptr && *handle != MPI_MESSAGE_NO_PROC) {
    call.reject_handle(MPI_ERR_REQUEST, "message", bits_of(*handle));
    return call.error();
  }
  call.set_communicator(probed != nullptr ? probed->communicator : self);
  Elements room;
  if (!call.check_elements(buffer, count, datatype, room)) return call.error();
  const int error = receive(call, probed != nullptr ? &probed->message : nullptr, room, result);
  if (probed != nullptr) {
    if (probed->message) return error;  // Refused before it started, so it can be tried again.
    Communicator& comm = *probed->communicator;
    ProbedTable::retire(*handle, *probed);
    comm.release([&] { ProbedTable::restock(comm.vci().messages, *probed); });
  }
  *handle = MPI_MESSAGE_NULL;
  return error;
}

}  // namespace

TAGWIRE_MPI(MPI_Probe)(int source, int tag, MPI_Comm comm, MPI_Status* status) {
  Call call{__func__};
  Envelope from;
  if (!call.enter(comm) || !check_source(call, source, tag, from)) return call.error();
  if (from.proc_null()) return report(call, proc_null_status, status);
  return report(call, call.communicator().queue().probe(from.peer, from.pattern), status);
}

TAGWIRE_MPI(MPI_Iprobe)(int source, int tag, MPI_Comm comm, int* flag, MPI_Status* status) {
  Call call{__func__};
  Envelope from;
  if (!call.enter(comm) || !check_source(call, source, tag, from) ||
      !call.check_pointer(flag, "flag")) {
    return call.error();
  }
  const std::optional<Status> found =
      from.proc_null() ? proc_null_status
                       : call.communicator().queue().iprobe(from.peer, from.pattern);
  // A peer that has finalized has no message to offer, which is an answer and not an error.
  *flag = found && found->error != Errc::peer_closed;
  return *flag ? report(call, *found, status) : MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_Mprobe)
(int source, int tag, MPI_Comm comm, MPI_Message* message, MPI_Status* status) {
  Call call{__func__};
  Envelope from;
  if (!call.enter(comm) || !check_source(call, source, tag, from) ||
      !call.check_pointer(message, "message")) {
    return call.error();
  }
  if (from.proc_null()) return hand_out_proc_null(call, message, status);
  return hand_out(call, call.communicator().queue().mprobe(from.peer, from.pattern), message,
                  status);
}

TAGWIRE_MPI(MPI_Improbe)
(int source, int tag, MPI_Comm comm, int* flag, MPI_Message* message, MPI_Status* status) {
  Call call{__func__};
  Envelope from;
  if (!call.enter(comm) || !call.check_pointer(flag, "flag") ||
      !call.check_pointer(message, "message") || !check_source(call, source, tag, from)) {
    return call.error();
  }
  *flag = 1;
  if (from.proc_null()) return hand_out_proc_null(call, message, status);
  std::optional<Message> found = call.communicator().queue().improbe(from.peer, from.pattern);
  *flag = found && found->status().error != Errc::peer_closed;
  return *flag ? hand_out(call, std::move(*found), message, status) : MPI_SUCCESS;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.
#define DEFINE_MRECV(name, Count, Result)                                             \
  TAGWIRE_MPI(name)                                                                   \
  (void* buf, Count count, MPI_Datatype type, MPI_Message* message, Result* result) { \
    return receive_matched(Call{__func__}, buf, count, type, message, result);        \
  }
// NOLINTEND(bugprone-macro-parentheses)

TAGWIRE_BOTH_COUNTS(DEFINE_MRECV, MPI_Mrecv, MPI_Status);
TAGWIRE_BOTH_COUNTS(DEFINE_MRECV, MPI_Imrecv, MPI_Request);

}  // namespace tagwire::mpi
