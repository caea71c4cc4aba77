/* One prediction on its way through the daemon, whatever transport brought it:
 *
 *     request_admit -> request_append... -> request_begin -> [request_submit ... finished] -> request_close
 *
 * The transport owns the request, except from request_submit until `finished` is called. Meanwhile it may
 * only call request_abort. */
#ifndef SERVER_SCHEDULE_REQUEST_H
#define SERVER_SCHEDULE_REQUEST_H

#include "server/service.h"

typedef struct Request {
    /* The transport's to fill in, on a zeroed request. */
    Service *service;
    const Codec *codec;
    void (*finished)(struct Request *request); /* from any thread */
    Target target;
    bool compressed;
    bool slow_to_decode; /* although the body is small */
    int64_t deadline;    /* may be left 0; request_begin brings it within --timeout-ms */

    /* The outcome: a failure, or call.reply. */
    Call call;
    Failure failure;

    /* The scheduler's. */
    bool holds_slot; /* it counts in its queue's `waiting` */
    bool alone;      /* it must not be merged */
    int64_t rows;    /* of every input, if it can be merged */
    size_t elements; /* in its inputs */
    onnxd_run *run;  /* in the leader of a batch: the batch's */
    onnxd_task task;
    int64_t begun, stage_begun, stage_times[STAGE_COUNT];
    _Atomic onnxd_code aborted;

    /* Under the queue's lock. */
    bool queued;
    struct Request *next;   /* in the queue, and then in its batch */
    struct Request *leader; /* while it runs: the first of its batch */
    size_t interested;      /* in a leader: the members that have not been aborted */
} Request;

enum { UNKNOWN_SIZE = -1 };

/* When the headers have come and the target is resolved: reserves a place in the queue and room for the body.
 */
bool request_admit(Request *request, int64_t body_size);
/* Only the room, for a transport that learns the target from the body, and admits it after that. */
bool request_expect_body(Request *request, size_t size);
bool request_append(Request *request, const void *data, size_t size);
/* When the body is complete and the target has its instance. Does on this thread what is too small to hand
 * over, and returns true if that was everything. Otherwise call request_submit. */
bool request_begin(Request *request);
void request_submit(Request *request);
/* Ends a submitted request soon, for ONNXD_CANCELLED or ONNXD_DEADLINE. It may call `finished` itself. */
void request_abort(Request *request, onnxd_code reason);
/* Gives up the queue slot and the body of a request that has failed while its body is still arriving. */
void request_drop_body(Request *request);
/* Counts it in the metrics and frees all that it holds. Take the reply out first. */
void request_close(Request *request);

#endif
