/* The engine's side of the accounted allocator (onnxd_alloc). */
#ifndef ENGINE_RUNTIME_MEMORY_H
#define ENGINE_RUNTIME_MEMORY_H

#include "engine/runtime/error.h"

/* count * size, with room left to add headers and padding. */
static inline Status memory_bytes(size_t count, size_t size, size_t *bytes) {
    if (__builtin_mul_overflow(count, size, bytes) || *bytes > SIZE_MAX / 2)
        return too_large("needs memory for %zu items of %zu bytes", count, size);
    return OK;
}

/* `count` cleared items from onnxd_alloc, into *(void **)result. The product is overflow-checked. */
Status memory_new(onnxd_budget *budget, size_t count, size_t size, void *result);
#define MEMORY_NEW(budget, pointer, count) memory_new(budget, count, sizeof(*(pointer)), (void *)&(pointer))

/* The size and the budget that `memory` was allocated with. */
size_t memory_size(const void *memory);
onnxd_budget *memory_budget(const void *memory);

/* Caps what the free lists hold. */
void memory_set_idle_limit(size_t bytes);

onnxd_budget *budget_retain(onnxd_budget *budget);
/* Goes before the message of what is too large for this budget or its children. It must outlive them. */
void budget_explain(onnxd_budget *budget, const char *explanation);
/* Frees something that was kept only in case it is wanted again, and returns whether there was any. It may be
 * called wherever memory is charged, on any thread. */
typedef bool MemoryReclaimer(void);
/* Charges for such spare memory. The budget and those above it call `reclaim` before they refuse a charge
 * that would fit without it. */
Status budget_charge_spare(onnxd_budget *budget, size_t bytes, MemoryReclaimer *reclaim);
void budget_refund_spare(onnxd_budget *budget, size_t bytes);
/* Whether a budget above it has ever refused a charge that came through it. */
bool budget_has_refused(const onnxd_budget *budget);
/* Makes `payer`, which may be NULL, pay for the memory and the budgets that this thread makes without naming
 * a budget. */
void memory_set_default_payer(onnxd_budget *payer);
onnxd_budget *memory_default_payer(void);
/* Leaves only its parents' limits. Call it while no other thread can charge the budget. */
void budget_lift_limit(onnxd_budget *budget);

#endif
