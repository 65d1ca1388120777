#include "lib/match/queues.hpp"

#include <algorithm>

namespace tagwire::match {

Posted* PostedQueue::search(const Envelope& envelope) {
  if (index_.empty()) {
    Posted* it = all_.front();
    for (std::size_t steps = 0; steps <= longest_walk; ++steps, it = all_.after(*it)) {
      if (it == nullptr || it->selector.accepts(envelope)) return it;
    }
  }
  index_newcomers();
  Entry* earliest = nullptr;
  for (const MaskInUse& usage : masks_) {
    Entry* candidate = index_.first(Selector{envelope, usage.mask});
    if (candidate != nullptr && (earliest == nullptr || candidate->number < earliest->number)) {
      earliest = candidate;
    }
  }
  return static_cast<Posted*>(earliest);
}

void PostedQueue::index_newcomers() {
  Posted* first = nullptr;
  for (Posted* it = all_.back(); it != nullptr && it->nodes == nullptr; it = all_.before(*it)) {
    first = it;
  }
  for (Posted* it = first; it != nullptr; it = all_.after(*it)) {
    it->number = ++last_number_;
    index_.insert(it->selector, *it);
    ++usage_of(it->selector.mask()).receives;
  }
}

void PostedQueue::unindex(Posted& receive) {
  index_.erase(receive);
  MaskInUse& usage = usage_of(receive.selector.mask());
  if (--usage.receives > 0) return;
  usage = masks_.back();
  masks_.pop_back();
}

PostedQueue::MaskInUse& PostedQueue::usage_of(const Mask& mask) {
  for (MaskInUse& usage : masks_) {
    if (usage.mask == mask) return usage;
  }
  return masks_.emplace_back(MaskInUse{mask, 0});
}

Unexpected* UnexpectedQueue::search(const Selector& selector) {
  auto indexed = std::find_if(masks_.begin(), masks_.end(),
                              [&](const IndexedMask& it) { return it.mask == selector.mask(); });
  if (indexed == masks_.end()) {
    const std::size_t most_steps = masks_.size() < max_masks ? longest_walk : size_;
    Unexpected* it = all_.front();
    for (std::size_t steps = 0; steps <= most_steps; ++steps, it = all_.after(*it)) {
      if (it == nullptr || selector.accepts(it->envelope)) return it;
    }
    indexed = masks_.insert(masks_.end(), {selector.mask(), 0});
  }
  catch_up(*indexed);
  return static_cast<Unexpected*>(index_.first(selector));
}

void UnexpectedQueue::catch_up(IndexedMask& indexed) {
  Unexpected* first = nullptr;
  for (auto* it = all_.back(); it != nullptr && it->number > indexed.through;
       it = all_.before(*it)) {
    first = it;
  }
  for (Unexpected* it = first; it != nullptr; it = all_.after(*it)) {
    index_.insert(Selector{it->envelope, indexed.mask}, *it);
  }
  indexed.through = last_number_;
}

}  // namespace tagwire::match
