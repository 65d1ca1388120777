#include "lib/base/node_layout.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

namespace tagwire {

NodeLayout::NodeLayout(int size, const NodeKey& key_of) : size_(size) {
  if (size == 0 || take_runs(key_of) || take_round_robin(key_of)) return;
  std::unordered_map<std::uint64_t, int> numbers;
  std::vector<int> node_of_rank(size);
  for (int rank = 0; int& node : node_of_rank)
    node = numbers.try_emplace(key_of(rank++), numbers.size()).first->second;
  const NodeKey number_of = [&](int rank) { return node_of_rank[rank]; };
  if (take_runs(number_of) || take_round_robin(number_of)) return;
  take_tables(std::move(node_of_rank), static_cast<int>(numbers.size()));
}

NodeLayout NodeLayout::blocks(int size, int per_node) {
  NodeLayout layout;
  layout.size_ = size;
  layout.largest_ = std::min(size, per_node);
  layout.firsts_ = Ranks::range(0, size > 0 ? (size - 1) / per_node + 1 : 0, per_node);
  return layout;
}

NodeLayout NodeLayout::round_robin(int size, int nodes) {
  if (nodes == 1 || nodes >= size) return blocks(size, nodes == 1 ? size : 1);
  NodeLayout layout;
  layout.form_ = Form::round_robin;
  layout.size_ = size;
  layout.largest_ = (size - 1) / nodes + 1;
  layout.firsts_ = Ranks::range(0, nodes);
  return layout;
}

bool NodeLayout::take_runs(const NodeKey& key_of) {
  Ranks::Builder firsts;
  int largest = 0;
  for (int first = 0, end = 0; first < size_; first = end) {
    const std::uint64_t key = key_of(first);
    for (end = first + 1; end < size_ && key_of(end) == key;) ++end;
    if (end < size_ && key_of(end) < key) return false;
    firsts.add(first);
    largest = std::max(largest, end - first);
  }
  firsts_ = firsts.finish();
  largest_ = largest;
  form_ = firsts_ == Ranks::range(0, count(), largest) ? Form::blocks : Form::runs;
  return true;
}

bool NodeLayout::take_round_robin(const NodeKey& key_of) {
  int nodes = 1;
  while (nodes < size_ && key_of(nodes) > key_of(nodes - 1)) ++nodes;
  for (int rank = nodes; rank < size_; ++rank) {
    if (key_of(rank) != key_of(rank - nodes)) return false;
  }
  *this = round_robin(size_, nodes);
  return true;
}

void NodeLayout::take_tables(std::vector<int> node_of_rank, int nodes) {
  Tables tables{std::move(node_of_rank), std::vector<int>(size_), std::vector<int>(nodes + 1)};
  Ranks::Builder firsts;
  for (int rank = 0; rank < size_; ++rank) {
    if (tables.starts[tables.node_of_rank[rank]]++ == 0) firsts.add(rank);
  }
  largest_ = std::ranges::max(tables.starts);
  std::partial_sum(tables.starts.begin(), tables.starts.end(), tables.starts.begin());
  for (int rank = size_; rank-- > 0;)
    tables.by_node[--tables.starts[tables.node_of_rank[rank]]] = rank;
  form_ = Form::scattered;
  firsts_ = firsts.finish();
  tables_ = std::make_shared<const Tables>(std::move(tables));
}

NodeLayout NodeLayout::part(const Ranks& members) const {
  if (members == Ranks::range(0, size_)) return *this;
  const Ranks::Range* range = members.as_range();
  if (form_ == Form::blocks && range != nullptr && range->stride > 0 && !members.empty() &&
      members.back() < size_) {
    if (range->stride >= largest_) return blocks(range->size, 1);
    if (largest_ % range->stride == 0 && range->first % largest_ < range->stride)
      return blocks(range->size, largest_ / range->stride);
  }
  return {members.size(), [&](int place) {
            const int member = members[place];
            return member < size_ ? node_of(member) : member;
          }};
}

std::span<const int> NodeLayout::listed_on(int node) const {
  return std::span{tables_->by_node}
      .first(tables_->starts[node + 1])
      .subspan(tables_->starts[node]);
}

int NodeLayout::node_of(int rank) const {
  if (form_ == Form::blocks) return rank / largest_;
  if (form_ == Form::round_robin) return rank % count();
  if (form_ == Form::scattered) return tables_->node_of_rank[rank];
  int node = 0;
  for (int end = count(); end - node > 1;) {
    const int middle = std::midpoint(node, end);
    (firsts_[middle] <= rank ? node : end) = middle;
  }
  return node;
}

int NodeLayout::size_of(int node) const {
  if (consecutive()) return (node + 1 < count() ? firsts_[node + 1] : size_) - firsts_[node];
  return tables_ ? static_cast<int>(listed_on(node).size()) : (size_ - 1 - node) / count() + 1;
}

Ranks NodeLayout::ranks_on(int node) const {
  if (tables_) return Ranks{listed_on(node)};
  return Ranks::range(firsts_[node], size_of(node), consecutive() ? 1 : count());
}

int NodeLayout::rank_at(int node, int place) const {
  if (consecutive()) return firsts_[node] + place;
  return tables_ ? listed_on(node)[place] : node + place * count();
}

}  // namespace tagwire
