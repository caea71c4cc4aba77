/* One request on its way through the daemon, whether HTTP, gRPC or a command brought it:
 *
 *     job_new -> job_admit -> job_append... -> job_start -> read its sink -> job_release
 *
 * Until job_start it is its maker's. From then on it belongs to whichever thread has its stage, and the maker
 * may only read its sink, its id and its deadline, abort it and release it. Once the sink has ended, the
 * failure may be read too. job.c has its life, intake.c the body, admission.c its place in a queue, stages.c
 * the way from stage to stage, and queue.c the runs. */
#ifndef SERVER_SERVING_JOB_H
#define SERVER_SERVING_JOB_H

#include "engine/json/scanner.h"
#include "engine/runtime/arena.h"
#include "server/base/compression.h"
#include "server/base/header_list.h"
#include "server/base/words.h"
#include "server/serving/service.h"
#include "server/serving/sink.h"
#include "server/serving/task.h"

#include <limits.h>

typedef enum {
    JOB_RECEIVING,
    JOB_READING,  /* inflating, parsing, and finding the model */
    JOB_AWAITING, /* the repository */
    JOB_DECODING, /* or, where no model runs, answering */
    JOB_PREPARING,
    JOB_STEPPING, /* in the queue, in a run, or waiting for room in the sink */
    JOB_ENCODING,
    JOB_ENDED,
} JobStage;

enum { UNKNOWN_SIZE = -1, LONGEST_ID = 128 };

#define ROUTING_KEY_HEADER "X-Routing-Key"
#define TRACE_HEADER "traceparent"

typedef struct Job {
    Service *service;
    const Limits *limits;
    atomic_size_t references;
    JobStage stage;

    /* The request, from its maker. */
    const Route *route; /* NULL if there is none, and then the job has failed */
    Buffer headers;     /* with ":method" and ":path" for the log */
    bool over_grpc, compressed;
    _Atomic int64_t deadline; /* the client's own, or 0; job_start brings it within --timeout-ms */
    Buffer body;              /* terminated, once started; decoding may overwrite it */

    /* What serves it. */
    ModelSpec spec;
    Target target;
    const onnxd_signature *signature; /* of the target's model */
    onnxd_budget *budget;
    Arena arena;      /* lasts until the job is released */
    Arena body_arena; /* is freed with the body */

    /* The protocol's. */
    const Protocol *protocol; /* the route's; `decode` may pass the job on to another */
    void *message;            /* in body_arena */
    void *notes;              /* of how to answer */
    bool is_bulky;            /* too slow to decode on an I/O thread; `choose` may set it for a small body */
    bool streams;             /* each step gets an event, which leaves at once */
    bool is_provisional; /* the answer changes with the daemon's readiness, and a gRPC client is told again */

    /* The task's. */
    const Task *task;
    void *work;
    int64_t rows;       /* for the statistics */
    bool has_more;      /* steps to take */
    bool prepares_more; /* before the next of them */
    bool alone;         /* it must not share a run */

    /* The outcome. The reply passes to the sink in pieces as it is written. */
    Failure failure;
    Buffer reply;
    Deflater *deflater; /* or NULL */
    Sink sink;
    Digits answering_version; /* part of the sink's head; empty if none was chosen */

    /* For shadow.h. */
    bool is_shadow;
    bool is_predicting; /* it counts in service->predicting */
    struct ShadowMaterial *shadowing;

    /* The scheduler's. */
    onnxd_budget *payer;
    bool holds_slot; /* it counts in its queue's `waiting` */
    onnxd_task turn;
    Waiter waiter;
    size_t declared_size; /* of the body, or 0 */
    int64_t arrived, client_deadline, begun, first_step, stage_begun, stage_times[STAGE_COUNT];
    _Atomic onnxd_code aborted;
    Version *_Atomic queued_at; /* retained, from when it first waits for a run */
    Batch led;                  /* the batch that it is the first of */

    /* Under the queue's lock. */
    bool queued;
    struct Job *next; /* in the queue, and then in its batch */
    Batch *batch;     /* while it runs */

    /* A longer name is cut to one that is still too long to exist. */
    char id[LONGEST_ID + 1], model[NAME_MAX + 2], label[NAME_MAX + 2];
} Job;

/* ---- For transports and commands ---- */

/* `payer` is charged for the job itself, and may be NULL where something else bounds their number. NULL when
 * memory is short. */
Job *job_new(Service *service, onnxd_budget *payer);
/* When the route and the headers are there: checks the drain and the key, and if the model is known already,
 * that its queue has room. */
bool job_admit(Job *job, int64_t body_size);
/* Checks that a body whose size was not known to job_admit could fit. Memory is taken only as it arrives. */
bool job_expect(Job *job, size_t size);
/* A job that has failed keeps no body, and neither does one whose route reads none. */
bool job_append(Job *job, const void *data, size_t size);
/* When the body is complete, or the job has failed. It does on this thread what is too small to hand over, so
 * the sink may be ready when it returns. */
void job_start(Job *job);
/* Ends a started job soon, for ONNXD_CANCELLED or ONNXD_DEADLINE, possibly on this thread. */
void job_abort(Job *job, onnxd_code reason);
/* A job that was never started is counted and logged now. One that has not ended is aborted. */
void job_release(Job *job);

/* ---- For protocols and tasks ---- */

static inline const char *job_header(const Job *job, const char *name) {
    return header_list_find(&job->headers, name);
}

/* The API key that the client sent, or NULL. */
const char *job_key(const Job *job);
/* Copies the texts. The label may be NULL. */
void job_name_model(Job *job, String name, int64_t version, const char *label);
Status job_choose_task(Job *job, const Task *task);
/* As `succeeds`, but a job that is late or aborted fails for that, whatever error it caused. */
bool job_succeeds(Job *job, Status error);
/* For long work on the pool: gives way to other models, and stops at the deadline or an abort. */
Checkpoint job_checkpoint(Job *job);
/* A scanner of JSON within the job's limits, which passes that checkpoint. */
Scanner job_scanner(Job *job, Buffer *text);
/* Gives a job of many steps another --timeout-ms, within its client's deadline. */
void job_renew_deadline(Job *job);
/* The latest of its jobs', or 0 for none. */
int64_t batch_deadline(const Batch *batch);
/* For a run that several jobs share: its own budget, which the caller releases, and that deadline. */
Status batch_run_options(const Batch *batch, onnxd_run_options *options);

static inline void reply_header(Job *job, const char *name, const char *value) {
    header_list_add(&job->sink.headers, name, value);
}

/* How much has been written, before any compression. */
size_t reply_size(const Job *job);
/* Before writing: refuses at once a reply of about this size that will not fit. */
void reply_expect(Job *job, size_t size);
/* Before writing: compresses the reply if the client accepts that and it turns out long enough. A stream is
 * left plain, since its events must not wait in the compressor. */
void reply_may_compress(Job *job);
/* {"error": message, without the closing brace. */
void reply_begin_error(Job *job);

#endif
