#include "lib/mpi/files/view.hpp"

#include <algorithm>
#include <map>

#include "lib/mpi/datatypes/walk.hpp"

namespace tagwire::mpi {
namespace {

/// From the origin of one of a run's blocks to its first byte, and from that to past its last.
std::ptrdiff_t block_start(const Run& run) { return run.inner != nullptr ? run.inner->true_lb : 0; }
std::ptrdiff_t block_span(const Run& run) {
  return run.inner != nullptr ? run.inner->true_extent : static_cast<std::ptrdiff_t>(run.length);
}

struct Survey {
  View::Order order = View::Order::ascending;
  std::size_t pieces = 0;
};

Survey survey(const Datatype& type, std::map<const Datatype*, Survey>& known) {
  if (type.plan.empty()) return {.pieces = 1};
  if (const auto found = known.find(&type); found != known.end()) return found->second;
  Survey all;
  const auto step = [&](std::ptrdiff_t distance, std::ptrdiff_t span) {
    if (distance >= span) return;
    all.order =
        std::max(all.order, distance < 0 ? View::Order::descending : View::Order::overlapping);
  };
  std::ptrdiff_t last_start = type.true_lb;
  std::ptrdiff_t last_span = 0;
  for (const Run& run : type.plan) {
    const Survey block = run.inner != nullptr ? survey(*run.inner, known) : Survey{.pieces = 1};
    all = {std::max(all.order, block.order), all.pieces + run.count * block.pieces};
    const std::ptrdiff_t start = run.offset + block_start(run);
    step(start - last_start, last_span);
    if (run.count > 1) step(run.stride, block_span(run));
    last_start = start + static_cast<std::ptrdiff_t>(run.count - 1) * run.stride;
    last_span = block_span(run);
  }
  return known[&type] = all;
}

/// How many of an ascending run's bytes lie below `offset`.
std::size_t bytes_below(const Run& run, std::ptrdiff_t offset) {
  if (offset <= run.offset + block_start(run)) return 0;
  const std::size_t inside = offset - (run.offset + block_start(run));
  const std::size_t block =
      run.count > 1 && run.stride > 0 ? std::min(inside / run.stride, run.count - 1) : 0;
  const std::size_t rest = inside - block * run.stride;
  if (rest >= static_cast<std::size_t>(block_span(run))) return (block + 1) * run.length;
  if (run.inner == nullptr || rest == 0) return block * run.length + rest;
  const std::ptrdiff_t within = block_start(run) + static_cast<std::ptrdiff_t>(rest);
  const auto starts_below = [&](const Run& it) { return it.offset + block_start(it) < within; };
  const auto after = std::ranges::partition_point(run.inner->plan.subspan(1), starts_below);
  const Run& last = *std::prev(after);
  return block * run.length + last.before + bytes_below(last, within);
}

class RunLister {
 public:
  RunLister(std::vector<Run>& runs, std::size_t bytes, std::size_t most)
      : runs_(runs), bytes_(bytes), most_(most) {}

  [[nodiscard]] std::size_t left() const { return runs_.size() < most_ ? bytes_ - listed_ : 0; }

  void piece(std::size_t at, std::size_t length) { add(at, length, 1, 0); }
  void blocks(std::size_t at, const Run& run, std::size_t count) {
    add(at, run.length, count, run.stride);
  }

 private:
  void add(std::size_t offset, std::size_t length, std::size_t count, std::ptrdiff_t stride) {
    if (count == 1 && !runs_.empty() && runs_.back().count == 1 &&
        runs_.back().offset + runs_.back().length == offset) {
      runs_.back().length += length;
    } else {
      runs_.push_back({static_cast<std::ptrdiff_t>(offset), length, count, stride, listed_});
    }
    listed_ += length * count;
  }

  std::vector<Run>& runs_;
  std::size_t bytes_;
  std::size_t most_;
  std::size_t listed_ = 0;
};

}  // namespace

Elements FileRuns::in(std::byte* buffer, std::size_t start) {
  const Run& last = type_.runs.back();
  type_.size = last.before + last.bytes();
  if (type_.size == last.length)
    return Elements::of_bytes(buffer + (last.offset - start), type_.size);
  type_.plan = type_.runs;
  return {handle_from<std::byte*>(bits_of(buffer) - start), 1, type_};
}

View::View(std::size_t displacement, const Datatype& filetype) : filetype_(&filetype) {
  const std::size_t room = INT64_MAX - displacement;
  const std::size_t end = filetype.true_lb + filetype.true_extent;
  tiles_ = {static_cast<std::ptrdiff_t>(displacement), 1, 0};
  if (filetype.size == 0 || end > room) return;
  const bool solid = filetype.plan.empty();
  if (solid) tiles_.offset += filetype.true_lb;
  if (solid && filetype.extent == filetype.true_extent) {
    tiles_ = {tiles_.offset, room - filetype.true_lb};
    return;
  }
  std::map<const Datatype*, Survey> known;
  const Survey found = survey(filetype, known);
  order_ = filetype.extent < 0 ? Order::descending : found.order;
  tiles_overlap_ = filetype.extent < filetype.true_extent;
  mean_piece_ = filetype.size / found.pieces;
  const std::size_t fitting = (room - end) / std::max<std::size_t>(filetype.extent, 1) + 1;
  tiles_ = {tiles_.offset,
            filetype.size,
            std::min(fitting, INT64_MAX / filetype.size),
            filetype.extent,
            0,
            solid ? nullptr : &filetype};
}

std::size_t View::search_offset(std::size_t position) const {
  std::size_t offset = 0;
  for (const Run* run = &tiles_;; position -= run->before) {
    offset += run->offset + position / run->length * run->stride;
    position %= run->length;
    if (run->inner == nullptr) return offset + position;
    run = plan_from(*run->inner, position).data();
  }
}

std::size_t View::position_of(std::size_t offset) const {
  if (capacity() == 0) return 0;
  Run ascending = tiles_;
  if (tiles_overlap_) ascending.count = 1;
  const std::size_t limit = INT64_MAX;
  return bytes_below(ascending, static_cast<std::ptrdiff_t>(std::min(offset, limit)));
}

void View::list(std::size_t position, std::size_t bytes, std::vector<Run>& runs,
                std::size_t most) const {
  runs.clear();
  RunLister lister{runs, bytes, most};
  walk_run(tiles_, 0, position, lister);
}

}  // namespace tagwire::mpi
