// The hardware that a rank is bound within, and communicators of the ranks that share a resource.
#include <strings.h>

#include <algorithm>
#include <optional>

#include "lib/mpi/collectives/collectives.hpp"
#include "lib/mpi/communicators/comm_creation.hpp"
#include "lib/topology/resources.hpp"

namespace tagwire::mpi {
namespace {

constexpr const char* resource_type_key = "mpi_hw_resource_type";
constexpr std::string_view provider = "hwloc://";
constexpr std::size_t machine = 0;
static_assert(resource_types[machine] == "Machine");

std::string uri_of(std::size_t type) { return fmt::format("{}{}", provider, resource_types[type]); }

bool equal_but_for_case(std::string_view one, std::string_view other) {
  return one.size() == other.size() && strncasecmp(one.data(), other.data(), one.size()) == 0;
}

/// Its place in `resource_types`. Programs for MPI 4.0 leave out the provider.
std::optional<std::size_t> resource_type_named(std::string_view name) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> synonyms{{
      {"mpi_shared_memory", "Machine"},
      {"socket", "Package"},
      {"numa", "NUMANode"},
      {"L1dCache", "L1Cache"},
      {"hwthread", "PU"},
  }};
  if (equal_but_for_case(name.substr(0, provider.size()), provider))
    name.remove_prefix(provider.size());
  for (const auto& [synonym, meaning] : synonyms) {
    if (equal_but_for_case(name, synonym)) name = meaning;
  }
  for (std::size_t type = 0; type < resource_types.size(); ++type) {
    if (equal_but_for_case(name, resource_types[type])) return type;
  }
  return std::nullopt;
}

/// Has none after raising an error. The rank then still takes part, so that no other waits for it.
ResourceInstances own_resources(Call& call) {
  ResourceInstances instances{};
  try {
    detail::find_resources(instances);
  } catch (const Error& error) {
    instances.fill(no_instances);
    call.fail(MPI_ERR_OTHER, "{}", error.what());
  }
  return instances;
}

/// What the ranks tell each other in MPI_Comm_split_type, whatever the split_type, which a rank
/// that gives MPI_UNDEFINED does not know. Both are empty after an error.
struct Members {
  std::vector<SplitChoice> choices;
  std::vector<ResourceInstances> neighbours;  ///< Of the ranks on this node.
};

Members gather_members(Call& call, int color, int key, const ResourceInstances& resources = {}) {
  Communicator& all = call.communicator().joint();
  const SplitChoice mine{color, key, ContextId::offer()};
  Members members{std::vector<SplitChoice>(all.size()),
                  std::vector<ResourceInstances>(all.layout().local.size())};
  Status status =
      allgather(all, bytes_of(mine), std::as_writable_bytes(std::span{members.choices}));
  status = allgather_on_node(all, bytes_of(resources),
                             std::as_writable_bytes(std::span{members.neighbours}), status);
  if (!call.check(status)) members = {};
  return members;
}

/// Makes a communicator of the members that have this rank's color, less those on its node whose
/// resources do not satisfy `belongs`.
template <class Belongs>
Communicator* derive_among(Call& call, Members& members, MPI_Comm* newcomm,
                           const Belongs& belongs) {
  if (members.choices.empty()) return nullptr;
  for (int place = 0; const int rank : call.communicator().joint().layout().local) {
    if (!belongs(members.neighbours[place++])) members.choices[rank].color = MPI_UNDEFINED;
  }
  return derive_part(call.communicator(), members.choices, newcomm);
}

bool any_resources(const ResourceInstances& /*resources*/) { return true; }

int own_node(const Call& call) { return call.communicator().joint().layout().own; }

Communicator* split_by_color(Call& call, int color, int key, MPI_Comm* newcomm) {
  Members members = gather_members(call, color, key);
  return derive_among(call, members, newcomm, any_resources);
}

Communicator* split_by_resource(Call& call, std::size_t type, int key, MPI_Comm* newcomm) {
  if (type == machine) return split_by_color(call, own_node(call), key, newcomm);
  const ResourceInstances mine = own_resources(call);
  Members members = gather_members(call, own_node(call), key, mine);
  return derive_among(call, members, newcomm, [&](const ResourceInstances& it) {
    return mine[type] >= 0 && it[type] == mine[type];
  });
}

/// The type of the instance that holds `one` and the most others of `node`, but not all.
std::optional<std::size_t> largest_strict_share(const ResourceInstances& one,
                                                std::span<const ResourceInstances> node) {
  std::optional<std::size_t> best;
  std::ptrdiff_t most = 0;
  // The machine is left out, since it would set apart only ranks that have failed to find theirs.
  for (std::size_t type = machine + 1; type < one.size(); ++type) {
    const std::ptrdiff_t sharers = std::ranges::count_if(
        node, [&](const ResourceInstances& it) { return it[type] == one[type]; });
    if (one[type] < 0 || sharers <= most || sharers == std::ssize(node)) continue;
    most = sharers;
    best = type;
  }
  return best;
}

/// By the largest parts that divide the communicator, whose type it stores in `type`.
Communicator* split_by_largest_parts(Call& call, std::size_t& type, int key, MPI_Comm* newcomm) {
  const int node = own_node(call);
  const ResourceInstances mine = own_resources(call);
  Members members = gather_members(call, node, key, mine);
  const auto on_node = [&](const SplitChoice& it) { return it.color == node; };
  type = machine;
  if (!std::ranges::all_of(members.choices, on_node))
    return derive_among(call, members, newcomm, any_resources);

  const std::optional<std::size_t> share = largest_strict_share(mine, members.neighbours);
  if (!share) return nullptr;
  type = *share;
  return derive_among(call, members, newcomm, [&](const ResourceInstances& it) {
    return it[type] == mine[type] && largest_strict_share(it, members.neighbours) == type;
  });
}

int color_of_process_set(const Communicator& all, std::string_view name) {
  if (equal_but_for_case(name, "mpi://SELF")) return all.size() + all.rank();
  if (!equal_but_for_case(name, "mpi://WORLD")) return MPI_UNDEFINED;
  int first_of_this_job = 0;
  while (is_stranger(all.queue_rank(first_of_this_job))) ++first_of_this_job;
  return first_of_this_job;
}

Communicator* split_guided(Call& call, const std::string* resource, const std::string* process_set,
                           int key, MPI_Comm* newcomm) {
  int color = MPI_UNDEFINED;
  if (resource != nullptr && process_set != nullptr) {
    call.fail(MPI_ERR_INFO, "info has both {} and mpi_pset_name", resource_type_key);
  } else if (process_set != nullptr) {
    color = color_of_process_set(call.communicator().joint(), *process_set);
  } else if (auto type = resource != nullptr ? resource_type_named(*resource) : std::nullopt) {
    Communicator* child = split_by_resource(call, *type, key, newcomm);
    if (child != nullptr) child->hints.set(resource_type_key, *resource);
    return child;
  }
  return split_by_color(call, color, key, newcomm);
}

Communicator* split_unguided(Call& call, MPI_Info info, int key, MPI_Comm* newcomm) {
  std::size_t type = machine;
  Communicator* child = split_by_largest_parts(call, type, key, newcomm);
  if (child == nullptr) return nullptr;
  const std::string uri = uri_of(type);
  child->hints.set(resource_type_key, uri);
  if (info != MPI_INFO_NULL && info != MPI_INFO_ENV)
    PMPI_Info_set(info, resource_type_key, uri.c_str());
  return child;
}

}  // namespace

TAGWIRE_MPI(MPI_Get_hw_resource_info)(MPI_Info* hw_info) {
  Call call{__func__};
  const ResourceInstances instances = own_resources(call);
  if (call.error() != MPI_SUCCESS) return call.error();
  Info info;
  for (std::size_t type = 0; type < instances.size(); ++type) {
    if (instances[type] != no_instances)
      info.set(uri_of(type), instances[type] == several_instances ? "false" : "true");
  }
  return give_info(call, std::move(info), hw_info);
}

TAGWIRE_MPI(MPI_Comm_split_type)
(MPI_Comm comm, int split_type, int key, MPI_Info info, MPI_Comm* newcomm) {
  Call call{__func__};
  Info hints;
  if (!call.enter(comm) || !check_hints(call, info, hints) ||
      !call.check_pointer(newcomm, "newcomm"))
    return call.error();
  *newcomm = MPI_COMM_NULL;
  const std::string* resource = hints.find(resource_type_key);
  Communicator* child = nullptr;
  switch (split_type) {
    case MPI_UNDEFINED: split_by_color(call, MPI_UNDEFINED, key, newcomm); break;
    case MPI_COMM_TYPE_SHARED: child = split_by_resource(call, machine, key, newcomm); break;
    case MPI_COMM_TYPE_HW_UNGUIDED: child = split_unguided(call, info, key, newcomm); break;
    case MPI_COMM_TYPE_HW_GUIDED:
      child = split_guided(call, resource, nullptr, key, newcomm);
      break;
    case MPI_COMM_TYPE_RESOURCE_GUIDED:
      child = split_guided(call, resource, hints.find("mpi_pset_name"), key, newcomm);
      break;
    default: return call.fail(MPI_ERR_ARG, "{} is no split_type", split_type);
  }
  if (child != nullptr) adopt_hints(*child, hints);
  return call.error();
}

}  // namespace tagwire::mpi
