#include "lib/mpi/bindings/fortran/arguments.hpp"

#include <cstring>
#include <string_view>

namespace tagwire::mpi::fortran {
namespace {

struct Degrees {
  int in = 0;
  int out = 0;
};

Degrees degrees_of(MPI_Comm comm) {
  Degrees degrees;
  int topology = MPI_UNDEFINED;
  int number = 0;
  PMPI_Topo_test(comm, &topology);
  if (topology == MPI_CART) {
    PMPI_Cartdim_get(comm, &number);
    degrees = {2 * number, 2 * number};
  } else if (topology == MPI_GRAPH) {
    PMPI_Comm_rank(comm, &number);
    PMPI_Graph_neighbors_count(comm, number, &degrees.in);
    degrees.out = degrees.in;
  } else if (topology == MPI_DIST_GRAPH) {
    PMPI_Dist_graph_neighbors_count(comm, &degrees.in, &degrees.out, &number);
  }
  return degrees;
}

}  // namespace

int peers_of(MPI_Comm comm) {
  int inter = 0;
  int size = 0;
  if (PMPI_Comm_test_inter(comm, &inter) == MPI_SUCCESS)
    (inter != 0 ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &size);
  return size;
}

int indegree_of(MPI_Comm comm) { return degrees_of(comm).in; }
int outdegree_of(MPI_Comm comm) { return degrees_of(comm).out; }

StringIn::StringIn(const char* text, std::size_t length, bool stripped) {
  std::string_view rest{text, length};
  while (rest.ends_with(' ')) rest.remove_suffix(1);
  while (stripped && rest.starts_with(' ')) rest.remove_prefix(1);
  text_ = rest;
}

// What has no null character has not been written.
StringOut::StringOut(char* text, std::size_t length) : text_(text), length_(length) {
  given_.fill(' ');
}

StringOut::~StringOut() {
  const std::size_t size = strnlen(given_.data(), given_.size());
  if (size == given_.size()) return;
  std::fill(std::copy_n(given_.data(), std::min(size, length_), text_), text_ + length_, ' ');
}

MPI_Aint from_attribute(void* value, int keyval) {
  if (keyval == MPI_WIN_SIZE || tagwire_mpi_is_box(value)) return *static_cast<MPI_Aint*>(value);
  const bool is_predefined = keyval >= MPI_TAG_UB && keyval <= MPI_WIN_MODEL;
  return is_predefined && keyval != MPI_WIN_BASE ? *static_cast<int*>(value)
                                                 : reinterpret_cast<MPI_Aint>(value);
}

}  // namespace tagwire::mpi::fortran
