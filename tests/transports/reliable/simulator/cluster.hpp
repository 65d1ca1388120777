// Ranks on a simulated network, each a real Engine over a real ReliableTransport.
//
// A rank runs only when a packet wakes it or at a time that its transport has asked for, so a
// forgotten timer is a hang. Whatever must never happen throws std::logic_error.
#pragma once

#include <list>
#include <optional>

#include "lib/queue/engine.hpp"
#include "tests/transports/reliable/simulator/network.hpp"
#include "transports/reliable/reliable.hpp"

namespace tagwire::simulator {

class Node {
 public:
  enum class Mode : std::uint8_t {
    waiting,    ///< In the library.
    computing,  ///< Only the progress thread runs.
    frozen,     ///< Nothing runs.
  };

  Node(Network& network, Engine::Config config, const Device& device);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  /// The nth message from one rank to another has contents of its own, which the nth receive
  /// checks.
  void send(Rank to, std::size_t size, bool synchronous = false);
  void receive(Rank from, std::size_t size);
  void set_mode(Mode mode);
  /// Closes the queue as an application would, once every request has completed.
  void close_when_done();

  [[nodiscard]] std::size_t pending() const { return requests_.size(); }
  [[nodiscard]] bool gone() const { return life_ == Life::gone; }
  /// No request is open, and all that was sent is acknowledged.
  [[nodiscard]] bool idle() { return gone() || (requests_.empty() && engine.settled()); }
  [[nodiscard]] std::uint64_t count(Count which) { return engine.counters()[which]; }

  Engine engine;
  std::vector<std::string> errors;  ///< Of the requests that failed.
  std::size_t received = 0;

 private:
  enum class Life : std::uint8_t { working, finishing, closing, lingering, gone };

  struct Request {
    protocol::Operation* operation;
    std::vector<std::byte> buffer;
    std::uint64_t contents;
  };

  void wake_within(Duration delay);
  void after_call();
  /// These return how long the rank may then sleep.
  Duration run();
  Duration wait();
  Duration shortest(Duration (ReliableTransport::*call)());
  void collect();

  Network& network_;
  std::vector<std::unique_ptr<ReliableTransport>> transports_;
  std::list<Request> requests_;
  std::vector<std::uint32_t> sends_;  ///< By rank.
  std::vector<std::uint32_t> receives_;
  std::optional<Network::Agenda::iterator> alarm_;
  Mode mode_ = Mode::waiting;
  Life life_ = Life::working;
};

class Cluster {
 public:
  /// Timeouts so long that no keep-alive hides a hang.
  static Settings patient_settings();

  /// `device_of` is asked once for each rank.
  explicit Cluster(Rank size, const Settings& settings = patient_settings(), std::uint64_t seed = 1,
                   const std::function<Device(Network&)>& device_of = {});
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  /// The nodes say goodbye, when what a test's rule refers to has gone.
  ~Cluster() { network.drops = nullptr; }

  Node& operator[](Rank rank) { return *nodes.at(rank); }
  /// A send and its receive.
  void transfer(Rank from, Rank to, std::size_t size);

  /// False if `limit` passes first.
  [[nodiscard]] bool run_until(const std::function<bool()>& done, Duration limit = 10min);
  void run_for(Duration time);
  /// Runs until every rank is idle. Returns what has gone wrong, or nothing.
  [[nodiscard]] std::string finish(Duration limit = 10min);
  [[nodiscard]] std::uint64_t total(Count which) const;

  Network network;
  std::vector<Address> directory;
  std::vector<std::unique_ptr<Node>> nodes;
};

}  // namespace tagwire::simulator
