// Rank 0 of four. Ranks 1 and 2 are behind the reliable transport, and rank 3 is right at the Sink.
#include "tests/fuzz/application.hpp"
#include "tests/fuzz/listener.hpp"
#include "tests/fuzz/peers.hpp"
#include "tests/fuzz/targets.hpp"
#include "transports/reliable/reliable.hpp"

namespace tagwire::fuzz {
namespace {

using namespace std::chrono_literals;

constexpr Rank direct_rank = 3;
constexpr Duration timeout = 1s;

Address address_of(Rank rank) {
  Buffer route;
  append(route, bytes_of(peer_epoch));
  route.push_back(static_cast<std::byte>(rank));
  return QueueAddress{{job_key, rank}, {{"scripted", route}}}.serialize();
}

Settings settings_from(Script& script) {
  static const Settings defaults = Settings::from();
  Settings settings = defaults;
  settings.peer_timeout = settings.connect_timeout = timeout;
  settings.tid_window = 1024;
  if (script.flag()) settings.tid_slots = 1 + script.below(8);
  if (script.flag()) settings.unexpected_budget = script.size();
  if (script.flag()) settings.eager_limit = script.size();
  if (script.seldom()) settings.max_unexpected = 4;
  return settings;
}

class Job {
 public:
  explicit Job(Script& script)
      : script_(script),
        engine_({{job_key, 0}, Listener::job_size, settings_from(script), address_of}) {
    auto wire = std::make_unique<ScriptedWire>(
        Wire::Limits{Wire::least_mtu * (1 + script.below(2)), 8, !script.flag()});
    wire_ = wire.get();
    wire_->slow_device = script.flag();
    wire_->on_send = [this](std::uint8_t address, const Datagram& datagram) {
      peers_[address == 2 ? 1 : 0].hear(datagram);
    };
    auto transport = std::make_unique<ReliableTransport>(
        engine_.transport_context(), std::move(wire), [this] { return now_; }, own_epoch);
    transport_ = transport.get();
    engine_.router().add(std::move(transport));
    sink().accept({job_key, direct_rank}, direct_);
    if (!script.seldom()) get_busy();
  }

  void play() {
    while (!script_.ended()) {
      step();
      listener_.catch_up();
      application_.reap();
    }
    if (outlast_peers_) fall_silent();
    engine_.shut_down();
    application_.reap();
    require(application_.idle(), "closing ends every request");
  }

 private:
  Sink& sink() { return engine_.transport_context().sink; }

  /// Connects rank 1, and leaves rendezvous sends and receives pending with it and with rank 3.
  void get_busy() {
    for (const Rank rank : {1, direct_rank}) {
      application_.send(rank, Tag{0}, 6000, false, true);
      application_.receive({rank, Tag{0}}, 3000, false);
    }
    const std::array<std::uint8_t, 2> reply{0, 7};
    Script script{std::as_bytes(std::span{reply})};
    arrive(peers_[0].speak(script), false);
    engine_.service();
    application_.reap();
  }

  void arrive(Buffer datagram, bool congested) {
    if (wire_->inbox.empty()) datagrams_.clear();
    wire_->inbox.push_back({datagrams_.emplace_back(std::move(datagram)), congested});
  }

  void step() {
    const std::size_t choice = script_.below(16);
    if (choice < 6) {
      Buffer datagram = peers_[choice / 5].speak(script_);
      arrive(std::move(datagram), script_.seldom());
      return progress();
    }
    if (choice < 9) return tell_sink();
    if (choice < 13) return application_.call(script_);
    if (choice == 15) return upset();
    now_ += script_.size() * 4us;
    progress();
  }

  void progress() {
    const std::size_t choice = script_.below(8);
    if (choice < 4) engine_.progress();
    if (choice == 4) engine_.service();
    if (choice == 5 || choice == 6) transport_->async_poll();
    if (choice == 4 && closing_) engine_.wound_down();
  }

  void tell_sink() {
    if (!direct_.connected) return;
    if (direct_.reads.empty() || script_.flag()) {
      const Message message = direct_.peer.speak(script_);
      sink().deliver(direct_, message.header, message.payload);
      if (protocol::kind_of(message.header) == protocol::Kind::active) check_active(message);
      return;
    }
    Transfer& transfer = *direct_.reads.back();
    direct_.reads.pop_back();
    std::fill(transfer.local.begin(), transfer.local.end(), std::byte{1});
    sink().transferred(transfer, script_.flag());
  }

  void check_active(const Message& part) {
    // A bent greeting may have let another peer speak for this rank.
    if (engine_.peers().known(direct_rank)->other_link != nullptr) return;
    listener_.catch_up();
    const std::optional<protocol::Event> heard = listener_.take_message(direct_rank);
    const bool whole = direct_.connected && protocol::value_of(part.header) == 0;
    require(heard.has_value() == whole, "an active message is heard once it is whole");
    append(active_body_, part.payload);
    if (!heard) return;
    require(heard->body == active_body_ && heard->context == Context{part.header.first},
            "an active message is its parts, joined");
    active_body_.clear();
  }

  void upset() {
    switch (script_.below(16)) {
      case 0: wire_->room = script_.below(8); break;
      case 1: direct_.full = true; break;
      case 2: wire_->refuses_memory = true; break;
      case 3: outlast_peers_ = true; break;
      case 4: {
        const Bytes raw = script_.bytes(script_.any());
        return arrive({raw.begin(), raw.end()}, false);
      }
      case 5: return connect_by_address();
      case 6:
        transport_->arm();
        transport_->begin_sleep();
        engine_.service();
        break;
      case 7:
        if (script_.seldom()) wire_->trouble = "the device has gone";
        if (script_.seldom() && direct_.connected) sink().lost(direct_, "it died");
        break;
      case 8:
        closing_ |= script_.flag();
        if (closing_) engine_.begin_closing();
        break;
      case 9:
      case 10: return listener_.call(script_);
      default: recover();
    }
  }

  void recover() {
    wire_->room = SIZE_MAX;
    wire_->in_device = 0;
    wire_->refuses_memory = direct_.full = false;
  }

  void connect_by_address() {
    const Buffer address = script_.damaged(address_of(static_cast<Rank>(script_.below(6))));
    try {
      engine_.connect(address);
    } catch (const Error& error) {
      require(error.code() != Errc::ok, "a refusal has a cause");
    }
  }

  void fall_silent() {
    for (int sweep = 0; sweep < 80; ++sweep) {
      now_ += timeout;
      engine_.service();
      engine_.progress();
    }
    listener_.catch_up();
    application_.reap();
    require(!application_.awaits(1) && !application_.awaits(2), "nothing awaits a silent peer");
  }

  Script& script_;
  Instant now_{1h};
  std::array<PacketPeer, 2> peers_{PacketPeer{1}, PacketPeer{2}};
  std::vector<Buffer> datagrams_;  ///< Those of the wire's inbox.
  DirectLink direct_;
  Buffer active_body_;  ///< What has come by it of an active message.
  Engine engine_;
  Listener listener_{engine_};
  Application application_{engine_};
  ScriptedWire* wire_ = nullptr;
  ReliableTransport* transport_ = nullptr;
  bool closing_ = false;
  bool outlast_peers_ = false;
};

}  // namespace

void play_job(Script& script) { Job{script}.play(); }

}  // namespace tagwire::fuzz
