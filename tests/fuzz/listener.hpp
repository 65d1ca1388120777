// A layer above the queue that uses active messages and revokes contexts, as MPI's recovery does.
#pragma once

#include <array>
#include <optional>

#include "lib/queue/engine.hpp"
#include "tests/fuzz/script.hpp"

namespace tagwire::fuzz {

class Listener {
 public:
  static constexpr Rank job_size = 4;

  explicit Listener(Engine& engine) : engine_(engine) {
    engine.active_messages().listen([this] {
      while (const auto event = engine_.active_messages().take()) on_event(*event);
    });
  }

  void call(Script& script) {
    const std::size_t choice = script.below(8);
    if (choice == 6) return engine_.revoke(Context{});
    if (choice == 7) return engine_.retire(Context{});
    const auto to = static_cast<Rank>(script.below(job_size + 2)) - 1;
    engine_.send_active(to, Context{}, Buffer(script.size() % 1024));
  }

  /// Must follow every step.
  void catch_up() {
    protocol::Operations& operations = engine_.operations();
    while (operations.callbacks_due()) operations.next_due().callback({});
    require(!engine_.active_messages().has_events(), "the listener is called for each event");
    for (Rank rank = 0; rank < job_size; ++rank) {
      const protocol::Peer* peer = engine_.peers().known(rank);
      const bool gone = peer != nullptr && (peer->failed() || peer->leaving);
      require(gone == heard_[rank].end.has_value(), "an event tells of each peer that has gone");
    }
  }

  /// The latest active message from `rank`, once.
  std::optional<protocol::Event> take_message(Rank rank) {
    return std::exchange(heard_.at(rank).message, std::nullopt);
  }

 private:
  struct Heard {
    std::optional<protocol::Event> message;
    std::optional<Errc> end;
  };

  void on_event(const protocol::Event& event) {
    require(event.body.size() <= protocol::max_eager, "an active message has a bounded size");
    if (event.error == Errc::revoked) engine_.revoke(event.context);
    if (event.source >= job_size) return;  // A stranger's number may pass to another.
    Heard& heard = heard_.at(event.source);
    // A peer that is closing still sends active messages.
    require(heard.end.value_or(Errc::peer_closed) == Errc::peer_closed,
            "no event follows that of a failure");
    if (event.error == Errc::ok) {
      heard.message = event;
    } else if (event.error != Errc::revoked) {
      heard.end = event.error;
    }
  }

  Engine& engine_;
  std::array<Heard, job_size> heard_;
};

}  // namespace tagwire::fuzz
