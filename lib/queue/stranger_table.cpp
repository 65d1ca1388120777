#include "lib/queue/stranger_table.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tagwire {
namespace {

/// A death comes before the meeting only if the two cross, so the old ones can go.
constexpr std::size_t most_early_deaths = 256;

constexpr std::uint64_t bit_of_queue(int queue) { return std::uint64_t{1} << queue; }

}  // namespace

StrangerTable::Entries::iterator StrangerTable::find_or_add(const Identity& identity) {
  if (const auto found = numbers_.find(identity); found != numbers_.end()) {
    return entries_.find(found->second);
  }
  const Rank number =
      free_numbers_.empty() ? next_number_++ : free_numbers_.extract(free_numbers_.begin()).value();
  numbers_.emplace(identity, number);
  return entries_.emplace(number, Entry{identity}).first;
}

// An unrelated one stays for as long as it lives, since it is owed our goodbye.
void StrangerTable::drop_if_idle(Entries::iterator entry) {
  const Entry& it = entry->second;
  if (it.holds > 0 || it.users != 0 || it.kept || it.is_unrelated_and_alive()) return;
  free_numbers_.insert(entry->first);
  numbers_.erase(it.identity);
  entries_.erase(entry);
}

template <class Test>
std::vector<Rank> StrangerTable::those(const Test& test) const {
  const std::lock_guard lock{mutex_};
  std::vector<Rank> numbers;
  for (const auto& [number, entry] : entries_) {
    if (test(entry)) numbers.push_back(number);
  }
  return numbers;
}

Rank StrangerTable::meet(Profile profile) {
  const std::lock_guard lock{mutex_};
  auto& [number, entry] = *find_or_add(profile.card.facts.identity);
  entry.profile = std::make_shared<const Profile>(std::move(profile));
  ++entry.holds;
  if (std::ranges::count(early_deaths_, entry.identity) > 0) entry.dead = entry.ended = true;
  ++version_;
  return number;
}

void StrangerTable::hold(Rank number) {
  const std::lock_guard lock{mutex_};
  if (const auto found = entries_.find(number); found != entries_.end()) ++found->second.holds;
}

void StrangerTable::release(Rank number) {
  const std::lock_guard lock{mutex_};
  const auto found = entries_.find(number);
  if (found == entries_.end() || found->second.holds == 0 || --found->second.holds > 0) return;
  ++version_;
  drop_if_idle(found);
}

void StrangerTable::note_death(const Identity& identity) {
  const std::lock_guard lock{mutex_};
  const auto number = numbers_.find(identity);
  const auto entry = number != numbers_.end() ? entries_.find(number->second) : entries_.end();
  if (entry == entries_.end() || entry->second.holds == 0) {
    if (early_deaths_.size() == most_early_deaths) early_deaths_.erase(early_deaths_.begin());
    early_deaths_.push_back(identity);
  }
  if (entry == entries_.end()) return;
  entry->second.dead = entry->second.ended = true;
  ++version_;
  drop_if_idle(entry);
}

// Closing has ended every peer, which says nothing of the process.
void StrangerTable::forget_queues() {
  const std::lock_guard lock{mutex_};
  card_given_ = address_given_ = false;
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    Entry& it = entry->second;
    it.users = it.told_of_death = 0;
    it.kept = false;
    it.ended = it.dead || it.holds == 0;
    drop_if_idle(entry);
  }
}

Rank StrangerTable::find(const Identity& identity) const {
  const std::lock_guard lock{mutex_};
  const auto found = numbers_.find(identity);
  return found != numbers_.end() ? found->second : any_source;
}

std::vector<Rank> StrangerTable::held() const {
  return those([](const Entry& it) { return it.holds > 0; });
}

bool StrangerTable::is_dead(Rank number) const {
  const std::lock_guard lock{mutex_};
  const auto found = entries_.find(number);
  return found != entries_.end() && found->second.dead;
}

std::shared_ptr<const StrangerTable::Profile> StrangerTable::profile_of(Rank number) const {
  const std::lock_guard lock{mutex_};
  const auto found = entries_.find(number);
  return found != entries_.end() ? found->second.profile : nullptr;
}

std::string StrangerTable::designation_of(Rank number) const {
  const auto profile = profile_of(number);
  if (!profile) return std::to_string(number);
  const Card::Facts& facts = profile->card.facts;
  if (profile->related) return fmt::format("{} of job {}", facts.identity.rank, facts.job_number);
  return fmt::format("{} of another job (process {} on {})", facts.identity.rank, facts.pid,
                     profile->card.host);
}

bool StrangerTable::is_open_to_outsiders() const {
  const auto may_send = [](const Entry& it) {
    return it.kept || (it.holds > 0 && it.is_unrelated_and_alive());
  };
  return address_given_ || expecting_ > 0 || !those(may_send).empty();
}

bool StrangerTable::crowd(std::uint64_t node, long spare) const {
  const std::lock_guard lock{mutex_};
  for (const auto& [number, entry] : entries_) {
    if (entry.holds == 0 || entry.ended || !entry.profile) continue;
    const Card::Facts& facts = entry.profile->card.facts;
    if (facts.node == node && (facts.crowded != 0 || --spare < 0)) return true;
  }
  return false;
}

Rank StrangerTable::use(const Identity& identity, int queue, bool kept) {
  const std::lock_guard lock{mutex_};
  auto& [number, entry] = *find_or_add(identity);
  entry.users |= bit_of_queue(queue);
  entry.kept |= kept || (!entry.profile && (address_given_ || !card_given_));
  return number;
}

std::optional<Identity> StrangerTable::use(Rank number, int queue) {
  const std::lock_guard lock{mutex_};
  const auto found = entries_.find(number);
  if (found == entries_.end() || !found->second.profile) return std::nullopt;
  found->second.users |= bit_of_queue(queue);
  return found->second.identity;
}

bool StrangerTable::is_wanted(Rank number) const {
  const std::lock_guard lock{mutex_};
  const Entry& entry = entries_.at(number);
  return entry.kept || entry.holds > 0;
}

void StrangerTable::stop_using(Rank number, int queue) {
  const std::lock_guard lock{mutex_};
  const auto found = entries_.find(number);
  found->second.users &= ~bit_of_queue(queue);
  found->second.told_of_death &= ~bit_of_queue(queue);
  drop_if_idle(found);
}

// Only the first queue is sure to have had the goodbye of one that has left.
void StrangerTable::note_end(Rank number, int queue, bool died) {
  const std::lock_guard lock{mutex_};
  Entry& entry = entries_.at(number);
  entry.told_of_death |= bit_of_queue(queue);
  if (queue != 0 || entry.kept) return;
  entry.dead |= died && !(entry.profile && entry.profile->related);
  entry.ended = true;
  ++version_;
}

std::vector<Identity> StrangerTable::take_deaths(int queue) {
  const std::lock_guard lock{mutex_};
  const Queues bit = bit_of_queue(queue);
  std::vector<Identity> deaths;
  for (auto& [number, entry] : entries_) {
    if (!entry.dead || (entry.told_of_death & bit) != 0) continue;
    if (entry.holds == 0 && (entry.users & bit) == 0) continue;
    entry.told_of_death |= bit;
    deaths.push_back(entry.identity);
  }
  return deaths;
}

std::vector<Rank> StrangerTable::unwatched() const {
  return those([](const Entry& it) { return it.is_unwatched(); });
}

void StrangerTable::ask_to_watch(Rank number) {
  const std::lock_guard lock{mutex_};
  const auto found = entries_.find(number);
  if (found != entries_.end() && !std::exchange(found->second.watch_wanted, true)) ++version_;
}

std::vector<Rank> StrangerTable::to_watch() const {
  return those([](const Entry& it) { return it.watch_wanted && it.is_unwatched(); });
}

}  // namespace tagwire
