// The vocabulary of the API: who, which message, and how it went.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

#define TAGWIRE_API __attribute__((visibility("default")))

namespace tagwire {

/// A peer's number in one queue: the job's ranks first, then peers connected by address.
using Rank = std::int32_t;
inline constexpr Rank any_source = -1;

/// The most queues that a rank of a job may have.
inline constexpr int max_queues = 64;

enum class Tag : std::uint64_t {};

/// Keeps unrelated traffic apart: no receive matches a message of another context.
enum class Context : std::uint64_t {};

/// What a sender puts on a message.
struct Label {
  constexpr Label(Tag its_tag, Context its_context = {}) : tag(its_tag), context(its_context) {}

  Tag tag;
  Context context;
};

/// The labels that a receive or a probe accepts. Tag bits set in `ignore` are not compared.
struct Pattern {
  constexpr Pattern(Tag its_tag, Context its_context = {}, std::uint64_t ignored_bits = 0)
      : tag(its_tag), context(its_context), ignore(ignored_bits) {}

  Tag tag;
  Context context;
  std::uint64_t ignore;
};

constexpr Pattern any_tag(Context context = {}) { return {Tag{}, context, ~std::uint64_t{0}}; }

using Timeout = std::chrono::nanoseconds;
inline constexpr Timeout forever = Timeout::max();

/// The values are those of the C API and never change.
enum class Errc : std::int32_t {
  ok = 0,
  truncated = 1,      ///< The message was longer than the buffer, which holds its start.
  cancelled = 2,      ///< The request was withdrawn before it matched.
  timed_out = 3,      ///< A wait gave up; the request is still active.
  bad_rank = 4,       ///< No such peer.
  bad_argument = 5,   ///< An empty handle, a malformed address or the like.
  bad_setting = 6,    ///< A TAGWIRE_ variable has a value that cannot be used.
  unreachable = 7,    ///< No permitted transport reaches the peer.
  peer_failed = 8,    ///< The peer died, fell silent or broke the protocol.
  peer_closed = 9,    ///< The peer has closed its queue, so the request can never match.
  overflow = 10,      ///< The peer sent more unreceived messages than TAGWIRE_MAX_UNEXPECTED.
  closed = 11,        ///< This queue is closed.
  system = 12,        ///< The operating system refused a resource.
  out_of_range = 13,  ///< An access lies outside its region, or the region is gone.
  gpu = 14,           ///< A copy of GPU memory failed, or there was no memory to pin.
  revoked = 15,       ///< MPI has revoked the communicator. No call of this API gives it.
};

/// A short fixed description. Queue::explain() gives the particulars.
[[nodiscard]] TAGWIRE_API const char* describe(Errc error) noexcept;

/// The outcome of a request or a probe.
struct Status {
  Errc error = Errc::ok;
  Rank source = any_source;     ///< The sender; of a failed send, the destination.
  Tag tag{};                    ///< Receives and probes only.
  std::size_t length = 0;       ///< Bytes stored by a receive; the whole length in a probe.
  std::size_t sent_length = 0;  ///< What the sender sent: more than `length` if truncated.

  [[nodiscard]] constexpr bool ok() const { return error == Errc::ok; }
};

/// Thrown by set-up: joining, opening a queue, connecting. Communication returns a Status.
class TAGWIRE_API Error : public std::runtime_error {
 public:
  Error(Errc code, const std::string& message) : std::runtime_error(message), code_(code) {}

  [[nodiscard]] Errc code() const noexcept { return code_; }

 private:
  Errc code_;
};

}  // namespace tagwire
