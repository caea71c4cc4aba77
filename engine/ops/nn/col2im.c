/* Col2Im. In its Window the result is the `input`, and the blocks are the `output`. */
#include "engine/ops/nn/columns.h"
#include "engine/ops/op.h"
#include "engine/ops/real.h"

#include <inttypes.h>

static Status col2im_prepare(Node *node, Compiler *compiler) {
    (void)compiler;
    const Col2ImAttrs *attrs = node->attrs;
    if (node->inputs[0]->type.dtype == ONNXD_STRING)
        return unsupported("overlapping blocks are summed, and strings have no sum");
    return window_check(
        &(WindowSpec){.strides = attrs->strides, .dilations = attrs->dilations, .pads = attrs->pads});
}

static Status col2im_shape(OpCall *call) {
    const Col2ImAttrs *attrs = call->attrs;
    const Shape *x = &call->in[0]->shape;
    const Value *image = call->in[1], *block = call->in[2];
    if (x->rank != 3 || image->count != block->count)
        return invalid_input("the input needs rank 3, and image_shape and block_shape one length");
    Shape y = {2, {1, 1}};
    for (size_t i = 0; i < image->count; i++)
        TRY(shape_append(&y, image->i64[i]));
    size_t pixels;
    TRY(shape_check(&y, &pixels));
    Window *window;
    TRY(OP_STATE(call, window));
    const WindowSpec spec = {.strides = attrs->strides, .dilations = attrs->dilations, .pads = attrs->pads};
    TRY(window_resolve(&spec, y.rank - 2, y.dims + 2, block->i64, window));
    if (x->dims[1] % window->kernel_count || x->dims[2] != window->output_count)
        return invalid_input("the input has shape %s, but the image makes %" PRId64 " blocks of %" PRId64
                             " elements",
                             SHAPE_TEXT(x), window->output_count, window->kernel_count);
    y.dims[0] = x->dims[0];
    y.dims[1] = x->dims[1] / window->kernel_count;
    return op_set_shape(call, 0, &y);
}

static void col2im_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const Window *window = call->state;
    const DType dtype = call->in[0]->dtype;
    const size_t planes = tile.end - tile.begin, columns = window->kernel_count * window->output_count;
    void *y = element_at(dtype, call->out[0]->data, tile.begin * window->input_count);
    memset(y, 0, planes * window->input_count * dtype_size(dtype));
    columns_add_to_image(window, (WindowRange){0, window->output_count}, dtype, planes,
                         element_at(dtype, call->in[0]->data, tile.begin * columns), y);
}

static Status col2im_run(OpCall *call) {
    const size_t planes = shape_product(&call->out[0]->shape, 0, 2);
    return op_parallel(call, planes, 2.0 * (call->in[0]->count + call->out[0]->count) / planes, col2im_tile,
                       call);
}

static const OpImpl rows[] = {
    {OP_Col2Im, .flags = OP_HALF_VIA_F32 | OP_INT_VIA_I64, .shape_reads = INPUT_BIT(1) | INPUT_BIT(2),
     .prepare = col2im_prepare, .shape = col2im_shape, .run = col2im_run},
};
OP_FAMILY(col2im, rows);
