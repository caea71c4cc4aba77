#include "engine/weights/store.h"

#include "engine/runtime/memory.h"

/* Packing frees weights of sizes that may not be asked for again. */
#define MOST_IDLE_WHILE_PACKING ((size_t)12 << 20)

typedef struct Recipient {
    void *item;
    struct Recipient *next;
} Recipient;

/* In the model's arena, since a default may need it for as long as the model lives. */
typedef struct StoreEntry {
    WeightRequest request;
    void *item;
    Recipient *recipients;
    struct StoreEntry *next;
} StoreEntry;

/* Views of the same elements are the same constant. The entry holds its sources, so no address is reused. */
typedef struct {
    const WeightLayout *layout;
    struct {
        const void *data;
        size_t count, dtype;
    } sources[WEIGHT_MAX_SOURCES];
    char description[];
} WeightKey;

static Status make_key(Arena *arena, const WeightRequest *request, String *text) {
    WeightKey *key;
    text->size = sizeof *key + request->layout->description_size;
    TRY(arena_alloc(arena, 1, text->size, (void *)&key));
    key->layout = request->layout;
    for (size_t i = 0; i < WEIGHT_MAX_SOURCES; i++) {
        const Value *source = request->sources[i];
        key->sources[i].data = source ? source->data : NULL;
        key->sources[i].count = source ? source->count : 0;
        key->sources[i].dtype = source ? source->dtype : 0;
    }
    memcpy(key->description, request->description, request->layout->description_size);
    text->data = (const char *)key;
    return OK;
}

static Status add_entry(WeightStore *store, WeightRequest request, String key, StoreEntry **entry) {
    TRY(ARENA_NEW(store->arena, *entry, 1));
    TRY(arena_alloc(store->arena, 1, request.layout->item_size, (void *)&(*entry)->item));
    TRY(arena_copy(store->arena, request.description, 1, request.layout->description_size,
                   (void *)&request.description));
    (*entry)->request = request;
    for (size_t i = 0; i < WEIGHT_MAX_SOURCES; i++)
        value_retain(request.sources[i]);
    *(store->last ? &store->last->next : &store->first) = *entry;
    store->last = *entry;
    return table_put(&store->entries, &store->pending, key, *entry);
}

Status store_request(WeightStore *store, WeightRequest request, void *item) {
    String key;
    TRY(make_key(&store->pending, &request, &key));
    StoreEntry *entry = table_get(&store->entries, key);
    if (!entry)
        TRY(add_entry(store, request, key, &entry));
    Recipient *recipient;
    TRY(ARENA_NEW(&store->pending, recipient, 1));
    *recipient = (Recipient){item, entry->recipients};
    entry->recipients = recipient;
    return OK;
}

/* ---- Defaults ---- */

static String address_of(Value *const *value) {
    return (String){(const char *)value, sizeof *value};
}

static void release_default(void *stored) {
    value_release(((StoredDefault *)stored)->value);
}

Status store_default(WeightStore *store, Value *value, StoredDefault **result) {
    TRY(ARENA_NEW(store->arena, *result, 1));
    **result = (StoredDefault){value_retain(value), value->dtype, value->shape};
    TRY(arena_defer(store->arena, release_default, *result));
    return table_put(&store->defaults, &store->pending, address_of(&(*result)->value), *result);
}

/* If the source is a default that nothing else reads, the packed form stands in for it. */
static void replace_default(WeightStore *store, const StoreEntry *entry, const WeightPacking *packing) {
    const WeightLayout *layout = entry->request.layout;
    StoredDefault *stored = table_get(&store->defaults, address_of(packing->sources));
    if (!stored || stored->value->references != 2 || !layout->restore || !layout->is_lossless(packing))
        return;
    value_release(stored->value);
    stored->value = NULL;
    stored->packed = entry;
}

Status stored_default_get(const StoredDefault *stored, onnxd_budget *budget, Value **value) {
    *value = value_retain(stored->value);
    if (*value)
        return OK;
    TRY(tensor_new(budget, stored->dtype, &stored->shape, value));
    const WeightRequest *request = &stored->packed->request;
    Arena scratch = {.budget = budget};
    Status status = request->layout->restore(
        &(WeightPacking){value, request->description, stored->packed->item, NULL, &scratch});
    arena_free(&scratch);
    if (status) {
        value_release(*value);
        *value = NULL;
    }
    return status;
}

/* ---- Packing ---- */

size_t unbudgeted_bytes(const Value *tensor) {
    const Value *owner = tensor->owner ? tensor->owner : tensor;
    return owner->kind == ONNXD_TENSOR && !memory_budget(owner) ? tensor_bytes(owner) : 0;
}

static Status pack_entry(WeightStore *store, const StoreEntry *entry, Arena *scratch) {
    const WeightRequest *request = &entry->request;
    WeightPacking packing = {request->sources, request->description, entry->item, store->arena, scratch};
    replace_default(store, entry, &packing);
    packing.may_overwrite = tensor_is_exclusive(request->sources[0]);
    TRY(request->layout->pack(&packing));
    for (const Recipient *recipient = entry->recipients; recipient; recipient = recipient->next)
        memcpy(recipient->item, entry->item, request->layout->item_size);
    if (!packing.overwritten)
        return OK;
    store->overwritten_bytes += unbudgeted_bytes(request->sources[0]);
    return value_keep(store->arena, value_retain(request->sources[0]));
}

static void drop_first_entry(WeightStore *store) {
    for (size_t i = 0; i < WEIGHT_MAX_SOURCES; i++)
        value_release(store->first->request.sources[i]);
    store->first = store->first->next;
}

Status store_pack(WeightStore *store) {
    for (; store->first; drop_first_entry(store)) {
        if (onnxd_memory_usage().idle_bytes > MOST_IDLE_WHILE_PACKING)
            onnxd_memory_trim();
        Arena scratch = {.budget = store->arena->budget};
        Status status = pack_entry(store, store->first, &scratch);
        arena_free(&scratch);
        TRY(status);
    }
    return OK;
}

void store_abandon(WeightStore *store) {
    while (store->first)
        drop_first_entry(store);
    arena_free(&store->pending);
}

Status packing_floats(const WeightPacking *packing, size_t source, const float **floats) {
    const Value *tensor = packing->sources[source];
    *floats = tensor ? tensor->f32 : NULL;
    if (!tensor || tensor->dtype == ONNXD_FLOAT)
        return OK;
    float *wide;
    TRY(PACKING_SCRATCH(packing, wide, tensor->count));
    onnxd_convert(tensor->dtype, tensor->data, ONNXD_FLOAT, wide, tensor->count);
    *floats = wide;
    return OK;
}
