// A preloaded library that makes libfabric's software providers as demanding as hardware ones: they
// ask for every mode that tagwire offers, take short messages only, and share no receives. It
// aborts when a demand is not met. TW_UNBOUND_REGIONS leaves out FI_MR_ENDPOINT, as verbs does.
#include <dlfcn.h>
#include <fmt/core.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>

namespace {

constexpr std::size_t largest_message = 10000;

struct Region {
  const char* start;
  std::size_t length;
  std::uint64_t access;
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

std::mutex mutex;
std::map<void*, Region> regions;
bool endpoint_bound = false;
std::atomic<std::size_t> operations;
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

void check(const void* buffer, std::size_t length, void* descriptor, std::uint64_t access,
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
    check(at, size, desc, FI_SEND, ctx);
    return message_calls.real->send(ep, at, size, nullptr, to, ctx);
  };
  messages.recv = [](fid_ep* ep, void* at, size_t size, void* desc, fi_addr_t from, void* ctx) {
    check(at, size, desc, FI_RECV, ctx);
    note_receiver(desc, *ep);
    return message_calls.real->recv(ep, at, size, nullptr, from, ctx);
  };
  fi_ops_rma& rma = rma_calls.take(endpoint.rma);
  rma.read = [](fid_ep* ep, void* at, size_t size, void* desc, fi_addr_t from, uint64_t address,
                uint64_t key, void* ctx) {
    check(at, size, desc, FI_READ, ctx);
    return rma_calls.real->read(ep, at, size, nullptr, from, address, key, ctx);
  };
  rma.writedata = [](fid_ep* ep, const void* at, size_t size, void* desc, uint64_t data,
                     fi_addr_t to, uint64_t address, uint64_t key, void* ctx) {
    check(at, size, desc, FI_WRITE, ctx);
    return rma_calls.real->writedata(ep, at, size, nullptr, data, to, address, key, ctx);
  };
  rma.writemsg = [](fid_ep* ep, const fi_msg_rma* write, uint64_t flags) {
    require(write->iov_count == 1 && write->rma_iov_count == 1, "a write exceeds the iov limits");
    require((flags & FI_DELIVERY_COMPLETE) != 0, "a write may complete before it has arrived");
    check(write->msg_iov->iov_base, write->msg_iov->iov_len, *write->desc, FI_WRITE,
          write->context);
    fi_msg_rma plain = *write;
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
    regions.erase(self);
    return region_calls.real->close(self);
  };
}

void wrap(fid_domain& domain) {
  fi_ops_domain& calls = domain_calls.take(domain.ops);
  calls.srx_ctx = [](fid_domain*, fi_rx_attr*, fid_ep**, void*) { return -FI_ENOSYS; };
  calls.endpoint = [](fid_domain* self, fi_info* info, fid_ep** made, void* context) {
    const Nested nested;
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
    regions[&(*made)->fid] = {static_cast<const char*>(at), size, access};
    wrap(**made);
    return 0;
  };
}

template <class Function>
Function* real(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD), name));
}

[[gnu::destructor]] void report() {
  if (operations > 0) fmt::print(stderr, "strict: {} operations seen\n", operations.load());
}

}  // namespace

int fi_getinfo(uint32_t version, const char* node, const char* service, uint64_t flags,
               const fi_info* hints, fi_info** info) {
  const Nested nested;
  const int result = real(fi_getinfo, "fi_getinfo")(version, node, service, flags, hints, info);
  if (result != 0 || depth > 1) return result;
  const bool binds =
      hints->ep_attr->type == FI_EP_RDM && std::getenv("TW_UNBOUND_REGIONS") == nullptr;
  const int bound = binds ? FI_MR_ENDPOINT : 0;
  require((hints->mode & FI_CONTEXT2) != 0 &&
              (~hints->domain_attr->mr_mode & (FI_MR_LOCAL | bound)) == 0,
          "a mode is not offered");
  for (fi_info* offer = *info; offer != nullptr; offer = offer->next) {
    offer->mode |= FI_CONTEXT2;
    offer->domain_attr->mr_mode |= FI_MR_LOCAL | bound;
    offer->domain_attr->max_ep_srx_ctx = 0;
    offer->ep_attr->max_msg_size = largest_message;
  }
  return 0;
}

int fi_fabric(fi_fabric_attr* attributes, fid_fabric** fabric, void* context) {
  const Nested nested;
  const int result = real(fi_fabric, "fi_fabric")(attributes, fabric, context);
  if (result != 0 || depth > 1) return result;
  fabric_calls.take((*fabric)->ops).domain = [](fid_fabric* self, fi_info* info, fid_domain** made,
                                                void* its_context) {
    const Nested inner;
    endpoint_bound = (info->domain_attr->mr_mode & FI_MR_ENDPOINT) != 0;
    const int opened = fabric_calls.real->domain(self, info, made, its_context);
    if (opened == 0) wrap(**made);
    return opened;
  };
  return 0;
}
