#include "transports/udp/host.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "lib/base/system.hpp"
#include "lib/transport/wire.hpp"
#include "tagwire/types.hpp"

namespace tagwire::udp {
namespace {

/// An address is a Preamble, then an Entry for each IP address, best first. Little-endian.
struct [[gnu::packed]] Preamble {
  std::uint64_t node;
  std::uint16_t port;
};

struct Entry {
  Ip ip;
  std::uint16_t mtu;  ///< The largest datagram that the owner takes there.
  std::uint16_t prefix;
};

constexpr std::size_t most_entries = 18;
static_assert(sizeof(Preamble) + most_entries * sizeof(Entry) <= 384);

/// Loopback offers 64 KiB, but then few packets would fit a socket's buffer.
constexpr std::size_t largest_packet = 16 << 10;

std::size_t payload_of(std::size_t packet, const Ip& ip) {
  return std::clamp(packet, ip.overhead(), largest_packet) - ip.overhead();
}

std::vector<Interface> named(const std::vector<Interface>& all,
                             std::span<const std::string> devices) {
  if (devices.empty()) return all;
  std::vector<Interface> chosen;
  for (const std::string& device : devices) {
    std::copy_if(all.begin(), all.end(), std::back_inserter(chosen),
                 [&](const Interface& it) { return it.goes_by(device); });
  }
  return chosen;
}

[[noreturn]] void throw_no_interface(const std::vector<Interface>& all,
                                     std::span<const std::string> devices) {
  if (all.empty()) throw Error(Errc::system, "no network interface is up and has an address");
  std::set<std::string> names;
  for (const Interface& interface : all) names.insert(interface.name);
  throw Error(Errc::bad_setting,
              fmt::format("TAGWIRE_DEVICES={} names no network interface that is up and has an "
                          "address; this host has {}",
                          fmt::join(devices, ","), fmt::join(names, ", ")));
}

bool is_loopback(const Interface& interface) { return interface.ip.is_loopback(); }

}  // namespace

std::string Destination::text() const {
  return ip.family() == AF_INET ? fmt::format("{}:{}", ip.text(), port)
                                : fmt::format("[{}]:{}", ip.text(), port);
}

Host::Host(std::span<const std::string> devices)
    : Host(devices, {node_id(), list_interfaces(), path_mtu}) {}

Host::Host(std::span<const std::string> devices, Surroundings surroundings)
    : node_(surroundings.node),
      path_mtu_(surroundings.path_mtu),
      all_(std::move(surroundings.interfaces)),
      used_(named(all_, devices)) {
  if (used_.empty()) throw_no_interface(all_, devices);
  const auto like_first = [&](const Interface& it) { return it.name == used_.front().name; };
  if (!devices.empty() && std::all_of(used_.begin(), used_.end(), like_first)) {
    used_.erase(used_.begin() + 1, used_.end());
    local_ = used_.front().ip;
  } else {
    const auto is_v6 = [](const Interface& it) { return it.ip.family() == AF_INET6; };
    local_ = Ip::any(std::any_of(used_.begin(), used_.end(), is_v6) ? AF_INET6 : AF_INET);
  }
  std::stable_partition(used_.begin(), used_.end(), is_loopback);
  if (used_.size() > most_entries) used_.erase(used_.begin() + most_entries, used_.end());

  // Packet buffers have this size, so loopback's counts only where there is nothing else.
  const bool networked = !is_loopback(used_.back());
  for (const Interface& it : used_) {
    if (is_loopback(it) != networked) mtu_ = std::max(mtu_, payload_of(it.mtu, it.ip));
  }
  mtu_ = std::max(mtu_, Wire::least_mtu);
}

std::vector<std::byte> Host::address(std::uint16_t port) const {
  std::vector<std::byte> bytes;
  append(bytes, bytes_of(Preamble{node_, port}));
  for (const Interface& it : used_) {
    const auto mtu = static_cast<std::uint16_t>(std::min(payload_of(it.mtu, it.ip), mtu_));
    append(bytes, bytes_of(Entry{it.ip, mtu, it.prefix}));
  }
  return bytes;
}

bool Host::on_our_subnet(const Ip& ip) const {
  return std::any_of(used_.begin(), used_.end(),
                     [&](const Interface& it) { return it.ip.shares_prefix(ip, it.prefix); });
}

std::string Host::objection(const Ip& ip, bool same_node) const {
  const bool ours = ip.is_loopback() ||
                    std::any_of(all_.begin(), all_.end(), [&](auto& it) { return it.ip == ip; });
  if (!ip.names_one_host()) return "is not a host's address";
  // Container bridges have the same address on every host.
  if (ours && !same_node) return "would lead to this host instead";
  const auto can_send = [&](const Interface& it) {
    return it.ip.family() == ip.family() && (same_node || !is_loopback(it));
  };
  if (std::any_of(used_.begin(), used_.end(), can_send)) return {};
  return fmt::format("needs an IPv{} interface, and none is in use here",
                     ip.family() == AF_INET ? 4 : 6);
}

Destination Host::resolve(Bytes address) const {
  const auto preamble = take<Preamble>(address);
  std::vector<Entry> entries;
  while (const auto entry = take<Entry>(address)) entries.push_back(*entry);
  if (!preamble || preamble->port == 0 || entries.empty() || entries.size() > most_entries ||
      !address.empty()) {
    throw Error(Errc::bad_argument, "its address is malformed");
  }
  const bool same_node = preamble->node == node_;
  if (!same_node) {
    std::stable_partition(entries.begin(), entries.end(),
                          [&](const Entry& entry) { return on_our_subnet(entry.ip); });
  }
  std::vector<std::string> reasons;
  for (const Entry& entry : entries) {
    std::string reason = objection(entry.ip, same_node);
    if (reason.empty()) {
      const std::optional<std::size_t> path = path_mtu_(entry.ip);
      const int error = errno;
      const std::size_t mtu =
          std::min({payload_of(path.value_or(0), entry.ip), std::size_t{entry.mtu}, mtu_});
      if (mtu >= Wire::least_mtu) return {entry.ip, preamble->port, mtu};
      reason = path ? fmt::format("takes datagrams of only {} bytes", mtu)
                    : fmt::format("has no route ({})", error_text(error));
    }
    reasons.push_back(fmt::format("{} {}", entry.ip.text(), reason));
  }
  throw Error(Errc::unreachable,
              fmt::format("none of its addresses will do (see TAGWIRE_DEVICES): {}",
                          fmt::join(reasons, ", ")));
}

}  // namespace tagwire::udp
