// The device layer's decisions, on made-up ports. The suites named Ud* need the guest.
#include <arpa/inet.h>

#include "lib/queue/pairing.hpp"
#include "tests/transport/wire/conformance.hpp"
#include "transports/verbs/survey.hpp"
#include "transports/verbs/ud.hpp"
#include "transports/verbs/ud_queues.hpp"

namespace tagwire::verbs {
namespace {

using namespace std::chrono_literals;
using Variables = std::vector<std::string_view>;

constexpr ibv_gid_type v1 = IBV_GID_TYPE_ROCE_V1;
constexpr ibv_gid_type v2 = IBV_GID_TYPE_ROCE_V2;

Gid gid(const char* text) {
  Gid result{};
  EXPECT_EQ(inet_pton(AF_INET6, text, result.data()), 1) << text;
  return result;
}

PortFacts roce(std::string device = "mlx5_0") {
  PortFacts facts;
  facts.device = std::move(device);
  facts.number = 1;
  facts.transport = IBV_TRANSPORT_IB;
  facts.attributes.state = IBV_PORT_ACTIVE;
  facts.attributes.link_layer = IBV_LINK_LAYER_ETHERNET;
  facts.attributes.active_mtu = IBV_MTU_1024;
  facts.attributes.active_speed = 32;
  facts.attributes.active_width = 2;
  facts.pci_id = {0x15b3, 0x1017};
  facts.partitions = {0xffff};
  facts.gids = {
      {gid("fe80::1"), 0, v1, "eth0"},          {gid("fe80::1"), 1, v2, "eth0"},
      {gid("::ffff:10.0.0.1"), 2, v1, "eth0"},  {gid("::ffff:169.254.0.1"), 3, v2, "eth0"},
      {gid("fd00::1"), 4, v2, "eth0"},          {gid("::ffff:10.0.0.1"), 5, v2, "eth0"},
      {gid("::ffff:10.7.0.1"), 6, v2, "eth0.7"}};
  return facts;
}

PortFacts infiniband() {
  PortFacts facts = roce();
  facts.attributes.link_layer = IBV_LINK_LAYER_INFINIBAND;
  facts.attributes.lid = 7;
  facts.gids = {{gid("fe80::2:1"), 0, IBV_GID_TYPE_IB, "ib0"}};
  return facts;
}

Port port(const PortFacts& facts, const Variables& variables = {}) {
  return Port{facts, Settings::from(variables)};
}

std::string error_of(const auto& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

bool mentions(const std::string& text, std::string_view words) {
  return text.find(words) != std::string::npos;
}

TEST(Gids, VersionTwoThenRoutableThenIpv4) {
  PortFacts facts = roce();
  for (const std::uint32_t best : {5, 6, 4, 3, 1, 2, 0}) {
    EXPECT_EQ(port(facts).gid_index, best);
    std::erase_if(facts.gids, [&](const GidEntry& it) { return it.index == best; });
  }
  EXPECT_EQ(port(facts).rejection, "has no GID");
}

TEST(Gids, FollowTheSettings) {
  EXPECT_EQ(port(roce(), {"TAGWIRE_VERBS_GID_INDEX=2"}).address.gid_type, v1);
  EXPECT_EQ(port(roce(), {"TAGWIRE_VERBS_GID_INDEX=9"}).rejection,
            "has no GID at TAGWIRE_VERBS_GID_INDEX=9");
  EXPECT_EQ(port(roce(), {"TAGWIRE_DEVICES=eth0.7"}).gid_index, 6);
  EXPECT_EQ(port(roce(), {"TAGWIRE_DEVICES=fd00::1"}).gid_index, 4);
  EXPECT_EQ(port(roce(), {"TAGWIRE_DEVICES=eth9,mlx5_0:1"}).preference, 1);
  EXPECT_EQ(port(roce(), {"TAGWIRE_DEVICES=mlx5_0:2"}).rejection, "is not in TAGWIRE_DEVICES");
}

TEST(Partitions, FullMembershipComesFirst) {
  PortFacts facts = infiniband();
  facts.partitions = {0x7fff, 0x8000, 0x0002, 0x8001, 0x8002};
  EXPECT_EQ(port(facts).partition_index, 3);
  EXPECT_EQ(port(facts, {"TAGWIRE_VERBS_PARTITION=0x2"}).partition_index, 4);
  EXPECT_EQ(port(facts, {"TAGWIRE_VERBS_PARTITION=0xffff"}).address.partition, 0x7fff);
  EXPECT_EQ(port(facts, {"TAGWIRE_VERBS_PARTITION=0x8003"}).rejection,
            "is not in TAGWIRE_VERBS_PARTITION=0x8003");
}

TEST(Ports, AreRankedAndRejectedWithReasons) {
  std::vector<PortFacts> all{roce("down"), roce("soft"), roce("old"), roce("new"), roce("fast")};
  all[0].attributes.state = IBV_PORT_DOWN;
  all[1].pci_id = {};
  all[1].attributes.active_speed = 128;
  all[3].pci_id.device = 0x1021;
  all[4].attributes.active_speed = 64;
  const auto ranked = [&](const Variables& variables) {
    std::vector<Port> ports;
    ports.reserve(all.size());
    for (const PortFacts& facts : all) ports.push_back(port(facts, variables));
    rank(ports);
    return ports;
  };
  std::string order;
  for (const Port& it : ranked({})) order += it.device + " ";
  EXPECT_EQ(order, "fast new old soft down ");
  EXPECT_EQ(best_of(ranked({"TAGWIRE_DEVICES=down,old,fast"})).name, "old:1");
  const std::string error = error_of([&] { best_of(ranked({"TAGWIRE_DEVICES=down"})); });
  EXPECT_TRUE(mentions(error, "down:1 is not active") && mentions(error, "new:1 is not in"));
}

TEST(Addresses, PackSmallAndRefuseEveryTruncation) {
  for (const auto& [address, size] : {std::pair{port(roce()).address, 10U},
                                      {port(infiniband()).address, 14U},
                                      {port(roce(), {"TAGWIRE_DEVICES=fd00::1"}).address, 22U}}) {
    std::vector<std::byte> packed;
    address.pack(packed);
    EXPECT_EQ(packed.size(), size);
    for (std::size_t length = 0; length < size; ++length) {
      Bytes part = Bytes{packed}.first(length);
      EXPECT_THROW(PortAddress::unpack(part), Error);
    }
    packed.emplace_back();
    Bytes rest = packed;
    EXPECT_TRUE(PortAddress::unpack(rest) == address);
    EXPECT_EQ(rest.size(), 1);
  }
}

TEST(Addresses, ReachOnlyTheirOwnFabric) {
  const PortAddress ethernet = port(roce()).address;
  const PortAddress fabric = port(infiniband()).address;
  const auto with = [](PortAddress address, const char* text, std::uint16_t partition = 0xffff) {
    address.gid = gid(text);
    address.partition = partition;
    return address;
  };
  const PortAddress limited = with(fabric, "fe80::9", 0x7fff);
  EXPECT_EQ(obstacle_between(ethernet, with(ethernet, "::ffff:10.9.9.9")), "");
  EXPECT_EQ(obstacle_between(fabric, limited), "");
  EXPECT_EQ(obstacle_between(ethernet, fabric), "it is on InfiniBand and we are on RoCE v2");
  EXPECT_PRED2(mentions, obstacle_between(limited, limited), "limited members");
  EXPECT_PRED2(mentions, obstacle_between(ethernet, with(ethernet, "fd00::2")), "IPv6");
  EXPECT_PRED2(mentions, obstacle_between(fabric, with(fabric, "fec0::9")), "subnet");
  EXPECT_PRED2(mentions, obstacle_between(fabric, with(fabric, "fe80::9", 0x8001)), "partition");
}

TEST(Paths, AreGlobalOnlyWhereTheyMustBe) {
  const Variables variables{"TAGWIRE_VERBS_SERVICE_LEVEL=3", "TAGWIRE_VERBS_TRAFFIC_CLASS=106"};
  const auto path = [&](const PortFacts& facts) {
    return port(facts).path_to(port(facts).address, Settings::from(variables));
  };
  const ibv_ah_attr global = path(roce());
  EXPECT_TRUE(global.is_global && global.grh.sgid_index == 5 && global.grh.traffic_class == 106);
  PortFacts facts = infiniband();
  EXPECT_TRUE(!path(facts).is_global && path(facts).dlid == 7 && path(facts).sl == 3);
  facts.attributes.flags = IBV_QPF_GRH_REQUIRED;
  EXPECT_TRUE(path(facts).is_global);
}

TEST(Timeouts, RoundUpAndNeverMeanForEver) {
  for (const auto& [time, code] : std::vector<std::pair<Duration, int>>{
           {0ns, 1}, {8192ns, 1}, {8193ns, 2}, {67ms, 14}, {1s, 18}, {100h, 31}}) {
    EXPECT_EQ(encode_ack_timeout(time), code);
  }
  for (const auto& [time, code] : std::vector<std::pair<Duration, int>>{
           {0ns, 1}, {20us, 2}, {21us, 3}, {640us, 12}, {1ms, 14}, {491ms, 31}, {492ms, 0}}) {
    EXPECT_EQ(encode_rnr_timer(time), code);
  }
}

TEST(Adapters, AreKnownByTheirIds) {
  EXPECT_EQ(adapter_of({0x15b3, 0x101a}).rank, adapter_of({0x15b3, 0x1017}).rank);
  EXPECT_GT(adapter_of({0x15b3, 0x1017}).rank, adapter_of({0x8086, 0x1017}).rank);
  EXPECT_GT(adapter_of({0x8086, 0x1017}).rank, adapter_of({}).rank);
}

TEST(Adapters, BandwidthIsSpeedTimesWidth) {
  const auto gigabits = [](PortFacts facts, std::uint8_t speed, std::uint8_t width) {
    facts.attributes.active_speed = speed;
    facts.attributes.active_width = width;
    return port(facts).pace.bandwidth * 8 / 1e9;
  };
  EXPECT_DOUBLE_EQ(gigabits(infiniband(), 4, 2), 32);     // QDR, four lanes
  EXPECT_DOUBLE_EQ(gigabits(infiniband(), 64, 16), 100);  // HDR, two
  EXPECT_DOUBLE_EQ(gigabits(infiniband(), 128, 2), 400);  // NDR, four
  EXPECT_DOUBLE_EQ(gigabits(roce(), 4, 2), 40);
  EXPECT_DOUBLE_EQ(gigabits(roce(), 32, 1), 25);
  EXPECT_DOUBLE_EQ(gigabits(infiniband(), 0, 0), 2);
  EXPECT_LT(port(infiniband()).pace.latency, port(roce()).pace.latency);
}

TEST(Adapters, GiveWayToANativeFabricOnlyIfSlowOrEmulated) {
  const auto winner = [](const PortFacts& facts, double native_gigabits) {
    const std::vector<QueueAddress::Route> routes{
        {"rc", {}, "", port(facts).info().merit},
        {"ofi", {}, "", {native_gigabits * 1e9 / 8, 1us}}};
    return routes[pairings({{1, 0}, routes}, {{1, 1}, routes}).front().ours].transport;
  };
  PortFacts facts = roce();
  facts.attributes.active_width = 1;
  EXPECT_EQ(winner(facts, 200), "ofi");
  facts = infiniband();
  EXPECT_EQ(winner(facts, 100), "rc");
  facts.pci_id = {0x8086, 0x24f0};
  EXPECT_EQ(winner(facts, 100), "ofi");
}

TEST(Events, HitOnlyWhatTheyConcern) {
  using Kind = AsyncError::Kind;
  const Port ours = port(roce());
  const auto at_port = [](ibv_event_type type, int number) {
    return ibv_async_event{{.port_num = number}, type};
  };
  for (const auto type : {IBV_EVENT_PORT_ERR, IBV_EVENT_PORT_ACTIVE, IBV_EVENT_GID_CHANGE}) {
    EXPECT_FALSE(async_error_of(at_port(type, 1), ours));
    EXPECT_TRUE(may_change(at_port(type, 1), ours) && !may_change(at_port(type, 2), ours));
  }
  ibv_qp pair{};
  const auto at_pair = [&](ibv_event_type type) {
    const auto error = async_error_of({{.qp = &pair}, type}, ours).value_or(AsyncError{});
    EXPECT_PRED2(mentions, error.reason, "RDMA port mlx5_0:1 ");
    return std::pair{error.qp == &pair, error.kind};
  };
  EXPECT_TRUE(at_pair(IBV_EVENT_QP_FATAL) == std::pair(true, Kind::transient));
  EXPECT_TRUE(at_pair(IBV_EVENT_QP_ACCESS_ERR) == std::pair(true, Kind::refusal));
  EXPECT_TRUE(at_pair(IBV_EVENT_DEVICE_FATAL) == std::pair(false, Kind::device));
}

TEST(Ports, AreUpOnlyWithTheSameAddress) {
  Port ours = port(roce());
  PortFacts now = roce();
  EXPECT_TRUE(ours.find_address(now));
  now.attributes.state = IBV_PORT_DOWN;
  EXPECT_FALSE(ours.find_address(now));
  now = roce();
  now.gids[5].interface = "eth0.7";
  EXPECT_FALSE(ours.find_address(now));
  now.gids.push_back({ours.address.gid, 9, v2, "eth0"});
  now.partitions = {0x8001, 0xffff};
  EXPECT_TRUE(ours.find_address(now) && ours.gid_index == 9 && ours.partition_index == 1);
  now.partitions.pop_back();
  EXPECT_FALSE(ours.find_address(now));
  now = infiniband();
  ++now.attributes.lid;
  EXPECT_FALSE(port(infiniband()).find_address(now));
}

TEST(Ports, OnSeparateFabricsAreOnSeparateNetworks) {
  const auto network = [](PortFacts facts, const char* subnet, std::uint16_t manager) {
    for (GidEntry& entry : facts.gids) entry.subnet = subnet;
    facts.attributes.sm_lid = manager;
    return port(facts).info().merit.networks.at(0);
  };
  EXPECT_EQ(network(roce(), "10.0.0.0", 0), network(roce("other"), "10.0.0.0", 0));
  EXPECT_NE(network(roce(), "10.0.0.0", 0), network(roce(), "10.1.0.0", 0));
  EXPECT_NE(network(infiniband(), "10.0.0.0", 1), network(infiniband(), "10.1.0.0", 1));
  EXPECT_EQ(network(infiniband(), "10.0.0.0", 1), network(infiniband(), "10.0.0.0", 2));
  EXPECT_NE(network(infiniband(), "", 1), network(infiniband(), "", 2));
}

TEST(Paths, TakeThePortsTrafficClass) {
  const auto traffic_class = [](PortFacts facts, const char* line, const Variables& variables) {
    facts.traffic_class = global_traffic_class(line);
    const Port ours = port(facts, variables);
    return int{ours.path_to(ours.address, Settings::from(variables)).grh.traffic_class};
  };
  EXPECT_EQ(traffic_class(roce(), "", {}), 106);
  EXPECT_EQ(traffic_class(roce(), "Global tclass=162", {}), 162);
  EXPECT_EQ(traffic_class(roce(), "Global tclass=-1", {}), 106);
  EXPECT_EQ(traffic_class(roce(), "Global tclass=162", {"TAGWIRE_VERBS_TRAFFIC_CLASS=0"}), 0);
  EXPECT_EQ(traffic_class(roce(), "", {"TAGWIRE_VERBS_GID_INDEX=2"}), 0);
}

TEST(Events, CongestionIsReadFromEitherHeader) {
  std::array<std::byte, 40> header{};
  header[1] = std::byte{0x30};
  header[21] = std::byte{0x6a};
  EXPECT_TRUE(ud::marked_congested(header.data(), false));
  EXPECT_FALSE(ud::marked_congested(header.data(), true));
  header[1] = std::byte{0xef};
  header[21] = std::byte{0x03};
  EXPECT_FALSE(ud::marked_congested(header.data(), false));
  EXPECT_TRUE(ud::marked_congested(header.data(), true));
}

TEST(UdDevices, AreSurveyed) {
  const std::vector<Port> ports = survey(Settings::from(Variables{}));
  ASSERT_EQ(ports.size(), 2);
  EXPECT_EQ(ports[1].name, "rxe1:1");
  EXPECT_EQ(ports[1].rejection, "");
  EXPECT_EQ(ports[1].address.text(), "GID 192.0.2.2");
  EXPECT_EQ(ports[1].gid_entry.subnet, "192.0.2.0");
  EXPECT_EQ(ports[1].address.mtu, IBV_MTU_4096);
  EXPECT_EQ(ports[1].adapter.rank, 0);
  EXPECT_EQ(best_of(survey(Settings::from(Variables{"TAGWIRE_DEVICES=veth1"}))).name, "rxe1:1");
}

// The address handle holds on to the old entry, and another address takes the next.
TEST(UdDevices, FindTheirAddressAgain) {
  const auto change = [](const std::string& how, const char* ip) {
    ASSERT_EQ(std::system(("ip address " + how + " dev veth1 " + ip).c_str()), 0);
  };
  const Variables named{"TAGWIRE_DEVICES=198.51.100.1"};
  change("add", "198.51.100.1/32");
  while (!survey(Settings::from(named)).front().rejection.empty())
    ;
  test::Surroundings surroundings{named};
  Device device{surroundings.context()};
  const auto old_index = device.surveyed().gid_index;
  const ibv_ah* old_handle = device.handle_for(device.address());
  change("del", "198.51.100.1/32");
  while (device.is_up()) EXPECT_TRUE(device.take_async_errors().empty());
  change("add", "198.51.100.2/32");
  change("add", "198.51.100.1/32");
  std::vector<AsyncError> errors;
  while (!device.is_up()) errors = device.take_async_errors();
  EXPECT_TRUE(errors.size() == 1 && errors[0].kind == AsyncError::Kind::transient);
  EXPECT_NE(device.surveyed().gid_index, old_index);
  EXPECT_NE(device.handle_for(device.address()), old_handle);
  change("flush", "to 198.51.100.0/24");
}

/// Successive ends take turns, so that the link is between them.
std::unique_ptr<Wire> make_on_either_device(const TransportContext& context) {
  static const std::array settings{Settings::from(Variables{"TAGWIRE_DEVICES=rxe0"}),
                                   Settings::from(Variables{"TAGWIRE_DEVICES=rxe1"})};
  static std::size_t made = 0;
  return make_ud_wire({context.identity, settings.at(made++ % 2), context.counters, context.sink});
}

using test::WireConformance;
INSTANTIATE_TEST_SUITE_P(Ud, WireConformance,
                         testing::Values(test::WireKind{"rxe", make_on_either_device, {}}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace tagwire::verbs
