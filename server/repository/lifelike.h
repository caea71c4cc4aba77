/* Made-up inputs with variety, for comparing two forms of a model: noise for floats, and scattered tokens
 * with a full mask for texts. They are the same each time. */
#ifndef SERVER_REPOSITORY_LIFELIKE_H
#define SERVER_REPOSITORY_LIFELIKE_H

#include "server/base/values.h"

/* Each index is another guess at sizes and vocabulary. The caller frees `inputs`, also after a failure. */
enum { LIFELIKE_COUNT = 5 };
Status lifelike_inputs(size_t index, const onnxd_signature *signature, onnxd_budget *budget, Values *inputs);

#endif
