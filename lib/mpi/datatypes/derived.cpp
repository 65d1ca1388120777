#include "lib/mpi/datatypes/derived.hpp"

#include <algorithm>

namespace tagwire::mpi {
namespace {

/// Up to this many runs are copied from a part's plan; a longer one is referred to.
constexpr std::size_t most_copied_runs = 64;
/// Leaves room to add a few such numbers.
constexpr std::ptrdiff_t largest = std::ptrdiff_t{1} << 60;

std::ptrdiff_t bounded(__int128_t number) {
  if (number > largest || number < -largest) throw TooLarge{};
  return static_cast<std::ptrdiff_t>(number);
}

Derived& new_type() {
  const auto [handle, type] = derived_types.add(Guard{});
  type.handle = handle;
  type.basic_elements = 0;
  type.committed = false;
  return type;
}

void widen(std::ptrdiff_t& start, std::ptrdiff_t& extent, bool first, std::ptrdiff_t low,
           std::ptrdiff_t high) {
  if (!first) {
    low = std::min(low, start);
    high = std::max(high, start + extent);
  }
  start = bounded(low);
  extent = bounded(high - low);
}

/// Equal runs at equal distances are one more dimension.
std::optional<Strided> strided_form(std::span<const Run> runs) {
  if (runs.empty()) return std::nullopt;
  const Run& first = runs.front();
  const std::ptrdiff_t distance = runs.size() > 1 ? runs[1].offset - first.offset : 0;
  const auto differ = [&](const Run& run, const Run& next) {
    return next.offset - run.offset != distance || next.length != run.length ||
           next.count != run.count || next.stride != run.stride || next.inner != run.inner;
  };
  if (std::ranges::adjacent_find(runs, differ) != runs.end()) return std::nullopt;
  const auto block =
      first.inner != nullptr ? strided_element(*first.inner) : Strided{0, {first.length}};
  auto strides = block ? block->strides.repeated(first.count, first.stride) : std::nullopt;
  if (strides) strides = strides->repeated(runs.size(), distance);
  if (!strides) return std::nullopt;
  return Strided{block->start + first.offset, *strides};
}

}  // namespace

std::optional<Strided> strided_element(const Datatype& type) {
  if (type.name == nullptr) return static_cast<const Derived&>(type).strided;
  if (!type.plan.empty() || type.size == 0) return std::nullopt;
  return Strided{0, {type.size}};
}

const Datatype* find_derived(MPI_Datatype handle) { return derived_types.find(handle); }

void TypeHold::retain() const { ++static_cast<const Derived*>(type_)->holds; }

void TypeHold::release() const {
  if (--static_cast<const Derived*>(type_)->holds == 0)
    derived_types.remove(Guard{}, type_->handle);
}

MPI_Datatype hand_out(const Datatype& type) {
  const Guard guard;
  if (type.name == nullptr) derived_types.find(type.handle)->users.emplace_back(&type);
  return handle_of(type);
}

std::ptrdiff_t product(std::ptrdiff_t one, std::ptrdiff_t other) {
  return bounded(__int128_t{one} * other);
}

TypeBuilder::TypeBuilder() : type_(new_type()) {}

TypeBuilder& TypeBuilder::add(std::ptrdiff_t offset, std::ptrdiff_t count, std::ptrdiff_t stride,
                              const Datatype& type) {
  if (count == 0) return *this;
  const std::ptrdiff_t span = product(count - 1, stride);
  add_bounds(bounded(offset) + std::min<std::ptrdiff_t>(span, 0),
             offset + std::max<std::ptrdiff_t>(span, 0), type);
  if (type.size == 0) return *this;
  add_part(count, type);
  add_runs(offset, count, stride, type);
  return *this;
}

TypeBuilder& TypeBuilder::add_blocks(std::ptrdiff_t count, std::ptrdiff_t stride,
                                     std::ptrdiff_t length, const Datatype& type) {
  const bool gapless = type.plan.empty() && std::cmp_equal(type.extent, type.size);
  if (!gapless || count == 0 || length == 0 || type.size == 0)
    return add(0, count, stride, *block_of(length, type));
  // Such a block needs no type of its own. ScaLAPACK makes a vector for every message.
  const std::ptrdiff_t bytes = product(length, type.extent);
  const std::ptrdiff_t span = product(count - 1, stride);
  add_bounds(std::min<std::ptrdiff_t>(span, 0),
             std::max<std::ptrdiff_t>(span, 0) + bytes - type.extent, type);
  add_part(product(count, length), type);
  push({type.true_lb, static_cast<std::size_t>(bytes), static_cast<std::size_t>(count), stride});
  return *this;
}

void TypeBuilder::add_part(std::ptrdiff_t count, const Datatype& type) {
  const bool uniform = type_.size == 0 || type_.predefined == predefined_in(type);
  type_.predefined = uniform ? predefined_in(type) : nullptr;
  type_.size = bounded(type_.size + product(count, static_cast<std::ptrdiff_t>(type.size)));
  type_.basic_elements += count * type.basic_elements;
  type_.alignment = std::max(type_.alignment, type.alignment);
  if (type_.parts.empty() || &*type_.parts.back().type != &type)
    type_.parts.push_back({TypeHold{&type}, 0});
  type_.parts.back().count += count;
}

// Bounds that were set outrank those of data.
void TypeBuilder::add_bounds(std::ptrdiff_t least, std::ptrdiff_t most, const Datatype& type) {
  const auto bound = [&](bool Datatype::*is_set, std::ptrdiff_t old, std::ptrdiff_t its,
                         std::ptrdiff_t outer) {
    if (type.*is_set) return std::exchange(type_.*is_set, true) ? outer : its;
    if (type.size == 0 || type_.*is_set) return old;
    return type_.size == 0 ? its : outer;
  };
  const std::ptrdiff_t old_ub = type_.lb + type_.extent;
  const std::ptrdiff_t lb = least + type.lb;
  const std::ptrdiff_t ub = most + type.lb + type.extent;
  type_.lb = bounded(bound(&Datatype::lb_is_set, type_.lb, lb, std::min(type_.lb, lb)));
  type_.extent = bounded(bound(&Datatype::ub_is_set, old_ub, ub, std::max(old_ub, ub)) - type_.lb);
  if (type.size == 0) return;
  widen(type_.true_lb, type_.true_extent, type_.size == 0, least + type.true_lb,
        most + type.true_lb + type.true_extent);
}

void TypeBuilder::add_runs(std::ptrdiff_t offset, std::size_t count, std::ptrdiff_t stride,
                           const Datatype& type) {
  if (type.plan.empty()) return push({offset + type.true_lb, type.size, count, stride});
  Run only = type.plan.front();
  if (type.plan.size() == 1 && static_cast<std::ptrdiff_t>(only.count) * only.stride == stride) {
    only.offset += offset;
    only.count *= count;
    return push(only);
  }
  if (count > most_copied_runs / type.plan.size())
    return push({offset, type.size, count, stride, 0, &type});
  for (; count > 0; --count, offset += stride) {
    for (Run run : type.plan) {
      run.offset += offset;
      push(run);
    }
  }
}

void TypeBuilder::push(Run run) {
  if (run.inner == nullptr && run.stride == static_cast<std::ptrdiff_t>(run.length))
    run = {run.offset, run.bytes()};
  if (type_.runs.empty()) {
    run.before = 0;
    return type_.runs.push_back(run);
  }
  Run& last = type_.runs.back();
  const std::ptrdiff_t distance = run.offset - last.offset;
  const bool single = run.count == 1 && run.inner == last.inner;
  if (single && run.inner == nullptr && last.count == 1 &&
      distance == static_cast<std::ptrdiff_t>(last.length)) {
    last.length += run.length;
  } else if (single && run.length == last.length &&
             (last.count == 1 ||
              distance == static_cast<std::ptrdiff_t>(last.count) * last.stride)) {
    if (last.count++ == 1) last.stride = distance;
  } else {
    run.before = last.before + last.bytes();
    type_.runs.push_back(run);
  }
}

TypeBuilder& TypeBuilder::pad() {
  if (!type_.ub_is_set)
    type_.extent += (type_.alignment - type_.extent % type_.alignment) % type_.alignment;
  return *this;
}

TypeBuilder& TypeBuilder::resize(std::ptrdiff_t lb, std::ptrdiff_t extent) {
  type_.lb = bounded(lb);
  type_.extent = bounded(extent);
  return mark(&Datatype::lb_is_set).mark(&Datatype::ub_is_set);
}

TypeBuilder& TypeBuilder::mark(bool Datatype::*is_set) {
  type_.*is_set = true;
  return *this;
}

TypeHold TypeBuilder::finish() {
  const std::vector<Run>& runs = type_.runs;
  const bool one_piece = runs.size() == 1 && runs[0].count == 1 && runs[0].inner == nullptr;
  if (!one_piece) type_.plan = runs;
  type_.strided = strided_form(runs);
  return std::move(hold_);
}

}  // namespace tagwire::mpi
