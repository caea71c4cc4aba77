/* LinearAttention: each state head is a matrix [key size, value size] that every token decays and adds to. */
#include "engine/ops/attention/heads.h"
#include "kernels/vector/vector.h"

#include <math.h>

enum { IN_QUERY, IN_KEY, IN_VALUE, IN_PAST, IN_DECAY, IN_BETA };
enum { OUT_Y, OUT_PRESENT, OUT_STATES };

typedef struct {
    const OpCall *call;
    HeadView q, k, v, y; /* there is a state for each head of v */
} Recurrence;

static Status linear_types(Node *node, Compiler *compiler) {
    (void)compiler;
    const Type state = node->inputs[node_input(node, IN_PAST) ? IN_PAST : IN_QUERY]->type;
    op_set_type(node, OUT_PRESENT, state);
    op_set_type(node, OUT_STATES, state);
    return OK;
}

static Status linear_prepare(Node *node, Compiler *compiler) {
    (void)compiler;
    const LinearAttentionAttrs *attrs = node->attrs;
    enum { GATED = 1, DELTA = 2 };
    int rule;
    TRY(OP_CHOICE("update_rule", attrs->update_rule, &rule, "linear", "gated", "delta", "gated_delta"));
    if (!(rule & GATED) != !node_input(node, IN_DECAY) || !(rule & DELTA) != !node_input(node, IN_BETA))
        return invalid_model("update_rule '%.*s' takes %s decay and %s beta", STRING_ARGS(attrs->update_rule),
                             rule & GATED ? "a" : "no", rule & DELTA ? "a" : "no");
    const int64_t queries = attrs->q_num_heads, keys = attrs->kv_num_heads, values = attrs->v_num_heads;
    if (queries < 1 || keys < 1 || values < 0 || queries % keys ||
        (values && (queries != keys || values % keys)))
        return invalid_model("q_num_heads %lld, kv_num_heads %lld and v_num_heads %lld do not fit together",
                             (long long)queries, (long long)keys, (long long)values);
    return OK;
}

/* A gate is [batch, sequence, width], of either width. */
static Status check_gate(const Value *gate, const char *name, const HeadView *q, int64_t width,
                         int64_t other_width) {
    if (gate && shape_equal(&gate->shape, SHAPE(q->batches, q->rows, other_width)))
        return OK;
    return expect_shape(gate, name, SHAPE(q->batches, q->rows, width));
}

static Status describe(const OpCall *call, Recurrence *r) {
    const LinearAttentionAttrs *attrs = call->attrs;
    const int64_t counts[] = {attrs->q_num_heads, attrs->kv_num_heads,
                              attrs->v_num_heads ? attrs->v_num_heads : attrs->kv_num_heads};
    HeadView *const heads[] = {&r->q, &r->k, &r->v};
    for (size_t i = 0; i < 3; i++) {
        const Shape *shape = &call->in[i]->shape;
        TRY(heads_in_columns(call->in[i], call->node->schema->inputs[i].name, 0,
                             shape->rank == 3 ? shape->dims[2] : 0, counts[i], heads[i]));
    }
    const HeadView *q = &r->q, *v = &r->v;
    TRY(expect_shape(call->in[IN_KEY], "key", SHAPE(q->batches, q->rows, r->k.count * q->size)));
    TRY(expect_shape(call->in[IN_VALUE], "value", SHAPE(q->batches, q->rows, v->count * v->size)));
    size_t count;
    TRY(shape_check(SHAPE(MAX(q->count, v->count), q->size, v->size), &count));
    TRY(expect_shape(call->in[IN_PAST], "past_state", SHAPE(q->batches, v->count, q->size, v->size)));
    TRY(check_gate(call->in[IN_DECAY], "decay", q, v->count, v->count * q->size));
    r->call = call;
    r->y = heads_side_by_side(NULL, q->batches, MAX(q->count, v->count), q->rows, v->size);
    return check_gate(call->in[IN_BETA], "beta", q, v->count, 1);
}

static Status linear_shape(OpCall *call) {
    Recurrence r;
    TRY(describe(call, &r));
    TRY(op_set_shape(call, OUT_PRESENT, SHAPE(r.q.batches, r.v.count, r.q.size, r.v.size)));
    TRY(op_set_shape(call, OUT_STATES, SHAPE(r.q.batches, r.q.rows, r.v.count, r.q.size, r.v.size)));
    return op_set_shape(call, OUT_Y, SHAPE(r.q.batches, r.q.rows, r.y.count * r.v.size));
}

/* result = vector^T state */
static void read_state(const Recurrence *r, const float *state, const float *vector, float *result) {
    memset(result, 0, r->v.size * sizeof *result);
    for (int64_t i = 0; i < r->q.size; i++)
        vector_kernels()->accumulate(state + i * r->v.size, vector[i], result, r->v.size);
}

static void update_state(const Recurrence *r, int64_t batch, int64_t head, int64_t row, float *state,
                         float *change) {
    const Value *decay = r->call->in[IN_DECAY], *beta = r->call->in[IN_BETA];
    const int64_t token = batch * r->q.rows + row, width = r->v.size;
    if (decay) {
        const int64_t gates = decay->shape.dims[2] / r->v.count, covered = r->q.size / gates * width;
        const float *logs = decay->f32 + (token * r->v.count + head) * gates;
        for (int64_t i = 0; i < gates; i++)
            vector_kernels()->affine(state + i * covered, expf(logs[i]), 0, state + i * covered, covered);
    }
    const float *key = head_row(&r->k, batch, head / (r->v.count / r->k.count), row);
    const float *value = head_row(&r->v, batch, head, row);
    if (beta) {
        const float rate = beta->f32[beta->shape.dims[2] == 1 ? token : token * r->v.count + head];
        read_state(r, state, key, change);
        for (int64_t j = 0; j < width; j++)
            change[j] = rate * (value[j] - change[j]);
    }
    for (int64_t i = 0; i < r->q.size; i++)
        vector_kernels()->accumulate(beta ? change : value, key[i], state + i * width, width);
}

/* Some consecutive tokens. From one stretch to the next the states are carried in the output. */
typedef struct {
    const Recurrence *recurrence;
    int64_t first_row, end_row;
    float scale;
} Stretch;

static void stretch_tile(void *argument, Tile tile) {
    const Stretch *stretch = argument;
    const Recurrence *r = stretch->recurrence;
    const Value *states = r->call->out[OUT_STATES];
    const int64_t size = r->q.size * r->v.size, readers = r->y.count / r->v.count;
    for (size_t item = tile.begin; item < tile.end; item++) {
        const int64_t batch = item / r->v.count, head = item % r->v.count;
        float *state = r->call->out[OUT_PRESENT]->f32 + item * size;
        for (int64_t row = stretch->first_row; row < stretch->end_row; row++) {
            update_state(r, batch, head, row, state, tile.scratch);
            if (states)
                memcpy(states->f32 + ((batch * r->q.rows + row) * r->v.count + head) * size, state,
                       size * sizeof *state);
            for (int64_t reader = head * readers; reader < (head + 1) * readers; reader++) {
                float *y = head_row(&r->y, batch, reader, row);
                read_state(r, state, head_row(&r->q, batch, reader / (r->y.count / r->q.count), row), y);
                vector_kernels()->affine(y, stretch->scale, 0, y, r->v.size);
            }
        }
    }
}

static Status linear_run(OpCall *call) {
    enum { STRETCH_ROWS = 64 }; /* between checkpoints */
    const float scale = ((const LinearAttentionAttrs *)call->attrs)->scale;
    const Value *present = call->out[OUT_PRESENT];
    Recurrence r;
    TRY(describe(call, &r));
    r.y.tensor = call->out[OUT_Y];
    if (call->in[IN_PAST])
        memcpy(present->data, call->in[IN_PAST]->data, tensor_bytes(present));
    else
        memset(present->data, 0, tensor_bytes(present));
    for (int64_t row = 0; row < r.q.rows; row += STRETCH_ROWS) {
        Stretch stretch = {&r, row, MIN(row + STRETCH_ROWS, r.q.rows),
                           scale ? scale : 1 / sqrtf((float)r.q.size)};
        TRY(op_parallel_scratch(call, r.q.batches * r.v.count,
                                (double)(stretch.end_row - row) * r.q.size * (r.v.size + 30),
                                r.v.size * sizeof(float), stretch_tile, &stretch));
        TRY(op_checkpoint(call));
    }
    return OK;
}

static const OpImpl rows[] = {
    {OP_LinearAttention, .flags = OP_HALF_VIA_F32, .types = linear_types, .prepare = linear_prepare,
     .shape = linear_shape, .run = linear_run},
};
OP_FAMILY(linear_attention, rows);
