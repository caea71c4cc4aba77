/* The accounted allocator.
 *
 * Small blocks come straight from malloc. Larger ones are rounded up to a size class and reused through
 * free lists, because fresh pages cost more than most operators do. The lists are sharded by thread and
 * last-in first-out, so a thread tends to get back the block that is still in its cache. The largest are
 * mapped, not taken from malloc, so that trimming really returns them.
 *
 * Locks: one for each shard and one for the region, never two at once, and nothing else is taken under one.
 */
#include "engine/runtime/memory.h"

#include "engine/runtime/util.h"
#include "kernels/isa/sanitizer.h"

#include <malloc.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define ALIGNMENT 64
#define PAGE ((size_t)getpagesize())
#define HUGE_PAGE ((size_t)2 << 20)
#define REGION ((size_t)128 << 20)
#define SMALLEST_POOLED ((size_t)16 << 10)
#define SMALLEST_MAPPED ((size_t)128 << 10)
#define LARGEST_BLOCK ((size_t)1 << 46)
#define CLASSES_PER_DOUBLING 8
#define CLASS_COUNT (48 * CLASSES_PER_DOUBLING)
#define SHARD_COUNT 8

/* AddressSanitizer has to see each block's exact end and lifetime. */
#define EXACT_BLOCKS ADDRESS_SANITIZER

/* Stands just before the memory handed out. */
typedef struct MemoryBlock {
    void *base;      /* what malloc or mmap gave */
    size_t capacity; /* of a pooled block; else 0 */
    uint64_t size : 63;
    uint64_t payer_is_unnamed : 1; /* `budget` is the default payer, or NULL */
    union {
        onnxd_budget *budget;
        struct MemoryBlock *next_idle;
    };
#if ADDRESS_SANITIZER
    char guard[ALIGNMENT / 2];
#endif
} MemoryBlock;

typedef struct {
    alignas(ALIGNMENT) pthread_mutex_t lock;
    MemoryBlock *_Atomic idle[CLASS_COUNT]; /* written under the lock; read without it only as a hint */
} Shard;

#define EMPTY_SHARD \
    { .lock = PTHREAD_MUTEX_INITIALIZER }
static Shard shards[SHARD_COUNT] = {EMPTY_SHARD, EMPTY_SHARD, EMPTY_SHARD, EMPTY_SHARD,
                                    EMPTY_SHARD, EMPTY_SHARD, EMPTY_SHARD, EMPTY_SHARD};
static struct {
    pthread_mutex_t lock;
    char *cursor;
    size_t room;
} region = {PTHREAD_MUTEX_INITIALIZER};
static atomic_size_t live_bytes, idle_bytes, idle_limit = (size_t)256 << 20;
static bool (*injected_failure)(void *user);
static void *injected_failure_user;

static size_t own_shard(void) {
    static atomic_size_t threads_seen;
    static _Thread_local size_t number;
    if (!number)
        number = ++threads_seen;
    return number % SHARD_COUNT;
}

static size_t size_class(size_t size, size_t *capacity) {
    const int doubling = 63 - __builtin_clzll(size - 1);
    const size_t step = ((size_t)1 << doubling) / CLASSES_PER_DOUBLING;
    *capacity = ROUND_UP(size, step);
    return (size_t)doubling * CLASSES_PER_DOUBLING + *capacity / step - CLASSES_PER_DOUBLING - 1;
}

static MemoryBlock *block_at(void *base, size_t capacity) {
    const size_t offset = ROUND_UP((uintptr_t)base + sizeof(MemoryBlock), ALIGNMENT) - (uintptr_t)base;
    MemoryBlock *block = (MemoryBlock *)((char *)base + offset) - 1;
    *block = (MemoryBlock){.base = base, .capacity = capacity};
    POISON(block->guard, sizeof block->guard);
    return block;
}

static MemoryBlock *heap_block(size_t size, size_t capacity) {
    void *base = NULL;
    if (!EXACT_BLOCKS)
        base = malloc(size + sizeof(MemoryBlock) + ALIGNMENT - 16);
    else if (posix_memalign(&base, ALIGNMENT, size + ALIGNMENT))
        return NULL;
    return base ? block_at(base, capacity) : NULL;
}

/* Address space in whole huge pages, which spare the TLB and nearly all page faults. */
static char *map_region(size_t length) {
    char *base = mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED)
        return NULL;
    const size_t lead = ROUND_UP((uintptr_t)base, HUGE_PAGE) - (uintptr_t)base;
    if (lead)
        munmap(base, lead);
    munmap(base + lead + length, HUGE_PAGE - lead);
    madvise(base + lead, length, MADV_HUGEPAGE);
    return base + lead;
}

static size_t mapped_length(size_t capacity) {
    return ROUND_UP(capacity + ALIGNMENT, PAGE);
}

static void drop_region(void) {
    if (region.room)
        munmap(region.cursor, region.room);
    region.room = 0;
}

/* Blocks are cut from a region one after another, so that small ones share huge pages too. */
static MemoryBlock *mapped_block(size_t capacity) {
    const size_t length = mapped_length(capacity);
    char *base = NULL;
    if (length > REGION / 4) {
        base = map_region(length);
    } else {
        pthread_mutex_lock(&region.lock);
        if (length > region.room) {
            drop_region();
            region.cursor = map_region(REGION);
            region.room = region.cursor ? REGION : 0;
        }
        if (region.room) {
            base = region.cursor;
            region.cursor += length;
            region.room -= length;
        }
        pthread_mutex_unlock(&region.lock);
    }
    return base ? block_at(base, capacity) : NULL;
}

static void destroy_block(MemoryBlock *block) {
    if (block->capacity >= SMALLEST_MAPPED)
        munmap(block->base, mapped_length(block->capacity));
    else
        free(block->base);
}

static MemoryBlock *take_idle(Shard *shard, size_t class) {
    if (!atomic_load_explicit(&shard->idle[class], memory_order_relaxed))
        return NULL;
    pthread_mutex_lock(&shard->lock);
    MemoryBlock *block = shard->idle[class];
    if (block) {
        atomic_store_explicit(&shard->idle[class], block->next_idle, memory_order_relaxed);
        idle_bytes -= block->capacity;
    }
    pthread_mutex_unlock(&shard->lock);
    return block;
}

static MemoryBlock *get_block(size_t size) {
    if (size < SMALLEST_POOLED || EXACT_BLOCKS)
        return heap_block(size, 0);
    size_t capacity;
    const size_t class = size_class(size, &capacity), first = own_shard();
    for (size_t i = 0; i < SHARD_COUNT; i++) {
        MemoryBlock *block = take_idle(&shards[(first + i) % SHARD_COUNT], class);
        if (block)
            return block;
    }
    return capacity >= SMALLEST_MAPPED ? mapped_block(capacity) : heap_block(capacity, capacity);
}

static void put_block(MemoryBlock *block) {
    if (!block->capacity || idle_bytes + block->capacity > idle_limit) {
        destroy_block(block);
        return;
    }
    size_t capacity;
    const size_t class = size_class(block->capacity, &capacity);
    Shard *shard = &shards[own_shard()];
    pthread_mutex_lock(&shard->lock);
    idle_bytes += capacity;
    block->next_idle = shard->idle[class];
    atomic_store_explicit(&shard->idle[class], block, memory_order_relaxed);
    pthread_mutex_unlock(&shard->lock);
}

/* The header counts too, so that a great many empty values still fill a budget. */
static size_t charge_for(size_t size) {
    return size + ALIGNMENT;
}

onnxd_error *onnxd_alloc(onnxd_budget *budget, size_t bytes, void **memory) {
    *memory = NULL;
    if (bytes > LARGEST_BLOCK)
        return too_large("needs %zu bytes of memory in one piece", bytes);
    if (injected_failure && injected_failure(injected_failure_user))
        return out_of_memory();
    const bool is_unnamed = !budget;
    budget = budget ?: memory_default_payer();
    TRY(onnxd_budget_charge(budget, charge_for(bytes)));
    MemoryBlock *block = get_block(bytes);
    if (!block) {
        onnxd_budget_refund(budget, charge_for(bytes));
        return out_of_memory();
    }
    block->size = bytes;
    block->payer_is_unnamed = is_unnamed;
    block->budget = budget_retain(budget);
    atomic_fetch_add_explicit(&live_bytes, bytes, memory_order_relaxed);
    *memory = block + 1;
    return OK;
}

void onnxd_free(void *memory) {
    if (!memory)
        return;
    MemoryBlock *block = (MemoryBlock *)memory - 1;
    onnxd_budget *budget = block->budget;
    const size_t size = block->size;
    put_block(block);
    atomic_fetch_sub_explicit(&live_bytes, size, memory_order_relaxed);
    onnxd_budget_refund(budget, charge_for(size));
    onnxd_budget_release(budget);
}

Status memory_new(onnxd_budget *budget, size_t count, size_t size, void *result) {
    size_t bytes;
    TRY(memory_bytes(count, size, &bytes));
    TRY(onnxd_alloc(budget, bytes, result));
    memset(*(void **)result, 0, bytes);
    return OK;
}

size_t memory_size(const void *memory) {
    return ((const MemoryBlock *)memory - 1)->size;
}

onnxd_budget *memory_budget(const void *memory) {
    const MemoryBlock *block = (const MemoryBlock *)memory - 1;
    return block->payer_is_unnamed ? NULL : block->budget;
}

void memory_set_idle_limit(size_t bytes) {
    idle_limit = bytes;
}

onnxd_memory_stats onnxd_memory_usage(void) {
    return (onnxd_memory_stats){live_bytes, idle_bytes};
}

void onnxd_memory_trim(void) {
    for (size_t shard = 0; shard < SHARD_COUNT; shard++)
        for (size_t class = 0; class < CLASS_COUNT; class ++)
            for (MemoryBlock *block; (block = take_idle(&shards[shard], class));)
                destroy_block(block);
#ifdef __GLIBC__
    /* Where malloc is replaced, as by a sanitizer, the first call sets up glibc's own, which is not
     * thread-safe. */
    static pthread_mutex_t trimming = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&trimming);
    malloc_trim(0);
    pthread_mutex_unlock(&trimming);
#endif
}

void onnxd_memory_inject_failure(bool (*should_fail)(void *user), void *user) {
    injected_failure = should_fail;
    injected_failure_user = user;
}
