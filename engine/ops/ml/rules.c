#include "engine/ops/ml/rules.h"

/* These operators keep their tables to themselves, so their own hook is asked how wide its result is. */
static Size table_width(const Inference *in) {
    const Node *node = in->node;
    Value x = {
        .kind = ONNXD_TENSOR, .dtype = in->x->type.dtype, .shape = *SHAPE(1, MAX(edge_dim(in->x, -1), 1))};
    Value *inputs[SCHEMA_MAX_PARAMS] = {&x}, *outputs[SCHEMA_MAX_PARAMS] = {0};
    x.count = (size_t)x.shape.dims[1];
    OpCall call = {node,    node->attrs, node->params,       node->impl->family,         inputs,
                   outputs, 1,           node->output_count, .arena = in->symbols->arena};
    Status refusal = node->impl->shape(&call);
    const Value *result = refusal ? NULL : outputs[in->position];
    if (refusal && onnxd_error_code(refusal) == ONNXD_NO_MEMORY)
        in->symbols->failure = error_join(in->symbols->failure, refusal);
    else
        onnxd_error_free(refusal);
    return result ? size_of(result->shape.dims[result->shape.rank - 1]) : SIZE_UNKNOWN;
}

bool infer_new_features(Inference *in) {
    if (in->out->rank != 2)
        return false;
    in->out->dims[1] = table_width(in);
    return infer_on_samples(in);
}

/* Labels, then scores. */
bool infer_classifier(Inference *in) {
    if (!infer_new_features(in))
        return false;
    in->out->rank = in->position == 0 ? 1 : 2;
    return true;
}

bool infer_categories(Inference *in) {
    return append_size(in->out, table_width(in)) && infer_elementwise(in);
}
