/* What an operator's row says of it beyond how it runs. The analyses, the layout pass and the raising of
 * opsets read these rules and keep no lists of operators. A row with no rules proves nothing, is not batched,
 * runs channels-first, and means the same in all its versions.
 *
 * A rule may assume that the node succeeds, but must be safe on any attribute and any shape. */
#ifndef ENGINE_OP_ANALYSIS_RULES_H
#define ENGINE_OP_ANALYSIS_RULES_H

#include "engine/op/analysis/channels_last.h"
#include "engine/op/analysis/flow.h"
#include "engine/op/raising.h"

typedef struct OpRules {
    /* How sizes flow through it (inference.h). */
    ShapeRule *sizes;
    bool takes_any_rank;   /* `sizes` is called even when the rank of input 0 is unknown */
    ElementRule *elements; /* for an operator that exporters use on shapes */
    bool copies_elements;  /* each element of its result is one of its data's */
    /* How the rows of a batch do (flow.h). NULL is follow_data. Only a result that is no tensor can do
     * without `sizes`. */
    RowRule *rows;
    uint32_t more_data; /* INPUT_BITs of the inputs that, like input 0, have a part for each row */
    Size (*bound)(const Following *following); /* Flow.bound of its result, when all its inputs are shared */
    /* The INPUT_BITs of the inputs whose rows, along the last axis, give the result's row in the same place
     * and no other, when only the first may differ from the result in width. 0 if this node is not so. Such a
     * node serves many texts at once (exec/lockstep.h). */
    uint32_t (*row_inputs)(const Node *node);
    /* Emits its channels-last form, if it has one for this node (channels_last.h). */
    NodeHook *channels_last;
    /* The versions that changed its meaning, in order, and then a cleared entry (op/raising.h). */
    const VersionChange *versions;
} OpRules;

/* For a row's `rules`. */
#define RULES(...) (&(const OpRules){__VA_ARGS__})
#define VERSION_CHANGES(...) ((const VersionChange[]){__VA_ARGS__, {0}})

/* The common cases; inference.h says what each promises. */
#define ELEMENTWISE_RULES RULES(infer_elementwise)
#define ANY_LAYOUT_RULES RULES(infer_elementwise, .channels_last = move_elementwise)
#define SAMPLE_RULES RULES(infer_on_samples)
#define BROADCAST_RULES RULES(infer_broadcast, .rows = follow_broadcast)

/* Those that the analyses may trust for this node, or NULL. */
const OpRules *rule_of(const Node *node);

#endif
