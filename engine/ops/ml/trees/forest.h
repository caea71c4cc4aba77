/* A tree ensemble compiled for kernels/trees/walk.h.
 *
 * Each input becomes an unsigned key that orders as it does, so comparisons stay exact: a float's key is its
 * bits rearranged, and a double's is its place among the model's thresholds. NaN becomes the lowest key or
 * the highest, so a feature takes up to two columns, one for each way that splits send it. Tests of equality
 * and membership become small trees of ordinary splits.
 *
 * Trees are always summed in order, so a row's result does not depend on the batch or the threads. */
#ifndef ENGINE_OPS_ML_TREES_FOREST_H
#define ENGINE_OPS_ML_TREES_FOREST_H

#include "engine/ops/op.h"
#include "kernels/trees/walk.h"

/* Numbered as in TreeEnsemble's attribute. */
typedef enum { AGGREGATE_AVERAGE, AGGREGATE_SUM, AGGREGATE_MIN, AGGREGATE_MAX } Aggregate;

/* What the result of a walk is. The first two are summed as floats, as ONNX Runtime does, so that tied
 * votes fall the same way. */
typedef enum {
    LEAF_WEIGHT, /* the bits of a float for the tree's only target */
    LEAF_ROW,    /* the offset in `rows` of a float for every target */
    LEAF_VOTES,  /* the index in `votes` of the first of a list, which may be NO_VOTES */
} LeafForm;

#define NO_VOTES UINT32_MAX
/* Rows of leaves are padded to a multiple of this many floats. */
#define LEAF_ROW_STEP 4

typedef struct {
    double weight;
    uint32_t target;
    bool is_last;
} Vote;

#define KEY_LOWEST 0
#define KEY_HIGHEST UINT32_MAX

typedef struct {
    uint32_t feature, nan_key;
} Column;

typedef struct {
    TreeNode *nodes;
    Tree *trees; /* padded to a multiple of WALK_LANES with copies of the last */
    Column *columns;
    size_t tree_count, column_count, target_count;
    size_t feature_count; /* the fewest that a row may have */
    size_t steps;         /* the sum of the trees' depths */
    Aggregate aggregate;
    LeafForm leaf_form;
    uint32_t *tree_targets;
    float *rows;
    Vote *votes;
    double *thresholds; /* sorted and distinct, if inputs are doubles; else NULL */
    size_t threshold_count;
} Forest;

/* For anything but NaN. */
static inline uint32_t key_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits >> 31 ? 0 - bits : bits | 0x80000000u;
}

static inline uint32_t key_of_double(const Forest *forest, double value) {
    const double *first = forest->thresholds;
    for (size_t count = forest->threshold_count; count > 1; count -= count / 2)
        first += first[count / 2] <= value ? count / 2 : 0;
    return (uint32_t)(2 * (first - forest->thresholds)) + 1 + (value >= *first) + (value > *first);
}

/* Receives the aggregated scores [rows, target_count] of rows `first` on, and may overwrite them. */
typedef void ForestSink(const OpCall *call, size_t first, size_t rows, double *scores);

/* Input 0 is [N, C] or [C], with at least feature_count features. */
Status forest_run(OpCall *call, const Forest *forest, ForestSink *sink);

#endif
