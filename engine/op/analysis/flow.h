/* How a value of a joined run relates to that value in each request's own run. */
#ifndef ENGINE_OP_ANALYSIS_FLOW_H
#define ENGINE_OP_ANALYSIS_FLOW_H

#include "engine/op/analysis/rules.h"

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

bool is_shared(const Following *following, size_t position);
/* The common case: the data has rows on an axis that the node does not work along, and the rest is shared. */
RowRule follow_data;
/* The same, for a node whose input at `position` the caller has judged. */
const char *follow_data_except(const Following *following, size_t position);
/* A list of sizes may have the batch size only at `index`. */
const char *require_sizes(const Following *following, size_t position, int index);

/* The flow of one output of `node`, given one for each input. Returns NULL or, if the output has none of
 * the kinds above, the rest of a sentence about the node. */
const char *follow_node(const Node *node, const Flow *inputs, size_t position, Flow *output);

#endif
