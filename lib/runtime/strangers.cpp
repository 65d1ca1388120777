#include "lib/runtime/strangers.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "lib/runtime/queue_impl.hpp"

namespace tagwire::detail {
namespace {

std::string name_of_host() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

Card::Facts facts_of(const LauncherLine& line, Rank number) {
  if (const auto profile = line.strangers->profile_of(number)) return profile->card.facts;
  throw Error(Errc::bad_rank, fmt::format("there is no process {}", number));
}

bool is_in_job(const LauncherLine& line, Rank number) {
  return number >= 0 && number < line.info().size;
}

}  // namespace

Strangers::Expectation::Expectation(LauncherLine& line) : line_(line) {
  line.strangers->expect_callers(1);
}

Strangers::Expectation::~Expectation() { line_.strangers->expect_callers(-1); }

std::uint64_t Strangers::neighbourhood() const { return line_.neighbourhood; }

void Strangers::open_network() const {
  for (int index = 0; index < job_.queue_count(); ++index) {
    Queue::Impl& each = queue(index);
    const QueueLock::Scope lock{each.waiter.lock};
    if (each.open_network(line_.info()) && index == 0) each.engine.explain_transports();
  }
}

std::vector<std::byte> Strangers::card() const {
  const JobInfo& job = line_.info();
  Card card{{{job.key, job.rank},
             line_.node,
             line_.neighbourhood,
             job.universe,
             job.job_number,
             getpid(),
             line_.launcher_finds_crowd() ? 1U : 0U},
            name_of_host(),
            {}};
  for (int index = 0; index < job_.queue_count(); ++index) {
    const QueueLock::Scope lock{queue(index).waiter.lock};
    card.queues.push_back(queue(index).engine.router().address().serialize());
  }
  line_.strangers->note_card_given();
  return card.serialize();
}

Rank Strangers::meet(Bytes card) const {
  const JobInfo& job = line_.info();
  Card parsed = Card::parse(card);
  const Identity identity = parsed.facts.identity;
  if (identity.key == job.key && identity.rank < job.size) return static_cast<Rank>(identity.rank);
  const bool related = job.universe != 0 && parsed.facts.universe == job.universe;
  return line_.strangers->meet({std::move(parsed), related});
}

void Strangers::hold(Rank number) const { line_.strangers->hold(number); }
void Strangers::release(Rank number) const { line_.strangers->release(number); }

Identity Strangers::identity_of(Rank number) const {
  if (is_in_job(line_, number)) return {line_.info().key, number};
  return facts_of(line_, number).identity;
}

std::uint64_t Strangers::node_key(Rank number) const {
  if (!is_in_job(line_, number)) return facts_of(line_, number).node;
  const bool near = job_.node_of(number) == job_.node_of(job_.rank());
  return near ? line_.node : line_.node_of(number);
}

std::string Strangers::name_of(Rank number) const {
  return "rank " + line_.strangers->designation_of(number);
}

}  // namespace tagwire::detail
