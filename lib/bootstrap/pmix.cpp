// The Bootstrap of a rank that a PMIx launcher started: srun, prterun or Open MPI's mpirun.
#include <fmt/core.h>
#include <pmix.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <map>
#include <sstream>
#include <thread>

#include "lib/base/number.hpp"
#include "lib/base/system.hpp"
#include "lib/bootstrap/bootstrap.hpp"

namespace tagwire {
namespace {

constexpr std::chrono::milliseconds time_to_forward_output{200};

void check(pmix_status_t status, std::string_view action) {
  if (status == PMIX_SUCCESS) return;
  throw Error(Errc::peer_failed,
              fmt::format("PMIx cannot {}: {}", action, PMIx_Error_string(status)));
}

struct Release {
  void operator()(pmix_value_t* value) const { PMIX_VALUE_RELEASE(value); }
};
using Value = std::unique_ptr<pmix_value_t, Release>;

pmix_info_t directive(std::string_view key) {
  pmix_info_t info{};
  key.copy(info.key, PMIX_MAX_KEYLEN);
  info.value.type = PMIX_BOOL;
  info.value.data.flag = true;
  return info;
}

class PmixClient final : public Bootstrap {
 public:
  PmixClient() : event_(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd")) {
    connect();
    info_.rank = static_cast<Rank>(self_.rank);
    info_.size = static_cast<Rank>(get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE)->data.uint32);
    info_.local_size = static_cast<Rank>(get(PMIX_RANK_WILDCARD, PMIX_LOCAL_SIZE)->data.uint32);
    info_.local_rank = local_rank();
    if (const Value number = find(self_.rank, PMIX_APPNUM))
      info_.program = static_cast<int>(number->data.uint32);
    info_.crowded = info_.local_size > sysconf(_SC_NPROCESSORS_ONLN);
    // Each of these launchers has one daemon on a node, which is the parent of its ranks.
    info_.launcher = getppid();

    const std::uint64_t key = random_word();
    if (info_.rank == 0) put("tagwire.key", bytes_of(key));
    if (has_other_hosts()) put_numbers("tagwire.host", ranks_that_we_lead());
    fence();
    info_.key = word_of(fetch(0, "tagwire.key"));
    // One rank finds where all are, and spares the others that. They have it after any barrier.
    if (has_other_hosts() && info_.rank == 0) put_numbers("tagwire.nodes", node_ids_by_host());
  }

  [[nodiscard]] const JobInfo& info() const override { return info_; }

  // Values are cached once fetched, so each new one gets a new key. All ranks publish alike.
  void publish(std::string_view name, Bytes value) override {
    put(keys_[std::string{name}] = fmt::format("tagwire.{}.{}", name, barriers_), value);
  }

  std::vector<std::byte> lookup(Rank rank, std::string_view name) override {
    return fetch(rank, keys_[std::string{name}]);
  }

  void enter_barrier(std::uint64_t vote) override {
    vote_ = vote;
    publish("votes", bytes_of(vote));
    ++barriers_;
    check(PMIx_Commit(), "publish");
    hear();  // An unheard end of the last barrier would keep the descriptor readable in this one.
    outcome_ = PMIX_OPERATION_IN_PROGRESS;
    const auto on_passed = [](pmix_status_t status, void* it) {
      auto& client = *static_cast<PmixClient*>(it);
      eventfd_write(client.event_.get(), 1);
      client.outcome_ = status;
    };
    const pmix_status_t status = PMIx_Fence_nb(nullptr, 0, &collecting_, 1, on_passed, this);
    if (status != PMIX_SUCCESS)
      outcome_ = status == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : status;
  }

  bool barrier_passed() override {
    const pmix_status_t outcome = outcome_;
    if (outcome == PMIX_OPERATION_IN_PROGRESS) return false;
    check(outcome, "wait for the other ranks");
    return true;
  }

  std::vector<std::int32_t> take_node_ids() override {
    if (has_other_hosts()) {
      if (auto hosts = fetch_numbers(0, "tagwire.nodes"); !hosts.empty()) return hosts;
    }
    return node_ids_of(gather_votes());
  }

  [[nodiscard]] int descriptor() const override { return event_.get(); }

  // The outcome is stored last, since this object may be destroyed as soon as that is seen.
  News hear() override {
    eventfd_t count = 0;
    News news;
    news.barrier_passed =
        outcome_ != PMIX_OPERATION_IN_PROGRESS && eventfd_read(event_.get(), &count) == 0;
    return news;
  }

  void finalize() override { check(PMIx_Finalize(nullptr, 0), "finalize"); }

  void rejoin() override {
    connect();
    info_.key = next_key(info_.key);
  }

  void abort(int code, std::string_view reason) noexcept override {
    std::fflush(stdout);
    warn(fmt::format("rank {} aborted the job with code {}: {}", info_.rank, code, reason));
    // srun drops the output that has not reached it when it hears of the abort.
    std::this_thread::sleep_for(time_to_forward_output);
    PMIx_Abort(exit_status_of_abort(code), "", nullptr, 0);
  }

 private:
  void connect() {
    const SignalsBlocked for_its_thread;
    check(PMIx_Init(&self_, nullptr, 0), "reach the launcher that PMIX_NAMESPACE names");
  }

  /// Launchers forget this when the rank finalizes.
  [[nodiscard]] Rank local_rank() const {
    try {
      return get(self_.rank, PMIX_LOCAL_RANK)->data.uint16;
    } catch (const Error& error) {
      throw Error(
          Errc::bad_setting,
          fmt::format("{}; has another program already run as rank {}? A rank joins only once",
                      error.what(), self_.rank));
    }
  }

  static std::uint64_t word_of(Bytes bytes) { return take<std::uint64_t>(bytes).value_or(0); }

  template <class Word>
  static std::vector<Word> words_of(Bytes bytes) {
    std::vector<Word> words(bytes.size() / sizeof(Word));
    for (Word& word : words) word = *take<Word>(bytes);
    return words;
  }

  void fence() {
    ++barriers_;
    check(PMIx_Commit(), "publish");
    check(PMIx_Fence(nullptr, 0, &collecting_, 1), "wait for the other ranks");
  }

  static void put(const std::string& key, Bytes bytes) {
    pmix_value_t value{};
    value.type = PMIX_BYTE_OBJECT;
    value.data.bo = {reinterpret_cast<char*>(const_cast<std::byte*>(bytes.data())), bytes.size()};
    check(PMIx_Put(PMIX_GLOBAL, key.c_str(), &value), "publish");
  }

  [[nodiscard]] Value get(pmix_rank_t rank, const char* key) const {
    pmix_proc_t owner = self_;
    owner.rank = rank;
    pmix_value_t* value = nullptr;
    check(PMIx_Get(&owner, key, nullptr, 0, &value), fmt::format("find '{}'", key));
    return Value{value};
  }

  /// For what a launcher need not provide. Null unless its daemon on this node has it.
  [[nodiscard]] Value find(pmix_rank_t rank, const char* key) const {
    pmix_proc_t owner = self_;
    owner.rank = rank;
    pmix_value_t* value = nullptr;
    return Value{PMIx_Get(&owner, key, &immediately_, 1, &value) == PMIX_SUCCESS ? value : nullptr};
  }

  [[nodiscard]] std::vector<std::byte> fetch(Rank rank, const std::string& key) const {
    const Value value = get(static_cast<pmix_rank_t>(rank), key.c_str());
    const auto* start = reinterpret_cast<const std::byte*>(value->data.bo.bytes);
    return {start, start + value->data.bo.size};
  }

  /// A last byte that is no number's keeps the value from being empty.
  static void put_numbers(const char* key, const std::vector<std::int32_t>& numbers) {
    std::vector<std::byte> bytes;
    append(bytes, std::as_bytes(std::span{numbers}));
    bytes.emplace_back();
    put(key, bytes);
  }

  [[nodiscard]] std::vector<std::int32_t> fetch_numbers(Rank rank, const char* key) const {
    return words_of<std::int32_t>(fetch(rank, key));
  }

  [[nodiscard]] bool has_other_hosts() const { return info_.local_size < info_.size; }

  /// Bruck's allgather, of radix 4: each round takes three lookups and learns four times as much.
  std::vector<std::uint64_t> gather_votes() {
    constexpr int radix = 4;
    std::vector<std::byte> known;  // Our own vote, and those of the ranks that follow in a ring.
    append(known, bytes_of(vote_));
    for (std::int64_t step = 1; step < info_.size; step *= radix) {
      if (step > 1) {
        publish("votes", known);
        fence();
      }
      for (std::int64_t ahead = step; ahead < radix * step && ahead < info_.size; ahead += step) {
        append(known, lookup(static_cast<Rank>((info_.rank + ahead) % info_.size), "votes"));
      }
    }
    auto votes = words_of<std::uint64_t>(known);
    votes.resize(info_.size);
    std::rotate(votes.begin(), votes.end() - info_.rank, votes.end());
    return votes;
  }

  /// Those of our host if we are the first of them, and otherwise none.
  [[nodiscard]] std::vector<Rank> ranks_that_we_lead() const {
    const Value list = find(PMIX_RANK_WILDCARD, PMIX_LOCAL_PEERS);
    if (!list || list->type != PMIX_STRING || list->data.string == nullptr) return {};
    std::istringstream text{list->data.string};
    std::vector<Rank> ranks;
    for (std::string item; std::getline(text, item, ',');) {
      ranks.push_back(whole_number<Rank>(item).value_or(-1));
      if (ranks.back() < info_.rank || ranks.back() >= info_.size) return {};
    }
    return ranks;
  }

  /// One lookup for each host, since the first rank that no list has named leads the next. Empty
  /// if a list is missing. The launchers will not do this for us: PMIx_Resolve_peers never returns
  /// for another host under Open MPI 4.1, and Slurm 22.05 gives all ranks the same PMIX_NODEID.
  [[nodiscard]] std::vector<std::int32_t> node_ids_by_host() const {
    constexpr std::int32_t unknown = -1;
    std::vector<std::int32_t> node_ids(info_.size, unknown);
    std::int32_t hosts = 0;
    for (Rank leader = 0; leader < info_.size; ++leader) {
      if (node_ids[leader] != unknown) continue;
      for (const Rank rank : fetch_numbers(leader, "tagwire.host")) node_ids.at(rank) = hosts;
      if (node_ids[leader] != hosts++) return {};
    }
    return hosts > 1 ? node_ids : std::vector<std::int32_t>{};
  }

  const pmix_info_t immediately_ = directive(PMIX_IMMEDIATE);
  /// Fetching on demand fails for any key that a remote rank has published since the first fetch.
  const pmix_info_t collecting_ = directive(PMIX_COLLECT_DATA);
  pmix_proc_t self_{};
  JobInfo info_;
  Fd event_;
  std::map<std::string, std::string> keys_;  ///< The latest for each name.
  int barriers_ = 0;
  std::uint64_t vote_ = 0;  ///< In the last barrier.
  std::atomic<pmix_status_t> outcome_ = PMIX_SUCCESS;
};

}  // namespace
}  // namespace tagwire

extern "C" [[gnu::visibility("default")]] tagwire::OpenBootstrap tagwire_open_pmix;

tagwire::Bootstrap* tagwire_open_pmix() { return new tagwire::PmixClient; }
