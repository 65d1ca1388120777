#include "transports/shm/segment_file.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <charconv>
#include <filesystem>
#include <thread>

#include "lib/base/hash.hpp"
#include "lib/base/local_socket.hpp"
#include "lib/base/pages.hpp"
#include "lib/base/standard_descriptors.hpp"

namespace tagwire::shm {
namespace {

/// The start of the file: how much of it has been given out.
struct alignas(4096) Taken {
  std::atomic<std::uint64_t> slots;
  std::atomic<std::uint64_t> bytes;  ///< After the table.
};

constexpr std::size_t staging_bytes = staging_buffers * sizeof(Staging);

std::uint64_t slot_offset(std::uint64_t slot) { return sizeof(Taken) + slot * sizeof(Segment); }

/// Alike for the sharers that can open each other's descriptors, as they must for their heaps.
/// Empty if nobody can open ours. It is visible to all users, and too short to betray the job's
/// key.
std::string label_of(const NodeSharers& sharers) {
  struct stat pids {};
  if (prctl(PR_GET_DUMPABLE) != 1 || stat("/proc/self/ns/pid", &pids) != 0) return {};
  const auto job = stable_hash<std::uint32_t>(bytes_of(sharers.job_key));
  return fmt::format("-node-{:08x}-{}-{}-{}", job, sharers.queue, sharers.count, pids.st_ino);
}

/// The memfd with that label, in the process of our own user that `connection` leads to.
std::pair<Fd, std::uint64_t> open_labelled(const Fd& connection, const std::string& label) {
  ucred maker{};
  socklen_t size = sizeof maker;
  if (getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &maker, &size) != 0 ||
      maker.uid != geteuid()) {
    return {};
  }
  std::error_code error;
  for (std::filesystem::directory_iterator it{fmt::format("/proc/{}/fd", maker.pid), error}, end;
       !error && it != end; it.increment(error)) {
    std::error_code closed;
    const std::string target = read_symlink(it->path(), closed);
    const std::size_t name_end = target.find(label + ' ');
    constexpr std::size_t digits = 16;
    if (name_end == std::string::npos || name_end < digits) continue;
    FileAddress file{0, std::stoi(it->path().filename())};
    std::from_chars(&target[name_end - digits], &target[name_end], file.name, 16);
    return {open_memfd(maker.pid, file), file.name};
  }
  return {};
}

Fd stream_socket() {
  reserve_standard_descriptors();
  return Fd{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
}

/// Unlike grow_file(), it cannot undo what another process has added meanwhile.
bool extend(const Fd& file, std::size_t size) {
  return fits_file_size_limit(size) && pwrite(file.get(), "", 1, static_cast<off_t>(size - 1)) == 1;
}

std::uint64_t inode_of(const Fd& file) {
  struct stat status {};
  return fstat(file.get(), &status) == 0 && status.st_nlink == 0 ? status.st_ino : 0;
}

}  // namespace

SegmentFile::SegmentFile(std::size_t rings, const NodeSharers& sharers) {
  // Two ranks have nothing to gain.
  if (sharers.count > 2 && share(sharers, rings)) return;
  listener_.reset();
  own_.file.name = random_word();
  file_ = create_memfd(own_.file.name);
  if (!grow_file(file_, slot_offset(1)) || !take_slot(1, rings)) {
    throw_system_error("size shared memory (see ulimit -f)");
  }
}

// The first to bind the socket makes the file. It accepts no connection: a connection tells the
// others its pid, and /proc does the rest. So nobody waits for a process that is busy.
bool SegmentFile::share(const NodeSharers& sharers, std::size_t rings) try {
  constexpr int most_tries = 200;
  const std::string label = label_of(sharers);
  if (label.empty()) return false;
  const AbstractName name{"tagwire" + label};
  for (int tries = 0; tries < most_tries; ++tries) {
    Fd socket = stream_socket();
    if (name.connect(socket.get())) {
      std::tie(file_, own_.file.name) = open_labelled(socket, label);
      return file_ && take_slot(sharers.count, rings);
    }
    if (errno != ECONNREFUSED) return false;
    if (name.bind(socket.get())) {
      listener_ = std::move(socket);
      own_.file.name = random_word();
      file_ = create_memfd(own_.file.name, label);
      return grow_file(file_, slot_offset(sharers.count)) &&
             listen(listener_.get(), sharers.count) == 0 && take_slot(sharers.count, rings);
    }
    if (errno != EADDRINUSE) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds{1});  // It is about to listen.
  }
  return false;
} catch (const Error&) {
  return false;
}

bool SegmentFile::take_slot(std::size_t slots, std::size_t rings) {
  const Mapping<Taken> taken{file_, 0, 1};
  const std::uint64_t slot = taken->slots++;
  if (slot >= slots) return false;
  const std::size_t bytes = whole_pages(staging_bytes + rings * sizeof(Lane));
  const std::uint64_t start = slot_offset(slots) + taken->bytes.fetch_add(bytes);
  if (!extend(file_, start + bytes)) return false;
  own_ = {{own_.file.name, file_.get()}, slot, start, rings};
  inode_ = inode_of(file_);
  table_ = {file_, slot_offset(0), slots};
  const Mapping<std::byte> larger_parts{file_, start, bytes};
  prefer_this_numa_node(larger_parts.items().data(), bytes);
  Segment& segment = table_.items()[slot];
  prefer_this_numa_node(&segment, sizeof segment);
  segment.initialize();
  return true;
}

Segment* SegmentFile::find(const SegmentAddress& address) const {
  const bool here = address.file.name == own_.file.name && address.slot < table_.items().size();
  return here ? &table_.items()[address.slot] : nullptr;
}

const Fd& SegmentFile::descriptor() const {
  if (inode_of(file_) == inode_) return file_;
  throw Error(Errc::system, "the program has closed the descriptor of the shared memory");
}

Mapping<Segment> map_segment(const Fd& file, const SegmentAddress& address) {
  return {file, slot_offset(address.slot), 1};
}

Mapping<Staging> map_stagings(const Fd& file, const SegmentAddress& address) {
  return {file, address.stagings, staging_buffers};
}

Mapping<Lane> map_rings(const Fd& file, const SegmentAddress& address) {
  return {file, address.stagings + staging_bytes, std::min<std::size_t>(address.rings, max_rings)};
}

}  // namespace tagwire::shm
