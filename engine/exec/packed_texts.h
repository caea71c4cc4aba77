/* The one node of a packed variant (engine/compile/packed_rows.h). It cuts its inputs into texts, runs its
 * subgraph on them in lockstep, and lays their outputs end to end. */
#ifndef ENGINE_EXEC_PACKED_TEXTS_H
#define ENGINE_EXEC_PACKED_TEXTS_H

#include "engine/op/running.h"

typedef struct {
    const onnxd_port *port; /* of the variant */
    size_t source;          /* among the subgraph's outputs */
    bool is_per_token;
} PackedOutput;

/* The node's inputs are those of the subgraph less the mask, and then the offsets. */
typedef struct {
    size_t mask; /* among the subgraph's inputs, or SIZE_MAX */
    const bool *wanted;
    const PackedOutput *outputs;
} PackedTexts;

extern const OpImpl packed_texts_impl;

/* A tensor that holds 0 or 1 throughout. */
Status uniform_tensor(onnxd_budget *budget, DType dtype, const Shape *shape, bool is_one, Value **tensor);

#endif
