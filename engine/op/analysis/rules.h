/* What the analyses know of each operator. One that is not in the table proves nothing and is not batched.
 *
 * A rule may assume that the node succeeds, but must be safe on any attribute and any shape. */
#ifndef ENGINE_OP_ANALYSIS_RULES_H
#define ENGINE_OP_ANALYSIS_RULES_H

#include "engine/op/analysis/symbolic.h"
#include "engine/op/analysis/symbols.h"

#define AXIS_BIT(axis) (1U << (axis))
#define AXES_FROM(axis) (~0U << (axis))
#define ALL_AXES AXES_FROM(0)
#define ALL_INPUTS (~0U)

/* Works out one output. `out` starts with the shape of input 0 (rank -1 if unknown) and ALL_AXES worked. */
typedef struct {
    Symbols *symbols;
    const Node *node;
    size_t position;
    const Edge *x; /* input 0 */
    Symbolic *out;
} Inference;

/* False if not even the rank follows. A size may be left SIZE_UNKNOWN. */
typedef bool ShapeRule(Inference *in);

/* NULL if there is none. */
const struct OpRules *rule_of(const Node *node);
bool node_broadcasts(const Node *node);

/* layout_rules.c */
ShapeRule infer_shape, infer_size, infer_reshape, infer_flatten, infer_squeeze, infer_unsqueeze,
    infer_transpose, infer_concat, infer_split, infer_slice, infer_pad, infer_expand, infer_tile, infer_fill,
    infer_range, infer_gather, infer_gather_elements, infer_gather_nd, infer_one_hot, infer_feature_extractor;

/* compute_rules.c */
ShapeRule infer_elementwise, infer_broadcast, infer_attention, infer_on_matrices, infer_on_samples,
    infer_along_axis, infer_cumulative, infer_layer_norm, infer_quantize, infer_reduce, infer_arg_extreme,
    infer_top_k, infer_matmul, infer_gemm, infer_conv, infer_pool, infer_global_pool, infer_new_samples,
    infer_recurrent, infer_new_features, infer_classifier, infer_categories, infer_projection,
    infer_integer_product, infer_dynamic_quantize;

/* elements.c: element number `index` of the node's output 0, or SIZE_UNKNOWN. */
Size infer_element(Symbols *symbols, const Node *node, int index);

/* symbolic.c: sets Edge.known on everything but the graph's inputs, which the caller has done. */
Status infer_graph(Symbols *symbols, Graph *graph);
/* From an input's declaration. With `batched`, its first size is BATCH_SIZE. */
Status infer_input(Symbols *symbols, Edge *input, bool batched);

/* ---- arguments.c: reading a node's arguments ---- */

/* Maps an axis in [-rank, rank) to [0, rank); -1 for any other. */
int axis_within(int64_t axis, int rank);
Size edge_count(const Edge *edge);
/* The product of the sizes from axis `first` up to `end`. */
Size edge_product(const Edge *edge, int first, int end);
/* The number of elements, if it is proven and at most `limit`; else -1. */
int edge_length(const Edge *edge, int limit);

typedef struct {
    int count, items[MAX_RANK];
    uint32_t mask;
} AxisList;

/* False unless the axes are proven, in range and distinct. For a NULL edge, the first `default_count`. */
bool axes_of_edge(const Edge *edge, int default_count, int rank, AxisList *axes);
bool axes_of_ints(Ints list, int default_count, int rank, AxisList *axes);

/* Of a tensor of `rank`, the axes along which `edge` may vary when it is broadcast to it. */
uint32_t axes_spanned(const Edge *edge, int rank);

/* Adds the sizes of `edge` from axis `first` up to `end`. False past MAX_RANK. */
bool append_sizes(Symbolic *out, const Edge *edge, int first, int end);
bool append_size(Symbolic *out, Size size);

typedef struct {
    Size start, length;
    int64_t step;
} SliceRange;

/* What entry number `entry` of a Slice node takes from an axis of `size`. */
SliceRange slice_range(Symbols *symbols, const Node *slice, int entry, Size size);
/* The axes from *start up to *end are those that a Shape node lists. */
void shape_range(const Node *shape, int *start, int *end);

#endif
