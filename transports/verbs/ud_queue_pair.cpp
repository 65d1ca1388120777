#include "transports/verbs/ud_queue_pair.hpp"

#include <fmt/core.h>

#include "lib/base/system.hpp"

namespace tagwire::verbs::ud {

QueuePair::QueuePair(const TransportContext& context, const Port& port)
    : device(context, port),
      sends(device, context.counters),
      receives(device),
      key_(static_cast<std::uint32_t>(random_word()) & ordinary_keys) {
  ibv_qp_init_attr attributes{};
  attributes.qp_type = IBV_QPT_UD;
  sends.ask(attributes);
  receives.ask(attributes);
  qp_ = device.create_qp(attributes);
  number_ = qp_->qp_num;
  device.restart_datagrams(qp_.get(), key_);
  sends.start(qp_.get(), attributes.cap);
  receives.start(qp_.get());
}

void QueuePair::take_events() {
  if (broken()) return;
  for (AsyncError& error : device.take_async_errors()) {
    if (error.kind == AsyncError::Kind::device) return break_down(std::move(error.reason));
    // On RoCE only address handles hold an index into the port's tables.
    if (error.qp == nullptr && device.address().gid_type != IBV_GID_TYPE_IB) {
      pause(std::move(error.reason));
    } else {
      halt(std::move(error.reason));
    }
  }
  if (!device.is_up() && !broken()) {
    pause(fmt::format("RDMA port {} has gone down or lost its address", device.name()));
  }
}

// The last reason stays, since an event explains more than the failed completions before it.
void QueuePair::pause(std::string reason) {
  trouble_ = std::move(reason);
  if (!running()) return;
  state_ = State::paused;
  heard = false;
  stopped_at_ = precise_now();
}

void QueuePair::halt(std::string reason) {
  pause(std::move(reason));
  if (std::exchange(state_, State::halted) == State::halted) return;
  try {
    ibv_qp_attr nothing{};
    move_to(qp_.get(), IBV_QPS_ERR, nothing, 0);
  } catch (const Error&) {
    qp_.reset();
  }
  sends.stop();
}

void QueuePair::break_down(std::string reason) {
  halt(std::move(reason));
  qp_.reset();
}

// A software device may flush late, and keeps its completions across a reset.
bool QueuePair::restart() {
  if (running() || broken() || !device.is_up()) return false;
  try {
    if (state_ == State::halted) {
      device.restart_datagrams(qp_.get(), key_);
      sends.discard_completions();
      receives.start(qp_.get());
    }
    state_ = State::running;
  } catch (const Error& error) {
    break_down(fmt::format("{}, and then: {}", trouble_, error.what()));
  }
  return running();
}

}  // namespace tagwire::verbs::ud
