// One checked send or receive, and the task that carries it beyond the call.
#pragma once

#include "lib/api/fault_access.hpp"
#include "lib/mpi/envelope.hpp"
#include "lib/mpi/p2p/request_state.hpp"

namespace tagwire::mpi {

/// A ready send is a standard one: knowing that the receive is posted saves nothing here.
enum class Mode { standard, synchronous, buffered, receive };

/// The arguments of a send or a receive, as the user gave them.
struct Arguments {
  const void* buffer;
  MPI_Count count;
  MPI_Datatype datatype;
  int peer;
  int tag;
};

/// Takes the place of a Call in the checks of a transfer. It passes only bytes for one named rank
/// and tag, which is most transfers, and reports nothing, so it needs no state but in registers.
class PlainCheck : public EnvelopeChecks<PlainCheck> {
 public:
  [[nodiscard]] bool enter(MPI_Comm handle) {
    return (communicator_ = find_communicator(handle)) != nullptr;
  }
  [[nodiscard]] Communicator& communicator() const { return *communicator_; }

  static constexpr bool reject(const auto&... /*error*/) { return false; }
  static constexpr bool check_elements(const auto&... /*buffer*/) { return false; }
  static constexpr bool accept_proc_null() { return false; }
  static constexpr bool accept_wildcard(bool /*of_source*/) { return false; }

 private:
  Communicator* communicator_ = nullptr;
};

struct Transfer {
  Elements data;
  Envelope envelope;
  Queue* queue = nullptr;

  /// `call` is a Call or a PlainCheck. A type that is one value becomes so many bytes.
  [[nodiscard, gnu::always_inline]] bool check(auto& call, Mode mode, const Arguments& given) {
    queue = &call.communicator().queue();
    const std::size_t size = scalar_size(given.datatype);
    if (size != 0 && is_buffer(given.buffer, given.count)) [[likely]] {
      data = Elements::of_bytes(given.buffer, static_cast<std::size_t>(given.count) * size);
    } else if (!call.check_elements(given.buffer, given.count, given.datatype, data)) {
      return false;
    }
    return mode == Mode::receive ? check_source(call, given.peer, given.tag, envelope)
                                 : check_destination(call, given.peer, given.tag, envelope);
  }

  /// Empty for MPI_PROC_NULL. Not for buffered sends.
  [[gnu::always_inline]] Request post(Mode mode) {
    if (envelope.proc_null()) return {};
    switch (mode) {
      case Mode::receive: return queue->irecv(envelope.peer, envelope.pattern, data.recv_buffer());
      case Mode::synchronous:
        return queue->issend(envelope.peer, envelope.label(), data.send_buffer());
      default: return queue->isend(envelope.peer, envelope.label(), data.send_buffer());
    }
  }

  /// Blocks. Not for buffered sends.
  [[gnu::always_inline]] Status run(Mode mode) {
    if (envelope.proc_null()) return proc_null_status;
    switch (mode) {
      case Mode::receive: {
        const Request request = queue->irecv(envelope.peer, envelope.pattern, data.recv_buffer());
        if (!queue->await(request)) [[unlikely]]
          return detail::FaultAccess{*queue}.end_held(request);
        return request.status();
      }
      case Mode::synchronous:
        return queue->ssend(envelope.peer, envelope.label(), data.send_buffer());
      default: return queue->send(envelope.peer, envelope.label(), data.send_buffer());
    }
  }
};

/// Packs a send's data. If a GPU fails to give it, this sends the failure, so that the receive
/// ends.
[[nodiscard]] Status pack_or_spoil(const Transfer& send, MutableBytes copy);

class TransferTask : public Task {
 public:
  TransferTask(Mode mode, Transfer what)
      : transfer(std::move(what)), type_(transfer.data.hold_type()), mode_(mode) {}

  bool start(Call& call) override;
  [[nodiscard]] bool done() const override { return !request || request.done(); }
  [[nodiscard]] Status status() const override {
    return request ? request.status() : proc_null_status;
  }
  [[nodiscard]] bool is_held() const override {
    return request && detail::FaultAccess{*transfer.queue}.is_held(request);
  }
  int cancel() override {
    if (request) transfer.queue->cancel(request);
    return MPI_SUCCESS;
  }

 protected:
  Transfer transfer;
  Request request;

 private:
  TypeHold type_;
  Mode mode_;
};

}  // namespace tagwire::mpi
