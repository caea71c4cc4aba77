#include "engine/ops/quant/bytewise.h"

#include "engine/op/analysis/rules.h"
#include "engine/ops/op.h"
#include "kernels/quant/bytewise.h"

#define CYCLES_PER_BYTE 0.2
/* Of one item of a binary operator's loop. */
#define LONGEST_STRETCH ((size_t)16 << 10)

/* ---- Tables ---- */

typedef struct {
    const uint8_t *table, *x;
    uint8_t *y;
} TableLookup;

static void lookup_tile(void *argument, Tile tile) {
    const TableLookup *lookup = argument;
    bytewise_kernels()->look_up(lookup->table, lookup->x + tile.begin, lookup->y + tile.begin,
                                tile.end - tile.begin);
}

static Status look_up_input(OpCall *call, const uint8_t *table) {
    TableLookup lookup = {table, call->in[0]->u8, call->out[0]->u8};
    return op_parallel(call, call->in[0]->count, CYCLES_PER_BYTE, lookup_tile, &lookup);
}

static Status table_run(OpCall *call) {
    return look_up_input(call, call->in[1]->u8);
}

static Status flip_run(OpCall *call) {
    uint8_t table[256];
    for (size_t i = 0; i < sizeof table; i++)
        table[i] = (uint8_t)(i ^ 128);
    return look_up_input(call, table);
}

const OpImpl byte_table_op = {
    .name = "ByteTable", .in_place = INPUT_BIT(0), .shape = op_same_shape, .run = table_run};

static const OpImpl flip_op = {.name = "FlipSign",
                               .in_place = INPUT_BIT(0),
                               .rules = ANY_LAYOUT_RULES,
                               .shape = op_same_shape,
                               .run = flip_run};

Edge *emit_byte_table(Compiler *compiler, Edge *x, Edge *table) {
    return emit_fused(compiler, &byte_table_op, EDGES(x, table), NULL, 0, tensor_type(ONNXD_UINT8));
}

Edge *flipped_source(const Edge *edge) {
    return edge && edge->producer && edge->producer->impl == &flip_op ? edge->producer->inputs[0] : NULL;
}

Edge *emit_flip(Compiler *compiler, Edge *x) {
    if (!x || flipped_source(x))
        return flipped_source(x);
    Edge *y = emit_fused(compiler, &flip_op, EDGES(x), NULL, 0,
                         tensor_type(x->type.dtype == ONNXD_INT8 ? ONNXD_UINT8 : ONNXD_INT8));
    if (y)
        y->known = x->known;
    return y;
}

/* ---- Sums and products ---- */

/* The result as lines, along each of which an operand is contiguous or one byte. */
typedef struct {
    const ByteBinary *binary;
    const uint8_t *operands[2];
    uint8_t *y;
    Shape lines;
    int64_t strides[2][MAX_RANK];
    size_t steps[2], length;
} ByteLines;

static void join_last_axes(ByteLines *job) {
    for (; job->lines.rank; job->lines.rank--) {
        const int axis = job->lines.rank - 1;
        if (job->lines.dims[axis] == 1)
            continue;
        for (int i = 0; i < 2; i++) {
            if (job->length == 1)
                job->steps[i] = job->strides[i][axis];
            else if ((size_t)job->strides[i][axis] != job->steps[i] * job->length)
                return;
        }
        job->length *= job->lines.dims[axis];
    }
}

static void lines_tile(void *argument, Tile tile) {
    const ByteLines *job = argument;
    const size_t stretches = CEIL_DIV(job->length, LONGEST_STRETCH);
    int64_t index[MAX_RANK];
    shape_unravel(&job->lines, (int64_t)(tile.begin / stretches), index);
    size_t line = tile.begin / stretches, first = tile.begin % stretches * LONGEST_STRETCH;
    for (size_t item = tile.begin; item < tile.end; item++) {
        const uint8_t *a = job->operands[0] + first * job->steps[0],
                      *b = job->operands[1] + first * job->steps[1];
        for (int axis = 0; axis < job->lines.rank; axis++) {
            a += index[axis] * job->strides[0][axis];
            b += index[axis] * job->strides[1][axis];
        }
        bytewise_kernels()->combine(job->binary, a, job->steps[0], b, job->steps[1],
                                    job->y + line * job->length + first,
                                    MIN(LONGEST_STRETCH, job->length - first));
        first += LONGEST_STRETCH;
        if (first >= job->length) {
            first = 0;
            line++;
            shape_next(&job->lines, index);
        }
    }
}

Status byte_binary_run(OpCall *call, const ByteBinary *binary, const Value *a, const Value *b, Value *y) {
    ByteLines job = {binary, {a->u8, b->u8}, y->u8, y->shape, .length = 1};
    shape_broadcast_strides(&a->shape, &y->shape, job.strides[0]);
    shape_broadcast_strides(&b->shape, &y->shape, job.strides[1]);
    join_last_axes(&job);
    return op_parallel(call, y->count / job.length * CEIL_DIV(job.length, LONGEST_STRETCH),
                       40 + CYCLES_PER_BYTE * (double)MIN(job.length, LONGEST_STRETCH), lines_tile, &job);
}

static Status binary_shape(OpCall *call) {
    Shape y;
    TRY(shape_broadcast(&call->in[0]->shape, &call->in[1]->shape, &y));
    return op_set_shape(call, 0, &y);
}

static Status binary_run(OpCall *call) {
    return byte_binary_run(call, call->params, call->in[0], call->in[1], call->out[0]);
}

Edge *emit_byte_binary(Compiler *compiler, ByteBinary binary, Edge *a, Edge *b) {
    static const OpImpl op = {.name = "ByteBinary",
                              .in_place = INPUT_BIT(0) | INPUT_BIT(1),
                              .shape = binary_shape,
                              .run = binary_run};
    return emit_fused(compiler, &op, EDGES(a, b), &binary, sizeof binary, tensor_type(ONNXD_UINT8));
}
