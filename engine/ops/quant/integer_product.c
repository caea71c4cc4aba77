#include "engine/ops/quant/integer_product.h"
#include "engine/ops/quant/operands.h"
#include "engine/ops/quant/rules.h"

/* Where an input's elements are: by batch, and then by row and column of the result. */
typedef struct {
    int64_t batch_strides[MAX_RANK];
    size_t row_step, column_step;
} Placement;

typedef struct {
    Shape batches;
    size_t m, n, k;
    Placement inputs[INTEGER_Y_SCALE];
} ProductGeometry;

static const char *const input_names[] = {
    "A", "B", "the zero point of A", "the zero point of B", "the scale of A", "the scale of B", "the bias"};

static Strided right_operand(const IntegerProduct *params, const uint8_t *b, size_t k, size_t n) {
    return params->transposed_b ? (Strided){b, 1, k} : (Strided){b, n, 1};
}

static Status product_prepare(Node *node, Compiler *compiler) {
    (void)compiler;
    ((IntegerProduct *)node->params)->b_dtype = node->inputs[INTEGER_B]->type.dtype;
    return OK;
}

static Status product_pack_weights(Node *node, Compiler *compiler) {
    IntegerProduct *params = node->params;
    Value *b = node_constant(node, INTEGER_B);
    if (!b || b->shape.rank != 2 || b->count == 0)
        return OK;
    const int64_t *dims = b->shape.dims;
    const bool transposed = params->transposed_b;
    TRY(store_matrices(
        compiler->weights, b,
        (MatrixSource){0, 1, dims[!transposed], dims[transposed], 1, transposed, compiler->route},
        &params->packed));
    return node_set_input(node, INTEGER_B, NULL);
}

/* ---- Shapes ---- */

static Shape as_matrices(const Shape *shape, bool vector_is_column) {
    if (shape->rank >= 2)
        return *shape;
    const int64_t count = shape_product(shape, 0, shape->rank);
    return vector_is_column ? *SHAPE(count, 1) : *SHAPE(1, count);
}

static Shape batches_of(const Shape *matrices) {
    Shape batches = *matrices;
    batches.rank -= 2;
    return batches;
}

/* `matrices` must broadcast to the batches of [rows, columns]. */
static Status place(ProductGeometry *geometry, int input, const Shape *matrices, int64_t rows,
                    int64_t columns) {
    Shape full = geometry->batches;
    full.dims[full.rank++] = rows;
    full.dims[full.rank++] = columns;
    if (!shape_broadcasts_to(matrices, &full))
        return invalid_input("%s is %s, which does not broadcast to %s", input_names[input],
                             SHAPE_TEXT(matrices), SHAPE_TEXT(&full));
    Placement *placement = &geometry->inputs[input];
    shape_broadcast_strides(matrices, &full, placement->batch_strides);
    placement->row_step = rows == 1 ? 0 : placement->batch_strides[full.rank - 2];
    placement->column_step = columns == 1 ? 0 : placement->batch_strides[full.rank - 1];
    return OK;
}

static Status place_parameter(const OpCall *call, ProductGeometry *geometry, int input) {
    const IntegerProduct *params = call->params;
    const Value *value = call->in[input];
    if (!value || (value->count == 1 && input != INTEGER_BIAS))
        return OK;
    const bool vector_by_row =
        input == INTEGER_A_ZERO || (input == INTEGER_A_SCALE && !params->a_scale_by_column);
    const Shape matrices = as_matrices(&value->shape, vector_by_row);
    if (input == INTEGER_BIAS && value->dtype == ONNXD_INT32)
        return place(geometry, input, &matrices, geometry->m, geometry->n);
    const bool by_row = vector_by_row || (input == INTEGER_A_SCALE && matrices.dims[matrices.rank - 1] == 1);
    return place(geometry, input, &matrices, by_row ? geometry->m : 1, by_row ? 1 : geometry->n);
}

/* Batches that differ only in A are one tall matrix. */
static void merge_batches(ProductGeometry *geometry) {
    for (int input = INTEGER_B; input < INTEGER_Y_SCALE; input++) {
        const Placement *placement = &geometry->inputs[input];
        for (int axis = 0; axis < geometry->batches.rank; axis++)
            if (placement->batch_strides[axis] && geometry->batches.dims[axis] > 1)
                return;
        if (input != INTEGER_B && placement->row_step)
            return;
    }
    geometry->m *= shape_product(&geometry->batches, 0, geometry->batches.rank);
    geometry->batches.rank = 0;
}

static Shape shape_of_b(const OpCall *call) {
    const IntegerProduct *params = call->params;
    const Value *b = call->in[INTEGER_B];
    if (!b)
        return *SHAPE(params->packed->k, params->packed->n);
    return params->transposed_b && b->shape.rank == 2 ? *SHAPE(b->shape.dims[1], b->shape.dims[0]) : b->shape;
}

static Status product_shape(OpCall *call) {
    const IntegerProduct *params = call->params;
    const Shape given_a = call->in[INTEGER_A]->shape, given_b = shape_of_b(call);
    const Shape a = as_matrices(&given_a, false), b = as_matrices(&given_b, true);
    if (given_a.rank == 0 || given_b.rank == 0 || a.dims[a.rank - 1] != b.dims[b.rank - 2] ||
        (params->only_matrices && (given_a.rank != 2 || given_b.rank != 2)))
        return invalid_input("cannot multiply %s by %s", SHAPE_TEXT(&given_a), SHAPE_TEXT(&given_b));
    ProductGeometry *geometry;
    TRY(OP_STATE(call, geometry));
    geometry->m = a.dims[a.rank - 2];
    geometry->k = a.dims[a.rank - 1];
    geometry->n = b.dims[b.rank - 1];
    const Shape a_batches = batches_of(&a), b_batches = batches_of(&b);
    TRY(shape_broadcast(&a_batches, &b_batches, &geometry->batches));
    Shape y = geometry->batches;
    if (given_a.rank > 1)
        y.dims[y.rank++] = geometry->m;
    if (given_b.rank > 1)
        y.dims[y.rank++] = geometry->n;
    TRY(op_set_shape(call, 0, &y));

    TRY(place(geometry, INTEGER_A, &a, geometry->m, geometry->k));
    TRY(place(geometry, INTEGER_B, &b, geometry->k, geometry->n));
    for (int input = INTEGER_A_ZERO; input < INTEGER_Y_SCALE; input++)
        TRY(place_parameter(call, geometry, input));
    TRY(check_parameter(call->in[INTEGER_Y_SCALE], "the output's scale", 1));
    TRY(check_parameter(call->in[INTEGER_Y_ZERO], "the output's zero point", 1));
    if (geometry->k > 0) /* the strides of an empty operand say nothing */
        merge_batches(geometry);
    call->flops = 2.0 * (double)shape_product(&y, 0, y.rank) * (double)geometry->k;
    return OK;
}

/* ---- Running ---- */

/* The arrays hold the current batch's values, one for each row or column. */
typedef struct {
    const OpCall *call;
    const ProductGeometry *geometry;
    int64_t batch[MAX_RANK];
    const uint8_t *a;
    PackedMatrix b; /* unless the weights were packed at load */
    int32_t *a_zero, *a_sums, *b_zero;
    float *column_scale, *bias;
    IntegerTerms terms;
    PackedGemm product;
} Operands;

static size_t batch_offset(const Operands *operands, int input) {
    size_t offset = 0;
    for (int axis = 0; axis < operands->geometry->batches.rank; axis++)
        offset += operands->batch[axis] * operands->geometry->inputs[input].batch_strides[axis];
    return offset;
}

/* Returns whether any is not 0. */
static bool spread_zeros(const Operands *operands, int input, int32_t shift, int32_t *zeros, size_t count) {
    const Value *zero = operands->call->in[input];
    const Placement *placement = &operands->geometry->inputs[input];
    const size_t first = batch_offset(operands, input);
    int32_t any = 0;
    if (placement->row_step || placement->column_step) {
        const uint8_t *bytes = zero->u8 + first, flip = (uint8_t)left_shift(zero->dtype);
        for (size_t i = 0; i < count; i++)
            any |= zeros[i] = (bytes[i] ^ flip) - flip + shift;
        return any;
    }
    any = zero_point(zero, first) + shift;
    for (size_t i = 0; i < count; i++)
        zeros[i] = any;
    return any;
}

static void apply_scale(Operands *operands, int input) {
    if (!operands->call->in[input])
        return;
    const float *scale = operands->call->in[input]->f32 + batch_offset(operands, input), first = scale[0];
    const Placement *placement = &operands->geometry->inputs[input];
    if (placement->row_step)
        operands->terms.a_scales = scale;
    else if (placement->column_step)
        for (size_t j = 0; j < operands->geometry->n; j++)
            operands->column_scale[j] *= scale[j];
    else
        vector_kernels()->affine(operands->column_scale, first, 0, operands->column_scale,
                                 operands->geometry->n);
}

static void spread_scales(Operands *operands) {
    const float alpha = ((const IntegerProduct *)operands->call->params)->alpha;
    const size_t n = operands->geometry->n;
    for (size_t j = 0; j < n; j++)
        operands->column_scale[j] = alpha;
    apply_scale(operands, INTEGER_A_SCALE);
    apply_scale(operands, INTEGER_B_SCALE);
    const Value *y_scale = operands->call->in[INTEGER_Y_SCALE];
    for (size_t j = 0; y_scale && j < n; j++)
        operands->column_scale[j] /= y_scale->f32[0];
    operands->product.epilogue.scale = operands->column_scale;
}

static void spread_bias(Operands *operands) {
    const Value *bias = operands->call->in[INTEGER_BIAS];
    const Placement *placement = &operands->geometry->inputs[INTEGER_BIAS];
    const size_t first = batch_offset(operands, INTEGER_BIAS);
    if (bias->dtype == ONNXD_INT32) {
        operands->terms.addend = (Strided){bias->i32 + first, placement->row_step, placement->column_step};
        return;
    }
    const Value *y_scale = operands->call->in[INTEGER_Y_SCALE];
    const bool as_given = placement->column_step && !y_scale;
    operands->product.epilogue.bias = as_given ? bias->f32 + first : operands->bias;
    for (size_t j = 0; !as_given && j < operands->geometry->n; j++)
        operands->bias[j] = bias->f32[first + j * placement->column_step] / (y_scale ? y_scale->f32[0] : 1);
}

static void describe_batch(Operands *operands) {
    const IntegerProduct *params = operands->call->params;
    Value *const *in = operands->call->in;
    const size_t m = operands->geometry->m, n = operands->geometry->n, k = operands->geometry->k;
    if (in[INTEGER_B])
        gemm_pack_bytes(&operands->b,
                        right_operand(params, in[INTEGER_B]->u8 + batch_offset(operands, INTEGER_B), k, n),
                        params->b_dtype == ONNXD_UINT8);
    const uint8_t *a = operands->product.a = operands->a + batch_offset(operands, INTEGER_A);
    const bool by_row = operands->geometry->inputs[INTEGER_A_ZERO].row_step;
    spread_zeros(operands, INTEGER_A_ZERO, left_shift(in[INTEGER_A]->dtype), operands->a_zero,
                 by_row ? m : 1);
    operands->terms.a_zero = by_row ? 0 : operands->a_zero[0];
    operands->terms.a_zeros = by_row ? operands->a_zero : NULL;
    const bool has_b_zero =
        spread_zeros(operands, INTEGER_B_ZERO, right_shift(params->b_dtype), operands->b_zero, n);
    operands->terms.b_zeros = has_b_zero ? operands->b_zero : NULL;
    for (size_t row = 0; has_b_zero && row < m; row++)
        operands->a_sums[row] = gemm_sum_bytes(a + row * k, k);
    spread_scales(operands);
    if (in[INTEGER_BIAS])
        spread_bias(operands);
}

static Status allocate_operands(OpCall *call, Operands *operands) {
    const size_t m = operands->geometry->m, n = operands->geometry->n, k = operands->geometry->k;
    if (call->in[INTEGER_A]->dtype == ONNXD_INT8) {
        uint8_t *a;
        TRY(OP_SCRATCH(call, a, call->in[INTEGER_A]->count));
        copy_as_unsigned(call->in[INTEGER_A], a);
        operands->a = a;
    }
    if (call->in[INTEGER_B]) {
        TRY(product_check_size(MAX(k, n)));
        operands->b = (PackedMatrix){call->route, k, n, NULL, WEIGHTS_BYTES};
        TRY(op_scratch(call, gemm_bytes_size(k, n, (Strided){0}, false), 1, (void *)&operands->b.data));
    }
    TRY(OP_SCRATCH(call, operands->a_zero, 2 * m + n));
    TRY(OP_SCRATCH(call, operands->column_scale, 2 * n));
    operands->a_sums = operands->a_zero + m;
    operands->b_zero = operands->a_sums + m;
    operands->bias = operands->column_scale + n;
    return OK;
}

static Status product_run_batches(OpCall *call) {
    const IntegerProduct *params = call->params;
    const ProductGeometry *geometry = call->state;
    const Value *y = call->out[0];
    Operands operands = {call, geometry, .a = call->in[INTEGER_A]->u8};
    TRY(allocate_operands(call, &operands));
    operands.terms = (IntegerTerms){.a_sums = operands.a_sums,
                                    .c_zero = zero_point(call->in[INTEGER_Y_ZERO], 0),
                                    .result = integer_result(y->dtype)};
    operands.product = (PackedGemm){geometry->m,
                                    NULL,
                                    geometry->k,
                                    call->in[INTEGER_B] ? &operands.b : params->packed,
                                    y->data,
                                    geometry->n,
                                    .epilogue.activation = params->activation,
                                    .integers = &operands.terms};
    do {
        describe_batch(&operands);
        TRY(product_run_packed(call, &operands.product));
        TRY(op_checkpoint(call));
        operands.product.c = (char *)operands.product.c + geometry->m * geometry->n * dtype_size(y->dtype);
    } while (shape_next(&geometry->batches, operands.batch));
    return OK;
}

const OpImpl integer_product_op = {.name = "IntegerProduct",
                                   .prepare = product_prepare,
                                   .pack = product_pack_weights,
                                   .shape = product_shape,
                                   .run = product_run_batches,
                                   .rules = &integer_product_rules};
