#include "transports/mlx5/neighbours.hpp"

#include <fmt/core.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include "tagwire/types.hpp"

namespace tagwire::mlx5 {
namespace {

constexpr std::uint16_t discard_port = 9;

template <class Header>
Header& add_header(nlmsghdr* question) {
  return *static_cast<Header*>(mnl_nlmsg_put_extra_header(question, sizeof(Header)));
}

}  // namespace

Neighbours::Neighbours(std::string interface)
    : interface_(std::move(interface)),
      index_(if_nametoindex(interface_.c_str())),
      socket_(checked(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                      "open a UDP socket")) {
  ifreq request{};
  interface_.copy(request.ifr_name, IFNAMSIZ - 1);
  checked(ioctl(socket_.get(), SIOCGIFHWADDR, &request), "read the MAC address of " + interface_);
  std::memcpy(own_mac_.data(), request.ifr_hwaddr.sa_data, own_mac_.size());
  checked(setsockopt(socket_.get(), SOL_SOCKET, SO_BINDTODEVICE, request.ifr_name, IFNAMSIZ),
          "bind a socket to " + interface_);
}

std::uint32_t Neighbours::next_hop(std::uint32_t ip) {
  nlmsghdr* question = kernel_.begin(RTM_GETROUTE);
  auto& route = add_header<rtmsg>(question);
  route.rtm_family = AF_INET;
  route.rtm_dst_len = 32;
  mnl_attr_put_u32(question, RTA_DST, ip);
  mnl_attr_put_u32(question, RTA_OIF, index_);
  const bool found = kernel_.ask([&](const nlmsghdr& answer) {
    const nlattr* gateway = find(attributes_of(answer, sizeof(rtmsg)), RTA_GATEWAY);
    if (gateway != nullptr) ip = mnl_attr_get_u32(gateway);
  });
  if (found) return ip;
  throw Error(Errc::unreachable, fmt::format("there is no route to it through {} ({})", interface_,
                                             error_text(errno)));
}

std::optional<Mac> Neighbours::mac_of(std::uint32_t hop) {
  nlmsghdr* question = kernel_.begin(RTM_GETNEIGH);
  auto& neighbour = add_header<ndmsg>(question);
  neighbour.ndm_family = AF_INET;
  neighbour.ndm_ifindex = static_cast<int>(index_);
  mnl_attr_put_u32(question, NDA_DST, hop);
  std::optional<Mac> mac;
  // An entry has an address only while that is valid.
  kernel_.ask([&](const nlmsghdr& answer) {
    const nlattr* address = find(attributes_of(answer, sizeof(ndmsg)), NDA_LLADDR);
    if (address == nullptr || mnl_attr_get_payload_len(address) != sizeof(Mac)) return;
    std::memcpy(mac.emplace().data(), mnl_attr_get_payload(address), sizeof(Mac));
  });
  if (mac) return mac;
  // Asking for ARP outright takes CAP_NET_ADMIN.
  const sockaddr_in to{AF_INET, htons(discard_port), {hop}, {}};
  sendto(socket_.get(), nullptr, 0, 0, reinterpret_cast<const sockaddr*>(&to), sizeof to);
  return std::nullopt;
}

}  // namespace tagwire::mlx5
