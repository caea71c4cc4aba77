/* What size rules are written with, and the ones that many families share. */
#ifndef ENGINE_OP_ANALYSIS_INFERENCE_H
#define ENGINE_OP_ANALYSIS_INFERENCE_H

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

/* Element number `index` of output 0, which is a small integer tensor; or SIZE_UNKNOWN. */
typedef Size ElementRule(const Inference *in, int index);

/* The shape of input 0, and each element follows from the one in its place. */
ShapeRule infer_elementwise;
/* The shape of input 0, and each entry on axis 0 follows from the one in its place. A vector may be taken
 * for a single sample. */
ShapeRule infer_on_samples;
/* The same, but only the number of samples and the rank stay. */
ShapeRule infer_new_samples;
/* Features on the last axis become other features. */
ShapeRule infer_projection;
ShapeRule infer_broadcast, infer_matmul;

/* These two end a rule. */
bool reduce_axes(Inference *in, uint32_t axes, bool keep);
/* For a node that keeps the rank, when its arguments are not known. */
bool forget_sizes(Symbolic *out);

/* That of input 0. */
ElementRule same_element;
/* Element `index` of an input that is broadcast to a vector. */
Size operand_element(const Inference *in, size_t position, int index);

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
/* The axes that a reduction works on, as a bit for each counted from the last; 0 if not proven. */
uint32_t reduced_axes_from_end(const Node *reduce);

#endif
