// FI_EP_RDM: one endpoint for all peers. The provider has no connections to tell of, so `hello` and
// `close` frames mark them out.
#include <algorithm>

#include "transports/ofi/endpoints.hpp"

namespace tagwire::ofi {
namespace {

using namespace std::chrono_literals;
using Stage = Connection::Stage;

constexpr Duration patience_with_copies = 2s;
constexpr Duration patience_with_farewells = 100ms;

class DatagramEndpoint final : public Endpoints {
 public:
  explicit DatagramEndpoint(Resources& resources);
  DatagramEndpoint(const DatagramEndpoint&) = delete;
  DatagramEndpoint& operator=(const DatagramEndpoint&) = delete;
  ~DatagramEndpoint() override;

  [[nodiscard]] const std::vector<std::byte>& name() const override { return name_; }
  void dial(Connection& connection, Bytes peer_name) override;
  void hang_up(Connection& connection) override;
  void forget(Connection& connection) override {
    if (endpoint_) remove_address(connection);
  }
  void on_hello(Bytes body) override;

 private:
  template <class Done>
  bool harvest_until(const Done& done, Duration patience) {
    for (const Instant end = precise_now() + patience; !done(); resources_.harvest()) {
      if (precise_now() > end) return false;
    }
    return true;
  }
  void remove_address(Connection& connection);
  void close();

  Resources& resources_;
  Owned<fid_av> addresses_;
  Owned<fid_ep> endpoint_;
  std::vector<std::byte> name_;
};

DatagramEndpoint::DatagramEndpoint(Resources& resources) : resources_(resources) {
  Domain& domain = resources.domain;
  fi_av_attr wanted{};
  wanted.type = FI_AV_TABLE;
  addresses_ = make(fi_av_open, domain.get(), &wanted, "open an address vector");
  endpoint_ = make(fi_endpoint, domain.get(), &domain.info(), "make an endpoint");
  check(fi_ep_bind(endpoint_.get(), &addresses_->fid, 0), "set up an endpoint");
  check(fi_ep_bind(endpoint_.get(), &domain.completions()->fid, FI_TRANSMIT | FI_RECV),
        "set up an endpoint");
  check(fi_enable(endpoint_.get()), "enable an endpoint");
  name_ = name_of(endpoint_->fid);
  domain.bind_regions_to(endpoint_.get());
  resources.stock(endpoint_.get());
}

DatagramEndpoint::~DatagramEndpoint() {
  if (!endpoint_) return;
  harvest_until(
      [&] { return std::ranges::all_of(resources_.connections(), &Connection::said_farewell); },
      patience_with_farewells);
  close();
}

void DatagramEndpoint::close() {
  resources_.domain.registrations().evict_idle();
  resources_.clear();
  endpoint_.reset();
}

void DatagramEndpoint::dial(Connection& connection, Bytes peer_name) {
  if (!endpoint_) throw Error(Errc::unreachable, "the endpoint has been closed");
  // An FI_ADDR_STR goes as itself too: providers take it so, though fi_av(3) asks for a pointer.
  if (fi_av_insert(addresses_.get(), padded(peer_name).data(), 1, &connection.destination, 0,
                   nullptr) != 1) {
    throw Error(Errc::unreachable, "libfabric does not take its address");
  }
  connection.endpoint = endpoint_.get();
  connection.stage = Stage::dialling;
  connection.owe(Frame::Type::hello);
}

void DatagramEndpoint::on_hello(Bytes body) {
  const auto greeting = take<Greeting>(body);
  if (!greeting || greeting->to != resources_.context.identity) {
    return resources_.context.counters.add(Count::packets_foreign);
  }
  Connection& connection = resources_.connection_to(greeting->from);
  if (connection.stage > Stage::dialling) return;
  connection.greeted(*greeting);
  try {
    if (connection.stage == Stage::unused) dial(connection, body);
    connection.open();
  } catch (const Error& error) {
    connection.fail(fmt::format("is cut off: {}", error.what()));
  }
}

void DatagramEndpoint::remove_address(Connection& connection) {
  fi_addr_t destination = std::exchange(connection.destination, FI_ADDR_UNSPEC);
  if (destination != FI_ADDR_UNSPEC) fi_av_remove(addresses_.get(), &destination, 1, 0);
}

// Reads and writes cannot be cancelled. Removing the address ends them in most providers, and
// failing that only closing the endpoint does.
void DatagramEndpoint::hang_up(Connection& connection) {
  if (connection.endpoint == nullptr || !endpoint_) return;
  connection.say_farewell();
  connection.endpoint = nullptr;
  if (!connection.copying() && !connection.registered_for_writes()) return;
  remove_address(connection);
  if (harvest_until([&] { return !connection.copying(); }, patience_with_copies)) return;
  for (const auto& other : resources_.connections()) {
    other->fail("is cut off: the endpoint had to be closed to stop a transfer with a failed peer");
    other->endpoint = nullptr;
  }
  close();
  while (resources_.harvest()) continue;
  for (const auto& other : resources_.connections()) other->retire_all();
}

}  // namespace

std::unique_ptr<Endpoints> make_datagram_endpoint(Resources& resources) {
  return std::make_unique<DatagramEndpoint>(resources);
}

}  // namespace tagwire::ofi
