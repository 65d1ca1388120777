// Graph topologies, whole and distributed.
#include <numeric>

#include "lib/mpi/collectives/algorithms.hpp"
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
  if (Communicator* comm = split(call, 0, 0, newcomm, Groups::kept, earlier))
    comm->topology = std::make_shared<Topology>(std::move(graph));
  return call.error();
}

/// Sends `mail[i]` to rank i, and gives all that comes. After a failure that is nothing.
Status deliver(Communicator& comm, const std::vector<List>& mail, List& received) {
  const auto ints = [](const int* first, std::size_t count) {
    return Elements{first, count, *find_predefined(MPI_INT)};
  };
  List counts;
  std::vector<Elements> outgoing;
  for (const List& letter : mail) {
    counts.push_back(static_cast<int>(letter.size()));
    outgoing.push_back(ints(letter.data(), letter.size()));
  }
  List coming(mail.size());
  Status status = run_blocking(comm, [&](Schedule& it) {
    plan_alltoall(it, Parts::repeating(ints(counts.data(), 1)),
                  Parts::repeating(ints(coming.data(), 1)));
  });
  if (!status.ok()) std::ranges::fill(coming, 0);
  received.resize(std::accumulate(coming.begin(), coming.end(), std::size_t{0}));
  std::vector<Elements> incoming;
  for (const int* next = received.data(); const int count : coming) {
    incoming.push_back(ints(std::exchange(next, next + count), count));
  }
  status = run_blocking(
      comm,
      [&](Schedule& it) { plan_alltoallv(it, Parts::listed(outgoing), Parts::listed(incoming)); },
      status);
  if (!status.ok()) received.clear();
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
  Communicator* child = split(call, std::min(place_among(call, nnodes), 0), 0, newcomm);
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
  // Each end of an edge gets whether it leads out, the other end, and the weight.
  std::vector<List> mail(call.communicator().size());
  for (int i = 0, edge = 0; i < n; ++i) {
    for (const int end = edge + degrees[i]; edge < end; ++edge) {
      mail[from[i]].insert(mail[from[i]].end(), {1, to[edge], costs[edge]});
      mail[to[edge]].insert(mail[to[edge]].end(), {0, from[i], costs[edge]});
    }
  }
  List ends;
  const Status delivered = deliver(call.communicator(), mail, ends);
  Topology graph{.kind = MPI_DIST_GRAPH, .weighted = weights != MPI_UNWEIGHTED};
  for (std::size_t i = 0; i < ends.size(); i += 3) {
    (ends[i] != 0 ? graph.destinations : graph.sources).push_back(ends[i + 1]);
    (ends[i] != 0 ? graph.destination_weights : graph.source_weights).push_back(ends[i + 2]);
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
