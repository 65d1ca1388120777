// Room for the arrays that a binding converts.
#pragma once

#include <mpi.h>

#include <array>
#include <cstddef>
#include <span>

namespace tagwire::mpi {

/// Memory that a thread keeps from one long array to the next.
struct Spare {
  static Spare take(std::size_t bytes);
  static void give_back(Spare spare);

  void* memory;
  std::size_t size;
};

/// Uninitialised elements, which are on the stack if they are few.
template <class Element, std::size_t few>
class Scratch {
 public:
  explicit Scratch(MPI_Count size) : size_(size > 0 ? size : 0) {
    if (size_ <= few) [[likely]]
      return;
    spare_ = Spare::take(size_ * sizeof(Element));
    data_ = static_cast<Element*>(spare_.memory);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (size_ > few) [[unlikely]]
      Spare::give_back(spare_);
  }

  [[nodiscard]] std::span<Element> elements() { return {data_, size_}; }

 private:
  std::size_t size_;
  Spare spare_{};
  std::array<Element, few> few_;
  Element* data_ = few_.data();
};

}  // namespace tagwire::mpi
