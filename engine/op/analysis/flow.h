/* How a value of a joined run relates to that value in each request's own run. */
#ifndef ENGINE_OP_ANALYSIS_FLOW_H
#define ENGINE_OP_ANALYSIS_FLOW_H

#include "engine/op/analysis/inference.h"

typedef enum {
    /* The same in all of them. So is every symbol but the batch size. */
    FLOW_SHARED,
    /* A small tensor whose elements are shared, or are known multiples of the batch size. */
    FLOW_SIZES,
    /* The requests' values one after another along `axis`, the only one whose size has the batch size in it.
     */
    FLOW_ROWS,
    /* The rest are shaped like rows, but their elements depend on where in the batch a row is. */
    FLOW_ROW_NUMBERS, /* the row's number times `stride`, plus something in [0, bound) */
    FLOW_COORDINATES, /* indices for GatherND, of which only the first is the row's number */
    FLOW_SHAPE_ONLY,  /* anything else that was computed from row numbers */
} FlowKind;

typedef struct {
    FlowKind kind;
    int axis;
    Size stride;
    Size bound; /* also of shared elements, where they are proven to lie in [0, bound) */
} Flow;

#define SHARED_FLOW ((Flow){FLOW_SHARED, 0, SIZE_UNKNOWN, SIZE_UNKNOWN})

typedef struct {
    const Node *node;
    const Flow *in;
    const Edge *result;
    Flow *out; /* FLOW_ROWS on the result's batch axis, until a rule knows better */
} Following;

/* Where the rows end up is read off the output's symbolic shape, so a rule only has to show that the node
 * keeps them apart and in order. It returns NULL if it does, or else the rest of a sentence about the node.
 */
typedef const char *RowRule(const Following *following);

/* The common case: the data has rows on an axis that the node does not work along, and the rest is shared. */
RowRule follow_data;
RowRule follow_broadcast;
/* Always objects, as well as the shapes can explain. */
RowRule lose_rows;

/* ---- What row rules are written with. Those that return text are objections too ---- */

extern const char *const MIXES, *const LEAKS_SIZE, *const LEAKS_NUMBER, *const UNPROVEN;
/* Why an input of this kind cannot stand where another was needed. */
const char *objection(FlowKind kind);

bool is_shared(const Following *following, size_t position);
Size rows_size(const Following *following, size_t position);
/* 1 for rows on the last axis: broadcasting aligns axes from the end. */
int rows_from_end(const Following *following, size_t position);
/* The only axis whose size is a multiple of the batch size, or -1. */
int batch_axis(const Edge *edge);

const char *require_shared_from(const Following *following, size_t first);
/* An input that is there has rows on `axis`, as many as input 0 has. */
const char *require_rows(const Following *following, size_t position, int axis);
/* The node does not work along the axis of input 0's rows. */
const char *require_untouched(const Following *following);
/* The inputs before `end` are shared or have rows, all equally far from the last axis. A shared one cannot
 * vary along that axis, or the result's size there would not be the batch's. */
const char *require_aligned(const Following *following, size_t end, FlowKind last_allowed);
/* A list of sizes may have the batch size only at `index`. */
const char *require_sizes(const Following *following, size_t position, int index);

/* follow_data, for a node whose input at `position` the caller has judged. */
const char *follow_data_except(const Following *following, size_t position);
/* The input at `position` is broadcast to a tensor of `rank`, which has its rows where the result does. */
const char *follow_with_addend(const Following *following, size_t position, int rank);
/* The result has the elements of input 0. Never objects. */
const char *inherit_elements(const Following *following);

/* The flow of one output of `node`, given one for each input. Returns NULL or, if the output has none of
 * the kinds above, the rest of a sentence about the node. */
const char *follow_node(const Node *node, const Flow *inputs, size_t position, Flow *output);

#endif
