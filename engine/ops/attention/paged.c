#include "engine/ops/attention/paged.h"

#include "engine/ops/attention/rotary.h"
#include "engine/ops/linalg/attention.h"
#include "kernels/vector/vector.h"

#include <math.h>

/* A plan serves every length of the past, so costs are reckoned for this one. */
#define TYPICAL_PAST 1024

typedef struct {
    HeadView q, k, v;
} NewHeads;

static Status find_packed_heads(const OpCall *call, NewHeads *heads) {
    const PagedAttention *params = call->params;
    const Value *all = call->in[PAGED_Q];
    TRY(heads_in_columns(all, "the packed query", 0, all->shape.rank == 3 ? all->shape.dims[2] : 0,
                         params->heads + 2 * params->kv_heads, &heads->q));
    heads->k = heads->v = heads->q;
    heads->q.count = params->heads;
    heads->k.count = heads->v.count = params->kv_heads;
    heads->k.first = params->heads * heads->q.size;
    heads->v.first = (params->heads + params->kv_heads) * heads->q.size;
    return OK;
}

static Status find_heads(const OpCall *call, NewHeads *heads) {
    const PagedAttention *params = call->params;
    const Value *q = call->in[PAGED_Q];
    if (!call->in[PAGED_K])
        return find_packed_heads(call, heads);
    TRY(heads_of(q, "Q", params->heads, &heads->q));
    if (q->shape.rank == 4 && params->q_rows_first)
        heads->q = heads_side_by_side(q, heads->q.batches, heads->q.rows, heads->q.count, heads->q.size);
    TRY(heads_of(call->in[PAGED_K], "K", params->kv_heads, &heads->k));
    return heads_of(call->in[PAGED_V], "V", params->kv_heads, &heads->v);
}

static bool has_shape(const HeadView *heads, int64_t count, int64_t rows, int64_t size) {
    return heads->batches == 1 && heads->count == count && heads->rows == rows && heads->size == size;
}

static bool lacks_or_counts(const Value *input, int64_t count) {
    return !input || input->count == (size_t)count;
}

static Rotation rotation_of(const OpCall *call) {
    const Value *cos = call->in[PAGED_COS];
    return (Rotation){cos, call->in[PAGED_SIN], NULL, cos->shape.rank == 2 ? cos->shape.dims[1] : 1,
                      ((const PagedAttention *)call->params)->interleaved};
}

static Status paged_shape(OpCall *call) {
    const PagedAttention *params = call->params;
    Value *const *in = call->in;
    NewHeads new;
    TRY(find_heads(call, &new));
    const int64_t heads = new.q.count, rows = new.q.rows, size = params->head_size;
    if (!heads || heads % params->kv_heads || !has_shape(&new.q, heads, rows, size) ||
        !has_shape(&new.k, params->kv_heads, rows, size) ||
        !has_shape(&new.v, params->kv_heads, rows, params->value_size) ||
        !lacks_or_counts(in[PAGED_FACTOR], 1) || !lacks_or_counts(in[PAGED_POSITIONS], rows) ||
        !lacks_or_counts(in[PAGED_SINKS], heads) || !lacks_or_counts(in[PAGED_Q_NORM], size) ||
        !lacks_or_counts(in[PAGED_K_NORM], size))
        return invalid_input("the operands of attention do not fit its cache");
    if (in[PAGED_COS]) {
        const Rotation rotation = rotation_of(call);
        TRY(rotation_check(&rotation, 2, size));
    }
    call->flops =
        2.0 * (double)heads * (double)(rows + 1) * TYPICAL_PAST * (double)(size + params->value_size);
    return op_set_shape(call, 0,
                        in[PAGED_Q]->shape.rank == 3 ? SHAPE(1, rows, heads * params->value_size)
                        : params->out_rows_first     ? SHAPE(1, rows, heads, params->value_size)
                                                     : SHAPE(1, heads, rows, params->value_size));
}

/* Both leave *heads a stacked copy. */
static Status normalize(OpCall *call, const Value *weight, float epsilon, HeadView *heads) {
    TRY(heads_duplicate(call, ONNXD_FLOAT, heads));
    heads_normalize(heads, weight, epsilon);
    return OK;
}

static Status rotate(OpCall *call, const Rotation *rotation, HeadView *heads) {
    const HeadView source = *heads;
    TRY(heads_allocate(call, ONNXD_FLOAT, heads));
    return rotate_heads(call, rotation, &source, heads);
}

static Status embed_positions(OpCall *call, size_t past, NewHeads *new) {
    const PagedAttention *params = call->params;
    if (call->in[PAGED_Q_NORM]) {
        TRY(normalize(call, call->in[PAGED_Q_NORM], params->q_epsilon, &new->q));
        TRY(normalize(call, call->in[PAGED_K_NORM], params->k_epsilon, &new->k));
    }
    if (!call->in[PAGED_COS])
        return OK;
    const Value *given = call->in[PAGED_POSITIONS];
    int64_t *positions;
    TRY(OP_SCRATCH(call, positions, new->q.rows));
    for (int64_t i = 0; i < new->q.rows; i++)
        positions[i] = given ? given->i64[i] : (int64_t)past + i;
    Rotation rotation = rotation_of(call);
    rotation.positions = positions;
    return rotate(call, &rotation, &new->q) ?: rotate(call, &rotation, &new->k);
}

static Status paged_run(OpCall *call) {
    const PagedAttention *params = call->params;
    const PagedPlace *place = call->in[PAGED_PLACE]->data;
    const Value *out = call->out[0], *factor = call->in[PAGED_FACTOR], *sinks = call->in[PAGED_SINKS];
    NewHeads new;
    TRY(find_heads(call, &new));
    TRY(embed_positions(call, place->past, &new));
    const int64_t heads = new.q.count, rows = new.q.rows;
    const AttentionSequence sequence = {.queries = rows,
                                        .keys = place->past + rows,
                                        .position = (int64_t)place->past,
                                        .pages = place->pages,
                                        .past = place->past};
    const bool rows_first = out->shape.rank == 3 || params->out_rows_first;
    const HeadView y =
        (rows_first ? heads_side_by_side : heads_stacked)(out, 1, heads, rows, params->value_size);
    const Attention attention = {.batch = 1,
                                 .heads = heads,
                                 .head_size = params->head_size,
                                 .value_size = params->value_size,
                                 .kv_heads = params->kv_heads,
                                 .q = heads_for_core(&new.q),
                                 .k = heads_for_core(&new.k),
                                 .v = heads_for_core(&new.v),
                                 .out = heads_for_core(&y),
                                 .scale = (params->scale ?: 1 / sqrtf((float)params->head_size)) *
                                          (factor ? factor->f32[0] : 1),
                                 .sequences = &sequence,
                                 .before = params->before,
                                 .after = {true, 0},
                                 .is_paged = true,
                                 .page_offset = params->page_offset,
                                 .softcap = params->softcap,
                                 .sinks = sinks ? sinks->f32 : NULL};
    return attention_append(call, &attention) ?: attention_run(call, &attention);
}

const OpImpl paged_attention_impl = {.name = "PagedAttention", .shape = paged_shape, .run = paged_run};
