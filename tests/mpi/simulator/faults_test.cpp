// Agreeing, shrinking and revoking while ranks die at any step. TW_SEEDS says how often.
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <numeric>
#include <random>

#include "lib/mpi/communicators/comm_creation.hpp"
#include "lib/mpi/faults/recovery.hpp"
#include "tests/mpi/simulator/cluster.hpp"
#include "tests/mpi/simulator/heap.hpp"

namespace tagwire::scale {
namespace {

using namespace std::chrono_literals;

/// A set of world ranks.
using RankBits = std::uint32_t;
constexpr int most_in_a_set = 30;

std::uint64_t fault_seeds() {
  const char* given = std::getenv("TW_SEEDS");
  return given != nullptr ? std::strtoull(given, nullptr, 10) : 250;
}

/// A job with deaths. The lowest ranks die most often, since they are the trees' roots.
struct Misfortune {
  Misfortune(std::uint64_t seed, int most_steps) : random(seed) {
    size = 2 + below(below(3) == 0 ? most_in_a_set - 1 : 9);
    conditions = {.seed = seed,
                  .jitter = below(4) * below(15) * 1us,
                  .unbuffered = below(2) * 0.3,
                  .detection = (1 + below(5) * below(60)) * 1us};
    const int horizon = 1 + below(most_steps);
    const bool from_the_top = below(2) == 0;
    for (int deaths = below(below(4) == 0 ? size : std::min(size, 4)); deaths > 0; --deaths) {
      conditions.deaths[from_the_top ? deaths - 1 : below(size)] = below(horizon + 1);
    }
  }

  int below(int end) { return static_cast<int>(random() % end); }
  void dawdle() {
    for (int polls = below(3) * below(4); polls > 0; --polls) Cluster::current().progress();
  }

  std::mt19937_64 random;
  int size;
  Conditions conditions;
};

RankBits bits_in(const Ranks& ranks) {
  RankBits bits = 0;
  for (const Rank rank : ranks) bits |= 1U << rank;
  return bits;
}

RankBits members_of(MPI_Comm comm) {
  return bits_in(mpi::find_communicator(comm)->joint().own_group());
}

RankBits failed_in(MPI_Comm comm) {
  MPI_Group group = MPI_GROUP_NULL;
  MPIX_Comm_get_failed(comm, &group);
  if (group == MPI_GROUP_EMPTY) return 0;
  const RankBits bits = bits_in(mpi::groups.find(group)->members);
  MPI_Group_free(&group);
  return bits;
}

/// What a rank has been told by an agreement or a shrink.
struct Decision {
  bool operator==(const Decision&) const = default;

  int error;
  RankBits ranks;  ///< The voters, or the new members.
  std::uint64_t context = 0;
};

/// One rank of a program that passes a token round, and then agrees and shrinks.
class Recoverer {
 public:
  Recoverer(Misfortune& job, Rank rank, int first_group, std::vector<Decision>& log)
      : job_(job), rank_(rank), log_(log) {
    if (first_group == 0) return;
    const Ranks low = Ranks::range(0, first_group);
    const Ranks high = Ranks::range(first_group, job.size - first_group);
    const bool is_low = rank < first_group;
    comm_ = mpi::derive(*mpi::world, {~std::uint64_t{0} >> 2, 1}, is_low ? low : high,
                        is_low ? rank : rank - first_group, is_low ? high : low)
                .handle;
  }

  void run() {
    for (int round = 0; round < 3 && comm_ != MPI_COMM_NULL; ++round) {
      if (!work()) MPIX_Comm_revoke(comm_);
      agree();
      if (log_.back().error != MPI_SUCCESS) agree();
      shrink();
    }
    if (comm_ != MPI_COMM_NULL) MPI_Comm_free(&comm_);
    job_.dawdle();
  }

 private:
  /// A rank that fails does not pass the token on, so only a revocation frees the later ones.
  bool work() {
    const mpi::Communicator& comm = *mpi::find_communicator(comm_);
    if (comm.inter()) return MPI_Barrier(comm_) == MPI_SUCCESS;
    const int own = comm.rank();
    return (own == 0 || MPI_Recv(nullptr, 0, MPI_INT, own - 1, 0, comm_, MPI_STATUS_IGNORE) == 0) &&
           (own == comm.size() - 1 || MPI_Send(nullptr, 0, MPI_INT, own + 1, 0, comm_) == 0);
  }

  int finish(int error, MPI_Request& request) {
    job_.dawdle();
    return error != MPI_SUCCESS ? error : MPI_Wait(&request, MPI_STATUS_IGNORE);
  }

  void agree() {
    job_.dawdle();
    int acknowledged = 0;
    MPIX_Comm_ack_failed(comm_, job_.below(8) == 0 ? 0 : job_.size, &acknowledged);
    int flag = ~(1 << rank_);
    MPI_Request request = MPI_REQUEST_NULL;
    const int error = job_.below(2) == 0
                          ? MPIX_Comm_agree(comm_, &flag)
                          : finish(MPIX_Comm_iagree(comm_, &flag, &request), request);
    const auto voters = static_cast<RankBits>(~flag);
    log_.push_back({error, voters});
    const mpi::Communicator& comm = *mpi::find_communicator(comm_);
    const RankBits expected = bits_in(comm.inter() ? comm.remote_group() : comm.own_group());
    EXPECT_EQ(voters & ~expected, 0U);
    EXPECT_EQ(expected & ~voters & ~failed_in(comm_), 0U) << "a missing voter is not known";
    if (voters != expected && acknowledged == 0) {
      EXPECT_EQ(error, MPIX_ERR_PROC_FAILED);
    }
  }

  void shrink() {
    job_.dawdle();
    const RankBits known = failed_in(comm_);
    MPI_Comm rest = MPI_COMM_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    const int error = job_.below(2) == 0
                          ? MPIX_Comm_shrink(comm_, &rest)
                          : finish(MPIX_Comm_ishrink(comm_, &rest, &request), request);
    if (error == MPI_SUCCESS) {
      log_.push_back({error, members_of(rest), mpi::find_communicator(rest)->context_id().id});
      EXPECT_EQ(members_of(rest) & known, 0U);
    } else {
      const Ranks remote = mpi::find_communicator(comm_)->remote_group();
      EXPECT_TRUE(!remote.empty() && (bits_in(remote) & ~failed_in(comm_)) == 0);
      if (rest != MPI_COMM_NULL) MPI_Comm_free(&rest);
    }
    if (comm_ != MPI_COMM_WORLD) MPI_Comm_free(&comm_);
    comm_ = rest;
  }

  Misfortune& job_;
  Rank rank_;
  std::vector<Decision>& log_;
  MPI_Comm comm_ = MPI_COMM_WORLD;
};

/// Even a rank that died later must have been told the same as the survivors of its group.
void expect_alike(const Cluster& cluster, const std::vector<std::vector<Decision>>& logs,
                  int first_group) {
  RankBits alive = 0;
  for (Rank rank = 0; rank < std::ssize(logs); ++rank) alive |= cluster.died(rank) ? 0 : 1U << rank;
  const RankBits low = (1U << first_group) - 1;
  for (Rank one = 0; one < std::ssize(logs); ++one) {
    const RankBits heard = first_group == 0 ? ~0U : one < first_group ? ~low : low;
    for (const Decision& each : logs[one]) {
      ASSERT_EQ(alive & (each.context != 0 ? ~0U : heard) & ~each.ranks, 0U)
          << "a rank is left out";
    }
    for (Rank other = 0; other < one; ++other) {
      const bool same_group = (one < first_group) == (other < first_group);
      if (!cluster.died(one) && !cluster.died(other)) {
        ASSERT_EQ(logs[one].size(), logs[other].size());
      }
      for (std::size_t i = 0; i < std::min(logs[one].size(), logs[other].size()); ++i) {
        Decision theirs = logs[other][i];
        if (!same_group && theirs.context == 0) theirs.ranks = logs[one][i].ranks;
        ASSERT_TRUE(logs[one][i] == theirs) << "ranks " << one << " and " << other << " at " << i;
      }
    }
  }
}

TEST(Faults, AllDecideAlikeWhoeverDies) {
  std::uint64_t with_deaths = 0;
  for (std::uint64_t seed = 1; seed <= fault_seeds() && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Misfortune job{seed, 70};
    const int first_group = job.below(4) == 0 ? 1 + job.below(job.size - 1) : 0;
    Cluster cluster{NodeLayout::blocks(job.size, 1 + job.below(8)), job.conditions};
    std::vector<std::vector<Decision>> logs(job.size);
    // A rank that stays in the job must answer for the communicators that it has freed.
    const bool stays = job.below(2) == 0;
    const auto program = [&](Rank rank) {
      Recoverer{job, rank, first_group, logs[rank]}.run();
      if (stays) cluster.sleep(1s);
      EXPECT_LT(cluster.elapsed(), stays ? 1500ms : 500ms) << "it has waited for a goodbye";
      cluster.leave();
    };
    ASSERT_EQ(cluster.run(program), "");
    expect_alike(cluster, logs, first_group);
    with_deaths += std::ranges::any_of(job.conditions.deaths,
                                       [&](const auto& fate) { return cluster.died(fate.first); });
  }
  EXPECT_GT(with_deaths, fault_seeds() / 3);
}

// Some are still making the communicator when it is revoked, and some have freed it.
TEST(Faults, ARevocationThatOneSurvivorHasSeenReachesAll) {
  std::uint64_t outlived_revoker = 0;
  for (std::uint64_t seed = 1; seed <= fault_seeds() && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Misfortune job{seed, 25};
    const Rank revoker = job.below(job.size);
    const int freeing = job.below(5);
    if (job.below(2) == 0) job.conditions.deaths[revoker] = 6 + job.below(14);
    Cluster cluster{NodeLayout::blocks(job.size, 1 + job.below(8)), job.conditions};
    std::vector<std::optional<bool>> seen(job.size);
    const auto program = [&](Rank rank) {
      MPI_Comm comm = MPI_COMM_NULL;
      if (MPI_Comm_dup(MPI_COMM_WORLD, &comm) != MPI_SUCCESS) return cluster.leave();
      if (rank == revoker) MPIX_Comm_revoke(comm);
      int revoked = 0;
      MPIX_Comm_is_revoked(comm, &revoked);
      const bool keeps = job.below(5) >= freeing;
      if (!keeps) MPI_Comm_free(&comm);
      if (keeps || job.below(2) == 0) cluster.sleep(50ms);
      if (keeps) {
        MPIX_Comm_is_revoked(comm, &revoked);
        MPI_Comm_free(&comm);
      }
      if (keeps || revoked != 0) seen[rank] = revoked != 0;
      cluster.leave();
    };
    ASSERT_EQ(cluster.run(program), "");
    std::set<bool> answers;
    for (Rank rank = 0; rank < job.size; ++rank) {
      if (seen[rank] && !cluster.died(rank)) answers.insert(*seen[rank]);
    }
    ASSERT_LE(answers.size(), 1U);
    outlived_revoker += answers.contains(true) && cluster.died(revoker) ? 1 : 0;
  }
  EXPECT_GT(outlived_revoker, fault_seeds() / 50);
}

/// Agrees and shrinks until the rank finds itself among the failed. Returns whether it has.
bool recover_until_given_up(Misfortune& job, Rank rank, std::vector<Decision>& log) {
  MPI_Comm comm = MPI_COMM_WORLD;
  const auto is_given_up = [&] { return (failed_in(comm) >> rank & 1) != 0; };
  for (int round = 0; round < 3; ++round) {
    job.dawdle();
    if (job.below(2 * job.size) == 0) MPIX_Comm_revoke(comm);
    int flag = ~(1 << rank);
    const int error = MPIX_Comm_agree(comm, &flag);
    if (!is_given_up()) log.push_back({error, static_cast<RankBits>(~flag)});
    job.dawdle();
    MPI_Comm rest = MPI_COMM_NULL;
    if (MPIX_Comm_shrink(comm, &rest) != MPI_SUCCESS) {
      EXPECT_TRUE(is_given_up());
      EXPECT_EQ(MPIX_Comm_agree(comm, &flag), MPIX_ERR_PROC_FAILED);
      EXPECT_EQ(flag, 0);
    } else {
      log.push_back({MPI_SUCCESS, members_of(rest), mpi::find_communicator(rest)->context_id().id});
    }
    if (comm != MPI_COMM_WORLD) MPI_Comm_free(&comm);
    comm = rest;
    if (comm == MPI_COMM_NULL) return true;
  }
  MPI_Comm_free(&comm);
  return false;
}

TEST(Faults, ARankThatAnotherHasGivenUpHasFailedForAll) {
  std::uint64_t with_outcasts = 0;
  for (std::uint64_t seed = 1; seed <= fault_seeds() && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Misfortune job{seed, 70};
    if (job.size < 3) continue;
    // The first two lose each other, and the third lives.
    std::vector<Rank> ranks(job.below(2) == 0 ? job.size : std::min(job.size, 6));
    std::iota(ranks.begin(), ranks.end(), 0);
    for (int place = 0; place < 3; ++place) {
      std::swap(ranks[place], ranks[place + job.below(static_cast<int>(ranks.size()) - place)]);
      job.conditions.deaths.erase(ranks[place]);
    }
    Cluster cluster{NodeLayout::blocks(job.size, 1 + job.below(8)), job.conditions};
    cluster.cut(ranks[0], ranks[1], job.below(4) * job.below(100) * 1us);
    std::vector<std::vector<Decision>> logs(job.size);
    RankBits outcasts = 0;
    const auto program = [&](Rank rank) {
      if (recover_until_given_up(job, rank, logs[rank])) outcasts |= 1U << rank;
      cluster.leave();
    };
    testing::internal::CaptureStderr();
    const std::string faults = cluster.run(program);
    const std::string warnings = testing::internal::GetCapturedStderr();
    ASSERT_EQ(faults, "");
    EXPECT_EQ(outcasts & ~(1U << ranks[0] | 1U << ranks[1]), 0U);
    EXPECT_TRUE(outcasts == 0 || warnings.find("another rank has lost") != std::string::npos);
    const std::vector<Decision>& whole = logs[ranks[2]];
    ASSERT_EQ(whole.size(), 6U);
    for (Rank rank = 0; rank < job.size; ++rank) {
      EXPECT_TRUE(std::equal(logs[rank].begin(), logs[rank].end(), whole.begin())) << rank;
    }
    with_outcasts += outcasts != 0 ? 1 : 0;
  }
  EXPECT_GT(with_outcasts, fault_seeds() / 4);
}

TEST(Faults, ARankThatFinalizesInsteadCountsAsFailed) {
  for (const Rank absentee : {0, 1, 6}) {
    Cluster cluster{NodeLayout::blocks(7, 2), {.jitter = 20us}};
    const auto program = [&](Rank rank) {
      if (int flag = 1; rank != absentee) {
        EXPECT_EQ(MPIX_Comm_agree(MPI_COMM_WORLD, &flag), MPIX_ERR_PROC_FAILED);
        EXPECT_EQ(failed_in(MPI_COMM_WORLD), 1U << absentee);
      }
      cluster.leave();
    };
    EXPECT_EQ(cluster.run(program), "");
  }
}

TEST(Faults, AForkedChildLeavesARevocationToItsParent) {
  Cluster cluster{NodeLayout::blocks(2, 1)};
  int status = -1;
  const auto program = [&](Rank rank) {
    if (rank == 0) {
      MPIX_Comm_revoke(MPI_COMM_WORLD);
      const Duration before = cluster.elapsed();
      const pid_t child = fork();
      if (child == 0) {
        mpi::finish_revocations();
        _exit(cluster.elapsed() == before ? 0 : 1);
      }
      waitpid(child, &status, 0);
    }
    cluster.leave();
  };
  EXPECT_EQ(cluster.run(program), "");
  EXPECT_EQ(status, 0);
}

TEST(Faults, AgreementsLeaveNothingBehind) {
  Cluster cluster{NodeLayout::blocks(6, 2), {.jitter = 20us}};
  std::array<std::int64_t, 2> held{};
  const auto program = [&](Rank rank) {
    for (std::int64_t& bytes : held) {
      for (int round = 0; round < 100; ++round) {
        MPI_Comm comm = MPI_COMM_NULL;
        MPIX_Comm_shrink(MPI_COMM_WORLD, &comm);
        MPIX_Comm_agree(comm, &round);
        MPI_Comm_free(&comm);
      }
      cluster.sleep(rank == 0 ? 1ms : 2ms);
      if (rank == 0) bytes = heap::bytes();
    }
  };
  EXPECT_EQ(cluster.run(program), "");
  EXPECT_LT(held[1] - held[0], 1000);
}

TEST(Faults, NoRankOfALargeJobSendsMuch) {
  constexpr int size = 512;
  Cluster cluster{NodeLayout::blocks(size, 16), {.deaths = {{0, 0}, {77, 0}}}};
  const auto program = [&](Rank /*rank*/) {
    MPIX_Comm_revoke(MPI_COMM_WORLD);
    MPI_Comm rest = MPI_COMM_NULL;
    MPIX_Comm_shrink(MPI_COMM_WORLD, &rest);
    EXPECT_EQ(mpi::find_communicator(rest)->size(), size - 2);
    MPI_Comm_free(&rest);
    cluster.sleep(1ms);
  };
  EXPECT_EQ(cluster.run(program), "");
  for (Rank rank = 0; rank < size; ++rank) EXPECT_LT(cluster.traffic(rank).messages, 128) << rank;
}

}  // namespace
}  // namespace tagwire::scale
