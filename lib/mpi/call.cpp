#include "lib/mpi/call.hpp"

#include "lib/mpi/environment/error_handler.hpp"
#include "lib/transport/gpu/payload.hpp"

namespace tagwire::mpi {
namespace {

const char* null_handle_name(std::uintptr_t bits) {
  if (bits == bits_of(MPI_COMM_NULL)) return "MPI_COMM_NULL";
  if (bits == bits_of(MPI_DATATYPE_NULL)) return "MPI_DATATYPE_NULL";
  if (bits == bits_of(MPI_ERRHANDLER_NULL)) return "MPI_ERRHANDLER_NULL";
  if (bits == bits_of(MPI_FILE_NULL)) return "MPI_FILE_NULL";
  if (bits == bits_of(MPI_GROUP_NULL)) return "MPI_GROUP_NULL";
  if (bits == bits_of(MPI_INFO_NULL)) return "MPI_INFO_NULL";
  if (bits == bits_of(MPI_SESSION_NULL)) return "MPI_SESSION_NULL";
  if (bits == bits_of(MPI_MESSAGE_NULL)) return "MPI_MESSAGE_NULL";
  if (bits == bits_of(MPI_OP_NULL)) return "MPI_OP_NULL";
  if (bits == bits_of(MPI_REQUEST_NULL)) return "MPI_REQUEST_NULL";
  if (bits == bits_of(MPI_WIN_NULL)) return "MPI_WIN_NULL";
  return nullptr;
}

}  // namespace

int report_no_memory(const char* function, MPI_Comm comm) {
  return report_no_memory(function, find_communicator(comm));
}

int report_no_memory(const char* function, Communicator* communicator) {
  try {
    Call call{function};
    call.set_communicator(communicator);
    return call.fail(MPI_ERR_NO_MEM, "there is not enough memory");
  } catch (const std::bad_alloc&) {
    abort_job(MPI_ERR_NO_MEM, "there is not even enough memory to report an error");
  }
}

Call::Holds& Call::holds() {
  if (!std::exchange(holding_, true)) new (&holds_) Holds;
  return holds_;
}

void Call::hold_communicator() {
  (holds().first ? holds_.second : holds_.first) = CommunicatorHold{communicator_};
}

void Call::end_holds() { holds_.~Holds(); }

void Call::fail_state() { fail(MPI_ERR_OTHER, "{}", why_not_running()); }

void Call::fail_communicator(MPI_Comm handle) {
  if (!runtime.running) return fail_state();
  fail_handle(MPI_ERR_COMM, "communicator", bits_of(handle));
}

void Call::fail_handle(int error_class, const char* kind, std::uintptr_t bits) {
  if (const char* name = null_handle_name(bits)) {
    fail(error_class, "the {} is {}", kind, name);
  } else {
    fail(error_class, "{} handle {:#x} is invalid or has been freed", kind, bits);
  }
}

const Datatype* Call::check_unusual(const void* buffer, MPI_Count count, MPI_Datatype handle) {
  // Programs written on MPICH give no type for no data.
  if (count == 0 && handle == MPI_DATATYPE_NULL) handle = MPI_BYTE;
  const Datatype* type = nullptr;
  if (!check_datatype(handle, type) || !check_count(count)) return nullptr;
  if (!type->committed) {
    fail(MPI_ERR_TYPE, "the datatype has not been committed");
  } else if (static_cast<__uint128_t>(count) * type->size > max_count) {
    fail(MPI_ERR_COUNT, "count {} is more than memory can hold", count);
  } else if (count > 0 && buffer == MPI_IN_PLACE) {
    fail(MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed for this buffer");
  } else if (count > 0 && buffer == MPI_BOTTOM && type->true_lb == 0 && type->size > 0) {
    fail(MPI_ERR_BUFFER, "the buffer is a null pointer, but count is {}", count);
  } else {
    if (runtime.threaded && type->name == nullptr) holds().types.emplace_back(type);
    return type;
  }
  return nullptr;
}

void Call::fail_status(const Status& status) {
  if (status.error == Errc::truncated && status.sent_length == 0) {
    fail(MPI_ERR_TRUNCATE, "a message from {} was truncated on its way to this rank",
         name_of_process(status.source));
  } else if (status.error == Errc::truncated) {
    fail(MPI_ERR_TRUNCATE, "a message of {} bytes from {} was truncated to the buffer's {} bytes",
         status.sent_length, name_of_process(status.source), status.length);
  } else if (status.error == Errc::gpu) {  // Also in the calls that need no queue.
    fail(error_class_of(status.error), "{}", gpu::explain(status));
  } else {
    const Communicator& where = communicator_ != nullptr ? *communicator_ : *world;
    fail(error_class_of(status.error), "{}", where.queue().explain(status));
  }
}

int Call::raise(int error_class, fmt::string_view text, fmt::format_args values) {
  const char* without_p = function_ + 1;
  error_ = error_class;
  raise_error(communicator_, error_class,
              fmt::format("{}: {}", without_p, fmt::vformat(text, values)));
  return error_class;
}

}  // namespace tagwire::mpi
