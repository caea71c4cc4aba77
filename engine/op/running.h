/* What an operator calls while a run is planned and made. */
#ifndef ENGINE_OP_RUNNING_H
#define ENGINE_OP_RUNNING_H

#include "engine/op/row.h"
#include "engine/runtime/tile.h"
#include "kernels/gemm/route.h"

struct OpCall {
    const Node *node;
    const void *attrs, *params, *family; /* the node's and its row's */
    /* NULL for one left out. Both arrays can be indexed up to SCHEMA_MAX_PARAMS whatever the counts. */
    Value **in, **out;
    size_t input_count, output_count; /* without captures */
    const void *state;                /* what `shape` left for `run` (OP_STATE) */
    double flops;                     /* `shape` may set it, for profiles and scheduling */
    GemmRoute route;
    onnxd_budget *budget;
    struct Context *context; /* the executor's */
    Arena *arena;            /* likewise */
};

/* From `shape`. Refuses negative and oversized shapes. Does nothing for an output that is left out. */
Status op_set_shape(OpCall *call, size_t position, const Shape *shape);
/* As op_set_shape, for an output that is the elements of input 0 from number `first` on. It is not copied,
 * `run` must not write it, and `run` is skipped if every output is such a view. */
Status op_set_view(OpCall *call, size_t position, size_t first, const Shape *shape);
/* A `shape` hook: output 0 is shaped like input 0. */
Status op_same_shape(OpCall *call);

/* From `shape`: allocates call->state, cleared, and points `pointer` at it. It must not point into the
 * inputs, and `run` must not change it: many runs share it. OP_PLAN_ARRAY makes more that it may point to. */
#define OP_STATE(call, pointer) op_state(call, sizeof(*(pointer)), (void *)&(pointer))
#define OP_PLAN_ARRAY(call, pointer, count) ARENA_NEW((call)->arena, pointer, count)
Status op_state(OpCall *call, size_t size, void *result);

/* From `run` without `shape`: allocates call->out[position] with its edge's element type. It stays NULL for
 * an output that is left out. */
Status op_output(OpCall *call, size_t position, const Shape *shape);
/* From `run`: makes `value` the output, in place of any allocated one, taking over the caller's reference. */
void op_set_output(OpCall *call, size_t position, Value *value);

/* From `run`: whether an `in_place` input is a sequence that nothing else will read. */
bool op_owns_sequence(const OpCall *call, size_t position);

/* Uncleared memory aligned to 64 bytes, until the hook returns. The product is overflow-checked.
 * A string output may point into it: outputs are sealed first. */
#define OP_SCRATCH(call, pointer, count) op_scratch(call, count, sizeof(*(pointer)), (void *)&(pointer))
Status op_scratch(OpCall *call, size_t count, size_t size, void *result);
/* A tensor that lives until the hook returns, unless it is retained. */
Status op_temporary(OpCall *call, DType dtype, const Shape *shape, Value **tensor);

/* Fails once the run is cancelled or past its deadline, and lets other models have their turn. A loop that
 * can take longer than a millisecond outside op_parallel calls it about that often. Not from a tile. */
Status op_checkpoint(OpCall *call);

/* Calls `function` on ranges that together cover [0, count), on idle workers too when that pays.
 * `cycles` is a rough cost of one item. It passes checkpoints between tiles. Not from a tile. */
Status op_parallel_scratch(OpCall *call, size_t count, double cycles, size_t scratch_bytes,
                           TileFunction *function, void *argument);

static inline Status op_parallel(OpCall *call, size_t count, double cycles, TileFunction *function,
                                 void *argument) {
    return op_parallel_scratch(call, count, cycles, 0, function, argument);
}

/* How many threads could work on a parallel loop that began now: 1 when the pool is busy. */
int op_threads(const OpCall *call);

/* Runs the node's subgraph number `index` on its declared inputs; the captures are added here. It takes
 * over the references in `inputs`, also when it fails, so that a loop's state can be updated in place.
 * On success the caller owns a reference to each of `outputs`. */
Status op_call_subgraph(OpCall *call, size_t index, Value **inputs, Value **outputs);

#endif
