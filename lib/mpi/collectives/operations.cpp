#include "lib/mpi/collectives/operations.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "lib/mpi/datatypes/any_memory.hpp"

namespace tagwire::mpi {
namespace {

constexpr unsigned bit(Family family) { return 1U << static_cast<unsigned>(family); }

constexpr unsigned integers =
    bit(Family::c_integer) | bit(Family::fortran_integer) | bit(Family::multi_language);
constexpr unsigned ordered = integers | bit(Family::floating);
constexpr unsigned numbers = ordered | bit(Family::complex);
constexpr unsigned bit_fields = integers | bit(Family::byte);
/// The standard leaves out MPI_AINT and its like, which other libraries take.
constexpr unsigned truths =
    bit(Family::c_integer) | bit(Family::multi_language) | bit(Family::logical);

struct Predefined {
  MPI_Op handle;
  const char* name;
  unsigned families;
  AtomicOp op;
};

const std::array<Predefined, 14> predefined{{
    {MPI_SUM, "MPI_SUM", numbers, AtomicOp::sum},
    {MPI_MAX, "MPI_MAX", ordered, AtomicOp::max},
    {MPI_MIN, "MPI_MIN", ordered, AtomicOp::min},
    {MPI_PROD, "MPI_PROD", numbers, AtomicOp::product},
    {MPI_LAND, "MPI_LAND", truths, AtomicOp::logical_and},
    {MPI_LOR, "MPI_LOR", truths, AtomicOp::logical_or},
    {MPI_LXOR, "MPI_LXOR", truths, AtomicOp::logical_xor},
    {MPI_BAND, "MPI_BAND", bit_fields, AtomicOp::bit_and},
    {MPI_BOR, "MPI_BOR", bit_fields, AtomicOp::bit_or},
    {MPI_BXOR, "MPI_BXOR", bit_fields, AtomicOp::bit_xor},
    {MPI_MINLOC, "MPI_MINLOC", bit(Family::pair), AtomicOp::min_location},
    {MPI_MAXLOC, "MPI_MAXLOC", bit(Family::pair), AtomicOp::max_location},
    // These two are for one-sided accumulation only.
    {MPI_REPLACE, "MPI_REPLACE", 0, AtomicOp::replace},
    {MPI_NO_OP, "MPI_NO_OP", 0, AtomicOp::none},
}};

bool reduces(const Predefined& operation, const Datatype& type) {
  return (operation.families & bit(type.family)) != 0 && type.basic != Basic::none;
}

bool reject_type(Call& call, const Predefined& operation, const Datatype& type) {
  return call.reject(MPI_ERR_OP, "operation {} does not reduce {}", operation.name,
                     type.name != nullptr ? type.name : "a derived datatype");
}

}  // namespace

bool check_accumulate_operation(Call& call, MPI_Op handle, const Datatype& type, AtomicOp& op) {
  for (const Predefined& each : predefined) {
    if (each.handle != handle) continue;
    op = each.op;
    return each.families == 0 || reduces(each, type) || reject_type(call, each, type);
  }
  if (user_operations.find(handle) == nullptr)
    return call.reject_handle(MPI_ERR_OP, "operation", bits_of(handle));
  return call.reject(MPI_ERR_OP, "a user's operation cannot accumulate into a window");
}

bool check_operation(Call& call, MPI_Op handle, const Datatype& type, Operation& operation) {
  for (const Predefined& each : predefined) {
    if (each.handle != handle) continue;
    operation.kernel = reduces(each, type) ? find_reduction(each.op, type.basic) : nullptr;
    operation.commutes = true;
    return operation.kernel != nullptr || reject_type(call, each, type);
  }
  const Operation* users = user_operations.find(handle);
  if (users == nullptr) return call.reject_handle(MPI_ERR_OP, "operation", bits_of(handle));
  operation = *users;
  return true;
}

void Operation::call_user(const std::byte* left, const Elements& result) const {
  const Elements operand{left, result.count(), result.type()};
  for (std::size_t done = 0; done < result.count(); done += user->most) {
    const std::size_t count = std::min(user->most, result.count() - done);
    user->function(operand.slice(done, count).base(), result.slice(done, count).base(),
                   static_cast<MPI_Count>(count), handle_of(result.type()));
  }
}

int tagwire_mpi_create_op(const char* name, UserFunction function, MPI_Count most, int commute,
                          MPI_Op* op) {
  Call call{name};
  if (!call.check_pointer(function ? &function : nullptr, "user_fn") ||
      !call.check_pointer(op, "op"))
    return call.error();
  auto user = std::make_shared<Operation::User>(
      Operation::User{std::move(function), static_cast<std::size_t>(most)});
  const auto [handle, operation] = user_operations.add(Guard{});
  operation.user = std::move(user);
  operation.commutes = commute != 0;
  return call.give(op, handle, "op");
}

namespace {

template <class Count>
int create_operation(const char* name, void (*function)(void*, void*, Count*, MPI_Datatype*),
                     int commute, MPI_Op* op) {
  const auto by_address = [function](void* in, void* inout, Count count, MPI_Datatype type) {
    function(in, inout, &count, &type);
  };
  return tagwire_mpi_create_op(name, function != nullptr ? UserFunction{by_address} : nullptr,
                               std::numeric_limits<Count>::max(), commute, op);
}

Status reduce_on_mirrors(const Operation& operation, const Elements& left, const Elements& result) {
  const HostMirror operand{left};
  const HostMirror total{result};
  Status status = copy_any(left, operand.data);
  if (status.ok()) status = copy_any(result, total.data);
  if (!status.ok()) return status;
  operation(operand.data.base(), total.data.base(), total.data);
  return copy_any(total.data, result);
}

int reduce_local(Call call, const void* in, void* inout, MPI_Count count, MPI_Datatype type,
                 MPI_Op op) {
  Elements left;
  Elements result;
  Operation operation;
  if (!call.check_elements(in, count, type, left) ||
      !call.check_elements(inout, count, type, result) ||
      !check_operation(call, op, left.type(), operation)) {
    return call.error();
  }
  if (gpu::driver != nullptr && (on_gpu(left) || on_gpu(result)))
    return call.check(reduce_on_mirrors(operation, left, result)) ? MPI_SUCCESS : call.error();
  operation(left.base(), result.base(), result);
  return MPI_SUCCESS;
}

}  // namespace

TAGWIRE_MPI(MPI_Op_create)(MPI_User_function* function, int commute, MPI_Op* op) {
  return create_operation(__func__, function, commute, op);
}

TAGWIRE_MPI(MPI_Op_create_c)(MPI_User_function_c* function, int commute, MPI_Op* op) {
  return create_operation(__func__, function, commute, op);
}

TAGWIRE_MPI(MPI_Op_free)(MPI_Op* op) {
  Call call{__func__};
  if (call.check_pointer(op, "op") &&
      (user_operations.find(*op) != nullptr ||
       call.reject_handle(MPI_ERR_OP, "user's operation", bits_of(*op)))) {
    user_operations.remove(Guard{}, std::exchange(*op, MPI_OP_NULL));
  }
  return call.error();
}

TAGWIRE_MPI(MPI_Op_commutative)(MPI_Op op, int* commute) {
  Call call{__func__};
  if (const Operation* users = user_operations.find(op))
    return call.give(commute, users->commutes, "commute");
  const auto* found = std::ranges::find(predefined, op, &Predefined::handle);
  if (found != predefined.end()) return call.give(commute, found->families != 0, "commute");
  call.reject_handle(MPI_ERR_OP, "operation", bits_of(op));
  return call.error();
}

TAGWIRE_MPI(MPI_Reduce_local)
(const void* in, void* inout, int count, MPI_Datatype type, MPI_Op op) {
  return reduce_local(Call{__func__}, in, inout, count, type, op);
}

TAGWIRE_MPI(MPI_Reduce_local_c)
(const void* in, void* inout, MPI_Count count, MPI_Datatype type, MPI_Op op) {
  return reduce_local(Call{__func__}, in, inout, count, type, op);
}

}  // namespace tagwire::mpi
