// Communicators once they exist. comm_creation.cpp makes them.
#include "lib/mpi/communicators/communicator.hpp"

#include <limits>

#include "lib/base/system.hpp"
#include "lib/mpi/collectives/collectives.hpp"
#include "lib/mpi/communicators/group.hpp"
#include "lib/mpi/environment/error_class.hpp"
#include "lib/mpi/environment/error_handler.hpp"
#include "lib/mpi/environment/memory_kinds.hpp"
#include "lib/mpi/faults/recovery.hpp"
#include "lib/mpi/faults/ulfm_program.hpp"
#include "lib/mpi/text.hpp"
#include "lib/mpi/windows/notice.hpp"
#include "lib/runtime/launcher_line.hpp"
#include "lib/runtime/strangers.hpp"

namespace tagwire::mpi {
namespace {

constexpr std::uint64_t world_id = 0;
constexpr std::uint64_t self_id = 1;
constexpr int count_bits = 40;
constexpr std::uint64_t count_limit = std::uint64_t{1} << count_bits;
/// Set in the ids that are counted within a job.
constexpr std::uint64_t of_one_job = std::uint64_t{1} << 62;

Nodes nodes_of(const NodeLayout& layout, int own_rank) {
  const int own = layout.node_of(own_rank);
  return {layout, own, layout.ranks_on(own)};
}

int* predefined_attribute(int key) {
  const LauncherLine& line = strangers().line();
  static std::array<std::pair<int, int>, 6> values{{
      {MPI_TAG_UB, std::numeric_limits<int>::max()},
      {MPI_IO, MPI_ANY_SOURCE},
      {MPI_HOST, MPI_PROC_NULL},
      {MPI_WTIME_IS_GLOBAL, 0},
      {MPI_APPNUM, line.info().program},
      {MPI_UNIVERSE_SIZE, line.universe_size},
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
  if (!it.attributes.clear(call, *comm)) return call.error();
  // A dead member will not come back, so the communicator goes all the same.
  if (together) static_cast<void>(call.check(barrier(it)));
  communicators.remove(Guard{}, std::exchange(*comm, MPI_COMM_NULL));
  it.release();
  return call.error();
}

}  // namespace

ContextId ContextId::offer() {
  static std::atomic<std::uint64_t> count = 2;
  if (runtime.meets_strangers) {
    static const std::uint64_t start = random_word() % (of_one_job - 2 * count_limit) + count_limit;
    return {start + count++, runtime.vcis.size()};
  }
  return {of_one_job | static_cast<std::uint64_t>(world->rank()) << count_bits | count++,
          runtime.vcis.size()};
}

Communicator::Communicator(const ContextId& context_id, Ranks group, int rank, Ranks remote)
    : rank_(rank),
      members_(std::move(remote)),
      context_id_(context_id),
      own_group_(std::move(group)) {
  if (members_.empty()) {
    members_ = own_group_;
    strangers_ = hold_strangers(members_);
    nodes_ =
        nodes_of(strangers_ ? layout_across_jobs(members_) : runtime.nodes.part(members_), rank);
    within_one_node_ = nodes_.count() == 1 && size() > 1;
  } else {
    join_groups();
  }
  take_vci();
}

Communicator::Communicator(const ContextId& context_id, const Communicator& original)
    : rank_(original.rank_),
      members_(original.members_),
      context_id_(context_id),
      within_one_node_(original.within_one_node_),
      nodes_(original.nodes_),
      own_group_(original.own_group_),
      sides_(original.sides_),
      strangers_(original.strangers_) {
  if (original.inter()) joint_ = new Communicator{context_id, *original.joint_};
  take_vci();
}

void Communicator::join_groups() {
  const bool low = comes_before(own_group_.front(), members_.front());
  Sides sides{Ranks::range(low ? 0 : members_.size(), own_group_.size()),
              Ranks::range(low ? own_group_.size() : 0, members_.size())};
  joint_ = new Communicator{context_id_, both_groups(own_group_, members_), sides.near[rank_]};
  joint_->sides_ = std::move(sides);
}

// MPI_COMM_WORLD has the first VCI, so the first communicator that is made gets the second.
void Communicator::take_vci() {
  vci_ = &runtime.vcis[(context_id_.id % count_limit - 1) % context_id_.vcis];
  queue_ = vci_->queue;
  point_to_point_context_ = Context{context_id_.id * 2};
  if (!inter()) return;
  joint_->context_id_ = context_id_;
  joint_->take_vci();
}

int Communicator::portable_rank(Rank process) const {
  if (!joint_->strangers_) return is_stranger(process) ? any_source : process;
  const int rank = joint_->members_.place_of(process);
  return rank != Ranks::absent ? rank : any_source;
}

Rank Communicator::from_portable_rank(int number) const {
  if (!joint_->strangers_) return number < runtime.nodes.size() ? number : any_source;
  return joint_->has_rank(number) ? joint_->members_[number] : any_source;
}

void Communicator::set_senders() {
  // Under ULFM a failure does not end them, but holds them up: see Recovery.
  if (faults.listed) {
    detail::FaultAccess{*queue_}.spare_wildcards(point_to_point_context(), program_uses_ulfm);
  }
  queue_->set_sender_test(point_to_point_context(),
                          [this](Rank rank) { return members_.contains(rank); });
  wildcards_used = true;
  senders_set_ = true;
  if (faults.listed) recovery_of(*this).look_for_failures(*this);
}

void Communicator::destroy() {
  if (faults.listed) recovery_of(*this).unlist(*this);
  if (senders_set_) queue_->set_sender_test(point_to_point_context(), {});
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
      : id < of_one_job
          ? fmt::format("communicator {:x}", id)
          : fmt::format("communicator {}.{}", (id - of_one_job) >> count_bits, id % count_limit);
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
  world = new Communicator{{world_id, 1}, Ranks::range(0, size), rank};
  world->handle = MPI_COMM_WORLD;
  world->name = "MPI_COMM_WORLD";
  self = new Communicator{{self_id, 1}, Ranks::range(rank, 1), 0};
  self->handle = MPI_COMM_SELF;
  self->name = "MPI_COMM_SELF";
  for (Vci& vci : runtime.vcis) vci.recovery = std::make_shared<Recovery>(*vci.queue);
  for (Communicator* each : {world, self}) recovery_of(*each).list(*each);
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
  return call.enter_briefly(comm) ? call.give(size, call.communicator().own_group().size(), "size")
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
