#include "engine/ops/fused/weighted.h"

#include "engine/ops/data/copy.h"

Weighted *node_weighted(const Node *node) {
    const OpImpl *impl = node ? node->impl : NULL;
    return impl == &dense_impl || impl == &conv_channels_last_impl ||
                   impl == &conv_transpose_channels_last_impl || impl == &by_channel_impl
               ? node->params
               : NULL;
}

Status weighted_set_shape(OpCall *call, const Shape *product) {
    Shape result = *product;
    size_t count;
    TRY(shape_check(product, &count));
    if (call->in[WEIGHTED_RESIDUAL])
        TRY(shape_broadcast(product, &call->in[WEIGHTED_RESIDUAL]->shape, &result));
    return op_set_shape(call, 0, &result);
}

/* `tensor` if it has as many elements as the output, else a copy broadcast to it. */
static Status spread(OpCall *call, Value *tensor, Value **result) {
    *result = tensor;
    if (tensor->count == call->out[0]->count)
        return OK;
    TRY(op_temporary(call, ONNXD_FLOAT, &call->out[0]->shape, result));
    return copy_broadcast(call, tensor, *result);
}

Status weighted_run(OpCall *call, const Shape *product, WeightedCompute *compute) {
    const Weighted *params = call->params;
    Value *y = call->out[0], *residual = call->in[WEIGHTED_RESIDUAL];
    const Value *bias = call->in[WEIGHTED_BIAS], *scale = call->in[WEIGHTED_SCALE];
    if (residual)
        TRY(spread(call, residual, &residual));
    Epilogue epilogue = {bias ? bias->f32 : NULL, residual ? residual->f32 : NULL, params->activation,
                         scale ? scale->f32 : NULL};
    if ((size_t)shape_product(product, 0, product->rank) == y->count)
        return compute(call, &epilogue, y->f32);
    /* The residual is the larger, so the product itself is broadcast. */
    Value *partial;
    TRY(op_temporary(call, ONNXD_FLOAT, product, &partial));
    TRY(compute(call, &(Epilogue){epilogue.bias, .scale = epilogue.scale}, partial->f32));
    TRY(spread(call, partial, &partial));
    vector_kernels()->accumulate(epilogue.residual, 1, partial->f32, y->count);
    vector_kernels()->activate(epilogue.activation, partial->f32, y->f32, y->count);
    return OK;
}
