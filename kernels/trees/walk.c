#include "kernels/trees/walk.h"

#include "kernels/isa/simd.h"

/* A lane's key is at keys[column * column_stride + lane * lane_stride]. Both strides are constants, which
 * fold into the addressing mode and leave the registers to the lanes. */
INLINE void descend(const TreeNode *nodes, size_t at[WALK_LANES], uint32_t depth, const uint32_t *keys,
                    size_t column_stride, size_t lane_stride, uint32_t *results) {
    for (; depth > 0; depth--) {
        size_t moving = 0;
        UNROLL
        for (size_t lane = 0; lane < WALK_LANES; lane++) {
            const TreeNode *node = &nodes[at[lane]];
            const size_t offset = node->key_offset;
            const uint32_t *column = (const uint32_t *)((const char *)keys + offset * column_stride);
            at[lane] = node->children + (column[lane * lane_stride] > node->threshold);
            moving |= offset;
        }
        if (!moving)
            break;
    }
    UNROLL
    for (size_t lane = 0; lane < WALK_LANES; lane++)
        results[lane] = nodes[at[lane]].threshold;
}

void walk_rows(const TreeNode *nodes, Tree tree, const uint32_t *keys, size_t columns, size_t groups,
               uint32_t *results) {
    for (; groups > 0; groups--, keys += columns * WALK_LANES, results += WALK_LANES) {
        size_t at[WALK_LANES];
        UNROLL
        for (size_t lane = 0; lane < WALK_LANES; lane++)
            at[lane] = tree.root;
        descend(nodes, at, tree.depth, keys, WALK_LANES, 1, results);
    }
}

void walk_trees(const TreeNode *nodes, const Tree *trees, size_t groups, const uint32_t *keys,
                uint32_t *results) {
    for (; groups > 0; groups--, trees += WALK_LANES, results += WALK_LANES) {
        size_t at[WALK_LANES];
        uint32_t depth = 0;
        UNROLL
        for (size_t lane = 0; lane < WALK_LANES; lane++) {
            at[lane] = trees[lane].root;
            depth = MAX(depth, trees[lane].depth);
        }
        descend(nodes, at, depth, keys, 1, 0, results);
    }
}
