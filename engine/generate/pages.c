#include "engine/generate/pages.h"

#include "engine/runtime/memory.h"
#include "kernels/attention/attention.h"

#include <pthread.h>

/* Of one decoder. It bounds the search among first pages, which all lie in one bucket. */
enum { MOST_KEPT_PAGES = 8192 };
/* A page's header lies this many floats before it. */
enum { PAGE_HEADER = 16 };

typedef struct {
    atomic_size_t references;
    struct KeptPage *kept; /* its entry, if any; under the lock */
} PageHeader;

typedef struct KeptPage {
    struct KeptPage *next_in_bucket, *older, *newer;
    PageStore *store;
    float *page;
    onnxd_budget *payer; /* retained */
    size_t bytes;
    uint64_t entry, previous;
    int32_t tokens[ATTENTION_PAGE_KEYS];
    size_t count, scope_size;
    char scope[];
} KeptPage;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static KeptPage ring = {.older = &ring, .newer = &ring}; /* its `newer` is the oldest */
static atomic_size_t kept_bytes;
static uint64_t last_entry;

static size_t page_bytes(const PageStore *store) {
    return store->floats * sizeof(float);
}

static PageHeader *header_of(float *page) {
    return (PageHeader *)(page - PAGE_HEADER);
}

Status page_new(PageStore *store, float **page) {
    float *memory;
    TRY(onnxd_alloc(NULL, page_bytes(store) + PAGE_HEADER * sizeof(float), (void **)&memory));
    *page = memory + PAGE_HEADER;
    *header_of(*page) = (PageHeader){.references = 1};
    store->used++;
    return OK;
}

Status page_copy(PageStore *store, const float *source, float **page) {
    TRY(page_new(store, page));
    memcpy(*page, source, page_bytes(store));
    return OK;
}

float *page_retain(float *page) {
    ++header_of(page)->references;
    return page;
}

void page_release(PageStore *store, float *page) {
    if (!page || --header_of(page)->references)
        return;
    store->used--;
    onnxd_free(page - PAGE_HEADER);
}

/* ---- Under the lock ---- */

static KeptPage **bucket_of(PageStore *store, uint64_t previous) {
    return &store->buckets[previous % PAGE_BUCKETS];
}

static void leave_ring(KeptPage *kept) {
    kept->older->newer = kept->newer;
    kept->newer->older = kept->older;
}

static void join_ring(KeptPage *kept) {
    kept->older = ring.older;
    kept->newer = &ring;
    ring.older = kept->older->newer = kept;
}

static void drop(KeptPage *kept) {
    PageStore *store = kept->store;
    KeptPage **link = bucket_of(store, kept->previous);
    while (*link != kept)
        link = &(*link)->next_in_bucket;
    *link = kept->next_in_bucket;
    leave_ring(kept);
    kept_bytes -= kept->bytes;
    store->kept--;
    header_of(kept->page)->kept = NULL;
    page_release(store, kept->page);
    budget_refund_spare(kept->payer, kept->bytes);
    onnxd_budget_release(kept->payer);
    onnxd_free(kept);
}

static KeptPage *find_closest(PageStore *store, PageKey key, size_t *shared) {
    KeptPage *closest = NULL;
    *shared = 0;
    for (KeptPage *kept = *bucket_of(store, key.previous); kept && *shared < key.count;
         kept = kept->next_in_bucket) {
        if (kept->previous != key.previous ||
            !string_equal((String){kept->scope, kept->scope_size}, key.scope))
            continue;
        size_t same = 0;
        while (same < MIN(kept->count, key.count) && kept->tokens[same] == key.tokens[same])
            same++;
        if (same > *shared) {
            *shared = same;
            closest = kept;
        }
    }
    return closest;
}

/* An entry that has all of the key's tokens stays; one that has only its first tokens gives way. */
static uint64_t insert(KeptPage **new, PageKey key, size_t limit) {
    KeptPage *kept = *new;
    PageStore *store = kept->store;
    size_t shared;
    KeptPage *closest = find_closest(store, key, &shared);
    if (closest && shared == key.count)
        return closest->entry;
    if (closest && shared == closest->count)
        drop(closest);
    /* A fork keeps the pages that it shares anew if one before them was dropped. The old entry is then out of
     * any prompt's reach. */
    PageHeader *header = header_of(kept->page);
    if (header->kept)
        drop(header->kept);
    while (ring.newer != &ring && (kept_bytes + kept->bytes > limit || store->kept >= MOST_KEPT_PAGES))
        drop(ring.newer);
    kept->next_in_bucket = *bucket_of(store, key.previous);
    *bucket_of(store, key.previous) = kept;
    join_ring(kept);
    page_retain(kept->page);
    header->kept = kept;
    budget_retain(kept->payer);
    kept_bytes += kept->bytes;
    store->kept++;
    *new = NULL;
    return kept->entry = ++last_entry;
}

/* ---- Taking it ---- */

static bool drop_oldest(void) {
    pthread_mutex_lock(&lock);
    const bool has_any = ring.newer != &ring;
    if (has_any)
        drop(ring.newer);
    pthread_mutex_unlock(&lock);
    return has_any;
}

static PageKey scoped(PageKey key) {
    key.scope.size = key.previous ? 0 : key.scope.size;
    return key;
}

PageMatch pages_find(PageStore *store, PageKey key) {
    PageMatch match = {0};
    pthread_mutex_lock(&lock);
    KeptPage *closest = find_closest(store, scoped(key), &match.shared);
    if (closest) {
        leave_ring(closest);
        join_ring(closest);
        match.page = page_retain(closest->page);
        match.entry = closest->entry;
    }
    pthread_mutex_unlock(&lock);
    return match;
}

uint64_t pages_keep(PageStore *store, PageKey key, float *page, onnxd_budget *budget, size_t limit) {
    const size_t entry_bytes = page_bytes(store) + sizeof(KeptPage);
    if ((key.pages_before + 1) * entry_bytes + key.scope.size > limit)
        return 0;
    key = scoped(key);
    const size_t bytes = entry_bytes + key.scope.size;
    KeptPage *kept = NULL;
    Status shortage = memory_new(NULL, 1, sizeof *kept + key.scope.size, (void *)&kept)
                          ?: budget_charge_spare(budget, bytes, drop_oldest);
    if (shortage) {
        onnxd_error_free(shortage);
        onnxd_free(kept);
        return 0;
    }
    *kept = (KeptPage){.store = store,
                       .page = page,
                       .payer = budget,
                       .bytes = bytes,
                       .previous = key.previous,
                       .count = key.count,
                       .scope_size = key.scope.size};
    memcpy(kept->tokens, key.tokens, key.count * sizeof *key.tokens);
    if (key.scope.size)
        memcpy(kept->scope, key.scope.data, key.scope.size);
    pthread_mutex_lock(&lock);
    const uint64_t entry = insert(&kept, key, limit);
    pthread_mutex_unlock(&lock);
    if (kept)
        budget_refund_spare(budget, bytes);
    onnxd_free(kept);
    return entry;
}

void pages_touch(PageStore *store, uint64_t previous, uint64_t entry) {
    pthread_mutex_lock(&lock);
    KeptPage *kept = *bucket_of(store, previous);
    while (kept && kept->entry != entry)
        kept = kept->next_in_bucket;
    if (kept) {
        leave_ring(kept);
        join_ring(kept);
    }
    pthread_mutex_unlock(&lock);
}

size_t decoders_kept_bytes(void) {
    return kept_bytes;
}

void pages_drop_kept(PageStore *store) {
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < PAGE_BUCKETS; i++)
        while (store->buckets[i])
            drop(store->buckets[i]);
    pthread_mutex_unlock(&lock);
}
