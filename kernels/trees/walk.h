/* Branch-free walks down decision trees, several at once so that their loads overlap.
 *
 * Inputs are unsigned keys, one for each column. Every split is "key > threshold", and its two children are
 * adjacent. Column 0 always holds key 0, which is greater than nothing: a leaf reads it and is its own
 * first child, so a walk that has arrived stays put, and a leaf's threshold is free to hold its result. */
#ifndef KERNELS_TREES_WALK_H
#define KERNELS_TREES_WALK_H

#include <stddef.h>
#include <stdint.h>

#define WALK_LANES 8

typedef struct {
    uint32_t threshold;  /* of a leaf: its result */
    uint32_t key_offset; /* the column times the size of a key */
    uint32_t children;   /* the index of the first */
} TreeNode;

typedef struct {
    uint32_t root, depth;
} Tree;

/* One tree for many rows. `keys` is [groups][columns][WALK_LANES], and `results` [groups][WALK_LANES]. */
void walk_rows(const TreeNode *nodes, Tree tree, const uint32_t *keys, size_t columns, size_t groups,
               uint32_t *results);
/* Many trees for one row. `trees` and `results` are [groups][WALK_LANES]. */
void walk_trees(const TreeNode *nodes, const Tree *trees, size_t groups, const uint32_t *keys,
                uint32_t *results);

#endif
