// A preloaded library that makes libfabric's software providers as demanding as hardware ones: they
// ask for every mode that tagwire offers, take short messages only, and share no receives. It
// aborts when a demand is not met. TW_UNBOUND_REGIONS leaves out FI_MR_ENDPOINT, as verbs does.
// TW_OFFER_HMEM makes them take the dma-bufs of tests/with-cuda-model, as those of libfabric 1.20.
// disguise.hpp and faults.hpp have further settings.
#include <dlfcn.h>
#include <fmt/core.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <span>

#include "disguise.hpp"
#include "faults.hpp"

namespace {

constexpr std::size_t largest_message = 10000;

// Declared apart from tagwire's, so that the two check each other.
constexpr std::uint32_t dma_buf_version = FI_VERSION(1, 20);
constexpr std::uint64_t mr_dmabuf = 1ULL << 40;
struct DmaBuf {
  int fd;
  std::uint64_t offset;
  std::size_t len;
  char* base_addr;
};

bool offers_hmem() { return std::getenv("TW_OFFER_HMEM") != nullptr; }

/// Hides that capability, and any disguise, from the provider for a while.
struct Undisguised {
  explicit Undisguised(fi_info* its_info)
      : unmasked(*its_info), info(its_info), had(info->caps & FI_HMEM) {
    info->caps &= ~FI_HMEM;
  }
  ~Undisguised() { info->caps |= had; }
  disguise::Unmasked unmasked;
  fi_info* info;
  std::uint64_t had;
};

struct Region {
  const char* start;
  std::size_t length;
  std::uint64_t access;
  char* reachable;  ///< Where the provider finds `start`.
  std::span<char> mapping{};
  bool bound = false;
  bool enabled = false;
  std::set<fid*> receivers{};  ///< Open endpoints that have been given receives in it.
};

// One provider serves a test, so one copy of each table of calls will do.
template <class Table>
struct Wrapped {
  /// Returns the table to change.
  Table& take(Table*& in_object) {
    if (real == nullptr) ours = *(real = in_object);
    return *(in_object = &ours);
  }
  Table* real = nullptr;
  Table ours{};
};
Wrapped<fi_ops_fabric> fabric_calls;
Wrapped<fi_ops_domain> domain_calls;
Wrapped<fi_ops_mr> memory_calls;
Wrapped<fi_ops> region_calls;
Wrapped<fi_ops> endpoint_calls;
Wrapped<fi_ops_msg> message_calls;
Wrapped<fi_ops_rma> rma_calls;
Wrapped<fi_ops_cm> connection_calls;
Wrapped<fi_ops_cq> completion_calls;

std::mutex mutex;
std::map<void*, Region> regions;
bool endpoint_bound = false;
bool has_hmem = false;
std::atomic<std::size_t> operations;
std::atomic<std::size_t> writes_with_data;
/// A utility provider makes the same calls to the one below it.
thread_local int depth = 0;

struct Nested {
  Nested() { ++depth; }
  ~Nested() { --depth; }
};

void require(bool condition, const char* otherwise) {
  if (condition) return;
  fmt::print(stderr, "strict: {}\n", otherwise);
  std::abort();
}

/// Returns where the provider finds the buffer.
void* check(const void* buffer, std::size_t length, void* descriptor, std::uint64_t access,
            void* context) {
  const std::lock_guard lock{mutex};
  require(length <= largest_message, "an operation exceeds max_msg_size");
  const auto found = regions.find(descriptor);
  require(found != regions.end(), "a local buffer has no region");
  const Region& region = found->second;
  const auto* start = static_cast<const char*>(buffer);
  require(start >= region.start && start + length <= region.start + region.length,
          "a buffer exceeds its region");
  require((region.access & access) != 0, "a region does not allow the operation");
  require(region.enabled || !endpoint_bound, "a region is not enabled");
  require(context != nullptr, "an operation has no context");
  std::memset(context, 0xa5, sizeof(fi_context2));
  ++operations;
  return region.reachable + (start - region.start);
}

void note_receiver(void* descriptor, fid_ep& endpoint) {
  const std::lock_guard lock{mutex};
  regions.at(descriptor).receivers.insert(&endpoint.fid);
}

void wrap(fid_ep& endpoint) {
  endpoint_calls.take(endpoint.fid.ops).close = [](fid* self) {
    {
      const std::lock_guard lock{mutex};
      for (auto& [descriptor, region] : regions) {
        require(region.receivers.erase(self) == 0 || !region.bound,
                "an endpoint is closed before a region that is bound to it");
      }
    }
    return endpoint_calls.real->close(self);
  };
  fi_ops_msg& messages = message_calls.take(endpoint.msg);
  messages.send = [](fid_ep* ep, const void* at, size_t size, void* desc, fi_addr_t to, void* ctx) {
    void* bytes = check(at, size, desc, FI_SEND, ctx);
    faults::corrupt({static_cast<char*>(bytes), size});
    if (faults::unreachable()) return ssize_t{-FI_EAGAIN};
    return message_calls.real->send(ep, at, size, nullptr, to, ctx);
  };
  messages.inject = [](fid_ep* ep, const void* at, size_t size, fi_addr_t to) {
    return faults::inject(*message_calls.real, ep, {static_cast<const char*>(at), size}, to);
  };
  if (faults::unreachable()) {
    connection_calls.take(endpoint.cm).connect = [](fid_ep*, const void*, const void*, size_t) {
      return -FI_EHOSTUNREACH;
    };
  }
  messages.recv = [](fid_ep* ep, void* at, size_t size, void* desc, fi_addr_t from, void* ctx) {
    check(at, size, desc, FI_RECV, ctx);
    note_receiver(desc, *ep);
    return message_calls.real->recv(ep, at, size, nullptr, from, ctx);
  };
  fi_ops_rma& rma = rma_calls.take(endpoint.rma);
  rma.read = [](fid_ep* ep, void* at, size_t size, void* desc, fi_addr_t from, uint64_t address,
                uint64_t key, void* ctx) {
    faults::on_read();
    at = check(at, size, desc, FI_READ, ctx);
    return rma_calls.real->read(ep, at, size, nullptr, from, address, key, ctx);
  };
  rma.writedata = [](fid_ep* ep, const void* at, size_t size, void* desc, uint64_t data,
                     fi_addr_t to, uint64_t address, uint64_t key, void* ctx) {
    require(!disguise::acts_as("iwarp"), "a write has data, though cq_data_size is 0");
    if (disguise::lacks_writedata()) return ssize_t{-FI_ENOSYS};
    at = check(at, size, desc, FI_WRITE, ctx);
    ++writes_with_data;
    return rma_calls.real->writedata(ep, at, size, nullptr, data, to, address, key, ctx);
  };
  rma.writemsg = [](fid_ep* ep, const fi_msg_rma* write, uint64_t flags) {
    require(write->iov_count == 1 && write->rma_iov_count == 1, "a write exceeds the iov limits");
    require((flags & FI_DELIVERY_COMPLETE) != 0, "a write may complete before it has arrived");
    iovec from = *write->msg_iov;
    from.iov_base = check(from.iov_base, from.iov_len, *write->desc, FI_WRITE, write->context);
    fi_msg_rma plain = *write;
    plain.msg_iov = &from;
    plain.desc = nullptr;
    return rma_calls.real->writemsg(ep, &plain, flags);
  };
}

void wrap(fid_mr& region) {
  region.mem_desc = &region.fid;
  fi_ops& calls = region_calls.take(region.fid.ops);
  calls.bind = [](fid* self, fid* /*endpoint*/, uint64_t /*flags*/) {
    const std::lock_guard lock{mutex};
    regions.at(self).bound = true;
    return 0;
  };
  calls.control = [](fid* self, int /*enable*/, void* /*argument*/) {
    const std::lock_guard lock{mutex};
    require(regions.at(self).bound, "a region is enabled before it is bound");
    regions.at(self).enabled = true;
    return 0;
  };
  calls.close = [](fid* self) {
    const std::lock_guard lock{mutex};
    require(endpoint_bound || regions.at(self).receivers.empty(),
            "a region is closed under the receives of an open endpoint");
    const std::span<char> mapping = regions.extract(self).mapped().mapping;
    const int result = region_calls.real->close(self);
    if (!mapping.empty()) munmap(mapping.data(), mapping.size());
    return result;
  };
}

// The model's dma-buf is a file, and starts at that file's position.
int register_dma_buf(fid* domain, const fi_mr_attr* wanted, uint64_t flags, fid_mr** made) {
  require(has_hmem && flags == mr_dmabuf, "a dma-buf needs FI_HMEM and FI_MR_DMABUF");
  require(wanted->iface == FI_HMEM_CUDA && wanted->iov_count == 1 && wanted->offset == 0,
          "a dma-buf is not described as one range of CUDA's");
  const auto& buffer = *reinterpret_cast<const DmaBuf*>(wanted->mr_iov);
  require(reinterpret_cast<std::uintptr_t>(buffer.base_addr) % getpagesize() == 0,
          "a dma-buf's base is not page-aligned");
  const std::size_t size = buffer.offset + buffer.len;
  auto* mapped = static_cast<char*>(mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED,
                                         buffer.fd, lseek(buffer.fd, 0, SEEK_CUR)));
  require(mapped != MAP_FAILED, "a dma-buf cannot be mapped");
  char* start = mapped + buffer.offset;
  const int result = memory_calls.real->reg(domain, start, buffer.len, wanted->access, 0,
                                            wanted->requested_key, 0, made, nullptr);
  require(result == 0, "the provider refuses a dma-buf's mapping");
  const std::lock_guard lock{mutex};
  regions[&(*made)->fid] = {
      buffer.base_addr + buffer.offset, buffer.len, wanted->access, start, {mapped, size}};
  wrap(**made);
  return 0;
}

void wrap(fid_domain& domain) {
  fi_ops_domain& calls = domain_calls.take(domain.ops);
  calls.srx_ctx = [](fid_domain*, fi_rx_attr*, fid_ep**, void*) { return -FI_ENOSYS; };
  calls.cq_open = [](fid_domain* self, fi_cq_attr* wanted, fid_cq** made, void* context) {
    require(!disguise::sleeps_through_traffic() || wanted->wait_obj == FI_WAIT_NONE,
            "traffic does not wake this wait object");
    const int result = domain_calls.real->cq_open(self, wanted, made, context);
    if (result != 0) return result;
    completion_calls.take((*made)->ops).read = [](fid_cq* queue, void* room, size_t count) {
      if (message_calls.real != nullptr) faults::on_poll(*message_calls.real);
      return completion_calls.real->read(queue, room, count);
    };
    return 0;
  };
  calls.endpoint = [](fid_domain* self, fi_info* info, fid_ep** made, void* context) {
    const Nested nested;
    const Undisguised plain{info};
    const int result = domain_calls.real->endpoint(self, info, made, context);
    if (result == 0) wrap(**made);
    return result;
  };
  memory_calls.take(domain.mr).reg = [](fid* self, const void* at, size_t size, uint64_t access,
                                        uint64_t offset, uint64_t key, uint64_t flags,
                                        fid_mr** made, void* context) {
    const int result =
        memory_calls.real->reg(self, at, size, access, offset, key, flags, made, context);
    if (result != 0) return result;
    const std::lock_guard lock{mutex};
    auto* start = static_cast<char*>(const_cast<void*>(at));
    regions[&(*made)->fid] = {start, size, access, start};
    wrap(**made);
    return 0;
  };
  memory_calls.ours.regattr = register_dma_buf;
}

template <class Function>
Function* real(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD), name));
}

[[gnu::destructor]] void report() {
  if (operations > 0) fmt::print(stderr, "strict: {} operations seen\n", operations.load());
  if (writes_with_data > 0)
    fmt::print(stderr, "strict: {} writes with data\n", writes_with_data.load());
}

}  // namespace

uint32_t fi_version() {
  return offers_hmem() || disguise::acts_as("efa") ? dma_buf_version
                                                   : real(fi_version, "fi_version")();
}

int fi_getinfo(uint32_t version, const char* node, const char* service, uint64_t flags,
               const fi_info* hints, fi_info** info) {
  const Nested nested;
  if (depth == 1) {
    require(version >= std::min<uint32_t>(fi_version(), FI_VERSION(1, 18)),
            "an old version is asked for, on which EFA may abort");
    if (version > fi_version()) return -FI_ENOSYS;
    if (disguise::acts_as("iwarp") && hints->domain_attr->cq_data_size > 0) return -FI_ENODATA;
  }
  const uint32_t known = std::min(version, real(fi_version, "fi_version")());
  const bool adds_hmem = depth == 1 && offers_hmem() && (hints->caps & FI_HMEM) != 0;
  fi_info* asked = hints != nullptr && depth == 1 && offers_hmem() ? fi_dupinfo(hints) : nullptr;
  if (asked != nullptr) {
    require(!adds_hmem ||
                (version >= dma_buf_version && (hints->domain_attr->mr_mode & FI_MR_HMEM) != 0),
            "FI_HMEM is asked for without version 1.20 or FI_MR_HMEM");
    asked->caps &= ~FI_HMEM;
    // A dma-buf is mapped at another address than the program's, so peers have to use offsets.
    asked->domain_attr->mr_mode &= ~(FI_MR_HMEM | FI_MR_VIRT_ADDR);
  }
  const int result =
      real(fi_getinfo, "fi_getinfo")(adds_hmem ? FI_VERSION(1, 9) : known, node, service, flags,
                                     asked != nullptr ? asked : hints, info);
  fi_freeinfo(asked);
  if (result != 0 || depth > 1) return result;
  const bool binds =
      hints->ep_attr->type == FI_EP_RDM && std::getenv("TW_UNBOUND_REGIONS") == nullptr;
  const int bound = binds ? FI_MR_ENDPOINT : 0;
  require((hints->mode & FI_CONTEXT2) != 0 &&
              (~hints->domain_attr->mr_mode & (FI_MR_LOCAL | bound)) == 0,
          "a mode is not offered");
  for (fi_info* offer = *info; offer != nullptr; offer = offer->next) {
    if (adds_hmem) {
      offer->caps |= FI_HMEM;
      offer->fabric_attr->api_version = version;
    }
    offer->mode |= FI_CONTEXT2;
    offer->domain_attr->mr_mode |= FI_MR_LOCAL | bound;
    offer->domain_attr->max_ep_srx_ctx = 0;
    offer->ep_attr->max_msg_size = largest_message;
  }
  disguise::apply(*info);
  return 0;
}

int fi_fabric(fi_fabric_attr* attributes, fid_fabric** fabric, void* context) {
  const Nested nested;
  require(depth > 1 || !disguise::is_decoy(*attributes), "an offer that cannot serve is chosen");
  const disguise::Unmasked unmasked{*attributes};
  const std::uint32_t version = attributes->api_version;
  if (offers_hmem()) attributes->api_version = FI_VERSION(1, 9);
  const int result = real(fi_fabric, "fi_fabric")(attributes, fabric, context);
  attributes->api_version = version;
  if (result != 0 || depth > 1) return result;
  fabric_calls.take((*fabric)->ops).passive_ep = [](fid_fabric* self, fi_info* info, fid_pep** made,
                                                    void* its_context) {
    const Undisguised plain{info};
    return fabric_calls.real->passive_ep(self, info, made, its_context);
  };
  fabric_calls.ours.domain = [](fid_fabric* self, fi_info* info, fid_domain** made,
                                void* its_context) {
    const Nested inner;
    const Undisguised plain{info};
    has_hmem = plain.had != 0;
    endpoint_bound = (info->domain_attr->mr_mode & FI_MR_ENDPOINT) != 0;
    const int opened = fabric_calls.real->domain(self, info, made, its_context);
    if (opened == 0) wrap(**made);
    return opened;
  };
  return 0;
}
