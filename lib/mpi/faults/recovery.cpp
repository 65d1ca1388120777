#include "lib/mpi/faults/recovery.hpp"

#include <algorithm>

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

}  // namespace

/// An agreement on a communicator, which it keeps from going.
class Recovery::Run final : Agreement::Members {
 public:
  Run(const detail::FaultAccess& access, Key key, Communicator& its_comm, std::optional<Vote> vote,
      Decided its_decided)
      : comm(its_comm),
        agreement(*this, comm.joint().rank(), comm.joint().size(), std::move(vote)),
        decided(std::move(its_decided)),
        access_(access),
        key_(std::move(key)),
        hold_(&comm) {}

  void take(Rank source, Agreement::Message message) {
    const Communicator& all = comm.joint();
    const int from = all.own_group().place_of(source);
    const auto is_member = [&](int rank) { return all.has_rank(rank); };
    if (is_member(from) && std::ranges::all_of(message.value.failed, is_member)) {
      agreement.take(from, std::move(message));
    }
  }

  Communicator& comm;
  Agreement agreement;
  Decided decided;

 private:
  bool is_gone(int rank) override {
    return comm.faults.failed.contains(rank) || access_.is_gone(comm.joint().queue_rank(rank));
  }

  void send(int to, const Agreement::Message& message) override {
    const auto [context, topic, number] = key_;
    access_.send(comm.joint().queue_rank(to), context, Letter{topic, number, message}.serialize());
  }

  const detail::FaultAccess& access_;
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
  if (const auto run = runs_.find(key); run != runs_.end()) {
    run->second->take(source, std::move(letter.message));
    advance(key);
  } else if (letter.topic == Topic::agreement && kind == Kind::vote) {
    early_.emplace(key, std::pair{source, std::move(letter.message)});
  } else if (asks) {
    // There is no proposal until all have voted, so this rank has finished such an agreement.
    letter.message.kind = letter.topic == Topic::agreement ? Kind::commit : Kind::absent;
    access_.send(source, context, letter.serialize());
  }
}

void Recovery::on_gone(Rank rank, Errc why) {
  std::erase_if(early_, [&](const auto& early) { return early.second.first == rank; });
  std::vector<Key> keys;
  keys.reserve(runs_.size());
  for (const auto& [key, run] : runs_) keys.push_back(key);
  for (const Key& key : keys) advance(key);
  if (why == Errc::peer_closed) return;
  for (const auto& [context, comm] : listed_) {
    if (comm->has_wildcards()) look_for_failures(*comm);
  }
}

// Running.

void Recovery::start(const Key& key, Communicator& comm, std::optional<Vote> vote,
                     Decided decided) {
  auto run = std::make_unique<Run>(access_, key, comm, std::move(vote), std::move(decided));
  while (auto early = early_.extract(key)) {
    run->take(early.mapped().first, std::move(early.mapped().second));
  }
  runs_.emplace(key, std::move(run));
  advance(key);
}

void Recovery::advance(const Key& key) {
  const auto found = runs_.find(key);
  if (found == runs_.end() || !found->second->agreement.advance()) return;
  const std::unique_ptr<Run> run = std::move(runs_.extract(found).mapped());
  if (!run->decided) return;
  add_failed(run->comm, run->agreement.decision().failed);
  run->decided(run->agreement.decision());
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
  Ranks::Builder failed;
  failed.add(faults.failed);
  for (const int rank : ranks) {
    if (!faults.failed.contains(rank)) failed.add(rank);
  }
  faults.failed = failed.finish();
  if (faults.failed.empty() || !comm.has_wildcards() || !program_uses_ulfm()) return;
  std::optional<Rank> holder;
  for (int place = faults.acknowledged; place < faults.failed.size() && !holder; ++place) {
    const int rank = faults.failed[place];
    if (!comm.inter() || comm.joint().sides().far.contains(rank)) {
      holder = comm.joint().queue_rank(rank);
    }
  }
  access_.hold_wildcards(comm.point_to_point_context(), holder);
  if (holder) ++wildcard_holds;
}

}  // namespace tagwire::mpi
