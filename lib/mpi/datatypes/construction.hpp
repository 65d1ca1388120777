// What the type constructors share: checking their arguments while noting them down.
#pragma once

#include "lib/mpi/call.hpp"
#include "lib/mpi/datatypes/derived.hpp"
#include "lib/mpi/numbers.hpp"

namespace tagwire::mpi {

/// The note_ calls come in the order that MPI_Type_get_contents has.
class Construction {
 public:
  /// `large` says that the call is a _c one.
  Construction(const char* function, int combiner, bool large)
      : call(function), recipe_{combiner}, large_(large) {
    recipe_.integers.reserve(3);  // Those of a vector.
  }

  void note_integer(int number) { recipe_.integers.push_back(number); }
  void note_count(MPI_Count number) {
    large_ ? recipe_.large_counts.push_back(number) : note_integer(static_cast<int>(number));
  }
  void note_address(MPI_Aint number) {
    (large_ ? recipe_.large_counts : recipe_.addresses).push_back(number);
  }

  [[nodiscard]] bool note_length(MPI_Count number, const char* argument,
                                 int error_class = MPI_ERR_COUNT) {
    note_count(number);
    return number >= 0 || call.reject(error_class, "{} {} is negative", argument, number);
  }

  [[nodiscard]] bool note_type(MPI_Datatype handle) {
    const Datatype* type = nullptr;
    if (call.check_datatype(handle, type)) recipe_.types.emplace_back(type);
    return type != nullptr;
  }
  [[nodiscard]] const Datatype& type(std::size_t i = 0) const { return *recipe_.types[i]; }

  [[nodiscard]] bool check_array(const void* array, MPI_Count count, const char* argument) {
    return count == 0 || call.check_pointer(array, argument);
  }

  /// `build` returns a TypeHold.
  template <class Build>
  int finish(MPI_Datatype* newtype, const Build& build) {
    if (!call.check_pointer(newtype, "newtype")) return call.error();
    try {
      TypeHold made = build();
      Derived& type = *derived_types.find(made->handle);
      type.recipe = std::move(recipe_);
      type.users.push_back(std::move(made));  // No other thread knows of it yet.
      *newtype = type.handle;
      return MPI_SUCCESS;
    } catch (const TooLarge&) {
      return call.fail(MPI_ERR_COUNT, "the type would be larger than memory can hold");
    }
  }

  Call call;

 private:
  Recipe recipe_;
  bool large_;
};

}  // namespace tagwire::mpi
