// Remote memory between rank 0 and a peer whose requests and responses the script bends.
#include <deque>
#include <list>

#include "lib/queue/engine.hpp"
#include "tests/fuzz/peers.hpp"
#include "tests/fuzz/targets.hpp"

namespace tagwire::fuzz {
namespace {

using namespace protocol;

/// Keeps the requests that await a response, and the transfers that await their end.
class RegionLink final : public Link {
 public:
  explicit RegionLink(bool writes) : Link({256, 4096, writes, writes}) {}

  bool send(const Header& header, Cursor& payload, std::size_t offset,
            std::size_t length) override {
    require(length <= limits.max_payload, "a message fits its link");
    if (full || !connected) return false;
    Buffer copy(length);
    payload.read(offset, copy);
    const Access access = Access::from(value_of(header));
    if (kind_of(header) == Kind::response || !access.wants_response) return true;
    Bytes word = copy;
    switch (kind_of(header)) {
      case Kind::accumulate:
        owed.push_back(access.op == AtomicOp::none ? *take<std::uint64_t>(word) : length);
        break;
      case Kind::key_request: owed.push_back(sizeof(RemoteBuffer)); break;
      default: owed.push_back(kind_of(header) == Kind::put ? 0 : access.rest);
    }
    return true;
  }
  bool get(Transfer& transfer) override { return transfers.push_back(&transfer), true; }
  bool write(Transfer& transfer) override { return get(transfer); }
  void disconnect() override {
    connected = false;
    transfers.clear();
  }

  std::deque<std::size_t> owed;
  std::deque<Transfer*> transfers;
  bool full = false;
  bool connected = true;
};

class RegionJob {
 public:
  explicit RegionJob(Script& script)
      : script_(script), link_(script.flag()), engine_({{job_key, 0}, 2, defaults(), nullptr}) {
    sink().accept({job_key, 1}, link_);
    const bool dynamic = script.flag();
    start_ = dynamic ? reinterpret_cast<std::uintptr_t>(&memory_[guard]) : 0;
    region_ = dynamic
                  ? &engine_.regions().add(0, RegionDescriptor::dynamic_size)
                  : &engine_.regions().add(reinterpret_cast<std::uintptr_t>(&memory_[guard]), size);
    require(region_->attach({start_, size}) == dynamic, "only a dynamic region takes ranges");
    id_ = region_->id;
    target_ = &engine_.open_region(RegionDescriptor{{job_key, 1}, 5, 0, 1 << 20, 0, 0}.serialize());
  }

  void play() {
    while (!script_.ended() && link_.connected) {
      const std::size_t choice = script_.below(16);
      if (choice < 6) request();
      if (choice >= 6 && choice < 9) operate();
      if (choice >= 9 && choice < 13) respond();
      if (choice == 13) engine_.progress();
      if (choice == 14) flush();
      if (choice == 15) upset();
    }
    engine_.shut_down();
    require(engine_.requester().idle(), "closing ends every operation");
    const auto zeros = [&](std::size_t from) {
      return std::count(&memory_[from], &memory_[from] + guard, std::byte{});
    };
    require(zeros(0) + zeros(guard + size) == 2 * guard, "nothing is written outside a region");
  }

 private:
  static constexpr std::size_t guard = 256;
  static constexpr std::size_t size = 5000;

  static const Settings& defaults() {
    static const Settings settings = Settings::from();
    return settings;
  }
  Sink& sink() { return engine_.transport_context().sink; }

  /// With a length that suits the kind, and the accumulation if it has one.
  RegionAccess any_access(Kind kind) {
    RegionAccess access{
        kind, {0, 1 + (kind == Kind::compare_swap ? script_.below(16) : script_.size() % 6000)}};
    if (kind != Kind::accumulate) return access;
    access.accumulation =
        Accumulation::find(AtomicOp(script_.below(14)), Element(script_.below(26)));
    if (access.accumulation == nullptr)
      access.accumulation = Accumulation::find(AtomicOp::sum, Element::int64);
    access.extent.length = access.accumulation->length_of(1 + script_.below(40));
    return access;
  }

  void request() {
    const auto kind = static_cast<Kind>(static_cast<std::size_t>(Kind::put) + script_.below(6));
    const RegionAccess sound = any_access(kind);
    const std::uint64_t length = sound.extent.length;
    Access access{script_.near(length) & Access::max_length, script_.seldom(), script_.flag()};
    Buffer payload(kind == Kind::compare_swap ? 2 * length : length, std::byte{0x41});
    if (sound.accumulation != nullptr) {
      access.op = sound.accumulation->op();
      access.element = sound.accumulation->element();
      if (access.op == AtomicOp::none)
        payload.assign(bytes_of(length).begin(), bytes_of(length).end());
    }
    const std::uint64_t offset = start_ + (script_.flag() ? script_.size() : size - length);
    const Header header =
        header_of(kind, script_.near(access.value()), script_.near(id_), script_.near(offset));
    sink().deliver(link_, header, script_.damaged(std::move(payload)));
  }

  void operate() {
    RegionAccess access =
        any_access(static_cast<Kind>(static_cast<std::size_t>(Kind::put) + script_.below(4)));
    const std::size_t length = access.extent.length;
    const bool may_write_only =
        access.kind == Kind::accumulate && access.accumulation->op() != AtomicOp::none;
    access.data =
        buffers_.emplace_back(access.kind == Kind::compare_swap ? 2 * length : length).data();
    if (access.kind != Kind::put && !(may_write_only && script_.flag())) {
      access.result = buffers_.emplace_back(length).data();
    }
    engine_.requester().start(*target_, access);
  }

  void respond() {
    if (!link_.transfers.empty() && script_.flag()) {
      Transfer& transfer = *link_.transfers.front();
      link_.transfers.pop_front();
      return sink().transferred(transfer, script_.flag());
    }
    if (link_.owed.empty() && !script_.seldom()) return;
    if (link_.owed.empty()) link_.owed.push_back(0);
    const std::size_t part = link_.owed.front() >> (script_.seldom() ? 1 : 0);
    const bool last = (link_.owed.front() -= part) == 0;
    if (last) link_.owed.pop_front();
    const std::uint64_t flags =
        (last ? ResponseFlags::last : 0) | (script_.seldom() ? script_.below(8) : 0);
    sink().deliver(link_, header_of(Kind::response, flags), script_.damaged(Buffer(part)));
  }

  // Buffers are freed as soon as they may be, so that AddressSanitizer sees any later use.
  void flush() {
    Operation& request = engine_.requester().flush(*target_, script_.flag());
    if (request.done) buffers_.clear();
    engine_.operations().release(request);
  }

  void upset() {
    link_.full = script_.flag();
    if (region_ == nullptr || !script_.seldom()) return;
    if (!region_->detach(start_)) engine_.regions().remove(*std::exchange(region_, nullptr));
  }

  Script& script_;
  Buffer memory_ = Buffer(size + 2 * guard);
  std::list<Buffer> buffers_;
  RegionLink link_;
  Engine engine_;
  detail::LocalRegion* region_ = nullptr;
  RegionId id_ = 0;
  std::uint64_t start_ = 0;
  detail::Target* target_ = nullptr;
};

}  // namespace

void play_regions(Script& script) { RegionJob{script}.play(); }

}  // namespace tagwire::fuzz
