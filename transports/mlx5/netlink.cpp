#include "transports/mlx5/netlink.hpp"

#include <algorithm>

#include "lib/base/system.hpp"

namespace tagwire::mlx5 {
namespace {

using Attributes = std::vector<const nlattr*>;

int collect(const nlattr* attribute, void* all) {
  static_cast<Attributes*>(all)->push_back(attribute);
  return MNL_CB_OK;
}

}  // namespace

Netlink::Netlink(int bus) : socket_(mnl_socket_open2(bus, SOCK_CLOEXEC)) {}

nlmsghdr* Netlink::begin(std::uint16_t type, std::uint16_t flags) {
  nlmsghdr* question = mnl_nlmsg_put_header(buffer_.data());
  question->nlmsg_type = type;
  // A dump marks its end by itself.
  question->nlmsg_flags = NLM_F_REQUEST | ((flags & NLM_F_DUMP) != 0 ? flags : flags | NLM_F_ACK);
  question->nlmsg_seq = ++sequence_;
  return question;
}

bool Netlink::ask(std::function<void(const nlmsghdr&)> on_answer) {
  const std::size_t length = reinterpret_cast<nlmsghdr*>(buffer_.data())->nlmsg_len;
  if (!socket_ || mnl_socket_sendto(socket_.get(), buffer_.data(), length) < 0) return false;
  const auto pass_on = [](const nlmsghdr* answer, void* to) {
    (*static_cast<decltype(on_answer)*>(to))(*answer);
    return MNL_CB_OK;
  };
  int outcome = MNL_CB_OK;
  while (outcome == MNL_CB_OK) {
    const ssize_t got = uninterrupted(
        [&] { return mnl_socket_recvfrom(socket_.get(), buffer_.data(), buffer_.size()); });
    if (got < 0) return false;
    outcome = mnl_cb_run(buffer_.data(), got, sequence_, 0, pass_on, &on_answer);
  }
  return outcome == MNL_CB_STOP;
}

Attributes attributes_of(const nlmsghdr& message, std::size_t offset) {
  Attributes all;
  mnl_attr_parse(&message, offset, collect, &all);
  return all;
}

Attributes attributes_of(const nlattr* nest) {
  Attributes all;
  if (nest != nullptr) mnl_attr_parse_nested(nest, collect, &all);
  return all;
}

const nlattr* find(const Attributes& attributes, std::uint16_t type) {
  const auto found = std::ranges::find(attributes, type, mnl_attr_get_type);
  return found != attributes.end() ? *found : nullptr;
}

}  // namespace tagwire::mlx5
