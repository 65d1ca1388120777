#include "lib/mpi/communicator.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <span>

#include "lib/base/number.hpp"
#include "lib/mpi/call.hpp"
#include "lib/mpi/collectives/collectives.hpp"
#include "lib/mpi/error_handler.hpp"

namespace tagwire::mpi {
namespace {

constexpr CommunicatorId world_id{0};
constexpr CommunicatorId self_id{1};
constexpr int count_bits = 40;

/// This process's world rank above a count of its own, so no agreement is needed and no id is
/// reused. That leaves room for 2^23 ranks, with 2^40 communicators each.
CommunicatorId new_id() {
  static std::uint64_t count = 2;
  const Guard guard;
  return CommunicatorId{static_cast<std::uint64_t>(world->rank()) << count_bits | count++};
}

MPI_Comm derive(const Communicator& parent, CommunicatorId id, std::vector<Rank> members,
                int rank) {
  auto* child = new Communicator{id, std::move(members), rank};
  const Guard guard;
  assign(guard, child->error_handler, parent.error_handler);
  return child->handle = communicators.add(guard, child).handle;
}

/// What each rank tells the others in MPI_Comm_split.
struct Choice {
  int color;
  int key;
  CommunicatorId id;  ///< For the new communicator, should this rank become its first.
};

int compare(const Communicator& one, const Communicator& other) {
  if (&one == &other) return MPI_IDENT;
  if (one.members() == other.members()) return MPI_CONGRUENT;
  const auto sorted = [](std::vector<Rank> ranks) {
    std::sort(ranks.begin(), ranks.end());
    return ranks;
  };
  return sorted(one.members()) == sorted(other.members()) ? MPI_SIMILAR : MPI_UNEQUAL;
}

int program_number() {
  const char* text = std::getenv("TAGWIRE_PROGRAM");
  return text != nullptr ? whole_number<int>(text).value_or(0) : 0;
}

int* predefined_attribute(int key) {
  static std::array<std::pair<int, int>, 7> values{{
      {MPI_TAG_UB, std::numeric_limits<int>::max()},
      {MPI_IO, MPI_ANY_SOURCE},
      {MPI_HOST, MPI_PROC_NULL},
      {MPI_WTIME_IS_GLOBAL, 0},
      {MPI_APPNUM, program_number()},
      {MPI_LASTUSEDCODE, MPI_ERR_LASTCODE},
      {MPI_UNIVERSE_SIZE, world->size()},
  }};
  for (auto& [its_key, value] : values) {
    if (its_key == key) return &value;
  }
  return nullptr;
}

}  // namespace

Communicator::Communicator(CommunicatorId id, std::vector<Rank> members, int rank)
    : id_(static_cast<std::uint64_t>(id)),
      members_(std::move(members)),
      rank_(rank),
      size_(static_cast<int>(members_.size())) {}

void Communicator::destroy(const Guard& held) {
  assign(held, error_handler, {});
  delete this;
}

std::string words_for(const Pattern& pattern) {
  const auto context = static_cast<std::uint64_t>(pattern.context);
  const auto tag = static_cast<std::uint32_t>(pattern.tag);
  const std::uint64_t id = context / 2;
  const std::string communicator =
      CommunicatorId{id} == world_id ? "MPI_COMM_WORLD"
      : CommunicatorId{id} == self_id
          ? "MPI_COMM_SELF"
          : fmt::format("communicator {}.{}", id >> count_bits, id % (1ULL << count_bits));
  if (context % 2 == 1)
    return fmt::format("its part of collective {} on {}", tag + 1, communicator);
  if (static_cast<std::uint32_t>(pattern.ignore) != 0) return "any tag on " + communicator;
  return fmt::format("tag {} on {}", tag, communicator);
}

void create_predefined_communicators(Rank rank, Rank size) {
  std::vector<Rank> everyone(size);
  std::iota(everyone.begin(), everyone.end(), 0);
  world = new Communicator{world_id, std::move(everyone), rank};
  world->handle = MPI_COMM_WORLD;
  self = new Communicator{self_id, {rank}, 0};
  self->handle = MPI_COMM_SELF;
}

void free_predefined_communicators() {
  const Guard guard;
  std::exchange(self, nullptr)->release(guard);
  std::exchange(world, nullptr)->release(guard);
}

TAGWIRE_MPI(MPI_Comm_rank)(MPI_Comm comm, int* rank) {
  Call call{__func__};
  if (call.enter(comm) && call.check_pointer(rank, "rank")) *rank = call.communicator().rank();
  return call.error();
}

TAGWIRE_MPI(MPI_Comm_size)(MPI_Comm comm, int* size) {
  Call call{__func__};
  if (call.enter(comm) && call.check_pointer(size, "size")) *size = call.communicator().size();
  return call.error();
}

TAGWIRE_MPI(MPI_Comm_dup)(MPI_Comm comm, MPI_Comm* newcomm) {
  Call call{__func__};
  if (!call.enter(comm) || !call.check_pointer(newcomm, "newcomm")) return call.error();
  Communicator& parent = call.communicator();
  CommunicatorId id = new_id();
  if (!call.check(bcast(parent, std::as_writable_bytes(std::span{&id, 1}), 0))) return call.error();
  *newcomm = derive(parent, id, parent.members(), parent.rank());
  return MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_Comm_split)(MPI_Comm comm, int color, int key, MPI_Comm* newcomm) {
  Call call{__func__};
  if (!call.enter(comm) || !call.check_pointer(newcomm, "newcomm")) return call.error();
  if (color < 0 && color != MPI_UNDEFINED) {
    return call.fail(MPI_ERR_ARG, "color {} is negative and not MPI_UNDEFINED", color);
  }
  Communicator& parent = call.communicator();
  const Choice mine{color, key, new_id()};
  std::vector<Choice> choices(parent.size());
  *newcomm = MPI_COMM_NULL;
  if (!call.check(allgather(parent, bytes_of(mine), std::as_writable_bytes(std::span{choices}))) ||
      color == MPI_UNDEFINED) {
    return call.error();
  }

  std::vector<int> ranks;  // In the parent, and then in the queue.
  for (int rank = 0; rank < parent.size(); ++rank) {
    if (choices[rank].color == color) ranks.push_back(rank);
  }
  std::stable_sort(ranks.begin(), ranks.end(),
                   [&](int one, int other) { return choices[one].key < choices[other].key; });
  const CommunicatorId id = choices[ranks.front()].id;
  const auto position = std::find(ranks.begin(), ranks.end(), parent.rank()) - ranks.begin();
  for (int& rank : ranks) rank = parent.queue_rank(rank);
  *newcomm = derive(parent, id, std::move(ranks), static_cast<int>(position));
  return MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_Comm_free)(MPI_Comm* comm) {
  Call call{__func__};
  if (!call.check_pointer(comm, "comm") || !call.enter(*comm)) return call.error();
  if (*comm == MPI_COMM_WORLD || *comm == MPI_COMM_SELF) {
    return call.fail(MPI_ERR_COMM, "MPI_COMM_WORLD and MPI_COMM_SELF cannot be freed");
  }
  const Guard guard;
  communicators.remove(guard, std::exchange(*comm, MPI_COMM_NULL));
  call.communicator().release(guard);
  return MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_Comm_compare)(MPI_Comm comm1, MPI_Comm comm2, int* result) {
  Call call{__func__};
  if (!call.enter(comm1)) return call.error();
  const Communicator& first = call.communicator();
  if (!call.enter(comm2) || !call.check_pointer(result, "result")) return call.error();
  *result = compare(first, call.communicator());
  return MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_Comm_get_attr)(MPI_Comm comm, int keyval, void* attribute_val, int* flag) {
  Call call{__func__};
  if (!call.enter(comm) || !call.check_pointer(attribute_val, "attribute_val") ||
      !call.check_pointer(flag, "flag")) {
    return call.error();
  }
  int* value = predefined_attribute(keyval);
  if (value == nullptr) return call.fail(MPI_ERR_KEYVAL, "{} is no attribute key", keyval);
  *static_cast<int**>(attribute_val) = value;
  *flag = 1;
  return MPI_SUCCESS;
}

}  // namespace tagwire::mpi
