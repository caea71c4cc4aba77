#ifndef SERVER_REPOSITORY_SAMPLE_H
#define SERVER_REPOSITORY_SAMPLE_H

#include "server/base/values.h"

/* Made-up values for the required inputs, with every free size 1: for warming up, for `bench`, and for
 * showing a request. The caller frees `inputs`, also after a failure. */
Status sample_inputs(const onnxd_signature *signature, onnxd_budget *budget, Values *inputs);
/* As sample_inputs, but tries other free sizes until the model runs on them. If it never does, the error
 * is that of the first try. `how` gives the budget and the deadline. */
Status sample_that_runs(onnxd_model *model, const onnxd_run_options *how, Values *inputs);

/* The made-up inputs that sample_that_runs tries, by their index. */
enum { SAMPLE_COUNT = 6 };
Status sample_at(size_t index, const onnxd_signature *signature, onnxd_budget *budget, Values *inputs);

#endif
