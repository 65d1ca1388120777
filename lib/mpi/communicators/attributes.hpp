// What users attach to communicators, types and windows, under keys of their own.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

namespace tagwire::mpi {

class Call;

/// `object` is the owner's handle, for the user's callbacks. False is as for Call's checks.
class Attributes {
 public:
  enum class Owner : std::uint8_t { communicator, type, window };
  struct Key;

  explicit Attributes(Owner owner) : owner_(owner) {}

  bool set(Call& call, void* object, int keyval, void* value);
  bool get(Call& call, int keyval, void* value, int* flag) const;
  bool erase(Call& call, void* object, int keyval);
  bool copy_to(Call& call, void* object, Attributes& copy) const;
  /// The latest goes first.
  bool clear(Call& call, void* object);

 private:
  struct Entry {
    std::shared_ptr<const Key> key;
    std::shared_ptr<void> value;  ///< Owns nothing, unless Fortran has set it.
    std::uint64_t age = 0;        ///< Rises in the order in which they were set.
  };

  [[nodiscard]] std::optional<Entry> find(int keyval) const;
  /// The earliest comes first.
  [[nodiscard]] std::vector<Entry> snapshot() const;
  void add(const std::shared_ptr<const Key>& key, std::shared_ptr<void> value);
  bool remove(Call& call, void* object, int keyval);

  Owner owner_;
  // Under the Guard.
  std::map<int, Entry> entries_;
  std::uint64_t added_ = 0;
};

}  // namespace tagwire::mpi
