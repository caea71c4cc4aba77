/* ConvChannelsLast: its shapes, the choice of method, and the depthwise method. */
#include "engine/ops/fused/conv.h"

#include "engine/op/analysis/symbolic.h"

#include <inttypes.h>

static bool is_depthwise(const Shape *weights, int64_t groups) {
    return groups > 1 && weights->dims[0] == groups && weights->dims[1] == 1;
}

bool conv_is_depthwise(const ConvParams *params) {
    return is_depthwise(&params->weight_shape, (int64_t)params->groups);
}

bool conv_has_channels_last_form(const Node *node, const Value *weights) {
    if (!weights->count || weights->count > GEMM_MAX_SIZE)
        return false;
    const Shape *shape = &weights->shape;
    const int64_t groups = ((const ConvAttrs *)node->attrs)->group;
    const Value *bias = node_constant(node, 2);
    if (shape->rank < 3 || shape->rank > 4 || shape->dims[0] % groups)
        return false;
    if (node_input(node, 2) && !(bias && shape_equal(&bias->shape, SHAPE(shape->dims[0]))))
        return false;
    /* Narrow groups would leave most of each vector idle. */
    return groups == 1 || is_depthwise(shape, groups) || shape->dims[0] / groups >= 4;
}

ConvParams conv_describe(const Node *conv, const Shape *weights) {
    const ConvAttrs *attrs = conv->attrs;
    const int64_t height = edge_dim(conv->inputs[0], 2),
                  width = weights->rank > 3 ? edge_dim(conv->inputs[0], 3) : 1;
    return (ConvParams){.weighted = {weights->dims[0], true, weights->rank},
                        .spec = WINDOW_SPEC(attrs, false),
                        .weight_shape = *weights,
                        .groups = attrs->group,
                        .inputs = weights->dims[1],
                        .outputs = weights->dims[0] / attrs->group,
                        .taps = shape_product(weights, 2, weights->rank),
                        .known_positions = height > 0 && width > 0 ? height * width : 0};
}

Edge *emit_conv_channels_last(Compiler *compiler, const Node *conv, Edge *x, Edge *weights) {
    const ConvParams params = conv_describe(conv, &weights->constant->shape);
    return emit_fused(compiler, &conv_channels_last_impl, EDGES(x, weights, node_input(conv, 2)), &params,
                      sizeof params, tensor_type(ONNXD_FLOAT));
}

/* Whether whole groups lie side by side in one vector. */
static bool has_narrow_groups(const ConvParams *params) {
    return params->groups > 1 && params->inputs == params->outputs &&
           conv_kernels()->lanes % params->inputs == 0;
}

static const ConvMethod *choose_method(const ConvParams *params, GemmRoute route) {
    if (conv_is_depthwise(params))
        return &conv_depthwise;
    if (route == GEMM_OPENBLAS)
        return &conv_by_products;
    return has_narrow_groups(params)       ? &conv_depthwise
           : conv_has_few_filters(params)  ? &conv_by_dots
           : winograd_suits(params)        ? &conv_by_winograd
           : signal_winograd_suits(params) ? &conv_by_signal_winograd
                                           : &conv_by_products;
}

static Status conv_pack(Node *node, Compiler *compiler) {
    ConvParams *params = node->params;
    params->method = choose_method(params, compiler->route);
    TRY(params->method->pack(params, compiler, node_constant(node, WEIGHTED_WEIGHTS)));
    return node_set_input(node, WEIGHTED_WEIGHTS, NULL);
}

static ConvAxis axis_of(const WindowAxis *axis) {
    return (ConvAxis){axis->input,  axis->output,   axis->kernel,
                      axis->stride, axis->dilation, axis->pad_before};
}

Status conv_plan_channels_last(OpCall *call, const ConvParams *params, const Shape *x, ConvPlan *plan) {
    const Shape *weights = &params->weight_shape;
    const int last = x->rank - 1;
    /* The Transpose before it would have refused another rank, but may have cancelled with the model's own.
     */
    if (x->rank != weights->rank)
        return invalid_input("the input has rank %d, but the weights have rank %d", x->rank, weights->rank);
    if ((size_t)x->dims[last] != params->inputs * params->groups)
        return invalid_input("the input has %" PRId64 " channels, but the weights take %zu", x->dims[last],
                             params->inputs * params->groups);
    Window window;
    TRY(window_resolve(&params->spec, x->rank - 2, x->dims + 1, weights->dims + 2, &window));
    *plan = (ConvPlan){x->dims[0], {1, 1, 1, 1, 1, 0}, axis_of(&window.axes[window.rank - 1]), *x};
    if (window.rank == 2)
        plan->height = axis_of(&window.axes[0]);
    for (int axis = 0; axis < window.rank; axis++)
        plan->product.dims[1 + axis] = window.axes[axis].output;
    plan->product.dims[last] = weights->dims[0];
    call->flops += 2.0 * (double)plan->batch * (double)window.output_count *
                   (double)shape_product(weights, 0, weights->rank);
    size_t count;
    return shape_check(&plan->product, &count);
}

static Status conv_shape(OpCall *call) {
    ConvPlan *plan;
    TRY(OP_STATE(call, plan));
    TRY(conv_plan_channels_last(call, call->params, &call->in[WEIGHTED_X]->shape, plan));
    return weighted_set_shape(call, &plan->product);
}

static Status conv_run(OpCall *call) {
    return weighted_run(call, &((const ConvPlan *)call->state)->product,
                        ((const ConvParams *)call->params)->method->compute);
}

const OpImpl conv_channels_last_impl = {.name = "ConvChannelsLast",
                                        .in_place = INPUT_BIT(WEIGHTED_RESIDUAL),
                                        .pack = conv_pack,
                                        .shape = conv_shape,
                                        .run = conv_run};

/* ---- Depthwise ---- */

/* Outputs along a row that one item of the loop takes, so that a long signal is shared out too. */
#define DEPTHWISE_SPAN 448

typedef struct {
    size_t channels, group_width, taps;
} DepthwiseSource;

static Status lay_out_taps(WeightPacking *packing) {
    const DepthwiseSource *source = packing->description;
    const float *filters;
    float **taps = packing->item;
    TRY(packing_floats(packing, 0, &filters));
    TRY(PACKING_KEEP(packing, *taps,
                     ROUND_UP(source->channels, conv_kernels()->lanes) * source->group_width * source->taps));
    conv_kernels()->lay_out_filters(filters, source->channels, source->group_width, source->taps, *taps);
    return OK;
}

static Status depthwise_pack(ConvParams *params, Compiler *compiler, Value *weights) {
    const DepthwiseSource source = {params->weighted.channels, params->inputs, params->taps};
    static const WeightLayout layout = {sizeof source, sizeof params->depthwise, lay_out_taps};
    return store_request(compiler->weights, (WeightRequest){&layout, {weights}, &source},
                         (void *)&params->depthwise);
}

static void depthwise_tile(void *argument, Tile tile) {
    const ConvImages *images = argument;
    const size_t width = images->width.output, spans = CEIL_DIV(width, DEPTHWISE_SPAN);
    for (size_t item = tile.begin; item < tile.end; item++) {
        const size_t first = item % spans * DEPTHWISE_SPAN;
        conv_kernels()->depthwise(images, item / spans, first, MIN(first + DEPTHWISE_SPAN, width));
    }
}

static Status depthwise_compute(OpCall *call, const Epilogue *epilogue, float *y) {
    const ConvParams *params = call->params;
    const ConvPlan *plan = call->state;
    ConvImages images = {call->in[WEIGHTED_X]->f32,
                         y,
                         params->weighted.channels,
                         params->weighted.channels,
                         plan->height,
                         plan->width,
                         *epilogue,
                         params->depthwise,
                         params->inputs};
    const size_t items = plan->batch * plan->height.output * CEIL_DIV(plan->width.output, DEPTHWISE_SPAN);
    return op_parallel(call, items, call->flops / 16 / (double)items, depthwise_tile, &images);
}

const ConvMethod conv_depthwise = {depthwise_pack, depthwise_compute};
