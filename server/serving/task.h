/* What a request means to a model. A task knows no wire format, and the queue knows it only by this
 * interface.
 *
 *     protocol.decode -> prepare -> queue -> join -> begin_step -> the run -> end_step -> protocol.event
 *                                      ^------------------ while job->has_more ----------------'
 *
 * Only one thread at a time is in a job's work. What `open` made is shared by all of them. */
#ifndef SERVER_SERVING_TASK_H
#define SERVER_SERVING_TASK_H

#include "server/repository/instance.h"

struct Job;
struct TaskResults; /* comparison.h */

/* The jobs that share one run. They have the same task and the same instance. */
typedef struct Batch {
    struct Job *first; /* the others follow by `next`; NULL when the first one asks to join */
    size_t size;

    /* For `join` to count in, and to stay within. A unit is any measure that time is proportional to. */
    size_t units, most_units; /* the second is what --batch-ms allows; 0 until a run has been timed */
    int64_t rows, most_rows;  /* the second is less after batches have run out of memory */

    onnxd_run *run; /* under the queue's lock */
} Batch;

typedef enum {
    JOIN_TAKEN,
    JOIN_TAKEN_LAST, /* and there is no room for more */
    JOIN_PASSED,     /* it waits; a later job may fit */
    JOIN_FULL,       /* it waits, and so do those behind it */
} Joining;

typedef struct Task {
    const char *name;
    /* Or NULL, for a task that any model can do. Leaves opening->state NULL if the model is not of its kind.
     */
    Status (*open)(TaskOpening *opening);

    size_t work_size; /* of job->work, which starts cleared */
    /* From what the protocol decoded to what a run needs. Long work passes job_checkpoint. It is called again
     * after a step that sets job->prepares_more. */
    Status (*prepare)(struct Job *job);
    bool keeps_body; /* and job->message; else they are freed once it has prepared */
    /* Or NULL. Does all the steps on this thread if that costs less than handing them over, and returns
     * whether it did. A task that has it is also prepared on an I/O thread when its body is small. */
    bool (*step_here)(struct Job *job, Status *error);

    /* Under the queue's lock, for waiting jobs from the oldest on. A job that it leaves waiting is asked
     * again when another arrives or a step ends. */
    Joining (*join)(Batch *batch, struct Job *job);
    /* Makes the batch's run, or leaves it NULL if this step needs none or is done already. */
    Status (*begin_step)(Batch *batch, onnxd_run **run);
    /* Gives each job its part, and sets `has_more` in those that need another step. When any of a step fails,
     * each of several jobs tries it again alone, so leave their work fit for that. */
    Status (*end_step)(Batch *batch, onnxd_run *run);
    bool steps_in_turn; /* one batch at a time, so that jobs of many steps gather in it */
    bool is_open_ended; /* its steps call job_renew_deadline, so only --drain-ms bounds it at shutdown */

    /* Or NULL, if always few: about how many numbers the next event writes. */
    size_t (*event_size)(const struct Job *job);
    /* Or NULL, and then its jobs get no shadow. It is called before the last event. The caller frees the
     * values, also after an error. */
    Status (*results)(struct Job *job, struct TaskResults *results);
    /* Frees what the work holds outside the job's arena, in whatever state the job ended. */
    void (*release)(struct Job *job);
} Task;

/* What the daemon needs of all tasks together. */
typedef struct TaskTable {
    TaskOpener *open;
    size_t (*kept_bytes)(void); /* of the requests' memory: caches that are dropped as soon as it is short */
} TaskTable;

#endif
