// A job in one process. Each rank is a fiber that calls the real MPI layer, and under that the
// queue is replaced (see queue.cpp) by messages on the model's links. A run follows from its seed.
//
// A rank has no shared segment, window or file, and cannot probe or cancel a send. Its errors
// return.
#pragma once

#include <list>
#include <map>
#include <set>

#include "lib/mpi/communicators/communicator.hpp"
#include "lib/protocol/active_messages.hpp"
#include "tests/mpi/simulator/fiber.hpp"
#include "tests/mpi/simulator/model.hpp"
#include "tests/transports/reliable/simulator/network.hpp"

namespace tagwire::scale {

struct Conditions {
  std::uint64_t seed = 1;
  /// Each message and each wake-up is late by up to this. One sender's messages stay in order.
  Duration jitter{};
  /// The chance that a short message too waits for its receive.
  double unbuffered = 0;
  /// Each of these ranks dies instead of starting a send, a receive or a wait, after so many.
  std::map<Rank, std::int64_t> deaths{};
  /// Each other rank learns of a death within this, and loses what is still on its way from there.
  Duration detection = std::chrono::microseconds{20};
};

/// What a rank has done so far.
struct Traffic {
  std::int64_t steps = 0;     ///< As Conditions::deaths counts them.
  std::int64_t messages = 0;  ///< That it sent.
  std::int64_t bytes = 0;
};

/// A communicator that is used much would otherwise ask for a shared segment. MPI_COMM_WORLD never
/// does.
void keep_on_messages(MPI_Comm comm);

class Cluster {
 public:
  explicit Cluster(NodeLayout layout, Conditions conditions = {});
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  /// Runs `program` once on each rank, with MPI running. A death unwinds it. Returns what has gone
  /// wrong, or nothing: a rank waits for ever, or nobody died and a message is never received.
  [[nodiscard]] std::string run(const std::function<void(Rank)>& program);

  /// Before that. From `when` on each of the two takes the other for dead, within the time of
  /// detection, and nobody else does.
  void cut(Rank one, Rank other, Duration when);

  [[nodiscard]] const Traffic& traffic(Rank rank) const;
  [[nodiscard]] bool died(Rank rank) const;
  [[nodiscard]] Duration elapsed() const { return network_.now() - start_; }
  /// A hash of the order in which messages arrived.
  [[nodiscard]] std::uint64_t history() const { return history_; }

  // For the queue of the rank that is running. There is one cluster at a time.
  static bool exists();
  static Cluster& current();
  /// False if `outcome` is not needed, since the send has ended.
  bool send(Rank to, Label label, const SendBuffer& data, detail::Outcome& outcome);
  void receive(Rank from, const Pattern& pattern, const RecvBuffer& room, detail::Outcome& outcome);
  void cancel(const detail::Outcome& outcome);
  void release(detail::Outcome* outcome);
  void on_completion(Request request, Callback callback);
  /// Lets some time pass if there is nothing to do.
  bool progress();
  void wait_until(const std::function<bool()>& ready);

  /// Runs callbacks for so long.
  void sleep(Duration time);

  // See FaultAccess.
  void listen(std::function<void()> listener);
  std::optional<protocol::Event> take_event();
  void send_active(Rank to, Context context, Bytes body);
  [[nodiscard]] bool is_gone(Rank peer) const;
  [[nodiscard]] bool has_failed(Rank peer) const;
  [[nodiscard]] std::vector<Rank> failed() const;
  void revoke(Context context);
  [[nodiscard]] bool is_revoked(Context context) const;
  /// As MPI_Finalize, but only active messages follow it: the others get a goodbye, and this rank
  /// goes on answering until they have all left.
  void leave();

 private:
  struct Process;
  struct Parcel;
  struct Posted;
  struct Death {};

  void live(Process& process, const std::function<void(Rank)>& program);
  void resume(Process& process);
  void wake(Process& process, Duration delay = {});
  void block();
  void take_step();
  bool run_callbacks();

  /// How long from now until `bytes` have got there.
  Duration carry(Rank from, Rank to, std::size_t bytes);
  /// Runs `arrival` after all that the running rank has sent to `to`.
  void post(Rank to, std::size_t bytes, std::function<void()> arrival);
  void arrive(const std::shared_ptr<Parcel>& parcel);
  void report(Process& process, protocol::Event event);
  void match(const std::shared_ptr<Parcel>& parcel, const Posted& posted);
  void finish(Rank rank, detail::Outcome& outcome, const Status& status);

  void die(Process& process);
  void bounce(const Parcel& parcel, Errc error = Errc::peer_failed);
  void learn_of_death(Process& process, Rank dead);
  [[nodiscard]] std::string faults() const;

  NodeLayout layout_;
  Conditions conditions_;
  simulator::Network network_;  ///< For its clock, its events and its random numbers.
  Instant start_;
  Links links_;
  std::vector<std::unique_ptr<detail::Outcome>> abandoned_;
  std::vector<std::unique_ptr<Process>> processes_;
  Process* running_ = nullptr;
  std::uint64_t history_ = 0;
};

}  // namespace tagwire::scale
