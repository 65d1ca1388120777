// Groups, the communicators made from them, and what can be attached to those.
#include "suite.hpp"

namespace comparison {
namespace {

/// The world ranks of the members, in order.
std::string members(MPI_Group group) {
  MPI_Group world = MPI_GROUP_NULL;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  int size = 0;
  MPI_Group_size(group, &size);
  std::string text = "[";
  for (int rank = 0, there = 0; rank < size; ++rank) {
    MPI_Group_translate_ranks(group, 1, &rank, world, &there);
    text += std::to_string(there) + ',';
  }
  MPI_Group_free(&world);
  return text + ']';
}

void use_and_free(const char* name, MPI_Comm comm) {
  if (comm == MPI_COMM_NULL) return note(name, "left out");
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm_group(comm, &group);
  const Ring ring(comm);
  int sum = ring.rank;
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
  EXPECT(sum == ring.size * (ring.size - 1) / 2);
  note(name, ring.rank, members(group));
  MPI_Group_free(&group);
  MPI_Comm_free(&comm);
}

int copy_doubled(MPI_Comm /*comm*/, int /*key*/, void* /*extra*/, void* in, void* out, int* keep) {
  *static_cast<int**>(out) = new int(2 * *static_cast<int*>(in));
  *keep = 1;
  return MPI_SUCCESS;
}

int delete_noted(MPI_Comm /*comm*/, int /*key*/, void* value, void* /*extra*/) {
  note("deleted", *static_cast<int*>(value));
  delete static_cast<int*>(value);
  return MPI_SUCCESS;
}

}  // namespace

void groups(const Ring& world) {
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Comm_group(world.comm, &all);
  std::vector<MPI_Group> made;
  const auto make = [&](const char* name, auto construct, auto... arguments) {
    construct(arguments..., &made.emplace_back());
    int rank = 0;
    int likeness = 0;
    MPI_Group_rank(made.back(), &rank);
    MPI_Group_compare(made.back(), all, &likeness);
    note(name, members(made.back()), rank == MPI_UNDEFINED ? -1 : rank, likeness == MPI_IDENT,
         likeness == MPI_SIMILAR);
    return made.back();
  };
  const int last = world.size - 1;
  int downwards[1][3] = {{last, 0, -2}};
  MPI_Group some = make("range_incl", MPI_Group_range_incl, all, 1, downwards);
  MPI_Group others = make("range_excl", MPI_Group_range_excl, all, 1, downwards);
  MPI_Group but_last = make("excl", MPI_Group_excl, all, 1, &last);
  make("incl", MPI_Group_incl, all, 1, &last);
  make("union", MPI_Group_union, some, but_last);
  make("intersection", MPI_Group_intersection, some, but_last);
  make("difference", MPI_Group_difference, all, some);

  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_create(world.comm, some, &comm);
  use_and_free("create", comm);
  MPI_Group own = (last - world.rank) % 2 == 0 ? some : others;
  MPI_Comm_create(world.comm, own, &comm);
  use_and_free("create apart", comm);
  MPI_Comm_create_group(world.comm, own, 7, &comm);
  use_and_free("create_group", comm);
  MPI_Comm_split_type(world.comm, MPI_COMM_TYPE_SHARED, -world.rank, MPI_INFO_NULL, &comm);
  EXPECT(Ring(comm).size >= 1);
  MPI_Comm_free(&comm);
  MPI_Comm twins[2];
  MPI_Request requests[2];
  for (const int i : {0, 1}) MPI_Comm_idup(world.comm, &twins[i], &requests[i]);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  for (MPI_Comm twin : twins) use_and_free("idup", twin);
  for (MPI_Group& group : made) MPI_Group_free(&group);
  MPI_Group_free(&all);
}

void attributes(const Ring& world) {
  MPI_Comm first = MPI_COMM_NULL;
  MPI_Comm second = MPI_COMM_NULL;
  MPI_Comm_dup(world.comm, &first);
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(copy_doubled, delete_noted, &key, nullptr);
  MPI_Comm_set_attr(first, key, new int(1));
  MPI_Comm_set_attr(first, key, new int(21));
  MPI_Comm_set_name(first, "first");
  MPI_Comm_dup(first, &second);
  int* value = nullptr;
  int found = 0;
  MPI_Comm_get_attr(second, key, static_cast<void*>(&value), &found);
  EXPECT(found == 1 && *value == 42);
  MPI_Comm_delete_attr(first, key);
  MPI_Comm_get_attr(first, key, static_cast<void*>(&value), &found);
  EXPECT(found == 0);
  MPI_Comm_free_keyval(&key);
  for (MPI_Comm comm : {world.comm, first, second}) {
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Comm_get_name(comm, name, &found);
    note("named", name, found);
    EXPECT(MPI_Comm_f2c(MPI_Comm_c2f(comm)) == comm);
  }
  MPI_Comm_free(&first);
  MPI_Comm_free(&second);

  MPI_Info info = MPI_INFO_NULL;
  MPI_Info copy = MPI_INFO_NULL;
  MPI_Info_create(&info);
  for (const char* name : {"b", "a", "c", "a"}) MPI_Info_set(info, name, "some value");
  MPI_Info_delete(info, "b");
  MPI_Info_dup(info, &copy);
  MPI_Info_free(&info);
  char text[MPI_MAX_INFO_KEY];
  MPI_Info_get_nkeys(copy, &found);
  MPI_Info_get_nthkey(copy, 1, text);
  note("keys", found, text);
  MPI_Info_get(copy, "a", 20, text, &found);
  note("value", found, text);
  MPI_Info_free(&copy);
}

}  // namespace comparison
