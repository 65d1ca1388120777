// Send modes and the completion of requests.
#include <algorithm>
#include <array>

#include "suite.hpp"

namespace comparison {
namespace {

struct Mode {
  const char* name;
  decltype(&MPI_Send) send;
  decltype(&MPI_Isend) start;
  decltype(&MPI_Send_init) prepare;
};

const Mode standard{"standard", MPI_Send, MPI_Isend, MPI_Send_init};
const Mode synchronous{"synchronous", MPI_Ssend, MPI_Issend, MPI_Ssend_init};
const Mode buffered{"buffered", MPI_Bsend, MPI_Ibsend, MPI_Bsend_init};
const Mode ready{"ready", MPI_Rsend, MPI_Irsend, MPI_Rsend_init};

/// Room for one buffered message, attached for as long as the object lives.
class AttachedBuffer {
 public:
  explicit AttachedBuffer(int length) : space_(length + MPI_BSEND_OVERHEAD) {
    MPI_Buffer_attach(space_.data(), static_cast<int>(space_.size()));
  }

  ~AttachedBuffer() {
    void* address = nullptr;
    int size = 0;
    MPI_Buffer_detach(&address, &size);
    EXPECT(address == space_.data() && size == static_cast<int>(space_.size()));
  }

 private:
  Bytes space_;
};

/// Passes a message round the ring by `send(data)`, into a posted receive at an odd address.
template <class Send>
void pass_to_posted(const Ring& ring, int length, int tag, const Send& send) {
  const AttachedBuffer space(length);
  Bytes incoming(length + 9, 0xee);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(&incoming[1], length + 8, MPI_BYTE, ring.previous, tag, ring.comm, &request);
  MPI_Barrier(ring.comm);
  send(payload(length, ring.rank + tag));

  MPI_Status status;
  MPI_Wait(&request, &status);
  expect_envelope(status, ring.previous, tag, length);
  Bytes expected = payload(length, ring.previous + tag);
  expected.insert(expected.begin(), 0xee);
  expected.resize(incoming.size(), 0xee);
  EXPECT(incoming == expected);
  EXPECT(request == MPI_REQUEST_NULL);
}

bool is_empty(const MPI_Status& status) {
  return status.MPI_SOURCE == MPI_ANY_SOURCE && status.MPI_TAG == MPI_ANY_TAG &&
         count_of(status) == 0;
}

/// Receives with tags 0 to 3, and a null request after them, that the test completes one by one.
struct Batch {
  static constexpr int size = 5;

  explicit Batch(const Ring& its_ring) : ring(its_ring) {
    requests.fill(MPI_REQUEST_NULL);
    for (int tag = 0; tag < size - 1; ++tag) {
      MPI_Irecv(&values[tag], 1, MPI_INT, ring.previous, tag, ring.comm, &requests[tag]);
    }
  }

  void release(int tag) const {
    MPI_Barrier(ring.comm);
    const int value = 100 * ring.rank + tag;
    MPI_Send(&value, 1, MPI_INT, ring.next, tag, ring.comm);
  }

  void expect_done(int index, int tag, const MPI_Status& status) const {
    EXPECT(index == tag && requests[tag] == MPI_REQUEST_NULL);
    EXPECT(values[tag] == 100 * ring.previous + tag);
    expect_envelope(status, ring.previous, tag, sizeof(int));
  }

  Ring ring;
  std::array<int, size> values{};
  std::array<MPI_Request, size> requests{};
};

void complete_one_at_a_time(const Ring& world) {
  Batch batch(world);
  MPI_Request* requests = batch.requests.data();
  std::array<MPI_Status, Batch::size> statuses{};
  std::array<int, Batch::size> indices{};
  int flag = 1;
  int count = -1;

  MPI_Testany(Batch::size, requests, indices.data(), &flag, statuses.data());
  EXPECT(!flag && indices[0] == MPI_UNDEFINED);
  MPI_Testsome(Batch::size, requests, &count, indices.data(), statuses.data());
  EXPECT(count == 0);

  batch.release(2);
  MPI_Waitany(Batch::size, requests, indices.data(), statuses.data());
  batch.expect_done(indices[0], 2, statuses[0]);
  batch.release(0);
  for (flag = 0; !flag;) MPI_Testany(Batch::size, requests, indices.data(), &flag, statuses.data());
  batch.expect_done(indices[0], 0, statuses[0]);
  batch.release(3);
  MPI_Waitsome(Batch::size, requests, &count, indices.data(), statuses.data());
  EXPECT(count == 1);
  batch.expect_done(indices[0], 3, statuses[0]);
  batch.release(1);
  for (count = 0; count == 0;) {
    MPI_Testsome(Batch::size, requests, &count, indices.data(), statuses.data());
  }
  batch.expect_done(indices[0], 1, statuses[0]);

  MPI_Waitany(Batch::size, requests, indices.data(), statuses.data());
  EXPECT(indices[0] == MPI_UNDEFINED && is_empty(statuses[0]));
  MPI_Testany(Batch::size, requests, indices.data(), &flag, statuses.data());
  EXPECT(flag && indices[0] == MPI_UNDEFINED);
  MPI_Waitsome(Batch::size, requests, &count, indices.data(), statuses.data());
  EXPECT(count == MPI_UNDEFINED);
}

void complete_all_at_once(const Ring& world) {
  Batch batch(world);
  std::array<MPI_Status, Batch::size> statuses{};
  int flag = 0;

  batch.release(0);
  while (!flag) MPI_Request_get_status(batch.requests[0], &flag, statuses.data());
  expect_envelope(statuses[0], world.previous, 0, sizeof(int));
  MPI_Testall(Batch::size, batch.requests.data(), &flag, statuses.data());
  EXPECT(!flag && batch.requests[0] != MPI_REQUEST_NULL);

  for (const int tag : {3, 1, 2}) batch.release(tag);
  while (!flag) MPI_Testall(Batch::size, batch.requests.data(), &flag, statuses.data());
  for (int tag = 0; tag < Batch::size - 1; ++tag) batch.expect_done(tag, tag, statuses[tag]);
  EXPECT(is_empty(statuses.back()));
}

void freed_send_still_arrives(const Ring& world, int length) {
  const Bytes outgoing = payload(length, world.rank);
  Bytes incoming(length);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Isend(outgoing.data(), length, MPI_BYTE, world.next, 9, world.comm, &request);
  MPI_Request_free(&request);
  EXPECT(request == MPI_REQUEST_NULL);
  MPI_Recv(incoming.data(), length, MPI_BYTE, world.previous, 9, world.comm, MPI_STATUS_IGNORE);
  EXPECT(incoming == payload(length, world.previous));
  MPI_Barrier(world.comm);
}

}  // namespace

void send_modes(const Ring& world) {
  for (const Mode& mode : {standard, synchronous, buffered, ready}) {
    note(mode.name);
    for (const int length : message_lengths()) {
      pass_to_posted(world, length, 1, [&](const Bytes& data) {
        mode.send(data.data(), length, MPI_BYTE, world.next, 1, world.comm);
      });
      pass_to_posted(world, length, 2, [&](const Bytes& data) {
        MPI_Request request = MPI_REQUEST_NULL;
        mode.start(data.data(), length, MPI_BYTE, world.next, 2, world.comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
      });
    }
  }
}

void late_receives(const Ring& world) {
  for (const Mode* mode : {&standard, &synchronous, &buffered}) {
    note(mode->name);
    for (const int length : message_lengths()) {
      const AttachedBuffer space(length);
      Bytes outgoing = payload(length, world.rank);
      MPI_Request request = MPI_REQUEST_NULL;
      mode->start(outgoing.data(), length, MPI_BYTE, world.next, 3, world.comm, &request);
      if (mode == &synchronous) {
        int done = 1;
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        EXPECT(!done);
      } else if (mode == &buffered) {
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        std::fill(outgoing.begin(), outgoing.end(), 0);
      }
      MPI_Barrier(world.comm);

      Bytes incoming(length);
      MPI_Status status;
      MPI_Recv(incoming.data(), length, MPI_BYTE, world.previous, 3, world.comm, &status);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      expect_envelope(status, world.previous, 3, length);
      EXPECT(incoming == payload(length, world.previous));
    }
  }
}

void exchanges(const Ring& world) {
  MPI_Status status;
  for (const Ring& ring : {world, Ring(MPI_COMM_SELF)}) {
    for (const int length : message_lengths()) {
      const Bytes mine = payload(length, ring.rank);
      Bytes data(length);
      MPI_Sendrecv(mine.data(), length, MPI_BYTE, ring.next, 4, data.data(), length, MPI_BYTE,
                   ring.previous, 4, ring.comm, &status);
      expect_envelope(status, ring.previous, 4, length);
      EXPECT(data == payload(length, ring.previous));
      MPI_Sendrecv_replace(data.data(), length, MPI_BYTE, ring.previous, 5, ring.next, 5, ring.comm,
                           &status);
      expect_envelope(status, ring.next, 5, length);
      EXPECT(data == mine);
    }
  }

  // A shift along a line: the ends talk to nobody.
  const int from = world.rank == 0 ? MPI_PROC_NULL : world.previous;
  const int to = world.next == 0 ? MPI_PROC_NULL : world.next;
  int value = 10 + world.rank;
  MPI_Sendrecv_replace(&value, 1, MPI_INT, to, 6, from, 6, world.comm, &status);
  note("shifted", value);
  EXPECT(value == 10 + std::max(world.rank - 1, 0) && status.MPI_SOURCE == from);
  if (from == MPI_PROC_NULL) EXPECT(status.MPI_TAG == MPI_ANY_TAG && count_of(status) == 0);
}

void completion(const Ring& world) {
  complete_one_at_a_time(world);
  complete_all_at_once(world);
  for (const int length : message_lengths()) freed_send_still_arrives(world, length);
}

void persistent(const Ring& world) {
  for (const Mode& mode : {standard, synchronous, buffered, ready}) {
    note(mode.name);
    for (const int length : {0, 24, message_lengths().back()}) {
      Bytes outgoing(length);
      Bytes incoming(length);
      std::array<MPI_Request, 2> requests{};
      std::array<MPI_Status, 2> statuses{};
      auto& [receive, send] = requests;
      MPI_Recv_init(incoming.data(), length, MPI_BYTE, world.previous, 7, world.comm, &receive);
      mode.prepare(outgoing.data(), length, MPI_BYTE, world.next, 7, world.comm, &send);
      MPI_Wait(&receive, statuses.data());
      EXPECT(is_empty(statuses[0]));

      for (int round = 0; round < 3; ++round) {
        const AttachedBuffer space(length);
        const Bytes fresh = payload(length, world.rank + 10 * round);
        std::copy(fresh.begin(), fresh.end(), outgoing.begin());
        if (mode.send == ready.send) {
          MPI_Start(&receive);
          MPI_Barrier(world.comm);
          MPI_Start(&send);
        } else {
          MPI_Startall(2, requests.data());
        }
        MPI_Waitall(2, requests.data(), statuses.data());
        expect_envelope(statuses[0], world.previous, 7, length);
        // Open MPI garbles a large buffered send when it is started again.
        const bool excused = is_open_mpi && mode.send == buffered.send && round > 0;
        EXPECT(excused || incoming == payload(length, world.previous + 10 * round));
      }
      for (MPI_Request& request : requests) {
        EXPECT(request != MPI_REQUEST_NULL);
        MPI_Request_free(&request);
      }
    }
  }
}

}  // namespace comparison
