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

/// A rank's color among those of its node, and the type of resource that the color stands for.
struct Share {
  int color = MPI_UNDEFINED;
  std::size_t type = machine;
};

/// The instance that holds this rank and the most others of `node`, but not all.
Share largest_strict_share(Call& call, Communicator& node) {
  const ResourceInstances mine = own_resources(call);
  std::vector<ResourceInstances> all(node.size());
  if (!call.check(allgather(node, bytes_of(mine), std::as_writable_bytes(std::span{all}))))
    return {};
  Share best;
  std::ptrdiff_t most = 0;
  // The machine is left out, since it would set apart only ranks that have failed to find theirs.
  for (std::size_t type = machine + 1; type < mine.size(); ++type) {
    const std::ptrdiff_t sharers = std::ranges::count_if(
        all, [&](const ResourceInstances& it) { return it[type] == mine[type]; });
    if (mine[type] < 0 || sharers <= most || sharers == node.size()) continue;
    most = sharers;
    best = {static_cast<int>(mine[type] * mine.size() + type), type};
  }
  return best;
}

/// By `type`, or without one by the largest parts that divide the communicator; `type` then tells
/// which. Nodes come first, since ranks that gave MPI_UNDEFINED join only one split.
Communicator* split_by_hardware(Call& call, std::optional<std::size_t>& type, int key,
                                MPI_Comm* newcomm) {
  Communicator& parent = call.communicator();
  Communicator* node = split(call, node_of(world->rank()), key, newcomm);
  if (node == nullptr) return nullptr;
  if (!type && node->joint().size() < parent.joint().size()) type = machine;
  if (type == machine) return node;

  Share share;
  if (!type) {
    share = largest_strict_share(call, node->joint());
  } else if (const int instance = own_resources(call)[*type]; instance >= 0) {
    share = {instance, *type};
  }
  type = share.type;
  MPI_Comm node_handle = *newcomm;
  call.set_communicator(node);
  Communicator* child = split(call, share.color, key, newcomm);
  call.set_communicator(&parent);
  PMPI_Comm_free(&node_handle);
  return child;
}

int color_of_process_set(std::string_view name) {
  if (equal_but_for_case(name, "mpi://WORLD")) return 0;
  return equal_but_for_case(name, "mpi://SELF") ? 1 + world->rank() : MPI_UNDEFINED;
}

Communicator* split_guided(Call& call, const std::string* resource, const std::string* process_set,
                           int key, MPI_Comm* newcomm) {
  int color = MPI_UNDEFINED;
  if (resource != nullptr && process_set != nullptr) {
    call.fail(MPI_ERR_INFO, "info has both {} and mpi_pset_name", resource_type_key);
  } else if (process_set != nullptr) {
    color = color_of_process_set(*process_set);
  } else if (auto type = resource != nullptr ? resource_type_named(*resource) : std::nullopt) {
    Communicator* child = split_by_hardware(call, type, key, newcomm);
    if (child != nullptr) child->hints.set(resource_type_key, *resource);
    return child;
  }
  return split(call, color, key, newcomm);
}

Communicator* split_unguided(Call& call, MPI_Info info, int key, MPI_Comm* newcomm) {
  std::optional<std::size_t> type;
  Communicator* child = split_by_hardware(call, type, key, newcomm);
  if (child == nullptr) return nullptr;
  const std::string uri = uri_of(*type);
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
  if (!call.enter(comm) || !check_hints(call, info, hints)) return call.error();
  const std::string* resource = hints.find(resource_type_key);
  Communicator* child = nullptr;
  switch (split_type) {
    case MPI_UNDEFINED: split(call, MPI_UNDEFINED, key, newcomm); break;
    case MPI_COMM_TYPE_SHARED: child = split(call, node_of(world->rank()), key, newcomm); break;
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
