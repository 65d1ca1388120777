#include "transports/verbs/rc_receives.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/system.hpp"

namespace tagwire::verbs::rc {
namespace {

constexpr std::size_t completion_size = 64;

/// Windows shrink as peers come, and faster if few `buffers` are left.
std::uint32_t window_for(std::size_t earlier_peers, std::size_t buffers) {
  const auto wanted = std::clamp<std::size_t>(512 / (earlier_peers + 1), 8, Allotment::most_window);
  return static_cast<std::uint32_t>(std::clamp<std::size_t>(buffers / 4, 2, wanted));
}

}  // namespace

Allotment::Allotment(Device& device, std::uint32_t its_window)
    : window(its_window), receives(window + 1), buffers(device, window + 2, buffer_size) {
  for (std::size_t i = 0; i < receives.size(); ++i) {
    Receive& receive = receives[i];
    const std::uint64_t id = reinterpret_cast<std::uintptr_t>(&receive) | Receive::mark;
    receive = {
        {id, nullptr, &receive.piece, 1}, buffers.piece(buffers.at(i), buffer_size), buffers.at(i)};
  }
}

// Most of `ulimit -l` is left to ud and the application.
Receives::Receives(Device& device, std::size_t peers)
    : device_(device), completions_(Allotment::most_window) {
  const ibv_device_attr& attributes = device.attributes();
  const std::size_t lockable = registration::locked_memory_limit();
  const std::size_t most_completions =
      std::min<std::size_t>(attributes.max_cqe, lockable / 8 / completion_size);
  std::size_t buffers = lockable / 4 / buffer_size;
  std::uint32_t receives = 0;
  while (windows_.size() < peers) {
    const std::uint32_t window = window_for(windows_.size(), buffers);
    const std::uint32_t requests = window + 1 + Allotment::depth_for(window);
    if (completions_ + requests > most_completions && !windows_.empty()) break;
    windows_.push_back(window);
    completions_ += requests;
    receives += window + 1;
    buffers -= std::min<std::size_t>(buffers, window + 2);
  }
  if (receives == 0 || attributes.max_srq == 0 || std::cmp_less(attributes.max_srq_wr, receives))
    return;
  ibv_srq_init_attr wanted{nullptr, {.max_wr = receives, .max_sge = 1, .srq_limit = 0}};
  shared_queue_.reset(ibv_create_srq(device.domain(), &wanted));
}

Allotment& Receives::vacancy() {
  const auto vacant = std::ranges::find(allotments_, false, &Allotment::taken);
  if (vacant != allotments_.end()) return *vacant;
  if (allotments_.size() == windows_.size()) {
    throw Error(Errc::unreachable,
                fmt::format("the completion queue of {} has room for only {} peers (is `ulimit -l` "
                            "too low?)",
                            device_.name(), windows_.size()));
  }
  return allotments_.emplace_back(device_, windows_[allotments_.size()]);
}

// A shared queue keeps its receives when a queue pair goes.
void Receives::post_all(Allotment& allotment, ibv_qp* qp) const {
  if (std::exchange(allotment.in_shared_queue, shared_queue_ != nullptr)) return;
  ibv_recv_wr* first = nullptr;
  for (Receive& receive : allotment.receives) {
    receive.request.next = std::exchange(first, &receive.request);
  }
  errno = post(qp, first);
  if (errno != 0) throw_system_error("post receives");
}

// A device that refuses this refuses the next connection's receives too, which reports it.
void Receives::recycle(const ibv_wc& completion) const {
  if (!shared_queue_) return;
  ibv_recv_wr& request = Receive::of(completion).request;
  request.next = nullptr;
  static_cast<void>(post(nullptr, &request));
}

}  // namespace tagwire::verbs::rc
