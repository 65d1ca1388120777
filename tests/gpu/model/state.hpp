// The state of a model of CUDA's driver. Where cuda.h leaves a choice, it takes the one that a
// careless caller likes least, and it aborts on most of what cuda.h leaves undefined.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "../../../lib/cuda/api.hpp"
#include "control.hpp"

// So that a definition that differs from the library's declaration does not compile.
namespace tagwire::cuda {
extern "C" {
#define MODEL_DECLARE(name, ...) int name(__VA_ARGS__);
TAGWIRE_CUDA_FUNCTIONS(MODEL_DECLARE)           // NOLINT(readability-identifier-naming)
TAGWIRE_CUDA_OPTIONAL_FUNCTIONS(MODEL_DECLARE)  // NOLINT(readability-identifier-naming)
#undef MODEL_DECLARE
}
}  // namespace tagwire::cuda

namespace tagwire::cuda::model {

inline constexpr int no_device = 100;
inline constexpr int invalid_device = 101;
inline constexpr int map_failed = 205;
inline constexpr int invalid_handle = 400;
inline constexpr int already_registered = 712;
inline constexpr int not_registered = 713;

/// Far below a real device's, so that tests can pass it.
inline constexpr std::size_t max_pitch = 2 << 20;
inline constexpr int poison = 0xdb;

struct Stream;

/// Its address is its handle, which recurs.
struct Context {
  int device = 0;
  bool primary = false;
  std::uint64_t id = 0;  ///< Zero while it is inactive or destroyed.
  int references = 0;
  unsigned flags = 0;
  Stream* default_stream = nullptr;
};

/// What an IPC handle holds. The block's id is also in the file, just before its pages.
struct Origin {
  int process, file, device;
  std::uint64_t inode, offset, base, size, id;
};

enum class Kind { device, pooled, imported, managed, host, registered };

struct Block {
  [[nodiscard]] bool pinned() const { return kind == Kind::host || kind == Kind::registered; }
  /// Whether the processor faults on it.
  [[nodiscard]] bool hidden() const { return !pinned() && kind != Kind::managed; }

  Kind kind;
  Pointer base;
  std::size_t size;
  std::uint64_t id;
  Context* context;  ///< Null if it is pooled.
  int device;
  std::byte* bytes;  ///< Where the model reaches it.
  Origin origin{};   ///< Only if it is hidden.
  bool portable = false;
  bool sync_memops = false;
  bool exported = false;
  int opens = 1;
  int copies = 0;  ///< Unfinished ones that read or write it.
};

/// Carries the copies of one direction, one at a time.
struct Engine {
  test::CopyRecord* record;
  std::uint64_t free_at = 0;
  std::uint64_t unfinished = 0;
};

struct Transfer {
  struct End {
    Block* block;  ///< Null for pageable memory.
    std::byte* bytes;
    std::size_t pitch;
  };
  End from, to;
  std::size_t width, height;
  std::uint64_t due = 0;
  Engine* counted_by = nullptr;
  bool fails = false;
  std::vector<std::byte> staged{};
};

struct Stream {
  Context* context;  ///< Null once either is destroyed.
  bool blocking;
  std::deque<Transfer> queue{};
  std::uint64_t finished = 0;
  /// Of a failed copy, for the next event or wait of the thread that started it.
  std::map<std::thread::id, int> errors{};
};

struct Event {
  Context* context;  ///< Null once either is destroyed.
  Stream* stream = nullptr;
  std::uint64_t awaited = 0;  ///< A value of the stream's `finished`.
  int refusals = 0;           ///< Queries that are yet to be told "not ready".
  int error = 0;
};

struct Injection {
  int skip, count, error;
};

struct State {
  State();

  std::mutex mutex;
  bool started = false;
  bool forked = false;
  int devices;
  double rate;
  bool has_dma_buf;
  int write_ordering;
  std::minstd_rand random;
  std::map<std::string, Injection, std::less<>> injections;
  test::ModelRecord record{};
  std::uint64_t last_id = 0;

  std::deque<Context> contexts;  ///< The primary ones come first.
  std::map<Handle, Stream> streams;
  std::map<Handle, Event> events;
  std::array<Engine, 3> engines{{{&record.to_host}, {&record.to_device}, {&record.on_device}}};

  std::map<Pointer, Block> blocks;
  Pointer range_start = 0;  ///< All blocks but the registered ones lie in this range.
  Pointer range_end = 0;
  std::vector<Pointer> freed;
  int file = -1;  ///< Holds the hidden blocks, at offsets that never recur.
  std::uint64_t file_size = 0;
};

/// Never destroyed.
State& state();

enum class Needs { nothing, start, context };

/// Holds the lock for one call of the driver.
struct Call {
  /// A null `function` leaves injected failures to the caller.
  Call(const char* function, Needs needs);

  std::unique_lock<std::mutex> lock{state().mutex};
  Context* context = nullptr;
  int error = success;
};

#define MODEL_ENTER(needs)           \
  Call call{__func__, Needs::needs}; \
  if (call.error != success) return call.error

[[noreturn]] void misuse(const char* what);
/// Counts a call, and gives the error that it is to return.
int injected(const char* function);

Pointer page_below(Pointer address);
Pointer page_above(Pointer address);
void reserve_addresses();
Block* block_at(Pointer address);
/// Gives it addresses that fault. Null if there are none left.
Block* place_block(Kind kind, std::size_t size, Context& context);
/// Maps the pages that a hidden block's origin names.
bool map_block(Block& block, int file);
void release(Block& block);

Stream& make_stream(Context& context, bool blocking);
/// Ends what synchronous calls have left unfinished in a block.
void finish_synchronous_copies(const Block& block);
/// Drops their copies too.
void destroy_streams_and_events(const Context& context);

}  // namespace tagwire::cuda::model
