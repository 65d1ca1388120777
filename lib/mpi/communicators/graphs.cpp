// Graph topologies, whole and distributed.
#include <numeric>

#include "lib/mpi/collectives/schedule.hpp"
#include "lib/mpi/communicators/comm_creation.hpp"
#include "lib/mpi/communicators/topology.hpp"

namespace tagwire::mpi {
namespace {

using List = std::vector<int>;

bool take_ranks(Call& call, const int* ranks, int count, const char* role, List& list,
                bool may_be_null = false) {
  if (!call.check_array(ranks, count, role)) return false;
  list.assign(ranks, ranks + count);
  return std::ranges::all_of(list, [&](int rank) {
    return (may_be_null && rank == MPI_PROC_NULL) || call.check_rank(rank, role);
  });
}

/// Without weights, each edge gets 1.
bool take_weights(Call& call, const int* weights, int count, List& list) {
  list.assign(count, 1);
  if (weights == MPI_UNWEIGHTED || count == 0) return true;
  if (weights == nullptr || weights == MPI_WEIGHTS_EMPTY)
    return call.reject(MPI_ERR_ARG, "there are edges but no weights");
  list.assign(weights, weights + count);
  return std::ranges::min(list) >= 0 || call.reject(MPI_ERR_ARG, "a weight is negative");
}

std::span<const int> neighbours_in(const Topology& graph, int rank) {
  return std::span{graph.edges}
      .first(graph.index[rank])
      .subspan(rank > 0 ? graph.index[rank - 1] : 0);
}

bool check_size(Call& call, int nnodes) {
  return (nnodes >= 0 && nnodes <= call.communicator().size()) ||
         call.reject(MPI_ERR_ARG, "nnodes {} is not from 0 to the communicator's size", nnodes);
}

const Topology* enter_graph(Call& call, MPI_Comm comm, int rank) {
  const Topology* graph = enter_topology(call, comm, MPI_GRAPH);
  return graph != nullptr && call.check_rank(rank, "the") ? graph : nullptr;
}

int finish(Call& call, Topology graph, MPI_Comm* newcomm, const Status& earlier = {}) {
  const Ranks all = Ranks::range(0, call.communicator().size());
  if (Communicator* comm = create_among(call, all, newcomm, earlier))
    comm->topology = std::make_shared<Topology>(std::move(graph));
  return call.error();
}

/// What a rank is told of one of its edges.
struct EdgeEnd {
  int owner;
  int teller;
  int leads_out;
  int other_end;
  int weight;
};

/// Brings each end to its owner, in a round for each bit of the distance. After a failure there
/// are none.
Status deliver(Communicator& comm, std::vector<EdgeEnd>& ends) {
  Status status;
  for (int distance = 1; distance < comm.size(); distance *= 2) {
    const auto pass_on = [&](Bytes outgoing, MutableBytes incoming) {
      const auto plan = [&](Schedule& it) {
        it.send(it.neighbour(distance), Elements::of_bytes(outgoing.data(), outgoing.size()));
        it.recv(it.neighbour(-distance), Elements::of_bytes(incoming.data(), incoming.size()));
      };
      status = run_blocking(comm, plan, status);
    };
    const auto leave = std::stable_partition(ends.begin(), ends.end(), [&](const EdgeEnd& end) {
      return ((end.owner - comm.rank() + comm.size()) % comm.size() & distance) == 0;
    });
    const std::span<const EdgeEnd> leaving{leave, ends.end()};
    std::size_t count = 0;
    pass_on(bytes_of(leaving.size()), std::as_writable_bytes(std::span{&count, 1}));
    std::vector<EdgeEnd> coming(status.ok() ? count : 0);
    pass_on(std::as_bytes(leaving), std::as_writable_bytes(std::span{coming}));
    ends.erase(leave, ends.end());
    ends.insert(ends.end(), coming.begin(), coming.end());
    if (!status.ok()) ends.clear();
  }
  std::ranges::stable_sort(ends, {}, &EdgeEnd::teller);
  return status;
}

}  // namespace

TAGWIRE_MPI(MPI_Topo_test)(MPI_Comm comm, int* status) {
  Call call{__func__};
  if (!call.enter(comm)) return call.error();
  const auto& topology = call.communicator().topology;
  return call.give(status, topology ? topology->kind : MPI_UNDEFINED, "status");
}

TAGWIRE_MPI(MPI_Graph_create)
(MPI_Comm comm, int nnodes, const int* index, const int* edges, int /*reorder*/,
 MPI_Comm* newcomm) {
  Call call{__func__};
  if (!call.enter_intra(comm) || !check_size(call, nnodes) ||
      !call.check_array(index, nnodes, "index"))
    return call.error();
  Topology graph{.kind = MPI_GRAPH, .index = {index, index + nnodes}};
  if (!take_ranks(call, edges, nnodes > 0 ? graph.index.back() : 0, "edges", graph.edges))
    return call.error();
  if (!std::ranges::is_sorted(graph.index) || (nnodes > 0 && graph.index.front() < 0) ||
      std::ranges::any_of(graph.edges, [&](int rank) { return rank >= nnodes; })) {
    return call.fail(MPI_ERR_ARG, "index and edges are not those of a graph of {} nodes", nnodes);
  }
  Communicator* child = create_among(call, Ranks::range(0, nnodes), newcomm);
  if (child == nullptr) return call.error();
  const auto own = neighbours_in(graph, child->rank());
  graph.sources = graph.destinations = {own.begin(), own.end()};
  child->topology = std::make_shared<Topology>(std::move(graph));
  return MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_Graph_map)
(MPI_Comm comm, int nnodes, const int* /*index*/, const int* /*edges*/, int* newrank) {
  Call call{__func__};
  return call.enter_intra(comm) && check_size(call, nnodes)
             ? call.give(newrank, place_among(call, nnodes), "newrank")
             : call.error();
}

TAGWIRE_MPI(MPI_Graphdims_get)(MPI_Comm comm, int* nnodes, int* nedges) {
  Call call{__func__};
  const Topology* graph = enter_topology(call, comm, MPI_GRAPH);
  if (graph == nullptr || !call.check_pointer(nnodes, "nnodes")) return call.error();
  *nnodes = static_cast<int>(graph->index.size());
  return call.give(nedges, static_cast<int>(graph->edges.size()), "nedges");
}

TAGWIRE_MPI(MPI_Graph_get)(MPI_Comm comm, int maxindex, int maxedges, int* index, int* edges) {
  Call call{__func__};
  const Topology* graph = enter_topology(call, comm, MPI_GRAPH);
  if (graph != nullptr && give_list(call, graph->index, index, maxindex, "index"))
    give_list(call, graph->edges, edges, maxedges, "edges");
  return call.error();
}

TAGWIRE_MPI(MPI_Graph_neighbors_count)(MPI_Comm comm, int rank, int* nneighbors) {
  Call call{__func__};
  const Topology* graph = enter_graph(call, comm, rank);
  return graph != nullptr
             ? call.give(nneighbors, static_cast<int>(neighbours_in(*graph, rank).size()),
                         "nneighbors")
             : call.error();
}

TAGWIRE_MPI(MPI_Graph_neighbors)(MPI_Comm comm, int rank, int maxneighbors, int* neighbors) {
  Call call{__func__};
  if (const Topology* graph = enter_graph(call, comm, rank))
    give_list(call, neighbours_in(*graph, rank), neighbors, maxneighbors, "neighbors");
  return call.error();
}

TAGWIRE_MPI(MPI_Dist_graph_create_adjacent)
(MPI_Comm comm, int indegree, const int* sources, const int* sourceweights, int outdegree,
 const int* destinations, const int* destweights, MPI_Info /*info*/, int /*reorder*/,
 MPI_Comm* newcomm) {
  Call call{__func__};
  Topology graph{.kind = MPI_DIST_GRAPH,
                 .weighted = sourceweights != MPI_UNWEIGHTED && destweights != MPI_UNWEIGHTED};
  if (!call.enter_intra(comm) ||
      !take_ranks(call, sources, indegree, "source", graph.sources, true) ||
      !take_ranks(call, destinations, outdegree, "destination", graph.destinations, true) ||
      !take_weights(call, sourceweights, indegree, graph.source_weights) ||
      !take_weights(call, destweights, outdegree, graph.destination_weights)) {
    return call.error();
  }
  return finish(call, std::move(graph), newcomm);
}

TAGWIRE_MPI(MPI_Dist_graph_create)
(MPI_Comm comm, int n, const int* sources, const int* degrees, const int* destinations,
 const int* weights, MPI_Info /*info*/, int /*reorder*/, MPI_Comm* newcomm) {
  Call call{__func__};
  List from;
  List to;
  List costs;
  if (!call.enter_intra(comm) || !take_ranks(call, sources, n, "source", from) ||
      !call.check_array(degrees, n, "degrees") ||
      !std::all_of(degrees, degrees + n, [&](int degree) { return call.check_count(degree); }) ||
      !take_ranks(call, destinations, std::accumulate(degrees, degrees + n, 0), "destination",
                  to) ||
      !take_weights(call, weights, static_cast<int>(to.size()), costs)) {
    return call.error();
  }
  const int own = call.communicator().rank();
  std::vector<EdgeEnd> ends;
  for (int i = 0, edge = 0; i < n; ++i) {
    for (const int end = edge + degrees[i]; edge < end; ++edge) {
      ends.push_back({from[i], own, 1, to[edge], costs[edge]});
      ends.push_back({to[edge], own, 0, from[i], costs[edge]});
    }
  }
  const Status delivered = deliver(call.communicator(), ends);
  Topology graph{.kind = MPI_DIST_GRAPH, .weighted = weights != MPI_UNWEIGHTED};
  for (const EdgeEnd& end : ends) {
    (end.leads_out != 0 ? graph.destinations : graph.sources).push_back(end.other_end);
    (end.leads_out != 0 ? graph.destination_weights : graph.source_weights).push_back(end.weight);
  }
  return finish(call, std::move(graph), newcomm, delivered);
}

TAGWIRE_MPI(MPI_Dist_graph_neighbors_count)
(MPI_Comm comm, int* indegree, int* outdegree, int* weighted) {
  Call call{__func__};
  const Topology* graph = enter_topology(call, comm, MPI_DIST_GRAPH);
  if (graph == nullptr || !call.check_pointer(indegree, "indegree") ||
      !call.check_pointer(outdegree, "outdegree"))
    return call.error();
  *indegree = static_cast<int>(graph->sources.size());
  *outdegree = static_cast<int>(graph->destinations.size());
  return call.give(weighted, graph->weighted, "weighted");
}

TAGWIRE_MPI(MPI_Dist_graph_neighbors)
(MPI_Comm comm, int maxindegree, int* sources, int* sourceweights, int maxoutdegree,
 int* destinations, int* destweights) {
  Call call{__func__};
  const Topology* graph = enter_topology(call, comm, MPI_DIST_GRAPH);
  const auto give_weights = [&](const List& list, int* out, int capacity) {
    return !graph->weighted || out == MPI_UNWEIGHTED ||
           give_list(call, list, out, capacity, "an array of weights");
  };
  if (graph != nullptr && give_list(call, graph->sources, sources, maxindegree, "sources") &&
      give_list(call, graph->destinations, destinations, maxoutdegree, "destinations") &&
      give_weights(graph->source_weights, sourceweights, maxindegree)) {
    give_weights(graph->destination_weights, destweights, maxoutdegree);
  }
  return call.error();
}

}  // namespace tagwire::mpi
