// Remote memory: regions that peers read, write and update while their owner takes no part.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "tagwire/queue.hpp"

namespace tagwire {

/// Opaque bytes that let a peer open a region. They are a secret: whoever has them has the memory.
using RegionKey = std::vector<std::byte>;

/// The values are those of the C API and never change.
enum class AtomicOp : std::uint8_t {
  sum,
  product,
  min,
  max,
  bit_and,
  bit_or,
  bit_xor,
  logical_and,
  logical_or,
  logical_xor,
  min_location,  ///< Of pairs. Of equal values, the lower index wins.
  max_location,
  replace,
  none,  ///< Leaves the element, for an atomic read.
};

/// How an element is represented. The values are those of the C API and never change.
enum class Element : std::uint8_t {
  none,
  int8,
  int16,
  int32,
  int64,
  int128,
  uint8,
  uint16,
  uint32,
  uint64,
  float32,
  float64,
  long_double,
  float128,
  complex_float32,
  complex_float64,
  complex_long_double,
  complex_float128,
  // A C struct of a value and an index. Its padding is never written.
  float_int,
  double_int,
  long_int,
  int_int,
  short_int,
  long_double_int,
  float_float,
  double_double,
};

namespace detail {
struct LocalRegion;
struct Target;
}  // namespace detail

/// Memory that is open to peers until this is destroyed, which must come before the queue's end and
/// after the peers' last flush. The constructors throw Error.
class TAGWIRE_API Region {
 public:
  /// Whether a thread serves peers while the program makes no call. A region that every peer has
  /// mapped needs none.
  enum class Progress : std::uint8_t { asynchronous, in_calls };

  Region() = default;
  Region(Queue& queue, void* base, std::size_t size, Progress progress = Progress::asynchronous);
  /// A region that has the ranges attached to it. Its offsets are the owner's addresses.
  [[nodiscard]] static Region dynamic(Queue& queue);

  Region(Region&& other) noexcept : region_(std::exchange(other.region_, nullptr)) {}
  Region& operator=(Region&& other) noexcept {
    std::swap(region_, other.region_);
    return *this;
  }
  ~Region();

  explicit operator bool() const { return region_ != nullptr; }
  /// All keys have the same length within a job.
  [[nodiscard]] RegionKey key() const;
  void set_progress(Progress progress);

  /// False unless the region is dynamic and the range overlaps none that is attached.
  [[nodiscard]] bool attach(void* base, std::size_t size);
  /// False unless an attached range starts there.
  [[nodiscard]] bool detach(const void* base);

 private:
  detail::LocalRegion* region_ = nullptr;
};

/// A peer's region, or one of our own. It must not outlive its queue.
///
/// Each operation starts at once and never waits. Its buffers are in use until a later flush has
/// finished. It returns Errc::out_of_range or Errc::bad_argument, having done nothing, for what can
/// be seen here; the next flush reports any other failure. Atomic operations on one RemoteRegion
/// take effect in order, and nothing else is ordered. Threads may share one if the queue is
/// thread-safe.
///
/// Regions and buffers may be in a GPU's memory. A copy that fails is Errc::gpu, from the operation
/// or from the next flush, and the operation may then have been done in whole or in part.
class TAGWIRE_API RemoteRegion {
 public:
  RemoteRegion() = default;
  /// Does not wait for the owner, which the queue must know. Throws Error.
  RemoteRegion(Queue& queue, std::span<const std::byte> key);

  RemoteRegion(RemoteRegion&& other) noexcept : target_(std::exchange(other.target_, nullptr)) {}
  RemoteRegion& operator=(RemoteRegion&& other) noexcept {
    std::swap(target_, other.target_);
    return *this;
  }
  /// Does not wait. Unfinished operations go on, and keep their buffers in use.
  ~RemoteRegion();

  explicit operator bool() const { return target_ != nullptr; }
  [[nodiscard]] Rank owner() const;
  /// The highest value if the region is dynamic.
  [[nodiscard]] std::uint64_t size() const;
  /// The region's start in this process, or null. Our own regions are mapped, and so are those in
  /// blocks of 64 KiB or more from a neighbour's allocate(), unless they are dynamic or on a GPU.
  /// Operations on a mapped region have finished when they return.
  [[nodiscard]] std::byte* mapped() const;

  [[nodiscard]] Errc put(std::uint64_t offset, const void* data, std::size_t size);
  [[nodiscard]] Errc get(std::uint64_t offset, void* room, std::size_t size);

  /// Combines `count` elements of the region with `operands`, and stores their earlier values in
  /// `previous`, which may be null or `operands`. Each element is atomic against all other atomic
  /// operations on the same element, through any region. So is a whole call within one aligned 64
  /// bytes.
  [[nodiscard]] Errc accumulate(std::uint64_t offset, AtomicOp op, Element element,
                                const void* operands, std::size_t count, void* previous = nullptr);
  /// On a value of up to 16 bytes, which is compared bit by bit. `expected` and `desired` are free
  /// on return.
  [[nodiscard]] Errc compare_swap(std::uint64_t offset, const void* expected, const void* desired,
                                  std::size_t size, void* previous);

  /// Waits until all operations so far have taken effect. After Errc::out_of_range from the owner,
  /// the status has the offset as its tag, and the size as its length. A loop of flushes makes
  /// progress.
  [[nodiscard]] Status flush();
  /// Waits only until their buffers are free, and results are in place.
  [[nodiscard]] Status flush_local();
  /// The same two as requests of the queue. They cannot be cancelled.
  Request iflush();
  Request iflush_local();

 private:
  detail::Target* target_ = nullptr;
};

}  // namespace tagwire
