/* The task of any model: its inputs in, its outputs out. */
#ifndef SERVER_TASKS_TENSORS_TENSORS_H
#define SERVER_TASKS_TENSORS_TENSORS_H

#include "server/base/values.h"
#include "server/serving/job.h"

/* Its work. A task that only adds steps before and after one run begins its own work with this, and borrows
 * the functions of tensors_task. */
typedef struct {
    Values inputs; /* in the order of job->signature */
    bool *wanted;  /* per output, or NULL for all */
    Values outputs;

    onnxd_run *run;  /* made early, which checks the inputs */
    size_t elements; /* in the inputs, if the job can share a run */
} Tensors;

extern const Task tensors_task;

static inline Tensors *tensors_of(const Job *job) {
    return job->work;
}

/* ---- For protocols ---- */

/* Chooses this task, with no inputs yet. */
Status tensors_begin(Job *job);
/* Its error lists the inputs that exist. */
Status tensors_find_input(const Job *job, String name, size_t *index);
Status tensors_want_output(Job *job, String name);
Status tensors_check_rank(const Job *job, size_t rank);
/* Names the first required input that has no value. */
Status tensors_check_complete(const Job *job);
/* An error that ends with the names, types and shapes of the model's inputs. */
__attribute__((format(printf, 2, 3))) Status tensors_input_error(const Job *job, const char *format, ...);
/* For protocols that carry only tensors: a map becomes its values, a sequence of maps [N, keys], and an
 * absent optional is dropped. */
Status tensors_flatten_outputs(Job *job);

/* Checks what a protocol has decoded, and fits its shapes to the model's. */
Status tensors_fit_inputs(Job *job);

#endif
