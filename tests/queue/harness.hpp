// What the queue's test programs share. Every case runs on every rank, and the first failure ends
// the process, so that the launcher ends the job. The programs take these flags:
//   --thread-safe    join with Options::thread_safe
//   --scale-down=N   divide the largest sizes and the repeat counts by N, for slow transports
//   --gpu=all|odd    keep the payloads of those ranks in a GPU's memory
#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <ostream>
#include <vector>

#include "tagwire/tagwire.hpp"

namespace tagwire {

inline void PrintTo(Errc error, std::ostream* out) { *out << describe(error); }

namespace test {

using namespace std::chrono_literals;

inline constexpr std::size_t kib = 1024;
inline constexpr std::size_t mib = 1024 * kib;
/// Sent by rendezvous on every transport, and never scaled down.
inline constexpr std::size_t large = 512 * kib + 3;
/// Only the harness and tests' own hand-shakes use this context.
inline constexpr Context control{0xc0ffee};

/// Joins the job on first use.
Queue& queue();
void leave_job();
Rank me();
Rank ranks();
inline Rank next() { return (me() + 1) % ranks(); }
inline Rank previous() { return (me() + ranks() - 1) % ranks(); }

bool crowded();
bool thread_safe();
bool payloads_on_gpu();
bool cross_memory_calls_work();
std::size_t scaled(std::size_t amount);
/// From 0 to `limit`, with both sides of every power of two.
std::vector<std::size_t> sizes_up_to(std::size_t limit);

/// An empty message in the control context. It follows all that its sender has sent before.
void notify(Rank to);
void await(Rank from);
/// Returns once all that any rank sent to this one before its own call has arrived.
void barrier();

std::uint64_t counter(std::string_view name, const Queue& of = queue());

/// Keeps cases apart, and checks that none leaves a message behind.
class JobTest : public testing::Test {
 protected:
  void SetUp() override { barrier(); }
  void TearDown() override;
};

}  // namespace test
}  // namespace tagwire

#define EXPECT_OK(status) EXPECT_EQ((status).error, ::tagwire::Errc::ok)
