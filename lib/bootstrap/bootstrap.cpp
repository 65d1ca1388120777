#include "lib/bootstrap/bootstrap.hpp"

#include <fmt/core.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <map>
#include <string>

#include "lib/base/module.hpp"
#include "lib/base/number.hpp"
#include "lib/bootstrap/own_runner.hpp"
#include "lib/bootstrap/pmix_claim.hpp"
#include "lib/bootstrap/runner_client.hpp"

namespace tagwire {
namespace {

class JobOfOne final : public Bootstrap {
 public:
  JobOfOne() { info_.key = random_word(); }

  [[nodiscard]] const JobInfo& info() const override { return info_; }

  void publish(std::string_view name, Bytes value) override {
    values_[std::string(name)].assign(value.begin(), value.end());
  }

  std::vector<std::byte> lookup(Rank rank, std::string_view name) override {
    const auto found = values_.find(std::string(name));
    if (rank == 0 && found != values_.end()) return found->second;
    throw Error(Errc::bad_argument, fmt::format("rank {} has not published '{}'", rank, name));
  }

  void enter_barrier(std::uint64_t /*vote*/) override {}
  std::vector<std::int32_t> take_node_ids() override { return {}; }
  bool barrier_passed() override { return true; }
  [[nodiscard]] int descriptor() const override { return -1; }
  void finalize() override {}
  void rejoin() override { info_.key = next_key(info_.key); }

  void abort(int code, std::string_view reason) noexcept override {
    std::fflush(stdout);
    warn(fmt::format("rank 0 aborted the job with code {}{}{}", code, reason.empty() ? "" : ": ",
                     reason));
  }

 private:
  JobInfo info_;
  std::map<std::string, std::vector<std::byte>> values_;
};

[[noreturn]] void reject(const char* variable, std::string_view problem) {
  throw Error(Errc::bad_setting, fmt::format("{} {}", variable, problem));
}

std::optional<Rank> read_number(const char* variable, Rank lowest, Rank highest) {
  const char* text = std::getenv(variable);
  if (text == nullptr) return std::nullopt;
  const auto number = whole_number<Rank>(text);
  if (number && *number >= lowest && *number <= highest) return number;
  reject(variable, fmt::format("is '{}', not a number from {} to {}", text, lowest, highest));
}

/// Running as a job of one beside its siblings would give wrong results without a word.
void refuse_foreign_launchers() {
  struct Sign {
    const char* variable;
    Rank when_alone;
    const char* remedy = "use a launcher with PMIx, or tagwire-run";
  };
  static constexpr std::array signs{
      Sign{"SLURM_STEP_NUM_TASKS", 1, "use srun --mpi=pmix, or tagwire-run inside the allocation"},
      Sign{"PMI_SIZE", 1},
      Sign{"PMI_RANK", 0},
      Sign{"PMI_ID", 0},
      Sign{"OMPI_COMM_WORLD_SIZE", 1},
      Sign{"MV2_COMM_WORLD_SIZE", 1},
      Sign{"JSM_NAMESPACE_SIZE", 1},
      Sign{"PALS_RANKID", 0},
      Sign{"ALPS_APP_PE", 0},
  };
  // tagwire-run sets Open MPI's variables for wrapper scripts, and this one, which Open MPI does
  // not.
  const bool from_our_runner = std::getenv("MPI_LOCALRANKID") != nullptr;
  for (const auto& [variable, when_alone, remedy] : signs) {
    if (from_our_runner && std::string_view{variable}.starts_with("OMPI_")) continue;
    const char* text = std::getenv(variable);
    if (text == nullptr || whole_number<Rank>(text).value_or(0) <= when_alone) continue;
    reject(variable, fmt::format("is {}, so this is one of several ranks, but tagwire cannot talk "
                                 "to their launcher; {}",
                                 text, remedy));
  }
}

std::unique_ptr<Bootstrap> without_runner() {
  if (std::getenv("PMIX_NAMESPACE") != nullptr) {
    if (!claim_pmix_rank()) return std::make_unique<JobOfOne>();
    return std::unique_ptr<Bootstrap>{
        module_function<OpenBootstrap>("pmix", "tagwire_open_pmix")()};
  }
  refuse_foreign_launchers();
  return std::make_unique<JobOfOne>();
}

}  // namespace

std::unique_ptr<Bootstrap> detail::open_bootstrap() {
  using control::launcher_variable, control::rank_variable, control::size_variable;
  constexpr Rank most = std::numeric_limits<Rank>::max();
  const auto size = read_number(size_variable, 1, most);
  const auto rank = read_number(rank_variable, 0, size.value_or(most) - 1);

  const char* launcher = std::getenv(launcher_variable);
  if (launcher == nullptr) {
    if (size.value_or(1) == 1 && rank.value_or(0) == 0) return with_own_runner(without_runner());
    reject(launcher_variable,
           fmt::format("is not set, but {} or {} says that this is one of several ranks; start it "
                       "with tagwire-run, and let wrappers pass on all three variables",
                       rank_variable, size_variable));
  }
  const auto address = control::AgentAddress::from_text(launcher);
  if (!address) reject(launcher_variable, "is malformed; only tagwire-run should set it");
  if (!rank) reject(rank_variable, fmt::format("is not set, although {} is", launcher_variable));

  auto client = join_runner(*address, *rank);
  if (!client) return with_own_runner(std::make_unique<JobOfOne>());
  if (size && *size != client->info().size) {
    reject(size_variable,
           fmt::format("is {}, but the job has {} ranks", *size, client->info().size));
  }
  return client;
}

}  // namespace tagwire
