#include "engine/ops/linalg/attention.h"

#include "engine/ops/linalg/product.h"

static void survey_tile(void *plan, Tile tile) {
    for (size_t row = tile.begin; row < tile.end; row++)
        attention_survey(plan, row, tile.scratch);
}

static void compute_tile(void *plan, Tile tile) {
    for (size_t item = tile.begin; item < tile.end; item++)
        attention_compute(plan, item, tile.scratch);
}

Status attention_run(OpCall *call, const Attention *a) {
    if (!a->batch || !a->heads)
        return OK;
    TRY(product_check_size(MAX(MAX(a->keys, a->queries), MAX(a->head_size, a->value_size)) +
                           ATTENTION_PAGE_KEYS));
    TRY(product_check_size(MAX(a->k.row_stride, a->v.row_stride)));
    AttentionPlan plan = attention_plan(a, call->route, op_threads(call));
    if (plan.mask_rows) {
        TRY(OP_SCRATCH(call, plan.surveys, plan.mask_rows));
        TRY(op_parallel_scratch(call, plan.mask_rows, 50 + 0.5 * (double)a->keys, a->keys * sizeof(float),
                                survey_tile, &plan));
    }
    return op_parallel_scratch(call, plan.items, plan.item_cycles, plan.scratch_floats * sizeof(float),
                               compute_tile, &plan);
}

static void append_tile(void *argument, Tile tile) {
    const Attention *a = argument;
    for (size_t item = tile.begin; item < tile.end; item++)
        attention_append_head(a, item / a->kv_heads, item % a->kv_heads);
}

Status attention_append(OpCall *call, const Attention *a) {
    size_t most = 0;
    for (size_t i = 0; i < a->batch; i++)
        most = MAX(most, a->sequences[i].keys - a->sequences[i].past);
    return op_parallel(call, a->batch * a->kv_heads, (double)(most * (a->head_size + a->value_size)),
                       append_tile, (void *)a);
}
