#include "transports/shm/kernel_copy.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <vector>

#include "lib/base/clock.hpp"

namespace tagwire::shm {
namespace {

/// Small enough to stay in the second-level cache.
constexpr std::size_t bounce_size = 64 << 10;
constexpr std::size_t skew_period = 4096;
constexpr std::size_t least_bounced = 8 << 10;

/// What a skew costs depends on the processor's generation and on how the kernel copies, from
/// nothing to five times. So both ways are timed, within this process.
bool time_bounce(Direction direction, std::size_t skew) {
  std::vector<std::byte> memory(2 * (bounce_size + skew_period));
  std::byte* from = memory.data();
  std::byte* to = from + bounce_size + skew;
  const bool pulling = direction == Direction::pull;
  const KernelCopy copy{getpid(),
                        direction,
                        {pulling ? to : from, bounce_size},
                        reinterpret_cast<std::uintptr_t>(pulling ? from : to)};
  Duration straight = Duration::max();
  Duration bounced = Duration::max();
  for (int round = 0; round < 4; ++round) {
    const Instant start = precise_now();
    if (!copy.run_straight()) return false;
    const Instant middle = precise_now();
    if (!copy.run_with_bounce()) return false;
    bounced = std::min<Duration>(bounced, precise_now() - middle);
    straight = std::min<Duration>(straight, middle - start);
  }
  return bounced < straight - straight / 5;
}

bool bounce_is_faster(Direction direction, std::size_t skew) {
  enum class Verdict : std::uint8_t { unknown, straight, bounce };
  static std::array<std::atomic<Verdict>, skew_period> verdicts;
  std::atomic<Verdict>& verdict = verdicts.at(skew);
  if (verdict == Verdict::unknown) {
    verdict = time_bounce(direction, skew) ? Verdict::bounce : Verdict::straight;
  }
  return verdict == Verdict::bounce;
}

}  // namespace

bool KernelCopy::run() const {
  std::uintptr_t to = reinterpret_cast<std::uintptr_t>(local.data());
  std::uintptr_t from = remote;
  if (direction == Direction::push) std::swap(to, from);
  const bool bounces = local.size() >= least_bounced && is_skewed(to, from) &&
                       bounce_is_faster(direction, (to - from) % skew_period);
  return bounces ? run_with_bounce() : run_straight();
}

bool KernelCopy::run_straight() const {
  const auto call = direction == Direction::pull ? process_vm_readv : process_vm_writev;
  for (std::size_t done = 0; done < local.size();) {
    const iovec here{local.data() + done, local.size() - done};
    const iovec there{reinterpret_cast<void*>(remote + done), local.size() - done};
    const ssize_t moved = call(pid, &here, 1, &there, 1, 0);
    if (moved <= 0) return false;
    done += static_cast<std::size_t>(moved);
  }
  return true;
}

bool KernelCopy::run_with_bounce() const {
  thread_local std::vector<std::byte> memory(bounce_size + skew_period);
  // Half a page from both buffers, and aligned like the one that the kernel copies.
  const std::uintptr_t lead =
      remote + skew_period / 2 - reinterpret_cast<std::uintptr_t>(memory.data());
  std::byte* bounce = memory.data() + lead % skew_period;
  for (std::size_t done = 0; done < local.size(); done += bounce_size) {
    const std::size_t size = std::min(bounce_size, local.size() - done);
    if (direction == Direction::push) copy_bytes(bounce, local.data() + done, size);
    if (!KernelCopy{pid, direction, {bounce, size}, remote + done}.run_straight()) return false;
    if (direction == Direction::pull) copy_bytes(local.data() + done, bounce, size);
  }
  return true;
}

}  // namespace tagwire::shm
