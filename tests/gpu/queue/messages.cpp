// Messages from and to GPU memory between two ranks: the ways they take, and how they fail.
#include <array>
#include <cstring>
#include <deque>
#include <optional>
#include <thread>

#include "../../queue/child.hpp"
#include "../../queue/harness.hpp"
#include "../gpu_buffer.hpp"

namespace tagwire::test {
namespace {

enum class Where { host, device, last_device, managed, pooled };

constexpr std::size_t window = 64 * kib;  // As test_gpu_queue.py sets it.
constexpr std::size_t many_windows = 12 * window + 5;
constexpr std::size_t fragmented = 20'000;
constexpr Tag tag{7};

class Block {
 public:
  Block(Where where, std::size_t size, unsigned seed = 0) : host_(pattern(size, seed)) {
    if (where == Where::host) return;
    int devices = 1;
    if (where == Where::last_device) must(cuda_api().cuDeviceGetCount(&devices), "a count");
    using Kind = GpuBuffer::Kind;
    const Kind kind = where == Where::managed  ? Kind::managed
                      : where == Where::pooled ? Kind::pooled
                                               : Kind::device;
    gpu_.emplace(size, kind, devices - 1).upload(host_.data(), size);
  }

  std::span<std::byte> bytes() { return {gpu_ ? gpu_->data() : host_.data(), host_.size()}; }
  [[nodiscard]] bool holds(unsigned seed) const {
    const std::vector<std::byte> found = gpu_ ? gpu_->contents() : host_;
    return std::memcmp(found.data(), pattern(found.size(), seed).data(), found.size()) == 0;
  }

 private:
  static std::vector<std::byte> pattern(std::size_t size, unsigned seed) {
    std::vector<std::byte> bytes(size);
    std::byte* const at = bytes.data();
    for (std::size_t i = 0; i < size; ++i) at[i] = static_cast<std::byte>(i % 251 * seed);
    return bytes;
  }

  std::vector<std::byte> host_;
  std::optional<GpuBuffer> gpu_;
};

bool sends() { return me() == 0; }

/// From rank 0 to rank 1.
Status pass(Block& block, bool synchronous = false) {
  if (!sends()) return queue().recv(any_source, any_tag(), block.bytes());
  return synchronous ? queue().ssend(1, tag, block.bytes()) : queue().send(1, tag, block.bytes());
}

void expect_delivered(Where from, Where to, std::size_t size) {
  static unsigned messages = 0;
  const unsigned seed = 1 + messages++ % 250;
  Block block{sends() ? from : to, size, sends() ? seed : 0};
  const Status status = pass(block);
  EXPECT_OK(status) << queue().explain(status);
  EXPECT_TRUE(block.holds(seed)) << size << " bytes from " << int(from) << " to " << int(to);
}

ModelRecord record() {
  ModelRecord it{};
  model_record()(&it);
  return it;
}

using AnyGpu = JobTest;

TEST_F(AnyGpu, EveryKindOfMemoryReachesEveryOther) {
  constexpr std::array kinds{Where::host, Where::device, Where::last_device, Where::managed,
                             Where::pooled};
  for (const Where from : kinds) {
    for (const Where to : kinds) {
      for (const std::size_t size : {8UL, fragmented, 3 * window + 1}) {
        expect_delivered(from, to, size);
      }
    }
  }
}

TEST_F(AnyGpu, AStagedSendGoesOnWhileItsProgramComputes) {
  Block block{Where::managed, many_windows, sends() ? 1U : 0U};
  barrier();
  Request request =
      sends() ? queue().isend(1, tag, block.bytes()) : queue().irecv(0, tag, block.bytes());
  for (int naps = 0; sends() && !request.done() && naps < 2000; ++naps)
    std::this_thread::sleep_for(10ms);
  EXPECT_TRUE(!sends() || request.done());
  EXPECT_OK(queue().wait(request));
  EXPECT_TRUE(block.holds(1));
}

TEST_F(AnyGpu, UnmatchedSendsLeaveBuffersForTheOneThatIsWanted) {
  std::deque<Block> outs;
  std::vector<Request> requests;
  for (unsigned i = 0; i < 20; ++i) {
    Block& out = outs.emplace_back(Where::device, 3 * window, i);
    requests.push_back(queue().isend(next(), Tag{i}, out.bytes()));
  }
  queue().cancel(requests[0]);
  for (unsigned i = 19; i > 0; --i) {
    Block in{Where::device, 3 * window};
    EXPECT_OK(queue().recv(previous(), Tag{i}, in.bytes()));
    EXPECT_TRUE(in.holds(i));
  }
  EXPECT_EQ(queue().wait(requests[0]).error, Errc::cancelled);
  EXPECT_OK(queue().wait_all(requests));
}

TEST_F(AnyGpu, ClosingEitherEndInMidTransferEndsBothRequests) {
  for (const bool sender_closes : {false, true}) {
    for (const int polls : {0, 10}) {
      Block out{Where::device, many_windows, 1};
      Block in{Where::device, many_windows};
      Queue sender;
      Queue receiver;
      Request send = sender.isend(sender.connect(receiver.address()), tag, out.bytes());
      while (!receiver.iprobe(any_source, tag)) sender.progress();
      Request receive = receiver.irecv(any_source, tag, in.bytes());
      for (int i = 0; i < polls; ++i) sender.progress(), receiver.progress();
      (void)(sender_closes ? sender : receiver).close(0ms);
      const Status sent = sender.wait(send);
      const Status received = receiver.wait(receive);
      EXPECT_TRUE(!received.ok() || in.holds(1));
      EXPECT_TRUE(!sent.ok() || received.ok());
      EXPECT_TRUE(!sent.ok() || !sender_closes || polls > 0);
    }
  }
}

TEST_F(AnyGpu, ABufferThatAClosedSenderHasReusedIsNotDelivered) {
  for (int round = 0; round < 4; ++round) {  // A queue's service may notice the closing first.
    GpuBuffer out{many_windows};
    Block in{Where::device, many_windows};
    Queue sender;
    Queue receiver;
    Request send = sender.isend(sender.connect(receiver.address()), tag, {out.data(), out.size()});
    while (!receiver.iprobe(any_source, tag)) sender.progress();
    (void)sender.close(0ms);
    EXPECT_EQ(sender.wait(send).error, Errc::closed);
    out.upload("reused", 6);
    EXPECT_NE(receiver.recv(any_source, tag, in.bytes()).error, Errc::ok);
  }
}

/// The receiver has begun a copy from the sender's GPU, or one from the first of many windows.
Request begin_receiving(Queue& receiver, Block& in) {
  EXPECT_OK(receiver.probe(any_source, tag));
  Request receive = receiver.irecv(any_source, tag, in.bytes());
  while (counter("gpu_ipc_opens", receiver) + counter("gpu_windows_in", receiver) == 0)
    receiver.progress();
  return receive;
}

/// Forks before CUDA has started, since a child cannot use it otherwise.
void outlive_peer(bool sender_dies) {
  constexpr std::size_t size = 64 * window;
  Queue survivor;
  const Address address = survivor.address();
  Child victim{[&] {
    Queue own;
    Block block{Where::device, size, 1};
    const Rank peer = own.connect(address);
    if (sender_dies) return void(own.send(peer, tag, block.bytes()));
    EXPECT_OK(own.send(peer, tag, {}));
    const Request receive = begin_receiving(own, block);
    raise(SIGKILL);
  }};
  Block block{Where::device, size, sender_dies ? 0U : 1U};
  Request request =
      sender_dies ? begin_receiving(survivor, block)
                  : survivor.isend(survivor.recv(any_source, tag, {}).source, tag, block.bytes());
  if (sender_dies) victim.kill();
  const Status status = survivor.wait(request);
  // A mapping keeps the block of a dead process, so a copy from it may well end.
  const bool may_succeed = counter("gpu_ipc_opens", survivor) > 0;
  EXPECT_TRUE(status.error == Errc::peer_failed || (may_succeed && status.ok() && block.holds(1)))
      << survivor.explain(status);

  // With a pool of one, these would hang if the dead peer had kept a buffer.
  Block out{Where::managed, many_windows, 2};
  Block in{Where::managed, many_windows};
  Request send = survivor.isend(survivor.rank(), tag, out.bytes());
  EXPECT_OK(survivor.recv(survivor.rank(), tag, in.bytes()));
  EXPECT_OK(survivor.wait(send));
  EXPECT_TRUE(in.holds(2));
}

TEST(Killed, SenderInMidTransfer) { outlive_peer(true); }
TEST(Killed, ReceiverInMidTransfer) { outlive_peer(false); }

using Ipc = JobTest;

TEST_F(Ipc, AMappingIsKeptUntilItsAddressMeansAnotherBlock) {
  const std::uint64_t copies = counter("gpu_ipc_copies");
  const std::uint64_t opens = counter("gpu_ipc_opens");
  const std::uint64_t windows = counter("tid_sessions");
  for (const unsigned seed : {1, 2, 3}) {
    Block block{Where::device, many_windows, sends() ? seed : 0};
    for (int i = 0; i < 2; ++i) EXPECT_OK(pass(block));
    EXPECT_TRUE(block.holds(seed));
  }
  EXPECT_EQ(counter("gpu_ipc_copies") - copies, sends() ? 0 : 6);
  EXPECT_EQ(counter("gpu_ipc_opens") - opens, sends() ? 0 : 3);
  EXPECT_EQ(counter("tid_sessions"), windows);
}

using IpcOnModel = JobTest;

TEST_F(IpcOnModel, ARefusalAtAnyStepLeadsToStaging) {
  for (const auto& [rank, function] :
       {std::pair{0, "cuIpcGetMemHandle"}, {1, "cuIpcOpenMemHandle_v2"}, {1, "copy"}}) {
    const std::uint64_t windows = counter("gpu_windows_in");
    if (me() == rank) model_fail()(function, 0, 1, cuda::invalid_value);
    expect_delivered(Where::device, Where::device, many_windows);
    EXPECT_EQ(counter("gpu_windows_in") - windows, sends() ? 0 : 13) << function;
  }
}

class StagedOnModel : public JobTest {
 protected:
  /// Makes every call of `function` after `skip` fail on `culprit`, for one message.
  static void expect_failure(Rank culprit, const char* function, int skip, std::size_t size,
                             bool synchronous = false, Where other = Where::device) {
    SCOPED_TRACE(testing::Message() << function << " on " << culprit << ", " << size << " bytes");
    const bool pins = std::string_view{function} == "cuMemHostRegister_v2";
    Block block{me() == culprit ? Where::device : other, size, 1};
    const std::uint64_t failures = counter("gpu_failures");
    if (me() == culprit) {
      model_fail()(function, skip, 1000, pins ? cuda::out_of_memory : cuda::launch_failed);
    }
    const Status status = pass(block, synchronous);
    model_fail()(function, 0, 0, 0);
    const bool fails = !sends() || culprit == 0;
    EXPECT_EQ(status.error, fails ? Errc::gpu : Errc::ok);
    EXPECT_EQ(counter("gpu_failures") - failures, fails ? 1 : 0);
    EXPECT_TRUE(sends() || (status.source == 0 && status.tag == tag));
    if (fails) {
      const std::string words = queue().explain(status);
      EXPECT_TRUE(words.starts_with(me() == culprit ? "this rank" : "rank 0")) << words;
      EXPECT_TRUE(words.find(pins ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR_LAUNCH_FAILED") !=
                  std::string::npos)
          << words;
    }
    barrier();
  }

  static std::size_t buffers() { return std::stoul(std::getenv("TAGWIRE_GPU_BUFFERS")); }
};

// First, since a buffer is pinned only once.
TEST_F(StagedOnModel, NoMemoryToPinFailsOneMessage) {
  expect_failure(1, "cuMemHostRegister_v2", 0, many_windows, false, Where::host);
  expect_failure(0, "cuMemHostRegister_v2", 0, many_windows, false, Where::host);
  if (buffers() >= 8) expect_failure(1, "cuMemHostRegister_v2", 1, many_windows);
  expect_delivered(Where::device, Where::device, many_windows);
}

TEST_F(StagedOnModel, AFailedCopyFailsOneMessage) {
  for (const Rank culprit : {0, 1}) {
    for (const char* function : {"cuMemcpyAsync", "copy"}) {
      for (const Where other : {Where::device, Where::host}) {
        for (const int skip : {0, 5, 12}) {
          expect_failure(culprit, function, skip, many_windows, false, other);
        }
      }
      expect_delivered(Where::device, Where::device, many_windows);
    }
    for (const std::size_t size : {8UL, fragmented}) {
      for (const bool synchronous : {false, true}) {
        expect_failure(culprit, "cuMemcpyAsync", 0, size, synchronous);
      }
      expect_delivered(Where::device, Where::device, size);
    }
  }
}

TEST_F(StagedOnModel, CopiesInBeginBeforeThoseOutHaveEndedWithinThePoolsBound) {
  const std::uint64_t hits = counter("gpu_prefetch_hits");
  record();
  expect_delivered(Where::device, Where::device, 64 * window);
  const ModelRecord own = record();
  EXPECT_EQ((sends() ? own.to_host : own.to_device).copies, 64);
  EXPECT_LE(own.most_pinned_bytes, buffers() * window);
  EXPECT_EQ(counter("gpu_prefetch_hits") > hits, sends() && buffers() > 1);
  std::uint64_t last_end = own.to_host.last_end;
  const std::span told{&last_end, 1};
  EXPECT_OK(sends() ? queue().send(1, tag, told) : queue().recv(0, tag, told));
  EXPECT_TRUE(sends() || (0 < own.to_device.first_start && own.to_device.first_start < last_end));
}

TEST_F(StagedOnModel, ASmallHostBufferCostsOneQuestionAndIsStillInjected) {
  Block block{Where::host, 8};
  const std::uint64_t injected = counter("injected");
  record();
  EXPECT_OK(pass(block));
  EXPECT_EQ(record().pointer_queries, 1);
  EXPECT_EQ(counter("injected") - injected, sends() ? 1 : 0);
}

}  // namespace
}  // namespace tagwire::test
