/* GatherBlockQuantized: only the slices that are gathered are dequantized. As its schema says, and unlike
 * Gather, an index out of range gives zeros. */
#include "engine/ops/data/arguments.h"
#include "engine/ops/op.h"
#include "kernels/gemm/blocks.h"

enum { IN_DATA, IN_INDICES, IN_SCALES, IN_ZEROS };

typedef struct {
    Shape data; /* in elements, of which a uint8 may pack several along the last axis */
    int bits, gather_axis, quantize_axis;
    int64_t block, slice; /* the elements of a block and of a gathered slice */
    int64_t scale_strides[MAX_RANK];
} GatheredBlocks;

static Status gather_prepare(Node *node, Compiler *compiler) {
    const MsGatherBlockQuantizedAttrs *attrs = node->attrs;
    const DType dtype = node->inputs[IN_DATA]->type.dtype;
    if (dtype == ONNXD_UINT8 && attrs->bits != 2 && attrs->bits != 4 && attrs->bits != 8)
        return invalid_model("bits is %lld, not 2, 4 or 8", (long long)attrs->bits);
    if (attrs->block_size < 0)
        return invalid_model("block_size %lld is negative", (long long)attrs->block_size);
    /* The value of each byte or bit field. */
    float *levels;
    TRY(ARENA_NEW(compiler->arena, levels, 256));
    for (int i = 0; i < 256; i++) {
        const bool is_valid = dtype_table[dtype].is_integer || i < 1 << dtype_table[dtype].bits;
        onnxd_convert(dtype, &(uint8_t){is_valid ? i : 0}, ONNXD_FLOAT, &levels[i], 1);
    }
    node->params = levels;
    return OK;
}

static Status check_scales(const OpCall *call, GatheredBlocks *layout) {
    const Shape *scales = &call->in[IN_SCALES]->shape;
    Shape expected = layout->data;
    expected.dims[layout->quantize_axis] = CEIL_DIV(expected.dims[layout->quantize_axis], layout->block);
    if (scales->rank != expected.rank || !shape_broadcasts_to(scales, &expected))
        return invalid_input("scales is %s, but must be %s", SHAPE_TEXT(scales), SHAPE_TEXT(&expected));
    shape_broadcast_strides(scales, &expected, layout->scale_strides);
    expected = *scales;
    expected.dims[expected.rank - 1] = CEIL_DIV(expected.dims[expected.rank - 1] * layout->bits, 8);
    return expect_shape(call->in[IN_ZEROS], "zero_points", &expected);
}

static Status gather_shape(OpCall *call) {
    const MsGatherBlockQuantizedAttrs *attrs = call->attrs;
    GatheredBlocks *layout;
    TRY(OP_STATE(call, layout));
    Shape *data = &layout->data;
    *data = call->in[IN_DATA]->shape;
    TRY(resolve_axis(attrs->gather_axis, data->rank, &layout->gather_axis));
    TRY(resolve_axis(attrs->quantize_axis, data->rank, &layout->quantize_axis));
    layout->bits = call->in[IN_DATA]->dtype == ONNXD_UINT8 ? (int)attrs->bits : 8;
    data->dims[data->rank - 1] *= 8 / layout->bits;
    layout->block =
        attrs->block_size ? MIN(attrs->block_size, 4 * SHAPE_MAX_ELEMENTS) : 4 * SHAPE_MAX_ELEMENTS;
    layout->slice = shape_product(data, layout->gather_axis + 1, data->rank);
    TRY(check_scales(call, layout));
    const Shape *indices = &call->in[IN_INDICES]->shape;
    Shape y = *data;
    y.rank = layout->gather_axis;
    for (int axis = 0; axis < indices->rank; axis++)
        TRY(shape_append(&y, indices->dims[axis]));
    for (int axis = layout->gather_axis + 1; axis < data->rank; axis++)
        TRY(shape_append(&y, data->dims[axis]));
    return op_set_shape(call, 0, &y);
}

/* The zero point that goes with scale number `index`. */
static float zero_at(const OpCall *call, int bits, size_t index) {
    const Value *zeros = call->in[IN_ZEROS], *scales = call->in[IN_SCALES];
    if (!zeros)
        return call->in[IN_DATA]->dtype == ONNXD_UINT8 ? (float)(1 << (bits - 1)) : 0;
    const size_t width = scales->shape.dims[scales->shape.rank - 1];
    const uint8_t *row = zeros->u8 + index / width * CEIL_DIV(width * bits, 8);
    return ((const float *)call->params)[low_bit_field(row, index % width, bits)];
}

/* Elements from `first` on, within one line of the last axis. */
static void dequantize_line(const OpCall *call, int64_t first, int64_t count, float *y) {
    const GatheredBlocks *layout = call->state;
    const float *levels = call->params;
    const int last = layout->data.rank - 1;
    int64_t index[MAX_RANK], scale_index = 0;
    shape_unravel(&layout->data, first, index);
    index[layout->quantize_axis] /= layout->block;
    for (int axis = 0; axis <= last; axis++)
        scale_index += index[axis] * layout->scale_strides[axis];
    const int64_t sharing = layout->quantize_axis == last ? layout->block : 1;
    for (int64_t i = 0; i < count; scale_index += layout->scale_strides[last]) {
        const float scale = call->in[IN_SCALES]->f32[scale_index],
                    zero = zero_at(call, layout->bits, scale_index);
        for (const int64_t end = MIN(i + sharing, count); i < end; i++)
            y[i] = (levels[low_bit_field(call->in[IN_DATA]->u8, first + i, layout->bits)] - zero) * scale;
    }
}

static void gather_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const GatheredBlocks *layout = call->state;
    const Value *indices = call->in[IN_INDICES];
    const int64_t size = layout->data.dims[layout->gather_axis], slice = layout->slice;
    const int64_t line = MIN(layout->data.dims[layout->data.rank - 1], slice);
    for (size_t item = tile.begin; item < tile.end; item++) {
        float *y = call->out[0]->f32 + item * slice;
        const int64_t index = tensor_int(indices, item % indices->count);
        if (index < -size || index >= size) {
            memset(y, 0, slice * sizeof *y);
            continue;
        }
        const int64_t first = (item / indices->count * size + (index < 0 ? index + size : index)) * slice;
        for (int64_t i = 0; i < slice; i += line)
            dequantize_line(call, first + i, line, y + i);
    }
}

static Status gather_run(OpCall *call) {
    const GatheredBlocks *layout = call->state;
    return op_parallel(call, call->out[0]->count / layout->slice, 100 + 4.0 * layout->slice, gather_tile,
                       call);
}

static const OpImpl rows[] = {
    {OP_MsGatherBlockQuantized, .flags = OP_HALF_VIA_F32, .prepare = gather_prepare, .shape = gather_shape,
     .run = gather_run},
};
OP_FAMILY(gather_blocks, rows);
