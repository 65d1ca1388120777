// Derived datatypes: their bounds, and what they move between ranks.
#include <array>
#include <cstddef>
#include <numeric>

#include "suite.hpp"

namespace comparison {
namespace {

using Ints = std::vector<int>;

Ints counting(std::size_t count, int from) {
  Ints values(count);
  std::iota(values.begin(), values.end(), from);
  return values;
}

/// Sends `count` of a type made of ints round the ring: to plain ints, from them, and to itself.
void try_type(const Ring& ring, const char* name, MPI_Datatype type, int count) {
  MPI_Type_commit(&type);
  int size = 0;
  MPI_Aint lb = 0;
  MPI_Aint extent = 0;
  MPI_Aint true_lb = 0;
  MPI_Aint true_extent = 0;
  MPI_Type_size(type, &size);
  MPI_Type_get_extent(type, &lb, &extent);
  MPI_Type_get_true_extent(type, &true_lb, &true_extent);
  const int ints = count * size / 4;
  const std::size_t room = (true_lb + true_extent + count * extent) / 4;
  const auto pass = [&](const Ints& out, int sent, MPI_Datatype as, Ints& in, int got,
                        MPI_Datatype into) {
    MPI_Status status;
    MPI_Sendrecv(out.data(), sent, as, ring.next, 0, in.data(), got, into, ring.previous, 0,
                 ring.comm, &status);
    int elements = 0;
    MPI_Get_elements(&status, into, &elements);
    EXPECT(count_of(status, into) == got && elements == ints);
  };
  const Ints source = counting(room, ring.rank * 1000);
  Ints flat(ints);
  Ints spread(room, -1);
  Ints direct(room, -1);
  pass(source, count, type, flat, ints, MPI_INT);
  pass(counting(ints, 5), ints, MPI_INT, spread, count, type);
  pass(source, count, type, direct, count, type);

  Ints packed(ints);
  int position = 0;
  MPI_Pack(direct.data(), count, type, packed.data(), ints * 4, &position, ring.comm);
  EXPECT(position == ints * 4 && packed == flat);
  Ints unpacked(room, -1);
  position = 0;
  MPI_Unpack(packed.data(), ints * 4, &position, unpacked.data(), count, type, ring.comm);
  EXPECT(unpacked == direct);
  note(name, count, size, lb, extent, true_lb, true_extent, digest(flat), digest(spread),
       digest(direct));
  MPI_Type_free(&type);
}

void constructors(const Ring& ring, int count) {
  const auto with = [&](const char* name, auto construct, auto... arguments) {
    MPI_Datatype type = MPI_DATATYPE_NULL;
    construct(arguments..., &type);
    try_type(ring, name, type, count);
  };
  const int lengths[] = {2, 1, 3};
  const int places[] = {9, 0, 4};
  const MPI_Aint bytes[] = {40, 4, 16};
  const int whole[] = {4, 5, 6};
  const int start[] = {1, 4, 2};
  MPI_Datatype pairs = MPI_DATATYPE_NULL;
  MPI_Type_vector(2, 1, 2, MPI_INT, &pairs);
  const MPI_Datatype members[] = {MPI_INT, pairs, MPI_INT};
  with("contiguous", MPI_Type_contiguous, 3, pairs);
  with("vector", MPI_Type_vector, 7, 2, 5, MPI_INT);
  with("hvector", MPI_Type_create_hvector, 3, 2, 44, pairs);
  with("indexed", MPI_Type_indexed, 3, lengths, places, pairs);
  with("hindexed", MPI_Type_create_hindexed, 3, lengths, bytes, MPI_INT);
  with("block", MPI_Type_create_indexed_block, 3, 2, places, MPI_INT);
  with("hblock", MPI_Type_create_hindexed_block, 3, 2, bytes, MPI_INT);
  with("struct", MPI_Type_create_struct, 3, lengths, bytes, members);
  with("resized", MPI_Type_create_resized, pairs, -4, 24);
  with("dup", MPI_Type_dup, pairs);
  for (const int order : {int{MPI_ORDER_C}, int{MPI_ORDER_FORTRAN}}) {
    with("subarray", MPI_Type_create_subarray, 3, whole, lengths, start, order, MPI_INT);
    const int kinds[] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK};
    const int blocks[] = {1, MPI_DISTRIBUTE_DFLT_DARG, MPI_DISTRIBUTE_DFLT_DARG};
    with("darray", MPI_Type_create_darray, 6, 4, 3, whole, kinds, blocks, lengths, order, MPI_INT);
  }
  MPI_Type_free(&pairs);
}

void from_the_bottom(const Ring& ring) {
  double weight = ring.rank + 0.5;
  std::array<short, 3> marks{1, 2, static_cast<short>(ring.rank)};
  const int lengths[] = {1, 3};
  const MPI_Datatype members[] = {MPI_DOUBLE, MPI_SHORT};
  MPI_Aint addresses[2];
  MPI_Get_address(&weight, &addresses[0]);
  MPI_Get_address(marks.data(), &addresses[1]);
  MPI_Datatype both = MPI_DATATYPE_NULL;
  MPI_Type_create_struct(2, lengths, addresses, members, &both);
  MPI_Type_commit(&both);
  MPI_Sendrecv_replace(MPI_BOTTOM, 1, both, ring.next, 0, ring.previous, 0, ring.comm,
                       MPI_STATUS_IGNORE);
  EXPECT(weight == ring.previous + 0.5 && marks[2] == ring.previous);
  MPI_Bcast(MPI_BOTTOM, 1, both, 0, ring.comm);
  EXPECT(marks[2] == ring.size - 1);
  MPI_Type_free(&both);
}

void part_of_a_freed_type(const Ring& ring) {
  MPI_Datatype gapped = MPI_DATATYPE_NULL;
  MPI_Datatype twin = MPI_DATATYPE_NULL;
  MPI_Type_vector(3, 1, 2, MPI_INT, &gapped);
  MPI_Type_commit(&gapped);
  MPI_Type_dup(gapped, &twin);
  Ints room(10, -1);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(room.data(), 2, twin, ring.previous, 0, ring.comm, &request);
  MPI_Type_free(&twin);
  MPI_Send(counting(4, 1).data(), 4, MPI_INT, ring.next, 0, ring.comm);
  MPI_Status status;
  MPI_Wait(&request, &status);
  int elements = 0;
  MPI_Get_elements(&status, gapped, &elements);
  EXPECT(elements == 4 && count_of(status, gapped) == MPI_UNDEFINED);
  EXPECT(room == Ints{1, -1, 2, -1, 3, 4, -1, -1, -1, -1});

  int counts[3];
  int combiner = 0;
  MPI_Type_get_envelope(gapped, &counts[0], &counts[1], &counts[2], &combiner);
  Ints given(3);
  MPI_Aint no_address = 0;
  MPI_Type_get_contents(gapped, 3, 0, 1, given.data(), &no_address, &twin);
  EXPECT(combiner == MPI_COMBINER_VECTOR && given == Ints{3, 1, 2} && twin == MPI_INT);
  note("envelope", counts[0], counts[1], counts[2]);
  MPI_Type_free(&gapped);
}

}  // namespace

void derived(const Ring& world) {
  for (const int count : {1, 3, quick() ? 700 : 9001}) constructors(world, count);
  from_the_bottom(world);
  part_of_a_freed_type(world);
}

}  // namespace comparison
