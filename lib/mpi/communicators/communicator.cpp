// Communicators once they exist. comm_creation.cpp makes them.
#include "lib/mpi/communicators/communicator.hpp"

#include <limits>
#include <map>
#include <numeric>

#include "lib/mpi/collectives/collectives.hpp"
#include "lib/mpi/communicators/group.hpp"
#include "lib/mpi/environment/error_class.hpp"
#include "lib/mpi/environment/error_handler.hpp"
#include "lib/mpi/environment/memory_kinds.hpp"
#include "lib/mpi/text.hpp"
#include "lib/mpi/windows/notice.hpp"

namespace tagwire::mpi {
namespace {

constexpr std::uint64_t world_id = 0;
constexpr std::uint64_t self_id = 1;
constexpr int count_bits = 40;
constexpr std::uint64_t count_limit = std::uint64_t{1} << count_bits;

std::optional<Nodes> nodes_of(const std::vector<Rank>& members, int own_rank) {
  std::map<int, int> numbers;
  Nodes nodes;
  for (int rank = 0; rank < std::ssize(members); ++rank) {
    const auto [node, is_new] = numbers.try_emplace(node_of(members[rank]), numbers.size());
    if (is_new) nodes.firsts.push_back(rank);
    if (node->first == node_of(members[own_rank])) nodes.local.push_back(rank);
    nodes.consecutive &= is_new || node->second == nodes.of_rank.back();
    nodes.of_rank.push_back(node->second);
  }
  if (numbers.size() == 1 || numbers.size() == members.size()) return std::nullopt;
  return nodes;
}

int* predefined_attribute(int key) {
  static std::array<std::pair<int, int>, 6> values{{
      {MPI_TAG_UB, std::numeric_limits<int>::max()},
      {MPI_IO, MPI_ANY_SOURCE},
      {MPI_HOST, MPI_PROC_NULL},
      {MPI_WTIME_IS_GLOBAL, 0},
      {MPI_APPNUM, program_number()},
      {MPI_UNIVERSE_SIZE, world->size()},
  }};
  for (auto& [its_key, value] : values) {
    if (its_key == key) return &value;
  }
  return key == MPI_LASTUSEDCODE ? &last_error_code : nullptr;
}

int get_attribute(Call call, MPI_Comm comm, int keyval, void* value, int* flag) {
  if (!call.enter(comm)) return call.error();
  if (int* predefined = predefined_attribute(keyval)) {
    return call.give(static_cast<int**>(value), predefined, "attribute_val") != MPI_SUCCESS
               ? call.error()
               : call.give(flag, 1, "flag");
  }
  call.communicator().attributes.get(call, keyval, value, flag);
  return call.error();
}

int free_communicator(Call call, MPI_Comm* comm, bool together) {
  if (!call.check_pointer(comm, "comm") || !call.enter(*comm)) return call.error();
  if (*comm == MPI_COMM_WORLD || *comm == MPI_COMM_SELF) {
    return call.fail(MPI_ERR_COMM, "MPI_COMM_WORLD and MPI_COMM_SELF cannot be freed");
  }
  Communicator& it = call.communicator();
  if (!it.attributes.clear(call, *comm) || (together && !call.check(barrier(it))))
    return call.error();
  communicators.remove(Guard{}, std::exchange(*comm, MPI_COMM_NULL));
  it.release();
  return MPI_SUCCESS;
}

}  // namespace

ContextId ContextId::offer() {
  static std::atomic<std::uint64_t> count = 2;
  return {static_cast<std::uint64_t>(world->rank()) << count_bits | count++, runtime.vcis.size()};
}

Communicator::Communicator(const ContextId& context_id, std::vector<Rank> group, int rank,
                           std::vector<Rank> remote)
    : context_id_(context_id), members_(std::move(group)), rank_(rank) {
  if (remote.empty()) {
    nodes_ = nodes_of(members_, rank);
    within_one_node_ =
        !nodes_ && members_.size() > 1 && node_of(members_[0]) == node_of(members_[1]);
  } else {
    own_group_ = std::exchange(members_, std::move(remote));
    join_groups();
  }
  size_ = static_cast<int>(members_.size());
  take_vci();
}

void Communicator::join_groups() {
  const bool low = own_group_.front() < members_.front();
  const auto ranks_from = [](std::size_t first, const std::vector<Rank>& group) {
    std::vector<int> ranks(group.size());
    std::iota(ranks.begin(), ranks.end(), static_cast<int>(first));
    return ranks;
  };
  Sides sides{ranks_from(low ? 0 : members_.size(), own_group_),
              ranks_from(low ? own_group_.size() : 0, members_)};
  joint_ = new Communicator{context_id_, both_groups(own_group_, members_), sides.near[rank_]};
  joint_->sides_ = std::move(sides);
}

// MPI_COMM_WORLD has the first VCI, so the first communicator that is made gets the second.
void Communicator::take_vci() {
  vci_ = &runtime.vcis[(context_id_.id % count_limit - 1) % context_id_.vcis];
  queue_ = vci_->queue;
  if (!inter()) return;
  joint_->context_id_ = context_id_;
  joint_->take_vci();
}

void Communicator::set_senders() {
  queue_->set_senders(point_to_point_context(), members_);
  senders_set_.store(true, std::memory_order_release);
}

void Communicator::destroy() {
  if (senders_set_) queue_->set_senders(point_to_point_context(), {});
  assign(Guard{}, error_handler, MPI_ERRORS_ARE_FATAL);
  if (inter()) joint_->release();
  delete this;
}

void adopt_hints(Communicator& comm, const Info& hints) {
  for (const auto& [key, value] : hints.entries) {
    if (key.starts_with("mpi_assert_") && key != asserted_kinds_key) comm.hints.set(key, value);
  }
  adopt_asserted_kinds(comm.hints, hints);
}

std::string words_for(const Pattern& pattern) {
  const auto context = static_cast<std::uint64_t>(pattern.context);
  const auto tag = static_cast<std::uint32_t>(pattern.tag);
  const std::uint64_t id = context / 2;
  const std::string communicator =
      id == world_id  ? "MPI_COMM_WORLD"
      : id == self_id ? "MPI_COMM_SELF"
                      : fmt::format("communicator {}.{}", id >> count_bits, id % count_limit);
  if (context % 2 == 1) {
    const auto bits = static_cast<std::uint64_t>(pattern.tag);
    if (bits >= by_string_tag) return "its part in making a communicator from a group";
    if (bits >= by_partitioned_tag)
      return fmt::format("partitions with tag {} on {}", tag, communicator);
    if (bits >= by_group_tag) {
      return fmt::format("its part in making a communicator, with tag {} on {}", tag, communicator);
    }
    return fmt::format("its part of collective {} on {}", tag + 1, communicator);
  }
  if (static_cast<std::uint32_t>(pattern.ignore) != 0) return "any tag on " + communicator;
  if (const std::string notice = words_for_notice(pattern.tag); !notice.empty())
    return fmt::format("{} on {}", notice, communicator);
  return fmt::format("tag {} on {}", tag, communicator);
}

void create_predefined_communicators(Rank rank, Rank size) {
  std::vector<Rank> everyone(size);
  std::iota(everyone.begin(), everyone.end(), 0);
  world = new Communicator{{world_id, 1}, std::move(everyone), rank};
  world->handle = MPI_COMM_WORLD;
  world->name = "MPI_COMM_WORLD";
  self = new Communicator{{self_id, 1}, {rank}, 0};
  self->handle = MPI_COMM_SELF;
  self->name = "MPI_COMM_SELF";
}

void free_predefined_communicators() {
  std::exchange(self, nullptr)->release();
  std::exchange(world, nullptr)->release();
}

TAGWIRE_MPI(MPI_Comm_rank)(MPI_Comm comm, int* rank) {
  Call call{__func__};
  return call.enter_briefly(comm) ? call.give(rank, call.communicator().rank(), "rank")
                                  : call.error();
}

TAGWIRE_MPI(MPI_Comm_size)(MPI_Comm comm, int* size) {
  Call call{__func__};
  return call.enter_briefly(comm)
             ? call.give(size, static_cast<int>(call.communicator().own_group().size()), "size")
             : call.error();
}

TAGWIRE_MPI(MPI_Comm_group)(MPI_Comm comm, MPI_Group* group) {
  Call call{__func__};
  if (!call.enter(comm)) return call.error();
  return give_group(call, {call.communicator().own_group(), call.communicator().session}, group);
}

TAGWIRE_MPI(MPI_Comm_test_inter)(MPI_Comm comm, int* flag) {
  Call call{__func__};
  return call.enter(comm) ? call.give(flag, call.communicator().inter(), "flag") : call.error();
}

TAGWIRE_MPI(MPI_Comm_get_parent)(MPI_Comm* parent) {
  return Call{__func__}.give(parent, MPI_COMM_NULL, "parent");
}

TAGWIRE_MPI(MPI_Comm_free)(MPI_Comm* comm) {
  return free_communicator(Call{__func__}, comm, false);
}
TAGWIRE_MPI(MPI_Comm_disconnect)(MPI_Comm* comm) {
  return free_communicator(Call{__func__}, comm, true);
}

TAGWIRE_MPI(MPI_Comm_compare)(MPI_Comm comm1, MPI_Comm comm2, int* result) {
  Call call{__func__};
  if (!call.enter(comm1)) return call.error();
  const Communicator& first = call.communicator();
  if (!call.enter(comm2)) return call.error();
  const Communicator& second = call.communicator();
  static_assert(MPI_IDENT < MPI_SIMILAR && MPI_SIMILAR < MPI_UNEQUAL);
  const int likeness = std::max(compare(first.own_group(), second.own_group()),
                                compare(first.remote_group(), second.remote_group()));
  return call.give(result, likeness == MPI_IDENT && comm1 != comm2 ? MPI_CONGRUENT : likeness,
                   "result");
}

TAGWIRE_MPI(MPI_Comm_set_name)(MPI_Comm comm, const char* comm_name) {
  Call call{__func__};
  if (call.enter(comm) && call.check_pointer(comm_name, "comm_name"))
    call.communicator().name = as_name(comm_name);
  return call.error();
}

TAGWIRE_MPI(MPI_Comm_get_name)(MPI_Comm comm, char* comm_name, int* resultlen) {
  Call call{__func__};
  if (comm != MPI_COMM_NULL && !call.enter(comm)) return call.error();
  return return_text(call, comm == MPI_COMM_NULL ? "MPI_COMM_NULL" : call.communicator().name,
                     comm_name, MPI_MAX_OBJECT_NAME, resultlen);
}

TAGWIRE_MPI(MPI_Comm_set_info)(MPI_Comm comm, MPI_Info info) {
  Call call{__func__};
  if (Info hints; call.enter(comm) && check_hints(call, info, hints))
    adopt_hints(call.communicator(), hints);
  return call.error();
}

TAGWIRE_MPI(MPI_Comm_get_info)(MPI_Comm comm, MPI_Info* info_used) {
  Call call{__func__};
  if (!call.enter(comm)) return call.error();
  const Communicator& it = call.communicator();
  return give_info(call, with_memory_kinds(it.hints, it.session), info_used);
}

#define DEFINE_ATTRIBUTES(setter, getter, deleter)                                       \
  TAGWIRE_MPI(setter)(MPI_Comm comm, int keyval, void* value) {                          \
    Call call{__func__};                                                                 \
    if (call.enter(comm)) call.communicator().attributes.set(call, comm, keyval, value); \
    return call.error();                                                                 \
  }                                                                                      \
  TAGWIRE_MPI(getter)(MPI_Comm comm, int keyval, void* value, int* flag) {               \
    return get_attribute(Call{__func__}, comm, keyval, value, flag);                     \
  }                                                                                      \
  TAGWIRE_MPI(deleter)(MPI_Comm comm, int keyval) {                                      \
    Call call{__func__};                                                                 \
    if (call.enter(comm)) call.communicator().attributes.erase(call, comm, keyval);      \
    return call.error();                                                                 \
  }

DEFINE_ATTRIBUTES(MPI_Comm_set_attr, MPI_Comm_get_attr, MPI_Comm_delete_attr)
DEFINE_ATTRIBUTES(MPI_Attr_put, MPI_Attr_get, MPI_Attr_delete)

}  // namespace tagwire::mpi
