// Boxes, operations and error handlers are made in the files of their own kinds.
#include "lib/mpi/binding_support.hpp"

#include "lib/mpi/datatypes/derived.hpp"
#include "lib/mpi/datatypes/pieces.hpp"
#include "lib/mpi/files/file.hpp"
#include "lib/mpi/p2p/request_state.hpp"
#include "lib/mpi/windows/window.hpp"

namespace tagwire::mpi {
namespace {

class SurroundedTask final : public Task {
 public:
  SurroundedTask(std::function<void()> before, std::function<void()> after,
                 std::unique_ptr<Task> inner)
      : before_(std::move(before)), after_(std::move(after)), inner_(std::move(inner)) {}

  bool start(Call& call) override {
    before_();
    reported_ = false;
    return inner_->start(call);
  }
  [[nodiscard]] bool done() const override { return inner_->done(); }
  [[nodiscard]] Status status() const override { return inner_->status(); }
  int amend(MPI_Status* out) override {
    if (!std::exchange(reported_, true)) after_();
    return inner_->amend(out);
  }

 private:
  std::function<void()> before_;
  std::function<void()> after_;
  std::unique_ptr<Task> inner_;  ///< Goes first, since it may use memory that those two own.
  bool reported_ = false;
};

}  // namespace

// A compiler may align a common block for its widest vectors. If this were in .bss, the linker
// would give each library a block of its own, and plugins that are loaded apart would disagree.
[[gnu::section(".data")]] alignas(64) Sentinels tagwire_mpi_sentinels_{};

int tagwire_mpi_peers(MPI_Comm comm) {
  int inter = 0;
  int size = 0;
  if (find_communicator(comm) != nullptr && PMPI_Comm_test_inter(comm, &inter) == MPI_SUCCESS)
    (inter != 0 ? PMPI_Comm_remote_size : PMPI_Comm_size)(comm, &size);
  return size;
}

Degrees tagwire_mpi_degrees(MPI_Comm comm) {
  Degrees degrees{};
  int topology = MPI_UNDEFINED;
  int number = 0;
  if (find_communicator(comm) != nullptr) PMPI_Topo_test(comm, &topology);
  if (topology == MPI_CART) {
    PMPI_Cartdim_get(comm, &number);
    degrees = {2 * number, 2 * number};
  } else if (topology == MPI_GRAPH) {
    PMPI_Comm_rank(comm, &number);
    PMPI_Graph_neighbors_count(comm, number, &degrees.in);
    degrees.out = degrees.in;
  } else if (topology == MPI_DIST_GRAPH) {
    PMPI_Dist_graph_neighbors_count(comm, &degrees.in, &degrees.out, &number);
  }
  return degrees;
}

bool tagwire_mpi_is_root(MPI_Comm comm, int root) {
  const Communicator* found = find_communicator(comm);
  return found != nullptr && found->rank() == root;
}

void tagwire_mpi_surround(MPI_Request request, std::function<void()> before,
                          std::function<void()> after) {
  std::unique_ptr<Task>& task = request_table.find(request)->task;
  task = std::make_unique<SurroundedTask>(std::move(before), std::move(after), std::move(task));
}

MPI_Datatype tagwire_mpi_spread(MPI_Count count, MPI_Datatype type, std::size_t runs,
                                std::size_t length,
                                const std::function<MPI_Count(MPI_Count)>& place_of) {
  const Elements elements{nullptr, static_cast<std::size_t>(count), *find_datatype(type)};
  const Datatype* unit = predefined_in(elements.type());
  if (unit == nullptr || !unit->plan.empty() || elements.count() > runs * length) return nullptr;
  TypeBuilder builder;
  for (Pieces pieces{elements}; pieces.length() > 0;) {
    const std::size_t run = pieces.address() / length;
    const std::size_t offset = pieces.address() % length;
    const std::size_t bytes = std::min(pieces.length(), length - offset);
    if (run >= runs || bytes % unit->size != 0) return nullptr;
    builder.add(place_of(run) + offset, bytes / unit->size, unit->size, *unit);
    pieces.skip(bytes);
  }
  MPI_Datatype spread = hand_out(*builder.finish());
  PMPI_Type_commit(&spread);
  return spread;
}

MPI_Datatype tagwire_mpi_marker(bool is_upper) {
  static const auto make = [](bool Datatype::*is_set) {
    return hand_out(*TypeBuilder{}.mark(is_set).finish());
  };
  static const std::array markers{make(&Datatype::lb_is_set), make(&Datatype::ub_is_set)};
  return markers[is_upper ? 1 : 0];
}

int tagwire_mpi_fail(const char* function, const HandlerOwner& owner, int error_class,
                     const char* text) {
  Call call{function};
  if (const auto* comm = std::get_if<MPI_Comm>(&owner))
    call.set_communicator(find_communicator(*comm));
  const auto* win = std::get_if<MPI_Win>(&owner);
  const auto* file = std::get_if<MPI_File>(&owner);
  if ((win != nullptr && enter_window(call, *win) == nullptr) ||
      (file != nullptr && !enter_file_or_null(call, *file)))
    return call.error();
  return call.fail(error_class, "{}", text);
}

}  // namespace tagwire::mpi

MPI_Fint* const tagwire_mpi_ignored_statuses =
    &tagwire::mpi::tagwire_mpi_sentinels_.statuses[0].MPI_SOURCE;
