#include "lib/protocol/remote/atomics.hpp"

#include <pthread.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <complex>
#include <csignal>
#include <mutex>

namespace tagwire::protocol {
namespace {

constexpr std::size_t op_count = static_cast<std::size_t>(AtomicOp::none) + 1;
constexpr std::size_t element_count = static_cast<std::size_t>(Element::double_double) + 1;

template <class... Types>
struct TypeList {};

/// In the order of Element, after `none`.
using ElementTypes =
    TypeList<std::int8_t, std::int16_t, std::int32_t, std::int64_t, __int128_t, std::uint8_t,
             std::uint16_t, std::uint32_t, std::uint64_t, float, double, long double, Float128,
             std::complex<float>, std::complex<double>, std::complex<long double>,
             std::complex<Float128>, Pair<float, int>, Pair<double, int>, Pair<long, int>,
             Pair<int, int>, Pair<short, int>, Pair<long double, int>, Pair<float, float>,
             Pair<double, double>>;

}  // namespace

std::byte* RangeLocks::private_table() {
  alignas(line) static std::array<std::byte, table_size> table;
  return table.data();
}

void RangeLocks::prepare() {
  constexpr auto mark = [] {
    struct stat pid_namespace {};
    stat("/proc/self/ns/pid", &pid_namespace);
    own_mark = std::uint64_t{pid_namespace.st_ino} << 32 | static_cast<std::uint32_t>(getpid());
  };
  static std::once_flag once;
  std::call_once(once, [&] { mark(), pthread_atfork(nullptr, nullptr, mark); });
}

void RangeLocks::wait_for(std::atomic<std::uint64_t>& word) {
  constexpr unsigned spins = 1024;
  for (unsigned looks = 1;; ++looks) {
    std::uint64_t holder = word.load(std::memory_order_relaxed);
    // A PID means something only in our own namespace.
    const bool died = looks % (2 * spins) == 0 && holder >> 32 != 0 &&
                      holder >> 32 == own_mark >> 32 && kill(static_cast<pid_t>(holder), 0) != 0 &&
                      errno == ESRCH;
    if ((holder == 0 || died) &&
        word.compare_exchange_strong(holder, own_mark, std::memory_order_acquire)) {
      return;
    }
    if (looks > spins) sched_yield();
  }
}

template <class T>
void Accumulation::set_shape() {
  stride_ = size_ = sizeof(T);
  alignment_ = alignof(T);
  if constexpr (requires { T::index; }) {
    if (sizeof T::value + sizeof T::index == sizeof(T)) return;
    value_size_ = sizeof T::value;
    index_offset_ = offsetof(T, index);
    size_ = index_offset_ + sizeof T::index;
  }
}

const Accumulation* Accumulation::find(AtomicOp op, Element element) {
  static const auto table = []<class... Types>(TypeList<Types...>) {
    static_assert(sizeof...(Types) + 1 == element_count);
    std::array<Accumulation, element_count> shapes;
    std::size_t next = 1;
    (shapes[next++].set_shape<Types>(), ...);
    std::array<Accumulation, op_count * element_count> all;
    for (std::size_t index = 0; index < all.size(); ++index) {
      Accumulation& it = all[index] = shapes[index % element_count];
      it.op_ = static_cast<AtomicOp>(index / element_count);
      it.element_ = static_cast<Element>(index % element_count);
      it.reduce_ = find_reduction(it.op_, it.element_);
      if (it.reduce_ == nullptr && it.op_ < AtomicOp::replace) it.stride_ = 0;
    }
    return all;
  }(ElementTypes{});
  const auto row = static_cast<std::size_t>(op);
  const auto column = static_cast<std::size_t>(element);
  if (row >= op_count || column >= element_count) return nullptr;
  const Accumulation& found = table[row * element_count + column];
  return found.stride_ != 0 ? &found : nullptr;
}

void Accumulation::apply_by_range(LockedMemory target, const std::byte* operands,
                                  std::byte* previous, std::size_t count) const {
  while (count > 0) {
    const std::size_t left = RangeLocks::left_in_range(target.there);
    const std::size_t part = count * stride_ <= left ? count : (left + stride_ - 1) / stride_;
    const RangeLocks::Hold hold{target.locks, target.there};
    apply_unlocked(target.here, operands, previous, part);
    if ((count -= part) == 0) return;
    target.here += part * stride_;
    target.there += part * stride_;
    if (operands != nullptr) operands += part * stride_;
    if (previous != nullptr) previous += part * stride_;
  }
}

void Accumulation::apply_in_place(std::byte* target, std::byte* operands, std::size_t count) const {
  alignas(64) std::array<std::byte, 2048> copy;
  const std::size_t most = copy.size() / stride_;
  for (std::size_t done = 0; done < count; done += most) {
    const std::size_t part = std::min(most, count - done);
    copy_bytes(copy.data(), operands + done * stride_, length_of(part));
    apply_unlocked(target + done * stride_, copy.data(), operands + done * stride_, part);
  }
}

// The loops need aligned elements, and would read the padding after the last.
void Accumulation::reduce_through_stack(std::byte* target, const std::byte* operands,
                                        std::size_t count) const {
  alignas(64) std::array<std::byte, 2048> left;
  alignas(64) std::array<std::byte, 2048> right;
  const std::size_t most = left.size() / stride_;
  for (std::size_t done = 0; done < count; done += most) {
    const std::size_t part = std::min(most, count - done);
    const std::size_t length = length_of(part);
    copy_bytes(left.data(), target + done * stride_, length);
    copy_bytes(right.data(), operands + done * stride_, length);
    reduce_(left.data(), right.data(), left.data(), part);
    copy_data(target + done * stride_, {left.data(), length}, 0);
  }
}

void Accumulation::copy_around_padding(std::byte* to, Bytes from, std::size_t position) const {
  for (std::size_t i = 0; i < from.size(); ++i) {
    const std::size_t within = (position + i) % stride_;
    if (within < value_size_ || (within >= index_offset_ && within < size_)) to[i] = from[i];
  }
}

}  // namespace tagwire::protocol
