// The reading side of shared memory, and the upkeep of its links.
#include "transports/shm/shm.hpp"

#include <sys/epoll.h>
#include <sys/prctl.h>

#include <map>

#include "transports/shm/copier.hpp"
#include "transports/shm/link.hpp"
#include "transports/shm/ring_review.hpp"

namespace tagwire::shm {
namespace {

using namespace std::chrono_literals;

/// Senders do not fence before they look at `asleep`, so one may miss it just as it is set. The
/// first nap ends by itself, and by then that sender's entry is visible.
constexpr Duration short_nap = 2ms;
/// How soon a peer is noticed that drops the connection, or that exits and has no ExitWatch.
constexpr Duration sweep_interval = 250ms;

constexpr std::size_t longest_burst = 16;
/// Two cache lines. For longer messages, the copy outweighs what a burst saves.
constexpr std::size_t max_burst_payload = 96;
/// After a burst of which the Sink took nothing, so many reads go without. Looking ahead takes
/// lines from the writer, which is a loss if the receives are posted in another order.
constexpr int reads_without_bursts = 255;

class ShmTransport final : public Transport {
 public:
  ShmTransport(const TransportContext& context, const NodeSharers& sharers)
      : resources_(context, &copier_, sharers),
        copier_(resources_, context.crowded),
        inbox_(resources_.segment->inbox) {}
  ShmTransport(const ShmTransport&) = delete;
  ShmTransport& operator=(const ShmTransport&) = delete;
  ~ShmTransport() override { resources_.segment->closed = true; }

  [[nodiscard]] std::string_view name() const override { return "shm"; }
  [[nodiscard]] int descriptor() const override { return resources_.epoll.get(); }

  [[nodiscard]] std::vector<std::byte> address() const override {
    const Bytes bytes = bytes_of(resources_.hello.address);
    return {bytes.begin(), bytes.end()};
  }

  Link& connect(const Identity& peer, Bytes address) override {
    if (const auto found = links_.find(peer); found != links_.end()) return *found->second;
    const auto parsed = take<ShmAddress>(address);
    if (!parsed) throw Error(Errc::bad_argument, "its address is malformed");
    if (!resources_.lately_existed(parsed->name, resources_.file.find(parsed->segment))) {
      throw Error(Errc::unreachable, "it is on another node or network namespace, or has ended");
    }
    return add_link({peer, *parsed});
  }

  bool poll() override {
    bool happened = false;
    if (inbox_.peek()) [[unlikely]]
      happened = drain_inbox(Until::enough);
    for (Ring& ring : rings_) {
      if (const std::optional<Mark> mark = ring.reader.peek()) {
        ring.reader.fetch_body(*mark);
        happened = drain(ring, Until::enough);
      }
    }
    if (copier_.busy()) [[unlikely]]
      happened |= copier_.advance();
    if (!happened && !resources_.moving.empty()) [[unlikely]]
      resources_.moving.front()->move_lines();
    return happened;
  }

  bool service() override {
    bool happened = inbox_.peek() && drain_inbox(Until::empty);
    std::array<epoll_event, 64> events{};
    const int count = epoll_wait(resources_.epoll.get(), events.data(), events.size(), 0);
    for (const epoll_event& event : std::span{events}.first(std::max(count, 0))) {
      auto* link = static_cast<ShmLink*>(event.data.ptr);
      if (link != nullptr) link->on_exit();
      happened |= link != nullptr ? check(*link) : answer_doorbell();
    }
    std::erase_if(connecting_, [](ShmLink* link) { return !link->resume_connecting(); });
    if (const Instant now = coarse_now(); now >= next_sweep_) {
      next_sweep_ = now + sweep_interval;
      for (const auto& [identity, link] : links_) happened |= check(*link);
    }
    return happened;
  }

  // `asleep` stays set after a sleep. That costs the next sender one needless ring, and spares
  // later naps the race.
  Duration arm() override {
    bool will_be_woken = resources_.segment->asleep.exchange(true) && connecting_.empty();
    while (ShmLink* link = resources_.stalled.pop_front()) will_be_woken &= link->await_room();
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (copier_.awaits_a_deadline()) return Duration::zero();
    return will_be_woken ? sweep_interval : short_nap;
  }

  bool forget(const Identity& peer) override {
    const auto found = links_.find(peer);
    if (found == links_.end()) return true;
    ShmLink* link = found->second.get();
    if (link->connected()) return false;
    take_back_if_gone(*link);
    if (link->inbound_ticket != 0) return false;
    std::erase(connecting_, link);
    std::erase(inbox_senders_, link);
    links_.erase(found);
    return true;
  }

  void set_crowded(bool crowded) override {
    resources_.context.crowded = crowded;
    resources_.moves_lines = !crowded && LineMover::helps();
    copier_.set_crowded(crowded);
  }

 private:
  struct Ring {
    LaneReader reader;
    ShmLink* link;
    std::uint64_t reviewed_at;
    int recalls = 0;  ///< Since it last carried anything.
    int reviews_to_skip = 0;
  };
  enum class Until : std::uint8_t { enough, empty };

  ShmLink& add_link(const Hello& hello) {
    resources_.file.stop_listening();  // No address goes round before all have made their queues.
    auto link = std::make_unique<ShmLink>(resources_, hello.address);
    connecting_.push_back(link.get());
    return *(links_[hello.identity] = std::move(link));
  }

  ShmLink& link_for(const Hello& hello) {
    if (const auto found = links_.find(hello.identity); found != links_.end())
      return *found->second;
    ShmLink& link = add_link(hello);
    resources_.context.sink.accept(hello.identity, link);
    return link;
  }

  /// Returns the Sink's hint.
  [[gnu::always_inline]] bool dispatch(ShmLink& link, Mark mark, Bytes body) {
    if (!link.connected()) [[unlikely]]
      return true;
    if (mark.type() == EntryType::message && body.size() >= sizeof(Header)) [[likely]] {
      return resources_.context.sink.deliver(link, *reinterpret_cast<const Header*>(body.data()),
                                             body.subspan(sizeof(Header)));
    }
    if (mark.type() == EntryType::recall_ring) link.move_to_inbox();
    copier_.on_entry(link, mark.type(), body);
    return true;
  }

  /// Hands over the small messages that follow, for as long as the Sink takes all that it is given.
  [[gnu::noinline]] bool read_bursts(LaneReader& reader, ShmLink& writer, std::uint64_t end) {
    std::array<FlatMessage, longest_burst> burst;
    bool any = false;
    if (burst_pause_ > 0) return --burst_pause_, any;
    while (writer.connected() && reader.position() < end) {
      FlatMessage* next = burst.data();
      reader.peek_messages(sizeof(Header), sizeof(Header) + max_burst_payload, [&](Bytes body) {
        *next++ = {reinterpret_cast<const Header*>(body.data()), body.size() - sizeof(Header)};
        return next != burst.data() + burst.size();
      });
      const std::span<const FlatMessage> ready{burst.data(), next};
      const std::size_t taken =
          ready.empty() ? 0 : resources_.context.sink.deliver_burst(writer, ready);
      if (taken == 0 && !ready.empty() && !any) burst_pause_ = reads_without_bursts;
      if (taken == 0) break;
      any = true;
      const FlatMessage& last = burst[taken - 1];
      const Bytes body{reinterpret_cast<const std::byte*>(last.header),
                       sizeof(Header) + last.length};
      if (reader.advance_through(body) && writer.segment() != nullptr) writer.wake();
      if (taken < burst.size()) break;
    }
    return any;
  }

  /// Hands `handle` the entries that are there now, or at any rate no more than a lap of them. The
  /// first goes alone, since a look at the next line would delay it.
  template <class Handle>
  [[gnu::always_inline]] void read(LaneReader& reader, ShmLink* writer, Until until,
                                   const Handle& handle) {
    bool bursts = writer != nullptr && until == Until::enough;
    const std::uint64_t end = reader.position() + lane_capacity;
    while (const std::optional<Mark> mark = reader.peek()) {
      const bool wants_more = handle(*mark, reader.body(*mark));
      if (wants_more) reader.look_ahead(*mark);
      if (reader.advance(*mark) && writer != nullptr && writer->segment() != nullptr)
        writer->wake();
      if ((!wants_more && until == Until::enough) || reader.position() >= end) break;
      // What is left after a burst waits for the next poll, since the Sink may have no use for it.
      if (std::exchange(bursts, false) && read_bursts(reader, *writer, end)) break;
    }
  }

  [[gnu::always_inline]] bool drain(Ring& ring, Until until) {
    read(ring.reader, ring.link, until,
         [&](Mark mark, Bytes body) { return dispatch(*ring.link, mark, body); });
    return true;
  }

  [[gnu::noinline]] bool drain_inbox(Until until) {
    read(inbox_, nullptr, until, [&](Mark mark, Bytes body) {
      if (mark.type() == EntryType::hello) on_hello(mark.ticket(), body);
      ShmLink* link = mark.ticket() < by_ticket_.size() ? by_ticket_[mark.ticket()] : nullptr;
      if (link == nullptr) return true;
      if (mark.type() == EntryType::switch_to_ring) on_switch(*link, body);
      if (mark.type() == EntryType::switch_to_inbox) release_ring(*link);
      if (link->inbound.entries++ == 0) inbox_senders_.push_back(link);
      link->inbound.bytes += Mark::footprint(mark.size());
      ++inbox_entries_;
      return dispatch(*link, mark, body);
    });
    if (inbox_entries_ >= entries_per_review) review_rings();
    return true;
  }

  void on_hello(std::uint32_t ticket, Bytes body) {
    const auto hello = take<Hello>(body);
    if (!hello || ticket >= max_tickets) return;
    ShmLink& link = link_for(*hello);
    if (link.inbound_ticket != 0) return;  // It has dropped this link, which check() will find.
    link.inbound_ticket = ticket;
    by_ticket_.resize(std::max<std::size_t>(by_ticket_.size(), ticket + 1));
    by_ticket_[ticket] = &link;
  }

  void on_switch(ShmLink& link, Bytes body) {
    const auto index = take<std::uint32_t>(body);
    if (!index || *index >= resources_.rings.items().size()) return;
    const LaneReader reader{resources_.rings.items()[*index]};
    // What earned it the ring counts as the ring's, or the next review would take that back.
    rings_.push_back({reader, &link, reader.position() - link.inbound.bytes});
    prefault(reader.lane());
  }

  void release_ring(const ShmLink& link) {
    const auto ring = std::ranges::find(rings_, &link, &Ring::link);
    if (ring == rings_.end()) return;
    drain(*ring, Until::empty);
    ring->reader.release();
    resources_.segment->ring_owners.at(&ring->reader.lane() - resources_.rings.items().data()) = 0;
    rings_.erase(ring);
  }

  /// A ring that comes back goes to the next sender that finds itself busy.
  void review_rings() {
    inbox_entries_ = 0;
    std::vector<std::uint64_t> senders;
    for (ShmLink* link : inbox_senders_) {
      const auto [entries, bytes] = std::exchange(link->inbound, {});
      const bool has_ring = std::ranges::find(rings_, link, &Ring::link) != rings_.end();
      if (entries >= busy_after && !has_ring) senders.push_back(bytes);
    }
    inbox_senders_.clear();
    std::vector<std::uint64_t> traffic;
    for (Ring& ring : rings_) {
      const std::uint64_t position = ring.reader.position();
      const std::uint64_t bytes = position - std::exchange(ring.reviewed_at, position);
      if (bytes > 0) ring.recalls = 0;
      if (ring.reviews_to_skip > 0) --ring.reviews_to_skip;
      const bool skipped = ring.reviews_to_skip > 0 || ring.recalls >= most_recalls;
      traffic.push_back(skipped ? not_to_be_recalled : bytes);
    }
    if (rings_.size() < resources_.rings.items().size()) return;
    for (const std::size_t index : rings_to_recall(traffic, senders)) {
      Ring& ring = rings_[index];
      ring.reviews_to_skip = reviews_per_recall;
      if (ring.link->connected() && ring.link->post(EntryType::recall_ring, {})) ++ring.recalls;
    }
  }

  bool answer_doorbell() {
    bool happened = false;
    while (std::optional<Visit> visit = resources_.doorbell.answer()) {
      if (visit->call.secret != resources_.hello.address.secret) continue;
      ShmLink& link = link_for(visit->call.hello);
      link.on_visit(std::move(*visit));
      connecting_.push_back(&link);
      happened = true;
    }
    return happened;
  }

  /// Reports a link that is of no more use, after all that came through it.
  bool check(ShmLink& link) {
    const std::string fault = link.connected() ? link.fault() : "";
    if (!fault.empty()) {
      drain_inbox(Until::empty);
      for (Ring& ring : rings_) {
        if (ring.link == &link) drain(ring, Until::empty);
      }
      if (link.connected()) resources_.context.sink.lost(link, fault);
    }
    if (!link.connected()) take_back_if_gone(link);
    return !fault.empty();
  }

  /// Takes back the ring and the ticket of a disconnected link, once the peer can use neither.
  void take_back_if_gone(ShmLink& link) {
    if (link.inbound_ticket == 0 || !(link.peer_left() || link.peer_exited())) return;
    drain_inbox(Until::empty);  // Its switch to the ring may still be there.
    const std::uint32_t ticket = std::exchange(link.inbound_ticket, 0);
    std::erase_if(rings_, [&](const Ring& ring) { return ring.link == &link; });
    const std::span<Lane> lanes = resources_.rings.items();
    for (std::size_t index = 0; index < lanes.size(); ++index) {
      if (resources_.segment->ring_owners.at(index) != ticket) continue;
      std::memset(static_cast<void*>(&lanes[index]), 0, sizeof(Lane));
      resources_.segment->ring_owners.at(index) = 0;
    }
    by_ticket_[ticket] = nullptr;
    resources_.segment->give_back(ticket);
  }

  Resources resources_;
  Copier copier_;
  LaneReader inbox_;
  std::vector<Ring> rings_;
  std::map<Identity, std::unique_ptr<ShmLink>> links_;
  std::vector<ShmLink*> by_ticket_;
  std::vector<ShmLink*> connecting_;
  std::vector<ShmLink*> inbox_senders_;  ///< Since the last review, as is the count.
  std::uint32_t inbox_entries_ = 0;
  Instant next_sweep_{};
  int burst_pause_ = 0;
};

}  // namespace
}  // namespace tagwire::shm

std::unique_ptr<tagwire::Transport> tagwire::make_shm_transport(const TransportContext& context,
                                                                pid_t launcher,
                                                                const NodeSharers& sharers) {
  // Fails where there is no Yama, and then is not needed.
  if (launcher != 0) prctl(PR_SET_PTRACER, launcher, 0, 0, 0);
  return std::make_unique<shm::ShmTransport>(context, sharers);
}
