// A connection's reads and writes. One that exceeds the provider's largest message goes in pieces,
// each after the last has completed, so that no order between them is assumed.
#include <rdma/fi_rma.h>

#include <algorithm>

#include "transports/ofi/connection.hpp"

namespace tagwire::ofi {
namespace {

using registration::Access;
using registration::Region;
using Turn = Attendant::Turn;

constexpr std::size_t most_copies_to_a_peer = 16;
constexpr std::size_t most_copies = 1024;

}  // namespace

std::optional<Exposure> Connection::expose(Bytes buffer, Exposure::To to) {
  const Turn turn{station_.attendant};
  const bool writes = to == Exposure::To::writes;
  if (stage != Stage::open) return std::nullopt;
  const Region* region = station_.domain.registrations().acquire(
      buffer, writes ? Access::remote_write : Access::remote_read);
  if (region == nullptr) return std::nullopt;
  if (writes) open_to_writes_.push_back(region);
  return Exposure{station_.domain.remote(*region, buffer), const_cast<Region*>(region)};
}

void Connection::conceal(const Exposure& exposure) {
  const Turn turn{station_.attendant};
  const auto found = std::ranges::find(open_to_writes_, exposure.hold);
  if (found != open_to_writes_.end()) open_to_writes_.erase(found);
  registration::Cache& registrations = station_.domain.registrations();
  registrations.release(*static_cast<const Region*>(exposure.hold));
  // An rdm endpoint has no connection whose end would keep a failed peer from using its keys.
  if (!wanted) registrations.evict_idle();
}

Work* Connection::make_copy(Work::Kind kind, Bytes memory, const RemoteBuffer& remote) {
  Domain& domain = station_.domain;
  const Access access = kind == Work::Kind::read ? Access::local_write : Access::local_read;
  const Region* region = nullptr;
  if (domain.wants_descriptors()) {
    region = domain.registrations().acquire(memory, access);
    if (region == nullptr) return nullptr;
  }
  Work& copy = station_.copies.make();
  copy.kind = kind;
  copy.connection = this;
  copy.memory = {const_cast<std::byte*>(memory.data()), memory.size()};
  copy.descriptor = Domain::descriptor_of(region);
  copy.remote = remote;
  copy.region = region;
  unposted_copies_.push_back(copy);
  station_.note_traffic();
  return &copy;
}

bool Connection::get(Transfer& transfer) {
  const Turn turn{station_.attendant};
  if (stage != Stage::open) return false;
  Work* read = make_copy(Work::Kind::read, transfer.local, transfer.remote);
  if (read == nullptr) return false;
  read->transfer = &transfer;
  catch_up();
  return true;
}

Link::Put Connection::put(Bytes part, const RemoteBuffer& remote, std::uint32_t notice) {
  const Turn turn{station_.attendant};
  if (stage != Stage::open || !unposted_copies_.empty()) return Put::again;
  Work* write = make_copy(Work::Kind::write, part, remote);
  if (write == nullptr) return Put::refused;
  write->notice = notice;
  catch_up();
  return Put::posted;
}

std::size_t Connection::next_piece(const Work& copy) const {
  return std::min(copy.memory.size(), station_.domain.info().ep_attr->max_msg_size);
}

// One piece of memory on each side is within every provider's iov limits.
bool Connection::post_piece(Work& copy) {
  const std::size_t length = next_piece(copy);
  const auto [address, key] = copy.remote;
  std::byte* start = copy.memory.data();
  if (copy.kind == Work::Kind::read) {
    return taken(
        fi_read(endpoint, start, length, copy.descriptor, destination, address, key, &copy.room));
  }
  if (length == copy.memory.size()) {
    return taken(fi_writedata(endpoint, start, length, copy.descriptor, copy.notice, destination,
                              address, key, &copy.room));
  }
  const iovec from{start, length};
  const fi_rma_iov to{address, length, key};
  const fi_msg_rma piece{&from, &copy.descriptor, 1, destination, &to, 1, &copy.room, 0};
  return taken(fi_writemsg(endpoint, &piece, FI_COMPLETION | FI_DELIVERY_COMPLETE));
}

void Connection::post_copies() {
  while (stage == Stage::open && !unposted_copies_.empty() &&
         copies_posted_ < most_copies_to_a_peer && station_.copies_posted < most_copies &&
         post_piece(*unposted_copies_.front())) {
    posted_.push_back(*unposted_copies_.pop_front());
    ++copies_posted_;
    ++station_.copies_posted;
  }
}

void Connection::on_piece_copied(Work& copy) {
  const std::size_t length = next_piece(copy);
  if (stage != Stage::open) return retire(copy);
  silence_ = {};
  if (length == copy.memory.size()) {
    if (copy.kind == Work::Kind::read) {
      station_.news.push_back(
          {.kind = News::Kind::transferred, .connection = this, .transfer = copy.transfer});
    }
    return retire(copy);
  }
  copy.memory = copy.memory.subspan(length);
  copy.remote.address += length;
  --copies_posted_;
  --station_.copies_posted;
  copy.unlink();
  unposted_copies_.push_front(copy);
  catch_up();
}

void Connection::discard(Work& copy) {
  if (copy.region != nullptr) station_.domain.registrations().release(*copy.region);
  copy.unlink();
  station_.copies.recycle(copy);
}

}  // namespace tagwire::ofi
