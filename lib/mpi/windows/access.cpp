#include "lib/mpi/windows/access.hpp"

#include <algorithm>
#include <bit>

#include "lib/mpi/collectives/operations.hpp"
#include "lib/mpi/datatypes/any_memory.hpp"
#include "lib/mpi/datatypes/derived.hpp"
#include "lib/mpi/datatypes/pieces.hpp"

namespace tagwire::mpi {
namespace {

/// A buffer whose pieces are shorter than this, and more than the target's, is packed.
constexpr std::size_t least_direct_piece = 1024;
constexpr std::size_t most_staged_bytes = 256 << 10;
/// Bounds the memory of the operations that one call has started.
constexpr std::size_t most_unflushed_pieces = 16384;

/// A type that has no arithmetic can still be replaced or read.
Element element_of(const Datatype& type) {
  if (type.basic != Element::none) return type.basic;
  return type.size == 1 ? Element::uint8 : type.size == 2 ? Element::uint16 : Element::uint32;
}

class GeneralAccess {
 public:
  GeneralAccess(Call& call, Window& window, const Access& given)
      : call_(call), window_(window), given_(given) {}

  bool run() {
    if (!check_buffers() || (given_.atomic() && !check_atomic())) return false;
    if (given_.rank == MPI_PROC_NULL) return true;
    if (!check_target_rank(call_, given_.rank) || !check_lengths() || !place()) return false;
    if (bytes_ == 0) return true;
    const bool started = start();
    window_.note_access(target());
    return started;
  }

 private:
  using Kind = Access::Kind;

  [[nodiscard]] Window::Target& target() const { return window_.target(given_.rank); }

  bool check_buffer(const Access::Buffer& buffer, Elements& elements) {
    return call_.check_elements(buffer.address, buffer.count, buffer.type, elements);
  }

  // The target's elements have no address until place().
  bool check_buffers() {
    return (!given_.has_source() || check_buffer(given_.source, source_)) &&
           (!given_.fetches() || check_buffer(given_.result, result_)) &&
           check_buffer({this, given_.count, given_.type}, remote_);
  }

  bool check_atomic() {
    if (given_.kind == Kind::compare_and_swap) {
      return call_.check_pointer(given_.compare, "compare_addr") &&
             (allows_compare_and_swap(remote_.type()) ||
              call_.reject(MPI_ERR_TYPE, "the datatype is no predefined integer, logical or byte"));
    }
    if (given_.kind == Kind::fetch_and_op && remote_.type().name == nullptr)
      return call_.reject(MPI_ERR_TYPE, "the datatype is not predefined");
    if (given_.kind == Kind::accumulate && given_.op == MPI_NO_OP)
      return call_.reject(MPI_ERR_OP, "MPI_NO_OP is only for the calls that fetch");
    unit_ = predefined_in(remote_.type());
    // mpi4py sums no bytes to learn whether the call exists.
    if (remote_.bytes() == 0) return true;
    if (unit_ == nullptr)
      return call_.reject(MPI_ERR_TYPE, "the target's datatype mixes predefined types");
    if (!check_unit(source_, "origin") || !check_unit(result_, "result")) return false;
    if (!check_accumulate_operation(call_, given_.op, *unit_, accumulation_.op)) return false;
    accumulation_.element = element_of(*unit_);
    if (auto* entry = accumulation_entry(given_.op, given_.type))
      entry->store(std::bit_cast<std::uint16_t>(accumulation_), std::memory_order_relaxed);
    return true;
  }

  bool check_unit(const Elements& elements, const char* role) {
    const Datatype* unit = predefined_in(elements.type());
    return elements.bytes() == 0 || (unit != nullptr && element_of(*unit) == element_of(*unit_)) ||
           call_.reject(MPI_ERR_TYPE,
                        "the {}'s datatype is not made of {} alone, as the target's is", role,
                        unit_->name);
  }

  // As with a message, the receiving side may have room to spare.
  bool check_lengths() {
    bytes_ = given_.fetches() ? remote_.bytes() : source_.bytes();
    if (source_.bytes() > remote_.bytes()) {
      return call_.reject(MPI_ERR_TRUNCATE, "the origin's {} bytes do not fit in the target's {}",
                          source_.bytes(), remote_.bytes());
    }
    return !given_.fetches() || bytes_ <= result_.bytes() ||
           call_.reject(MPI_ERR_TRUNCATE, "the target's {} bytes do not fit in the buffer's {}",
                        bytes_, result_.bytes());
  }

  /// Whether the operands end before the target's elements do. The rest are then only read.
  [[nodiscard]] bool runs_short() const { return source_.bytes() > 0 && source_.bytes() < bytes_; }

  /// Checks the epoch and the bounds, and gives the target's elements their offset in its region.
  bool place() {
    const Datatype& type = remote_.type();
    const __int128_t origin = __int128_t{given_.disp} * target().disp_unit;
    const __int128_t reach = (__int128_t{given_.count} - 1) * type.extent;
    const bool empty = remote_.bytes() == 0;
    const __int128_t offset = empty ? origin : origin + type.true_lb + (reach < 0 ? reach : 0);
    const __int128_t size = empty ? 0 : type.true_extent + (reach < 0 ? -reach : reach);
    if (!admit(call_, window_, given_.rank, offset, size)) return false;
    if (given_.disp < 0 && window_.flavor != MPI_WIN_FLAVOR_DYNAMIC) {
      return call_.reject(MPI_ERR_DISP,
                          "an access of {} bytes at offset {} has the negative displacement {}",
                          size, offset, given_.disp);
    }
    if (!empty && (offset < 0 || offset + size > target().size)) {
      return call_.reject(
          MPI_ERR_RMA_RANGE,
          "an access of {} bytes at offset {} lies outside rank {}'s window of {} bytes", size,
          offset, given_.rank, target().size);
    }
    remote_ = {handle_from<void*>(target().start + static_cast<std::uint64_t>(origin)),
               remote_.count(), type};
    return !may_write_in_part() || check_ends(offset, size);
  }

  /// Only its owner knows a dynamic window's bounds, and it sees each piece alone.
  [[nodiscard]] bool may_write_in_part() const {
    return window_.flavor == MPI_WIN_FLAVOR_DYNAMIC && source_.bytes() > 0 &&
           (runs_short() ||
            std::max({Pieces::count(remote_), Pieces::count(source_), Pieces::count(result_)}) > 1);
  }

  /// Reads the first byte and the last.
  bool check_ends(std::uint64_t offset, std::size_t size) {
    RemoteRegion& region = target().data;
    const std::uint64_t last = offset + size - 1;
    std::array<std::byte, 2> ends{};
    Errc error = region.get(offset, ends.data(), 1);
    if (error == Errc::ok) error = region.get(last, &ends[1], 1);
    Status status = region.flush_local();
    if (status.ok()) status = {error, region.owner(), Tag{offset}, 1};
    // The failure may also be that of an earlier access.
    if (status.length == 1 && (status.tag == Tag{offset} || status.tag == Tag{last}))
      status = {status.error, status.source, Tag{offset}, size};
    return check_flush(call_, status);
  }

  bool start() {
    if (target().mapped && !given_.atomic()) {
      const Elements there{remote_.at(static_cast<std::ptrdiff_t>(bits_of(target().data.mapped()))),
                           remote_.count(), remote_.type()};
      return call_.check(given_.fetches() ? copy_any(there, result_) : copy_any(source_, there));
    }
    Pieces remote{remote_};
    if (!padded() && (is_fragmented(source_) || is_fragmented(result_))) return stage(remote);
    if (padded() && is_array(remote_) && is_array(source_) && is_array(result_) && !runs_short()) {
      const void* source = source_.bytes() > 0 ? source_.base() : nullptr;
      return start_piece(remote.address(), source, result_.base(), bytes_);
    }
    return start_pieces(remote, source_, result_, bytes_);
  }

  /// Whether the elements are pairs with gaps, which the native API takes as C lays them out.
  [[nodiscard]] bool padded() const {
    return unit_ != nullptr && unit_->extent != static_cast<std::ptrdiff_t>(unit_->size);
  }
  static bool is_array(const Elements& elements) { return elements.type().name != nullptr; }

  [[nodiscard]] bool is_fragmented(const Elements& elements) const {
    const std::size_t pieces = Pieces::count(elements);
    const std::size_t theirs = Pieces::count(remote_);
    const std::size_t most = std::max(pieces, theirs);
    // From a GPU, each piece of either side would take a copy of its own.
    return most > 1 && elements.bytes() / most < least_direct_piece &&
           (pieces / 2 > theirs || on_gpu(elements));
  }

  // Waits for each stretch, so that no temporary outlives the call. That needs no call of the
  // target's.
  bool stage(Pieces& remote) {
    const std::size_t most = std::min(bytes_, most_staged_bytes);
    const auto room = std::make_unique_for_overwrite<std::byte[]>(2 * most);
    for (std::size_t done = 0; done < bytes_; done += most) {
      const std::size_t length = std::min(most, bytes_ - done);
      const std::size_t operands = source_.bytes() - std::min(done, source_.bytes());
      const MutableBytes out{room.get(), std::min(length, operands)};
      const MutableBytes in{room.get() + most, given_.fetches() ? length : 0};
      if (!out.empty() && !call_.check(pack_any(source_, done, out))) return false;
      const bool started = start_pieces(remote, Elements::of_bytes(out.data(), out.size()),
                                        Elements::of_bytes(in.data(), in.size()), length);
      const Status status = target().data.flush_local();
      if (!started || !check_flush(call_, status)) return false;
      if (!in.empty() && !call_.check(unpack_any(result_, done, in))) return false;
    }
    return true;
  }

  /// Starts an operation for each stretch that is contiguous in all three buffers.
  bool start_pieces(Pieces& remote, const Elements& from, const Elements& to, std::size_t left) {
    Pieces source{from};
    Pieces result{to};
    for (std::size_t number = 1; left > 0; ++number) {
      std::size_t length = std::min(left, remote.length());
      const void* operands = source.length() > 0 ? handle_from<void*>(source.address()) : nullptr;
      if (source.length() > 0) length = std::min(length, source.length());
      if (given_.fetches()) length = std::min(length, result.length());
      if (padded()) length = unit_->size;
      if (!start_piece(remote.address(), operands, handle_from<void*>(result.address()), length))
        return false;
      for (Pieces* each : {&remote, &source, &result}) each->skip(length);
      left -= length;
      if (number % most_unflushed_pieces == 0 && !check_flush(call_, target().data.flush_local()))
        return false;
    }
    return true;
  }

  bool start_piece(std::uint64_t offset, const void* source, void* result, std::size_t length) {
    RemoteRegion& region = target().data;
    Errc error = Errc::ok;
    switch (given_.kind) {
      case Kind::put: error = region.put(offset, source, length); break;
      case Kind::get: error = region.get(offset, result, length); break;
      case Kind::compare_and_swap:
        error = region.compare_swap(offset, given_.compare, source, length, result);
        break;
      default:
        error = region.accumulate(offset, source != nullptr ? accumulation_.op : AtomicOp::none,
                                  accumulation_.element, source, length / unit_->size,
                                  given_.fetches() ? result : nullptr);
    }
    if (error == Errc::gpu) return call_.check(gpu::status_of(gpu::last_fault));
    return check_flush(call_, {error, region.owner(), Tag{offset}, length});
  }

  Call& call_;
  Window& window_;
  const Access& given_;
  Elements source_ = Elements::of_bytes(nullptr, 0);
  Elements result_ = Elements::of_bytes(nullptr, 0);
  Elements remote_;
  std::size_t bytes_ = 0;
  const Datatype* unit_ = nullptr;  ///< The predefined type of an accumulate.
  Accumulation accumulation_;
};

}  // namespace

int start_access(const char* function, const Access& given) {
  Call call{function};
  if (Window* window = enter_window(call, given.window)) GeneralAccess{call, *window, given}.run();
  return call.error();
}

}  // namespace tagwire::mpi
