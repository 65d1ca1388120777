#include "transports/mlx5/drops.hpp"

#include <fmt/core.h>
#include <rdma/rdma_netlink.h>

#include <fstream>
#include <utility>

namespace tagwire::mlx5 {
namespace {

constexpr std::string_view counter_name = "out_of_buffer";

std::optional<std::uint64_t> drops_among(const nlattr* counts) {
  for (const nlattr* count : attributes_of(counts)) {
    const auto parts = attributes_of(count);
    const nlattr* name = find(parts, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME);
    const nlattr* value = find(parts, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE);
    if (name != nullptr && value != nullptr && mnl_attr_get_str(name) == counter_name) {
      return mnl_attr_get_u64(value);
    }
  }
  return std::nullopt;
}

}  // namespace

Drops::Drops(const verbs::Device& device) : device_(device), seen_(read().value_or(0)) {}

nlmsghdr* Drops::begin(int command, std::uint16_t flags) {
  nlmsghdr* question = kernel_.begin(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command), flags);
  mnl_attr_put_u32(question, RDMA_NLDEV_ATTR_DEV_INDEX,
                   ibv_get_device_index(device_.context()->device));
  mnl_attr_put_u32(question, RDMA_NLDEV_ATTR_PORT_INDEX, device_.port());
  mnl_attr_put_u32(question, RDMA_NLDEV_ATTR_STAT_RES, RDMA_NLDEV_ATTR_RES_QP);
  return question;
}

void Drops::follow(const ibv_qp& pair) {
  nlmsghdr* question = begin(RDMA_NLDEV_CMD_STAT_SET, 0);
  mnl_attr_put_u32(question, RDMA_NLDEV_ATTR_STAT_MODE, RDMA_COUNTER_MODE_MANUAL);
  mnl_attr_put_u32(question, RDMA_NLDEV_ATTR_RES_LQPN, pair.qp_num);
  own_counter_.reset();
  kernel_.ask([&](const nlmsghdr& answer) {
    const nlattr* number = find(attributes_of(answer), RDMA_NLDEV_ATTR_STAT_COUNTER_ID);
    if (number != nullptr) own_counter_ = mnl_attr_get_u32(number);
  });
  seen_ = read().value_or(0);
}

std::optional<std::uint64_t> Drops::read() {
  std::optional<std::uint64_t> total;
  if (!own_counter_) {
    std::ifstream file{fmt::format("{}/ports/{}/hw_counters/{}",
                                   device_.context()->device->ibdev_path, device_.port(),
                                   counter_name)};
    return file >> total.emplace() ? total : std::nullopt;
  }
  begin(RDMA_NLDEV_CMD_STAT_GET, NLM_F_DUMP);
  kernel_.ask([&](const nlmsghdr& answer) {
    for (const nlattr* counter :
         attributes_of(find(attributes_of(answer), RDMA_NLDEV_ATTR_STAT_COUNTER))) {
      const auto parts = attributes_of(counter);
      const nlattr* number = find(parts, RDMA_NLDEV_ATTR_STAT_COUNTER_ID);
      if (number == nullptr || mnl_attr_get_u32(number) != own_counter_) continue;
      total = drops_among(find(parts, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS));
    }
  });
  return total;
}

// The adapter counts in 32 bits.
std::uint64_t Drops::take() {
  const std::uint64_t now = read().value_or(seen_);
  return static_cast<std::uint32_t>(now - std::exchange(seen_, now));
}

}  // namespace tagwire::mlx5
