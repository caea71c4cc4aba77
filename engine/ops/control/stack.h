/* Stacking the tensors that a body yields, one for each iteration, into an output of the node.
 * Elements are copied at once, so that the body can reuse its memory. */
#ifndef ENGINE_OPS_CONTROL_STACK_H
#define ENGINE_OPS_CONTROL_STACK_H

#include "engine/ops/op.h"

/* From `types`: the outputs of the body from `first_result` on are stacked into the node's from
 * `first_output` on. Sets their types, and gives the item shapes to use when there is no iteration, which are
 * as declared, with 0 for an unknown size. */
Status type_stacks(Node *node, Compiler *compiler, const GraphDef *definition, size_t first_result,
                   size_t first_output, const Shape **declared_items);

/* A stack whose size is known beforehand. Set the first four members and clear the rest. */
typedef struct {
    size_t position;
    const Shape *counts; /* the new axes, which number the items in row-major order */
    int64_t axis;        /* where they go in the output */
    bool has_gaps;       /* items that are never stored read as zero */
    bool started;
    Shape item;
    int64_t outer;
} Stack;

Status stack_store(OpCall *call, Stack *stack, int64_t index, const Value *item);
/* Makes the output from `declared_item` if nothing was stored. */
Status stack_finish(OpCall *call, Stack *stack, const Shape *declared_item);

/* A stack along axis 0 that grows, in chunks that double. Set `position` and clear the rest. */
typedef struct {
    size_t position, count;
    Shape item;
    char *chunks[64]; /* chunk i has room for 2^i items */
} Pile;

Status pile_push(OpCall *call, Pile *pile, const Value *item);
Status pile_finish(OpCall *call, const Pile *pile, const Shape *declared_item);

#endif
