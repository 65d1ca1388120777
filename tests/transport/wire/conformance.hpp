// The contract of lib/transport/wire.hpp as tests, for two wires on a path that loses nothing:
//
//   INSTANTIATE_TEST_SUITE_P(Mine, WireConformance,
//                            testing::Values(WireKind{"plain", make_my_wire, {}}),
//                            testing::PrintToStringParamName());
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <ostream>

#include "lib/transport/wire.hpp"
#include "tests/transport/wire/surroundings.hpp"

namespace tagwire::test {

struct WireKind {
  std::string name;
  std::function<std::unique_ptr<Wire>(const TransportContext&)> make;
  std::vector<std::string_view> settings;
};

inline void PrintTo(const WireKind& kind, std::ostream* out) { *out << kind.name; }

/// A wire, and registered memory to send from.
class WireEnd {
 public:
  static constexpr std::size_t capacity = 256;  ///< The most datagrams of one send().
  static constexpr std::size_t smallest = 8;

  explicit WireEnd(const WireKind& kind);

  Wire* operator->() { return wire_.get(); }

  /// Sends datagrams of these sizes, each with contents of its own. With `gathered`, most of each
  /// is a body.
  void send(Route& route, const std::vector<std::size_t>& sizes, bool gathered = false);
  /// Checks that exactly what one send() sent arrives, intact and in any order.
  void expect(const std::vector<std::size_t>& sizes);

 private:
  /// Heads take turns, since a device need not report each one as it finishes.
  static constexpr std::size_t slots = 2 * capacity;

  std::size_t sent_ = 0;
  Surroundings surroundings_;
  std::vector<std::byte> memory_;
  std::vector<std::byte> lender_;
  std::unique_ptr<Wire> wire_;
  std::uint32_t key_ = 0;
};

class WireConformance : public testing::TestWithParam<WireKind> {
 protected:
  /// Sends from left to right, never more at once than the backlog.
  void pass(const std::vector<std::size_t>& sizes, bool gathered = false);

  WireEnd left_{GetParam()};
  WireEnd right_{GetParam()};
  std::unique_ptr<Route> rightwards_ = left_->resolve(right_->address());
  std::unique_ptr<Route> leftwards_ = right_->resolve(left_->address());
};

}  // namespace tagwire::test
