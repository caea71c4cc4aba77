/* QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear. One scale and zero point serve the whole
 * tensor, each index of an axis, or each block along an axis. */
#include "engine/ops/op.h"
#include "engine/ops/quant/rules.h"
#include "engine/runtime/convert.h"
#include "kernels/quant/quantize.h"

#include <math.h>

/* Elements that pass through float on the stack at once. */
#define CHUNK 256

typedef struct {
    int64_t axis, block_size;
    DType precision; /* of the division */
    ConvertOptions convert;
} Linear;

/* Element (outer, index, inner) of [..., length, inner] takes scale number
 * outer * outer_step + index / block * block_step + inner * inner_step. */
typedef struct {
    size_t length, inner, block;
    size_t outer_step, block_step, inner_step;
} Grid;

/* Consecutive elements whose scales are consecutive too, or with a step of 0 the same. */
typedef struct {
    size_t first, count, parameter, step;
} ScaleRun;

static Status quantize_types(Node *node, Compiler *compiler) {
    (void)compiler;
    const QuantizeLinearAttrs *attrs = node->attrs;
    const int64_t wanted = node_is(node, OP_QuantizeLinear) ? attrs->output_dtype : 0;
    const Edge *zero = node_input(node, 2);
    if (zero && wanted && wanted != zero->type.dtype)
        return invalid_model("output_dtype is %lld, but the zero point is %s", (long long)wanted,
                             dtype_name(zero->type.dtype));
    return op_set_dtype(node, 0, zero ? zero->type.dtype : wanted ? wanted : ONNXD_UINT8);
}

static Status dequantize_types(Node *node, Compiler *compiler) {
    (void)compiler;
    const DequantizeLinearAttrs *attrs = node->attrs;
    const int64_t wanted = node_is(node, OP_DequantizeLinear) ? attrs->output_dtype : 0;
    const DType scale = node->inputs[1]->type.dtype;
    return op_set_dtype(node, 0, wanted ? wanted : scale == ONNXD_FLOAT8E8M0 ? ONNXD_FLOAT : scale);
}

static bool is_half(int64_t dtype) {
    return dtype == ONNXD_FLOAT16 || dtype == ONNXD_BFLOAT16;
}

static Status linear_prepare(Node *node, Compiler *compiler) {
    Linear *linear;
    TRY(OP_PARAMS(node, compiler, linear));
    *linear = (Linear){1, 0, ONNXD_FLOAT, CONVERT_DEFAULTS};
    if (node_is(node, OP_QuantizeLinear)) {
        const QuantizeLinearAttrs *attrs = node->attrs;
        if (attrs->precision && !is_half(attrs->precision) && attrs->precision != ONNXD_FLOAT)
            return unsupported("precision %lld is not float, float16 or bfloat16",
                               (long long)attrs->precision);
        const int64_t precision = attrs->precision ? attrs->precision : node->inputs[1]->type.dtype;
        linear->precision = is_half(precision) ? (DType)precision : ONNXD_FLOAT;
        linear->axis = node_version(node) < 13 ? 1 : attrs->axis;
        linear->block_size = attrs->block_size;
        linear->convert.saturate = attrs->saturate || !attrs->has.saturate;
    } else if (node_is(node, OP_DequantizeLinear)) {
        const DequantizeLinearAttrs *attrs = node->attrs;
        linear->axis = node_version(node) < 13 ? 1 : attrs->axis;
        linear->block_size = attrs->block_size;
    } else {
        const MsQuantizeLinearAttrs *attrs = node->attrs;
        linear->axis = attrs->has.axis ? attrs->axis : 1;
    }
    return linear->block_size < 0
               ? invalid_model("block_size %lld is negative", (long long)linear->block_size)
               : OK;
}

static Status plan_grid(const Linear *linear, const Shape *x, const Shape *scale, Grid *grid) {
    int axis;
    TRY(resolve_axis(linear->axis, x->rank, &axis));
    const size_t length = x->dims[axis], inner = shape_product(x, axis + 1, x->rank);
    Shape expected = *SHAPE(length);
    if (linear->block_size) {
        const size_t block = MIN((size_t)linear->block_size, MAX(length, 1));
        expected = *x;
        expected.dims[axis] = CEIL_DIV(length, block);
        *grid = (Grid){length, inner, block, expected.dims[axis] * inner, inner, 1};
    } else {
        *grid = inner == 1 ? (Grid){1, length, 1, 0, 0, 1} : (Grid){length, inner, 1, 0, 1, 0};
    }
    if (!shape_equal(scale, &expected))
        return invalid_input("the scale is %s, but axis %d with block_size %lld needs %s", SHAPE_TEXT(scale),
                             axis, (long long)linear->block_size, SHAPE_TEXT(&expected));
    return OK;
}

static Status linear_shape(OpCall *call) {
    const Value *x = call->in[0], *scale = call->in[1], *zero = call->in[2];
    if (zero && !shape_equal(&zero->shape, &scale->shape) && (zero->count != 1 || scale->count != 1))
        return invalid_input("the zero point is %s, but the scale is %s", SHAPE_TEXT(&zero->shape),
                             SHAPE_TEXT(&scale->shape));
    Grid *grid;
    TRY(OP_STATE(call, grid));
    *grid = (Grid){1, x->count, 1, 0, 0, 0};
    if (scale->count != 1)
        TRY(plan_grid(call->params, &x->shape, &scale->shape, grid));
    return op_same_shape(call);
}

static ScaleRun run_at(const Grid *grid, size_t first, size_t end) {
    const size_t inner = first % grid->inner, row = first / grid->inner, index = row % grid->length;
    const size_t parameter = row / grid->length * grid->outer_step + index / grid->block * grid->block_step +
                             inner * grid->inner_step;
    if (grid->inner > 1)
        return (ScaleRun){first, MIN(grid->inner - inner, end - first), parameter, grid->inner_step};
    const size_t count = MIN(grid->block - index % grid->block, grid->length - index);
    return (ScaleRun){first, MIN(count, end - first), parameter, 0};
}

static void *element(const Value *tensor, size_t index) {
    return tensor->u8 + index * dtype_size(tensor->dtype);
}

/* A tensor that is left out reads as zeros. */
static void read_floats(const Value *tensor, size_t first, size_t step, float *floats, size_t count) {
    floats[0] = 0;
    if (tensor)
        onnxd_convert(tensor->dtype, element(tensor, first), ONNXD_FLOAT, floats, step ? count : 1);
    for (size_t i = 1; !(tensor && step) && i < count; i++)
        floats[i] = floats[0];
}

static void round_to(DType precision, float *floats, size_t count) {
    if (precision == ONNXD_FLOAT)
        return;
    uint16_t halves[CHUNK];
    onnxd_convert(ONNXD_FLOAT, floats, precision, halves, count);
    onnxd_convert(precision, halves, ONNXD_FLOAT, floats, count);
}

static ByteQuantization integer_range(DType dtype) {
    const onnxd_dtype_info *info = &dtype_table[dtype];
    const int32_t low = info->is_signed ? -(1 << (info->bits - 1)) : 0;
    return (ByteQuantization){.low = low, .high = low + (1 << info->bits) - 1};
}

static void quantize_chunk(const OpCall *call, ScaleRun run) {
    const Linear *linear = call->params;
    const Value *y = call->out[0];
    float x[CHUNK], scale[CHUNK], zero[CHUNK];
    read_floats(call->in[0], run.first, 1, x, run.count);
    read_floats(call->in[1], run.parameter, run.step, scale, run.count);
    read_floats(call->in[2], run.parameter, run.step, zero, run.count);
    round_to(linear->precision, x, run.count);
    round_to(linear->precision, scale, run.count);
    for (size_t i = 0; i < run.count; i++)
        x[i] /= scale[i];
    round_to(linear->precision, x, run.count);
    if (dtype_table[y->dtype].is_integer) {
        const ByteQuantization range = integer_range(y->dtype);
        for (size_t i = 0; i < run.count; i++)
            x[i] = CLAMP(rintf(x[i]) + zero[i], range.low, range.high);
    } else if (call->in[2]) {
        for (size_t i = 0; i < run.count; i++)
            x[i] += zero[i];
    }
    convert_with(linear->convert, ONNXD_FLOAT, x, y->dtype, element(y, run.first), run.count);
}

static void dequantize_chunk(const OpCall *call, ScaleRun run) {
    float x[CHUNK], scale[CHUNK], zero[CHUNK];
    read_floats(call->in[0], run.first, 1, x, run.count);
    read_floats(call->in[1], run.parameter, run.step, scale, run.count);
    read_floats(call->in[2], run.parameter, run.step, zero, run.count);
    for (size_t i = 0; i < run.count; i++)
        x[i] = (x[i] - zero[i]) * scale[i];
    onnxd_convert(ONNXD_FLOAT, x, call->out[0]->dtype, element(call->out[0], run.first), run.count);
}

/* Takes the common case, floats and bytes with one scale, to the kernels; returns false for any other. */
static bool run_on_bytes(const OpCall *call, ScaleRun run, bool quantizes) {
    const Value *floats = quantizes ? call->in[0] : call->out[0],
                *bytes = quantizes ? call->out[0] : call->in[0];
    const Value *scale = call->in[1], *zero = call->in[2];
    if (run.step || floats->dtype != ONNXD_FLOAT || scale->dtype != ONNXD_FLOAT ||
        dtype_size(bytes->dtype) != 1 || !dtype_table[bytes->dtype].is_integer ||
        ((const Linear *)call->params)->precision != ONNXD_FLOAT)
        return false;
    ByteQuantization q = integer_range(bytes->dtype);
    q.scale = scale->f32[run.parameter];
    q.zero = !zero ? 0 : q.low < 0 ? zero->i8[run.parameter] : zero->u8[run.parameter];
    if (quantizes)
        quantize_kernels()->quantize(q, floats->f32 + run.first, bytes->u8 + run.first, run.count);
    else
        quantize_kernels()->dequantize(q, bytes->u8 + run.first, floats->f32 + run.first, run.count);
    return true;
}

static void linear_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const bool quantizes = *(const bool *)call->family;
    while (tile.begin < tile.end) {
        ScaleRun run = run_at(call->state, tile.begin, tile.end);
        if (!run_on_bytes(call, run, quantizes)) {
            run.count = MIN(run.count, CHUNK);
            (quantizes ? quantize_chunk : dequantize_chunk)(call, run);
        }
        tile.begin += run.count;
    }
}

static Status linear_run(OpCall *call) {
    return op_parallel(call, call->in[0]->count, 0.7, linear_tile, call);
}

/* ---- DynamicQuantizeLinear ---- */

#define RANGE_PIECE 16384

typedef struct {
    const Value *x, *y;
    FloatRange *ranges; /* of each piece */
    ByteQuantization quantization;
} Dynamic;

static Status dynamic_shape(OpCall *call) {
    TRY(op_set_shape(call, 1, SCALAR_SHAPE));
    TRY(op_set_shape(call, 2, SCALAR_SHAPE));
    return op_same_shape(call);
}

static Status dynamic_types(Node *node, Compiler *compiler) {
    (void)compiler;
    for (size_t i = 0; i < 3; i++)
        op_set_type(node, i, tensor_type(i == 1 ? ONNXD_FLOAT : ONNXD_UINT8));
    return OK;
}

static void range_tile(void *argument, Tile tile) {
    const Dynamic *job = argument;
    for (size_t piece = tile.begin; piece < tile.end; piece++)
        job->ranges[piece] = quantize_kernels()->range(job->x->f32 + piece * RANGE_PIECE,
                                                       MIN(job->x->count - piece * RANGE_PIECE, RANGE_PIECE));
}

static void dynamic_tile(void *argument, Tile tile) {
    const Dynamic *job = argument;
    quantize_kernels()->quantize(job->quantization, job->x->f32 + tile.begin, job->y->u8 + tile.begin,
                                 tile.end - tile.begin);
}

static Status dynamic_run(OpCall *call) {
    Dynamic job = {call->in[0], call->out[0]};
    const size_t pieces = CEIL_DIV(job.x->count, RANGE_PIECE);
    TRY(OP_SCRATCH(call, job.ranges, pieces));
    TRY(op_parallel(call, pieces, RANGE_PIECE * 0.15, range_tile, &job));
    FloatRange range = {0, 0};
    for (size_t i = 0; i < pieces; i++)
        range = (FloatRange){MIN(range.low, job.ranges[i].low), MAX(range.high, job.ranges[i].high)};
    const float scale = range.high == range.low ? 1 : (range.high - range.low) / UINT8_MAX;
    const float zero = rintf(-range.low / scale);
    job.quantization = (ByteQuantization){scale, (int32_t)CLAMP(zero, 0, UINT8_MAX), 0, UINT8_MAX};
    if (call->out[1])
        call->out[1]->f32[0] = scale;
    if (call->out[2])
        call->out[2]->u8[0] = (uint8_t)job.quantization.zero;
    return job.y ? op_parallel(call, job.x->count, 0.7, dynamic_tile, &job) : OK;
}

#define LINEAR_OP(id, types_hook, quantizes, ...)                                               \
    {                                                                                           \
        id, .family = &(const bool){quantizes}, .types = types_hook, .prepare = linear_prepare, \
            .shape = linear_shape, .run = linear_run, __VA_ARGS__                               \
    }

static const OpImpl rows[] = {
    /* It divides in its scale's type, by its definition and in ONNX Runtime. */
    LINEAR_OP(OP_QuantizeLinear, quantize_types, true, .flags = OP_KEEPS_HALF, .rules = &quantize_rules),
    LINEAR_OP(OP_MsQuantizeLinear, quantize_types, true, .rules = &contrib_quantize_rules),
    LINEAR_OP(OP_DequantizeLinear, dequantize_types, false, .rules = &quantize_rules),
    LINEAR_OP(OP_MsDequantizeLinear, dequantize_types, false, .rules = &contrib_quantize_rules),
    {OP_DynamicQuantizeLinear, .types = dynamic_types, .shape = dynamic_shape, .run = dynamic_run,
     .rules = &dynamic_quantize_rules},
};
OP_FAMILY(quantize_linear, rows);
