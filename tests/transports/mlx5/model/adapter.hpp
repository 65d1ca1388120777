// The adapter of one process: it consumes WQEs, passes frames to and from eth0, and writes CQEs.
#pragma once

#include <mutex>
#include <random>

#include "objects.hpp"

namespace model {

class Adapter {
 public:
  /// Never destroyed, since its thread outlives main().
  static Adapter& instance();

  /// The rest needs this.
  std::mutex mutex;
  std::map<int, Context> contexts;  ///< By descriptor.

  /// Does some of the work that there is, and returns whether there was any.
  bool step();
  /// Takes a frame from the link.
  void arrive(Frame frame);

 private:
  struct Outcome {
    std::uint8_t opcode;
    std::uint8_t syndrome = 0;
    std::uint32_t length = 0;
    std::uint8_t checks = 0;
  };

  Adapter();
  void run();
  bool consume_send(Context& context, WorkQueue& queue);
  void transmit(const Frame& frame);
  void deliver(Context& context, WorkQueue& queue, const Frame& frame);
  static void complete(Context& context, const WorkQueue& queue, const Outcome& outcome);
  static void raise_event(CompletionQueue& queue);
  bool one_in(long count) { return count > 0 && random_() % count == 0; }

  const long loss_ = knob("TW_MODEL_LOSS");
  const long errors_ = knob("TW_MODEL_ERRORS");
  const long starvation_ = knob("TW_MODEL_STARVATION");
  std::minstd_rand random_{static_cast<std::uint32_t>(1 + knob("TAGWIRE_RANK"))};
  int sending_ = -1;
  int receiving_ = -1;
  std::size_t longest_frame_ = 1514;
  std::uint64_t port_out_of_buffer_ = 0;
};

}  // namespace model

// With TW_MODEL_STEPPED there is neither a thread nor a link: frames come straight back, and only
// these calls make anything happen.
extern "C" void mlx5_model_step();
extern "C" void mlx5_model_arrive(const void* frame, std::size_t size);
