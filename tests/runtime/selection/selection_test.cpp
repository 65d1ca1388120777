// The choice of devices and of ways between nodes, on machines that hwloc reads from XML.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "lib/queue/pairing.hpp"
#include "lib/topology/choice.hpp"
#include "lib/topology/fabrics.hpp"

extern "C" tagwire::LocateDevices tagwire_locate_devices;

namespace tagwire {
namespace {

using namespace std::chrono_literals;
using Names = std::vector<std::string>;

std::string object(std::string_view type, std::string_view attributes, std::string_view inside) {
  return fmt::format("<object type=\"{}\" {}>{}</object>\n", type, attributes, inside);
}

std::string sets(unsigned index, unsigned processors, unsigned nodes) {
  return fmt::format(R"(os_index="{}" cpuset="{:#x}" complete_cpuset="{:#x}" nodeset="{:#x}" )"
                     R"(complete_nodeset="{:#x}")",
                     index, processors, processors, nodes, nodes);
}

std::string pci_address(unsigned bus) { return fmt::format("0000:{:02x}:00.0", bus); }

std::string pci(unsigned bus, std::string_view kind) {
  return fmt::format(R"(pci_busid="{}" pci_type="{} [15b3:101d] [0000:0000] 00")", pci_address(bus),
                     kind);
}

/// A host bridge with a switch that has an adapter on each of `buses`.
std::string behind_a_switch(const std::vector<unsigned>& buses) {
  std::string adapters;
  for (const unsigned bus : buses) adapters += object("PCIDev", pci(bus, "0207"), "");
  const unsigned own = buses.front() - 1;
  const std::string range = fmt::format(R"(bridge_pci="0000:[{:02x}-{:02x}]" )", own, buses.back());
  return object(
      "Bridge", range + R"(bridge_type="0-1" depth="0")",
      object("Bridge", range + R"(bridge_type="1-1" depth="1" )" + pci(own, "0604"), adapters));
}

class Machine : public testing::Test {
 protected:
  /// Two packages, with processors 0-3 and 4-7, and a switch for each list of buses.
  void build(const std::vector<std::vector<unsigned>>& left,
             const std::vector<std::vector<unsigned>>& right, unsigned allowed = 0xff) {
    std::string packages;
    for (unsigned package = 0; package < 2; ++package) {
      const unsigned node = 1U << package;
      const std::string whole = sets(package, 0xfU << 4 * package, node);
      std::string inside = object("NUMANode", whole, "");
      for (unsigned core = 4 * package; core < 4 * package + 4; ++core) {
        const std::string one = sets(core, 1U << core, node);
        inside += object("Core", one, object("PU", one, ""));
      }
      for (const auto& buses : package == 0 ? left : right) {
        inside += behind_a_switch(buses);
        for (const unsigned bus : buses) add(fmt::format("nic{}", bus), pci_address(bus));
      }
      packages += object("Package", whole, inside);
    }
    const std::string limits =
        fmt::format(R"( allowed_cpuset="{:#x}" allowed_nodeset="0x3")", allowed);
    std::ofstream{path}
        << "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<topology version=\"2.0\">\n"
        << object("Machine", sets(0, 0xff, 3) + limits, packages) << "</topology>\n";
    setenv("HWLOC_XMLFILE", path.c_str(), 1);
  }
  void TearDown() override { std::remove(path.c_str()); }

  void add(const std::string& name, const std::string& address) {
    DeviceInfo& device = devices.emplace_back();
    device.name = name;
    device.pci_address = address;
    device.merit = {12.5e9, 1us};
  }

  Names chosen(const std::string& cpuset, Rank local_rank = 0) {
    Names names;
    for (const Choice& it : choose_devices(devices, settings, {cpuset, local_rank},
                                           tagwire_locate_devices, fails_over)) {
      names.push_back(it.device.name + (it.spare ? " (spare)" : ""));
    }
    return names;
  }

  std::string path = fmt::format("{}machine-{}.xml", testing::TempDir(), getpid());
  std::vector<DeviceInfo> devices;
  Settings settings{};
  bool fails_over = false;
};

TEST_F(Machine, EachSocketUsesItsOwnAdapter) {
  build({{10}}, {{20}});
  EXPECT_EQ(chosen("1"), Names{"nic10"});
  EXPECT_EQ(chosen("6"), Names{"nic20"});
  EXPECT_EQ(chosen("3-7"), Names{"nic20"});
  EXPECT_EQ(chosen("0-7", 0), (Names{"nic10", "nic20"}));
  EXPECT_EQ(chosen("0-7", 1), (Names{"nic20", "nic10"}));
}

TEST_F(Machine, RanksSpreadOverEightAdaptersAndRailsOverSwitches) {
  build({{10, 11}, {20, 21}}, {{30, 31}, {40, 41}});
  Names firsts;
  for (int core = 0; core < 8; ++core) {
    const Names names = chosen(std::to_string(core));
    ASSERT_EQ(names.size(), 2U);
    EXPECT_NE(names[0][3], names[1][3]) << "both rails are behind one switch";
    firsts.push_back(names.front());
  }
  EXPECT_EQ(firsts,
            (Names{"nic10", "nic20", "nic11", "nic21", "nic30", "nic40", "nic31", "nic41"}));
}

TEST_F(Machine, AnAdapterWithNoPciParentIsBetweenNearAndFar) {
  build({{10}}, {});
  add("orphan", "0000:99:00.0");
  EXPECT_EQ(chosen("0"), Names{"nic10"});
  EXPECT_EQ(chosen("4"), Names{"orphan"});
}

TEST_F(Machine, SoftwareIsUsedOnlyForWantOfHardware) {
  add("soft", "");
  build({}, {{20}});
  EXPECT_EQ(chosen("0"), Names{"nic20"});
  devices.pop_back();
  EXPECT_EQ(chosen("0"), Names{"soft"});
}

TEST_F(Machine, APortThatIsDownOrSlowIsPassedOver) {
  build({{10}}, {{20}});
  devices[0].merit.bandwidth /= 10;
  EXPECT_EQ(chosen("0"), Names{"nic20"});
  devices[1].rejection = "is not active";
  EXPECT_EQ(chosen("4"), Names{"nic10"});
  devices[0].rejection = "is not active";
  EXPECT_EQ(chosen("4"), Names{});
}

TEST_F(Machine, ARestrictedCpusetStillKnowsWhatIsFar) {
  build({{10}}, {{20}}, 0x30);
  EXPECT_EQ(chosen("4-5"), Names{"nic20"});
  devices[1].rejection = "is not active";
  EXPECT_EQ(chosen("4-5"), Names{"nic10"});
}

TEST_F(Machine, RanksNearDifferentFabricsKeepOneInCommon) {
  build({{10}}, {{20}});
  devices[0].merit.networks = {1};
  devices[1].merit.networks = {2};
  EXPECT_EQ(chosen("0"), Names{"nic10"});
  EXPECT_EQ(chosen("4"), (Names{"nic20", "nic10 (spare)"}));
}

TEST_F(Machine, ATransportThatFailsOverGetsAGoodSecondAdapter) {
  build({{10}}, {{20}});
  fails_over = true;
  EXPECT_EQ(chosen("0"), (Names{"nic10", "nic20 (spare)"}));
  EXPECT_EQ(chosen("4"), (Names{"nic20", "nic10 (spare)"}));
  EXPECT_EQ(chosen("0-7"), (Names{"nic10", "nic20"}));
  settings.rails = 1;
  EXPECT_EQ(chosen("0"), Names{"nic10"});
  settings.rails.reset();
  devices[1].merit.bandwidth /= 10;
  EXPECT_EQ(chosen("0"), Names{"nic10"});
}

TEST(Libfabric, IsWantedForIwarpAndSlingshotButNotForInfiniBand) {
  namespace fs = std::filesystem;
  const fs::path sysfs = fmt::format("{}sysfs-{}", testing::TempDir(), getpid());
  const auto with = [&](const char* directory, const char* type) {
    fs::create_directories(sysfs / directory);
    std::ofstream{sysfs / directory / "node_type"} << type;
    const bool wanted = has_adapter_for_libfabric(sysfs);
    fs::remove_all(sysfs);
    return wanted;
  };
  EXPECT_FALSE(has_adapter_for_libfabric(sysfs));
  EXPECT_FALSE(with("class/infiniband/mlx5_0", "1: CA\n"));
  EXPECT_TRUE(with("class/infiniband/irdma0", "4: RNIC\n"));
  EXPECT_TRUE(with("class/cxi", ""));
}

QueueAddress::Route route(const char* transport, const char* device, double bandwidth,
                          Duration latency, std::uint32_t network) {
  return {transport, {}, device, {bandwidth, latency, {network}}};
}

/// Also checks that the other side finds the same.
Names ways(const QueueAddress& one, const QueueAddress& other) {
  const auto mirrored = pairings(other, one);
  Names names;
  for (const Pairing& pair : pairings(one, other)) {
    EXPECT_EQ(mirrored.at(names.size()).ours, pair.theirs);
    EXPECT_EQ(mirrored.at(names.size()).theirs, pair.ours);
    names.push_back(one.routes[pair.ours].device + "-" + other.routes[pair.theirs].device);
  }
  return names;
}

TEST(NodesThatDiffer, AgreeOnTheBestThatBothHave) {
  QueueAddress rich{{1, 0},
                    {route("rc", "ib0", 25e9, 1us, 1), route("rc", "roce0", 12e9, 2us, 2),
                     route("udp", "eth0", 1e9, 20us, 3)}};
  QueueAddress modest{{1, 1},
                      {route("udp", "eno1", 1e9, 20us, 3), route("rc", "roce9", 3e9, 2us, 2)}};
  const QueueAddress poor{{1, 2}, {route("udp", "eno2", 1e8, 20us, 3)}};
  EXPECT_EQ(ways(rich, modest), (Names{"roce0-roce9", "ib0-roce9", "eth0-eno1"}));
  EXPECT_EQ(ways(rich, poor), Names{"eth0-eno2"});
  modest.ordered = true;
  EXPECT_EQ(ways(rich, modest).front(), "eth0-eno1");
  rich.routes.pop_back();
  EXPECT_EQ(ways(rich, poor), Names{});
}

}  // namespace
}  // namespace tagwire
