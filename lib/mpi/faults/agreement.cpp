#include "lib/mpi/faults/agreement.hpp"

#include <algorithm>
#include <iterator>

#include "lib/mpi/communicators/comm_creation.hpp"

namespace tagwire::mpi {
namespace {

std::vector<int> in_either(const std::vector<int>& one, const std::vector<int>& other) {
  std::vector<int> ranks;
  std::ranges::set_union(one, other, std::back_inserter(ranks));
  return ranks;
}

}  // namespace

void Vote::add(const Vote& other) {
  flags = {flags[0] & other.flags[0], flags[1] & other.flags[1]};
  context_id = settled(context_id, other.context_id);
  failed = in_either(failed, other.failed);
  std::erase_if(acknowledged,
                [&](int rank) { return !std::ranges::binary_search(other.acknowledged, rank); });
}

Agreement::Agreement(Members& members, int rank, int size, std::optional<Vote> vote)
    : members_(members),
      rank_(rank),
      size_(size),
      round_(vote ? none : 0),
      value_(std::move(vote).value_or(Vote{})) {}

void Agreement::take(int from, Message message) {
  Contact& contact = contacts_[from];
  contact.absent |= message.kind == Kind::absent;
  contact.awaits_commit = message.kind != Kind::commit && !contact.absent;
  if (message.kind == Kind::absent) return;
  if (message.kind == Kind::vote) {
    contact.vote = std::move(message.value);
    return;
  }
  if (message.kind == Kind::acknowledgement) {
    contact.acknowledged = message.round;
    contact.proposed = std::max(contact.proposed, message.round);
  }
  committed_ |= message.kind == Kind::commit;
  if (message.round <= round_) return;
  round_ = message.round;
  value_ = std::move(message.value);
}

bool Agreement::advance() {
  if (!committed_) {
    Place place{find_parent(), {}, {}};
    const bool is_root = place.parent == none;
    find_children(is_root ? 0 : rank_, place);
    if (!is_root) members_.share_failures(place.parent);
    for (const int child : place.children) members_.share_failures(child);
    if (round_ == none && !gather_votes(place)) return false;
    // An earlier root's proposal may have been overtaken by another that is still on its way.
    if (is_root) round_ = std::max(round_, rank_);
    if (!gather_acknowledgements(place)) return false;
  }
  for (const auto& [rank, contact] : contacts_) {
    if (contact.awaits_commit) members_.send(rank, {Kind::commit, round_, value_});
  }
  return true;
}

bool Agreement::is_gone(int rank) {
  const auto contact = contacts_.find(rank);
  return (contact != contacts_.end() && contact->second.absent) || members_.is_gone(rank);
}

// The nearest ancestor that is left, or else the lowest rank, which is the root.
int Agreement::find_parent() {
  for (int ancestor = rank_; ancestor > 0;) {
    ancestor = (ancestor - 1) / radix;
    if (!is_gone(ancestor)) return ancestor;
  }
  for (int lower = 0; lower < rank_; ++lower) {
    if (!is_gone(lower)) return lower;
  }
  return none;
}

void Agreement::find_children(int top, Place& place) {
  if (top != rank_) {
    if (!is_gone(top)) return place.children.push_back(top);
    place.passed_over.push_back(top);
  }
  const std::int64_t first = std::int64_t{top} * radix + 1;
  for (auto child = first; child < first + radix && child < size_; ++child) {
    find_children(static_cast<int>(child), place);
  }
}

bool Agreement::gather_votes(const Place& place) {
  const auto has_voted = [&](int child) { return contacts_[child].vote.has_value(); };
  if (!std::ranges::all_of(place.children, has_voted)) return false;
  Vote sum = value_;
  for (const int child : place.children) {
    if (const std::optional<Vote>& vote = contacts_[child].vote) sum.add(*vote);
  }
  std::vector<int> missing = place.passed_over;
  std::ranges::sort(missing);
  sum.failed = in_either(sum.failed, missing);
  if (place.parent != none) return report_to(place.parent, Kind::vote, sum), false;
  value_ = std::move(sum);
  return true;
}

bool Agreement::gather_acknowledgements(const Place& place) {
  bool all = true;
  for (const int child : place.children) {
    Contact& contact = contacts_[child];
    all &= contact.acknowledged == round_;
    if (std::exchange(contact.proposed, round_) == round_) continue;
    members_.send(child, {Kind::proposal, round_, value_});
  }
  if (all && place.parent != none) report_to(place.parent, Kind::acknowledgement, value_);
  return all && place.parent == none;
}

void Agreement::report_to(int parent, Kind kind, const Vote& value) {
  if (std::exchange(reported_, {parent, round_}) == std::pair{parent, round_}) return;
  members_.send(parent, {kind, round_, value});
}

}  // namespace tagwire::mpi
