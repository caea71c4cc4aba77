/* Holds a model against the test_data_set_* folders that came with it. */
#ifndef SERVER_REPOSITORY_SELF_TEST_H
#define SERVER_REPOSITORY_SELF_TEST_H

#include "server/base/values.h"

#include <stdatomic.h>

typedef struct {
    onnxd_model *model;
    onnxd_budget *budget;
    int64_t timeout;         /* nanoseconds for each set, or 0 */
    double tolerance;        /* as a share of an output's largest value; 0 for the default */
    const atomic_bool *stop; /* cancels the test once it is set */
} SelfTest;

Status self_test(const SelfTest *test, const char *folder, size_t *set_count);
/* One run of the test's model, within its budget and time. */
Status self_test_run(const SelfTest *test, const Values *inputs, Values *outputs);

#endif
