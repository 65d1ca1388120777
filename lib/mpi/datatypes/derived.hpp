// Derived datatypes: what they remember, and how their bounds and copy plans are worked out.
#pragma once

#include <atomic>
#include <vector>

#include "lib/mpi/datatypes/datatype.hpp"

namespace tagwire::mpi {

/// The arguments of a constructor, for MPI_Type_get_contents.
struct Recipe {
  int combiner = MPI_COMBINER_NAMED;
  std::vector<int> integers{};
  std::vector<MPI_Aint> addresses{};
  std::vector<MPI_Count> large_counts{};
  std::vector<TypeHold> types{};
};

struct Derived : Datatype {
  /// So many elements of one type follow each other in the message.
  struct Part {
    TypeHold type;
    std::size_t count;
  };

  std::vector<Run> runs;
  std::optional<Strided> strided;  ///< The runs in that form, from address 0, if they have it.
  std::vector<Part> parts;
  const Datatype* predefined = nullptr;  ///< See predefined_in().
  Recipe recipe;
  mutable std::atomic<std::size_t> holds = 0;
  /// One for each time that the user has been given the handle. Under the Guard.
  std::vector<TypeHold> users;
};

inline constinit HandleTable<MPI_Datatype, Derived> derived_types;

/// The one predefined type that a type is made of. Null if it is empty, or has several.
inline const Datatype* predefined_in(const Datatype& type) {
  return type.name != nullptr ? &type : static_cast<const Derived&>(type).predefined;
}

/// One element at address 0. Nothing if it is empty or irregular, or has too many dimensions.
std::optional<Strided> strided_element(const Datatype& type);

/// Thrown if a size or an offset is more than memory can hold.
struct TooLarge {};
std::ptrdiff_t product(std::ptrdiff_t one, std::ptrdiff_t other);

/// Makes a type of the elements that are added to it. Throws TooLarge.
class TypeBuilder {
 public:
  TypeBuilder();

  /// `count` elements, `stride` bytes apart, from `offset` on.
  TypeBuilder& add(std::ptrdiff_t offset, std::ptrdiff_t count, std::ptrdiff_t stride,
                   const Datatype& type);
  /// `count` blocks of `length` elements each, `stride` bytes apart.
  TypeBuilder& add_blocks(std::ptrdiff_t count, std::ptrdiff_t stride, std::ptrdiff_t length,
                          const Datatype& type);
  /// As a compiler pads a struct.
  TypeBuilder& pad();
  TypeBuilder& resize(std::ptrdiff_t lb, std::ptrdiff_t extent);
  TypeBuilder& mark(bool Datatype::*is_set);
  /// The last call.
  TypeHold finish();

 private:
  void add_bounds(std::ptrdiff_t least, std::ptrdiff_t most, const Datatype& type);
  void add_part(std::ptrdiff_t count, const Datatype& type);
  void add_runs(std::ptrdiff_t offset, std::size_t count, std::ptrdiff_t stride,
                const Datatype& type);
  void push(Run run);

  Derived& type_;
  TypeHold hold_{&type_};
};

/// `length` elements, one after another.
inline TypeHold block_of(MPI_Count length, const Datatype& type) {
  return length == 1 ? TypeHold{&type} : TypeBuilder{}.add(0, length, type.extent, type).finish();
}

/// Hands the user a reference that MPI_Type_free gives back.
MPI_Datatype hand_out(const Datatype& type);

}  // namespace tagwire::mpi
