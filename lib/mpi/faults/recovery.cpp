#include "lib/mpi/faults/recovery.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/system.hpp"
#include "lib/mpi/faults/ulfm_program.hpp"

namespace tagwire::mpi {
namespace {

constexpr std::size_t most_missed = 1024;

std::array<Context, 2> both_contexts(Context either) {
  const auto number = static_cast<std::uint64_t>(either);
  return {Context{number & ~std::uint64_t{1}}, Context{number | 1}};
}

std::vector<int> sorted(const Ranks& ranks) {
  std::vector<int> list(ranks.begin(), ranks.end());
  std::ranges::sort(list);
  return list;
}

std::vector<std::byte> letter_of_failures(std::vector<int> ranks) {
  Letter letter{Topic::failures, 0};
  letter.message.value.failed = std::move(ranks);
  return letter.serialize();
}

}  // namespace

/// An agreement on a communicator, which it keeps from going.
class Recovery::Run final : Agreement::Members {
 public:
  Run(Recovery& recovery, Key key, Communicator& its_comm, std::optional<Vote> vote,
      Decided its_decided)
      : comm(its_comm),
        decided(std::move(its_decided)),
        recovery_(recovery),
        all_(comm.joint()),
        agreement_(*this, all_.rank(), all_.size(), std::move(vote)),
        key_(std::move(key)),
        hold_(&comm) {}

  void take(Rank source, Agreement::Message message) {
    const int from = all_.own_group().place_of(source);
    const auto is_member = [&](int rank) { return all_.has_rank(rank); };
    if (is_member(from) && !comm.faults.failed.contains(from) &&
        std::ranges::all_of(message.value.failed, is_member)) {
      agreement_.take(from, std::move(message));
    }
  }

  /// Gives the decision once there is one.
  std::optional<Vote> advance() {
    if (comm.faults.failed.contains(all_.rank())) return withdraw();
    while (told_ < comm.faults.failed.size()) tell_if_alive(comm.faults.failed[told_++]);
    if (!agreement_.advance()) return std::nullopt;
    return agreement_.decision();
  }

  Communicator& comm;
  Decided decided;

 private:
  bool is_gone(int rank) override {
    if (comm.faults.failed.contains(rank)) return true;
    if (!recovery_.access_.is_gone(all_.queue_rank(rank))) return false;
    if (recovery_.access_.has_failed(all_.queue_rank(rank))) {
      recovery_.look_for_failures(comm);  // This keeps their order, but lacks those out of reach.
      recovery_.add_failed(comm, {&rank, 1});
    }
    return true;
  }

  void share_failures(int neighbour) override {
    const Ranks& failed = comm.faults.failed;
    if (failed.empty() || std::exchange(shared_[neighbour], failed.size()) == failed.size()) return;
    post(neighbour, letter_of_failures(sorted(failed)));
  }

  void send(int to, const Agreement::Message& message) override {
    post(to, Letter{std::get<Topic>(key_), std::get<std::uint32_t>(key_), message}.serialize());
  }

  void post(int to, Bytes letter) const {
    recovery_.access_.send(all_.queue_rank(to), std::get<Context>(key_), letter);
  }

  /// A rank that was given up by mistake would otherwise wait for those who pass it over.
  void tell_if_alive(int rank) const {
    if (recovery_.access_.is_gone(all_.queue_rank(rank))) return;
    post(rank, letter_of_failures({rank}));
    if (std::get<Topic>(key_) != Topic::revocation) return;
    post(rank, Letter{Topic::hint, std::get<std::uint32_t>(key_)}.serialize());
  }

  /// This rank has been given up. It cannot know who still waits for it, so it tells all.
  [[nodiscard]] Vote withdraw() const {
    const std::vector<std::byte> letter = letter_of_failures({all_.rank()});
    for (int rank = 0; rank < all_.size(); ++rank) {
      if (rank != all_.rank()) post(rank, letter);
    }
    return {.flags = {0, 0}, .failed = {all_.rank()}};
  }

  Recovery& recovery_;
  const Communicator& all_;
  Agreement agreement_;
  int told_ = 0;               ///< How many of the failed ranks.
  std::map<int, int> shared_;  ///< How many of them each neighbour has been sent.
  Key key_;
  CommunicatorHold hold_;
};

Recovery::Recovery(Queue& queue) : queue_(queue), access_(queue) {
  access_.listen([this] { serve(); });
}

Recovery::~Recovery() {
  for (const auto& [context, comm] : listed_) comm->faults.listed = false;
}

void Recovery::list(Communicator& comm) {
  const Guard guard;
  const Context context = comm.point_to_point_context();
  listed_[context] = &comm;
  comm.faults.listed = true;
  while (const auto early = early_.extract({context, Topic::failures, 0})) {
    hear_of_failures(comm, early.mapped().first, early.mapped().second.value.failed);
  }
  // The others pass over this rank in the revocation that it has missed, so it begins another.
  const auto missed = std::ranges::find(missed_, context, &decltype(missed_)::value_type::first);
  if (missed != missed_.end()) join_revocation(comm, missed->second + 1);
}

void Recovery::unlist(Communicator& comm) {
  const Guard guard;
  const Context context = comm.point_to_point_context();
  listed_.erase(context);
  comm.faults.listed = false;
  if (!comm.faults.failed.empty()) access_.hold_wildcards(context, std::nullopt);
  if (!comm.faults.is_revoked()) return;
  for (const Context each : both_contexts(context)) access_.retire(each);
}

CommunicatorHold Recovery::hold(Context context) {
  const auto found = listed_.find(context);
  return found != listed_.end() ? CommunicatorHold::unless_going(found->second)
                                : CommunicatorHold{};
}

// What arrives.

void Recovery::serve() {
  const Guard guard;
  while (const std::optional<protocol::Event> event = access_.take_event()) {
    if (event->error == Errc::revoked) {
      revoke(event->context);
    } else if (event->error != Errc::ok) {
      on_gone(event->source, event->error);
    } else if (std::optional<Letter> letter = Letter::parse(event->body)) {
      on_letter(event->source, event->context, std::move(*letter));
    }
  }
}

void Recovery::on_letter(Rank source, Context context, Letter letter) {
  using Kind = Agreement::Kind;
  const Kind kind = letter.message.kind;
  const bool asks = kind == Kind::proposal || kind == Kind::acknowledgement;
  if (letter.topic == Topic::hint || (letter.topic == Topic::revocation && asks)) {
    hear_of_revocation(context, letter.number);
  }
  const Key key{context, letter.topic, letter.number};
  const bool of_failures = letter.topic == Topic::failures;
  if (const auto run = runs_.find(key); run != runs_.end()) {
    run->second->take(source, std::move(letter.message));
    advance(key);
  } else if (const CommunicatorHold comm = of_failures ? hold(context) : CommunicatorHold{}) {
    hear_of_failures(*comm, source, letter.message.value.failed);
    advance_all();
  } else if (of_failures || (letter.topic == Topic::agreement && kind == Kind::vote)) {
    early_.emplace(key, std::pair{source, std::move(letter.message)});
  } else if (asks) {
    // There is no proposal until all have voted, so this rank has finished such an agreement.
    letter.message.kind = letter.topic == Topic::agreement ? Kind::commit : Kind::absent;
    access_.send(source, context, letter.serialize());
  }
}

void Recovery::on_gone(Rank rank, Errc why) {
  std::erase_if(early_, [&](const auto& early) { return early.second.first == rank; });
  advance_all();
  if (why == Errc::peer_closed) return;
  for (const auto& [context, comm] : listed_) {
    if (comm->has_wildcards()) look_for_failures(*comm);
  }
}

// Running.

void Recovery::start(const Key& key, Communicator& comm, std::optional<Vote> vote,
                     Decided decided) {
  auto run = std::make_unique<Run>(*this, key, comm, std::move(vote), std::move(decided));
  while (auto early = early_.extract(key)) {
    run->take(early.mapped().first, std::move(early.mapped().second));
  }
  runs_.emplace(key, std::move(run));
  advance(key);
}

void Recovery::advance(const Key& key) {
  const auto found = runs_.find(key);
  if (found == runs_.end()) return;
  const std::optional<Vote> decision = found->second->advance();
  if (!decision) return;
  const std::unique_ptr<Run> run = std::move(runs_.extract(found).mapped());
  if (!run->decided) return;
  add_failed(run->comm, decision->failed);
  run->decided(*decision);
}

void Recovery::advance_all() {
  std::vector<Key> keys;
  keys.reserve(runs_.size());
  for (const auto& [key, run] : runs_) keys.push_back(key);
  for (const Key& key : keys) advance(key);
}

void Recovery::agree(Communicator& comm, Vote vote, Decided decided) {
  const Guard guard;
  look_for_failures(comm);
  Faults& faults = comm.faults;
  vote.failed = sorted(faults.failed);
  vote.acknowledged = sorted(faults.failed.slice(0, faults.acknowledged));
  start({comm.point_to_point_context(), Topic::agreement, faults.agreements++}, comm,
        std::move(vote), std::move(decided));
}

void Recovery::finish() {
  if (getpid() != owner_) return;
  finishing_ = true;
  queue_.wait_until([&] { return runs_.empty(); });
}

void finish_revocations() {
  for (const Vci& vci : runtime.vcis) vci.recovery->finish();
}

// Revoking.

void Recovery::revoke(Communicator& comm) {
  const Guard guard;
  if (!comm.faults.is_revoked()) join_revocation(comm, 0);
}

void Recovery::revoke(Context context) {
  const Guard guard;
  if (const CommunicatorHold comm = hold(both_contexts(context).front())) revoke(*comm);
}

void Recovery::hear_of_revocation(Context context, std::uint32_t number) {
  if (const CommunicatorHold comm = hold(context)) return join_revocation(*comm, number);
  const auto missed = std::ranges::find(missed_, context, &decltype(missed_)::value_type::first);
  if (missed != missed_.end()) {
    missed->second = std::max(missed->second, number);
    return;
  }
  missed_.emplace_back(context, number);
  if (missed_.size() > most_missed) missed_.pop_front();
  for (const Context each : both_contexts(context)) {
    access_.revoke(each);
    access_.retire(each);
  }
}

// The agreement reaches everyone whoever dies, but only as fast as its slowest rank calls MPI. The
// hints run ahead of it, on a binomial graph.
void Recovery::join_revocation(Communicator& comm, std::uint32_t number) {
  if (number < comm.faults.revocations) return;
  comm.faults.revocations = number + 1;
  Communicator& all = comm.joint();
  const Context context = comm.point_to_point_context();
  const bool is_news = !comm.faults.revoked.exchange(true);
  all.faults.revoked = true;
  if (is_news) {
    for (const Context each : both_contexts(context)) access_.revoke(each);
  }
  if (finishing_) return;
  const std::vector<std::byte> hint = Letter{Topic::hint, number}.serialize();
  for (std::int64_t distance = 1; is_news && distance < all.size(); distance *= 2) {
    access_.send(all.queue_rank(static_cast<int>((all.rank() + distance) % all.size())), context,
                 hint);
  }
  start({context, Topic::revocation, number}, comm, std::nullopt, {});
}

// Knowing who has failed.

void Recovery::look_for_failures(Communicator& comm) {
  const Guard guard;
  std::vector<int> ranks;
  for (const Rank peer : access_.failed()) {
    const int rank = comm.joint().own_group().place_of(peer);
    if (rank != Ranks::absent) ranks.push_back(rank);
  }
  add_failed(comm, ranks);
}

// A rank that has been given up is likely to lose healthy ones.
void Recovery::hear_of_failures(Communicator& comm, Rank source, std::span<const int> ranks) {
  if (!comm.faults.failed.contains(comm.joint().own_group().place_of(source)))
    add_failed(comm, ranks);
}

int Recovery::acknowledge(Communicator& comm, int most) {
  const Guard guard;
  look_for_failures(comm);
  Faults& faults = comm.faults;
  faults.acknowledged = std::clamp(most, faults.acknowledged, faults.failed.size());
  add_failed(comm, {});
  return faults.acknowledged;
}

// It also makes the hold on the receives from any source follow what is not acknowledged.
void Recovery::add_failed(Communicator& comm, std::span<const int> ranks) {
  Faults& faults = comm.faults;
  const Communicator& all = comm.joint();
  Ranks::Builder failed;
  failed.add(faults.failed);
  for (const int rank : ranks) {
    if (!all.has_rank(rank) || faults.failed.contains(rank)) continue;
    failed.add(rank);
    if (rank != all.rank() || finishing_) continue;
    warn(fmt::format("another rank has lost its connection to {}, which now counts as failed",
                     name_of_process(all.queue_rank(rank))));
  }
  faults.failed = failed.finish();
  if (faults.failed.empty() || !comm.has_wildcards() || !program_uses_ulfm()) return;
  std::optional<Rank> holder;
  for (int place = faults.acknowledged; place < faults.failed.size() && !holder; ++place) {
    const int rank = faults.failed[place];
    if (!comm.inter() || all.sides().far.contains(rank)) holder = all.queue_rank(rank);
  }
  access_.hold_wildcards(comm.point_to_point_context(), holder);
  if (holder) ++wildcard_holds;
}

}  // namespace tagwire::mpi
