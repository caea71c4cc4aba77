/* A model's one store of weights. A constant is packed once for each layout that is wanted of it, whichever
 * nodes, branches or variants of the graph read it.
 *
 * Operators first ask for what they want and let go of their constants. Only when all have asked is anything
 * packed, so the last layout of a constant knows that it is the last, and may overwrite it. A load then never
 * holds the model twice. Compiling uses the store on one thread; runs only restore defaults. */
#ifndef ENGINE_WEIGHTS_STORE_H
#define ENGINE_WEIGHTS_STORE_H

#include "engine/runtime/table.h"
#include "engine/runtime/value.h"

#define WEIGHT_MAX_SOURCES 3

/* One layout being made. */
typedef struct {
    Value *const *sources;
    const void *description;
    void *item;         /* cleared; what those who asked get a copy of */
    Arena *arena;       /* the model's, with its budget */
    Arena *scratch;     /* freed after this layout */
    bool may_overwrite; /* nothing else will read sources[0] */
    bool overwritten;   /* set by `pack`: the item lives in sources[0], so the model keeps that */
} WeightPacking;

typedef struct {
    size_t description_size, item_size;
    Status (*pack)(WeightPacking *packing);
    /* Optional: whether the item holds every bit of sources[0], and putting them back in `sources[0]`. */
    bool (*is_lossless)(const WeightPacking *packing);
    Status (*restore)(const WeightPacking *packing);
} WeightLayout;

typedef struct {
    const WeightLayout *layout;
    Value *sources[WEIGHT_MAX_SOURCES]; /* all but the first may be NULL */
    const void *description;            /* compared by its bytes, so it has no padding */
} WeightRequest;

/* An input's default. If it is packed without loss it is not kept, but made again for a run that needs it. */
typedef struct {
    Value *value;
    DType dtype;
    Shape shape;
    const struct StoreEntry *packed;
} StoredDefault;

/* Set `arena`, and clear the rest. */
typedef struct WeightStore {
    Arena *arena;
    Arena pending; /* until store_pack or store_abandon */
    Table entries, defaults;
    struct StoreEntry *first, *last;
    size_t overwritten_bytes; /* kept in sources that the budget never saw */
} WeightStore;

/* `item` is filled in by store_pack, and so must stay where it is until then. */
Status store_request(WeightStore *store, WeightRequest request, void *item);
/* Retains `value`. */
Status store_default(WeightStore *store, Value *value, StoredDefault **result);
Status store_pack(WeightStore *store);
/* Lets go of whatever was not packed. */
void store_abandon(WeightStore *store);

/* Gives the caller a reference. */
Status stored_default_get(const StoredDefault *stored, onnxd_budget *budget, Value **value);

/* The bytes of the tensor's storage if no budget pays for them, as with tensors that were read from a file.
 */
size_t unbudgeted_bytes(const Value *tensor);

/* ---- For layouts ---- */

/* Uncleared memory aligned to 64 bytes. */
#define PACKING_KEEP(packing, pointer, count) \
    arena_block((packing)->arena, (packing)->arena->budget, count, sizeof(*(pointer)), (void *)&(pointer))
#define PACKING_SCRATCH(packing, pointer, count) \
    arena_block((packing)->scratch, (packing)->scratch->budget, count, sizeof(*(pointer)), (void *)&(pointer))

/* The elements of a source as floats, widened into scratch if they are halves. NULL if it is left out. */
Status packing_floats(const WeightPacking *packing, size_t source, const float **floats);

#endif
