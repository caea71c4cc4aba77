/* A tree ensemble as its attributes state it, in one form for all three operators. Every index in it is in
 * range, but nodes may be shared or form cycles. It lives in the compiler's temporary arena. */
#ifndef ENGINE_OPS_ML_TREES_SOURCE_H
#define ENGINE_OPS_ML_TREES_SOURCE_H

#include "engine/ops/ml/trees/forest.h"

/* Numbered as in TreeEnsemble's nodes_modes. */
typedef enum { MODE_LEQ, MODE_LT, MODE_GTE, MODE_GT, MODE_EQ, MODE_NEQ, MODE_MEMBER, MODE_LEAF } NodeMode;

/* Keeps every count and offset of a compiled forest within 32 bits. */
#define FOREST_MAX_ITEMS ((size_t)1 << 28)

typedef struct {
    uint32_t feature, if_true, if_false;
    uint32_t first, count; /* a leaf's votes; another node's values: its threshold, or its set's members */
    uint8_t mode;          /* NodeMode */
    bool nan_is_true;
} SourceNode;

typedef struct {
    SourceNode *nodes;
    uint32_t *roots;
    double *values;
    Vote *votes;
    size_t node_count, tree_count, value_count, vote_count, target_count;
    Aggregate aggregate;
} ForestSource;

/* The attributes of TreeEnsembleRegressor and TreeEnsembleClassifier, which join nodes and votes by id. */
typedef struct {
    Ints tree_ids, node_ids, features, true_ids, false_ids, nan_is_true;
    Strings modes;
    Floats values;
    const Value *values_tensor;
    Ints vote_tree_ids, vote_node_ids, vote_targets;
    Floats weights;
    const Value *weights_tensor;
} IdAttrs;

/* The caller has set target_count and aggregate. */
Status source_from_ids(Arena *arena, const IdAttrs *attrs, ForestSource *source);
Status source_from_positions(Arena *arena, const TreeEnsembleAttrs *attrs, ForestSource *source);

/* `tensor` if there is one, else `list`. */
Status source_read_numbers(Arena *arena, Floats list, const Value *tensor, double **numbers, size_t *count);

/* Compiles `source`, which it reorders, for inputs of type `input`. Linear in the number of nodes, apart from
 * sorting sets and, for double inputs, thresholds. */
Status forest_build(Compiler *compiler, ForestSource *source, DType input, Forest *forest);

#endif
