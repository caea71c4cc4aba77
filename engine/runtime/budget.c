/* Budgets take no lock: a charge climbs the chain of parents, and is taken back if one is full. */
#include "engine/runtime/memory.h"

#include <stdatomic.h>

struct onnxd_budget {
    atomic_size_t references, used;
    atomic_size_t spare; /* the part of `used` that `reclaim` can free */
    size_t limit;
    onnxd_budget *parent;
    const char *explanation; /* or NULL */
    _Atomic(MemoryReclaimer *) reclaim;
    atomic_bool has_refused;
};

static _Thread_local onnxd_budget *default_payer;

void memory_set_default_payer(onnxd_budget *payer) {
    default_payer = payer;
}

onnxd_budget *memory_default_payer(void) {
    return default_payer;
}

bool budget_has_refused(const onnxd_budget *budget) {
    return budget->has_refused;
}

onnxd_error *onnxd_budget_new(size_t limit, onnxd_budget *parent, onnxd_budget **budget) {
    TRY(MEMORY_NEW(NULL, *budget, 1));
    (*budget)->references = 1;
    (*budget)->limit = limit;
    (*budget)->parent = budget_retain(parent ?: default_payer);
    return OK;
}

onnxd_budget *budget_retain(onnxd_budget *budget) {
    if (budget)
        atomic_fetch_add_explicit(&budget->references, 1, memory_order_relaxed);
    return budget;
}

void budget_explain(onnxd_budget *budget, const char *explanation) {
    budget->explanation = explanation;
}

static Status explain(const onnxd_budget *budget, Status error) {
    while (budget && !budget->explanation)
        budget = budget->parent;
    return budget ? onnxd_error_wrap(error, "%s", budget->explanation) : error;
}

void budget_lift_limit(onnxd_budget *budget) {
    budget->limit = SIZE_MAX;
}

void onnxd_budget_release(onnxd_budget *budget) {
    while (budget && atomic_fetch_sub(&budget->references, 1) == 1) {
        onnxd_budget *parent = budget->parent;
        onnxd_budget_refund(parent, budget->used);
        onnxd_free(budget);
        budget = parent;
    }
}

static bool try_charge(onnxd_budget *budget, size_t bytes) {
    size_t used = atomic_load_explicit(&budget->used, memory_order_relaxed);
    do {
        if (bytes > budget->limit - used)
            return false;
    } while (!atomic_compare_exchange_weak(&budget->used, &used, used + bytes));
    return true;
}

static bool fits_without_spare(const onnxd_budget *budget, size_t bytes) {
    for (; budget; budget = budget->parent) {
        /* In this order, so that what another thread is reclaiming counts as free. */
        const size_t spare = budget->spare, used = budget->used;
        if (bytes > budget->limit - (used > spare ? used - spare : 0))
            return false;
    }
    return true;
}

static bool charge_after_reclaiming(onnxd_budget *budget, size_t bytes) {
    MemoryReclaimer *reclaim = budget->reclaim;
    if (!reclaim || !fits_without_spare(budget, bytes))
        return false;
    while (reclaim())
        if (try_charge(budget, bytes))
            return true;
    return try_charge(budget, bytes); /* another thread may have reclaimed the last of it */
}

static Status refusal(const onnxd_budget *charged, const onnxd_budget *full, size_t bytes) {
    const double mib = 1 << 20;
    const size_t own = charged->used;
    if (full == charged || own > full->limit || bytes > full->limit - own)
        return explain(
            charged, too_large("needs %.1f MiB more memory, with %.1f MiB in use, and the limit is %.1f MiB",
                               bytes / mib, own / mib, full->limit / mib));
    return onnxd_error_new(ONNXD_NO_MEMORY, "needs %.1f MiB more memory, and the shared %.1f MiB are in use",
                           bytes / mib, full->limit / mib);
}

onnxd_error *onnxd_budget_charge(onnxd_budget *budget, size_t bytes) {
    for (onnxd_budget *level = budget; level; level = level->parent) {
        if (try_charge(level, bytes) || charge_after_reclaiming(level, bytes))
            continue;
        for (onnxd_budget *charged = budget; charged != level; charged = charged->parent) {
            charged->used -= bytes;
            charged->has_refused = true;
        }
        return refusal(budget, level, bytes);
    }
    return OK;
}

void onnxd_budget_refund(onnxd_budget *budget, size_t bytes) {
    for (; budget; budget = budget->parent)
        budget->used -= bytes;
}

Status budget_charge_spare(onnxd_budget *budget, size_t bytes, MemoryReclaimer *reclaim) {
    TRY(onnxd_budget_charge(budget, bytes));
    for (; budget; budget = budget->parent) {
        budget->reclaim = reclaim;
        budget->spare += bytes;
    }
    return OK;
}

void budget_refund_spare(onnxd_budget *budget, size_t bytes) {
    onnxd_budget_refund(budget, bytes);
    for (; budget; budget = budget->parent)
        budget->spare -= bytes;
}

size_t onnxd_budget_used(const onnxd_budget *budget) {
    return budget ? budget->used : 0;
}
