// Making and freeing windows. The ranks tell each other after each step whether it has failed, so
// that all get a window or none does.
#include <algorithm>
#include <bit>
#include <cstring>

#include "lib/api/brief_key.hpp"
#include "lib/base/number.hpp"
#include "lib/mpi/collectives/collectives.hpp"
#include "lib/mpi/communicators/comm_creation.hpp"
#include "lib/mpi/numbers.hpp"
#include "lib/mpi/windows/window_lock.hpp"

namespace tagwire::mpi {
namespace {

struct WindowArguments {
  int flavor;
  void* base;  ///< The program's memory, or where to store the address of ours.
  MPI_Aint size;
  MPI_Aint disp_unit;
  MPI_Info info;
};

class WindowMaker {
 public:
  WindowMaker(Call& call, const WindowArguments& given)
      : call_(call), parent_(call.communicator()), given_(given) {}

  /// What may throw is done in attempts, since the others would wait for a rank that has left.
  int make(MPI_Win* handle) {
    attempt([&] {
      if (!check_arguments(handle)) return;
      window_ = std::make_unique<Window>();
      window_->shapes.resize(parent_.size());
    });
    const std::string* apart = hints_.find("alloc_shared_noncontig");
    Terms terms{ContextId::offer(), apart != nullptr && *apart == "true"};
    if (!agree(terms)) return call_.error();
    const Status gathered = gather(own_shape(), window_->shapes);
    if (gathered.ok())
      attempt([&] { describe(terms), register_control(), register_data(), prepare_keys(); });
    if (!agree(gathered) || !exchange_keys()) return call_.error();
    MPI_Win made = MPI_WIN_NULL;
    attempt([&] {
      made = windows.add(Guard{}, window_.get()).handle;
      open_neighbours();
    });
    if (!settle_progress()) {
      if (made != MPI_WIN_NULL) windows.remove(Guard{}, made);
      return call_.error();
    }
    if (allocates()) *static_cast<void**>(given_.base) = window_->base;
    Communicator& own = *window_.release()->communicator;
    *handle = made;
    own.handle = handle_from<MPI_Comm>(bits_of(*handle));
    return MPI_SUCCESS;
  }

 private:
  /// What the ranks settle after a step. The least of each word holds.
  struct Terms {
    ContextId context_id{};
    std::uint64_t may_be_apart = 0;
    std::uint64_t maps_all = 0;
    std::uint64_t failure = abstention;  ///< A rank above its error.
  };
  /// Where a shared window's memory is, for neighbours whose transport maps nothing.
  struct HeapPlace {
    detail::MemoryHandle heap;
    std::uint64_t key;
  };

  [[nodiscard]] bool shared() const { return given_.flavor == MPI_WIN_FLAVOR_SHARED; }
  [[nodiscard]] bool dynamic() const { return given_.flavor == MPI_WIN_FLAVOR_DYNAMIC; }
  [[nodiscard]] bool allocates() const {
    return shared() || given_.flavor == MPI_WIN_FLAVOR_ALLOCATE;
  }
  [[nodiscard]] bool on_one_node() const {
    return parent_.size() == 1 || parent_.within_one_node();
  }
  [[nodiscard]] Region::Progress first_progress() const {
    return on_one_node() ? Region::Progress::in_calls : Region::Progress::asynchronous;
  }

  bool check_arguments(const MPI_Win* handle) {
    if (given_.size < 0) return call_.reject(MPI_ERR_SIZE, "size {} is negative", given_.size);
    if (given_.disp_unit <= 0)
      return call_.reject(MPI_ERR_DISP, "disp_unit {} is not positive", given_.disp_unit);
    if (shared() && !on_one_node())
      return call_.reject(MPI_ERR_RMA_SHARED, "the communicator's ranks are not on one node");
    return check_hints(call_, given_.info, hints_) && call_.check_pointer(handle, "win") &&
           ((!allocates() && given_.size == 0) ||
            call_.check_pointer(given_.base, allocates() ? "baseptr" : "base"));
  }

  template <class Step>
  void attempt(const Step& step) {
    try {
      step();
    } catch (const Error& error) {
      call_.fail(error_class_of(error.code()), "{}", error.what());
    } catch (const std::bad_alloc&) {
      call_.fail(MPI_ERR_NO_MEM, "there is no memory for a window of {} bytes", given_.size);
    }
  }

  /// False if any rank has failed.
  bool agree(Terms& terms, const Status& earlier = {}) {
    const int own_error = call_.error();
    if (own_error != MPI_SUCCESS)
      terms.failure = static_cast<std::uint64_t>(parent_.rank()) << 32 | own_error;
    const Status status = find_least(parent_, words_of(terms), earlier);
    if (own_error != MPI_SUCCESS || !call_.check(status)) return false;
    return terms.failure == abstention ||
           call_.reject(static_cast<int>(terms.failure),
                        "rank {} could not make its part of the window", terms.failure >> 32);
  }
  bool agree(const Status& earlier = {}) {
    Terms terms;
    return agree(terms, earlier);
  }

  /// `all` has an entry for each rank.
  template <class Value>
  Status gather(const Value& mine, std::vector<Value>& all, const Status& earlier = {}) {
    return allgather(parent_, bytes_of(mine), std::as_writable_bytes(std::span{all}), earlier);
  }

  static Block allocate_mappable(std::size_t size, std::size_t alignment) {
    return allocate_block(std::max(size, least_mappable), alignment);
  }

  void register_control() {
    const std::size_t size = WindowLock::control_size(parent_.size());
    window_->control_block = allocate_mappable(size, 64);
    std::memset(window_->control_block.get(), 0, size);
    window_->control =
        Region{window_->queue(), window_->control_block.get(), size, first_progress()};
  }

  [[nodiscard]] Window::Shape own_shape() const {
    return {static_cast<std::uint64_t>(given_.size), static_cast<std::uint64_t>(given_.disp_unit)};
  }

  void describe(const Terms& terms) {
    Window& window = *window_;
    if (std::ranges::count(window.shapes, own_shape()) == parent_.size())
      window.shapes = std::vector{own_shape()};
    in_one_block_ = shared() && terms.may_be_apart == 0;
    window.communicator.reset(new Communicator{terms.context_id, parent_});
    window.communicator->session = parent_.session;
    window.communicator->attributes = Attributes{Attributes::Owner::window};
    adopt_window_hints(window, hints_);
    if (allocates())
      window.communicator->hints.set("alloc_shared_noncontig", in_one_block_ ? "false" : "true");
    window.base = given_.base;
    window.size = given_.size;
    window.disp_unit = narrowed<int>(given_.disp_unit);
    window.flavor = given_.flavor;
    window.targets = std::vector<std::atomic<Window::Target*>>(parent_.size());
    for (int rank = 0; in_one_block_ && rank < parent_.size(); ++rank) {
      Window::Target& target = window.target(rank);
      target.start = total_size_;
      total_size_ = std::min<std::uint64_t>(total_size_ + target.size, INT64_MAX);
    }
  }

  void register_data() {
    Window& window = *window_;
    if (dynamic()) {
      window.data = Region::dynamic(window.queue());
      return;
    }
    if (in_one_block_ && parent_.rank() != 0) return;
    const std::size_t size = in_one_block_ ? total_size_ : given_.size;
    if (allocates()) {
      const std::string* wanted = hints_.find("mpi_minimum_memory_alignment");
      const std::size_t alignment =
          wanted != nullptr ? whole_number<std::uint32_t>(*wanted).value_or(0) : 0;
      window.data_block =
          allocate_mappable(size, std::bit_ceil(std::max<std::size_t>(alignment, 64)));
      window.base = window.data_block.get();
    }
    window.data = Region{window.queue(), window.base, size, first_progress()};
  }

  void prepare_keys() {
    Window& window = *window_;
    own_keys_ = window.control.key();
    key_length_ = own_keys_.size();
    own_keys_.resize(2 * key_length_);
    if (window.data) std::ranges::copy(window.data.key(), own_keys_.data() + key_length_);
    neighbours_keys_.resize(own_keys_.size() * parent_.layout().local.size());
    if (!on_one_node()) {
      own_brief_keys_ = {detail::brief_key(window.control), detail::brief_key(window.data)};
      window.keys.resize(parent_.size());
    }
    if (!shared()) return;
    places_.resize(parent_.size());
    if (!window.data_block || parent_.size() == 1) return;
    own_place_ = {detail::PeerHeap::own_handle(),
                  detail::PeerHeap::own_key({window.data_block.get(), least_mappable})};
  }

  /// Neighbours get whole keys, with which they can map the regions.
  bool exchange_keys() {
    Status status = allgather_on_node(parent_, own_keys_, neighbours_keys_);
    if (shared()) status = gather(own_place_, places_, status);
    if (!on_one_node()) status = gather(own_brief_keys_, window_->keys, status);
    return call_.check(status);
  }

  [[nodiscard]] RemoteRegion open_region(std::size_t number) const {
    return {window_->queue(), Bytes{neighbours_keys_}.subspan(number * key_length_, key_length_)};
  }

  void open_neighbours() {
    Window& window = *window_;
    for (std::size_t place = 0; const int rank : parent_.layout().local) {
      Window::Target& target = window.target(rank);
      target.control = open_region(2 * place);
      target.data = open_region(in_one_block_ ? 1 : 2 * place + 1);
      target.opened = true;
      target.mapped = target.data.mapped() != nullptr;
      maps_all_ &= (target.mapped || target.size == 0) && target.control.mapped() != nullptr;
      if (shared() && !find_address(rank)) return;
      ++place;
    }
    if (shared()) window.base = window.addresses[parent_.rank()];
  }

  bool find_address(int rank) {
    Window& window = *window_;
    const Window::Target& target = window.target(rank);
    std::byte* block = target.data.mapped();
    if (in_one_block_ && rank > 0) {
      block = window.addresses[0];
    } else if (rank == parent_.rank()) {
      block = window.data_block.get();
    } else if (block == nullptr && places_[rank].key != 0) {
      block = window.heaps.emplace_back(std::make_unique<detail::PeerHeap>())
                  ->reach(places_[rank].heap, places_[rank].key,
                          std::max<std::size_t>(in_one_block_ ? total_size_ : target.size, 1));
    }
    if (block == nullptr)
      return call_.reject(MPI_ERR_RMA_SHARED, "the memory of rank {} cannot be mapped", rank);
    window.addresses.push_back(in_one_block_ || target.size > 0 ? block + target.start : nullptr);
    return true;
  }

  /// A window needs the progress thread unless every rank has mapped all of it.
  bool settle_progress() {
    Terms terms{.maps_all = maps_all_};
    if (!agree(terms)) return false;
    if (!on_one_node() || terms.maps_all != 0) return true;
    attempt([&] {
      window_->control.set_progress(Region::Progress::asynchronous);
      if (window_->data) window_->data.set_progress(Region::Progress::asynchronous);
    });
    return agree();
  }

  Call& call_;
  Communicator& parent_;
  WindowArguments given_;
  Info hints_;
  std::unique_ptr<Window> window_;
  bool in_one_block_ = false;  ///< Which is rank 0's, and has `total_size_` bytes.
  std::uint64_t total_size_ = 0;
  std::size_t key_length_ = 0;
  RegionKey own_keys_;                      ///< Of the control and the data.
  std::vector<std::byte> neighbours_keys_;  ///< The same of each.
  Window::BriefKeys own_brief_keys_{};
  HeapPlace own_place_{};
  std::vector<HeapPlace> places_;
  bool maps_all_ = true;
};

int make_window(Call call, MPI_Comm comm, const WindowArguments& given, MPI_Win* win) {
  if (win != nullptr) *win = MPI_WIN_NULL;
  return call.enter_intra(comm) ? WindowMaker{call, given}.make(win) : call.error();
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.
#define DEFINE_ALLOCATION(name, Unit, flavor)                                                  \
  TAGWIRE_MPI(name)                                                                            \
  (MPI_Aint size, Unit disp_unit, MPI_Info info, MPI_Comm comm, void* baseptr, MPI_Win* win) { \
    return make_window(Call{__func__}, comm, {flavor, baseptr, size, disp_unit, info}, win);   \
  }
#define DEFINE_CREATION(c, Unit)                                                                   \
  DEFINE_ALLOCATION(MPI_Win_allocate##c, Unit, MPI_WIN_FLAVOR_ALLOCATE)                            \
  DEFINE_ALLOCATION(MPI_Win_allocate_shared##c, Unit, MPI_WIN_FLAVOR_SHARED)                       \
  TAGWIRE_MPI(MPI_Win_create##c)                                                                   \
  (void* base, MPI_Aint size, Unit disp_unit, MPI_Info info, MPI_Comm comm, MPI_Win* win) {        \
    return make_window(Call{__func__}, comm, {MPI_WIN_FLAVOR_CREATE, base, size, disp_unit, info}, \
                       win);                                                                       \
  }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_CREATION(, int)
DEFINE_CREATION(_c, MPI_Aint)

TAGWIRE_MPI(MPI_Win_create_dynamic)(MPI_Info info, MPI_Comm comm, MPI_Win* win) {
  return make_window(Call{__func__}, comm, {MPI_WIN_FLAVOR_DYNAMIC, MPI_BOTTOM, 0, 1, info}, win);
}

// If the barrier fails, survivors may still reach the memory, so the window stays.
TAGWIRE_MPI(MPI_Win_free)(MPI_Win* win) {
  Call call{__func__};
  Window* window = call.check_pointer(win, "win") ? enter_window(call, *win) : nullptr;
  if (window == nullptr || !check_no_epoch(call, *window)) return call.error();
  // Others must not wait for a rank whose callback has failed.
  const bool cleared = call.communicator().attributes.clear(call, *win);
  const Status status = barrier(call.communicator());
  if (!(cleared ? call.check(status) : status.ok())) return call.error();
  windows.remove(Guard{}, std::exchange(*win, MPI_WIN_NULL));
  delete window;
  return call.error();
}

}  // namespace tagwire::mpi
