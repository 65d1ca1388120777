// FI_EP_MSG: a listener, and an endpoint for each peer. If two requests cross, that of the lower
// identity wins.
#include <rdma/fi_cm.h>

#include <array>
#include <deque>
#include <unordered_map>

#include "transports/ofi/endpoints.hpp"

namespace tagwire::ofi {
namespace {

using Stage = Connection::Stage;

/// For each peer, where the provider has no shared receive context.
constexpr std::size_t own_receives = 16;
/// So many closed endpoints keep their works, for completions that come late.
constexpr std::size_t most_retired = 16;
/// Goes with the refusal of a request that has lost to a crossing one.
constexpr std::uint64_t crossed = 0x646573736f7263;

class ConnectedEndpoints final : public Endpoints {
 public:
  explicit ConnectedEndpoints(Resources& resources);
  ConnectedEndpoints(const ConnectedEndpoints&) = delete;
  ConnectedEndpoints& operator=(const ConnectedEndpoints&) = delete;
  ~ConnectedEndpoints() override { resources_.clear(); }

  [[nodiscard]] const std::vector<std::byte>& name() const override { return name_; }
  void dial(Connection& connection, Bytes peer_name) override;
  void hang_up(Connection& connection) override;
  void forget(Connection& connection) override;
  [[nodiscard]] bool busy() const override { return unsettled_ > 0; }
  bool serve() override;

 private:
  struct Line {
    Connection* connection;
    std::unique_ptr<Slab> receives;  ///< Outlives the endpoint, as its completions may.
    Owned<fid_ep> endpoint;
    bool settled = false;  ///< Connected, or given up.

    [[nodiscard]] bool current() const { return connection->endpoint == endpoint.get(); }
  };

  void open_line(Connection& connection, fi_info& info);
  void settle(Line& line) { unsettled_ -= std::exchange(line.settled, true) ? 0 : 1; }
  void on_request(fi_info& info, Bytes data);
  void on_connected(Line& line, Bytes data);
  void on_error();
  void retire(std::unique_ptr<Slab> receives);
  void free_retired_buffers();

  Resources& resources_;
  Domain& domain_ = resources_.domain;
  Owned<fid_ep> shared_receiver_;
  Owned<fid_pep> listener_;
  std::vector<std::byte> name_;
  std::deque<std::unique_ptr<Slab>> retired_;
  std::size_t retired_freed_ = 0;  ///< No earlier one has buffers.
  std::unordered_map<fid*, Line> lines_;
  std::size_t unsettled_ = 0;
};

ConnectedEndpoints::ConnectedEndpoints(Resources& resources) : resources_(resources) {
  fi_info& info = domain_.info();
  listener_ = make(fi_passive_ep, domain_.fabric(), &info, "make a listener");
  check(fi_pep_bind(listener_.get(), &domain_.events()->fid, 0), "set up a listener");
  check(fi_listen(listener_.get()), "listen");
  name_ = name_of(listener_->fid);
  if (info.domain_attr->max_ep_srx_ctx > 0) {
    fi_rx_attr wanted = *info.rx_attr;
    shared_receiver_ = make(fi_srx_context, domain_.get(), &wanted, "share its receives");
  }
  resources.stock(shared_receiver_.get());
}

void ConnectedEndpoints::open_line(Connection& connection, fi_info& info) {
  if (shared_receiver_) info.ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
  Line line{&connection, nullptr, make(fi_endpoint, domain_.get(), &info, "make an endpoint")};
  fid_ep* endpoint = line.endpoint.get();
  check(fi_ep_bind(endpoint, &domain_.events()->fid, 0), "set up an endpoint");
  check(fi_ep_bind(endpoint, &domain_.completions()->fid, FI_TRANSMIT | FI_RECV),
        "set up an endpoint");
  if (shared_receiver_)
    check(fi_ep_bind(endpoint, &shared_receiver_->fid, 0), "set up an endpoint");
  check(fi_enable(endpoint), "enable an endpoint");
  if (!shared_receiver_) {
    line.receives = std::make_unique<Slab>(domain_, own_receives, resources_.frame_size);
  }
  // The request that this one replaces stays until the end, since its refusal is yet to come.
  if (connection.endpoint != nullptr) {
    Line& former = lines_.at(&connection.endpoint->fid);
    settle(former);
    if (former.receives) {
      for (Work& receive : former.receives->works) receive.connection = nullptr;
    }
  }
  connection.endpoint = endpoint;
  ++unsettled_;
  const Line& kept = lines_.emplace(&endpoint->fid, std::move(line)).first->second;
  if (!kept.receives) return;
  for (Work& receive : kept.receives->works) {
    receive.connection = &connection;
    resources_.repost(receive);
  }
}

void ConnectedEndpoints::dial(Connection& connection, Bytes peer_name) {
  std::vector<std::byte> name = padded(peer_name);
  fi_info info = domain_.info();
  info.dest_addr = name.data();
  info.dest_addrlen = peer_name.size();
  const Owned<fi_info> copy{fi_dupinfo(&info)};
  open_line(connection, *copy);
  connection.stage = Stage::dialling;
  const Greeting greeting = connection.greeting();
  const int result = fi_connect(connection.endpoint, name.data(), &greeting, sizeof greeting);
  if (result != 0) connection.fail(fmt::format("cannot be dialled: {}", text_of(result)));
}

void ConnectedEndpoints::hang_up(Connection& connection) {
  if (connection.endpoint == nullptr) return;
  auto line = lines_.extract(&std::exchange(connection.endpoint, nullptr)->fid);
  settle(line.mapped());
  if (connection.was_open()) fi_shutdown(line.mapped().endpoint.get(), 0);
  line.mapped().endpoint.reset();
  // Some of its work may have completed before that, and the rest never will.
  while (resources_.harvest()) continue;
  connection.retire_all();
  retire(std::move(line.mapped().receives));
}

// What is left is a request that lost to a crossing one.
void ConnectedEndpoints::forget(Connection& connection) {
  for (auto it = lines_.begin(); it != lines_.end();) {
    if (it->second.connection != &connection) {
      ++it;
      continue;
    }
    auto line = lines_.extract(it++);
    settle(line.mapped());
    line.mapped().endpoint.reset();
    while (resources_.harvest()) continue;
    retire(std::move(line.mapped().receives));
  }
}

void ConnectedEndpoints::retire(std::unique_ptr<Slab> receives) {
  if (!receives) return;
  for (Work& receive : receives->works) {
    receive.unlink();
    receive.connection = nullptr;
  }
  retired_.push_back(std::move(receives));
}

// Not in hang_up(), which the Sink may call while it reads a message in one of these buffers.
void ConnectedEndpoints::free_retired_buffers() {
  if (retired_freed_ == retired_.size()) return;
  resources_.free_receives();
  // Those that go have been here since an earlier call.
  for (; retired_freed_ > most_retired; --retired_freed_) retired_.pop_front();
  for (; retired_freed_ < retired_.size(); ++retired_freed_)
    retired_[retired_freed_]->free_buffers();
}

bool ConnectedEndpoints::serve() {
  free_retired_buffers();
  for (bool any = false;; any = true) {
    alignas(fi_eq_cm_entry) std::array<std::byte, sizeof(fi_eq_cm_entry) + 256> buffer{};
    std::uint32_t event = 0;
    const ssize_t length = fi_eq_read(domain_.events(), &event, buffer.data(), buffer.size(), 0);
    if (length == -FI_EAVAIL) {
      on_error();
      continue;
    }
    if (length < static_cast<ssize_t>(sizeof(fi_eq_cm_entry))) return any;
    const auto& entry = *reinterpret_cast<fi_eq_cm_entry*>(buffer.data());
    const Bytes data = Bytes{buffer}.first(static_cast<std::size_t>(length)).subspan(sizeof entry);
    if (event == FI_CONNREQ) {
      on_request(*Owned<fi_info>{entry.info}, data);
      continue;
    }
    const auto line = lines_.find(entry.fid);
    if (line == lines_.end() || !line->second.current()) continue;
    if (event == FI_CONNECTED) on_connected(line->second, data);
    if (event != FI_SHUTDOWN) continue;
    while (resources_.harvest()) continue;
    line->second.connection->fail("has closed the connection");
  }
}

void ConnectedEndpoints::on_request(fi_info& info, Bytes data) {
  const Identity& self = resources_.context.identity;
  const auto greeting = take<Greeting>(data);
  const auto refuse = [&](Bytes why) {
    fi_reject(listener_.get(), info.handle, why.data(), why.size());
  };
  if (!greeting || greeting->to != self) {
    resources_.context.counters.add(Count::packets_foreign);
    return refuse({});
  }
  Connection& connection = resources_.connection_to(greeting->from);
  if (connection.stage == Stage::ended) return refuse({});
  if (connection.stage > Stage::dialling ||
      (connection.stage == Stage::dialling && self < greeting->from)) {
    return refuse(bytes_of(crossed));
  }
  connection.greeted(*greeting);
  connection.stage = Stage::accepting;
  try {
    open_line(connection, info);
    const Greeting answer = connection.greeting();
    check(fi_accept(connection.endpoint, &answer, sizeof answer), "accept it");
  } catch (const Error& error) {
    connection.fail(fmt::format("is cut off: {}", error.what()));
  }
}

void ConnectedEndpoints::on_connected(Line& line, Bytes data) {
  settle(line);
  Connection& connection = *line.connection;
  if (connection.stage == Stage::dialling) {
    const auto greeting = take<Greeting>(data);
    if (!greeting || greeting->from != connection.peer) return connection.fail("is someone else");
    connection.greeted(*greeting);
  }
  connection.open();
}

void ConnectedEndpoints::on_error() {
  std::array<std::byte, 256> why{};
  fi_eq_err_entry error{};
  error.err_data = why.data();
  error.err_data_size = why.size();
  if (fi_eq_readerr(domain_.events(), &error, 0) < 0) return;
  const auto line = lines_.find(error.fid);
  if (line == lines_.end() || !line->second.current()) return;
  Bytes data{static_cast<std::byte*>(error.err_data), error.err_data_size};
  if (take<std::uint64_t>(data) == crossed) return;  // The peer's own request is on its way.
  line->second.connection->fail(
      fmt::format("did not take the connection: {}", fi_strerror(std::abs(error.err))));
}

}  // namespace

std::unique_ptr<Endpoints> make_connected_endpoints(Resources& resources) {
  return std::make_unique<ConnectedEndpoints>(resources);
}

}  // namespace tagwire::ofi
