// Passing a descriptor over a Unix socket.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstring>

#include "lib/base/system.hpp"

namespace tagwire::control {

/// Some bytes and one descriptor, laid out for sendmsg and recvmsg.
struct DescriptorMessage {
  DescriptorMessage(void* bytes, std::size_t length) : part{bytes, length} {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = rights.data();
    header.msg_controllen = CMSG_LEN(sizeof(int));  // No padding that a second one would fit in.
  }
  DescriptorMessage(const DescriptorMessage&) = delete;
  DescriptorMessage& operator=(const DescriptorMessage&) = delete;

  void attach(int fd) {
    cmsghdr* item = CMSG_FIRSTHDR(&header);
    item->cmsg_level = SOL_SOCKET;
    item->cmsg_type = SCM_RIGHTS;
    item->cmsg_len = CMSG_LEN(sizeof fd);
    std::memcpy(CMSG_DATA(item), &fd, sizeof fd);
  }

  Fd detach() {
    int fd = -1;
    const cmsghdr* item = CMSG_FIRSTHDR(&header);
    if (item != nullptr && item->cmsg_type == SCM_RIGHTS && item->cmsg_len == CMSG_LEN(sizeof fd)) {
      std::memcpy(&fd, CMSG_DATA(item), sizeof fd);
    }
    return Fd(fd);
  }

  iovec part;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> rights{};
  msghdr header{};
};

}  // namespace tagwire::control
