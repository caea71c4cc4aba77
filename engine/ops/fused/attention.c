#include "engine/ops/fused/attention.h"

#include "engine/ops/data/copy.h"
#include "engine/ops/linalg/attention.h"

#include <inttypes.h>

enum { BATCH, HEAD, ROW, COLUMN };

/* A tensor as the formula sees it, padded to rank 4. A stride is 0 where it is broadcast. */
typedef struct {
    Shape shape;
    int64_t strides[ATTENTION_MAX_RANK];
} Operand;

typedef struct {
    Operand inputs[FUSED_INPUT_COUNT], output;
} Layout;

static Operand operand_of(const Shape *stored, const int *axes) {
    Operand operand = {*SHAPE(1, 1, 1, 1)};
    int64_t strides[MAX_RANK];
    shape_strides(stored, strides);
    for (int i = 0, padded = ATTENTION_MAX_RANK - stored->rank; i < stored->rank; i++, padded++) {
        const int axis = axes ? axes[i] : i;
        operand.shape.dims[padded] = stored->dims[axis];
        operand.strides[padded] = stored->dims[axis] == 1 ? 0 : strides[axis];
    }
    return operand;
}

/* The shape of a times b. */
static Status product_shape(const Shape *a, const Shape *b, Shape *product) {
    if (a->dims[COLUMN] != b->dims[ROW])
        return invalid_input("the inner dimensions %" PRId64 " and %" PRId64 " differ", a->dims[COLUMN],
                             b->dims[ROW]);
    return shape_broadcast(SHAPE(a->dims[BATCH], a->dims[HEAD], a->dims[ROW], 1),
                           SHAPE(b->dims[BATCH], b->dims[HEAD], 1, b->dims[COLUMN]), product);
}

static Status fused_shape(OpCall *call) {
    const FusedAttention *params = call->params;
    Layout *layout;
    TRY(OP_STATE(call, layout));
    Operand *in = layout->inputs;
    for (int i = 0; i < FUSED_INPUT_COUNT; i++) {
        const Shape *stored = call->in[i] ? &call->in[i]->shape : SCALAR_SHAPE;
        if (i < FUSED_MASK ? stored->rank != params->rank : stored->rank > params->rank)
            return invalid_input("an operand of attention has rank %d, not %d", stored->rank, params->rank);
        in[i] = operand_of(stored, i < FUSED_MASK ? params->input_axes[i] : NULL);
    }
    Shape scores, result, stored = {params->rank};
    TRY(product_shape(&in[FUSED_Q].shape, &in[FUSED_K].shape, &scores));
    for (int i = FUSED_MASK; i < FUSED_INPUT_COUNT; i++)
        TRY(shape_broadcast(&scores, &in[i].shape, &scores));
    TRY(product_shape(&scores, &in[FUSED_V].shape, &result));
    int stored_axes[ATTENTION_MAX_RANK];
    for (int i = 0; i < params->rank; i++) {
        stored.dims[i] = result.dims[params->output_axes[i] + ATTENTION_MAX_RANK - params->rank];
        stored_axes[params->output_axes[i]] = i;
    }
    TRY(op_set_shape(call, 0, &stored));
    layout->output = operand_of(&stored, stored_axes);
    call->flops = 2.0 * (double)shape_product(&result, 0, COLUMN) * (double)scores.dims[COLUMN] *
                  (double)(in[FUSED_Q].shape.dims[COLUMN] + result.dims[COLUMN]);
    return OK;
}

/* Matrices of `rows` by `columns` with contiguous rows: the operand itself, or else a copy. Pass the
 * operand's own number of rows where a repeated row may stay so. */
static Status contiguous_rows(OpCall *call, const Value *tensor, Operand operand, int64_t rows,
                              int64_t columns, Heads *heads) {
    const int64_t *dims = operand.shape.dims;
    void *data = tensor->data;
    if (dims[ROW] != rows || dims[COLUMN] != columns || (columns > 1 && operand.strides[COLUMN] != 1)) {
        Value *copy;
        TRY(op_temporary(call, tensor->dtype, SHAPE(dims[BATCH], dims[HEAD], rows, columns), &copy));
        TRY(copy_strided(call, dtype_size(tensor->dtype), &copy->shape, data, operand.strides, copy->data,
                         NULL));
        operand = operand_of(&copy->shape, NULL);
        data = copy->data;
    }
    *heads = (Heads){data, operand.strides[BATCH], operand.strides[HEAD], operand.strides[ROW]};
    return OK;
}

static Operand transposed(Operand operand) {
    const int64_t *dims = operand.shape.dims, *strides = operand.strides;
    return (Operand){*SHAPE(dims[BATCH], dims[HEAD], dims[COLUMN], dims[ROW]),
                     {strides[BATCH], strides[HEAD], strides[COLUMN], strides[ROW]}};
}

static Status fused_run(OpCall *call) {
    const FusedAttention *params = call->params;
    const Layout *layout = call->state;
    const Operand *in = layout->inputs, *out = &layout->output;
    const int64_t *dims = out->shape.dims, keys = in[FUSED_V].shape.dims[ROW],
                  depth = in[FUSED_Q].shape.dims[COLUMN];
    Attention a = {dims[BATCH],
                   dims[HEAD],
                   dims[ROW],
                   keys,
                   depth,
                   dims[COLUMN],
                   dims[HEAD],
                   .out = {call->out[0]->f32, out->strides[BATCH], out->strides[HEAD], out->strides[ROW]},
                   .k_transposed = in[FUSED_K].strides[ROW] != 1,
                   .scale = params->scale,
                   .keeps_when = params->keeps_when,
                   .fill = params->fill,
                   .roundings = params->rounds ? &params->roundings : NULL,
                   .undefined_rows =
                       params->zero_undefined_rows ? UNDEFINED_ROWS_ARE_ZERO : UNDEFINED_ROWS_STAY};
    TRY(contiguous_rows(call, call->in[FUSED_Q], in[FUSED_Q], dims[ROW], depth, &a.q));
    TRY(contiguous_rows(call, call->in[FUSED_V], in[FUSED_V], keys, dims[COLUMN], &a.v));
    if (a.k_transposed)
        TRY(contiguous_rows(call, call->in[FUSED_K], in[FUSED_K], depth, keys, &a.k));
    else
        TRY(contiguous_rows(call, call->in[FUSED_K], transposed(in[FUSED_K]), keys, depth, &a.k));
    Heads *const masks[] = {[FUSED_MASK] = &a.mask, [FUSED_KEEP] = &a.keep, [FUSED_BIAS] = &a.bias};
    for (int i = FUSED_MASK; i < FUSED_INPUT_COUNT; i++)
        if (call->in[i])
            TRY(contiguous_rows(call, call->in[i], in[i], in[i].shape.dims[ROW], keys, masks[i]));
    return attention_run(call, &a);
}

const OpImpl fused_attention_impl = {.name = "FusedAttention", .shape = fused_shape, .run = fused_run};
