// Cartesian topologies.
#include "lib/mpi/communicators/comm_creation.hpp"
#include "lib/mpi/communicators/topology.hpp"

namespace tagwire::mpi {
namespace {

using List = std::vector<int>;

List coordinates_of(const Topology& grid, int rank) {
  List coordinates(grid.dims.size());
  for (std::size_t i = coordinates.size(); i-- > 0; rank /= grid.dims[i])
    coordinates[i] = rank % grid.dims[i];
  return coordinates;
}

/// MPI_PROC_NULL if it is off the grid.
template <class Coordinates>
int rank_at(const Topology& grid, const Coordinates& coordinates) {
  std::int64_t rank = 0;
  for (std::size_t i = 0; i < grid.dims.size(); ++i) {
    const std::int64_t wrapped =
        (std::int64_t{coordinates[i]} % grid.dims[i] + grid.dims[i]) % grid.dims[i];
    if (wrapped != coordinates[i] && grid.periods[i] == 0) return MPI_PROC_NULL;
    rank = rank * grid.dims[i] + wrapped;
  }
  return static_cast<int>(rank);
}

int shifted(const Topology& grid, int rank, std::size_t direction, std::int64_t distance) {
  const List own = coordinates_of(grid, rank);
  std::vector<std::int64_t> coordinates(own.begin(), own.end());
  coordinates[direction] += distance;
  return rank_at(grid, coordinates);
}

/// A dimension of a grid, or several that follow each other.
struct Axis {
  int length;
  int stride;
};

void add_subgrid(Ranks::Builder& ranks, int corner, std::span<const Axis> axes) {
  if (axes.empty()) return ranks.add(corner);
  const auto [length, stride] = axes.front();
  if (axes.size() == 1) return ranks.add(Ranks::Range{corner, length, stride});
  for (int i = 0; i < length; ++i) add_subgrid(ranks, corner + i * stride, axes.subspan(1));
}

Ranks subgrid(int corner, std::span<const Axis> axes) {
  Ranks::Builder ranks;
  add_subgrid(ranks, corner, axes);
  return ranks.finish();
}

void attach(Communicator* comm, Topology grid) {
  if (comm == nullptr) return;
  for (std::size_t direction = 0; direction < grid.dims.size(); ++direction) {
    for (const int distance : {-1, 1})
      grid.sources.push_back(shifted(grid, comm->rank(), direction, distance));
  }
  grid.destinations = grid.sources;
  comm->topology = std::make_shared<Topology>(std::move(grid));
}

/// Gives the number of ranks in the grid, or 0 after raising an error.
int check_grid(Call& call, MPI_Comm comm, int ndims, const int* dims, const int* periods) {
  if (!call.enter_intra(comm) ||
      (ndims < 0 && !call.reject(MPI_ERR_DIMS, "ndims {} is negative", ndims)) ||
      !call.check_array(dims, ndims, "dims") || !call.check_array(periods, ndims, "periods")) {
    return 0;
  }
  int size = 1;
  for (const int length : std::span{dims, static_cast<std::size_t>(ndims)}) {
    if (length < 1 || length > call.communicator().size() / size) {
      call.fail(length < 1 ? MPI_ERR_DIMS : MPI_ERR_ARG,
                "dims do not make a grid within the communicator's {} ranks",
                call.communicator().size());
      return 0;
    }
    size *= length;
  }
  return size;
}

/// Fills `factors`, in falling order and each as small as it can be. False if none may be that
/// large.
bool factorize(int number, int largest, const List& divisors, std::span<int> factors) {
  if (number == 1 || factors.empty()) {
    std::ranges::fill(factors, 1);
    return number == 1;
  }
  return std::ranges::any_of(divisors, [&](int factor) {
    factors.front() = factor;
    return factor <= largest && number % factor == 0 &&
           factorize(number / factor, factor, divisors, factors.subspan(1));
  });
}

}  // namespace

TAGWIRE_MPI(MPI_Dims_create)(int nnodes, int ndims, int* dims) {
  Call call{__func__};
  if (ndims < 0 || nnodes < 1)
    return call.fail(MPI_ERR_DIMS, "there is no grid of {} ranks in {} dimensions", nnodes, ndims);
  if (!call.check_array(dims, ndims, "dims")) return call.error();
  const std::span all{dims, static_cast<std::size_t>(ndims)};
  int left = nnodes;
  for (const int length : all) {
    if (length < 0 || (length > 0 && left % length != 0))
      return call.fail(MPI_ERR_DIMS, "dims do not divide {}", nnodes);
    left /= std::max(length, 1);
  }
  List divisors{left};
  for (int divisor = 2; divisor <= left / divisor; ++divisor) {
    if (left % divisor == 0) divisors.insert(divisors.end(), {divisor, left / divisor});
  }
  std::ranges::sort(divisors);
  List factors(std::ranges::count(all, 0));
  if (!factorize(left, left, divisors, factors))
    return call.fail(MPI_ERR_DIMS, "dims do not multiply to {}", nnodes);
  auto next = factors.begin();
  for (int& length : all) length = length != 0 ? length : *next++;
  return MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_Cart_create)
(MPI_Comm comm, int ndims, const int* dims, const int* periods, int /*reorder*/,
 MPI_Comm* newcomm) {
  Call call{__func__};
  const int size = check_grid(call, comm, ndims, dims, periods);
  if (size == 0) return call.error();
  Topology grid{
      .kind = MPI_CART, .dims = {dims, dims + ndims}, .periods = {periods, periods + ndims}};
  for (int& period : grid.periods) period = period != 0 ? 1 : 0;
  attach(create_among(call, Ranks::range(0, size), newcomm), std::move(grid));
  return call.error();
}

TAGWIRE_MPI(MPI_Cart_map)
(MPI_Comm comm, int ndims, const int* dims, const int* periods, int* newrank) {
  Call call{__func__};
  const int size = check_grid(call, comm, ndims, dims, periods);
  return size != 0 ? call.give(newrank, place_among(call, size), "newrank") : call.error();
}

TAGWIRE_MPI(MPI_Cart_sub)(MPI_Comm comm, const int* remain_dims, MPI_Comm* newcomm) {
  Call call{__func__};
  const Topology* grid = enter_topology(call, comm, MPI_CART);
  if (grid == nullptr ||
      !call.check_array(remain_dims, static_cast<int>(grid->dims.size()), "remain_dims"))
    return call.error();
  Topology part{MPI_CART};
  List corner = coordinates_of(*grid, call.communicator().rank());
  std::vector<Axis> axes;
  int stride = call.communicator().size();
  for (std::size_t i = 0; i < corner.size(); ++i) {
    stride /= grid->dims[i];
    if (remain_dims[i] == 0) continue;
    corner[i] = 0;
    if (!axes.empty() && axes.back().stride == grid->dims[i] * stride) {
      axes.back() = {axes.back().length * grid->dims[i], stride};
    } else if (grid->dims[i] > 1) {
      axes.push_back({grid->dims[i], stride});
    }
    part.dims.push_back(grid->dims[i]);
    part.periods.push_back(grid->periods[i]);
  }
  attach(create_among(call, subgrid(rank_at(*grid, corner), axes), newcomm), std::move(part));
  return call.error();
}

TAGWIRE_MPI(MPI_Cartdim_get)(MPI_Comm comm, int* ndims) {
  Call call{__func__};
  const Topology* grid = enter_topology(call, comm, MPI_CART);
  return grid != nullptr ? call.give(ndims, static_cast<int>(grid->dims.size()), "ndims")
                         : call.error();
}

TAGWIRE_MPI(MPI_Cart_get)(MPI_Comm comm, int maxdims, int* dims, int* periods, int* coords) {
  Call call{__func__};
  const Topology* grid = enter_topology(call, comm, MPI_CART);
  if (grid != nullptr && give_list(call, grid->dims, dims, maxdims, "dims") &&
      give_list(call, grid->periods, periods, maxdims, "periods")) {
    give_list(call, coordinates_of(*grid, call.communicator().rank()), coords, maxdims, "coords");
  }
  return call.error();
}

TAGWIRE_MPI(MPI_Cart_coords)(MPI_Comm comm, int rank, int maxdims, int* coords) {
  Call call{__func__};
  const Topology* grid = enter_topology(call, comm, MPI_CART);
  if (grid != nullptr && call.check_rank(rank, "the"))
    give_list(call, coordinates_of(*grid, rank), coords, maxdims, "coords");
  return call.error();
}

TAGWIRE_MPI(MPI_Cart_rank)(MPI_Comm comm, const int* coords, int* rank) {
  Call call{__func__};
  const Topology* grid = enter_topology(call, comm, MPI_CART);
  if (grid == nullptr || !call.check_array(coords, static_cast<int>(grid->dims.size()), "coords"))
    return call.error();
  const int found = rank_at(*grid, coords);
  return found != MPI_PROC_NULL ? call.give(rank, found, "rank")
                                : call.fail(MPI_ERR_ARG, "coords are off the grid");
}

TAGWIRE_MPI(MPI_Cart_shift)
(MPI_Comm comm, int direction, int disp, int* rank_source, int* rank_dest) {
  Call call{__func__};
  const Topology* grid = enter_topology(call, comm, MPI_CART);
  if (grid == nullptr || !call.check_pointer(rank_source, "rank_source")) return call.error();
  if (direction < 0 || direction >= std::ssize(grid->dims))
    return call.fail(MPI_ERR_ARG, "the grid has no direction {}", direction);
  *rank_source = shifted(*grid, call.communicator().rank(), direction, -std::int64_t{disp});
  return call.give(rank_dest, shifted(*grid, call.communicator().rank(), direction, disp),
                   "rank_dest");
}

}  // namespace tagwire::mpi
