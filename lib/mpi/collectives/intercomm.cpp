#include "lib/mpi/collectives/intercomm.hpp"

#include "lib/mpi/collectives/methods.hpp"

namespace tagwire::mpi::intercomm {
namespace {

const Ranks& near(const Schedule& it) { return it.communicator().sides().near; }
const Ranks& far(const Schedule& it) { return it.communicator().sides().far; }
bool leads(const Schedule& it) { return it.rank() == near(it).front(); }

/// The leader of the own group sends the group's reduction `to` a rank of the other.
void reduce_and_send(Schedule& schedule, const Operation& operation, const Elements& mine, int to) {
  const Elements total = leads(schedule) ? schedule.scratch_like(mine) : mine;
  schedule.among(near(schedule), [&] { mpi::plan_reduce(schedule, operation, mine, total, 0); });
  if (leads(schedule)) schedule.send(far(schedule)[to], total);
}

void receive_at_leader(Schedule& schedule, const Elements& room, int from) {
  if (!leads(schedule)) return;
  schedule.recv(far(schedule)[from], room);
  schedule.fence();
}

}  // namespace

void plan_bcast(Schedule& schedule, const Elements& data, int root) {
  if (root == MPI_ROOT) schedule.send(far(schedule).front(), data);
  if (root < 0) return;
  receive_at_leader(schedule, data, root);
  schedule.among(near(schedule), [&] { mpi::plan_bcast(schedule, data, 0); });
}

void plan_gather(Schedule& schedule, const Elements& mine, const Parts& all, int root) {
  if (root >= 0) schedule.send(far(schedule)[root], mine);
  if (root != MPI_ROOT) return;
  for (int part = 0; const int peer : far(schedule)) schedule.recv(peer, all[part++]);
}

void plan_scatter(Schedule& schedule, const Elements& mine, const Parts& all, int root) {
  if (root >= 0) schedule.recv(far(schedule)[root], mine);
  if (root != MPI_ROOT) return;
  for (int part = 0; const int peer : far(schedule)) schedule.send(peer, all[part++]);
}

// In round r, ranks whose sum is r modulo the larger group's size swap parts.
void plan_alltoall(Schedule& schedule, const Parts& outgoing, const Parts& incoming) {
  const Ranks& peers = far(schedule);
  const int rounds = std::max(near(schedule).size(), peers.size());
  const int own = near(schedule).place_of(schedule.rank());
  for_each_in_window(schedule, rounds, 64, [&](int round) {
    const int part = (round + rounds - own) % rounds;
    if (part >= peers.size()) return;
    schedule.send(peers[part], outgoing[part]);
    schedule.recv(peers[part], incoming[part]);
  });
}

void plan_reduce(Schedule& schedule, const Operation& operation, const Elements& mine,
                 const Elements& result, int root) {
  if (root >= 0) reduce_and_send(schedule, operation, mine, root);
  if (root == MPI_ROOT) schedule.recv(far(schedule).front(), result);
}

void plan_allreduce(Schedule& schedule, const Operation& operation, const Elements& mine,
                    const Elements& result) {
  reduce_and_send(schedule, operation, mine, 0);
  intercomm::plan_bcast(schedule, result, 0);
}

void plan_reduce_scatter(Schedule& schedule, const Operation& operation, const Parts& input,
                         const Elements& result) {
  const Elements whole = input.whole(near(schedule).size());
  reduce_and_send(schedule, operation, whole, 0);
  const Elements theirs = leads(schedule) ? schedule.scratch_like(whole) : whole;
  receive_at_leader(schedule, theirs, 0);
  schedule.among(near(schedule), [&] {
    scatter_runs(schedule, result, Runs{schedule, input}.in(theirs), 0);
  });
}

}  // namespace tagwire::mpi::intercomm
