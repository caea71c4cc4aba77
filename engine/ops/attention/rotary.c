/* RotaryEmbedding, ONNX's and com.microsoft's. */
#include "engine/ops/attention/rotary.h"

static int64_t table_width(const Value *table) {
    return table->shape.rank ? table->shape.dims[table->shape.rank - 1] : 0;
}

Status rotation_check(const Rotation *rotation, int table_rank, int64_t head_size) {
    const Shape *shape = &rotation->cos->shape;
    if (rotation->pairs < 1 || rotation->pairs > head_size / 2)
        return invalid_input("cannot rotate %lld pairs in heads of size %lld", (long long)rotation->pairs,
                             (long long)head_size);
    if (shape->rank != table_rank || table_width(rotation->cos) < rotation->pairs)
        return invalid_input("cos_cache is %s, but must have rank %d and rows of %lld", SHAPE_TEXT(shape),
                             table_rank, (long long)rotation->pairs);
    return expect_shape(rotation->sin, "sin_cache", shape);
}

typedef struct {
    const Rotation *rotation;
    const HeadView *x, *y;
} RotaryWork;

static inline void rotate_pairs(const float *x, const float *cos, const float *sin, int64_t pairs,
                                int64_t step, int64_t apart, float *y) {
    for (int64_t i = 0; i < pairs; i++) {
        const float real = x[i * step], imaginary = x[i * step + apart];
        y[i * step] = cos[i] * real - sin[i] * imaginary;
        y[i * step + apart] = sin[i] * real + cos[i] * imaginary;
    }
}

static void rotate_tile(void *argument, Tile tile) {
    const RotaryWork *job = argument;
    const Rotation *r = job->rotation;
    for (size_t token = tile.begin; token < tile.end; token++) {
        const size_t first = (r->positions ? (size_t)r->positions[token] : token) * table_width(r->cos);
        const int64_t batch = token / job->x->rows, row = token % job->x->rows;
        for (int64_t head = 0; head < job->x->count; head++) {
            const float *x = head_row(job->x, batch, head, row);
            float *y = head_row(job->y, batch, head, row);
            if (r->interleaved)
                rotate_pairs(x, r->cos->f32 + first, r->sin->f32 + first, r->pairs, 2, 1, y);
            else
                rotate_pairs(x, r->cos->f32 + first, r->sin->f32 + first, r->pairs, 1, r->pairs, y);
            memmove(y + 2 * r->pairs, x + 2 * r->pairs, (job->x->size - 2 * r->pairs) * sizeof *y);
        }
    }
}

Status rotate_heads(OpCall *call, const Rotation *rotation, const HeadView *x, const HeadView *y) {
    const int64_t tokens = x->batches * x->rows, limit = rotation->cos->shape.dims[0];
    for (int64_t i = 0; rotation->positions && i < tokens; i++)
        if (rotation->positions[i] < 0 || rotation->positions[i] >= limit)
            return invalid_input("position %lld is outside [0, %lld), the rows of cos_cache",
                                 (long long)rotation->positions[i], (long long)limit);
    return op_parallel(call, tokens, (double)x->count * x->size, rotate_tile, &(RotaryWork){rotation, x, y});
}

/* ---- The operators ---- */

typedef struct {
    int64_t heads, dimensions; /* 0 where left to the shapes */
    bool interleaved;
    int cos, positions; /* the inputs; sin follows cos */
} RotaryParams;

static Status rotary_prepare(Node *node, Compiler *compiler) {
    RotaryParams *settings;
    TRY(OP_PARAMS(node, compiler, settings));
    if (node_is(node, OP_RotaryEmbedding)) {
        const RotaryEmbeddingAttrs *attrs = node->attrs;
        *settings =
            (RotaryParams){attrs->num_heads, attrs->rotary_embedding_dim, attrs->interleaved != 0, 1, 3};
    } else {
        const MsRotaryEmbeddingAttrs *attrs = node->attrs;
        if (attrs->has.scale && attrs->scale != 1)
            return unsupported("scale %g is not implemented", attrs->scale);
        *settings =
            (RotaryParams){attrs->num_heads, attrs->rotary_embedding_dim, attrs->interleaved != 0, 2, 1};
    }
    return settings->dimensions % 2
               ? invalid_model("rotary_embedding_dim %lld is odd", (long long)settings->dimensions)
               : OK;
}

/* com.microsoft's may give the position of the first row alone. */
static bool gives_only_start(const OpCall *call) {
    return node_is(call->node, OP_MsRotaryEmbedding) && call->in[1]->count == 1 &&
           call->in[1]->shape.rank < 2;
}

static Status describe(const OpCall *call, HeadView *x, Rotation *rotation) {
    const RotaryParams *settings = call->params;
    const Value *input = call->in[0], *cos = call->in[settings->cos],
                *positions = call->in[settings->positions];
    int64_t heads = settings->heads;
    if (heads == 0 && node_is(call->node, OP_MsRotaryEmbedding) && table_width(cos) > 0)
        heads = table_width(input) / (2 * table_width(cos));
    TRY(heads_of(input, "the input", heads, x));
    *rotation =
        (Rotation){cos, call->in[settings->cos + 1], NULL,
                   (settings->dimensions ? settings->dimensions : x->size) / 2, settings->interleaved};
    TRY(rotation_check(rotation, positions ? 2 : 3, x->size));
    if (!positions)
        return expect_shape(cos, "cos_cache", SHAPE(x->batches, x->rows, table_width(cos)));
    if (gives_only_start(call) || shape_equal(&positions->shape, SHAPE(1, x->rows)))
        return OK;
    return expect_shape(positions, "position_ids", SHAPE(x->batches, x->rows));
}

static Status rotary_shape(OpCall *call) {
    HeadView x;
    Rotation rotation;
    TRY(describe(call, &x, &rotation));
    return op_same_shape(call);
}

static Status rotary_run(OpCall *call) {
    HeadView x;
    Rotation rotation;
    TRY(describe(call, &x, &rotation));
    const Value *given = call->in[((const RotaryParams *)call->params)->positions];
    if (given) {
        int64_t *positions;
        TRY(OP_SCRATCH(call, positions, x.batches * x.rows));
        for (int64_t i = 0; i < x.batches * x.rows; i++)
            positions[i] = gives_only_start(call) ? given->i64[0] + i % x.rows : given->i64[i % given->count];
        rotation.positions = positions;
    }
    HeadView y = x;
    y.tensor = call->out[0];
    return rotate_heads(call, &rotation, &x, &y);
}

#define ROTARY_OP(id) \
    { id, .flags = OP_HALF_VIA_F32, .prepare = rotary_prepare, .shape = rotary_shape, .run = rotary_run }

static const OpImpl rows[] = {ROTARY_OP(OP_RotaryEmbedding), ROTARY_OP(OP_MsRotaryEmbedding)};
OP_FAMILY(rotary, rows);
