/* A decoder's pages of keys and values, and those of them that are kept for later sequences.
 *
 * A page that more than one holder has is never written. A kept page is known by its tokens and by the entry
 * of the page before it, or by a scope if it is the first; all are compared whole, so none is ever mistaken.
 * A page has at most one entry.
 *
 * Locks: one guards the kept pages of all decoders, which are dropped least recently used first. No budget is
 * charged under it, since a budget that is short takes it. */
#ifndef ENGINE_GENERATE_PAGES_H
#define ENGINE_GENERATE_PAGES_H

#include "engine/generate/decoder.h"

enum { PAGE_BUCKETS = 512 };

/* Set `floats`, and clear the rest. */
typedef struct {
    size_t floats;
    atomic_size_t used, kept; /* pages */
    struct KeptPage *buckets[PAGE_BUCKETS];
} PageStore;

Status page_new(PageStore *store, float **page);
Status page_copy(PageStore *store, const float *source, float **page);
float *page_retain(float *page);
void page_release(PageStore *store, float *page);

typedef struct {
    uint64_t previous; /* the entry of the page before, or 0 */
    String scope;
    const int32_t *tokens;
    size_t count; /* at most a page's */
    size_t pages_before;
} PageKey;

typedef struct {
    float *page; /* retained; NULL if not even one token is shared */
    size_t shared;
    uint64_t entry;
} PageMatch;

/* The kept page that shares the most of the key's first tokens. It becomes the last to be dropped. */
PageMatch pages_find(PageStore *store, PageKey key);
/* Returns the entry that now stands for the key, or 0 if there is no room for it beside the pages before it,
 * without which it is of no use. */
uint64_t pages_keep(PageStore *store, PageKey key, float *page, onnxd_budget *budget, size_t limit);
/* Makes an entry the last to be dropped. */
void pages_touch(PageStore *store, uint64_t previous, uint64_t entry);
void pages_drop_kept(PageStore *store);

#endif
