// Generalized requests, whose work the user does and declares complete.
#include "lib/mpi/envelope.hpp"
#include "lib/mpi/p2p/request_state.hpp"

namespace tagwire::mpi {
namespace {

class GeneralizedTask final : public Task {
 public:
  struct Functions {
    MPI_Grequest_query_function* query;
    MPI_Grequest_free_function* free;
    MPI_Grequest_cancel_function* cancel;
    void* state;
  };

  explicit GeneralizedTask(const Functions& functions) : users_(functions) {}

  bool start(Call& /*call*/) override { return true; }
  [[nodiscard]] bool done() const override { return (events_ & completed) != 0; }
  [[nodiscard]] Status status() const override { return empty_status; }

  int cancel() override {
    return users_.cancel != nullptr ? users_.cancel(users_.state, done() ? 1 : 0) : MPI_SUCCESS;
  }

  int amend(MPI_Status* out) override {
    MPI_Status ignored{};
    MPI_Status* status = out != MPI_STATUS_IGNORE ? out : &ignored;
    return users_.query != nullptr ? users_.query(users_.state, status) : MPI_SUCCESS;
  }

  std::optional<int> let_go() override { return end_after(given_up); }
  /// As let_go(). If it gives nothing, another thread may destroy the task at once.
  std::optional<int> complete() { return end_after(completed); }

 private:
  static constexpr unsigned completed = 1;
  static constexpr unsigned given_up = 2;

  /// The request ends with the second of the two events.
  std::optional<int> end_after(unsigned event) {
    if (events_.fetch_or(event) == 0) return std::nullopt;
    return users_.free != nullptr ? users_.free(users_.state) : MPI_SUCCESS;
  }

  Functions users_;
  std::atomic<unsigned> events_ = 0;
};

}  // namespace

TAGWIRE_MPI(MPI_Grequest_start)
(MPI_Grequest_query_function* query_fn, MPI_Grequest_free_function* free_fn,
 MPI_Grequest_cancel_function* cancel_fn, void* extra_state, MPI_Request* request) {
  Call call{__func__};
  if (!call.enter(MPI_COMM_SELF)) return call.error();
  const GeneralizedTask::Functions functions{query_fn, free_fn, cancel_fn, extra_state};
  return start_task(call, std::make_unique<GeneralizedTask>(functions), request);
}

TAGWIRE_MPI(MPI_Grequest_complete)(MPI_Request request) {
  Call call{__func__};
  auto* task = check_task<GeneralizedTask>(call, request, "a generalized one");
  if (task == nullptr) return call.error();
  call.set_communicator(nullptr);
  if (task->done()) return call.fail(MPI_ERR_REQUEST, "the request is already complete");
  const std::optional<int> code = task->complete();
  if (code) remove_request(request, *request_table.find(request));
  self->queue().progress();  // Wakes a thread that waits for it.
  return call.raise_users(code.value_or(MPI_SUCCESS));
}

}  // namespace tagwire::mpi
