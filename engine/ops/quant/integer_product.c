#include "engine/ops/quant/integer_product.h"
#include "engine/ops/quant/operands.h"

/* The rows of one parallel item: enough to repay reading a panel of B. */
#define BAND_ROWS 192

/* Where an input's elements are: by batch, and then by row and column of the result. */
typedef struct {
    int64_t batch_strides[MAX_RANK];
    size_t row_step, column_step;
} Placement;

typedef struct {
    Shape batches;
    size_t m, n, k;
    Placement inputs[INTEGER_Y_SCALE];
} Geometry;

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
    const Value *b = node_constant(node, INTEGER_B);
    if (!b || b->shape.rank != 2 || b->count == 0)
        return OK;
    PackedIntegers *packed = &params->packed;
    packed->k = b->shape.dims[params->transposed_b];
    packed->n = b->shape.dims[!params->transposed_b];
    TRY(OP_WEIGHTS(compiler, packed->quads, integer_quad_count(packed->k, packed->n)));
    TRY(OP_WEIGHTS(compiler, packed->sums, integer_padded_columns(packed->n)));
    integer_kernels()->pack(packed, right_operand(params, b->u8, packed->k, packed->n),
                            b->dtype == ONNXD_UINT8);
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
static Status place(Geometry *geometry, int input, const Shape *matrices, int64_t rows, int64_t columns) {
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

static Status place_parameter(const OpCall *call, Geometry *geometry, int input) {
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
static void merge_batches(Geometry *geometry) {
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
        return *SHAPE(params->packed.k, params->packed.n);
    return params->transposed_b && b->shape.rank == 2 ? *SHAPE(b->shape.dims[1], b->shape.dims[0]) : b->shape;
}

static Status product_shape(OpCall *call) {
    const IntegerProduct *params = call->params;
    const Shape given_a = call->in[INTEGER_A]->shape, given_b = shape_of_b(call);
    const Shape a = as_matrices(&given_a, false), b = as_matrices(&given_b, true);
    if (given_a.rank == 0 || given_b.rank == 0 || a.dims[a.rank - 1] != b.dims[b.rank - 2] ||
        (params->only_matrices && (given_a.rank != 2 || given_b.rank != 2)))
        return invalid_input("cannot multiply %s by %s", SHAPE_TEXT(&given_a), SHAPE_TEXT(&given_b));
    Geometry *geometry;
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
    const Geometry *geometry;
    int64_t batch[MAX_RANK];
    const uint8_t *a;
    PackedIntegers b;
    int32_t *a_zero, *a_sums, *b_zero;
    float *column_scale, *bias;
    IntegerGemm product;
} Job;

static size_t batch_offset(const Job *job, int input) {
    size_t offset = 0;
    for (int axis = 0; axis < job->geometry->batches.rank; axis++)
        offset += job->batch[axis] * job->geometry->inputs[input].batch_strides[axis];
    return offset;
}

/* Returns whether any is not 0. */
static bool spread_zeros(const Job *job, int input, int32_t shift, int32_t *zeros, size_t count) {
    const Value *zero = job->call->in[input];
    const Placement *placement = &job->geometry->inputs[input];
    const size_t first = batch_offset(job, input);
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

static void apply_scale(Job *job, int input) {
    if (!job->call->in[input])
        return;
    const float *scale = job->call->in[input]->f32 + batch_offset(job, input), first = scale[0];
    const Placement *placement = &job->geometry->inputs[input];
    if (placement->row_step)
        job->product.a_scale = scale;
    else if (placement->column_step)
        for (size_t j = 0; j < job->geometry->n; j++)
            job->column_scale[j] *= scale[j];
    else
        vector_kernels()->affine(job->column_scale, first, 0, job->column_scale, job->geometry->n);
}

static void spread_scales(Job *job) {
    const float alpha = ((const IntegerProduct *)job->call->params)->alpha;
    const size_t n = job->geometry->n;
    for (size_t j = 0; j < n; j++)
        job->column_scale[j] = alpha;
    apply_scale(job, INTEGER_A_SCALE);
    apply_scale(job, INTEGER_B_SCALE);
    const Value *y_scale = job->call->in[INTEGER_Y_SCALE];
    for (size_t j = 0; y_scale && j < n; j++)
        job->column_scale[j] /= y_scale->f32[0];
    job->product.b_scale = job->column_scale;
}

static void spread_bias(Job *job) {
    const Value *bias = job->call->in[INTEGER_BIAS];
    const Placement *placement = &job->geometry->inputs[INTEGER_BIAS];
    const size_t first = batch_offset(job, INTEGER_BIAS);
    if (bias->dtype == ONNXD_INT32) {
        job->product.addend = (Strided){bias->i32 + first, placement->row_step, placement->column_step};
        return;
    }
    job->product.bias = placement->column_step ? bias->f32 + first : job->bias;
    for (size_t j = 0; !placement->column_step && j < job->geometry->n; j++)
        job->bias[j] = bias->f32[first];
}

static void describe_batch(Job *job) {
    const IntegerProduct *params = job->call->params;
    Value *const *in = job->call->in;
    const size_t m = job->geometry->m, n = job->geometry->n, k = job->geometry->k;
    if (in[INTEGER_B])
        integer_kernels()->pack(&job->b,
                                right_operand(params, in[INTEGER_B]->u8 + batch_offset(job, INTEGER_B), k, n),
                                params->b_dtype == ONNXD_UINT8);
    job->product.a = job->a + batch_offset(job, INTEGER_A);
    spread_zeros(job, INTEGER_A_ZERO, left_shift(in[INTEGER_A]->dtype), job->a_zero, m);
    const bool has_b_zero = spread_zeros(job, INTEGER_B_ZERO, right_shift(params->b_dtype), job->b_zero, n);
    job->product.b_zero = has_b_zero ? job->b_zero : NULL;
    for (size_t row = 0; has_b_zero && row < m; row++)
        job->a_sums[row] = integer_kernels()->sum(job->product.a + row * k, k);
    spread_scales(job);
    if (in[INTEGER_BIAS])
        spread_bias(job);
}

/* The items are the panels of the first band of rows, then those of the next. */
static void product_tile(void *argument, Tile tile) {
    const Job *job = argument;
    const size_t n = job->geometry->n, panel = integer_kernels()->panel, panels = CEIL_DIV(n, panel);
    while (tile.begin < tile.end) {
        const size_t row = tile.begin / panels * BAND_ROWS, first = tile.begin % panels;
        const size_t count = MIN(tile.end - tile.begin, panels - first);
        integer_kernels()->multiply(&job->product,
                                    (GemmBlock){row, MIN(job->geometry->m - row, BAND_ROWS), first * panel,
                                                MIN(n - first * panel, count * panel)});
        tile.begin += count;
    }
}

static Status allocate_job(OpCall *call, Job *job) {
    const size_t m = job->geometry->m, n = job->geometry->n, k = job->geometry->k;
    if (call->in[INTEGER_A]->dtype == ONNXD_INT8) {
        uint8_t *a;
        TRY(OP_SCRATCH(call, a, call->in[INTEGER_A]->count));
        copy_as_unsigned(call->in[INTEGER_A], a);
        job->a = a;
    }
    if (call->in[INTEGER_B]) {
        job->b = (PackedIntegers){k, n};
        TRY(OP_SCRATCH(call, job->b.quads, integer_quad_count(k, n)));
        TRY(OP_SCRATCH(call, job->b.sums, integer_padded_columns(n)));
    }
    TRY(OP_SCRATCH(call, job->a_zero, 2 * m + n));
    TRY(OP_SCRATCH(call, job->column_scale, 2 * n));
    job->a_sums = job->a_zero + m;
    job->b_zero = job->a_sums + m;
    job->bias = job->column_scale + n;
    return OK;
}

static Status product_run_batches(OpCall *call) {
    const IntegerProduct *params = call->params;
    const Geometry *geometry = call->state;
    const Value *y = call->out[0];
    Job job = {call, geometry, .a = call->in[INTEGER_A]->u8, .b = params->packed};
    TRY(allocate_job(call, &job));
    job.product = (IntegerGemm){.b = &job.b,
                                .a_zero = job.a_zero,
                                .a_sums = job.a_sums,
                                .activation = params->activation,
                                .c_zero = zero_point(call->in[INTEGER_Y_ZERO], 0),
                                .result = integer_result(y->dtype),
                                .c = y->data,
                                .c_stride = geometry->n};
    const size_t panel = integer_kernels()->panel;
    const size_t items = CEIL_DIV(geometry->m, BAND_ROWS) * CEIL_DIV(geometry->n, panel);
    const double cycles =
        (MIN(geometry->m, BAND_ROWS) + 8.0) * panel * (geometry->k + 16.0) * INTEGER_CYCLES_PER_TERM;
    do {
        describe_batch(&job);
        TRY(op_parallel(call, items, cycles, product_tile, &job));
        TRY(op_checkpoint(call));
        job.product.c = (char *)job.product.c + geometry->m * geometry->n * dtype_size(y->dtype);
    } while (shape_next(&geometry->batches, job.batch));
    return OK;
}

const OpImpl integer_product_op = {.name = "IntegerProduct",
                                   .prepare = product_prepare,
                                   .pack = product_pack_weights,
                                   .shape = product_shape,
                                   .run = product_run_batches};
