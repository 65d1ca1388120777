/* Uses every function of the C API, on each rank of a job of any size. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tagwire/tagwire.h"

static void check(bool holds, const char* what, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s is false; the last error was: %s\n", line, what, tw_last_error());
  exit(1);
}

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == TW_OK)
#define REFUSED(call, word) CHECK((call) == TW_ERR_BAD_ARGUMENT && strstr(tw_last_error(), word))

static tw_queue* queue;
static tw_rank next;
static tw_rank previous;
static const tw_label label = {.tag = 0x8000000000000007, .context = 3};
static const tw_pattern pattern = {.tag = 0x8000000000000000, .context = 3, .ignore = 0xff};

static void blocking_calls(void) {
  char text[8] = "-------";
  tw_status status;
  OK(tw_send(queue, next, label, tw_data("abcdef", 6)));
  OK(tw_probe(queue, TW_ANY_SOURCE, pattern, TW_FOREVER, &status));
  CHECK(status.source == previous && status.tag == label.tag && status.length == 6);
  bool found = false;
  OK(tw_iprobe(queue, previous, pattern, &found, NULL));
  CHECK(found);
  CHECK(tw_recv(queue, previous, pattern, tw_room(text, 4), &status) == TW_ERR_TRUNCATED);
  CHECK(status.length == 4 && status.sent_length == 6 && strcmp(text, "abcd---") == 0);

  tw_request* request;
  OK(tw_irecv(queue, previous, pattern, tw_room(text, 1), &request));
  OK(tw_ssend(queue, next, label, tw_data("z", 1)));
  for (bool done = false; !done;) OK(tw_test(queue, &request, &done, NULL));
  CHECK(request == NULL && text[0] == 'z');
}

enum { big = 300001 };

static void pack_counting(void* user, size_t offset, void* out, size_t bytes) {
  for (size_t i = 0; i < bytes; ++i) ((unsigned char*)out)[i] = (offset + i) % *(size_t*)user;
}

static void unpack_into(void* user, size_t offset, const void* in, size_t bytes) {
  memcpy((char*)user + offset, in, bytes);
}

static void pieces_and_packers(void) {
  static unsigned char first[big];
  unsigned char* second = tw_alloc(big);
  CHECK(second != NULL);
  size_t period = 251;
  tw_packer* counting;
  tw_packer* storing;
  OK(tw_packer_create(pack_counting, NULL, &period, &counting));
  OK(tw_packer_create(NULL, unpack_into, second, &storing));
  const struct iovec swapped[] = {{first + big - 5, 5}, {first, big - 5}};

  tw_request* requests[3] = {NULL};
  tw_status statuses[3];
  OK(tw_isend(queue, next, label, tw_packed(counting, big), &requests[0]));
  OK(tw_irecv(queue, previous, pattern, tw_pieces(swapped, 2), &requests[2]));
  OK(tw_wait_all(queue, requests, 3, TW_FOREVER, statuses));
  CHECK(requests[0] == NULL && requests[2] == NULL && statuses[2].length == big && first[0] == 5);

  OK(tw_issend(queue, next, label, tw_pieces(swapped, 2), &requests[0]));
  OK(tw_recv(queue, previous, pattern, tw_packed(storing, big), NULL));
  OK(tw_wait(queue, &requests[0], TW_FOREVER, NULL));
  for (size_t i = 0; i < big; ++i) CHECK(second[i] == i % period);

  REFUSED(tw_send(queue, next, label, tw_packed(storing, 1)), "pack function");
  REFUSED(tw_recv(queue, next, pattern, tw_packed(counting, 1), NULL), "unpack function");
  tw_packer_destroy(counting);
  tw_packer_destroy(storing);
  tw_free(second);
}

static void matched_probes(void) {
  for (bool sent = false; !sent; tw_progress(queue, NULL)) {
    OK(tw_try_send(queue, next, label, "a", 1, &sent));
  }
  tw_request* request;
  OK(tw_isend(queue, next, label, tw_data("b", 1), &request));
  tw_request_free(request);

  tw_message* first;
  tw_message* second = NULL;
  char letters[2];
  OK(tw_mprobe(queue, previous, pattern, TW_FOREVER, &first, NULL));
  while (second == NULL) OK(tw_improbe(queue, previous, pattern, &second, NULL));
  OK(tw_imrecv(queue, &second, tw_room(&letters[1], 1), &request));
  OK(tw_mrecv(queue, &first, tw_room(&letters[0], 1), NULL));
  OK(tw_wait(queue, &request, TW_FOREVER, NULL));
  CHECK(first == NULL && second == NULL && memcmp(letters, "ab", 2) == 0);
  REFUSED(tw_mrecv(queue, &first, tw_room(letters, 1), NULL), "message handle");
}

static void timeouts_and_cancels(void) {
  const tw_pattern never = {.context = 99, .ignore = TW_IGNORE_ALL};
  tw_request* requests[2] = {NULL};
  tw_message* message;
  size_t index;
  OK(tw_irecv(queue, TW_ANY_SOURCE, never, tw_room(NULL, 0), &requests[1]));
  CHECK(tw_wait(queue, &requests[1], 1000, NULL) == TW_ERR_TIMED_OUT);
  CHECK(tw_wait_all(queue, requests, 2, 1000, NULL) == TW_ERR_TIMED_OUT);
  CHECK(tw_wait_any(queue, requests, 2, 0, &index, NULL) == TW_ERR_TIMED_OUT && index == 2);
  CHECK(tw_mprobe(queue, TW_ANY_SOURCE, never, 0, &message, NULL) == TW_ERR_TIMED_OUT && !message);
  CHECK(!tw_request_done(requests[1]));
  OK(tw_cancel(queue, requests[1]));
  CHECK(tw_wait_any(queue, requests, 2, TW_FOREVER, &index, NULL) == TW_ERR_CANCELLED);
  CHECK(index == 1 && requests[1] == NULL);
}

static void note_source(void* user, const tw_status* status) { *(tw_rank*)user = status->source; }
static bool is_noted(void* user) { return *(tw_rank*)user >= 0; }

static void callbacks(void) {
  tw_rank source = -1;
  tw_request* request;
  CHECK(tw_wait_until(queue, is_noted, &source, 0) == TW_ERR_TIMED_OUT);
  OK(tw_irecv(queue, previous, pattern, tw_room(NULL, 0), &request));
  OK(tw_on_completion(queue, &request, note_source, &source));
  OK(tw_send(queue, next, label, tw_data(NULL, 0)));
  OK(tw_wait_until(queue, is_noted, &source, TW_FOREVER));
  CHECK(request == NULL && source == previous);
}

static void queues_of_ones_own(void) {
  tw_queue* server;
  tw_queue* client;
  OK(tw_queue_create(0, &server));
  OK(tw_queue_create(TW_THREAD_SAFE, &client));
  char address[1024];
  size_t length;
  tw_rank peer;
  CHECK(tw_address(server, NULL, 0, &length) == TW_ERR_TRUNCATED && length > 0);
  OK(tw_address(server, address, sizeof address, &length));
  REFUSED(tw_connect(client, address, 3, &peer), "address");
  OK(tw_connect(client, address, length, &peer));
  CHECK(peer == 1 && tw_queue_rank(client) == 0 && tw_queue_size(client) == 2);

  tw_request* send;
  tw_request* receive;
  OK(tw_issend(client, peer, label, tw_data(NULL, 0), &send));
  OK(tw_irecv(server, TW_ANY_SOURCE, pattern, tw_room(NULL, 0), &receive));
  while (!tw_request_done(send) || !tw_request_done(receive)) {
    OK(tw_progress(server, NULL));
    OK(tw_progress(client, NULL));
  }
  OK(tw_wait(client, &send, 0, NULL));
  OK(tw_wait(server, &receive, 0, NULL));
  OK(tw_queue_close(client, TW_FOREVER));
  CHECK(tw_send(client, peer, label, tw_data(NULL, 0)) == TW_ERR_CLOSED);
  OK(tw_queue_destroy(client));
  OK(tw_queue_destroy(server));
}

static void counters(void) {
  tw_counter all[128];
  size_t count;
  OK(tw_counters(queue, all, 128, &count));
  size_t i = 0;
  while (i < count && strcmp(all[i].name, "rendezvous_sends") != 0) ++i;
  CHECK(i < count && all[i].value > 0);
}

static void bad_arguments(void) {
  tw_request* request = NULL;
  tw_queue* other;
  tw_status status;
  REFUSED(tw_send(NULL, next, label, tw_data("", 1)), "tw_send: queue is null");
  REFUSED(tw_send(queue, next, label, tw_data(NULL, 1)), "buffer");
  REFUSED(tw_send(queue, next, label, tw_pieces(NULL, 1)), "iovec");
  REFUSED(tw_send(queue, next, label, tw_packed(NULL, 1)), "packer");
  REFUSED(tw_isend(queue, next, label, tw_data("", 1), NULL), "handle");
  REFUSED(tw_wait(queue, &request, 0, NULL), "request handle");
  REFUSED(tw_wait_all(queue, NULL, 1, 0, NULL), "requests");
  REFUSED(tw_on_completion(queue, &request, NULL, NULL), "callback");
  REFUSED(tw_queue_create(64, &other), "options 64");
  REFUSED(tw_queue_destroy(queue), "tw_job_leave");
  REFUSED(tw_job_leave(NULL), "job");
  CHECK(tw_recv(queue, 4321, pattern, tw_room(NULL, 0), &status) == TW_ERR_BAD_RANK);
  CHECK(strstr(tw_explain(queue, &status), "4321") && strstr(tw_describe(status.error), "rank"));
}

static void remote_memory(void) {
  int64_t words[4] = {0, 10, 20, 30};
  tw_region* region;
  tw_remote* remote;
  char own[256];
  char key[256];
  size_t length = 0;
  OK(tw_region_register(queue, words, sizeof words, 0, &region));
  CHECK(tw_region_key(region, NULL, 0, &length) == TW_ERR_TRUNCATED && length <= sizeof key);
  OK(tw_region_key(region, own, sizeof own, &length));
  OK(tw_send(queue, previous, (tw_label){.context = 77}, tw_data(own, length)));
  OK(tw_recv(queue, next, (tw_pattern){.context = 77}, tw_room(key, length), NULL));
  REFUSED(tw_remote_open(queue, key, length - 1, &remote), "malformed");
  OK(tw_remote_open(queue, key, length, &remote));
  CHECK(tw_remote_owner(remote) == next && tw_remote_size(remote) == sizeof words);
  CHECK(tw_remote_mapped(remote) == (next == tw_queue_rank(queue) ? words : NULL));

  const int64_t five = 5;
  const int64_t thirty = 30;
  int64_t got[3] = {0};
  tw_request* request;
  OK(tw_put(remote, 0, &five, 8));
  OK(tw_get(remote, 8, &got[0], 8));
  OK(tw_flush_local(remote, NULL));
  OK(tw_accumulate(remote, 16, TW_SUM, TW_INT64, &five, 1, &got[1]));
  OK(tw_iflush_local(remote, &request));
  OK(tw_wait(queue, &request, TW_FOREVER, NULL));
  OK(tw_compare_swap(remote, 24, &thirty, &five, 8, &got[2]));
  OK(tw_iflush(remote, &request));
  OK(tw_wait(queue, &request, TW_FOREVER, NULL));
  CHECK(got[0] == 10 && got[1] == 20 && got[2] == 30);
  CHECK(tw_put(remote, 25, &five, 8) == TW_ERR_OUT_OF_RANGE);
  CHECK(strstr(tw_last_error(), "8 bytes at offset 25"));
  REFUSED(tw_accumulate(remote, 0, (tw_atomic_op)256, TW_INT64, &five, 1, NULL), "operation");
  REFUSED(tw_flush(NULL, NULL), "remote");
  OK(tw_flush(remote, NULL));
  tw_remote_close(remote);
  OK(tw_send(queue, next, label, tw_data(NULL, 0)));
  OK(tw_recv(queue, previous, pattern, tw_room(NULL, 0), NULL));
  CHECK(words[0] == 5 && words[1] == 10 && words[2] == 25 && words[3] == 5);
  REFUSED(tw_region_attach(region, words, 8), "dynamic");
  tw_region_deregister(region);

  OK(tw_region_create_dynamic(queue, &region));
  OK(tw_region_attach(region, words, 8));
  OK(tw_region_detach(region, words));
  REFUSED(tw_region_detach(region, words), "starts there");
  tw_region_deregister(region);
}

int main(int argc, char** argv) {
  tw_job* job;
  const tw_error error = tw_job_join(0, &job);
  if (error != TW_OK) {
    fprintf(stderr, "%s\n", tw_last_error());
    return (int)error;
  }
  if (argc > 1) {
    OK(tw_job_abort(job, 42, argv[1]));
    _Exit(42);
  }
  queue = tw_job_queue(job);
  CHECK(tw_job_queue_count(job) == 1 && tw_job_queue_at(job, 0) == queue);
  CHECK(tw_job_queue_at(job, 1) == NULL && tw_job_queue_at(job, -1) == NULL);
  const tw_rank rank = tw_job_rank(job);
  const tw_rank size = tw_job_size(job);
  next = (rank + 1) % size;
  previous = (rank + size - 1) % size;

  blocking_calls();
  pieces_and_packers();
  matched_probes();
  timeouts_and_cancels();
  callbacks();
  queues_of_ones_own();
  remote_memory();
  counters();
  bad_arguments();
  OK(tw_job_leave(job));
  printf("rank %d passed\n", rank);
  return 0;
}
