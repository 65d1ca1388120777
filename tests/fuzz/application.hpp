// The calls of a correct program. A buffer is freed as soon as its request has completed, so that
// AddressSanitizer sees any later use.
#pragma once

#include <array>
#include <list>

#include "lib/queue/engine.hpp"
#include "tests/fuzz/script.hpp"

namespace tagwire::fuzz {

class Application {
 public:
  explicit Application(Engine& engine) : engine_(engine) {}

  void call(Script& script) {
    const std::size_t choice = script.below(8);
    const auto rank = static_cast<Rank>(script.below(6)) - 1;
    const Tag tag{script.below(4)};
    const match::Selector selector{rank, script.flag() ? Pattern{tag} : any_tag()};
    if (choice < 2) {
      send(rank, tag, script.size(), script.flag(), script.flag());
    } else if (choice < 4) {
      receive(selector, script.size(), script.flag());
    } else if (choice == 4) {
      const Buffer data(script.size());
      for (auto left = script.below(64); left > 0 && engine_.inject(rank, tag, data);) --left;
    } else if (choice == 5) {
      claim_or_receive_claimed(selector, script.size());
    } else if (!requests_.empty()) {
      const auto place = static_cast<std::ptrdiff_t>(script.below(256) % requests_.size());
      protocol::Operation& operation = *std::next(requests_.begin(), place)->operation;
      choice == 6 ? engine_.cancel(operation) : engine_.hurry(operation);
    }
  }

  void send(Rank to, Tag tag, std::size_t size, bool in_pieces, bool synchronous) {
    Request& request = requests_.emplace_back(to, size);
    request.operation = &engine_.send(to, tag, request.view<SendBuffer>(in_pieces), synchronous);
  }
  void receive(const match::Selector& selector, std::size_t size, bool in_pieces) {
    Request& request = requests_.emplace_back(selector.source, size);
    request.operation = &engine_.receive(selector, request.view<RecvBuffer>(in_pieces));
  }

  /// Must follow every step.
  void reap() {
    requests_.remove_if([&](const Request& request) {
      if (!request.operation->done) return false;
      const Status& status = request.operation->status;
      require(status.length <= request.memory.size(), "a status stays within its buffer");
      require(status.ok() || !engine_.explain(status).empty(), "an error has an explanation");
      engine_.operations().release(*request.operation);
      return true;
    });
  }

  [[nodiscard]] bool idle() const { return requests_.empty(); }
  [[nodiscard]] bool awaits(Rank rank) const {
    return std::any_of(requests_.begin(), requests_.end(),
                       [&](const Request& request) { return request.peer == rank; });
  }

 private:
  struct Request {
    Request(Rank its_peer, std::size_t size) : peer(its_peer), memory(size) {}

    template <class View>
    View view(bool in_pieces) {
      const std::size_t cut = memory.size() / 3;
      pieces = {iovec{memory.data() + cut, memory.size() - cut}, iovec{memory.data(), cut}};
      return in_pieces ? View::of_pieces(pieces) : View{memory.data(), memory.size()};
    }

    Rank peer;
    Buffer memory;
    std::array<iovec, 2> pieces{};
    protocol::Operation* operation = nullptr;
  };

  void claim_or_receive_claimed(const match::Selector& selector, std::size_t size) {
    if (claimed_ == nullptr) return void(engine_.probe(selector, &claimed_));
    Request& request = requests_.emplace_back(claimed_->envelope.source, size);
    request.operation =
        &engine_.receive_claimed(std::exchange(claimed_, nullptr), request.view<RecvBuffer>(false));
  }

  Engine& engine_;
  std::list<Request> requests_;
  protocol::UnexpectedMessage* claimed_ = nullptr;
};

}  // namespace tagwire::fuzz
