// Partitioned messages. One goes as a whole once all of its partitions are ready, which the
// standard allows, so the two sides need not cut it alike.
#include <algorithm>
#include <span>

#include "lib/mpi/environment/info.hpp"
#include "lib/mpi/p2p/transfer.hpp"

namespace tagwire::mpi {
namespace {

class PartitionedTask : public TransferTask {
 public:
  /// `label` is what a status shows.
  PartitionedTask(Mode mode, const Transfer& whole, int partitions, Tag label)
      : TransferTask(mode, whole), partitions_(partitions), label_(label) {}

  [[nodiscard]] Status status() const override {
    Status status = TransferTask::status();
    if (request) status.tag = label_;
    return status;
  }

  [[nodiscard]] bool check_partition(Call& call, int partition) const {
    return (partition >= 0 && partition < partitions_) ||
           call.reject(MPI_ERR_ARG, "there is no partition {}: the request has {}", partition,
                       partitions_);
  }

 private:
  int partitions_;
  Tag label_;
};

class PartitionedReceive final : public PartitionedTask {
 public:
  PartitionedReceive(const Transfer& whole, int partitions, Tag label)
      : PartitionedTask(Mode::receive, whole, partitions, label) {}

  [[nodiscard]] bool arrived() const { return done() || (transfer.queue->progress() && done()); }
};

class PartitionedSend final : public PartitionedTask {
 public:
  PartitionedSend(const Transfer& whole, int partitions, Tag label)
      : PartitionedTask(Mode::standard, whole, partitions, label), wanted_(partitions) {}

  bool start(Call& call) override {
    posted_ = false;
    missing_ = wanted_.size();
    for (std::atomic<bool>& wanted : wanted_) wanted = true;
    if (wanted_.empty()) post(call);
    return true;
  }
  [[nodiscard]] bool done() const override { return posted_ && PartitionedTask::done(); }
  int cancel() override { return MPI_SUCCESS; }

  /// Several threads may call this at once.
  bool mark_ready(Call& call, int partition) {
    if (!check_partition(call, partition)) return false;
    if (!wanted_[partition].exchange(false)) {
      return call.reject(MPI_ERR_REQUEST, "partition {} is ready already, or was not started",
                         partition);
    }
    if (--missing_ == 0) post(call);
    return true;
  }

 private:
  void post(Call& call) {
    Queue& queue = *transfer.queue;
    TransferTask::start(call);
    posted_ = true;
    queue.progress();  // Wakes a thread that waits for it, and may free it.
  }

  std::vector<std::atomic<bool>> wanted_;
  std::atomic<std::size_t> missing_ = 0;
  std::atomic<bool> posted_ = false;
};

template <class Kind>
int initialize(Call call, Arguments given, int partitions, MPI_Comm comm, MPI_Info info,
               MPI_Request* request) {
  constexpr bool sends = std::is_same_v<Kind, PartitionedSend>;
  if (Info hints; !call.enter(comm) || !check_hints(call, info, hints) ||
                  !call.check_count(given.count) || !call.check_tag(given.tag) ||
                  (given.peer != MPI_PROC_NULL && !call.check_rank(given.peer, "the peer's"))) {
    return call.error();
  }
  if (partitions < 0) return call.fail(MPI_ERR_ARG, "partitions {} is negative", partitions);
  if (__builtin_mul_overflow(given.count, partitions, &given.count)) given.count = INT64_MAX;
  Transfer whole;
  if (!whole.check(call, sends ? Mode::standard : Mode::receive, given)) return call.error();

  // Requests match in the order of their making, whatever the order in which they become ready.
  Communicator& communicator = call.communicator();
  const Tag label = whole.envelope.pattern.tag;
  const std::uint64_t number = [&] {
    const Guard guard;
    return communicator.partitioned[{sends, given.peer, given.tag}]++ % (1U << 30);
  }();
  whole.envelope.pattern = {
      Tag{by_partitioned_tag | number << 32 | static_cast<unsigned>(given.tag)},
      communicator.collective_context()};
  return add_persistent_task(call, std::make_unique<Kind>(whole, partitions, label), request);
}

int mark_ready(Call& call, std::span<const int> partitions, MPI_Request request) {
  auto* send = check_task<PartitionedSend>(call, request, "a partitioned send");
  for (const int partition : partitions) {
    if (send == nullptr || !send->mark_ready(call, partition)) break;
  }
  return call.error();
}

}  // namespace

TAGWIRE_MPI(MPI_Psend_init)
(const void* buf, int partitions, MPI_Count count, MPI_Datatype type, int dest, int tag,
 MPI_Comm comm, MPI_Info info, MPI_Request* request) {
  return initialize<PartitionedSend>(Call{__func__}, {buf, count, type, dest, tag}, partitions,
                                     comm, info, request);
}

TAGWIRE_MPI(MPI_Precv_init)
(void* buf, int partitions, MPI_Count count, MPI_Datatype type, int source, int tag, MPI_Comm comm,
 MPI_Info info, MPI_Request* request) {
  return initialize<PartitionedReceive>(Call{__func__}, {buf, count, type, source, tag}, partitions,
                                        comm, info, request);
}

TAGWIRE_MPI(MPI_Pready)(int partition, MPI_Request request) {
  Call call{__func__};
  return mark_ready(call, std::span{&partition, 1}, request);
}

TAGWIRE_MPI(MPI_Pready_range)(int low, int high, MPI_Request request) {
  Call call{__func__};
  if (low > high) return call.fail(MPI_ERR_ARG, "partition {} is above partition {}", low, high);
  auto* send = check_task<PartitionedSend>(call, request, "a partitioned send");
  for (std::int64_t partition = low; send != nullptr && partition <= high; ++partition) {
    if (!send->mark_ready(call, static_cast<int>(partition))) break;
  }
  return call.error();
}

TAGWIRE_MPI(MPI_Pready_list)(int length, const int* partitions, MPI_Request request) {
  Call call{__func__};
  if (!call.check_array(partitions, length, "array_of_partitions")) return call.error();
  return mark_ready(call, std::span{partitions, static_cast<std::size_t>(length)}, request);
}

TAGWIRE_MPI(MPI_Parrived)(MPI_Request request, int partition, int* flag) {
  Call call{__func__};
  if (request == MPI_REQUEST_NULL) return call.give(flag, 1, "flag");
  const auto* receive = check_task<PartitionedReceive>(call, request, "a partitioned receive");
  if (receive == nullptr || !receive->check_partition(call, partition)) return call.error();
  return call.give(flag, receive->arrived(), "flag");
}

}  // namespace tagwire::mpi
