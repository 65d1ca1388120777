// The UDP wire on loopback.
#include "transports/udp/udp.hpp"

#include <poll.h>

#include <filesystem>

#include "tests/transport/wire/conformance.hpp"
#include "transports/udp/batches.hpp"

namespace tagwire::test {
namespace {

constexpr std::string_view v4 = "TAGWIRE_DEVICES=lo";
constexpr std::string_view v6 = "TAGWIRE_DEVICES=::1";
constexpr std::string_view plain = "TAGWIRE_UDP_OFFLOAD=off";

INSTANTIATE_TEST_SUITE_P(
    Udp, WireConformance,
    testing::Values(WireKind{"v4", make_udp_wire, {v4}},
                    WireKind{"v4_plain", make_udp_wire, {v4, plain}},
                    WireKind{"v4_small_buffer", make_udp_wire, {v4, "TAGWIRE_UDP_BUFFER=212992"}},
                    WireKind{"v6", make_udp_wire, {v6}},
                    WireKind{"v6_plain", make_udp_wire, {v6, plain}}),
    testing::PrintToStringParamName());

WireKind udp(std::vector<std::string_view> settings) {
  return {"udp", make_udp_wire, std::move(settings)};
}

template <class Action>
void expect_error(const Action& action, std::string_view words) {
  try {
    action();
    ADD_FAILURE() << "no error about " << words;
  } catch (const Error& error) {
    EXPECT_NE(std::string_view{error.what()}.find(words), std::string_view::npos) << error.what();
  }
}

std::size_t leading_run(const std::vector<std::size_t>& sizes) {
  std::vector<std::byte> memory(16 << 10);
  std::vector<Datagram> burst(sizes.size());
  for (std::size_t i = 0; i < sizes.size(); ++i) burst[i].head = {memory.data(), sizes[i]};
  return udp::Run::leading(burst).count;
}

TEST(UdpWire, RunsAreLongButNeedLittlePadding) {
  EXPECT_EQ(leading_run(std::vector<std::size_t>(100, 1472)), 44U);
  EXPECT_EQ(leading_run(std::vector<std::size_t>(100, 100)), 64U);
  EXPECT_EQ(leading_run({1000, 750, 1000, 749, 1000}), 4U);
  EXPECT_EQ(leading_run({750, 1000, 1001}), 2U);
  EXPECT_EQ(leading_run({100, 1000}), 1U);
}

TEST(UdpWire, EndsNeedNotAgreeOnOffload) {
  WireEnd with{udp({v4})};
  WireEnd without{udp({v4, plain})};
  const std::vector<std::size_t> sizes{1000, 1000, 900, 1000, 10};
  with.send(*with->resolve(without->address()), sizes);
  without.expect(sizes);
  without.send(*without->resolve(with->address()), sizes);
  with.expect(sizes);
}

// The first runs fill the buffer in which they are joined, so the next go from where they lie.
TEST(UdpWire, SmallSegmentsArriveWholeWhetherJoinedOrNot) {
  WireEnd left{udp({v4})};
  WireEnd right{udp({v4})};
  std::vector<std::size_t> sizes(10, 300);
  for (std::size_t i = 0; i < 54; ++i) sizes.push_back(1400 + i % 3 * 50);
  for (const bool gathered : {false, true}) {
    left.send(*left->resolve(right->address()), sizes, gathered);
    right.expect(sizes);
  }
}

TEST(UdpWire, TheKernelCopiesIntoTheStartOfAPage) {
  WireEnd end{udp({v4})};
  end.send(*end->resolve(end->address()), {1000});
  pollfd arrival{end->descriptor(), POLLIN, 0};
  ASSERT_EQ(poll(&arrival, 1, 10'000), 1);
  const std::span<const Arrival> arrivals = end->receive();
  ASSERT_EQ(arrivals.size(), 1U);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(arrivals[0].bytes.data()) % 4096, 0U);
}

TEST(UdpWire, EightBusyRoutesAtATimeHaveSocketsOfTheirOwn) {
  using Entries = std::filesystem::directory_iterator;
  const auto descriptors = [] { return std::distance(Entries{"/proc/self/fd"}, Entries{}); };
  WireEnd end{udp({v4})};
  const auto before = descriptors();
  for (int round = 0; round < 2; ++round) {
    std::array<std::unique_ptr<Route>, 9> routes;
    for (auto& route : routes) {
      route = end->resolve(end->address());
      for (int i = 0; i < 256; ++i) end.send(*route, {WireEnd::smallest});
    }
    EXPECT_EQ(descriptors(), before + 8) << round;
  }
}

TEST(UdpWire, LeavesOtherDevicesToOtherWires) {
  EXPECT_NO_THROW(WireEnd{udp({"TAGWIRE_DEVICES=mlx5_0:1, lo"})});
  expect_error([] { WireEnd{udp({"TAGWIRE_DEVICES=mlx5_0:1"})}; }, "mlx5_0:1 names no network");
}

TEST(UdpWire, SaysWhenFamiliesDiffer) {
  WireEnd left{udp({v4})};
  WireEnd right{udp({v6})};
  expect_error([&] { left->resolve(right->address()); }, "::1 needs an IPv6 interface");
}

TEST(UdpWire, SaysWhenNoPortIsFree) {
  WireEnd first{udp({v4})};
  const std::string where = first->resolve(first->address())->describe();
  const std::string setting = "TAGWIRE_UDP_PORTS=" + where.substr(where.rfind(':') + 1);
  expect_error([&] { WireEnd{udp({v4, setting})}; }, setting);
}

TEST(UdpWire, RefusesBadSettings) {
  for (const std::string_view setting :
       {"TAGWIRE_UDP_PORTS=0", "TAGWIRE_UDP_PORTS=9-8", "TAGWIRE_UDP_PORTS=7000-70000",
        "TAGWIRE_UDP_PORTS=7000-", "TAGWIRE_UDP_OFFLOAD=maybe", "TAGWIRE_UDP_BUFFER=1"}) {
    expect_error([&] { Surroundings{{setting}}; }, setting);
  }
}

}  // namespace
}  // namespace tagwire::test
