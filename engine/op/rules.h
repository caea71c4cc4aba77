/* What an operator's row says of it beyond how it runs. The analyses, the layout pass and the raising of
 * opsets read these rules and keep no lists of operators. A row with no rules proves nothing, is not batched,
 * runs channels-first, and means the same in all its versions.
 *
 * A rule may assume that the node succeeds, but must be safe on any attribute and any shape. */
#ifndef ENGINE_OP_RULES_H
#define ENGINE_OP_RULES_H

#include "engine/op/analysis/flow.h"
#include "engine/op/channels_last.h"
#include "engine/op/raising.h"

typedef struct OpRules {
    /* How sizes flow through it (analysis/rules.h). */
    ShapeRule *sizes;
    bool takes_any_rank; /* `sizes` is called even when the rank of input 0 is unknown */
    /* How the rows of a batch do (analysis/flow.h). NULL is follow_data. */
    RowRule *rows;
    uint32_t more_data; /* INPUT_BITs of the inputs that, like input 0, have a part for each row */
    /* Emits its channels-last form, if it has one for this node (channels_last.h). */
    NodeHook *channels_last;
    /* The versions that changed its meaning, in order, and then a cleared entry (raising.h). */
    const VersionChange *versions;
} OpRules;

#define VERSION_CHANGES(...) ((const VersionChange[]){__VA_ARGS__, {0}})

#endif
