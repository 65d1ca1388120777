// The buffers that mpi_f08 passes by descriptor, since a copy of the compiler's would be gone on
// return. MPI acts on an array section as if its elements were contiguous.
#pragma once

#include <ISO_Fortran_binding.h>

#include "lib/mpi/bindings/fortran/arguments.hpp"

namespace tagwire::mpi::fortran {

inline bool is_in_place(const CFI_cdesc_t* buffer) { return is_in_place(buffer->base_addr); }

/// The public members are what the C function is given, unless the section is still `scattered`.
class Section {
 public:
  [[gnu::always_inline]] explicit Section(const CFI_cdesc_t* array)
      : address(to_buffer(array->base_addr)),
        scattered(!is_plain(*array) && has_gaps(*array)),
        array_(array) {}
  /// Tries to make a datatype that passes over the gaps.
  [[gnu::always_inline]] Section(const CFI_cdesc_t* array, MPI_Count its_count,
                                 MPI_Datatype its_type)
      : Section(array) {
    count = its_count;
    type = its_type;
    if (scattered) [[unlikely]]
      describe();
  }
  Section(const Section&) = delete;
  Section& operator=(const Section&) = delete;
  [[gnu::always_inline]] ~Section() {
    if (owns_type_ || copy_ != nullptr) [[unlikely]]
      release();
  }

  /// Puts a contiguous copy in the section's place.
  void stage();
  /// Gives that copy, if any, to a collective's request. It is renewed at each MPI_Start, and goes
  /// back to the section on completion if the collective writes it.
  void follow(const int* request, bool is_written) {
    if (copy_ != nullptr) [[unlikely]]
      hand_over(to_handle<MPI_Request>(request), is_written);
  }

  void* address;
  MPI_Count count = 0;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  bool scattered;

 private:
  class Copy;

  static bool is_plain(const CFI_cdesc_t& array) {
    return array.rank == 0 ||
           (array.rank == 1 && array.dim[0].sm == static_cast<CFI_index_t>(array.elem_len));
  }
  static bool has_gaps(const CFI_cdesc_t& array);
  void describe();
  void hand_over(MPI_Request request, bool is_written);
  void release();

  const CFI_cdesc_t* array_;
  Copy* copy_ = nullptr;  ///< Owned. A plain pointer keeps the generated functions small.
  bool owns_type_ = false;
};

/// Raises MPI_ERR_BUFFER for a section that is still scattered, and returns it.
int refuse_section(const char* function, const char* argument, const HandlerOwner& owner);

}  // namespace tagwire::mpi::fortran
