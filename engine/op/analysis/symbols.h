/* Makes symbols. The same operation on the same sizes gives the same symbol, which is how two branches of a
 * network are proven to end in one shape. */
#ifndef ENGINE_OP_ANALYSIS_SYMBOLS_H
#define ENGINE_OP_ANALYSIS_SYMBOLS_H

#include "engine/op/analysis/size.h"
#include "engine/runtime/table.h"

/* The batch size, which only the batching analysis uses. It is at least 1, and no other symbol is derived
 * from it: what is not a plain multiple of it is SIZE_UNKNOWN. */
#define BATCH_SYMBOL 1
#define BATCH_SIZE ((Size){1, {BATCH_SYMBOL}})

static inline bool size_has_batch(Size size) {
    return size_degree(size, BATCH_SYMBOL) > 0;
}

/* Set `arena`, and clear the rest. After a failure the results are SIZE_UNKNOWN. */
typedef struct {
    Arena *arena;
    Table derived;
    uint32_t count;
    Status failure;
} Symbols;

Size symbol_new(Symbols *symbols);

Size size_add(Symbols *symbols, Size a, Size b);
Size size_minimum(Symbols *symbols, Size a, Size b);
/* (a + offset) / b, rounded down. With an offset, the caller knows that the sum is not negative. */
Size size_quotient(Symbols *symbols, Size a, int64_t offset, Size b);
/* Of two sizes that broadcast together. */
Size size_broadcast(Symbols *symbols, Size a, Size b);

#endif
