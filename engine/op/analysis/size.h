/* Sizes that are not known until a run: a constant times a product of symbols.
 *
 * A symbol stands for one number in any one run. It is never negative, and is taken to fit an int32, as
 * exporters take it when they cast shapes. */
#ifndef ENGINE_OP_ANALYSIS_SIZE_H
#define ENGINE_OP_ANALYSIS_SIZE_H

#include "engine/runtime/util.h"

#define SIZE_MAX_SYMBOLS 4

/* Each value has one form, so equal sizes have equal bytes. */
typedef struct {
    int64_t factor;
    uint32_t symbols[SIZE_MAX_SYMBOLS]; /* descending, then zeros */
} Size;

/* Any number, of either sign. It equals nothing, not even itself. */
#define SIZE_UNKNOWN ((Size){1, {UINT32_MAX}})

static inline Size size_of(int64_t constant) {
    return (Size){constant, {0}};
}

static inline bool size_is_known(Size size) {
    return size.symbols[0] != UINT32_MAX;
}

static inline bool size_is_constant(Size size) {
    return size.symbols[0] == 0;
}

static inline bool size_is(Size size, int64_t constant) {
    return size_is_constant(size) && size.factor == constant;
}

static inline bool size_is_natural(Size size) {
    return size_is_known(size) && size.factor >= 0;
}

/* False means only that they are not proven equal. */
static inline bool size_equal(Size a, Size b) {
    return size_is_known(a) && memcmp(&a, &b, sizeof a) == 0;
}

/* These give SIZE_UNKNOWN where the result is not a Size. */
Size size_multiply(Size a, Size b);
Size size_divide_exactly(Size a, Size b);
Size size_product(const Size *sizes, int first, int end);

/* How many times `symbol` is a factor. */
int size_degree(Size size, uint32_t symbol);

#endif
