// Keys and attributes, and the private functions by which MPICH's Fortran and C++ libraries use
// them. An integer that Fortran has set lies in a box, as in our own Fortran library.
#include <atomic>

#include "lib/mpi/bindings/mpich/arguments.hpp"

namespace tagwire::mpi::mpich {
namespace {

/// MPICH also has a type for Fortran's default integers, which we need not tell from these.
enum AttributeType : int { pointer_attribute = 0, integer_attribute = 1 };

using CopyAttribute = int(int owner, int keyval, void* state, void* in, void* out, int* flag);
using DeleteAttribute = int(int owner, int keyval, void* value, void* state);
using CopyProxy = int(CopyAttribute* function, int owner, int keyval, void* state, int type,
                      void* in, void** out, int* flag);
using DeleteProxy = int(DeleteAttribute* function, int owner, int keyval, int type, void* value,
                        void* state);

/// The proxies call functions of another language.
struct KeyCallbacks {
  CopyAttribute* on_copy;
  DeleteAttribute* on_delete;
  void* state;
  CopyProxy* copy_proxy = nullptr;
  DeleteProxy* delete_proxy = nullptr;
};

/// MPICH's libraries set a key's proxies as soon as they have made it.
thread_local KeyCallbacks* latest_key = nullptr;

void* boxed(void* integer) { return tagwire_mpi_box(static_cast<void*>(&integer), sizeof integer); }

/// An attribute as a proxy takes it.
struct Unboxed {
  explicit Unboxed(void* attribute)
      : type(tagwire_mpi_is_box(attribute) ? integer_attribute : pointer_attribute),
        value(type == integer_attribute ? *static_cast<void**>(attribute) : attribute) {}

  AttributeType type;
  void* value;
};

template <class Owner>
int copy_attribute(typename Owner::Ours owner, int keyval, void* state, void* in, void* out,
                   int* flag) {
  const auto& key = *static_cast<KeyCallbacks*>(state);
  if (key.copy_proxy == nullptr)
    return Error::in(key.on_copy(Owner::out(owner), keyval, key.state, in, out, flag));
  const Unboxed old{in};
  void* copy = nullptr;
  const int code = key.copy_proxy(key.on_copy, Owner::out(owner), keyval, key.state, old.type,
                                  old.value, &copy, flag);
  *static_cast<void**>(out) = old.type == integer_attribute ? boxed(copy) : copy;
  return Error::in(code);
}

template <class Owner>
int delete_attribute(typename Owner::Ours owner, int keyval, void* attribute, void* state) {
  const auto& key = *static_cast<KeyCallbacks*>(state);
  if (key.delete_proxy == nullptr)
    return Error::in(key.on_delete(Owner::out(owner), keyval, attribute, key.state));
  const Unboxed old{attribute};
  return Error::in(
      key.delete_proxy(key.on_delete, Owner::out(owner), keyval, old.type, old.value, key.state));
}

template <class Owner, class Create>
int create_keyval(Create* create, const KeyCallbacks& key, int* keyval) {
  latest_key = static_cast<KeyCallbacks*>(tagwire_mpi_box(&key, sizeof key));
  return Error::out(create(key.on_copy != nullptr ? copy_attribute<Owner> : nullptr,
                           key.on_delete != nullptr ? delete_attribute<Owner> : nullptr,
                           One<Keyval, Intent::out>(keyval), latest_key));
}

const int* their_constant(std::span<const Pair> pairs, const int* ours) {
  return &std::ranges::find(pairs, *ours, &Pair::ours)->theirs;
}

/// What C is to be given for a predefined attribute that points to `value`.
const void* predefined_in_c(int keyval, const int* value) {
  static std::atomic<int> last_code;
  switch (keyval) {
    case MPI_IO:
    case MPI_HOST: return their_constant(constants::rank, value);
    case MPI_WIN_CREATE_FLAVOR: return their_constant(constants::flavor, value);
    case MPI_WIN_MODEL: return their_constant(constants::model, value);
    case MPI_LASTUSEDCODE: last_code = Error::out(*value); return &last_code;
    default: return value;
  }
}

/// Fortran's predefined keys are C's plus one.
template <class Get, class Handle>
int get_attribute(Get* get, Handle owner, int their_key, void* result, int* flag, int type) {
  const bool is_predefined = their_key > constants::keyval[0].theirs;
  const int keyval = Keyval::in(is_predefined ? (their_key - 1) | 1 : their_key);
  const int code = get(owner, keyval, result, flag);
  if (code != MPI_SUCCESS || *flag == 0) return Error::out(code);
  void*& value = *static_cast<void**>(result);
  if (is_predefined) value = const_cast<void*>(predefined_in_c(keyval, static_cast<int*>(value)));
  if (type == pointer_attribute || keyval == MPI_WIN_BASE) return MPI_SUCCESS;
  if (keyval == MPI_WIN_SIZE || tagwire_mpi_is_box(value)) {
    value = *static_cast<void**>(value);
  } else if (is_predefined) {
    value = reinterpret_cast<void*>(std::intptr_t{*static_cast<int*>(value)});
  }
  return MPI_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define DEFINE_KEY_CALLS(Owner, create, get)                                              \
  TAGWIRE_MPICH(                                                                          \
      int, create,                                                                        \
      (CopyAttribute * on_copy, DeleteAttribute * on_delete, int* keyval, void* state)) { \
    return create_keyval<Owner>(library.P##create, {on_copy, on_delete, state}, keyval);  \
  }                                                                                       \
  TAGWIRE_MPICH(int, get, (int owner, int keyval, void* value, int* flag)) {              \
    return get_attribute(library.P##get, Owner::in(owner), keyval, value, flag,           \
                         pointer_attribute);                                              \
  }

#define DEFINE_PRIVATE_CALLS(Owner, Kind)                                                         \
  int get_for_##Kind(int, int, void*, int*, int) TAGWIRE_EXPORTED_AS(MPII_##Kind##_get_attr);     \
  int get_for_##Kind(int owner, int keyval, void* value, int* flag, int type) {                   \
    return get_attribute(library.PMPI_##Kind##_get_attr, Owner::in(owner), keyval, value, flag,   \
                         type);                                                                   \
  }                                                                                               \
  int set_for_##Kind(int, int, void*, int) TAGWIRE_EXPORTED_AS(MPII_##Kind##_set_attr);           \
  int set_for_##Kind(int owner, int keyval, void* value, int type) {                              \
    return Error::out(library.PMPI_##Kind##_set_attr(                                             \
        Owner::in(owner), Keyval::in(keyval), type == pointer_attribute ? value : boxed(value))); \
  }                                                                                               \
  TAGWIRE_OLDER_NAME(MPIR_##Kind##GetAttr, MPII_##Kind##_get_attr);                               \
  TAGWIRE_OLDER_NAME(MPIR_##Kind##SetAttr, MPII_##Kind##_set_attr)
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_KEY_CALLS(Comm, MPI_Comm_create_keyval, MPI_Comm_get_attr)
DEFINE_KEY_CALLS(Comm, MPI_Keyval_create, MPI_Attr_get)
DEFINE_KEY_CALLS(Datatype, MPI_Type_create_keyval, MPI_Type_get_attr)
DEFINE_KEY_CALLS(Win, MPI_Win_create_keyval, MPI_Win_get_attr)
DEFINE_PRIVATE_CALLS(Comm, Comm);
DEFINE_PRIVATE_CALLS(Datatype, Type);
DEFINE_PRIVATE_CALLS(Win, Win);
TAGWIRE_OLDER_NAME(MPII_Comm_get_attr_fort, MPII_Comm_get_attr);
TAGWIRE_OLDER_NAME(MPIR_CommGetAttr_fort, MPII_Comm_get_attr);

void set_key_proxies(int, CopyProxy*, DeleteProxy*) TAGWIRE_EXPORTED_AS(MPII_Keyval_set_proxy);
void set_key_proxies(int /*keyval*/, CopyProxy* copy_proxy, DeleteProxy* delete_proxy) {
  latest_key->copy_proxy = copy_proxy;
  latest_key->delete_proxy = delete_proxy;
}
TAGWIRE_OLDER_NAME(MPIR_Keyval_set_proxy, MPII_Keyval_set_proxy);

CopyAttribute duplicate_attribute TAGWIRE_EXPORTED_AS(MPIR_Dup_fn);
int duplicate_attribute(int /*owner*/, int /*keyval*/, void* /*state*/, void* in, void* out,
                        int* flag) {
  *static_cast<void**>(out) = in;
  *flag = 1;
  return MPI_SUCCESS;
}

}  // namespace tagwire::mpi::mpich
