#include "transports/self/self.hpp"

#include <cstring>
#include <utility>

namespace tagwire {
namespace {

constexpr Link::Limits self_limits{
    .max_payload = 16 << 10, .eager_limit = 64 << 10, .reads = true, .same_node = true};
constexpr std::size_t max_waiting_bytes = 256 << 10;

/// Messages wait in a buffer until the next poll, because the Sink must not be re-entered.
class SelfTransport final : public Transport, Link {
 public:
  explicit SelfTransport(Sink& sink) : Link(self_limits), sink_(sink) {}

  [[nodiscard]] std::string_view name() const override { return "self"; }
  [[nodiscard]] std::vector<std::byte> address() const override { return {}; }
  Link& connect(const Identity& /*peer*/, Bytes /*address*/) override { return *this; }

  bool poll() override {
    if (drained()) return false;
    delivering_.clear();
    delivering_.swap(waiting_);
    Bytes rest = delivering_;
    while (const auto record = take<Record>(rest)) {
      if (connected_) sink_.deliver(*this, record->header, rest.first(record->size));
      rest = rest.subspan(record->size);
    }
    while (Transfer* transfer = transfers_.pop_front()) {
      std::memmove(transfer->local.data(), reinterpret_cast<const void*>(transfer->remote.address),
                   transfer->local.size());
      sink_.transferred(*transfer, true);
    }
    return true;
  }

  Duration arm() override { return drained() ? Duration::max() : Duration::zero(); }
  [[nodiscard]] bool drained() const override { return waiting_.empty() && transfers_.empty(); }

 private:
  struct Record {
    Header header;
    std::size_t size;
  };

  bool send(const Header& header, Cursor& payload, std::size_t offset,
            std::size_t length) override {
    const std::size_t start = waiting_.size();
    if (start >= max_waiting_bytes) return false;
    const Record record{header, length};
    waiting_.resize(start + sizeof record + length);
    std::memcpy(waiting_.data() + start, &record, sizeof record);
    payload.read(offset, MutableBytes{waiting_}.last(length));
    return true;
  }

  std::optional<RegisteredBuffer> register_memory(Bytes buffer, RegisteredBuffer::To to) override {
    if (to != RegisteredBuffer::To::reads) return std::nullopt;
    return RegisteredBuffer{{reinterpret_cast<std::uintptr_t>(buffer.data())}};
  }

  bool get(Transfer& transfer) override {
    transfers_.push_back(transfer);
    return true;
  }

  void disconnect() override {
    connected_ = false;
    waiting_.clear();
    while (!transfers_.empty()) transfers_.pop_front();
  }

  Sink& sink_;
  bool connected_ = true;
  std::vector<std::byte> waiting_;
  std::vector<std::byte> delivering_;
  List<Transfer, Transfer> transfers_;
};

}  // namespace

std::unique_ptr<Transport> make_self_transport(const TransportContext& context) {
  return std::make_unique<SelfTransport>(context.sink);
}

}  // namespace tagwire
