// RDMA netlink's counters for single queue pairs, behind libmnl, with TW_MODEL_COUNTERS. Otherwise
// the bus is refused, as the counters are to a user without CAP_NET_ADMIN.
#include <dlfcn.h>
#include <libmnl/libmnl.h>
#include <rdma/rdma_netlink.h>

#include <array>
#include <cstring>
#include <utility>

#include "adapter.hpp"

namespace {

/// Of the question that this thread is asking.
thread_local std::array<char, 4096> answers;
thread_local std::size_t answers_size = 0;

template <class Function>
Function* real(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

std::uint32_t attribute(const nlmsghdr& question, std::uint16_t type) {
  std::map<std::uint16_t, std::uint32_t> found;
  const auto note = [](const nlattr* it, void* all) {
    (*static_cast<decltype(found)*>(all))[mnl_attr_get_type(it)] = mnl_attr_get_u32(it);
    return MNL_CB_OK;
  };
  mnl_attr_parse(&question, 0, note, &found);
  model::require(found.contains(type), "a netlink question lacks an attribute");
  return found[type];
}

void list_counter(nlmsghdr* answer, std::uint32_t number, std::uint64_t drops) {
  nlattr* counter = mnl_attr_nest_start(answer, RDMA_NLDEV_ATTR_STAT_COUNTER_ENTRY);
  mnl_attr_put_u32(answer, RDMA_NLDEV_ATTR_STAT_COUNTER_ID, number);
  nlattr* counts = mnl_attr_nest_start(answer, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS);
  for (const auto& [name, value] :
       {std::pair{"rx_write_requests", 0UL}, {"out_of_buffer", drops}}) {
    nlattr* count = mnl_attr_nest_start(answer, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY);
    mnl_attr_put_strz(answer, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME, name);
    mnl_attr_put_u64(answer, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE, value);
    mnl_attr_nest_end(answer, count);
  }
  mnl_attr_nest_end(answer, counts);
  mnl_attr_nest_end(answer, counter);
}

/// A counter has the number of its queue pair.
void answer_to(const nlmsghdr& question) {
  model::require(attribute(question, RDMA_NLDEV_ATTR_PORT_INDEX) == 1 &&
                     attribute(question, RDMA_NLDEV_ATTR_STAT_RES) == RDMA_NLDEV_ATTR_RES_QP,
                 "a netlink question is not about our port's queue pairs");
  model::Adapter& adapter = model::Adapter::instance();
  const std::lock_guard lock{adapter.mutex};
  nlmsghdr* answer = mnl_nlmsg_put_header(answers.data());
  answer->nlmsg_type = question.nlmsg_type;
  answer->nlmsg_seq = question.nlmsg_seq;
  const bool binds = RDMA_NL_GET_OP(question.nlmsg_type) == RDMA_NLDEV_CMD_STAT_SET;
  nlattr* table = binds ? nullptr : mnl_attr_nest_start(answer, RDMA_NLDEV_ATTR_STAT_COUNTER);
  for (auto& [descriptor, context] : adapter.contexts) {
    for (auto& [handle, queue] : context.receivers) {
      if (!binds && queue.counted_apart) list_counter(answer, handle, queue.out_of_buffer);
      if (!binds || queue.ready || handle != attribute(question, RDMA_NLDEV_ATTR_RES_LQPN))
        continue;
      queue.counted_apart = true;
      mnl_attr_put_u32(answer, RDMA_NLDEV_ATTR_STAT_COUNTER_ID, handle);
    }
  }
  if (!binds) mnl_attr_nest_end(answer, table);
  nlmsghdr* end = mnl_nlmsg_put_header(&answers[answer->nlmsg_len]);
  end->nlmsg_type = NLMSG_DONE;
  end->nlmsg_seq = question.nlmsg_seq;
  answers_size = answer->nlmsg_len + end->nlmsg_len;
}

}  // namespace

mnl_socket* mnl_socket_open2(int bus, int flags) {
  const bool faked = bus == NETLINK_RDMA && model::knob("TW_MODEL_COUNTERS") != 0;
  return real(mnl_socket_open2, "mnl_socket_open2")(faked ? NETLINK_ROUTE : bus, flags);
}

ssize_t mnl_socket_sendto(const mnl_socket* socket, const void* bytes, size_t size) {
  const auto& question = *static_cast<const nlmsghdr*>(bytes);
  if (RDMA_NL_GET_CLIENT(question.nlmsg_type) != RDMA_NL_NLDEV) {
    return real(mnl_socket_sendto, "mnl_socket_sendto")(socket, bytes, size);
  }
  answer_to(question);
  return static_cast<ssize_t>(size);
}

ssize_t mnl_socket_recvfrom(const mnl_socket* socket, void* bytes, size_t size) {
  if (answers_size == 0)
    return real(mnl_socket_recvfrom, "mnl_socket_recvfrom")(socket, bytes, size);
  std::memcpy(bytes, answers.data(), answers_size);
  return static_cast<ssize_t>(std::exchange(answers_size, 0));
}
