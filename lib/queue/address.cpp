#include "lib/queue/address.hpp"

#include <fmt/core.h>

#include <utility>

namespace tagwire {
namespace {

constexpr std::uint32_t magic = 0x72776774;  // "tgwr"
/// Rises whenever queues of two releases could no longer talk to each other.
constexpr std::uint16_t protocol_version = 3;

struct Preamble {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint8_t routes;
  std::uint8_t ordered;
  Identity identity;
};

/// The transport's name, the device's, the address and the networks follow, in these amounts.
struct RouteHead {
  std::uint16_t name;
  std::uint16_t device;
  std::uint16_t address;
  std::uint8_t networks;
  std::uint8_t spare;
  std::uint32_t megabits;
  std::uint32_t nanoseconds;
};

constexpr double megabit = 1e6 / 8;

[[noreturn]] void refuse(std::string_view why) {
  throw Error(Errc::bad_argument, fmt::format("bad address: {}", why));
}

Bytes take_bytes(Bytes& bytes, std::size_t count) {
  if (bytes.size() < count) refuse("it is cut short");
  return std::exchange(bytes, bytes.subspan(count)).first(count);
}

template <class Record>
Record take_record(Bytes& bytes) {
  Record record{};
  std::memcpy(&record, take_bytes(bytes, sizeof record).data(), sizeof record);
  return record;
}

std::string take_text(Bytes& bytes, std::size_t length) {
  return {reinterpret_cast<const char*>(take_bytes(bytes, length).data()), length};
}

bool flag_of(std::uint8_t byte) {
  if (byte > 1) refuse("it is garbled");
  return byte == 1;
}

void append_route(Address& bytes, const QueueAddress::Route& route) {
  const auto narrow = [](std::size_t size) { return static_cast<std::uint16_t>(size); };
  const Merit& merit = route.merit;
  const RouteHead head{narrow(route.transport.size()),
                       narrow(route.device.size()),
                       narrow(route.address.size()),
                       static_cast<std::uint8_t>(merit.networks.size()),
                       route.spare,
                       static_cast<std::uint32_t>(merit.bandwidth / megabit),
                       static_cast<std::uint32_t>(merit.latency.count())};
  append(bytes, bytes_of(head));
  append(bytes, std::as_bytes(std::span{route.transport}));
  append(bytes, std::as_bytes(std::span{route.device}));
  append(bytes, route.address);
  append(bytes, std::as_bytes(std::span{merit.networks}.first(head.networks)));
}

QueueAddress::Route take_route(Bytes& bytes) {
  const auto head = take_record<RouteHead>(bytes);
  QueueAddress::Route route{.transport = take_text(bytes, head.name),
                            .device = take_text(bytes, head.device),
                            .merit = {head.megabits * megabit, Duration{head.nanoseconds}},
                            .spare = flag_of(head.spare)};
  append(route.address, take_bytes(bytes, head.address));
  for (int i = 0; i < head.networks; ++i) {
    route.merit.networks.push_back(take_record<std::uint32_t>(bytes));
  }
  return route;
}

}  // namespace

std::string QueueAddress::Route::text() const {
  return device.empty() ? transport : fmt::format("{} on {}", transport, device);
}

std::string QueueAddress::text() const {
  std::string all = "self";
  for (const Route& route : routes) all += ", " + route.text();
  return all;
}

Address QueueAddress::serialize() const {
  Address bytes;
  const auto count = static_cast<std::uint8_t>(routes.size());
  append(bytes, bytes_of(Preamble{magic, protocol_version, count, ordered, identity}));
  for (const Route& route : routes) append_route(bytes, route);
  return bytes;
}

QueueAddress QueueAddress::parse(Bytes bytes) {
  const auto preamble = take<Preamble>(bytes);
  if (!preamble || preamble->magic != magic) refuse("these bytes are not a tagwire address");
  if (preamble->version != protocol_version) {
    refuse(fmt::format("the peer speaks protocol {} and this library {}", preamble->version,
                       protocol_version));
  }
  QueueAddress parsed{preamble->identity, {}, flag_of(preamble->ordered)};
  for (int i = 0; i < preamble->routes; ++i) parsed.routes.push_back(take_route(bytes));
  if (!bytes.empty()) refuse("other bytes follow it");
  return parsed;
}

}  // namespace tagwire
