#include "lib/bootstrap/agent_socket.hpp"

#include <fmt/core.h>

#include "lib/base/local_socket.hpp"
#include "lib/base/number.hpp"
#include "lib/bootstrap/control.hpp"
#include "lib/bootstrap/descriptor_message.hpp"

namespace tagwire::control {
namespace {

/// The same in all versions, so that a mismatch can be reported.
struct JoinRequest {
  std::uint64_t secret;
  std::uint32_t version;
  Rank rank;
};

AbstractName name_of(const AgentAddress& address) {
  return AbstractName(fmt::format("tagwire-run-{:x}", address.name));
}

Fd connect_to(const AgentAddress& address) {
  Fd agent_socket = datagram_socket(SOCK_CLOEXEC);
  if (!name_of(address).connect(agent_socket.get())) {
    throw_system_error(fmt::format("reach the tagwire-run that {} names", launcher_variable));
  }
  return agent_socket;
}

}  // namespace

std::string AgentAddress::to_text() const {
  return fmt::format("{}:{}:{}", name, secret, inherited);
}

std::optional<AgentAddress> AgentAddress::from_text(std::string_view text) {
  const std::size_t first = text.find(':');
  const std::size_t last = text.rfind(':');
  if (first == last) return std::nullopt;
  const auto name = whole_number<std::uint64_t>(text.substr(0, first));
  const auto secret = whole_number<std::uint64_t>(text.substr(first + 1, last - first - 1));
  const auto inherited = whole_number<int>(text.substr(last + 1));
  if (!name || !secret || !inherited) return std::nullopt;
  return AgentAddress{*name, *secret, *inherited};
}

Fd connect_to_agent(const AgentAddress& address, Rank rank) {
  Fd by_name;
  if (!name_of(address).is_peer_of(address.inherited)) by_name = connect_to(address);
  const int agent_socket = by_name ? by_name.get() : address.inherited;

  auto [ours, theirs] = stream_pair();
  JoinRequest request{address.secret, version, rank};
  DescriptorMessage message(&request, sizeof request);
  message.attach(theirs.get());
  checked(uninterrupted([&] { return sendmsg(agent_socket, &message.header, MSG_NOSIGNAL); }),
          "reach tagwire-run");
  return std::move(ours);
}

AgentSocket::AgentSocket()
    : address_{random_word(), random_word()}, socket_(datagram_socket(SOCK_CLOEXEC)) {
  if (!name_of(address_).bind(socket_.get())) throw_system_error("name the control socket");
  inherited_ = connect_to(address_);
  address_.inherited = inherited_.get();
}

std::optional<JoiningRank> AgentSocket::answer() {
  JoinRequest request{};
  DescriptorMessage message(&request, sizeof request);
  const ssize_t length = recvmsg(socket_.get(), &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (length < 0) return std::nullopt;
  Fd connection = message.detach();
  if (length != sizeof(JoinRequest) || request.secret != address_.secret) return std::nullopt;

  ucred creator{};
  socklen_t size = sizeof creator;
  if (getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &creator, &size) < 0) {
    return std::nullopt;
  }
  return JoiningRank{std::move(connection), request.version, request.rank, creator.pid};
}

}  // namespace tagwire::control
