#include "lib/mpi/bindings/fortran/sections.hpp"

#include <cstring>
#include <memory>
#include <utility>
#include <vector>

namespace tagwire::mpi::fortran {

/// A section with gaps, as contiguous runs of bytes, in dimensions of which the first varies
/// fastest.
struct Runs {
  struct Dimension {
    MPI_Count extent;
    MPI_Count stride;
  };

  explicit Runs(const CFI_cdesc_t& array) : length(array.elem_len), size(length) {
    for (int i = 0; i < array.rank; ++i) {
      const Dimension next{array.dim[i].extent, array.dim[i].sm};
      size *= next.extent;
      if (rank == 0 && next.stride == length) {
        length *= next.extent;
      } else if (next.extent != 1) {
        dimensions[rank++] = next;
      }
    }
  }

  /// The distance of a run from the first.
  [[nodiscard]] MPI_Count place_of(MPI_Count run) const {
    MPI_Count place = 0;
    for (int i = 0; i < rank; run /= dimensions[i++].extent)
      place += run % dimensions[i].extent * dimensions[i].stride;
    return place;
  }

  MPI_Count length;
  MPI_Count size;  ///< Of all runs.
  int rank = 0;
  std::array<Dimension, CFI_MAX_RANK> dimensions{};
};

namespace {

/// The first `count` items of a section whose runs hold `per_run` each. They are some whole slices
/// along the last dimension, then some along the one before it, and so on.
MPI_Datatype first_items(const Runs& runs, MPI_Count per_run, MPI_Count count, MPI_Datatype item) {
  std::vector<MPI_Datatype> slices(runs.rank);
  std::vector<MPI_Count> items{per_run};
  PMPI_Type_contiguous_c(per_run, item, slices.data());
  for (int i = 1; i < runs.rank; ++i) {
    const auto [extent, stride] = runs.dimensions[i - 1];
    PMPI_Type_create_hvector_c(extent, 1, stride, slices[i - 1], &slices[i]);
    items.push_back(items.back() * extent);
  }
  std::vector<MPI_Datatype> parts;
  std::vector<MPI_Count> places;
  MPI_Count place = 0;
  for (int i = runs.rank - 1; i >= 0 && count > 0; --i) {
    const MPI_Count whole = count / items[i];
    if (whole == 0) continue;
    const MPI_Count stride = runs.dimensions[i].stride;
    PMPI_Type_create_hvector_c(whole, 1, stride, slices[i], &parts.emplace_back());
    places.push_back(std::exchange(place, place + whole * stride));
    count %= items[i];
  }
  if (count > 0) {
    PMPI_Type_contiguous_c(count, item, &parts.emplace_back());
    places.push_back(place);
  }
  MPI_Datatype all = MPI_DATATYPE_NULL;
  const std::vector<MPI_Count> ones(parts.size(), 1);
  PMPI_Type_create_struct_c(std::ssize(parts), ones.data(), places.data(), parts.data(), &all);
  PMPI_Type_commit(&all);
  for (MPI_Datatype& part : parts) PMPI_Type_free(&part);
  for (MPI_Datatype& slice : slices) PMPI_Type_free(&slice);
  return all;
}

}  // namespace

class Section::Copy {
 public:
  explicit Copy(const CFI_cdesc_t& array)
      : runs_(array), section_(static_cast<char*>(array.base_addr)), bytes_(new char[runs_.size]) {}

  [[nodiscard]] char* bytes() const { return bytes_.get(); }
  void fill() const { move(true, runs_.rank, section_, bytes()); }
  void drain() const { move(false, runs_.rank, section_, bytes()); }

 private:
  /// Returns where the slice ends in the copy.
  char* move(bool filling, int rank, char* slice, char* copy) const {
    if (rank == 0) {
      std::memcpy(filling ? copy : slice, filling ? slice : copy, runs_.length);
      return copy + runs_.length;
    }
    const auto [extent, stride] = runs_.dimensions[rank - 1];
    for (MPI_Count i = 0; i < extent; ++i) copy = move(filling, rank - 1, slice + i * stride, copy);
    return copy;
  }

  Runs runs_;
  char* section_;
  std::unique_ptr<char[]> bytes_;
};

bool Section::has_gaps(const CFI_cdesc_t& array) {
  auto stride = static_cast<CFI_index_t>(array.elem_len);
  bool gaps = false;
  for (int i = 0; i < array.rank; stride *= array.dim[i++].extent) {
    // The last extent of an assumed-size array is -1.
    if (array.dim[i].extent <= 0) return false;
    gaps |= array.dim[i].extent > 1 && array.dim[i].sm != stride;
  }
  return gaps && stride > 0;
}

void Section::describe() {
  MPI_Count lower = 0;
  MPI_Count extent = 0;
  MPI_Count start = 0;
  MPI_Count span = 0;
  // The call itself reports these mistakes.
  scattered = count > 0 && type != MPI_DATATYPE_NULL &&
              PMPI_Type_get_extent_c(type, &lower, &extent) == MPI_SUCCESS &&
              PMPI_Type_get_true_extent_c(type, &start, &span) == MPI_SUCCESS;
  if (!scattered) return;
  const Runs runs{*array_};
  // Items that straddle no gap need no walk through all of their pieces.
  const bool regular = extent > 0 && start >= 0 && start + span <= extent &&
                       runs.length % extent == 0 && count <= runs.size / extent;
  const MPI_Datatype made =
      regular ? first_items(runs, runs.length / extent, count, type)
              : tagwire_mpi_spread(count, type, runs.size / runs.length, runs.length,
                                   [&](MPI_Count run) { return runs.place_of(run); });
  if (made == nullptr) return;
  type = made;
  count = 1;
  owns_type_ = true;
  scattered = false;
}

void Section::stage() {
  copy_ = new Copy{*array_};
  copy_->fill();
  address = copy_->bytes();
}

void Section::hand_over(MPI_Request request, bool is_written) {
  const std::shared_ptr<Copy> copy{std::exchange(copy_, nullptr)};
  tagwire_mpi_surround(
      request, [copy] { copy->fill(); },
      [copy, is_written] {
        if (is_written) copy->drain();
      });
}

void Section::release() {
  if (owns_type_) PMPI_Type_free(&type);
  delete copy_;
}

int refuse_section(const char* function, const char* argument, const HandlerOwner& owner) {
  const std::string text =
      std::string{argument} +
      " is an array section with gaps, which this call cannot take, or not with this count and"
      " datatype; pass a contiguous array";
  return tagwire_mpi_fail(function, owner, MPI_ERR_BUFFER, text.c_str());
}

// The two procedures that C lacks.
#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
void PMPI_Sizeof_f08ts(const CFI_cdesc_t* x, int* size, int* ierror) {
  *size = static_cast<int>(x->elem_len);
  give(ierror, MPI_SUCCESS);
}
/// Its whole purpose is that the caller's compiler cannot see what it does.
void PMPI_F_sync_reg_f08ts(void* /*buf*/) {}

TAGWIRE_FORTRAN_ALIAS(MPI_Sizeof_f08ts, PMPI_Sizeof_f08ts);
TAGWIRE_FORTRAN_ALIAS(MPI_F_sync_reg_f08ts, PMPI_F_sync_reg_f08ts);
TAGWIRE_FORTRAN_ALIAS(mpi_f_sync_reg_, PMPI_F_sync_reg_f08ts);
TAGWIRE_FORTRAN_ALIAS(pmpi_f_sync_reg_, PMPI_F_sync_reg_f08ts);
}
// NOLINTEND(readability-identifier-naming)
#pragma GCC visibility pop

}  // namespace tagwire::mpi::fortran
