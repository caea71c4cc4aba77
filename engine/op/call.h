/* Calling one node's `shape` and `run` hooks: for planning, running and constant folding alike. */
#ifndef ENGINE_OP_CALL_H
#define ENGINE_OP_CALL_H

#include "engine/op/running.h"
#include "engine/runtime/pool.h"

/* What the nodes of one run share, in subgraphs too. */
typedef struct Context {
    Pool *pool; /* NULL to stay on the calling thread */
    GemmRoute route;
    onnxd_budget *budget;
    int64_t deadline;
    atomic_bool cancelled;
    void (*profile)(void *user, const onnxd_profile_event *event);
    void *profile_user;
    atomic_bool branched; /* other workers have taken branches, and may come free at any time */
    bool ignores_load;    /* work is cut as for an idle pool, since the cut can change the order of OpenBLAS's
                             sums */
} Context;

/* A tensor of which only the type and shape are known: its `data` is NULL. */
typedef struct {
    Value tensor;
    bool is_view;
    size_t first; /* of a view: its first element in input 0 */
} Outline;

/* What a node's `shape` hook worked out. */
typedef struct {
    Outline **outputs; /* NULL entries for those left out */
    const void *state;
    double flops;
} Shaped;

/* One node being worked on. Its inputs are borrowed. */
typedef struct {
    OpCall op;
    Value **captures;
    uint32_t last_reads; /* INPUT_BITs of the inputs that nothing will read after this node */
    Arena transient;
    Value *few_inputs[SCHEMA_MAX_PARAMS], *few_outputs[SCHEMA_MAX_PARAMS];
} NodeCall;

/* Gathers the node's inputs from `values`, by slot. Follow it with call_end, also when it fails. */
Status call_begin(NodeCall *call, Context *context, const Node *node, Value *const *values);
/* A call of no node, for work that uses scratch and the pool as an operator does. End it with OK. */
void call_begin_alone(NodeCall *call, Context *context);
/* Calls `shape`, with its results in `arena`. */
Status call_shape(NodeCall *call, Arena *arena, Shaped *shaped);
/* Computes the outputs, shaping first if `shaped` is NULL. On success the caller owns those in op.out. */
Status call_run(NodeCall *call, const Shaped *shaped);
/* Returns `status` with the node's name and input shapes added. */
Status call_end(NodeCall *call, Status status);

Status outline_new(Arena *arena, DType dtype, const Shape *shape, Outline **outline);
/* Fails once the run is cancelled or late. */
Status context_check(const Context *context, int64_t now);

/* Runs a node whose inputs are all constants. On success the caller owns `outputs`. */
Status evaluate_constant_node(Context *context, const Node *node, Value **outputs);

#endif
