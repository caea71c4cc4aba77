/* The board on which parallel loops are offered to idle workers. For pool.c. */
#ifndef ENGINE_RUNTIME_LOOPS_H
#define ENGINE_RUNTIME_LOOPS_H

#include "engine/runtime/pool.h"

#include <stdalign.h>
#include <stdatomic.h>

typedef struct {
    alignas(64) struct SharedLoop *_Atomic loop; /* NULL once it has no tiles left */
    atomic_int visitors;                         /* workers that may be looking at `loop` */
    atomic_bool claimed;
} LoopSlot;

typedef struct {
    LoopSlot *slots;
    int slot_count;                     /* one for each worker */
    const atomic_size_t *waiting_tasks; /* helpers leave a loop as soon as there is one */
    void (*wake_helpers)(Pool *pool, size_t wanted);
    Pool *pool;
} LoopBoard;

/* `board` may be NULL. */
Status loops_run(LoopBoard *board, const ParallelLoop *loop);
/* Works on any loop on offer. Returns whether there was one. */
bool loops_help(LoopBoard *board);

static inline void cpu_relax(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif
