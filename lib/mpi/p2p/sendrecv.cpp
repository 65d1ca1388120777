// The MPI_Sendrecv family.
#include <memory>
#include <vector>

#include "lib/mpi/datatypes/any_memory.hpp"
#include "lib/mpi/p2p/transfer.hpp"

namespace tagwire::mpi {
namespace {

/// Whether the incoming message takes the place of the outgoing one.
enum class Replace : bool { no, yes };

struct Exchange {
  Transfer out;
  Transfer in;
  std::vector<std::byte> outgoing_copy;
  Status copied;  ///< After a failure, only the receive is left to do.

  bool check(Call& call, const Arguments& send, const Arguments& receive, Replace replace) {
    if (!out.check(call, Mode::standard, send) || !in.check(call, Mode::receive, receive)) {
      return false;
    }
    if (replace == Replace::yes && !out.envelope.proc_null() && !in.envelope.proc_null()) {
      outgoing_copy.resize(out.data.bytes());
      copied = pack_or_spoil(out, outgoing_copy);
      if (!copied.ok()) out.envelope = {};
      out.data = Elements::of_bytes(outgoing_copy.data(), outgoing_copy.size());
    }
    return true;
  }
};

class ExchangeTask final : public Task {
 public:
  explicit ExchangeTask(Exchange exchange)
      : out_(Mode::standard, exchange.out),
        in_(Mode::receive, exchange.in),
        outgoing_copy_(std::move(exchange.outgoing_copy)),
        copied_(exchange.copied) {}

  bool start(Call& call) override { return out_.start(call) && in_.start(call); }
  [[nodiscard]] bool done() const override { return out_.done() && in_.done(); }
  [[nodiscard]] Status status() const override {
    if (!copied_.ok()) return copied_;
    return out_.status().ok() ? in_.status() : out_.status();
  }
  [[nodiscard]] bool is_held() const override { return in_.is_held(); }
  // No cancel(): it could succeed for one half only, which no status can report.

 private:
  TransferTask out_;
  TransferTask in_;
  std::vector<std::byte> outgoing_copy_;
  Status copied_;
};

int finish(Call& call, Exchange& exchange, MPI_Status* status) {
  // The send goes first, since the peer is waiting for it.
  Request send = exchange.out.post(Mode::standard);
  // After a GPU's failure the peer still lives, and its send needs this receive.
  if (send && send.done() && send.status().error != Errc::gpu && !call.check(send.status()))
    return call.error();
  const int error = report(call, exchange.in.run(Mode::receive), status);
  const Status sent = send ? exchange.out.queue->wait(send) : exchange.copied;
  return error != MPI_SUCCESS ? error : report(call, sent, MPI_STATUS_IGNORE);
}

int finish(Call& call, Exchange& exchange, MPI_Request* request) {
  return start_task(call, std::make_unique<ExchangeTask>(std::move(exchange)), request);
}

/// `Result` is MPI_Status for the blocking calls and MPI_Request for the others.
template <class Result>
int send_and_receive(Call call, const Arguments& send, const Arguments& receive, Replace replace,
                     MPI_Comm comm, Result* result) {
  Exchange exchange;
  if (!call.enter(comm) || !exchange.check(call, send, receive, replace)) return call.error();
  return finish(call, exchange, result);
}

}  // namespace

Status pack_or_spoil(const Transfer& send, MutableBytes copy) {
  const Status status = pack_any(send.data, 0, copy);
  if (status.ok()) return status;
  const SendBuffer spoiled = gpu::spoiled(static_cast<gpu::Fault>(status.sent_length), copy.size());
  const Request unobserved = send.queue->isend(send.envelope.peer, send.envelope.label(), spoiled);
  return status;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.
#define DEFINE_SENDRECV(name, Count, Result)                                                      \
  TAGWIRE_MPI(name)                                                                               \
  (const void* sendbuf, Count sendcount, MPI_Datatype sendtype, int dest, int sendtag,            \
   void* recvbuf, Count recvcount, MPI_Datatype recvtype, int source, int recvtag, MPI_Comm comm, \
   Result* result) {                                                                              \
    return send_and_receive(Call{__func__}, {sendbuf, sendcount, sendtype, dest, sendtag},        \
                            {recvbuf, recvcount, recvtype, source, recvtag}, Replace::no, comm,   \
                            result);                                                              \
  }

#define DEFINE_REPLACE(name, Count, Result)                                                   \
  TAGWIRE_MPI(name)                                                                           \
  (void* buf, Count count, MPI_Datatype type, int dest, int sendtag, int source, int recvtag, \
   MPI_Comm comm, Result* result) {                                                           \
    return send_and_receive(Call{__func__}, {buf, count, type, dest, sendtag},                \
                            {buf, count, type, source, recvtag}, Replace::yes, comm, result); \
  }
// NOLINTEND(bugprone-macro-parentheses)

TAGWIRE_BOTH_COUNTS(DEFINE_SENDRECV, MPI_Sendrecv, MPI_Status);
TAGWIRE_BOTH_COUNTS(DEFINE_SENDRECV, MPI_Isendrecv, MPI_Request);
TAGWIRE_BOTH_COUNTS(DEFINE_REPLACE, MPI_Sendrecv_replace, MPI_Status);
TAGWIRE_BOTH_COUNTS(DEFINE_REPLACE, MPI_Isendrecv_replace, MPI_Request);

}  // namespace tagwire::mpi
