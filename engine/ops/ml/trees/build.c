/* Compiles a ForestSource. Each node is compiled once, after its children, into a Branch that its parents
 * copy; so shared subtrees stay shared. Nothing here recurses on a tree's depth. */
#include "engine/ops/ml/trees/source.h"
#include "engine/runtime/table.h"

#include <math.h>
#include <stdlib.h>

/* Leaves are stored as rows unless that takes more than this many floats for each weight in the file. */
#define ROW_FLOATS_PER_VOTE 16

/* A subtree whose root has no place yet. */
typedef struct {
    TreeNode node;
    uint32_t depth;
} Branch;

typedef enum { UNSEEN, ON_PATH, DONE } VisitState;

typedef struct {
    Compiler *compiler;
    ForestSource *source;
    Forest *forest;
    uint32_t *order; /* the nodes that a root reaches, children first */
    size_t order_count;
    Branch *branches; /* by source node */
    size_t node_count;
    Table columns; /* from a Column's bytes to its number */
    Table rows;    /* from a row of leaf weights to its place in forest->rows */
    size_t row_floats;
} Builder;

static Status order_tree(Builder *builder, uint32_t root, uint8_t *visits, uint32_t *path) {
    size_t length = 0;
    if (visits[root] == UNSEEN)
        path[length++] = root;
    while (length > 0) {
        const uint32_t current = path[length - 1];
        const SourceNode *node = &builder->source->nodes[current];
        const uint32_t next = visits[node->if_true] != DONE ? node->if_true : node->if_false;
        visits[current] = ON_PATH;
        if (node->mode == MODE_LEAF || visits[next] == DONE) {
            visits[current] = DONE;
            builder->order[builder->order_count++] = path[--length];
        } else if (visits[next] == ON_PATH) {
            return invalid_model("the nodes form a cycle, through the one at position %u", next);
        } else {
            path[length++] = next;
        }
    }
    return OK;
}

static Status order_nodes(Builder *builder) {
    const ForestSource *source = builder->source;
    Arena *arena = builder->compiler->temporary;
    uint8_t *visits;
    uint32_t *path;
    TRY(ARENA_NEW(arena, visits, source->node_count));
    TRY(ARENA_NEW(arena, path, source->node_count));
    TRY(ARENA_NEW(arena, builder->order, source->node_count));
    for (size_t tree = 0; tree < source->tree_count; tree++)
        TRY(order_tree(builder, source->roots[tree], visits, path));
    return OK;
}

/* ---- Leaves ---- */

/* What a subtree's leaves vote for: a target's number plus one, or one of these. */
#define VOTES_FOR_NONE 0
#define VOTES_FOR_SEVERAL UINT32_MAX

static uint32_t merge_targets(uint32_t a, uint32_t b) {
    return a == VOTES_FOR_NONE ? b : b == VOTES_FOR_NONE || a == b ? a : VOTES_FOR_SEVERAL;
}

/* Fills forest->tree_targets, and tells whether every tree has only one. */
static Status find_tree_targets(Builder *builder, bool *one_each) {
    const ForestSource *source = builder->source;
    uint32_t *targets;
    TRY(ARENA_NEW(builder->compiler->temporary, targets, source->node_count));
    for (size_t i = 0; i < builder->order_count; i++) {
        const SourceNode *node = &source->nodes[builder->order[i]];
        uint32_t *own = &targets[builder->order[i]];
        if (node->mode != MODE_LEAF)
            *own = merge_targets(targets[node->if_true], targets[node->if_false]);
        for (size_t vote = 0; node->mode == MODE_LEAF && vote < node->count; vote++)
            *own = merge_targets(*own, source->votes[node->first + vote].target + 1);
    }
    TRY(ARENA_NEW(builder->compiler->arena, builder->forest->tree_targets, source->tree_count));
    *one_each = true;
    for (size_t tree = 0; tree < source->tree_count; tree++) {
        const uint32_t target = targets[source->roots[tree]];
        *one_each &= target != VOTES_FOR_SEVERAL;
        builder->forest->tree_targets[tree] = target == VOTES_FOR_NONE ? 0 : target - 1;
    }
    return OK;
}

static Status choose_leaf_form(Builder *builder) {
    const ForestSource *source = builder->source;
    Forest *forest = builder->forest;
    Compiler *compiler = builder->compiler;
    size_t leaves = 0;
    for (size_t i = 0; i < source->node_count; i++)
        leaves += source->nodes[i].mode == MODE_LEAF;
    const size_t row_floats = leaves * ROUND_UP(source->target_count, LEAF_ROW_STEP);
    const bool sums_floats = source->aggregate <= AGGREGATE_SUM && !forest->thresholds;
    bool one_each;
    TRY(find_tree_targets(builder, &one_each));
    if (sums_floats && one_each) {
        forest->leaf_form = LEAF_WEIGHT;
        return OK;
    }
    if (sums_floats && row_floats <= MIN(source->vote_count * ROW_FLOATS_PER_VOTE, UINT32_MAX)) {
        forest->leaf_form = LEAF_ROW;
        return ARENA_NEW(compiler->temporary, forest->rows, row_floats);
    }
    forest->leaf_form = LEAF_VOTES;
    return ARENA_COPY(compiler->arena, forest->votes, source->votes, source->vote_count);
}

/* Equal rows are stored once: a forest of pure leaves has only one for each class. */
static Status intern_row(Builder *builder, const Vote *votes, size_t count, uint32_t *offset) {
    const size_t width = ROUND_UP(builder->source->target_count, LEAF_ROW_STEP);
    float *row = builder->forest->rows + builder->row_floats;
    memset(row, 0, width * sizeof *row);
    for (size_t i = 0; i < count; i++)
        row[votes[i].target] += (float)votes[i].weight;
    const String key = {(const char *)row, width * sizeof *row};
    const float *earlier = table_get(&builder->rows, key);
    *offset = (uint32_t)((earlier ? earlier : row) - builder->forest->rows);
    if (earlier)
        return OK;
    builder->row_floats += width;
    return table_put(&builder->rows, builder->compiler->temporary, key, row);
}

static Status compile_leaf(Builder *builder, const SourceNode *leaf, uint32_t *result) {
    const Vote *votes = builder->source->votes + leaf->first;
    if (builder->forest->leaf_form == LEAF_ROW)
        return intern_row(builder, votes, leaf->count, result);
    if (builder->forest->leaf_form == LEAF_WEIGHT) {
        float weight = 0;
        for (size_t i = 0; i < leaf->count; i++)
            weight += (float)votes[i].weight;
        memcpy(result, &weight, sizeof weight);
        return OK;
    }
    *result = leaf->count ? leaf->first : NO_VOTES;
    if (leaf->count)
        builder->forest->votes[leaf->first + leaf->count - 1].is_last = true;
    return OK;
}

/* ---- Splits ---- */

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Sorts, drops NaN and repeats, and returns how many are left. */
static size_t sort_distinct(double *values, size_t count) {
    size_t numbers = 0, kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!isnan(values[i]))
            values[numbers++] = values[i];
    if (numbers > 1)
        qsort(values, numbers, sizeof *values, compare_doubles);
    for (size_t i = 0; i < numbers; i++)
        if (kept == 0 || values[i] != values[kept - 1])
            values[kept++] = values[i];
    return kept;
}

static Status collect_thresholds(Builder *builder) {
    const ForestSource *source = builder->source;
    Forest *forest = builder->forest;
    double *all; /* with a zero at the end, so that there is always one */
    TRY(ARENA_NEW(builder->compiler->temporary, all, source->value_count + 1));
    for (size_t i = 0; i < source->value_count; i++)
        all[i] = source->values[i];
    forest->threshold_count = sort_distinct(all, source->value_count + 1);
    return ARENA_COPY(builder->compiler->arena, forest->thresholds, all, forest->threshold_count);
}

/* The highest key of an input that is below `value`, or also equal to it if `inclusive`. */
static uint32_t key_bound(const Forest *forest, double value, bool inclusive) {
    if (forest->thresholds)
        return key_of_double(forest, value) - !inclusive;
    const float nearest = (float)value;
    return key_of_float(nearest) - (inclusive ? nearest > value : nearest >= value);
}

static Status add_column(Builder *builder, Column column) {
    TRY(ARENA_GROW(builder->compiler->arena, builder->forest->columns, builder->forest->column_count));
    builder->forest->columns[builder->forest->column_count++] = column;
    return OK;
}

static Status find_column(Builder *builder, Column column, uint32_t *key_offset) {
    struct {
        Column column;
        uint32_t key_offset;
    } *entry = table_get(&builder->columns, (String){(const char *)&column, sizeof column});
    if (!entry) {
        Forest *forest = builder->forest;
        Arena *arena = builder->compiler->temporary;
        TRY(ARENA_NEW(arena, entry, 1));
        entry->column = column;
        entry->key_offset = (uint32_t)(forest->column_count * sizeof(uint32_t));
        TRY(table_put(&builder->columns, arena, (String){(const char *)entry, sizeof column}, entry));
        TRY(add_column(builder, column));
        forest->feature_count = MAX(forest->feature_count, (size_t)column.feature + 1);
    }
    *key_offset = entry->key_offset;
    return OK;
}

static uint32_t place(Builder *builder, Branch branch) {
    const uint32_t index = (uint32_t)builder->node_count++;
    if (branch.depth == 0)
        branch.node.children = index;
    builder->forest->nodes[index] = branch.node;
    return index;
}

static Branch join(Builder *builder, uint32_t key_offset, uint32_t threshold, Branch low, Branch high) {
    const uint32_t children = place(builder, low);
    place(builder, high);
    return (Branch){{threshold, key_offset, children}, MAX(low.depth, high.depth) + 1};
}

/* The members of a set cut the keys into ranges. Odd-numbered ranges are members. */
typedef struct {
    const double *members;
    uint32_t key_offset;
    Branch outside, inside;
} SetTest;

/* A binary search among ranges `first` to `last`. */
static Branch search_ranges(Builder *builder, const SetTest *test, size_t first, size_t last) {
    if (first == last)
        return first % 2 ? test->inside : test->outside;
    const size_t middle = (first + last) / 2;
    const Branch low = search_ranges(builder, test, first, middle);
    const Branch high = search_ranges(builder, test, middle + 1, last);
    return join(builder, test->key_offset, key_bound(builder->forest, test->members[middle / 2], middle % 2),
                low, high);
}

static Status compile_set(Builder *builder, const SourceNode *node, Branch *branch) {
    double *members = builder->source->values + node->first;
    const Branch if_true = builder->branches[node->if_true], if_false = builder->branches[node->if_false];
    const bool negated = node->mode == MODE_NEQ;
    SetTest test = {members, 0, negated ? if_true : if_false, negated ? if_false : if_true};
    TRY(find_column(builder, (Column){node->feature, KEY_LOWEST}, &test.key_offset));
    *branch = search_ranges(builder, &test, 0, 2 * sort_distinct(members, node->count));
    if (node->nan_is_true && !negated)
        *branch = join(builder, test.key_offset, KEY_LOWEST, if_true, *branch);
    return OK;
}

static Status compile_comparison(Builder *builder, const SourceNode *node, Branch *branch) {
    const double value = builder->source->values[node->first];
    const Branch if_true = builder->branches[node->if_true], if_false = builder->branches[node->if_false];
    /* No number compares true with NaN, so then all must be above the threshold and the true side below. */
    const bool true_is_low = node->mode == MODE_LEQ || node->mode == MODE_LT || isnan(value);
    const bool equal_is_low = node->mode == MODE_LEQ || node->mode == MODE_GT;
    const uint32_t threshold = isnan(value) ? KEY_LOWEST : key_bound(builder->forest, value, equal_is_low);
    const Column column = {node->feature, node->nan_is_true == true_is_low ? KEY_LOWEST : KEY_HIGHEST};
    uint32_t key_offset;
    TRY(find_column(builder, column, &key_offset));
    *branch = join(builder, key_offset, threshold, true_is_low ? if_true : if_false,
                   true_is_low ? if_false : if_true);
    return OK;
}

static Status compile_nodes(Builder *builder) {
    const ForestSource *source = builder->source;
    size_t capacity = source->tree_count;
    for (size_t i = 0; i < builder->order_count; i++) {
        const SourceNode *node = &source->nodes[builder->order[i]];
        capacity += node->mode == MODE_LEAF ? 0 : node->mode < MODE_EQ ? 2 : 4 * (size_t)node->count + 2;
    }
    TRY(OP_WEIGHTS(builder->compiler, builder->forest->nodes, capacity));
    TRY(ARENA_NEW(builder->compiler->temporary, builder->branches, source->node_count));
    TRY(add_column(builder, (Column){0})); /* the one that leaves read */
    for (size_t i = 0; i < builder->order_count; i++) {
        const SourceNode *node = &source->nodes[builder->order[i]];
        Branch *branch = &builder->branches[builder->order[i]];
        TRY(node->mode == MODE_LEAF ? compile_leaf(builder, node, &branch->node.threshold)
            : node->mode < MODE_EQ  ? compile_comparison(builder, node, branch)
                                    : compile_set(builder, node, branch));
    }
    return OK;
}

static Status plant_trees(Builder *builder) {
    Forest *forest = builder->forest;
    const size_t count = forest->tree_count, padded = ROUND_UP(count, WALK_LANES);
    TRY(ARENA_NEW(builder->compiler->arena, forest->trees, padded));
    for (size_t i = 0; i < count; i++) {
        const Branch root = builder->branches[builder->source->roots[i]];
        forest->trees[i] = (Tree){place(builder, root), root.depth};
        forest->steps += root.depth;
    }
    for (size_t i = count; i < padded; i++)
        forest->trees[i] = forest->trees[count - 1];
    /* Trees that share their nodes could otherwise make one row outlast any deadline. */
    if (forest->steps > FOREST_MAX_ITEMS)
        return too_large("the trees' depths add up to %zu, over the limit of %zu", forest->steps,
                         FOREST_MAX_ITEMS);
    return OK;
}

Status forest_build(Compiler *compiler, ForestSource *source, DType input, Forest *forest) {
    Builder builder = {compiler, source, forest};
    *forest = (Forest){.tree_count = source->tree_count,
                       .target_count = source->target_count,
                       .aggregate = source->aggregate};
    TRY(order_nodes(&builder));
    if (input == ONNXD_DOUBLE)
        TRY(collect_thresholds(&builder));
    TRY(choose_leaf_form(&builder));
    TRY(compile_nodes(&builder));
    if (forest->leaf_form == LEAF_ROW)
        TRY(ARENA_COPY(compiler->arena, forest->rows, forest->rows, builder.row_floats));
    return plant_trees(&builder);
}
