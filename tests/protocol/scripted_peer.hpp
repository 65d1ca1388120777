// An engine whose peers are played by the test, message by message.
#pragma once

#include <array>
#include <deque>
#include <vector>

#include "lib/queue/engine.hpp"

namespace tagwire {

/// Records what the engine posts.
class ScriptedLink final : public Link {
 public:
  struct Posted {
    Header header;
    std::vector<std::byte> payload;
  };

  ScriptedLink() : Link({.max_payload = 1024, .eager_limit = 4096}) {}

  bool inject(const Header& header, Bytes payload) override {
    Cursor cursor{SendBuffer{payload}};
    return send(header, cursor, 0, payload.size());
  }
  bool send(const Header& header, Cursor& payload, std::size_t offset,
            std::size_t length) override {
    if (full || !connected) return false;
    payload.read(offset,
                 posted.emplace_back(Posted{header, std::vector<std::byte>(length)}).payload);
    return true;
  }
  std::optional<RegisteredBuffer> register_memory(Bytes /*buffer*/,
                                                  RegisteredBuffer::To to) override {
    if (to == RegisteredBuffer::To::reads) ++offers_to_read;
    return std::nullopt;
  }
  bool get(Transfer& /*transfer*/) override {
    ++copies_asked;
    return false;
  }
  Put put(Bytes /*part*/, const RemoteBuffer& /*remote*/, std::uint32_t /*notice*/) override {
    ++copies_asked;
    return Put::refused;
  }
  void disconnect() override { connected = false; }

  std::deque<Posted> posted;
  int copies_asked = 0;
  int offers_to_read = 0;
  bool full = false;
  bool connected = true;
};

class OneLink final : public Transport {
 public:
  explicit OneLink(Link& link) : link_(link) {}

  [[nodiscard]] std::string_view name() const override { return "scripted"; }
  [[nodiscard]] std::vector<std::byte> address() const override { return {}; }
  Link& connect(const Identity& /*peer*/, Bytes /*address*/) override { return link_; }
  bool poll() override { return false; }

 private:
  Link& link_;
};

/// Gives `engine` a device that is named by `number`, and reaches any peer by `link`.
inline void add_device(Engine& engine, std::size_t number, Link& link, double bandwidth) {
  engine.router().add(std::make_unique<OneLink>(link),
                      {.transport = "", .device = std::to_string(number), .merit = {bandwidth}});
}

/// Rank 0 of three.
struct ScriptedJob {
  explicit ScriptedJob(std::vector<std::string_view> settings = {})
      : engine({{key, 0}, 3, Settings::from(settings), nullptr}) {
    for (const Rank rank : {1, 2}) sink().accept({key, rank}, links.at(rank));
  }

  Sink& sink() { return engine.transport_context().sink; }
  void arrive(Rank from, const Header& header, Bytes payload = {}) {
    if (links.at(from).connected) sink().deliver(links.at(from), header, payload);
  }

  static constexpr std::uint64_t key = 99;
  std::array<ScriptedLink, 3> links;
  Engine engine;
};

}  // namespace tagwire
