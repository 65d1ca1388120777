// The C API's errors, jobs and queues.
#include <vector>

#include "lib/api/c_calls.hpp"

using namespace tagwire;
using namespace tagwire::c;

struct tw_job {
  explicit tw_job(const Options& options) : job(Job::join(options)) {
    for (int i = 0; i < job.queue_count(); ++i) queues.push_back({&job.queue(i), nullptr});
  }

  Job job;
  std::vector<tw_queue> queues;
};

namespace {

static_assert(to_c(Errc::ok) == TW_OK && to_c(Errc::truncated) == TW_ERR_TRUNCATED &&
              to_c(Errc::cancelled) == TW_ERR_CANCELLED &&
              to_c(Errc::timed_out) == TW_ERR_TIMED_OUT &&
              to_c(Errc::bad_rank) == TW_ERR_BAD_RANK &&
              to_c(Errc::bad_argument) == TW_ERR_BAD_ARGUMENT &&
              to_c(Errc::bad_setting) == TW_ERR_BAD_SETTING &&
              to_c(Errc::unreachable) == TW_ERR_UNREACHABLE &&
              to_c(Errc::peer_failed) == TW_ERR_PEER_FAILED &&
              to_c(Errc::peer_closed) == TW_ERR_PEER_CLOSED &&
              to_c(Errc::overflow) == TW_ERR_OVERFLOW && to_c(Errc::closed) == TW_ERR_CLOSED &&
              to_c(Errc::system) == TW_ERR_SYSTEM &&
              to_c(Errc::out_of_range) == TW_ERR_OUT_OF_RANGE && to_c(Errc::gpu) == TW_ERR_GPU);
static_assert(TW_ANY_SOURCE == any_source && TW_FOREVER == forever.count());

Options options_of(unsigned bits) {
  if ((bits & ~(TW_THREAD_SAFE | TW_AUTO_QUEUES)) != 0) {
    refuse("unknown bits in options " + std::to_string(bits));
  }
  return {bits != 0, (bits & TW_AUTO_QUEUES) != 0 ? auto_queues : 1};
}

}  // namespace

const char* tw_describe(tw_error error) { return describe(static_cast<Errc>(error)); }

const char* tw_last_error() { return last_error.data(); }

const char* tw_explain(const tw_queue* queue, const tw_status* status) {
  thread_local std::string sentence;
  const tw_error error = guarded(__func__, [&] {
    const tw_status& it = required(status, "status");
    sentence = from_c(queue).explain(
        {static_cast<Errc>(it.error), it.source, Tag{it.tag}, it.length, it.sent_length});
    return TW_OK;
  });
  return error == TW_OK ? sentence.c_str() : tw_last_error();
}

tw_error tw_job_join(unsigned options, tw_job** job) {
  return produce(__func__, job, [&] { return new tw_job{options_of(options)}; });
}

tw_error tw_job_leave(tw_job* job) {
  return guarded(__func__, [&] {
    const std::unique_ptr<tw_job> owner{&required(job, "job")};
    owner->job.leave();
    return TW_OK;
  });
}

tw_error tw_job_abort(tw_job* job, int code, const char* reason) {
  return guarded(__func__, [&] {
    required(job, "job").job.abort(code, reason != nullptr ? reason : "");
    return TW_OK;
  });
}

tw_rank tw_job_rank(const tw_job* job) { return job != nullptr ? job->job.rank() : -1; }
tw_rank tw_job_size(const tw_job* job) { return job != nullptr ? job->job.size() : -1; }
tw_queue* tw_job_queue(tw_job* job) { return tw_job_queue_at(job, 0); }
int tw_job_queue_count(const tw_job* job) { return job != nullptr ? job->job.queue_count() : 0; }

tw_queue* tw_job_queue_at(tw_job* job, int index) {
  return index >= 0 && index < tw_job_queue_count(job) ? &job->queues[index] : nullptr;
}

tw_error tw_queue_create(unsigned options, tw_queue** queue) {
  return produce(__func__, queue, [&] {
    auto owned = std::make_unique<Queue>(options_of(options));
    return new tw_queue{owned.get(), std::move(owned)};
  });
}

tw_error tw_queue_close(tw_queue* queue, tw_timeout timeout) {
  return guarded(__func__, [&] { return to_c(from_c(queue).close(Timeout{timeout}).error); });
}

tw_error tw_queue_destroy(tw_queue* queue) {
  return guarded(__func__, [&] {
    if (!required(queue, "queue").owned) refuse("a job's queue is freed by tw_job_leave");
    delete queue;
    return TW_OK;
  });
}

tw_rank tw_queue_rank(const tw_queue* queue) {
  return queue != nullptr ? queue->queue->rank() : -1;
}

tw_rank tw_queue_size(const tw_queue* queue) {
  return queue != nullptr ? queue->queue->size() : -1;
}

tw_error tw_address(const tw_queue* queue, void* address, size_t capacity, size_t* length) {
  return guarded(__func__, [&] {
    return copy_out(from_c(queue).address(),
                    array_of(static_cast<std::byte*>(address), capacity, "address"),
                    required(length, "length"));
  });
}

tw_error tw_counters(const tw_queue* queue, tw_counter* counters, size_t capacity, size_t* count) {
  return guarded(__func__, [&] {
    std::vector<tw_counter> all;
    for (const auto& [name, value] : from_c(queue).counters()) all.push_back({name.data(), value});
    return copy_out(all, array_of(counters, capacity, "counters"), required(count, "count"));
  });
}

tw_error tw_connect(tw_queue* queue, const void* address, size_t length, tw_rank* peer) {
  return guarded(__func__, [&] {
    tw_rank& rank = required(peer, "peer");
    rank =
        from_c(queue).connect(array_of(static_cast<const std::byte*>(address), length, "address"));
    return TW_OK;
  });
}
