/* Passes a greeting round a ring of ranks, with the native C API.
 *
 *   cc ring.c $(pkg-config --cflags --libs tagwire) -o ring
 *   tagwire-run -n 4 ./ring
 */
#include <stdio.h>
#include <stdlib.h>
#include <tagwire/tagwire.h>

static void check(tw_error error) {
  if (error == TW_OK) return;
  fprintf(stderr, "ring: %s\n", tw_last_error());
  exit(1);
}

int main(void) {
  tw_job* job = NULL;
  check(tw_job_join(0, &job));
  tw_queue* queue = tw_job_queue(job);
  const tw_rank rank = tw_job_rank(job);

  char greeting[32];
  const int length = snprintf(greeting, sizeof greeting, "hello from %d", rank);
  tw_request* sending = NULL;
  check(tw_isend(queue, (rank + 1) % tw_job_size(job), (tw_label){.tag = 1},
                 tw_data(greeting, length), &sending));
  char text[32] = "";
  check(
      tw_recv(queue, TW_ANY_SOURCE, (tw_pattern){.tag = 1}, tw_room(text, sizeof text - 1), NULL));
  check(tw_wait(queue, &sending, TW_FOREVER, NULL));
  printf("rank %d got \"%s\"\n", rank, text);
  check(tw_job_leave(job));
  return 0;
}
