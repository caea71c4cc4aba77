/* What the files of the scheduler need from each other: request.c takes a request through its stages,
 * queue.c decides what runs next, and batch.c joins and splits tensors. */
#ifndef SERVER_SCHEDULE_STAGES_H
#define SERVER_SCHEDULE_STAGES_H

#include "server/schedule/request.h"

/* Adds the time since the last stage ended to this one. */
void request_end_stage(Request *request, Stage stage, int64_t now);
void request_release_slot(Request *request);
/* False, with a failure, once it has been aborted or is past its deadline. */
bool request_is_live(Request *request);
bool request_prepare_run(Request *request);
/* Encodes the outputs unless it has failed, and calls `finished`; now, or soon on another worker. */
void request_complete(Request *request, bool may_take_long);

void queue_add(Request *request);

/* Sets `rows` and `elements`. */
void batch_measure(Request *request);
bool batch_can_join(const Request *a, const Request *b);
/* Replaces the leader's run by one over the inputs of all members. */
Status batch_merge(Request *leader);
/* Gives each member its rows of the outputs. */
Status batch_split(Request *leader);

#endif
