/* MaxUnpool. Indices are flat positions in the output; where one repeats, the last element wins. */
#include "engine/ops/op.h"
#include "engine/ops/real.h"
#include "engine/ops/window/window.h"

#include <inttypes.h>

static Status unpool_shape(OpCall *call) {
    const MaxUnpoolAttrs *attrs = call->attrs;
    const Value *sizes = call->in[2];
    Shape y = call->in[0]->shape;
    if (!shape_equal(&y, &call->in[1]->shape))
        return invalid_input("the indices need the shape of the input");
    if (sizes) {
        if (sizes->count != (size_t)y.rank)
            return invalid_input("output_shape has %zu values, but the input has rank %d", sizes->count,
                                 y.rank);
        TRY(shape_from(sizes->i64, sizes->count, &y));
        return op_set_shape(call, 0, &y);
    }
    const WindowSpec spec = {.kernel = attrs->kernel_shape, .strides = attrs->strides, .pads = attrs->pads};
    Window window;
    TRY(window_resolve_transposed(&spec, (Ints){0}, (Ints){0}, y.rank - 2, y.dims + 2, NULL, &window));
    for (int i = 0; i < window.rank; i++)
        y.dims[i + 2] = window.axes[i].input;
    return op_set_shape(call, 0, &y);
}

static Status unpool_run(OpCall *call) {
    const Value *x = call->in[0];
    Value *y = call->out[0];
    memset(y->data, 0, tensor_bytes(y));
    for (size_t i = 0; i < x->count; i++) {
        const int64_t index = call->in[1]->i64[i];
        if ((uint64_t)index >= y->count)
            return invalid_input("index %" PRId64 " is outside an output of %zu elements", index, y->count);
        real_set(y->dtype, y->data, index, real_element(x, i));
    }
    return OK;
}

static const OpImpl rows[] = {
    {OP_MaxUnpool, .flags = OP_HALF_VIA_F32, .shape_reads = INPUT_BIT(2), .shape = unpool_shape,
     .run = unpool_run},
};
OP_FAMILY(unpool, rows);
