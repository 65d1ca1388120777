#include "tests/fuzz/peers.hpp"

#include "lib/protocol/outbox.hpp"
#include "lib/transport/gpu/driver.hpp"

namespace tagwire::fuzz {

using namespace protocol;
using namespace reliable;

namespace {

constexpr std::uint64_t usual_payload = 400;

Buffer buffer_of(Bytes bytes) { return {bytes.begin(), bytes.end()}; }

Buffer filler(Script& script, std::uint64_t wanted) {
  const auto size = static_cast<std::uint16_t>(std::min(wanted, usual_payload));
  return Buffer(script.near(size) % 2048);
}

/// Of all but those of remote memory, which regions.cpp has.
Kind any_kind(Script& script) {
  constexpr std::array rare{Kind::rails_failed, Kind::resume, Kind::recall, Kind::repay,
                            Kind::sends_no_more};
  const auto kind = static_cast<Kind>(1 + script.below(14));
  if (kind <= Kind::goodbye) return kind;
  return kind == Kind::rails_failed ? rare[script.below(rare.size())] : Kind::active;
}

Sequence near(Script& script, Sequence usual) { return {script.near(usual.value)}; }

}  // namespace

void MessagePeer::hear(const Header& header, Bytes payload) {
  if (kind_of(header) == Kind::rts) {
    open_rts_.push_back({take<Rts>(payload).value_or(Rts{}).token, value_of(header)});
  } else if (kind_of(header) == Kind::cts) {
    open_cts_.push_back({header.second, take<TidWindow>(payload).value_or(TidWindow{}).length});
  }
}

MessagePeer::Named& MessagePeer::pick(std::vector<Named>& all, Script& script) {
  if (all.empty()) all.emplace_back();
  return all[all.size() - 1 - script.below(4) % all.size()];
}

Message MessagePeer::speak(Script& script) {
  Message message = compose(script);
  if (script.seldom()) message.header = script.any<Header>();
  message.payload = script.damaged(std::move(message.payload));
  return message;
}

Message MessagePeer::compose(Script& script) {
  Kind kind = any_kind(script);
  // Most kinds would be out of turn here, and end the conversation early.
  if (fragments_owed_ > 0 && kind <= Kind::rts && !script.seldom()) kind = Kind::fragment;
  if (fragments_owed_ == 0 && kind == Kind::fragment && !script.seldom()) kind = Kind::eager;
  const bool answer = kind == Kind::cts || kind == Kind::fin || kind == Kind::withdrawn;
  if (answer && open_rts_.empty() && !script.seldom()) kind = Kind::rts;

  const auto label = [&] { return Label{Tag{script.near<std::uint64_t>(script.below(4))}}; };
  switch (kind) {
    case Kind::eager: {
      const auto length = script.near<std::uint64_t>(script.size());
      Buffer start = filler(script, length);
      fragments_owed_ = length - std::min(length, start.size());
      return {header_of(kind, length, label()), std::move(start)};
    }
    case Kind::fragment: {
      Buffer part = filler(script, fragments_owed_);
      fragments_owed_ -= std::min(fragments_owed_, part.size());
      return {header_of(kind), std::move(part)};
    }
    case Kind::rts: {
      const auto length = script.near<std::uint64_t>(script.size());
      const Token token = script.below(4);
      const std::uint64_t way = script.below(32);
      const RemoteBuffer readable{way < 28 ? way % 2 : nowhere.address,
                                  way == 28 ? script.any<gpu::Fault>() : 0};
      Buffer body = buffer_of(bytes_of(Rts{token, readable}));
      if (way > 29) {
        append(body, bytes_of(gpu::Export{1, 2, 3, script.near(length), script.near(0UL), {}}));
      } else if (length <= max_rts_data) {
        append(body, filler(script, length));
      }
      return {header_of(kind, length, label()), std::move(body)};
    }
    case Kind::cts: {
      Named& rts = pick(open_rts_, script);
      if (rts.done >= rts.length) rts.done = 0;
      const std::uint64_t part = (rts.length - rts.done) >> script.below(3);
      const TidWindow window{script.near(rts.done), script.near(part)};
      rts.done += part;
      return {header_of(kind, 0, script.near(rts.name), 1), buffer_of(bytes_of(window))};
    }
    case Kind::data: {
      Named& cts = pick(open_cts_, script);
      if (script.seldom()) {
        const std::uint64_t rest = cts.length - std::exchange(cts.done, cts.length);
        const auto fault = script.any<gpu::Fault>();
        return {header_of(Kind::spoiled, fault, script.near(cts.name), script.near(rest)), {}};
      }
      Buffer part = filler(script, cts.length - cts.done);
      const Header header{header_of(kind).control, script.near(cts.name), script.near(cts.done)};
      cts.done = std::min(cts.length, cts.done + part.size());
      return {header, std::move(part)};
    }
    case Kind::fin:
    case Kind::withdrawn: {
      const std::uint64_t refused = script.below(2);
      return {header_of(kind, refused, script.near(pick(open_rts_, script).name)), {}};
    }
    case Kind::withdraw: {
      const Token token = script.below(4);
      return {header_of(kind, 0, label()), buffer_of(bytes_of(token))};
    }
    case Kind::active: {
      if (active_owed_ == 0) active_owed_ = script.size() % 128;
      Buffer part = filler(script, std::min(active_owed_, sizeof Notice::payload));
      std::ranges::fill(part, script.any<std::byte>());
      active_owed_ -= std::min(active_owed_, part.size());
      const std::uint64_t to_come = script.near(active_owed_);
      return {header_of(kind, to_come, script.near<std::uint64_t>(0)), std::move(part)};
    }
    case Kind::credit:
    case Kind::recall:
    case Kind::repay: return {header_of(kind, script.near<std::uint64_t>(script.size())), {}};
    default: return {header_of(kind), {}};
  }
}

void PacketPeer::hear(const Datagram& datagram) {
  Buffer whole = buffer_of(datagram.head);
  append(whole, datagram.body);
  Bytes body = whole;
  const auto header = take<PacketHeader>(body).value_or(PacketHeader{});
  require(header.length == whole.size() && whole.size() <= Wire::least_mtu,
          "a packet states its length, and fits its route");
  heard_serial_ = header.serial;
  if (header.type <= Type::reply) connection_ = take<Hello>(body).value_or(Hello{}).connection;
  if (header.type != Type::messages && header.type != Type::lent) return;
  require(is_whole_frames(body), "a packet holds whole frames");
  if (header.sequence < heard_) return;
  heard_ = header.sequence + 1;
  while (!body.empty()) {
    const auto frame = take_frame(body);
    messages_.hear(frame.header, frame.payload);
  }
}

// The next, or one after a gap, or one that fills a gap.
Sequence PacketPeer::pick_sequence(Script& script) {
  const std::size_t choice = script.below(8);
  if (choice == 7) skipped_.push_back(std::exchange(next_, next_ + 1));
  if (choice < 4 || choice == 7 || skipped_.empty()) return std::exchange(next_, next_ + 1);
  std::swap(skipped_[script.below(256) % skipped_.size()], skipped_.back());
  const Sequence late = skipped_.back();
  skipped_.pop_back();
  return late;
}

Buffer PacketPeer::ack_body(Script& script, Sequence ack) const {
  Buffer body = buffer_of(bytes_of(near(script, heard_serial_)));
  Sequence end = ack;
  for (std::size_t left = script.below(64); left > 0 && (heard_ - end > 1 || script.seldom());
       --left) {
    const Sequence begin = near(script, end + 1);
    end = near(script, begin + 1);
    append(body, bytes_of(Range{begin, end}));
  }
  return body;
}

Buffer PacketPeer::speak(Script& script) {
  constexpr std::array types{Type::messages, Type::messages, Type::messages, Type::lent,
                             Type::ack,      Type::ack,      Type::request,  Type::reply};
  PacketHeader header{};
  header.type = script.seldom() ? Type(script.below(8)) : types[script.below(types.size())];
  header.key = job_key;
  header.epoch = own_epoch;
  header.connection = connection_;
  header.serial = near(script, std::exchange(serial_, serial_ + 1));
  if (!script.flag()) acknowledged_ = heard_;
  header.ack = near(script, acknowledged_);
  header.window = script.near<std::uint16_t>(script.flag() ? 10 : 200);
  header.marks = marks_ = script.near(marks_);
  header.answer_now = script.flag() ? 1 : 0;

  Buffer body;
  if (header.type == Type::request || header.type == Type::reply) {
    const Identity identity{script.near(job_key),
                            static_cast<std::int64_t>(script.near<std::uint64_t>(rank_))};
    append(body, bytes_of(Hello{identity, script.near(peer_epoch), 0}));
    if (header.type == Type::request) body.push_back(static_cast<std::byte>(rank_));
    body = script.damaged(std::move(body));
    header.sequence = digest(body);
  } else if (header.type == Type::ack) {
    body = ack_body(script, header.ack);
  } else if (header.type != Type::close) {
    header.sequence = near(script, pick_sequence(script));
    do {
      const auto [head, payload] = messages_.speak(script);
      append(body, bytes_of(FrameHeader{static_cast<std::uint16_t>(payload.size()), head.control,
                                        head.first, head.second}));
      append(body, payload);
    } while (body.size() < 64 && script.flag());
  }
  return script.damaged(packet_of(header, body));
}

}  // namespace tagwire::fuzz
