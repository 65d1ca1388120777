#include "lib/mpi/communicators/delegation.hpp"

#include "lib/mpi/call.hpp"
#include "lib/mpi/collectives/schedule.hpp"

namespace tagwire::mpi {

Note pass_note(Communicator& comm, Tag tag, int peer, const Note* out, bool receives) {
  const auto pass = [&](Bytes data, MutableBytes room) {
    const Schedule::Owner schedule = Schedule::open(comm, tag);
    if (!data.empty()) schedule->send(peer, Elements::of_bytes(data.data(), data.size()));
    if (!room.empty()) schedule->recv(peer, Elements::of_bytes(room.data(), room.size()));
    return schedule->finish();
  };
  const Note::Header ours = out != nullptr ? out->header() : Note::Header{};
  Note::Header theirs{};
  Status status = pass(out != nullptr ? bytes_of(ours) : Bytes{},
                       std::as_writable_bytes(std::span{&theirs, receives ? 1U : 0U}));
  Note in{static_cast<int>(theirs.error), std::vector<std::byte>(theirs.length)};
  if (status.ok()) status = pass(out != nullptr ? Bytes{out->bytes} : Bytes{}, in.bytes);
  if (status.ok()) return in;
  return Note::failure(error_class_of(status.error), comm.queue().explain(status));
}

Note Delegation::collect(Note own, Join join) const {
  tree_.for_each_merger([&](int /*count*/, int own_place, const auto& run_at) {
    Note theirs = pass_note(comm_, tag_, run_at(1 - own_place).leader, nullptr, true);
    if (!own.ok()) return;
    if (!theirs.ok() || own_place == 1) std::swap(own, theirs);
    if (own.ok()) join(own.bytes, theirs.bytes);
  });
  if (!leads()) pass_note(comm_, tag_, tree_.parent(), &own, false);
  return own;
}

Note Delegation::share(Note leaders) const {
  if (!leads()) leaders = pass_note(comm_, tag_, tree_.parent(), nullptr, true);
  tree_.for_each_child(
      [&](const Subtree& child) { pass_note(comm_, tag_, child.leader, &leaders, false); });
  return leaders;
}

}  // namespace tagwire::mpi
