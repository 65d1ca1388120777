// What needs the strict provider in one of its disguises, or with one of its faults.
#include <dlfcn.h>

#include <algorithm>

#include "lib/transport/device.hpp"
#include "tagwire/region.hpp"
#include "tests/transports/verbs/scenario.hpp"

namespace tagwire::test {
namespace {

void expect_carried(const BothEnds& ends, std::initializer_list<std::size_t> sizes) {
  for (const std::size_t size : sizes) {
    Payload out{size, size};
    Payload in{size};
    ends.carry(out.data(), in.room());
    EXPECT_TRUE(in.holds(size));
  }
}

TEST(Hardware, FillsWindowsByWrites) {
  const BothEnds ends;
  expect_carried(ends, {8, 9000, 20 * kib, 3 * mib + 1});
  EXPECT_GE(count_of(*ends.near, "tid_sessions"), 4U);
  EXPECT_EQ(count_of(*ends.near, "tid_bytes_copied"), 0U);
}

TEST(Hardware, ANativeFabricComesFirstAndBeatsAManagementPort) {
  void* module = dlopen(OFI_MODULE, RTLD_NOW);
  ASSERT_NE(module, nullptr) << dlerror();
  std::vector<DeviceInfo> devices;
  reinterpret_cast<SurveyDevices*>(dlsym(module, "tagwire_survey_ofi"))({}, devices);
  const DeviceInfo& best = devices.front();
  EXPECT_TRUE(best.usable());
  EXPECT_TRUE(best.name.starts_with(std::getenv("TW_ACTS_AS"))) << best.name;
  // 25 Gb/s RoCE is rated at 2.7 us for a typical message.
  EXPECT_LT(best.merit.latency + std::chrono::duration<double>{4096 / best.merit.bandwidth}, 2us);
  const auto verbs = std::ranges::find_if(
      devices, [](const DeviceInfo& it) { return it.name.starts_with("verbs/"); });
  ASSERT_NE(verbs, devices.end());
  EXPECT_TRUE(verbs->rejection.starts_with("ranks below")) << verbs->rejection;
}

TEST(Hardware, AFlushDoesNotTrustAnIwarpWrite) {
  const BothEnds ends;
  expect_carried(ends, {8});
  std::vector<char> memory(100 * kib);
  const std::vector<char> data(memory.size(), 'x');
  const Region region{*ends.near, memory.data(), memory.size(), Region::Progress::in_calls};
  RemoteRegion remote{*ends.far, region.key()};
  for (int round = 0; round < 3; ++round) {
    ASSERT_EQ(remote.put(0, data.data(), data.size()), Errc::ok);
    const Request flush = remote.iflush();
    ends.run_until([&] { return flush.done(); });
    EXPECT_OK(flush.status());
  }
  EXPECT_TRUE(memory == data);
  EXPECT_EQ(count_of(*ends.far, "rma_transfers"), 0U);
}

TEST(Faults, AnUnreachablePeerIsLeftToTheNextTransport) {
  const BothEnds ends;
  expect_carried(ends, {8, 5000, large});
  EXPECT_EQ(count_of(*ends.far, "fallbacks"), 1U);
  EXPECT_GT(count_of(*ends.far, "packets_sent"), 0U);
}

/// Rank 0 sends 5,000 numbers. Returns the first failure.
Status stream_numbers() {
  std::vector<int> numbers(5000, -1);
  std::vector<Request> requests;
  for (int i = 0; int& number : numbers) {
    if (me() == 0) number = i++;
    requests.push_back(me() == 0 ? queue().isend(1, Tag{}, {&number, sizeof number})
                                 : queue().irecv(0, Tag{}, {&number, sizeof number}));
  }
  // Without sleeping, since polls are what lets a held frame go.
  while (!std::ranges::all_of(requests, &Request::done)) queue().progress();
  const Status status = queue().wait_all(requests);
  for (int i = 0; status.ok() && i < 5000; ++i) EXPECT_EQ(numbers[i], i);
  return status;
}

TEST(Faults, FewFramesOvertakeAMissingOne) {
  EXPECT_TRUE(succeeded(queue(), stream_numbers()));
  if (me() == 0) return;
  EXPECT_GT(counter("early_packets"), 0U);
  EXPECT_LT(counter("early_packets"), 512U);
}

TEST(Faults, AFrameOutsideTheWindowFailsThePeer) {
  const Status status = stream_numbers();
  EXPECT_EQ(status.error, Errc::peer_failed);
  if (me() == 0) return;
  EXPECT_NE(queue().explain(status).find("outside its window"), std::string::npos);
}

}  // namespace
}  // namespace tagwire::test
