#include "lib/mpi/communicators/attributes.hpp"

#include <algorithm>
#include <cstring>
#include <map>

#include "lib/mpi/binding_support.hpp"
#include "lib/mpi/call.hpp"

namespace tagwire::mpi {

/// It lasts until it has been freed and no attribute has it.
struct Attributes::Key {
  // The callbacks of the kinds of owner differ only in the type of the handle.
  using Copy = int(void* object, int keyval, void* extra, void* in, void* out, int* flag);
  using Delete = int(void* object, int keyval, void* value, void* extra);

  Owner owner;
  int number;
  Copy* on_copy;
  Delete* on_delete;
  std::shared_ptr<void> extra;
};

namespace {

using Key = Attributes::Key;
using Owner = Attributes::Owner;

constexpr int first_key = 4096;

/// Under the Guard. Never destroyed.
struct Keys {
  std::map<int, std::shared_ptr<const Key>> unfreed;
  std::map<int, Owner> freed;  ///< Those that attributes still have.
  int next = first_key;
};
Keys& keys() {
  static auto& all = *new Keys;
  return all;
}

/// The boxes of the Fortran bindings. Under the Guard. Never destroyed.
std::map<const void*, std::weak_ptr<void>>& boxes() {
  static auto& all = *new std::map<const void*, std::weak_ptr<void>>;
  return all;
}

/// Owns what `value` points to only if that is a box.
std::shared_ptr<void> hold_if_box(void* value) {
  const Guard guard;
  const auto found = boxes().find(value);
  return {found != boxes().end() ? found->second.lock() : nullptr, value};
}

std::shared_ptr<const Key> find_key(Call& call, Owner owner, int keyval) {
  if (const Guard guard;
      keys().unfreed.contains(keyval) && keys().unfreed[keyval]->owner == owner) {
    return keys().unfreed[keyval];
  }
  call.fail(MPI_ERR_KEYVAL, "{} is no key that this call can use", keyval);
  return nullptr;
}

bool check_callback(Call& call, int result, const Key& key) {
  return result == MPI_SUCCESS ||
         call.reject(result, "a callback of key {} has failed", key.number);
}

void destroy_key(const Key* key) {
  const Guard guard;
  keys().freed.erase(key->number);
  delete key;
}

/// A delete callback that frees its key does so once for each attribute.
bool is_freed_but_in_use(Owner owner, int keyval) {
  const Guard guard;
  return keys().freed.contains(keyval) && keys().freed[keyval] == owner;
}

template <class Copy, class Delete>
int create_key(Call call, Owner owner, Copy* on_copy, Delete* on_delete, int* keyval, void* extra) {
  if (!call.check_pointer(keyval, "keyval")) return call.error();
  const Guard guard;
  *keyval = keys().next++;
  keys().unfreed[*keyval] = {new Key{owner, *keyval, reinterpret_cast<Key::Copy*>(on_copy),
                                     reinterpret_cast<Key::Delete*>(on_delete), hold_if_box(extra)},
                             destroy_key};
  return MPI_SUCCESS;
}

int free_key(Call call, Owner owner, int* keyval) {
  if (!call.check_pointer(keyval, "keyval") ||
      !(is_freed_but_in_use(owner, *keyval) || find_key(call, owner, *keyval)))
    return call.error();
  const Guard guard;
  if (keys().unfreed.contains(*keyval)) keys().freed[*keyval] = owner;
  keys().unfreed.erase(std::exchange(*keyval, MPI_KEYVAL_INVALID));
  return MPI_SUCCESS;
}

}  // namespace

void* tagwire_mpi_box(const void* bytes, std::size_t size) {
  thread_local std::shared_ptr<void> latest;
  latest.reset(std::memcpy(operator new(size), bytes, size), [](void* box) {
    const Guard guard;
    boxes().erase(box);
    operator delete(box);
  });
  const Guard guard;
  boxes()[latest.get()] = latest;
  return latest.get();
}

bool tagwire_mpi_is_box(const void* address) {
  const Guard guard;
  return boxes().contains(address);
}

std::optional<Attributes::Entry> Attributes::find(int keyval) const {
  const Guard guard;
  const auto found = entries_.find(keyval);
  if (found == entries_.end()) return std::nullopt;
  return found->second;
}

std::vector<Attributes::Entry> Attributes::snapshot() const {
  std::vector<Entry> entries;
  const Guard guard;
  entries.reserve(entries_.size());
  for (const auto& numbered : entries_) entries.push_back(numbered.second);
  std::ranges::sort(entries, {}, &Entry::age);
  return entries;
}

void Attributes::add(const std::shared_ptr<const Key>& key, std::shared_ptr<void> value) {
  const Guard guard;
  entries_[key->number] = {key, std::move(value), added_++};
}

bool Attributes::remove(Call& call, void* object, int keyval) {
  const std::optional<Entry> found = find(keyval);
  if (!found) return true;
  const Key& key = *found->key;
  if (key.on_delete != nullptr &&
      !check_callback(call, key.on_delete(object, keyval, found->value.get(), key.extra.get()),
                      key)) {
    return false;
  }
  const Guard guard;
  entries_.erase(keyval);
  return true;
}

bool Attributes::set(Call& call, void* object, int keyval, void* value) {
  const auto key = find_key(call, owner_, keyval);
  std::shared_ptr<void> held = hold_if_box(value);  // Before a callback can make another box.
  if (!key || !remove(call, object, keyval)) return false;
  add(key, std::move(held));
  return true;
}

bool Attributes::get(Call& call, int keyval, void* value, int* flag) const {
  if (!call.check_pointer(value, "attribute_val") || !call.check_pointer(flag, "flag"))
    return false;
  const std::optional<Entry> found = find(keyval);
  *flag = found ? 1 : 0;
  if (found) *static_cast<void**>(value) = found->value.get();
  return found || find_key(call, owner_, keyval);
}

bool Attributes::erase(Call& call, void* object, int keyval) {
  return find(keyval) ? remove(call, object, keyval) : find_key(call, owner_, keyval) != nullptr;
}

bool Attributes::copy_to(Call& call, void* object, Attributes& copy) const {
  for (const auto& [key, value, age] : snapshot()) {
    void* copied = value.get();
    int wanted = bits_of(key->on_copy) == bits_of(MPI_COMM_DUP_FN) ? 1 : 0;
    if (wanted == 0 && key->on_copy != nullptr &&
        !check_callback(
            call,
            key->on_copy(object, key->number, key->extra.get(), value.get(), &copied, &wanted),
            *key)) {
      return false;
    }
    if (wanted != 0) copy.add(key, hold_if_box(copied));
  }
  return true;
}

bool Attributes::clear(Call& call, void* object) {
  // A callback may set further ones.
  for (auto left = snapshot(); !left.empty(); left = snapshot()) {
    for (; !left.empty(); left.pop_back()) {
      if (!remove(call, object, left.back().key->number)) return false;
    }
  }
  return true;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.
#define DEFINE_KEYS(create, free, Copy, Delete, owner)                                \
  TAGWIRE_MPI(create)(Copy * on_copy, Delete * on_delete, int* keyval, void* extra) { \
    return create_key(Call{__func__}, owner, on_copy, on_delete, keyval, extra);      \
  }                                                                                   \
  TAGWIRE_MPI(free)(int* keyval) { return free_key(Call{__func__}, owner, keyval); }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_KEYS(MPI_Comm_create_keyval, MPI_Comm_free_keyval, MPI_Comm_copy_attr_function,
            MPI_Comm_delete_attr_function, Owner::communicator)
DEFINE_KEYS(MPI_Keyval_create, MPI_Keyval_free, MPI_Copy_function, MPI_Delete_function,
            Owner::communicator)
DEFINE_KEYS(MPI_Type_create_keyval, MPI_Type_free_keyval, MPI_Type_copy_attr_function,
            MPI_Type_delete_attr_function, Owner::type)
DEFINE_KEYS(MPI_Win_create_keyval, MPI_Win_free_keyval, MPI_Win_copy_attr_function,
            MPI_Win_delete_attr_function, Owner::window)

}  // namespace tagwire::mpi
