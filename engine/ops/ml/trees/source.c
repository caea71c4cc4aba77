#include "engine/ops/ml/trees/source.h"

#include "engine/runtime/table.h"

#include <math.h>

static Status check_length(const char *name, size_t length, size_t expected) {
    return length == expected
               ? OK
               : invalid_model("%s has %zu values, but %zu are needed", name, length, expected);
}

static Status check_index(const char *what, int64_t index, size_t count, uint32_t *checked) {
    if (index < 0 || (uint64_t)index >= count)
        return invalid_model("%s %lld is outside [0, %zu)", what, (long long)index, count);
    *checked = (uint32_t)index;
    return OK;
}

Status source_read_numbers(Arena *arena, Floats list, const Value *tensor, double **numbers, size_t *count) {
    if (tensor && !dtype_table[tensor->dtype].is_float)
        return invalid_model("thresholds and weights must be floating-point, not %s",
                             dtype_name(tensor->dtype));
    *count = tensor ? tensor->count : list.count;
    TRY(ARENA_NEW(arena, *numbers, *count));
    if (*count)
        onnxd_convert(tensor ? tensor->dtype : ONNXD_FLOAT, tensor ? tensor->data : list.items, ONNXD_DOUBLE,
                      *numbers, *count);
    return OK;
}

static Status source_allocate(Arena *arena, ForestSource *source) {
    const size_t largest =
        MAX(source->node_count + source->value_count, source->vote_count + source->tree_count);
    if (largest > FOREST_MAX_ITEMS || source->target_count > FOREST_MAX_ITEMS)
        return too_large("a tree ensemble is limited to %zu nodes, weights and targets", FOREST_MAX_ITEMS);
    TRY(ARENA_NEW(arena, source->nodes, source->node_count));
    return ARENA_NEW(arena, source->votes, source->vote_count);
}

/* ---- Nodes joined by tree id and node id ---- */

typedef struct {
    Arena *arena;
    const IdAttrs *attrs;
    Table trees;         /* from a tree's id to the tree id of its first node */
    const int64_t *tree; /* the latest of those found */
    Table nodes;         /* from both ids to a node's id; only of nodes that are not at tree's first + id */
} IdIndex;

static String id_key(const int64_t *ids, size_t count) {
    return (String){(const char *)ids, count * sizeof *ids};
}

/* The tree's first node, or SIZE_MAX. */
static size_t find_tree(IdIndex *index, int64_t tree_id) {
    if (!index->tree || *index->tree != tree_id)
        index->tree = table_get(&index->trees, id_key(&tree_id, 1));
    return index->tree ? (size_t)(index->tree - index->attrs->tree_ids.items) : SIZE_MAX;
}

static Status find_node(IdIndex *index, int64_t tree_id, int64_t node_id, uint32_t *position) {
    const IdAttrs *attrs = index->attrs;
    const size_t usual = find_tree(index, tree_id) + (size_t)node_id;
    const bool is_usual = usual < attrs->node_ids.count && attrs->tree_ids.items[usual] == tree_id &&
                          attrs->node_ids.items[usual] == node_id;
    const int64_t *found = is_usual ? &attrs->node_ids.items[usual]
                                    : table_get(&index->nodes, id_key((int64_t[]){tree_id, node_id}, 2));
    if (!found)
        return invalid_model("tree %lld has no node %lld", (long long)tree_id, (long long)node_id);
    *position = (uint32_t)(found - attrs->node_ids.items);
    return OK;
}

/* A tree's root is the first of its nodes. */
static Status index_ids(IdIndex *index, ForestSource *source) {
    const int64_t *tree_ids = index->attrs->tree_ids.items, *node_ids = index->attrs->node_ids.items;
    for (size_t i = 0; i < source->node_count; i++) {
        if (find_tree(index, tree_ids[i]) == SIZE_MAX) {
            TRY(table_put(&index->trees, index->arena, id_key(&tree_ids[i], 1), &tree_ids[i]));
            TRY(ARENA_GROW(index->arena, source->roots, source->tree_count));
            source->roots[source->tree_count++] = (uint32_t)i;
        }
        if (find_tree(index, tree_ids[i]) + (size_t)node_ids[i] == i)
            continue;
        int64_t *ids;
        TRY(ARENA_COPY(index->arena, ids, ((int64_t[]){tree_ids[i], node_ids[i]}), 2));
        TRY(table_put(&index->nodes, index->arena, id_key(ids, 2), &node_ids[i]));
    }
    return OK;
}

static Status parse_mode(String name, uint8_t *mode) {
    int choice = MODE_LEAF;
    if (!string_is(name, "LEAF"))
        TRY(OP_CHOICE("nodes_modes", name, &choice, "BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT",
                      "BRANCH_EQ", "BRANCH_NEQ"));
    *mode = (uint8_t)choice;
    return OK;
}

static Status read_id_node(IdIndex *index, size_t i, SourceNode *node) {
    const IdAttrs *attrs = index->attrs;
    const int64_t tree_id = attrs->tree_ids.items[i];
    uint32_t position;
    TRY(find_node(index, tree_id, attrs->node_ids.items[i], &position));
    if (position != i)
        return invalid_model("tree %lld has two nodes with id %lld", (long long)tree_id,
                             (long long)attrs->node_ids.items[i]);
    TRY(parse_mode(attrs->modes.items[i], &node->mode));
    if (node->mode == MODE_LEAF)
        return OK;
    node->first = (uint32_t)i;
    node->count = 1;
    node->nan_is_true = i < attrs->nan_is_true.count && attrs->nan_is_true.items[i] != 0;
    TRY(check_index("feature", attrs->features.items[i], INT32_MAX, &node->feature));
    TRY(find_node(index, tree_id, attrs->true_ids.items[i], &node->if_true));
    return find_node(index, tree_id, attrs->false_ids.items[i], &node->if_false);
}

/* Groups the votes by leaf. Those on other nodes, which old converters wrote, count for nothing.
 * With one target, so do all but the first of a leaf: skl2onnx repeats it for each class, and relies on that.
 */
static Status read_id_votes(IdIndex *index, const double *weights, ForestSource *source) {
    const IdAttrs *attrs = index->attrs;
    const uint32_t ignored = UINT32_MAX;
    uint32_t *owners, total = 0;
    TRY(ARENA_NEW(index->arena, owners, source->vote_count));
    for (size_t i = 0; i < source->vote_count; i++) {
        TRY(find_node(index, attrs->vote_tree_ids.items[i], attrs->vote_node_ids.items[i], &owners[i]));
        SourceNode *owner = &source->nodes[owners[i]];
        if (owner->mode == MODE_LEAF && (source->target_count > 1 || owner->count == 0))
            owner->count++;
        else
            owners[i] = ignored;
    }
    for (size_t i = 0; i < source->node_count; i++)
        if (source->nodes[i].mode == MODE_LEAF)
            source->nodes[i].first = total += source->nodes[i].count;
    for (size_t i = source->vote_count; i-- > 0;) {
        if (owners[i] == ignored)
            continue;
        Vote *vote = &source->votes[--source->nodes[owners[i]].first];
        vote->weight = weights[i];
        TRY(check_index("class or target", attrs->vote_targets.items[i], source->target_count,
                        &vote->target));
    }
    source->vote_count = total;
    return OK;
}

Status source_from_ids(Arena *arena, const IdAttrs *attrs, ForestSource *source) {
    double *weights;
    TRY(source_read_numbers(arena, attrs->values, attrs->values_tensor, &source->values,
                            &source->value_count));
    TRY(source_read_numbers(arena, attrs->weights, attrs->weights_tensor, &weights, &source->vote_count));
    const size_t count = source->node_count = attrs->node_ids.count;
    TRY(check_length("nodes_treeids", attrs->tree_ids.count, count));
    TRY(check_length("nodes_featureids", attrs->features.count, count));
    TRY(check_length("nodes_truenodeids", attrs->true_ids.count, count));
    TRY(check_length("nodes_falsenodeids", attrs->false_ids.count, count));
    TRY(check_length("nodes_modes", attrs->modes.count, count));
    TRY(check_length("nodes_values", source->value_count, count));
    TRY(check_length("the weights' treeids", attrs->vote_tree_ids.count, source->vote_count));
    TRY(check_length("the weights' nodeids", attrs->vote_node_ids.count, source->vote_count));
    TRY(check_length("the weights' ids", attrs->vote_targets.count, source->vote_count));
    TRY(source_allocate(arena, source));
    IdIndex index = {arena, attrs};
    TRY(index_ids(&index, source));
    for (size_t i = 0; i < count; i++)
        TRY(read_id_node(&index, i, &source->nodes[i]));
    return read_id_votes(&index, weights, source);
}

/* ---- Nodes joined by position. The leaves are put after the splits, and the members after the thresholds.
 * ---- */

static Status read_values(Arena *arena, const TreeEnsembleAttrs *attrs, ForestSource *source) {
    double *splits, *members;
    size_t split_count, member_count;
    TRY(source_read_numbers(arena, (Floats){0}, attrs->nodes_splits, &splits, &split_count));
    TRY(source_read_numbers(arena, (Floats){0}, attrs->membership_values, &members, &member_count));
    TRY(check_length("nodes_splits", split_count, attrs->nodes_featureids.count));
    source->value_count = split_count + member_count;
    TRY(ARENA_NEW(arena, source->values, source->value_count));
    for (size_t i = 0; i < source->value_count; i++)
        source->values[i] = i < split_count ? splits[i] : members[i - split_count];
    return OK;
}

static Status read_child(const TreeEnsembleAttrs *attrs, int64_t is_leaf, int64_t position, uint32_t *child) {
    const size_t splits = attrs->nodes_featureids.count;
    TRY(check_index(is_leaf ? "leaf" : "node", position, is_leaf ? attrs->leaf_targetids.count : splits,
                    child));
    *child += is_leaf ? splits : 0;
    return OK;
}

static Status read_splits(const TreeEnsembleAttrs *attrs, ForestSource *source) {
    const size_t splits = attrs->nodes_featureids.count;
    const Ints nan_is_true = attrs->nodes_missing_value_tracks_true;
    size_t next_set = splits;
    for (size_t i = 0; i < splits; i++) {
        SourceNode *node = &source->nodes[i];
        uint32_t mode;
        TRY(check_index("mode", tensor_int(attrs->nodes_modes, i), MODE_LEAF, &mode));
        *node = (SourceNode){.first = i,
                             .count = 1,
                             .mode = mode,
                             .nan_is_true = i < nan_is_true.count && nan_is_true.items[i] != 0};
        TRY(check_index("feature", attrs->nodes_featureids.items[i], INT32_MAX, &node->feature));
        TRY(read_child(attrs, attrs->nodes_trueleafs.items[i], attrs->nodes_truenodeids.items[i],
                       &node->if_true));
        TRY(read_child(attrs, attrs->nodes_falseleafs.items[i], attrs->nodes_falsenodeids.items[i],
                       &node->if_false));
        if (mode != MODE_MEMBER)
            continue;
        if (next_set >= source->value_count)
            return invalid_model("membership_values has no set for node %zu", i);
        node->first = next_set;
        while (next_set < source->value_count && !isnan(source->values[next_set]))
            next_set++;
        node->count = next_set++ - node->first;
    }
    return OK;
}

Status source_from_positions(Arena *arena, const TreeEnsembleAttrs *attrs, ForestSource *source) {
    const size_t splits = attrs->nodes_featureids.count;
    double *weights;
    TRY(read_values(arena, attrs, source));
    TRY(source_read_numbers(arena, (Floats){0}, attrs->leaf_weights, &weights, &source->vote_count));
    if (!dtype_table[attrs->nodes_modes->dtype].is_integer)
        return invalid_model("nodes_modes must be uint8, not %s", dtype_name(attrs->nodes_modes->dtype));
    TRY(check_length("nodes_modes", attrs->nodes_modes->count, splits));
    TRY(check_length("nodes_truenodeids", attrs->nodes_truenodeids.count, splits));
    TRY(check_length("nodes_trueleafs", attrs->nodes_trueleafs.count, splits));
    TRY(check_length("nodes_falsenodeids", attrs->nodes_falsenodeids.count, splits));
    TRY(check_length("nodes_falseleafs", attrs->nodes_falseleafs.count, splits));
    TRY(check_length("leaf_targetids", attrs->leaf_targetids.count, source->vote_count));
    source->node_count = splits + source->vote_count;
    source->tree_count = attrs->tree_roots.count;
    TRY(source_allocate(arena, source));
    TRY(ARENA_NEW(arena, source->roots, source->tree_count));
    for (size_t i = 0; i < source->tree_count; i++)
        TRY(check_index("root", attrs->tree_roots.items[i], splits, &source->roots[i]));
    for (size_t i = 0; i < source->vote_count; i++) {
        source->nodes[splits + i] = (SourceNode){.first = i, .count = 1, .mode = MODE_LEAF};
        source->votes[i].weight = weights[i];
        TRY(check_index("target", attrs->leaf_targetids.items[i], source->target_count,
                        &source->votes[i].target));
    }
    return read_splits(attrs, source);
}
