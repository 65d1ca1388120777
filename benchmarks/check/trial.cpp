// One end of a trial: a queue of its own, on one transport. The leader decides each step, and the
// follower obeys.
#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <filesystem>
#include <iostream>

#include "check.hpp"
#include "child.hpp"
#include "tagwire/queue.hpp"
#include "tagwire/region.hpp"

namespace bench::check {
namespace {

using namespace std::chrono_literals;
using Json = nlohmann::ordered_json;
using tagwire::Request;

struct Step {
  enum class Kind : std::uint64_t { swap, ping_pong, stream, inspect_region, end };

  Kind kind;
  std::size_t size = 0;
  std::size_t count = 1;
};

constexpr tagwire::Tag step_tag{0};
constexpr tagwire::Tag data_tag{1};
constexpr std::size_t in_flight = 8;
constexpr std::size_t guard_bytes = 64;

/// Differs between sizes, directions and offsets, so stale and misplaced data both show.
std::uint8_t patterned(std::size_t offset, std::size_t size, bool from_leader) {
  const std::uint64_t mixed =
      (offset + 1 + (2 * size + (from_leader ? 1 : 0)) * 0x10001) * 0x9e3779b97f4a7c15;
  return static_cast<std::uint8_t>(mixed >> 56);
}

class Trial {
 public:
  explicit Trial(const Json& order)
      : start_(Clock::duration{order["start"].get<Clock::rep>()}),
        leads_(order["leads"]),
        one_sided_(order["protocol"] == "put/get"),
        sizes_(order["sizes"].get<std::vector<std::size_t>>()),
        allowance_(order["seconds"].get<double>()),
        out_(sizes_.back() + guard_bytes),
        in_(out_.size()) {}

  [[nodiscard]] tagwire::Queue& queue() { return queue_; }

  /// Adds to `outcome` as it goes. Throws at the first failure.
  void run(const tagwire::Address& other, Json& outcome) {
    peer_ = queue_.connect(other);
    if (one_sided_) share_region();
    leads_ ? lead(outcome) : follow();
  }

 private:
  [[nodiscard]] Seconds time_left() const { return allowance_ - (Clock::now() - start_); }

  tagwire::Status complete(Request request) {
    const auto patience =
        std::chrono::duration_cast<tagwire::Timeout>(std::max(time_left(), Seconds{}));
    const tagwire::Status status = queue_.wait(request, patience);
    if (status.ok()) return status;
    const std::string why = status.error == tagwire::Errc::timed_out ? "no answer came in time"
                                                                     : queue_.explain(status);
    throw std::runtime_error(step_.size == 0 ? why
                                             : fmt::format("at {} bytes, {}", step_.size, why));
  }
  static void accept(tagwire::Errc error) {
    if (error != tagwire::Errc::ok) throw std::runtime_error(describe(error));
  }
  Request send(std::size_t size) { return queue_.isend(peer_, data_tag, {out_.data(), size}); }
  Request receive(std::size_t size, std::size_t slot = 0) {
    return queue_.irecv(peer_, data_tag, {in_.data() + slot * size, size});
  }

  void fill(std::vector<std::uint8_t>& buffer, std::size_t size) const {
    for (std::size_t i = 0; i < size; ++i) buffer[i] = patterned(i, size, leads_);
  }
  void clear_room(std::size_t size) { std::fill_n(in_.begin(), size + guard_bytes, 0); }
  void verify(std::size_t size) const {
    for (std::size_t i = 0; i < size + guard_bytes; ++i) {
      if (in_[i] == (i < size ? patterned(i, size, !leads_) : 0)) continue;
      throw std::runtime_error(fmt::format("of {} bytes, the one at offset {} is wrong", size, i));
    }
  }

  void share_region() {
    if (leads_) {
      key_.resize(4096);
      key_.resize(complete(queue_.irecv(peer_, data_tag, {key_.data(), key_.size()})).length);
      remote_ = {queue_, key_};
      return;
    }
    region_ = {queue_, in_.data(), in_.size(), tagwire::Region::Progress::in_calls};
    key_ = region_.key();
    complete(queue_.isend(peer_, data_tag, {key_.data(), key_.size()}));
  }

  void swap(std::size_t size) {
    fill(out_, size);
    clear_room(size);

    Request arrival = receive(size);
    if (leads_) complete(send(size));
    if (complete(std::move(arrival)).length != size)
      throw std::runtime_error(fmt::format("{} bytes arrived short", size));
    verify(size);
    if (!leads_) complete(send(size));
  }

  void stream(std::size_t size) {
    std::array<Request, in_flight> requests;
    for (std::size_t slot = 0; slot < in_flight; ++slot)
      requests[slot] = leads_ ? send(size) : receive(size, slot);
    for (Request& request : requests) complete(std::move(request));
  }

  /// Both ends do this at once.
  void take_step() {
    const auto [kind, size, count] = step_;
    for (std::size_t i = 0; i < count; ++i) {
      if (kind == Step::Kind::swap) swap(size);
      if (kind == Step::Kind::stream) stream(size);
      if (kind != Step::Kind::ping_pong) continue;
      complete(leads_ ? send(size) : receive(size));
      complete(leads_ ? receive(size) : send(size));
    }
    if (kind == Step::Kind::inspect_region && !leads_) {
      verify(size);
      fill(in_, size);
    }
    complete(leads_ ? receive(0) : send(0));
  }

  void follow() {
    do {
      complete(queue_.irecv(peer_, step_tag, {&step_, sizeof step_}));
      if (step_.kind == Step::Kind::stream)
        in_.resize(std::max(in_.size(), in_flight * step_.size));
      take_step();
    } while (step_.kind != Step::Kind::end);
  }

  void command(const Step& step) {
    step_ = step;
    complete(queue_.isend(peer_, step_tag, {&step_, sizeof step_}));
    take_step();
  }

  void put(std::size_t size, std::size_t count) {
    step_.size = size;
    for (std::size_t i = 0; i < count; ++i) accept(remote_.put(0, out_.data(), size));
    complete(remote_.iflush());
  }

  // Sizes rise, so the region's bytes past `size` are still zero.
  void put_and_get(std::size_t size) {
    fill(out_, size);
    put(size, 1);
    command({Step::Kind::inspect_region, size});
    clear_room(size);
    accept(remote_.get(0, in_.data(), size));
    complete(remote_.iflush());
    verify(size);
  }

  /// The seconds that one repeat takes.
  double measure(Step::Kind kind, std::size_t size) {
    const Seconds enough = std::min<Seconds>(allowance_ / 100, 30ms);
    for (std::size_t count = 1;; count *= 2) {
      const auto before = Clock::now();
      if (!one_sided_) command({kind, size, count});
      for (std::size_t i = 0; one_sided_ && i < count; ++i)
        put(size, kind == Step::Kind::stream ? in_flight : 1);
      const Seconds taken = Clock::now() - before;
      if ((taken >= enough && count >= 4) || 8 * taken > time_left())
        return taken.count() / static_cast<double>(count);
    }
  }

  void lead(Json& outcome) {
    command({Step::Kind::ping_pong});
    std::size_t largest = 0;
    Seconds taken{};
    for (const std::size_t size : sizes_) {
      const double growth =
          static_cast<double>(size) / static_cast<double>(std::max<std::size_t>(largest, 1));
      if (largest > 1024 && size > (64 << 10) && 4 * growth * taken > time_left()) {
        outcome["sizes_left_out"].push_back(size);
        continue;
      }
      const auto before = Clock::now();
      one_sided_ ? put_and_get(size) : command({Step::Kind::swap, size});
      taken = Clock::now() - before;
      outcome["validated"].push_back(largest = size);
    }
    const std::size_t small = std::max(sizes_.front(), std::min<std::size_t>(largest, 8));
    outcome["latency_bytes"] = small;
    outcome["latency_us"] = measure(Step::Kind::ping_pong, small) * (one_sided_ ? 1e6 : 5e5);
    const std::size_t big = std::max(
        small, std::min<std::size_t>(largest, 16 * taken < time_left() ? 1 << 20 : 64 << 10));
    outcome["bandwidth_bytes"] = big;
    outcome["mb_per_s"] =
        static_cast<double>(in_flight * big) / measure(Step::Kind::stream, big) / 1e6;
    command({Step::Kind::end});
  }

  const Clock::time_point start_;  ///< By the parent's reading, since loading may take seconds.
  const bool leads_;
  const bool one_sided_;
  const std::vector<std::size_t> sizes_;  ///< Rising.
  const Seconds allowance_;
  // These outlive the queue, since a failure leaves requests unfinished.
  std::vector<std::uint8_t> out_;
  std::vector<std::uint8_t> in_;
  tagwire::RegionKey key_;
  Step step_{Step::Kind::end};

  tagwire::Queue queue_;
  tagwire::Rank peer_ = 0;
  tagwire::Region region_;
  tagwire::RemoteRegion remote_;
};

/// Those of the libraries that the transport has loaded. The file name of libibverbs ends in the
/// version of rdma-core.
Json library_versions() {
  Json versions = Json::object();
  const auto find = [](const char* library, const char* function) {
    void* loaded = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    return loaded != nullptr ? dlsym(loaded, function) : nullptr;
  };
  if (void* function = find("libfabric.so.1", "fi_version")) {
    const std::uint32_t version = reinterpret_cast<std::uint32_t (*)()>(function)();
    versions["libfabric"] = fmt::format("{}.{}", version >> 16, version & 0xffff);
  }
  if (Dl_info place{}; dladdr(find("libibverbs.so.1", "ibv_get_device_list"), &place) != 0) {
    versions["libibverbs"] = std::filesystem::weakly_canonical(place.dli_fname).string();
  }
  return versions;
}

Json hear() {
  std::string line;
  std::getline(std::cin, line);
  return Json::parse(line, nullptr, false);
}

void tell(const Json& news) {
  dprintf(STDIN_FILENO, "%s\n", news.dump(-1, ' ', false, Json::error_handler_t::replace).c_str());
}

}  // namespace

int run_trial() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const Json order = hear();
  if (!order.is_object()) {
    fmt::print(stderr, "tagwire-bench: {} is for the use of --check\n", trial_flag);
    return 2;
  }
  Json outcome = Json::object();
  std::optional<Trial> trial;
  try {
    trial.emplace(order);
    tell({{"address", trial->queue().address()}});
    const Json other = hear();
    if (!other.is_array()) throw std::runtime_error("the other end did not open");
    trial->run(other.get<tagwire::Address>(), outcome);
  } catch (const std::exception& error) {
    outcome["error"] = error.what();
  }
  outcome["versions"] = library_versions();
  for (const auto& [name, value] :
       trial ? trial->queue().counters() : std::vector<tagwire::Counter>{}) {
    if (value > 0) outcome["counters"][std::string{name}] = value;
  }
  tell(outcome);
  // The other end then need not wait for its time to run out.
  if (trial && outcome.contains("error")) trial->queue().close(200ms);
  return 0;
}

}  // namespace bench::check
