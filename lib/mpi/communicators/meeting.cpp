// A meeting has one round within a job, and otherwise three. In each, the leaders collect a note
// from their groups, swap them, and share what they have heard.
#include "lib/mpi/communicators/meeting.hpp"

#include <algorithm>

#include "lib/mpi/communicators/comm_creation.hpp"
#include "lib/runtime/strangers.hpp"

namespace tagwire::mpi {
namespace {

/// The least and the greatest of some words.
struct Extremes {
  [[nodiscard]] Extremes with(const Extremes& other) const {
    return {std::min(least, other.least), std::max(greatest, other.greatest)};
  }
  [[nodiscard]] bool all_equal() const { return least == greatest; }

  std::uint64_t least;
  std::uint64_t greatest;
};

/// What some processes offer, and where they are.
struct Census {
  static Census own() {
    return {ContextId::offer(),
            {runtime.job_key, runtime.job_key},
            {runtime.neighbourhood, runtime.neighbourhood}};
  }
  [[nodiscard]] Census with(const Census& other) const {
    return {settled(context_id, other.context_id), jobs.with(other.jobs),
            neighbourhoods.with(other.neighbourhoods)};
  }

  ContextId context_id;
  Extremes jobs;
  Extremes neighbourhoods;
};

Census take_census(Bytes& bytes) { return take<Census>(bytes).value_or(Census{}); }

/// Anything that follows the higher census stays.
void join_censuses(std::vector<std::byte>& lower, Bytes higher) {
  Bytes first{lower};
  const Census both = take_census(first).with(take_census(higher));
  lower.clear();
  append(lower, bytes_of(both));
  append(lower, higher);
}

class Meeting {
 public:
  Meeting(Call& call, const Delegation& ours, const SwapNotes& swap)
      : call_(call), ours_(ours), swap_(swap) {}
  Meeting(const Meeting&) = delete;
  Meeting& operator=(const Meeting&) = delete;
  ~Meeting() {
    for (const Rank process : met_) strangers().release(process);
  }

  Communicator* run() {
    Note heard = census({}, true);
    if (!check_note(call_, heard)) return nullptr;
    Bytes rest{heard.bytes};
    Census all = take_census(rest);
    Ranks::Builder members;
    if (all.jobs.all_equal()) {
      while (const auto range = take<Ranks::Range>(rest)) members.add(*range);
    } else {
      runtime.meets_strangers = true;
      heard = exchange_cards(!all.neighbourhoods.all_equal());
      if (!check_note(call_, heard)) return nullptr;
      // Nobody sends before all know all. And these offers are unique across jobs.
      heard = census(take_cards(heard.bytes), false);
      if (!check_note(call_, heard)) return nullptr;
      rest = heard.bytes;
      all = take_census(rest);
      for (const Rank process : met_) members.add(process);
    }
    const Communicator& local = ours_.communicator();
    Ranks remote = members.finish();
    if (!check_apart(call_, local.own_group(), remote)) return nullptr;
    return &derive(local, all.context_id, local.own_group(), local.rank(), std::move(remote));
  }

 private:
  [[nodiscard]] Note swap(const Note& ours) const {
    Note theirs = swap_(ours);
    if (!ours.ok()) return ours;
    return theirs;
  }

  /// Gives the census of both groups, and after it the other's ranges if `with_ranges`.
  [[nodiscard]] Note census(const Note& earlier, bool with_ranges) const {
    const Census own = Census::own();
    Note note = ours_.collect(earlier.ok() ? Note::of(bytes_of(own)) : earlier, join_censuses);
    if (!ours_.leads()) return ours_.share({});
    if (note.ok() && with_ranges) {
      ours_.communicator().own_group().for_each_range(
          [&](const Ranks::Range& range) { append(note.bytes, bytes_of(range)); });
    }
    Note theirs = swap(note);
    if (!theirs.ok()) return ours_.share(std::move(theirs));
    if (theirs.bytes.size() < sizeof(Census))
      return ours_.share(Note::failure(MPI_ERR_OTHER, "the other group's answer is too short"));
    join_censuses(note.bytes, theirs.bytes);
    return ours_.share(std::move(note));
  }

  /// Gives those of the other group in rank order, each after its length.
  [[nodiscard]] Note exchange_cards(bool needs_network) const {
    Note note;
    try {
      if (needs_network) strangers().open_network();
      const std::vector<std::byte> card = strangers().card();
      append(note.bytes, bytes_of(std::uint64_t{card.size()}));
      append(note.bytes, card);
    } catch (const Error& error) {
      note = Note::failure(MPI_ERR_OTHER, error.what());
    }
    note = ours_.collect(std::move(note), append);
    return ours_.share(ours_.leads() ? swap(note) : Note{});
  }

  Note take_cards(Bytes cards) try {
    do {
      const std::uint64_t claimed = take<std::uint64_t>(cards).value_or(0);
      const auto length = std::min<std::size_t>(claimed, cards.size());
      met_.push_back(strangers().meet(cards.first(length)));
      cards = cards.subspan(length);
    } while (!cards.empty());
    return {};
  } catch (const Error& error) {
    return Note::failure(MPI_ERR_OTHER, error.what());
  }

  Call& call_;
  const Delegation& ours_;
  const SwapNotes& swap_;
  std::vector<Rank> met_;  ///< Each is held.
};

}  // namespace

Communicator* meet_group(Call& call, const Delegation& ours, const SwapNotes& swap,
                         MPI_Comm* intercomm) {
  Communicator* made = Meeting{call, ours, swap}.run();
  *intercomm = made != nullptr ? made->handle : MPI_COMM_NULL;
  return made;
}

bool check_apart(Call& call, const Ranks& one, const Ranks& other) {
  const std::optional<Rank> twice = both_groups(one, other).repeated();
  if (twice) call.fail(MPI_ERR_GROUP, "{} is in both groups", name_of_process(*twice));
  return !twice;
}

}  // namespace tagwire::mpi
