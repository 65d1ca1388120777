// The control path: has libibverbs make an adapter's queues and flow rules, and finds their rings.
#pragma once

#include <functional>
#include <optional>

#include "transports/mlx5/rings.hpp"
#include "transports/verbs/device.hpp"

namespace tagwire::mlx5 {

using verbs::Owned;

// rdma-core's own are static, and so differ from one source file to the next.
inline void destroy_work_queue(ibv_wq* queue) { ibv_destroy_wq(queue); }
inline void destroy_table(ibv_rwq_ind_table* table) { ibv_destroy_rwq_ind_table(table); }
inline void destroy_rule(ibv_flow* rule) { ibv_destroy_flow(rule); }

class Queues {
 public:
  static constexpr std::uint32_t receive_depth = 512;

  struct Shape {
    End us;
    std::size_t receivers;  ///< A power of two.
    bool gre;

    /// Otherwise one queue pair sends and receives.
    [[nodiscard]] bool hashed() const { return receivers > 1 || gre; }
  };

  /// `before_start` gets the queue pair while it is still in reset. Throws Error.
  Queues(verbs::Device& device, const Shape& shape, ibv_comp_channel* channel,
         const std::function<void(const ibv_qp&)>& before_start = {});

  /// Lets frames in. Throws Error.
  void steer();

  SendRing& sends() { return *sends_; }
  std::span<ReceiveRing> receives() { return receives_; }
  /// Takes an event of the channel.
  void on_event(ibv_cq* queue);

  /// The library keeps indices of its own, so post either through it or through the rings.
  [[nodiscard]] ibv_qp* pair() const { return pair_.get(); }

 private:
  ibv_cq* add_completions(std::uint32_t entries, ibv_comp_channel* channel);
  void add_work_queue(ibv_comp_channel* channel);
  ibv_qp* add_hasher(bool inner);
  void add_rule(ibv_qp* target, bool tunnelled);

  verbs::Device& device_;
  Shape shape_;
  std::vector<Owned<ibv_cq, ibv_destroy_cq>> completions_;  ///< Of sends, then of each receiver.
  Owned<ibv_qp, ibv_destroy_qp> pair_;
  std::vector<Owned<ibv_wq, destroy_work_queue>> work_queues_;
  Owned<ibv_rwq_ind_table, destroy_table> table_;
  std::vector<Owned<ibv_qp, ibv_destroy_qp>> hashers_;
  std::vector<Owned<ibv_flow, destroy_rule>> rules_;
  std::optional<SendRing> sends_;
  std::vector<ReceiveRing> receives_;
};

}  // namespace tagwire::mlx5
