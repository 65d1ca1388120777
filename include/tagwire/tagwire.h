/* The C API. It follows the C++ API closely; docs/api.md is the manual of both.
 *
 * A function that returns tw_error gives TW_ERR_BAD_ARGUMENT for a null pointer, except that a
 * tw_status pointer may be null when the caller does not want it. */
#ifndef TAGWIRE_TAGWIRE_H
#define TAGWIRE_TAGWIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#define TW_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tw_error {
  TW_OK = 0,
  TW_ERR_TRUNCATED = 1,    /* The message was longer than the buffer, which holds its start. */
  TW_ERR_CANCELLED = 2,    /* The request was withdrawn before it matched. */
  TW_ERR_TIMED_OUT = 3,    /* A wait gave up; the request is still active. */
  TW_ERR_BAD_RANK = 4,     /* No such peer. */
  TW_ERR_BAD_ARGUMENT = 5, /* A null pointer, an empty handle, a malformed address or the like. */
  TW_ERR_BAD_SETTING = 6,  /* A TAGWIRE_ variable has a value that cannot be used. */
  TW_ERR_UNREACHABLE = 7,  /* No permitted transport reaches the peer. */
  TW_ERR_PEER_FAILED = 8,  /* The peer died, fell silent or broke the protocol. */
  TW_ERR_PEER_CLOSED = 9,  /* The peer has closed its queue, so the request can never match. */
  TW_ERR_OVERFLOW = 10,    /* The peer sent more unreceived messages than TAGWIRE_MAX_UNEXPECTED. */
  TW_ERR_CLOSED = 11,      /* This queue is closed. */
  TW_ERR_SYSTEM = 12,      /* The operating system refused a resource. */
  TW_ERR_OUT_OF_RANGE = 13, /* An access lies outside its region, or the region is gone. */
  TW_ERR_GPU = 14           /* A copy of GPU memory failed, or there was no memory to pin. */
} tw_error;

typedef struct tw_job tw_job;
typedef struct tw_queue tw_queue;
typedef struct tw_request tw_request;
typedef struct tw_message tw_message;
typedef struct tw_packer tw_packer;
typedef struct tw_region tw_region;
typedef struct tw_remote tw_remote;

typedef int32_t tw_rank;
#define TW_ANY_SOURCE (-1)

/* Nanoseconds. */
typedef int64_t tw_timeout;
#define TW_FOREVER INT64_MAX

/* An option of tw_job_join and tw_queue_create: allows calls from several threads at once. */
#define TW_THREAD_SAFE 1U
/* An option of tw_job_join: as many thread-safe queues as TAGWIRE_QUEUES says. */
#define TW_AUTO_QUEUES 2U

/* What a sender puts on a message. */
typedef struct tw_label {
  uint64_t tag;
  uint64_t context;
} tw_label;

/* The labels that a receive or a probe accepts. Tag bits set in `ignore` are not compared. */
typedef struct tw_pattern {
  uint64_t tag;
  uint64_t context;
  uint64_t ignore;
} tw_pattern;
#define TW_IGNORE_ALL UINT64_MAX

typedef struct tw_status {
  tw_error error;
  tw_rank source;     /* The sender; of a failed send, the destination. */
  uint64_t tag;       /* Receives and probes only. */
  size_t length;      /* Bytes stored by a receive; the whole length in a probe. */
  size_t sent_length; /* What the sender sent: more than `length` if truncated. */
} tw_status;

typedef struct tw_counter {
  const char* name; /* Valid for the life of the process. */
  uint64_t value;
} tw_counter;

/* Errors */

/* A short fixed description. */
TW_API const char* tw_describe(tw_error error);
/* Why this thread's latest set-up call failed or argument was refused. Valid until the next one. */
TW_API const char* tw_last_error(void);
/* A sentence on a failed request. Valid until this thread calls tw_explain again. */
TW_API const char* tw_explain(const tw_queue* queue, const tw_status* status);

/* Payloads. All that a view points to must stay valid until its request completes. */

typedef enum tw_layout { TW_CONTIGUOUS, TW_PIECES, TW_PACKED } tw_layout;

typedef struct tw_buffer {
  const void* base; /* The bytes, the first iovec or the tw_packer. Receives write through it. */
  size_t size;      /* Bytes; with TW_PIECES, the number of iovecs. */
  tw_layout layout;
} tw_buffer;

/* Not `const void*`, so that a compiler does not take room to receive in for data that is read. */
static inline tw_buffer tw_room(void* room, size_t bytes) {
  const tw_buffer buffer = {room, bytes, TW_CONTIGUOUS};
  return buffer;
}
static inline tw_buffer tw_data(const void* data, size_t bytes) {
  const tw_buffer buffer = {data, bytes, TW_CONTIGUOUS};
  return buffer;
}
static inline tw_buffer tw_pieces(const struct iovec* pieces, size_t count) {
  const tw_buffer buffer = {pieces, count, TW_PIECES};
  return buffer;
}
static inline tw_buffer tw_packed(tw_packer* packer, size_t bytes) {
  const tw_buffer buffer = {packer, bytes, TW_PACKED};
  return buffer;
}

/* Pieces may start at any byte and come in any order. These must not call the queue. */
typedef void (*tw_pack_fn)(void* user, size_t offset, void* out, size_t bytes);
typedef void (*tw_unpack_fn)(void* user, size_t offset, const void* in, size_t bytes);

/* A packer that only sends needs no `unpack`, and one that only receives no `pack`. */
TW_API tw_error tw_packer_create(tw_pack_fn pack, tw_unpack_fn unpack, void* user,
                                 tw_packer** packer);
TW_API void tw_packer_destroy(tw_packer* packer);

/* Memory that peers on the node can map, which makes large messages faster. Null if there is none.
 * A forked child shares a block of 64 KiB or more with its parent, rather than copying it. */
TW_API void* tw_alloc(size_t bytes);
TW_API void tw_free(void* memory);

/* Jobs */

/* Returns once every rank has joined. With no launcher, the process is a job of one. */
TW_API tw_error tw_job_join(unsigned options, tw_job** job);
/* Closes the queue, waits for all ranks to do so, and frees the job even if that fails. */
TW_API tw_error tw_job_leave(tw_job* job);
/* Asks the launcher to end every rank and exit with `code`. The caller should then exit. */
TW_API tw_error tw_job_abort(tw_job* job, int code, const char* reason);
/* For a null job these give -1, -1 and null. The queue belongs to the job. */
TW_API tw_rank tw_job_rank(const tw_job* job);
TW_API tw_rank tw_job_size(const tw_job* job);
TW_API tw_queue* tw_job_queue(tw_job* job);
TW_API int tw_job_queue_count(const tw_job* job);
/* Null if there is no such queue. */
TW_API tw_queue* tw_job_queue_at(tw_job* job, int index);

/* Queues */

/* A queue outside any job. It is its own rank 0, and meets others through tw_connect. */
TW_API tw_error tw_queue_create(unsigned options, tw_queue** queue);
/* Cancels posted receives, tells peers, and waits for unfinished sends. */
TW_API tw_error tw_queue_close(tw_queue* queue, tw_timeout timeout);
/* Closes a queue made by tw_queue_create, giving its sends ten seconds, and frees it. */
TW_API tw_error tw_queue_destroy(tw_queue* queue);
/* For a null queue these give -1. */
TW_API tw_rank tw_queue_rank(const tw_queue* queue);
TW_API tw_rank tw_queue_size(const tw_queue* queue);

/* Both store the number of bytes or counters that there are, and as many of them as fit; if that
 * is not all, they return TW_ERR_TRUNCATED. With a capacity of 0 the array may be null. */
TW_API tw_error tw_address(const tw_queue* queue, void* address, size_t capacity, size_t* length);
TW_API tw_error tw_counters(const tw_queue* queue, tw_counter* counters, size_t capacity,
                            size_t* count);

/* Does not wait. One side's call is enough: the other learns a rank from the first message. */
TW_API tw_error tw_connect(tw_queue* queue, const void* address, size_t length, tw_rank* peer);

/* Sending and receiving. Calls that store a status also return its error. */

TW_API tw_error tw_send(tw_queue* queue, tw_rank to, tw_label label, tw_buffer data);
TW_API tw_error tw_ssend(tw_queue* queue, tw_rank to, tw_label label, tw_buffer data);
TW_API tw_error tw_recv(tw_queue* queue, tw_rank from, tw_pattern pattern, tw_buffer room,
                        tw_status* status);
/* Sends a small message now if that needs no request; otherwise changes nothing. */
TW_API tw_error tw_try_send(tw_queue* queue, tw_rank to, tw_label label, const void* data,
                            size_t bytes, bool* sent);

/* Any other failure to start, such as a bad rank, is reported as the request's status. */
TW_API tw_error tw_isend(tw_queue* queue, tw_rank to, tw_label label, tw_buffer data,
                         tw_request** request);
TW_API tw_error tw_issend(tw_queue* queue, tw_rank to, tw_label label, tw_buffer data,
                          tw_request** request);
TW_API tw_error tw_irecv(tw_queue* queue, tw_rank from, tw_pattern pattern, tw_buffer room,
                         tw_request** request);

/* Probing */

TW_API tw_error tw_probe(tw_queue* queue, tw_rank from, tw_pattern pattern, tw_timeout timeout,
                         tw_status* status);
TW_API tw_error tw_iprobe(tw_queue* queue, tw_rank from, tw_pattern pattern, bool* found,
                          tw_status* status);
/* These store a null message if there is none. Any other must go to tw_mrecv or tw_imrecv. */
TW_API tw_error tw_mprobe(tw_queue* queue, tw_rank from, tw_pattern pattern, tw_timeout timeout,
                          tw_message** message, tw_status* status);
TW_API tw_error tw_improbe(tw_queue* queue, tw_rank from, tw_pattern pattern, tw_message** message,
                           tw_status* status);
TW_API tw_error tw_mrecv(tw_queue* queue, tw_message** message, tw_buffer room, tw_status* status);
TW_API tw_error tw_imrecv(tw_queue* queue, tw_message** message, tw_buffer room,
                          tw_request** request);

/* Completion. A handle that is reported as finished becomes null. */

/* The request must still be waited for: it ends as TW_ERR_CANCELLED, or as usual if too late. */
TW_API tw_error tw_cancel(tw_queue* queue, tw_request* request);
TW_API tw_error tw_test(tw_queue* queue, tw_request** request, bool* done, tw_status* status);
TW_API tw_error tw_wait(tw_queue* queue, tw_request** request, tw_timeout timeout,
                        tw_status* status);
/* These pass over null handles. `*index` is `count` if no request finished. */
TW_API tw_error tw_wait_any(tw_queue* queue, tw_request** requests, size_t count,
                            tw_timeout timeout, size_t* index, tw_status* status);
/* Returns the first failure. After a timeout every handle is as it was. */
TW_API tw_error tw_wait_all(tw_queue* queue, tw_request** requests, size_t count,
                            tw_timeout timeout, tw_status* statuses);

/* Makes progress until `ready(user)`, which must not call the queue, or TW_ERR_TIMED_OUT. */
TW_API tw_error tw_wait_until(tw_queue* queue, bool (*ready)(void* user), void* user,
                              tw_timeout timeout);
/* Looks without making progress. False for a null handle. */
TW_API bool tw_request_done(tw_request* request);
/* Lets the operation finish unobserved; its buffer stays in use until then. */
TW_API void tw_request_free(tw_request* request);

typedef void (*tw_callback)(void* user, const tw_status* status);
/* Takes the handle, and runs `callback` exactly once after the request finishes: from a later
 * progress, test, probe or wait, with no lock held. It may call the queue. */
TW_API tw_error tw_on_completion(tw_queue* queue, tw_request** request, tw_callback callback,
                                 void* user);

/* Does whatever can be done without waiting. `happened` may be null. */
TW_API tw_error tw_progress(tw_queue* queue, bool* happened);

/* Remote memory. region.hpp has the contracts of Region and RemoteRegion, which these mirror. */

typedef enum tw_atomic_op {
  TW_SUM,
  TW_PRODUCT,
  TW_MIN,
  TW_MAX,
  TW_BIT_AND,
  TW_BIT_OR,
  TW_BIT_XOR,
  TW_LOGICAL_AND,
  TW_LOGICAL_OR,
  TW_LOGICAL_XOR,
  TW_MIN_LOCATION,
  TW_MAX_LOCATION,
  TW_REPLACE,
  TW_NO_OP
} tw_atomic_op;

typedef enum tw_element {
  TW_INT8 = 1,
  TW_INT16,
  TW_INT32,
  TW_INT64,
  TW_INT128,
  TW_UINT8,
  TW_UINT16,
  TW_UINT32,
  TW_UINT64,
  TW_FLOAT32,
  TW_FLOAT64,
  TW_LONG_DOUBLE,
  TW_FLOAT128,
  TW_COMPLEX_FLOAT32,
  TW_COMPLEX_FLOAT64,
  TW_COMPLEX_LONG_DOUBLE,
  TW_COMPLEX_FLOAT128,
  TW_FLOAT_INT,
  TW_DOUBLE_INT,
  TW_LONG_INT,
  TW_INT_INT,
  TW_SHORT_INT,
  TW_LONG_DOUBLE_INT,
  TW_FLOAT_FLOAT,
  TW_DOUBLE_DOUBLE
} tw_element;

/* An option of tw_region_register: no thread serves peers while the program computes. */
#define TW_PROGRESS_IN_CALLS 1U

TW_API tw_error tw_region_register(tw_queue* queue, void* base, size_t size, unsigned options,
                                   tw_region** region);
/* A region that has the ranges attached to it. Its offsets are the owner's addresses. */
TW_API tw_error tw_region_create_dynamic(tw_queue* queue, tw_region** region);
TW_API tw_error tw_region_attach(tw_region* region, void* base, size_t size);
TW_API tw_error tw_region_detach(tw_region* region, const void* base);
/* Stores its results as tw_address does. */
TW_API tw_error tw_region_key(const tw_region* region, void* key, size_t capacity, size_t* length);
TW_API void tw_region_deregister(tw_region* region);

TW_API tw_error tw_remote_open(tw_queue* queue, const void* key, size_t length, tw_remote** remote);
TW_API void tw_remote_close(tw_remote* remote);
/* For a null handle these give -1, 0 and null. */
TW_API tw_rank tw_remote_owner(const tw_remote* remote);
TW_API uint64_t tw_remote_size(const tw_remote* remote);
TW_API void* tw_remote_mapped(const tw_remote* remote);

/* None of these waits. Their buffers are in use until a later flush has finished. */
TW_API tw_error tw_put(tw_remote* remote, uint64_t offset, const void* data, size_t size);
TW_API tw_error tw_get(tw_remote* remote, uint64_t offset, void* room, size_t size);
/* `previous` may be null. */
TW_API tw_error tw_accumulate(tw_remote* remote, uint64_t offset, tw_atomic_op op,
                              tw_element element, const void* operands, size_t count,
                              void* previous);
TW_API tw_error tw_compare_swap(tw_remote* remote, uint64_t offset, const void* expected,
                                const void* desired, size_t size, void* previous);

/* Waits until all operations so far have taken effect, or only until their buffers are free. */
TW_API tw_error tw_flush(tw_remote* remote, tw_status* status);
TW_API tw_error tw_flush_local(tw_remote* remote, tw_status* status);
TW_API tw_error tw_iflush(tw_remote* remote, tw_request** request);
TW_API tw_error tw_iflush_local(tw_remote* remote, tw_request** request);

#ifdef __cplusplus
}
#endif

#endif
