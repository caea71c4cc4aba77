/* Shape rules of the operators that compute. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/nn/window.h"
#include "engine/ops/quant/integer_product.h"

/* ---- Those that keep the shape ---- */

bool infer_elementwise(Inference *in) {
    in->out->worked_axes = 0;
    return true;
}

bool infer_on_matrices(Inference *in) {
    in->out->worked_axes = AXES_FROM(MAX(in->out->rank - 2, 0));
    return true;
}

/* Axis 0 counts the samples, except that a vector may be taken for a single one. */
bool infer_on_samples(Inference *in) {
    in->out->worked_axes = AXES_FROM(in->out->rank > 1);
    return true;
}

bool infer_along_axis(Inference *in) {
    const Node *node = in->node;
    const bool is_norm = node_is(node, OP_LpNormalization);
    const int axis = axis_within(is_norm ? ((const LpNormalizationAttrs *)node->attrs)->axis
                                         : ((const SoftmaxAttrs *)node->attrs)->axis,
                                 in->out->rank);
    if (axis >= 0)
        in->out->worked_axes = is_norm || node_version(node) >= 13 ? AXIS_BIT(axis) : AXES_FROM(axis);
    return true;
}

bool infer_cumulative(Inference *in) {
    AxisList axes;
    if (axes_of_edge(in->node->inputs[1], 0, in->out->rank, &axes))
        in->out->worked_axes = axes.mask;
    return true;
}

/* Outputs after the first are statistics. */
bool infer_layer_norm(Inference *in) {
    Symbolic *out = in->out;
    const int first = axis_within(((const LayerNormalizationAttrs *)in->node->attrs)->axis, out->rank);
    if (first < 0)
        return false;
    for (int axis = first; axis < out->rank && in->position; axis++)
        out->dims[axis] = size_of(1);
    out->worked_axes = AXES_FROM(first) | axes_spanned(node_input(in->node, 1), out->rank) |
                       axes_spanned(node_input(in->node, 2), out->rank);
    return true;
}

static int64_t quantized_axis(const Node *node) {
    if (node_is(node, OP_QuantizeLinear))
        return ((const QuantizeLinearAttrs *)node->attrs)->axis;
    if (node_is(node, OP_DequantizeLinear))
        return ((const DequantizeLinearAttrs *)node->attrs)->axis;
    return INT64_MAX;
}

bool infer_quantize(Inference *in) {
    const Edge *scale = in->node->inputs[1], *zero = node_input(in->node, 2);
    const int axis = axis_within(quantized_axis(in->node), in->out->rank);
    if (size_is(edge_count(scale), 1) && (!zero || size_is(edge_count(zero), 1)))
        in->out->worked_axes = 0;
    else if (edge_rank(scale) == 1 && axis >= 0 && node_version(in->node) >= 13)
        in->out->worked_axes = AXIS_BIT(axis);
    return true;
}

/* The outputs after the first are its scale and zero point. */
bool infer_dynamic_quantize(Inference *in) {
    if (in->position)
        in->out->rank = 0;
    return true;
}

/* ---- Broadcasting and products ---- */

/* Broadcasts `out` with all but the last `skipped` axes of `edge`. */
static void broadcast_with(Inference *in, const Edge *edge, int skipped) {
    const Symbolic before = *in->out;
    const int rank = MAX(edge_rank(edge) - skipped, 0);
    in->out->rank = MAX(before.rank, rank);
    for (int from_end = 1; from_end <= in->out->rank; from_end++)
        in->out->dims[in->out->rank - from_end] = size_broadcast(
            in->symbols, from_end <= before.rank ? before.dims[before.rank - from_end] : size_of(1),
            from_end <= rank ? edge_size(edge, rank - from_end) : size_of(1));
}

bool infer_broadcast(Inference *in) {
    for (size_t i = 1; i < in->node->input_count; i++) {
        if (edge_rank(in->node->inputs[i]) < 0)
            return false;
        broadcast_with(in, in->node->inputs[i], 0);
    }
    in->out->worked_axes = 0;
    return true;
}

bool infer_matmul(Inference *in) {
    const Edge *a = in->x, *b = in->node->inputs[1];
    if (edge_rank(a) < 1 || edge_rank(b) < 1)
        return false;
    in->out->rank = MAX(edge_rank(a) - 2, 0);
    broadcast_with(in, b, 2);
    if (edge_rank(a) > 1)
        append_size(in->out, edge_size(a, -2));
    if (edge_rank(b) > 1)
        append_size(in->out, edge_size(b, -1));
    return true;
}

/* What static quantization makes of MatMul and Gemm. */
bool infer_integer_product(Inference *in) {
    const Node *node = in->node;
    if (!infer_matmul(in) || edge_rank(node->inputs[INTEGER_B]) != 2)
        return false;
    Symbolic *out = in->out;
    if (((const IntegerProduct *)node->params)->transposed_b)
        out->dims[out->rank - 1] = edge_size(node->inputs[INTEGER_B], 0);
    out->worked_axes = AXIS_BIT(out->rank - 1);
    for (size_t i = INTEGER_A_ZERO; i < node->input_count; i++) {
        const bool may_be_by_row = node->inputs[i] && (i == INTEGER_A_ZERO || i == INTEGER_A_SCALE);
        out->worked_axes |= may_be_by_row && !size_is(edge_count(node->inputs[i]), 1)
                                ? ALL_AXES
                                : axes_spanned(node->inputs[i], out->rank);
    }
    return true;
}

/* From opset 29 on, A may have any rank. */
bool infer_gemm(Inference *in) {
    const GemmAttrs *attrs = in->node->attrs;
    const int rank = node_version(in->node) < 29 ? 2 : in->out->rank;
    if (rank < 2)
        return false;
    in->out->rank = rank;
    in->out->dims[rank - 2] = edge_size(in->x, attrs->transA ? -1 : -2);
    in->out->dims[rank - 1] = edge_size(in->node->inputs[1], attrs->transB ? 0 : 1);
    in->out->worked_axes = AXIS_BIT(attrs->transA ? rank - 2 : rank - 1);
    return true;
}

/* The result is shaped like the queries but for its last size; caches and scores are [batch, heads, ...]. */
bool infer_attention(Inference *in) {
    enum { STACKED_PAST = 2 };
    const bool stacks_caches = node_is(in->node, OP_MsAttention);
    const bool has_heads_axis = node_is(in->node, OP_Attention) && in->out->rank == 4;
    if ((in->out->rank != 3 && !has_heads_axis) ||
        (stacks_caches && (in->position || node_input(in->node, STACKED_PAST))))
        return false;
    if (in->position == 0)
        return infer_projection(in) && infer_on_samples(in);
    in->out->rank = 4;
    return infer_new_samples(in);
}

/* Features on the last axis become other features. */
bool infer_projection(Inference *in) {
    if (in->out->rank == 0)
        return false;
    in->out->dims[in->out->rank - 1] = SIZE_UNKNOWN;
    in->out->worked_axes = AXIS_BIT(in->out->rank - 1);
    return true;
}

/* ---- Reductions ---- */

static bool reduce_axes(Inference *in, uint32_t axes, bool keep) {
    const int rank = in->out->rank;
    in->out->rank = 0;
    for (int axis = 0; axis < rank; axis++)
        if (keep || !(axes & AXIS_BIT(axis)))
            append_size(in->out, axes & AXIS_BIT(axis) ? size_of(1) : edge_size(in->x, axis));
    in->out->worked_axes = axes;
    return true;
}

bool infer_reduce(Inference *in) {
    const ReduceSumAttrs *attrs = in->node->attrs;
    AxisList axes;
    if (!axes_of_edge(node_input(in->node, 1), 0, in->out->rank, &axes))
        return false;
    return reduce_axes(in, axes.count || attrs->noop_with_empty_axes ? axes.mask : ALL_AXES, attrs->keepdims);
}

bool infer_arg_extreme(Inference *in) {
    const ArgMaxAttrs *attrs = in->node->attrs;
    const int axis = axis_within(attrs->axis, in->out->rank);
    return axis >= 0 && reduce_axes(in, AXIS_BIT(axis), attrs->keepdims);
}

bool infer_top_k(Inference *in) {
    const int axis = axis_within(((const TopKAttrs *)in->node->attrs)->axis, in->out->rank);
    if (axis < 0)
        return false;
    in->out->dims[axis] = edge_element(node_input(in->node, 1), 0);
    in->out->worked_axes = AXIS_BIT(axis);
    return true;
}

/* ---- Images ---- */

/* Only the number of samples and the rank stay. */
bool infer_new_samples(Inference *in) {
    for (int axis = 1; axis < in->out->rank; axis++)
        in->out->dims[axis] = SIZE_UNKNOWN;
    return in->out->rank > 1 && infer_on_samples(in);
}

static Size window_size(Inference *in, const WindowSpec *spec, const WindowAxis *axis, Size input) {
    if (size_is_constant(input))
        return size_of(axis->output);
    if (axis->stride == 1 && axis->output == axis->input)
        return input;
    if (spec->ceil_mode || (spec->auto_pad.size && !string_is(spec->auto_pad, "NOTSET")))
        return SIZE_UNKNOWN;
    const int64_t reach = (axis->kernel - 1) * axis->dilation + 1;
    const int64_t offset = axis->pad_before + axis->pad_after - reach + axis->stride;
    return size_quotient(in->symbols, input, offset, size_of(axis->stride));
}

/* The operator's own code resolves the window, with a stand-in for each size that is not constant. */
static bool slide_window(Inference *in, const WindowSpec *spec, const Edge *weights, Size channels) {
    enum { STAND_IN = 1 << 12 };
    const int rank = in->out->rank - 2;
    if (rank < 1)
        return false;
    infer_new_samples(in);
    in->out->dims[1] = channels;
    int64_t sizes[MAX_RANK], kernel[MAX_RANK];
    for (int i = 0; i < rank; i++) {
        sizes[i] = edge_dim(in->x, i + 2) < 0 ? STAND_IN : edge_dim(in->x, i + 2);
        kernel[i] = weights ? edge_dim(weights, i + 2) : 1;
        if (kernel[i] < 0)
            return true;
    }
    Window window;
    Status refusal = window_resolve(spec, rank, sizes, weights ? kernel : NULL, &window);
    for (int i = 0; i < rank && !refusal; i++)
        in->out->dims[i + 2] = window_size(in, spec, &window.axes[i], edge_size(in->x, i + 2));
    onnxd_error_free(refusal);
    return true;
}

bool infer_conv(Inference *in) {
    const Node *node = in->node;
    const Edge *weights = node_input(node, node_is(node, OP_QLinearConv) ? 3 : 1);
    return weights && slide_window(in, &WINDOW_SPEC((const ConvAttrs *)node->attrs, false), weights,
                                   edge_size(weights, 0));
}

#define POOL_SPEC(Attrs, node) \
    WINDOW_SPEC((const Attrs *)(node)->attrs, ((const Attrs *)(node)->attrs)->ceil_mode)

bool infer_pool(Inference *in) {
    const Node *node = in->node;
    const WindowSpec spec = node_is(node, OP_MaxPool)       ? POOL_SPEC(MaxPoolAttrs, node)
                            : node_is(node, OP_AveragePool) ? POOL_SPEC(AveragePoolAttrs, node)
                                                            : POOL_SPEC(LpPoolAttrs, node);
    const bool known = slide_window(in, &spec, NULL, edge_size(in->x, 1));
    if (in->position > 0) /* MaxPool's indices count through the whole batch */
        in->out->worked_axes = ALL_AXES;
    return known;
}

bool infer_global_pool(Inference *in) {
    return in->out->rank >= 2 && reduce_axes(in, AXES_FROM(2), true);
}

/* ---- Sequences and tables ---- */

bool infer_recurrent(Inference *in) {
    const Node *node = in->node;
    const bool batch_first = node_is(node, OP_LSTM)  ? ((const LSTMAttrs *)node->attrs)->layout
                             : node_is(node, OP_GRU) ? ((const GRUAttrs *)node->attrs)->layout
                                                     : ((const RNNAttrs *)node->attrs)->layout;
    const int batch_axis = batch_first ? 0 : 1;
    const Size batch = edge_size(in->x, batch_axis), hidden = edge_size(node->inputs[2], 2);
    Symbolic *out = in->out;
    out->rank = 0;
    if (batch_first)
        append_size(out, batch);
    if (in->position == 0)
        append_size(out, edge_size(in->x, 1 - batch_axis));
    append_size(out, edge_size(node->inputs[1], 0));
    if (!batch_first)
        append_size(out, batch);
    out->worked_axes = ~AXIS_BIT(batch_axis);
    return append_size(out, hidden);
}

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
    in->out->dims[1] = node_is(in->node, OP_FeatureVectorizer) ? SIZE_UNKNOWN : table_width(in);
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
