#include "lib/runtime/queue_dump.hpp"

#include <dlfcn.h>
#include <execinfo.h>
#include <fmt/core.h>

#include <array>

namespace tagwire {
namespace {

constexpr std::size_t most_requests = 4;
constexpr std::size_t most_near_misses = 2;
constexpr std::size_t most_searched = 10000;

/// The outermost function of the MPI or the C API. Looking now spares every call a note of its
/// name.
std::string call_on_the_stack() {
  std::array<void*, 64> frames{};
  std::string_view found;
  for (void* frame : std::span{frames}.first(backtrace(frames.data(), frames.size()))) {
    Dl_info place{};
    if (dladdr(static_cast<char*>(frame) - 1, &place) == 0 || place.dli_sname == nullptr) continue;
    std::string_view name = place.dli_sname;
    if (name.starts_with("PMPI")) name.remove_prefix(1);
    if (name.starts_with("MPI_") || name.starts_with("MPIX_") || name.starts_with("tw_"))
      found = name;
  }
  return std::string{found};
}

Pattern pattern_of(const match::Selector& it) { return {Tag{it.tag}, it.context, it.ignore}; }
Pattern pattern_of(const match::Envelope& it) { return {Tag{it.tag}, it.context}; }

}  // namespace

std::string QueueDump::words_for(const Pattern& pattern) const {
  if (wording_) return wording_(pattern);
  std::string words = pattern.ignore == UINT64_MAX
                          ? "any tag"
                          : fmt::format("tag {}", static_cast<std::uint64_t>(pattern.tag));
  if (pattern.ignore != 0 && pattern.ignore != UINT64_MAX) {
    words += fmt::format(" (but for the bits {:#x})", pattern.ignore);
  }
  if (pattern.context == Context{}) return words;
  return fmt::format("{} in context {}", words, static_cast<std::uint64_t>(pattern.context));
}

// The launcher knows a related stranger by its own job and rank, and any other not at all.
QueueDump::Lines QueueDump::of_wait(const Goal& goal, bool leaving) const {
  using Line = control::Report::Line;
  Lines lines = lines_of(goal, leaving);
  for (Line& line : lines) {
    const auto profile = engine_.strangers().profile_of(line.peer);
    if (!profile) continue;
    if (profile->related) {
      line.job = profile->card.facts.job_number;
      line.peer = static_cast<Rank>(profile->card.facts.identity.rank);
    } else if (const auto mark = line.text.find(Line::peer_mark); mark != std::string::npos) {
      line = {line.text.replace(mark, Line::peer_mark.size(),
                                engine_.strangers().designation_of(line.peer))};
    }
  }
  return lines;
}

QueueDump::Lines QueueDump::lines_of(const Goal& goal, bool leaving) const {
  const std::string call = call_on_the_stack();
  const std::string waits = call.empty() ? "waits" : "waits in " + call;
  const protocol::Operation* operation = goal.operation;
  // A watch of this process's own word waits for whatever the other requests do.
  engine_.watches().for_each([&](const protocol::Receive& watch) {
    if (&watch == operation && watch.selector.source == any_source) operation = nullptr;
  });
  Lines lines;
  if (goal.probe != nullptr) {
    add_receive(lines, waits, *goal.probe);
  } else if (operation != nullptr && operation->is_send) {
    add_send(lines, waits, static_cast<const protocol::Send&>(*operation));
  } else if (operation != nullptr) {
    add_receive(lines, waits, static_cast<const protocol::Receive&>(*operation).selector);
  } else {
    std::size_t requests = 0;
    engine_.posted().for_each([&](const match::Posted& receive) {
      if (++requests <= most_requests) add_receive(lines, waits, receive.selector);
    });
    engine_.watches().for_each([&](const protocol::Receive& watch) {
      if (watch.selector.source != any_source && ++requests <= most_requests)
        add_receive(lines, waits, watch.selector);
    });
    engine_.for_each_rts([&](const protocol::Send& send) {
      if (++requests <= most_requests) add_send(lines, waits, send);
    });
    if (requests > most_requests) {
      lines.push_back({fmt::format("has {} more unfinished requests", requests - most_requests)});
    }
  }
  if (!lines.empty()) return lines;
  return {{waits + (leaving ? " for the other ranks to finalize" : " with no unmatched request")}};
}

void QueueDump::add_receive(Lines& lines, const std::string& waits,
                            const match::Selector& wanted) const {
  const bool named = wanted.source != any_source;
  lines.push_back({fmt::format("{} for a message from {} with {}", waits,
                               named ? "rank {}" : "any rank", words_for(pattern_of(wanted))),
                   wanted.source, named});
  add_near_misses(lines, wanted);
}

// Either the sender is right or the label is.
void QueueDump::add_near_misses(Lines& lines, const match::Selector& wanted) const {
  const std::string wanted_words = words_for(pattern_of(wanted));
  const match::UnexpectedQueue& unexpected = engine_.unexpected();
  const std::size_t enough = lines.size() + most_near_misses;
  std::size_t searched = 0;
  for (auto* it = unexpected.first();
       it != nullptr && lines.size() < enough && ++searched < most_searched;
       it = unexpected.after(*it)) {
    const std::string words = words_for(pattern_of(it->envelope));
    const bool right_sender = wanted.source == any_source || wanted.source == it->envelope.source;
    if (right_sender == (words == wanted_words)) continue;
    std::string text =
        fmt::format("holds a message from {{}} with {}, and waits for {}", words,
                    right_sender ? wanted_words
                                 : "one from " + engine_.strangers().designation_of(wanted.source));
    if (text != lines.back().text) lines.push_back({std::move(text), it->envelope.source});
  }
}

void QueueDump::add_send(Lines& lines, const std::string& waits, const protocol::Send& send) const {
  lines.push_back(
      {fmt::format("{} for rank {{}} to receive {} bytes with {}", waits, send.payload.size(),
                   words_for({send.label.tag, send.label.context})),
       send.peer->rank, true});
  if (send.peer->budget_full && !send.synchronous &&
      send.payload.size() <= send.peer->eager_limit) {
    lines.push_back(
        {"must wait because unreceived messages fill the TAGWIRE_UNEXPECTED_BUDGET of "
         "rank {}: receive sooner, or raise it",
         send.peer->rank});
  }
}

std::string QueueDump::unreceived() const {
  const match::UnexpectedQueue& unexpected = engine_.unexpected();
  std::string list;
  std::size_t listed = 0;
  for (auto* it = unexpected.first(); it != nullptr && listed < most_requests;
       it = unexpected.after(*it)) {
    list += fmt::format("{}{} bytes from rank {} with {}", listed++ == 0 ? "" : "; ",
                        static_cast<protocol::UnexpectedMessage*>(it)->length,
                        engine_.strangers().designation_of(it->envelope.source),
                        words_for(pattern_of(it->envelope)));
  }
  return listed < unexpected.size()
             ? fmt::format("{}; and {} more", list, unexpected.size() - listed)
             : list;
}

}  // namespace tagwire
