/* Parallel loops, without locks.
 *
 * A loop is cut into one range for each thread, and a thread that has finished its own takes tiles from
 * the others. The owner always starts on the first range, so successive operators tend to find their part
 * of a tensor in the same core's cache. The owner can finish alone: helpers are never waited for, except
 * to end the tile that they hold. The loop lives on the owner's stack; a slot's count of visitors keeps
 * the owner from returning while anyone can still reach it. */
#include "engine/runtime/loops.h"

#include "kernels/isa/isa.h"

#include <sched.h>
#include <time.h>

#define MOST_RANGES 32
#define TILES_PER_THREAD 16
/* In cycles. Sharing costs a few cache misses on each side; a long tile delays cancelling and yielding. */
#define SMALLEST_SHARED_LOOP 24000.0
#define SMALLEST_TILE 6000.0
#define LARGEST_TILE 1000000.0

typedef struct {
    alignas(64) atomic_size_t next;
    size_t end;
} TileRange;

typedef struct SharedLoop {
    const ParallelLoop *loop;
    size_t tile_items, range_count;
    FloatMode float_mode;
    atomic_size_t arrivals;
    TileRange ranges[MOST_RANGES];
} SharedLoop;

typedef struct {
    size_t range, ranges_left;
    Tile tile;
} Participant;

static bool next_tile(SharedLoop *shared, Participant *participant) {
    for (; participant->ranges_left; participant->ranges_left--, participant->range++) {
        TileRange *range = &shared->ranges[participant->range % shared->range_count];
        const size_t begin =
            atomic_fetch_add_explicit(&range->next, shared->tile_items, memory_order_relaxed);
        if (begin < range->end) {
            participant->tile.begin = begin;
            participant->tile.end = MIN(begin + shared->tile_items, range->end);
            return true;
        }
    }
    return false;
}

static Status allocate_scratch(const ParallelLoop *loop, void **scratch) {
    return loop->scratch_bytes ? onnxd_alloc(loop->budget, loop->scratch_bytes, scratch) : OK;
}

static void help_with(LoopBoard *board, LoopSlot *slot, SharedLoop *shared) {
    const ParallelLoop *loop = shared->loop;
    Participant helper = {++shared->arrivals, shared->range_count};
    Status no_scratch = allocate_scratch(loop, &helper.tile.scratch);
    const FloatMode own_mode = float_mode_get();
    float_mode_set(shared->float_mode);
    while (!no_scratch && !*board->waiting_tasks && slot->loop && next_tile(shared, &helper))
        loop->function(loop->argument, helper.tile);
    float_mode_set(own_mode);
    if (no_scratch || !helper.ranges_left)
        slot->loop = NULL;
    onnxd_error_free(no_scratch);
    onnxd_free(helper.tile.scratch);
}

bool loops_help(LoopBoard *board) {
    bool helped = false;
    for (LoopSlot *slot = board->slots; slot < board->slots + board->slot_count; slot++) {
        if (!atomic_load_explicit(&slot->loop, memory_order_relaxed))
            continue;
        slot->visitors++;
        SharedLoop *shared = slot->loop;
        if (shared)
            help_with(board, slot, shared);
        slot->visitors--;
        helped = true;
    }
    return helped;
}

static LoopSlot *claim_slot(LoopBoard *board) {
    for (LoopSlot *slot = board->slots; slot < board->slots + board->slot_count; slot++)
        if (!atomic_exchange(&slot->claimed, true))
            return slot;
    return NULL;
}

/* A helper's last tile is short unless its thread was preempted, and then spinning only delays it. */
static void withdraw(LoopSlot *slot) {
    const unsigned spins = 2000, yields = 4000;
    slot->loop = NULL;
    for (unsigned round = 0; slot->visitors; round++) {
        if (round < spins)
            cpu_relax();
        else if (round < spins + yields)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
    }
    slot->claimed = false;
}

static void divide(SharedLoop *shared, const ParallelLoop *loop, size_t threads) {
    const double cycles = MAX(loop->cycles, 0.01), total = cycles * (double)loop->count;
    const double share = threads > 1 ? total / (double)(threads * TILES_PER_THREAD) : total;
    shared->loop = loop;
    shared->tile_items = MAX((size_t)(CLAMP(share, SMALLEST_TILE, LARGEST_TILE) / cycles + 0.5), (size_t)1);
    /* Whole cache lines, where items are single elements. */
    if (shared->tile_items > 256)
        shared->tile_items = ROUND_UP(shared->tile_items, 64);
    const size_t tiles = CEIL_DIV(loop->count, shared->tile_items);
    shared->range_count = MIN(MIN(threads, tiles), (size_t)MOST_RANGES);
    shared->float_mode = float_mode_get();
    atomic_init(&shared->arrivals, 0);
    for (size_t i = 0; i < shared->range_count; i++) {
        atomic_init(&shared->ranges[i].next, tiles * i / shared->range_count * shared->tile_items);
        shared->ranges[i].end = MIN(tiles * (i + 1) / shared->range_count * shared->tile_items, loop->count);
    }
}

Status loops_run(LoopBoard *board, const ParallelLoop *loop) {
    if (!loop->count)
        return OK;
    Participant owner = {0};
    TRY(allocate_scratch(loop, &owner.tile.scratch));
    const bool worth_sharing = board && board->slot_count > 1 && loop->count > 1 &&
                               loop->cycles * (double)loop->count >= SMALLEST_SHARED_LOOP;
    LoopSlot *slot = worth_sharing ? claim_slot(board) : NULL;
    SharedLoop shared;
    divide(&shared, loop, slot ? board->slot_count : 1);
    owner.ranges_left = shared.range_count;
    if (slot) {
        slot->loop = &shared;
        board->wake_helpers(board->pool, CEIL_DIV(loop->count, shared.tile_items) - 1);
    }
    Status status = OK;
    for (bool first = true; !status && next_tile(&shared, &owner); first = false) {
        status = first ? OK : loop->checkpoint(loop->context);
        if (!status)
            loop->function(loop->argument, owner.tile);
    }
    if (slot)
        withdraw(slot);
    onnxd_free(owner.tile.scratch);
    return status;
}
