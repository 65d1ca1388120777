// Reading and writing an MPI_Status.
#include "lib/mpi/envelope.hpp"
#include "lib/mpi/numbers.hpp"

namespace tagwire::mpi {
namespace {

template <class Count>
int get_count(Call call, const MPI_Status* status, MPI_Datatype datatype, Count* count) {
  const Datatype* type = nullptr;
  if (!call.check_pointer(status, "status") || !call.check_datatype(datatype, type) ||
      !call.check_pointer(count, "count")) {
    return call.error();
  }
  const std::size_t whole = type->size == 0 ? 0 : length_in(*status) / type->size;
  const bool exact = whole * type->size == length_in(*status);
  *count = exact ? narrowed<Count>(whole) : MPI_UNDEFINED;
  return MPI_SUCCESS;
}

int get_field(Call call, const MPI_Status* status, int MPI_Status::*field, int* value) {
  if (call.check_pointer(status, "status") && call.check_pointer(value, "the result")) {
    *value = status->*field;
  }
  return call.error();
}

int set_field(Call call, MPI_Status* status, int MPI_Status::*field, int value) {
  if (call.check_pointer(status, "status")) status->*field = value;
  return call.error();
}

}  // namespace

TAGWIRE_MPI(MPI_Get_count)(const MPI_Status* status, MPI_Datatype datatype, int* count) {
  return get_count(Call{__func__}, status, datatype, count);
}

TAGWIRE_MPI(MPI_Get_count_c)(const MPI_Status* status, MPI_Datatype datatype, MPI_Count* count) {
  return get_count(Call{__func__}, status, datatype, count);
}

TAGWIRE_MPI(MPI_Test_cancelled)(const MPI_Status* status, int* flag) {
  Call call{__func__};
  if (call.check_pointer(status, "status") && call.check_pointer(flag, "flag")) {
    *flag = status->MPI_internal[cancelled_word];
  }
  return call.error();
}

TAGWIRE_MPI(MPI_Status_set_cancelled)(MPI_Status* status, int flag) {
  Call call{__func__};
  if (call.check_pointer(status, "status")) status->MPI_internal[cancelled_word] = flag != 0;
  return call.error();
}

TAGWIRE_MPI(MPI_Status_get_source)(const MPI_Status* status, int* source) {
  return get_field(Call{__func__}, status, &MPI_Status::MPI_SOURCE, source);
}

TAGWIRE_MPI(MPI_Status_set_source)(MPI_Status* status, int source) {
  return set_field(Call{__func__}, status, &MPI_Status::MPI_SOURCE, source);
}

TAGWIRE_MPI(MPI_Status_get_tag)(const MPI_Status* status, int* tag) {
  return get_field(Call{__func__}, status, &MPI_Status::MPI_TAG, tag);
}

TAGWIRE_MPI(MPI_Status_set_tag)(MPI_Status* status, int tag) {
  return set_field(Call{__func__}, status, &MPI_Status::MPI_TAG, tag);
}

TAGWIRE_MPI(MPI_Status_get_error)(const MPI_Status* status, int* error) {
  return get_field(Call{__func__}, status, &MPI_Status::MPI_ERROR, error);
}

TAGWIRE_MPI(MPI_Status_set_error)(MPI_Status* status, int error) {
  return set_field(Call{__func__}, status, &MPI_Status::MPI_ERROR, error);
}

}  // namespace tagwire::mpi
