#include "tests/mpi/simulator/cluster.hpp"

#include <climits>
#include <cstring>
#include <unordered_map>

#include "lib/mpi/collectives/schedule.hpp"
#include "lib/mpi/faults/recovery.hpp"
#include "tests/mpi/simulator/stand_in_queue.hpp"

namespace tagwire::scale {
namespace {

using namespace std::chrono_literals;

/// A rank that polls for longer is taken to hang.
constexpr Duration longest_run = 10s;
constexpr Duration idle_poll = 10us;

Cluster* the_cluster = nullptr;

/// The slots of handles are never freed, so each cluster takes over those of the last.
std::vector<mpi::Stock<mpi::RequestState>> spare_requests;

std::vector<std::byte> read_all(const SendBuffer& data) {
  std::vector<std::byte> bytes(data.size);
  if (bytes.empty()) return bytes;
  if (data.layout == Layout::contiguous) {
    std::memcpy(bytes.data(), data.base, bytes.size());
  } else {
    static_cast<Packer*>(const_cast<void*>(data.base))->pack(0, bytes);
  }
  return bytes;
}

void write_start(const RecvBuffer& room, std::span<const std::byte> bytes) {
  bytes = bytes.first(std::min(bytes.size(), room.size));
  if (bytes.empty()) return;
  if (room.layout != Layout::contiguous) return static_cast<Packer*>(room.base)->unpack(0, bytes);
  std::memcpy(room.base, bytes.data(), bytes.size());
}

}  // namespace

struct Cluster::Parcel {
  Rank from;
  Rank to;
  Label label;
  SendBuffer source;
  detail::Outcome* sending;      ///< Null if it is eager,
  std::vector<std::byte> bytes;  ///< and then has these.
};

struct Cluster::Posted {
  [[nodiscard]] bool takes(const Parcel& parcel) const {
    const auto differing =
        static_cast<std::uint64_t>(pattern.tag) ^ static_cast<std::uint64_t>(parcel.label.tag);
    return (from == any_source || from == parcel.from) && pattern.context == parcel.label.context &&
           (differing & ~pattern.ignore) == 0;
  }

  Rank from;
  Pattern pattern;
  RecvBuffer room;
  detail::Outcome* outcome;
};

struct Cluster::Process {
  Rank rank = 0;
  mpi::Vci vci;
  mpi::Communicator* world = nullptr;
  mpi::Communicator* self = nullptr;
  std::optional<Fiber> fiber;
  bool asleep = true;
  bool dead = false;
  Traffic traffic;
  std::list<Posted> posted;
  std::list<std::shared_ptr<Parcel>> unexpected;
  std::list<std::pair<Request, Callback>> callbacks;
  /// Of the last message to each rank, while that is on its way.
  std::unordered_map<Rank, Instant> last_arrival;
  std::set<Rank> known_dead;
  std::set<Rank> known_left;
  std::set<Context> revoked;
  std::list<protocol::Event> events;
  std::function<void()> listener;
};

void keep_on_messages(MPI_Comm comm) {
  mpi::find_communicator(comm)->joint().collectives_without_team = INT_MIN;
}

Cluster::Cluster(NodeLayout layout, Conditions conditions)
    : layout_(std::move(layout)),
      conditions_(std::move(conditions)),
      network_(conditions_.seed),
      start_(network_.now()),
      links_(layout_.count(), layout_.size()) {
  the_cluster = this;
  mpi::runtime.nodes = layout_;
  for (Rank rank = 0; rank < layout_.size(); ++rank) {
    Process& process = *processes_.emplace_back(std::make_unique<Process>());
    process.rank = rank;
    process.vci.queue = stand_in_queue();
    if (spare_requests.empty()) continue;
    process.vci.requests = spare_requests.back();
    spare_requests.pop_back();
  }
}

Cluster::~Cluster() {
  for (const auto& process : processes_) {
    process->callbacks.clear();
    running_ = process.get();
    mpi::runtime.vcis = {&process->vci, 1};
    mpi::create_predefined_communicators(process->rank, layout_.size());
    // Opening a schedule is the only way to take a spare one.
    while (process->vci.spare_schedules != nullptr)
      delete mpi::Schedule::open(*mpi::self).release();
    mpi::free_predefined_communicators();
    if (process->vci.requests.first != nullptr) spare_requests.push_back(process->vci.requests);
  }
  processes_.clear();
  mpi::runtime.vcis = {};
  the_cluster = nullptr;
}

bool Cluster::exists() { return the_cluster != nullptr; }
Cluster& Cluster::current() { return *the_cluster; }
const Traffic& Cluster::traffic(Rank rank) const { return processes_.at(rank)->traffic; }
bool Cluster::died(Rank rank) const { return processes_.at(rank)->dead; }

std::string Cluster::run(const std::function<void(Rank)>& program) {
  mpi::runtime.running = true;
  for (const auto& process : processes_) {
    process->fiber.emplace([&, &own = *process] { live(own, program); });
    wake(*process);
  }
  Instant end = start_;
  while (network_.step(start_ + longest_run)) end = network_.now();
  start_ += network_.now() - end;
  std::string found = faults();
  for (const auto& process : processes_) {
    if (process->fiber->finished()) continue;
    process->dead = true;
    resume(*process);
  }
  mpi::runtime.running = false;
  return found;
}

std::string Cluster::faults() const {
  const bool all_live = std::ranges::none_of(processes_, [](auto& each) { return each->dead; });
  for (const auto& process : processes_) {
    if (process->fiber->finished()) continue;
    if (process->posted.empty()) return fmt::format("rank {} waits for ever", process->rank);
    const Posted& first = process->posted.front();
    return fmt::format("rank {} waits for ever for rank {}", process->rank, first.from);
  }
  for (const auto& process : processes_) {
    if (!all_live || process->unexpected.empty()) continue;
    return fmt::format("rank {} never receives a message from rank {}", process->rank,
                       process->unexpected.front()->from);
  }
  return {};
}

// Taking turns.

void Cluster::live(Process& process, const std::function<void(Rank)>& program) {
  mpi::create_predefined_communicators(process.rank, layout_.size());
  mpi::world->error_handler = MPI_ERRORS_RETURN;
  keep_on_messages(MPI_COMM_WORLD);
  try {
    program(process.rank);
  } catch (const Death&) {  // NOLINT(bugprone-empty-catch)
  }
  mpi::free_predefined_communicators();
}

void Cluster::resume(Process& process) {
  running_ = &process;
  mpi::runtime.vcis = {&process.vci, 1};
  mpi::world = process.world;
  mpi::self = process.self;
  process.fiber->resume();
  process.world = std::exchange(mpi::world, nullptr);
  process.self = std::exchange(mpi::self, nullptr);
  running_ = nullptr;
}

void Cluster::wake(Process& process, Duration delay) {
  if (!std::exchange(process.asleep, false)) return;
  network_.after(delay + network_.up_to(conditions_.jitter), [&] { resume(process); });
}

void Cluster::block() {
  Process& process = *running_;
  process.fiber->yield();
  if (process.dead) throw Death{};
}

void Cluster::take_step() {
  Process& process = *running_;
  const auto fate = conditions_.deaths.find(process.rank);
  if (fate != conditions_.deaths.end() && fate->second == process.traffic.steps) die(process);
  ++process.traffic.steps;
}

bool Cluster::run_callbacks() {
  auto& callbacks = running_->callbacks;
  const bool has_events = !running_->events.empty();
  if (has_events) running_->listener();
  for (bool any = has_events;; any = true) {
    const auto due = std::ranges::find_if(callbacks, [](auto& each) { return each.first.done(); });
    if (due == callbacks.end()) return any;
    const auto [request, callback] = std::move(*due);
    callbacks.erase(due);
    callback(request.status());
  }
}

bool Cluster::progress() {
  if (run_callbacks()) return true;
  running_->asleep = true;
  wake(*running_, idle_poll);
  block();
  return run_callbacks();
}

void Cluster::wait_until(const std::function<bool()>& ready) {
  take_step();
  for (run_callbacks(); !ready(); run_callbacks()) {
    running_->asleep = true;
    block();
  }
}

void Cluster::sleep(Duration time) {
  const Instant end = network_.now() + time;
  network_.after(time, [this, &own = *running_] {
    if (!own.dead) wake(own);
  });
  wait_until([&] { return network_.now() >= end; });
}

void Cluster::on_completion(Request request, Callback callback) {
  running_->callbacks.emplace_back(std::move(request), std::move(callback));
}

// Messages.

Duration Cluster::carry(Rank from, Rank to, std::size_t bytes) {
  const Time now = elapsed().count() * nanosecond;
  const int source = layout_.node_of(from);
  const int target = layout_.node_of(to);
  const Time end = source == target ? links_.within_node(to, now, bytes)
                                    : links_.enter(target, links_.leave(source, now, bytes), bytes);
  return Duration{(end - now) / nanosecond} + network_.up_to(conditions_.jitter);
}

bool Cluster::send(Rank to, Label label, const SendBuffer& data, detail::Outcome& outcome) {
  take_step();
  Process& process = *running_;
  if (is_revoked(label.context) || process.known_dead.contains(to)) {
    const Errc error = is_revoked(label.context) ? Errc::revoked : Errc::peer_failed;
    finish(process.rank, outcome, {error, to});
    return true;
  }
  ++process.traffic.messages;
  process.traffic.bytes += data.size;
  const bool eager = data.size <= model::eager_limit && !network_.chance(conditions_.unbuffered);
  const auto parcel = std::make_shared<Parcel>(Parcel{process.rank, to, label, data, &outcome, {}});
  if (eager) {
    parcel->sending = nullptr;
    parcel->bytes = read_all(data);
  }
  post(to, parcel->bytes.size(), [this, parcel] { arrive(parcel); });
  return !eager;
}

void Cluster::post(Rank to, std::size_t bytes, std::function<void()> arrival) {
  auto& arrivals = running_->last_arrival;
  Instant& due = arrivals[to];
  due = std::max(due, network_.now() + carry(running_->rank, to, bytes));
  network_.after(due - network_.now(), [this, &arrivals, to, arrival = std::move(arrival)] {
    const auto last = arrivals.find(to);
    if (last != arrivals.end() && last->second == network_.now()) arrivals.erase(last);
    arrival();
  });
}

void Cluster::arrive(const std::shared_ptr<Parcel>& parcel) {
  history_ = (history_ ^ (std::uint64_t(parcel->from) << 32 | parcel->to)) * 0x100000001b3;
  Process& process = *processes_[parcel->to];
  if (process.dead) return bounce(*parcel);
  if (process.known_dead.contains(parcel->from)) return;
  if (process.revoked.contains(parcel->label.context)) return bounce(*parcel, Errc::revoked);
  const auto posted =
      std::ranges::find_if(process.posted, [&](const Posted& it) { return it.takes(*parcel); });
  if (posted == process.posted.end()) return process.unexpected.push_back(parcel);
  match(parcel, *posted);
  process.posted.erase(posted);
}

void Cluster::receive(Rank from, const Pattern& pattern, const RecvBuffer& room,
                      detail::Outcome& outcome) {
  take_step();
  Process& process = *running_;
  const Posted posted{from, pattern, room, &outcome};
  const auto parcel =
      std::ranges::find_if(process.unexpected, [&](auto& each) { return posted.takes(*each); });
  if (is_revoked(pattern.context)) {
    finish(process.rank, outcome, {Errc::revoked, from});
  } else if (parcel != process.unexpected.end()) {
    match(*parcel, posted);
    process.unexpected.erase(parcel);
  } else if (process.known_dead.contains(from)) {
    finish(process.rank, outcome, {Errc::peer_failed, from});
  } else {
    process.posted.push_back(posted);
  }
}

// A long message spoils its room as early as it may, and reads its source as late, so a buffer that
// is used before its transfer has ended gives wrong data.
void Cluster::match(const std::shared_ptr<Parcel>& parcel, const Posted& posted) {
  const std::size_t sent = parcel->source.size;
  const Status status{sent <= posted.room.size ? Errc::ok : Errc::truncated, parcel->from,
                      parcel->label.tag, std::min(sent, posted.room.size), sent};
  if (parcel->sending == nullptr) {
    write_start(posted.room, parcel->bytes);
    return finish(parcel->to, *posted.outcome, status);
  }
  write_start(posted.room, std::vector(status.length, std::byte{0xa5}));
  network_.after(carry(parcel->to, parcel->from, 0), [=, this] {
    network_.after(carry(parcel->from, parcel->to, sent), [=, this] {
      if (died(parcel->to)) return bounce(*parcel);
      if (died(parcel->from))
        return finish(parcel->to, *posted.outcome, {Errc::peer_failed, parcel->from});
      write_start(posted.room, read_all(parcel->source));
      finish(parcel->to, *posted.outcome, status);
      finish(parcel->from, *parcel->sending, {});
    });
  });
}

void Cluster::finish(Rank rank, detail::Outcome& outcome, const Status& status) {
  if (died(rank)) return;
  outcome.status = status;
  outcome.done = true;
  wake(*processes_[rank]);
}

void Cluster::cancel(const detail::Outcome& outcome) {
  const auto posted = std::ranges::find(running_->posted, &outcome, &Posted::outcome);
  if (posted == running_->posted.end()) return;
  finish(running_->rank, *posted->outcome, {Errc::cancelled});
  running_->posted.erase(posted);
}

void Cluster::release(detail::Outcome* outcome) {
  std::unique_ptr<detail::Outcome> owned{outcome};
  if (!outcome->done) abandoned_.push_back(std::move(owned));
}

// Deaths.

void Cluster::die(Process& process) {
  process.dead = true;
  for (const auto& parcel : process.unexpected) bounce(*parcel);
  for (const auto& other : processes_) {
    network_.after(network_.up_to(conditions_.detection),
                   [this, &own = *other, dead = process.rank] { learn_of_death(own, dead); });
  }
  throw Death{};
}

void Cluster::cut(Rank one, Rank other, Duration when) {
  for (const auto& ends : {std::pair{one, other}, std::pair{other, one}}) {
    network_.after(when + network_.up_to(conditions_.detection),
                   [this, ends] { learn_of_death(*processes_[ends.first], ends.second); });
  }
}

void Cluster::bounce(const Parcel& parcel, Errc error) {
  if (parcel.sending == nullptr) return;
  network_.after(network_.up_to(conditions_.detection),
                 [this, error, from = parcel.from, to = parcel.to, sending = parcel.sending] {
                   finish(from, *sending, {error, to});
                 });
}

// Receives from any source fail only if they are posted at that moment.
void Cluster::learn_of_death(Process& process, Rank dead) {
  if (process.dead) return;
  process.known_dead.insert(dead);
  process.posted.remove_if([&](const Posted& posted) {
    const bool fails = posted.from == dead || posted.from == any_source;
    if (fails) finish(process.rank, *posted.outcome, {Errc::peer_failed, dead});
    return fails;
  });
  report(process, {Errc::peer_failed, dead});
}

// Recovering from them.

void Cluster::listen(std::function<void()> listener) { running_->listener = std::move(listener); }

void Cluster::report(Process& process, protocol::Event event) {
  if (process.dead || process.fiber->finished()) return;
  process.events.push_back(std::move(event));
  wake(process);
}

std::optional<protocol::Event> Cluster::take_event() {
  auto& events = running_->events;
  if (events.empty()) return std::nullopt;
  protocol::Event first = std::move(events.front());
  events.pop_front();
  return first;
}

void Cluster::send_active(Rank to, Context context, Bytes body) {
  take_step();
  if (running_->known_dead.contains(to)) return;
  ++running_->traffic.messages;
  const protocol::Event event{Errc::ok, running_->rank, context, {body.begin(), body.end()}};
  post(to, body.size(), [this, &target = *processes_[to], event] {
    if (!target.known_dead.contains(event.source)) report(target, event);
  });
}

bool Cluster::is_gone(Rank peer) const {
  return running_->known_dead.contains(peer) || running_->known_left.contains(peer);
}

bool Cluster::has_failed(Rank peer) const {
  return running_->known_dead.contains(peer) && !running_->known_left.contains(peer);
}

std::vector<Rank> Cluster::failed() const {
  return {running_->known_dead.begin(), running_->known_dead.end()};
}

bool Cluster::is_revoked(Context context) const { return running_->revoked.contains(context); }

void Cluster::revoke(Context context) {
  running_->revoked.insert(context);
  running_->posted.remove_if([&](const Posted& posted) {
    const bool fails = posted.pattern.context == context;
    if (fails) finish(running_->rank, *posted.outcome, {Errc::revoked, posted.from});
    return fails;
  });
  running_->unexpected.remove_if([&](const auto& parcel) {
    if (parcel->label.context == context) bounce(*parcel, Errc::revoked);
    return parcel->label.context == context;
  });
}

void Cluster::leave() {
  mpi::finish_revocations();
  for (const auto& other : processes_) {
    post(other->rank, 0, [this, &target = *other, own = running_->rank] {
      target.known_left.insert(own);
      report(target, {Errc::peer_closed, own});
    });
  }
  wait_until([&] {
    return std::ranges::all_of(processes_, [&](auto& each) { return is_gone(each->rank); });
  });
}

}  // namespace tagwire::scale
