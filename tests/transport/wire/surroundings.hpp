// What a wire needs in order to be made without a queue.
#pragma once

#include <string_view>
#include <vector>

#include "lib/transport/transport.hpp"

namespace tagwire::test {

class Surroundings final : private Sink {
 public:
  /// `variables` are settings, as "NAME=value".
  explicit Surroundings(const std::vector<std::string_view>& variables)
      : settings_(Settings::from(variables)) {}

  TransportContext context() { return {{1, 0}, settings_, counters_, *this}; }

 private:
  void accept(const Identity& /*peer*/, Link& /*link*/) override {}
  bool deliver(Link& /*link*/, const Header& /*header*/, Bytes /*payload*/) override {
    return true;
  }
  void transferred(Transfer& /*transfer*/, bool /*copied*/) override {}
  void landed(Link& /*link*/, std::uint32_t /*notice*/) override {}
  void declined(Link& /*link*/, std::string_view /*reason*/) override {}
  void lost(Link& /*link*/, std::string_view /*reason*/) override {}

  Settings settings_;
  Counters counters_;
};

}  // namespace tagwire::test
