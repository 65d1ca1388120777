// A communicator: an ordered set of the queue's ranks, and contexts of its own to talk in.
#pragma once

#include <mpi.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "lib/mpi/communicators/attributes.hpp"
#include "lib/mpi/communicators/other_jobs.hpp"
#include "lib/mpi/environment/info.hpp"
#include "lib/mpi/faults/faults.hpp"
#include "lib/mpi/handle_table.hpp"
#include "lib/mpi/runtime.hpp"
#include "lib/mpi/vci.hpp"

namespace tagwire::mpi {

class AttachedBuffer;
class NodeTeam;
struct Topology;

/// What the members of a new communicator settle: each offers its own, and the least of each word
/// holds.
struct ContextId {
  /// This process's world rank above a count of its own, so no id is reused. That leaves room for
  /// 2^22 ranks, with 2^40 communicators each. Ranks of other jobs would offer the same, so one
  /// that has met any counts on from a random number, which is less than all of those.
  static ContextId offer();

  std::uint64_t id;
  std::uint64_t vcis;  ///< How many every member has.
};

/// Of the ids that no communicator of the program's has, the one in which those are made that have
/// no parent.
inline constexpr ContextId parentless_id{2, 1};

/// How a communicator's ranks are spread over nodes.
struct Nodes : NodeLayout {
  int own = 0;
  Ranks local;  ///< The ranks on that one.
};

/// The two groups of an inter-communicator, as ranks of the communicator that joins them.
struct Sides {
  Ranks near;
  Ranks far;
};

// The tags of a collective context. Those below the first number the collectives themselves.
inline constexpr std::uint64_t by_group_tag = std::uint64_t{1} << 32;
inline constexpr std::uint64_t by_leaders_tag = std::uint64_t{1} << 33;
/// A message with any of these bits has no data, and passes on a failure: see Schedule.
inline constexpr int failure_shift = 34;
inline constexpr std::uint64_t failure_bits = ((std::uint64_t{1} << 28) - 1) << failure_shift;
inline constexpr std::uint64_t by_partitioned_tag = std::uint64_t{1} << 62;
inline constexpr std::uint64_t by_string_tag = std::uint64_t{1} << 63;

/// Aligned, so that threads on separate communicators share no cache line.
class alignas(64) Communicator {
 public:
  /// A group holds the queue's rank for each of its own. A `remote` one makes this an
  /// inter-communicator.
  Communicator(const ContextId& context_id, Ranks group, int rank, Ranks remote = {});
  /// Shares the groups and nodes of `original`, and takes nothing else from it.
  Communicator(const ContextId& context_id, const Communicator& original);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] const Ranks& own_group() const { return own_group_; }
  /// Empty unless inter().
  [[nodiscard]] Ranks remote_group() const { return inter() ? members_ : Ranks{}; }
  [[nodiscard]] bool inter() const { return joint_ != this; }
  /// Where the collectives run: this, or one with the same contexts that has both groups.
  [[nodiscard]] Communicator& joint() const { return *joint_; }
  /// Of such a joint one.
  [[nodiscard]] const Sides& sides() const { return sides_; }

  // These are about the ranks that a call can name, which for an inter-communicator are remote.
  [[nodiscard]] int size() const { return members_.size(); }
  [[nodiscard]] bool has_rank(int rank) const {
    return static_cast<unsigned>(rank) < static_cast<unsigned>(size());
  }
  [[nodiscard]] Rank queue_rank(int rank) const { return members_[rank]; }
  /// Both of those in one step.
  [[nodiscard, gnu::always_inline]] bool find_queue_rank(int rank, Rank& found) const {
    return members_.find(rank, found);
  }

  [[nodiscard]] Queue& queue() const { return *queue_; }
  [[nodiscard]] Vci& vci() const { return *vci_; }

  /// Empty if inter().
  [[nodiscard]] const Nodes& layout() const { return nodes_; }
  /// The same, but null unless there are several nodes, and several ranks on one of them.
  [[nodiscard]] const Nodes* nodes() const {
    return nodes_.count() > 1 && nodes_.largest() > 1 ? &nodes_ : nullptr;
  }

  /// Whether there are several ranks, all on one node.
  [[nodiscard]] bool within_one_node() const { return within_one_node_; }

  /// As Job::crowded(), on which its ranks agree only if they are of one job.
  [[nodiscard]] bool crowded() const { return runtime.crowded && !strangers_; }

  /// What a message can say in place of a queue's rank, such as a failure's source, and its
  /// reverse. Either may give any_source.
  [[nodiscard]] int portable_rank(Rank process) const;
  [[nodiscard]] Rank from_portable_rank(int number) const;

  /// For a reduction to settle, before the communicator is first used. Then call take_vci().
  [[nodiscard]] ContextId& context_id() { return context_id_; }
  /// Communicators that are made one after another get different VCIs.
  void take_vci();
  [[nodiscard]] Context point_to_point_context() const { return point_to_point_context_; }
  /// rank(), where the tags of this rank's sends have it.
  [[nodiscard]] std::uint64_t source_bits() const { return source_bits_; }
  /// All 64 bits of the tag are the collectives' own here.
  [[nodiscard]] Context collective_context() const { return Context{context_id_.id * 2 + 1}; }
  /// Numbers the collectives, which all members start in the same order.
  std::uint32_t next_collective() { return collectives_++; }

  /// Before a receive from any source, so that only the deaths of members fail it.
  void prepare_wildcard() {
    if (!senders_set_.load(std::memory_order_acquire)) [[unlikely]]
      set_senders();
  }
  [[nodiscard]] bool has_wildcards() const { return senders_set_; }

  /// The handle holds one reference, and each request another. The last release deletes.
  /// This needs the VCI's lock.
  void retain() { ++references_; }
  /// Whether the last has been released. This needs that lock too.
  [[nodiscard]] bool is_going() const { return references_ == 0; }
  /// `also` runs under the same hold of the VCI's lock.
  template <class Also = void (*)()>
  [[gnu::always_inline]] void release(
      const Also& also = +[] {}, bool threaded = runtime.threaded) {
    {
      const Vci::Lock lock{*vci_, threaded};
      also();
      if (--references_ > 0) [[likely]]
        return;
    }
    destroy();
  }

  MPI_Comm handle = MPI_COMM_NULL;
  MPI_Errhandler error_handler = MPI_ERRORS_ARE_FATAL;  ///< Under the Guard.
  std::shared_ptr<AttachedBuffer> buffer;               ///< Under the Guard.
  MPI_Session session = MPI_SESSION_NULL;               ///< That it stems from.
  std::shared_ptr<const Topology> topology;
  Attributes attributes{Attributes::Owner::communicator};
  std::string name;
  Info hints;
  /// Its ranks on this node, once enough collectives have been run to ask for a shared segment.
  std::shared_ptr<NodeTeam> node_team;
  int collectives_without_team = 0;
  /// How many partitioned requests there have been, by direction, peer and tag. Under the Guard.
  std::map<std::tuple<bool, Rank, int>, std::uint32_t> partitioned;
  Faults faults;

 private:
  ~Communicator() = default;
  void join_groups();
  void set_senders();
  void destroy();

  Vci* vci_ = nullptr;
  Queue* queue_ = nullptr;
  int rank_;
  Context point_to_point_context_{};
  std::uint64_t source_bits_ = static_cast<std::uint64_t>(rank_) << 32;
  Ranks members_;
  ContextId context_id_;
  std::uint32_t collectives_ = 0;
  std::uint32_t references_ = 1;
  Communicator* joint_ = this;
  bool within_one_node_ = false;
  Nodes nodes_;
  Ranks own_group_;
  Sides sides_;
  std::shared_ptr<const StrangerHold> strangers_;  ///< Null if inter().
  std::atomic<bool> senders_set_ = false;
};

struct ReleaseCommunicator {
  void operator()(Communicator* communicator) const { communicator->release(); }
};
/// Owns one of a communicator's references.
using CommunicatorReference = std::unique_ptr<Communicator, ReleaseCommunicator>;

/// Keeps a communicator from going while a call uses it.
class CommunicatorHold {
 public:
  CommunicatorHold() = default;
  explicit CommunicatorHold(Communicator* communicator) : held_(communicator) {
    const Vci::Lock lock{communicator->vci()};
    communicator->retain();
  }
  /// For one that was not found by its handle. Empty if it is being destroyed.
  static CommunicatorHold unless_going(Communicator* communicator) {
    CommunicatorHold hold;
    const Vci::Lock lock{communicator->vci()};
    if (communicator->is_going()) return hold;
    communicator->retain();
    hold.held_.reset(communicator);
    return hold;
  }

  explicit operator bool() const { return held_ != nullptr; }
  Communicator& operator*() const { return *held_; }

 private:
  CommunicatorReference held_;
};

/// By another thread, while a call uses it.
inline bool may_be_freed_meanwhile(MPI_Comm handle) {
  return handle != MPI_COMM_WORLD && runtime.threaded && handle != MPI_COMM_SELF;
}

/// Null while MPI is not running.
inline constinit Communicator* world = nullptr;
inline constinit Communicator* self = nullptr;

inline constinit HandleTable<MPI_Comm, Communicator*> communicators;

/// Null if the handle is invalid or MPI is not running.
inline Communicator* find_communicator(MPI_Comm handle) {
  if (handle == MPI_COMM_WORLD) [[likely]]
    return world;
  if (handle == MPI_COMM_SELF) return self;
  Communicator* const* found = communicators.find(handle);
  return found != nullptr && world != nullptr ? *found : nullptr;
}

/// The tag and the communicator that a pattern of the queue stands for.
std::string words_for(const Pattern& pattern);

/// Keeps those of `hints` that are assertions, which we are free to ignore but must be able to
/// tell.
void adopt_hints(Communicator& comm, const Info& hints);

void create_predefined_communicators(Rank rank, Rank size);
void free_predefined_communicators();

}  // namespace tagwire::mpi
