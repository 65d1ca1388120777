// Collective transfers in two phases. The file is cut into chunks of cb_buffer_size, which the
// aggregators own in turn. In each round an aggregator serves one chunk:
//
//   every rank to it:   a Claim, and if that has bytes, their runs and (to write) the data
//   it to every rank:   (to read) the data, and then a Receipt, which names the next round's chunk
//
// A rank that learns of a lost one claims nothing more, and says why. An aggregator that learns of
// one ends its service with its next receipts. A rank leaves once all aggregators have ended, so
// the survivors never wait for each other in vain.
#include <algorithm>
#include <deque>

#include "lib/mpi/collectives/schedule.hpp"
#include "lib/mpi/envelope.hpp"
#include "lib/mpi/files/coverage.hpp"
#include "lib/mpi/files/transfers.hpp"

namespace tagwire::mpi {
namespace {

constexpr std::uint64_t nowhere = UINT64_MAX;
/// Bounds the runs that an aggregator holds.
constexpr std::size_t ranks_served_at_once = 16;

struct Loss {
  Errc error = Errc::ok;
  int rank = 0;  ///< A portable one.
};

struct Claim {
  std::uint64_t bytes = 0;
  std::uint64_t runs = 0;
  std::uint64_t low = nowhere;
  std::uint64_t high = 0;
  std::uint64_t next = nowhere;  ///< The rank's first offset after this round.
  Loss loss;
};

struct Receipt {
  std::uint64_t next = nowhere;       ///< The least of all ranks; `nowhere` ends the service.
  std::uint64_t failed_at = nowhere;  ///< The offset from which the chunk was not transferred.
  std::int64_t system_error = 0;
  Loss loss;
};

/// A buffer's message from some byte on.
class MessageTail final : public StridedPacker {
 public:
  template <class Buffer>
  Buffer buffer(Elements& data, std::size_t first, std::size_t bytes) {
    if (data.contiguous()) return {data.data() + first, bytes};
    data_ = &data;
    first_ = first;
    Buffer packed = Buffer::of_packer(*this, bytes);
    packed.layout = StridedPacker::layout;  // Not the program's, so any thread may run it.
    return packed;
  }

  void pack(std::size_t offset, MutableBytes out) override { data_->pack(first_ + offset, out); }
  void unpack(std::size_t offset, Bytes in) override { data_->unpack(first_ + offset, in); }
  [[nodiscard]] std::optional<Strided> strided() const override { return std::nullopt; }

 private:
  Elements* data_ = nullptr;
  std::size_t first_ = 0;
};

class TwoPhase {
 public:
  TwoPhase(File& file, Direction direction, std::size_t position, Elements data, std::size_t bytes)
      : file_(file),
        writes_(direction == Direction::write),
        position_(position),
        data_(std::move(data)),
        bytes_(bytes),
        moved_{bytes} {
    for (const int rank : file.aggregators) {
      if (rank == comm_.rank()) own_turn_ = orders_.size();
      orders_.emplace_back().rank = rank;
    }
    if (own_turn_) claims_.resize(comm_.size());
  }

  /// The first round carries no data, so a rank that could not learn whether there are any rounds
  /// can leave it without waiting. If there are none, its messages are never received.
  void withdraw(const Status& why) {
    note(why);
    for (Order& order : orders_) {
      order.claim.loss = loss_;
      post_send(order.rank, Kind::claim, bytes_of(order.claim), sends_);
    }
    if (own_turn_) send_receipts();
    wait(sends_);
  }

  Moved run() {
    while (std::ranges::count(orders_, true, &Order::in_service) > 0) run_round();
    return moved_;
  }
  [[nodiscard]] Status loss() const { return {loss_.error, comm_.from_portable_rank(loss_.rank)}; }

 private:
  enum class Kind : std::uint8_t { claim, runs, data, receipt };

  /// This rank's business with one aggregator.
  struct Order {
    int rank = 0;
    bool in_service = true;
    Claim claim;
    std::vector<Run> runs;
    MessageTail tail;
    Receipt receipt;
    Request awaited;
  };

  /// An aggregator's business with one rank.
  struct Client {
    int rank = 0;
    FileRuns listed;
    Elements place;
    Request awaited;
  };

  [[nodiscard]] Label label(Kind kind) const {
    const std::uint32_t tag = (file_.collective_accesses * 4 + static_cast<int>(kind)) & INT32_MAX;
    return {make_tag(0, static_cast<int>(tag)), comm_.point_to_point_context()};
  }
  void post_send(int rank, Kind kind, const SendBuffer& data, std::vector<Request>& requests) {
    requests.push_back(queue_.isend(comm_.queue_rank(rank), label(kind), data));
  }
  Request post_receive(int rank, Kind kind, const RecvBuffer& room) {
    return queue_.irecv(comm_.queue_rank(rank), {label(kind).tag, label(kind).context}, room);
  }
  bool note(const Status& status) {
    if (!status.ok()) note(Loss{status.error, comm_.portable_rank(status.source)});
    return status.ok();
  }
  void note(const Loss& loss) {
    if (!has_lost()) loss_ = loss;
  }
  void wait(std::vector<Request>& requests) {
    for (Request& request : requests) note(queue_.wait(request));
    requests.clear();
  }
  [[nodiscard]] bool has_lost() const { return loss_.error != Errc::ok; }

  /// Where this round's chunk of an aggregator starts.
  [[nodiscard]] std::size_t chunk_start(std::size_t turn) const {
    const std::size_t first = start_ / chunk_size_;
    const std::size_t turns = orders_.size();
    return (first + (turn + turns - first % turns) % turns) * chunk_size_;
  }
  /// How much of this rank's data lies below an offset.
  [[nodiscard]] std::size_t data_below(std::size_t offset) const {
    return std::clamp(file_.view.position_of(offset), position_, position_ + bytes_) - position_;
  }

  void run_round() {
    const std::size_t round_end = (start_ / chunk_size_ + orders_.size()) * chunk_size_;
    const std::size_t done = start_ == nowhere ? 0 : data_below(round_end);
    const std::uint64_t next = done < bytes_ ? file_.view.offset_of(position_ + done) : nowhere;
    for (std::size_t turn = 0; turn < orders_.size(); ++turn) {
      if (orders_[turn].in_service) place_order(turn, next);
    }
    if (own_turn_ && orders_[*own_turn_].in_service) serve();
    wait(sends_);
    wait(own_data_);
    for (Order& order : orders_) {
      if (order.in_service) take_receipt(order);
    }
  }

  void place_order(std::size_t turn, std::uint64_t next) {
    Order& order = orders_[turn];
    Claim& claim = order.claim = {.next = next, .loss = loss_};
    std::size_t first = 0;
    if (start_ != nowhere && !has_lost()) {
      first = data_below(chunk_start(turn));
      claim.bytes = data_below(chunk_start(turn) + chunk_size_) - first;
    }
    if (claim.bytes > 0) {
      file_.view.list(position_ + first, claim.bytes, order.runs);
      claim.runs = order.runs.size();
      claim.low = order.runs.front().offset;
      claim.high = file_.view.offset_of(position_ + first + claim.bytes - 1) + 1;
    }
    order.awaited = post_receive(order.rank, Kind::receipt, {&order.receipt, sizeof(Receipt)});
    post_send(order.rank, Kind::claim, bytes_of(claim), sends_);
    if (claim.bytes == 0) return;
    post_send(order.rank, Kind::runs, std::as_bytes(std::span{order.runs}), sends_);
    if (writes_) {
      post_send(order.rank, Kind::data, order.tail.buffer<SendBuffer>(data_, first, claim.bytes),
                own_data_);
    } else {
      own_data_.push_back(post_receive(order.rank, Kind::data,
                                       order.tail.buffer<RecvBuffer>(data_, first, claim.bytes)));
    }
  }

  void take_receipt(Order& order) {
    if (!note(queue_.wait(order.awaited))) order.receipt = {};
    const Receipt& receipt = order.receipt;
    note(receipt.loss);
    order.in_service = receipt.next != nowhere;
    if (order.in_service) start_ = receipt.next;
    if (order.claim.bytes == 0 || receipt.failed_at >= order.claim.high) return;
    const std::size_t intact = data_below(std::max(receipt.failed_at, order.claim.low));
    if (intact < moved_.bytes) moved_ = {intact, static_cast<int>(receipt.system_error)};
  }

  // The aggregator's part.

  void serve() {
    receive_claims();
    if (low_ < high_) {
      if (high_ - low_ > capacity_) {
        capacity_ = std::min(chunk_size_, 2 * (high_ - low_));
        chunk_ = std::make_unique_for_overwrite<std::byte[]>(capacity_);
      }
      writes_ ? coverage_.reset(high_ - low_) : access_chunk();
      exchange_data();
      // Others must not wait for our data while we are in the kernel.
      if (writes_) wait(own_data_), access_chunk();
    }
    send_receipts();
  }

  void receive_claims() {
    std::vector<Request> requests;
    requests.reserve(claims_.size());
    for (int rank = 0; rank < comm_.size(); ++rank)
      requests.push_back(post_receive(rank, Kind::claim, {&claims_[rank], sizeof(Claim)}));
    receipt_ = {};
    low_ = nowhere;
    high_ = 0;
    for (std::size_t rank = 0; rank < claims_.size(); ++rank) {
      Claim& claim = claims_[rank];
      if (!note(queue_.wait(requests[rank]))) claim = {};
      note(claim.loss);
      receipt_.next = std::min(receipt_.next, claim.next);
      low_ = std::min(low_, claim.low);
      high_ = std::max(high_, claim.high);
    }
    if (low_ < high_ && high_ - low_ > chunk_size_) reject_claims();
  }

  /// Each aggregator starts with the rank after itself, so that they do not all ask the same one.
  void exchange_data() {
    std::size_t count = 0;
    for (int step = 1; step <= comm_.size(); ++step) {
      const int rank = (comm_.rank() + step) % comm_.size();
      if (claims_[rank].bytes == 0) continue;
      Client& client = count < clients_.size() ? clients_[count] : clients_.emplace_back();
      std::vector<Run>& runs = client.listed.runs();
      client.rank = rank;
      runs.resize(claims_[rank].runs);
      client.awaited = post_receive(rank, Kind::runs, std::as_writable_bytes(std::span{runs}));
      if (++count == ranks_served_at_once) serve_clients(std::exchange(count, 0));
    }
    serve_clients(count);
  }

  void serve_clients(std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      Client& client = clients_[i];
      if (!note(queue_.wait(client.awaited))) continue;
      check_runs(client.listed.runs());
      client.place = client.listed.in(chunk_.get(), low_);
      client.awaited = writes_ ? post_receive(client.rank, Kind::data, client.place.recv_buffer())
                               : queue_.isend(comm_.queue_rank(client.rank), label(Kind::data),
                                              part_that_was_read(client));
    }
    for (std::size_t i = 0; i < count; ++i) {
      Client& client = clients_[i];
      if (!client.awaited || !note(queue_.wait(client.awaited)) || !writes_) continue;
      for (const Run& run : client.listed.runs()) {
        for (std::size_t block = 0; block < run.count; ++block)
          coverage_.cover(run.offset - low_ + block * run.stride, run.length);
      }
    }
  }

  SendBuffer part_that_was_read(Client& client) const {
    SendBuffer buffer = client.place.send_buffer();
    if (receipt_.failed_at == nowhere) return buffer;
    buffer.size = 0;
    for (const Run& run : client.listed.runs()) {
      for (std::size_t block = 0; block < run.count; ++block) {
        const std::size_t start = std::min(run.offset + block * run.stride, receipt_.failed_at);
        buffer.size += std::min(run.length, receipt_.failed_at - start);
      }
    }
    return buffer;
  }

  void check_runs(std::span<const Run> runs) const {
    std::size_t before = 0;
    for (const Run& run : runs) {
      const std::size_t start = run.offset;
      const __uint128_t end =
          __uint128_t{run.count - 1} * static_cast<std::size_t>(run.stride) + start + run.length;
      if (run.inner != nullptr || run.before != before || run.length == 0 || start < low_ ||
          end > high_) {
        reject_claims();
      }
      before += run.bytes();
    }
  }
  [[noreturn]] void reject_claims() const {
    abort_job(MPI_ERR_INTERN, fmt::format("the ranks disagree on an access to '{}'", file_.name));
  }

  /// Reads all that was claimed and what lies between, or writes the covered runs.
  void access_chunk() {
    const std::size_t size = high_ - low_;
    std::unique_lock threads{file_.locking, std::defer_lock};
    if (file_.always_locks) threads.lock();
    const RangeLock lock{file_.always_locks, file_.fd.get(), Direction{writes_}, low_, size};
    if (lock.error() != 0) return note_failure(low_, lock.error());
    if (writes_) file_.unsynced = true;
    for (std::size_t start = writes_ ? coverage_.find(true, 0) : 0; start < size;) {
      const std::size_t end = writes_ ? coverage_.find(false, start) : size;
      const Moved moved = transfer(file_.fd.get(), Direction{writes_}, low_ + start,
                                   {chunk_.get() + start, end - start});
      if (moved.bytes < end - start) return note_failure(low_ + start + moved.bytes, moved.error);
      start = writes_ ? coverage_.find(true, end) : size;
    }
  }
  void note_failure(std::size_t offset, int system_error) {
    receipt_.failed_at = offset;
    receipt_.system_error = system_error;
  }

  void send_receipts() {
    receipt_.loss = loss_;
    if (has_lost()) receipt_.next = nowhere;
    for (int rank = 0; rank < comm_.size(); ++rank)
      post_send(rank, Kind::receipt, bytes_of(receipt_), sends_);
  }

  File& file_;
  Communicator& comm_ = *file_.communicator;
  Queue& queue_ = comm_.queue();
  std::size_t chunk_size_ = file_.hints.cb_buffer_size;
  bool writes_;
  std::size_t position_;
  Elements data_;
  std::size_t bytes_;
  Moved moved_;
  Loss loss_;
  std::uint64_t start_ = nowhere;  ///< The least offset of this round.
  std::deque<Order> orders_;
  std::vector<Request> sends_;
  std::vector<Request> own_data_;

  std::optional<std::size_t> own_turn_;
  std::vector<Claim> claims_;
  std::deque<Client> clients_;
  Receipt receipt_;
  std::size_t low_ = 0;  ///< What the claims span, and `chunk_` holds.
  std::size_t high_ = 0;
  std::unique_ptr<std::byte[]> chunk_;
  std::size_t capacity_ = 0;
  Coverage coverage_;
};

}  // namespace

Moved transfer_in_two_phases(FileCall& call, Direction direction, std::size_t position,
                             const Elements& data, std::size_t bytes) {
  std::unique_ptr<TwoPhase> rounds;
  Moved moved;
  try {
    rounds = std::make_unique<TwoPhase>(call.file(), direction, position, data, bytes);
    call.lost_rank().ok() ? void(moved = rounds->run()) : rounds->withdraw(call.lost_rank());
  } catch (const std::bad_alloc&) {
    Schedule::abort_for_lack_of_memory();
  }
  call.check_status(rounds->loss());
  return rounds->loss().ok() ? moved : Moved{};
}

}  // namespace tagwire::mpi
