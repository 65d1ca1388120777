// The calls go through syscall(), because libc's wrappers are cancellation points, which costs two
// atomic operations each in a process with threads.
#include "transports/udp/batches.hpp"

#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/syscall.h>

#include <algorithm>
#include <utility>

#include "lib/base/copy.hpp"

namespace tagwire::udp {
namespace {

/// Padding is at most a quarter of a segment, and a run has at least two.
constexpr std::array<std::byte, largest_run / 8 + 1> zeros{};

/// For each part of a message the kernel spends as long as we need to copy about this many bytes.
constexpr std::size_t largest_joined_segment = 2048;

iovec* add_part(iovec* part, Bytes bytes) {
  if (bytes.empty()) return part;
  *part = {const_cast<std::byte*>(bytes.data()), bytes.size()};
  return part + 1;
}

void ask_for_segments(msghdr& message, MutableBytes control, std::uint16_t segment) {
  message.msg_control = control.data();
  message.msg_controllen = control.size();
  auto* header = reinterpret_cast<cmsghdr*>(control.data());
  header->cmsg_len = CMSG_LEN(sizeof segment);
  header->cmsg_level = SOL_UDP;
  header->cmsg_type = UDP_SEGMENT;
  std::memcpy(CMSG_DATA(header), &segment, sizeof segment);
}

template <class Value>
Value value_of(cmsghdr* header) {
  Value value;
  std::memcpy(&value, CMSG_DATA(header), sizeof value);
  return value;
}

}  // namespace

// The last of a run may have any smaller size, and is not padded.
Run Run::leading(std::span<const Datagram> burst) {
  Run run{1, burst.front().size()};
  std::size_t smallest = run.segment;
  for (; run.count < std::min(burst.size(), longest_run); ++run.count) {
    const std::size_t size = burst[run.count].size();
    const std::size_t segment = std::max(run.segment, size);
    if (4 * smallest < 3 * segment || (run.count + 1) * segment > largest_run) break;
    run.segment = segment;
    smallest = std::min(smallest, size);
  }
  return run;
}

iovec* SendBatch::add_in_place(iovec* part, std::span<const Datagram> run, std::size_t segment) {
  for (const Datagram& datagram : run) {
    part = add_part(add_part(part, datagram.head), datagram.body);
    if (&datagram != &run.back())
      part = add_part(part, Bytes{zeros}.first(segment - datagram.size()));
  }
  return part;
}

iovec* SendBatch::add_joined(iovec* part, std::span<const Datagram> run, std::size_t segment) {
  std::byte* const start = &joined_[joined_size_];
  std::byte* next = start;
  for (const Datagram& datagram : run) {
    copy_bytes(next, datagram.head.data(), datagram.head.size());
    copy_bytes(next + datagram.head.size(), datagram.body.data(), datagram.body.size());
    next += datagram.size();
    if (&datagram != &run.back()) next = std::fill_n(next, segment - datagram.size(), std::byte{});
  }
  joined_size_ += static_cast<std::size_t>(next - start);
  return add_part(part, {start, next});
}

SendBatch::Result SendBatch::send(int socket, const SocketAddress* to,
                                  std::span<const Datagram> burst, bool in_runs) {
  const sockaddr* name = to != nullptr ? to->get() : nullptr;
  const socklen_t name_size = to != nullptr ? to->size() : 0;
  if (burst.size() == 1 && burst.front().body.empty()) {
    const Bytes bytes = burst.front().head;
    const long sent = syscall(SYS_sendto, socket, bytes.data(), bytes.size(), 0, name, name_size);
    return {1, sent < 0 ? errno : 0};
  }
  burst = burst.first(std::min(burst.size(), longest_run));
  iovec* part = parts_.data();
  joined_size_ = 0;
  std::size_t count = 0;
  for (std::size_t next = 0; next < burst.size(); ends_[count++] = next) {
    const Run run = in_runs ? Run::leading(burst.subspan(next)) : Run{1, 0};
    msghdr& message = messages_[count].msg_hdr;
    message = {};
    message.msg_name = const_cast<sockaddr*>(name);
    message.msg_namelen = name_size;
    message.msg_iov = part;
    const auto datagrams = burst.subspan(std::exchange(next, next + run.count), run.count);
    const bool joins = run.count > 1 && run.segment <= largest_joined_segment &&
                       joined_size_ + run.count * run.segment <= largest_run;
    part = joins ? add_joined(part, datagrams, run.segment)
                 : add_in_place(part, datagrams, run.segment);
    message.msg_iovlen = static_cast<std::size_t>(part - message.msg_iov);
    if (run.count > 1) {
      ask_for_segments(message, controls_[count].bytes, static_cast<std::uint16_t>(run.segment));
    }
  }
  const long sent = syscall(SYS_sendmmsg, socket, messages_.data(), count, 0);
  if (sent <= 0) return {ends_.front(), errno};
  return {ends_[static_cast<std::size_t>(sent) - 1], 0};
}

// Few large buffers, so that what the kernel wrote is still cached when it is read.
ReceiveBatch::ReceiveBatch(const Socket& socket, std::size_t mtu)
    : socket_(socket), slots_(socket.joins() ? 8 : 32), messages_(slots_.size()) {
  const std::size_t size = socket.joins() ? 64 << 10 : mtu;
  const std::size_t stride = (size / 64 + 1) * 64;
  memory_ = allocate_pages(slots_.size() * stride);
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    slots_[i].buffer = {&memory_[i * stride], size};
    msghdr& message = messages_[i].msg_hdr;
    message.msg_iov = &slots_[i].buffer;
    message.msg_iovlen = 1;
    message.msg_control = slots_[i].control.data();
    message.msg_controllen = slots_[i].control.size();
  }
  arrivals_.reserve(slots_.size() * longest_run);
}

std::span<const Arrival> ReceiveBatch::receive() {
  const int socket = socket_.descriptor();
  // After a silence a datagram is probably alone, and looking for a second would delay it.
  if (arrivals_.empty()) {
    const long size = syscall(SYS_recvmsg, socket, &messages_.front().msg_hdr, 0);
    if (size >= 0) unpack(messages_.front().msg_hdr, static_cast<std::size_t>(size));
    return arrivals_;
  }
  arrivals_.clear();
  const long count = syscall(SYS_recvmmsg, socket, messages_.data(), messages_.size(), 0, nullptr);
  for (mmsghdr& message : std::span{messages_}.first(std::max(count, 0L))) {
    unpack(message.msg_hdr, message.msg_len);
  }
  return arrivals_;
}

void ReceiveBatch::unpack(msghdr& message, std::size_t size) {
  std::size_t segment = size;
  int traffic_class = 0;
  for (cmsghdr* it = CMSG_FIRSTHDR(&message); it != nullptr; it = CMSG_NXTHDR(&message, it)) {
    if (it->cmsg_level == SOL_UDP && it->cmsg_type == UDP_GRO) {
      segment = static_cast<std::size_t>(std::max(value_of<int>(it), 1));
    } else if (it->cmsg_level == SOL_IP && it->cmsg_type == IP_TOS) {
      traffic_class = value_of<std::uint8_t>(it);
    } else if (it->cmsg_level == SOL_IPV6 && it->cmsg_type == IPV6_TCLASS) {
      traffic_class = value_of<int>(it);
    }
  }
  message.msg_controllen = sizeof Slot::control;
  Bytes rest{static_cast<const std::byte*>(message.msg_iov->iov_base), size};
  do {
    const Bytes bytes = rest.first(std::min(segment, rest.size()));
    arrivals_.push_back({bytes, IPTOS_ECN(traffic_class) == IPTOS_ECN_CE});
    rest = rest.subspan(bytes.size());
  } while (!rest.empty());
}

}  // namespace tagwire::udp
