// Which receive gets which message: probes, wildcards, tags and cancellation.
#include <limits>

#include "suite.hpp"

namespace comparison {
namespace {

/// Sends in flight, which are waited for when the object goes.
class Sends {
 public:
  ~Sends() {
    MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE);
  }

  void start(Bytes data, int destination, int tag, MPI_Comm comm) {
    const Bytes& kept = data_.emplace_back(std::move(data));
    MPI_Isend(kept.data(), static_cast<int>(kept.size()), MPI_BYTE, destination, tag, comm,
              &requests_.emplace_back());
  }

 private:
  std::vector<Bytes> data_;
  std::vector<MPI_Request> requests_;
};

Bytes receive(int length, int source, int tag, MPI_Comm comm) {
  Bytes data(length);
  MPI_Status status;
  MPI_Recv(data.data(), length, MPI_BYTE, source, tag, comm, &status);
  data.resize(count_of(status));
  return data;
}

bool is_pending(int source, int tag, MPI_Comm comm) {
  int found = 0;
  MPI_Iprobe(source, tag, comm, &found, MPI_STATUS_IGNORE);
  return found != 0;
}

bool was_cancelled(const MPI_Status& status) {
  int cancelled = 0;
  MPI_Test_cancelled(&status, &cancelled);
  return cancelled != 0;
}

/// Rank 0 hears from everyone. Senders may interleave in any way, but each stays in order.
void senders_keep_their_order(const Ring& world) {
  const std::vector<int> lengths = message_lengths();
  const int each = static_cast<int>(lengths.size());
  const auto message = [&](int sender, int i) {
    return payload(lengths[i * 3 % each], sender + i);
  };
  Sends sends;
  for (int i = 0; i < each; ++i) sends.start(message(world.rank, i), 0, i, world.comm);
  if (world.rank != 0) return;

  std::vector<int> heard(world.size);
  for (int i = 0; i < each * world.size; ++i) {
    Bytes data(lengths.back());
    MPI_Status status;
    MPI_Recv(data.data(), lengths.back(), MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, world.comm,
             &status);
    data.resize(count_of(status));
    EXPECT(status.MPI_TAG == heard.at(status.MPI_SOURCE)++);
    EXPECT(data == message(status.MPI_SOURCE, status.MPI_TAG));
  }
  for (const int count : heard) note("heard", count);
}

/// Receives with every mix of wildcards all fit every message, so they match in posting order.
void earliest_receive_wins(const Ring& world, int depth) {
  std::vector<int> values(depth, -1);
  std::vector<MPI_Request> requests(depth);
  for (int i = 0; i < depth; ++i) {
    MPI_Irecv(&values[i], 1, MPI_INT, i % 2 ? MPI_ANY_SOURCE : world.previous,
              i % 3 ? 5 : MPI_ANY_TAG, world.comm, &requests[i]);
  }
  MPI_Barrier(world.comm);
  for (int i = 0; i < depth; ++i) MPI_Send(&i, 1, MPI_INT, world.next, 5, world.comm);
  MPI_Waitall(depth, requests.data(), MPI_STATUSES_IGNORE);
  for (int i = 0; i < depth; ++i) EXPECT(values[i] == i);
  note("posted", depth, digest(values));
}

/// Odd tags are picked from the back of the queue; wildcards then find the rest from the front.
void earliest_message_wins(const Ring& world, int depth) {
  Sends sends;
  for (int tag = 0; tag < depth; ++tag) sends.start(payload(8, tag), world.next, tag, world.comm);
  for (int tag = depth - 1; tag >= 0; tag -= 2) {
    EXPECT(receive(8, MPI_ANY_SOURCE, tag, world.comm) == payload(8, tag));
  }
  for (int tag = 0; tag < depth; tag += 2) {
    EXPECT(receive(8, world.previous, MPI_ANY_TAG, world.comm) == payload(8, tag));
  }
}

}  // namespace

void probes(const Ring& world) {
  MPI_Status status;
  for (const int length : message_lengths()) {
    EXPECT(!is_pending(MPI_ANY_SOURCE, MPI_ANY_TAG, world.comm));
    MPI_Barrier(world.comm);
    Sends sends;
    sends.start(payload(length, world.rank), world.next, 1, world.comm);
    sends.start(payload(3, world.rank), world.next, 2, world.comm);

    for (int found = 0; !found;) MPI_Iprobe(world.previous, 2, world.comm, &found, &status);
    expect_envelope(status, world.previous, 2, 3);
    for (int again = 0; again < 2; ++again) {
      MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, world.comm, &status);
      expect_envelope(status, world.previous, 1, length);
    }
    EXPECT(!is_pending(world.previous, 3, world.comm));
    EXPECT(receive(length, world.previous, 1, world.comm) == payload(length, world.previous));
    EXPECT(receive(3, world.previous, 2, world.comm) == payload(3, world.previous));
  }
  MPI_Probe(MPI_PROC_NULL, 1, world.comm, &status);
  EXPECT(status.MPI_SOURCE == MPI_PROC_NULL && count_of(status) == 0);
}

void matched_probes(const Ring& world) {
  MPI_Status status;
  MPI_Message first = MPI_MESSAGE_NULL;
  for (const int length : message_lengths()) {
    Sends sends;
    for (int i = 0; i < 3; ++i) sends.start(payload(length, i), world.next, 1, world.comm);

    MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, world.comm, &first, &status);
    expect_envelope(status, world.previous, 1, length);
    MPI_Message second = MPI_MESSAGE_NULL;
    for (int found = 0; !found;) {
      MPI_Improbe(world.previous, 1, world.comm, &found, &second, &status);
    }
    EXPECT(receive(length, world.previous, 1, world.comm) == payload(length, 2));

    Bytes data(length);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Imrecv(data.data(), length, MPI_BYTE, &second, &request);
    MPI_Wait(&request, &status);
    expect_envelope(status, world.previous, 1, length);
    EXPECT(data == payload(length, 1) && second == MPI_MESSAGE_NULL);
    MPI_Mrecv(data.data(), length, MPI_BYTE, &first, &status);
    expect_envelope(status, world.previous, 1, length);
    EXPECT(data == payload(length, 0) && first == MPI_MESSAGE_NULL);
  }
  MPI_Mprobe(MPI_PROC_NULL, 1, world.comm, &first, &status);
  EXPECT(first == MPI_MESSAGE_NO_PROC);
  MPI_Mrecv(nullptr, 0, MPI_BYTE, &first, &status);
  EXPECT(status.MPI_SOURCE == MPI_PROC_NULL && first == MPI_MESSAGE_NULL);
}

void wildcards(const Ring& world) {
  senders_keep_their_order(world);
  for (const int depth : {6, quick() ? 100 : 1000}) {
    MPI_Barrier(world.comm);
    earliest_receive_wins(world, depth);
    earliest_message_wins(world, depth);
  }
}

void tags(const Ring& world) {
  constexpr int highest = std::numeric_limits<int>::max();
  int* limit = nullptr;
  int found = 0;
  MPI_Comm_get_attr(world.comm, MPI_TAG_UB, &limit, &found);
  EXPECT(found && *limit == highest);

  Sends sends;
  for (int tag = highest; tag != 0; tag /= 2) {
    sends.start(payload(5, tag), world.next, tag, world.comm);
  }
  for (int bits = 30; bits >= 0; --bits) {
    MPI_Status status;
    const int tag = highest >> bits;
    MPI_Probe(world.previous, tag, world.comm, &status);
    expect_envelope(status, world.previous, tag, 5);
    EXPECT(receive(5, world.previous, tag, world.comm) == payload(5, tag));
  }
}

// Open MPI never cancels a send, so only receives can be compared.
void cancellation(const Ring& world) {
  MPI_Status status;
  MPI_Request request = MPI_REQUEST_NULL;
  for (const int source : {world.previous, int{MPI_ANY_SOURCE}}) {
    int never_received = -1;
    int value = -1;
    MPI_Irecv(&never_received, 1, MPI_INT, source, 1, world.comm, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    note("unmatched, cancelled", was_cancelled(status));
    EXPECT(was_cancelled(status));

    MPI_Recv_init(&value, 1, MPI_INT, source, 1, world.comm, &request);
    MPI_Start(&request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    EXPECT(was_cancelled(status));

    MPI_Start(&request);
    MPI_Barrier(world.comm);
    MPI_Ssend(&world.rank, 1, MPI_INT, world.next, 1, world.comm);
    MPI_Barrier(world.comm);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    note("matched, cancelled", was_cancelled(status));
    EXPECT(!was_cancelled(status) && value == world.previous && never_received == -1);
    MPI_Request_free(&request);
  }
}

}  // namespace comparison
