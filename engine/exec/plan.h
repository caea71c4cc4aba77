/* A plan: what is known about running a graph once its input shapes are. Immutable, and shared by runs. */
#ifndef ENGINE_EXEC_PLAN_H
#define ENGINE_EXEC_PLAN_H

#include "engine/op/call.h"

/* A node that is left to run. */
typedef struct {
    const Node *node;
    const Shaped *shaped; /* NULL if it is shaped on arrival */
    uint32_t *followers;  /* the steps that wait for it, once for each input that they read from it */
    uint32_t follower_count;
    bool heavy;              /* worth another core's while */
    uint16_t usable_workers; /* how many its own tiles can keep busy, as far as is known */
} PlanStep;

typedef struct Plan {
    atomic_size_t references;
    Arena arena;
    size_t bytes; /* of the arena and the folded values */
    const Graph *graph;
    Outline **input_shapes; /* NULL entries for inputs that are not tensors */
    bool *wanted;
    uint64_t hash;
    PlanStep *steps; /* in topological order */
    size_t step_count;
    uint32_t *waits;  /* by step: how many of its inputs come from other steps */
    Value **values;   /* by slot: constants and folded values; NULL for what a run computes */
    uint32_t *reads;  /* by slot: how many reads a run's own value must outlive; 0 for the plan's */
    bool predictable; /* its time depends on shapes alone */
    _Atomic int64_t nanoseconds; /* the one thing that changes: what recent runs took, or 0 */
} Plan;

/* Gives input 0, an output of the graph, if that is wanted anyway, and otherwise input 1, which is cheaper
 * and serves its reader as well. A plan leaves out the one that is not used. */
extern const OpImpl output_or_else_impl;

/* What selects a plan. `wanted` may be NULL for all outputs. */
typedef struct {
    const Graph *graph;
    Value *const *inputs;
    const bool *wanted;
} PlanKey;

/* Numbers the slots of the graph and its subgraphs, and gives each a plan cache. Nothing may change after. */
Status graph_freeze(Graph *graph);

/* From the graph's cache, or NULL. The caller releases it. */
Plan *plan_find(PlanKey key);
/* From the cache, or else made and put there. */
Status plan_get(Context *context, PlanKey key, Plan **result);
void plan_release(Plan *plan);

/* For the cache: fills a new plan whose graph, input shapes and wanted outputs are set. */
Status plan_build(Context *context, Plan *plan);

#endif
