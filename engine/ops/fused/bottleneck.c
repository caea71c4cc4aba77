#include "engine/ops/fused/bottleneck.h"

#include "engine/ops/fused/conv.h"

/* The weights are read again for every strip. Layers with few of them are the early ones, whose tensors are
 * large; in the others the tensors fit the cache and the weights do not. */
#define MOST_WEIGHTS 16384
#define STRIP_FLOATS ((size_t)24 << 10)
#define FEWEST_STRIP_POSITIONS 48
#define LONGEST_BAND_CYCLES 4e6

enum { PROJECT, DEPTHWISE, EXPAND, STAGE_COUNT };

/* The inputs are those of a weighted operator for each stage. Only the projection has an x, which is that of
 * the first stage to run, and a residual. If there is none, the depthwise epilogue stands in its place. */
static size_t stage_input(size_t stage, size_t position) {
    return stage * WEIGHTED_INPUT_COUNT + position;
}

typedef struct {
    ConvParams stages[STAGE_COUNT]; /* the projection is first, so these begin with its Weighted */
    bool expands, projects;
} Bottleneck;

static Status bottleneck_pack(Node *node, Compiler *compiler) {
    Bottleneck *params = node->params;
    for (size_t stage = !params->projects; stage < (params->expands ? STAGE_COUNT : EXPAND); stage++) {
        const ConvMethod *method = stage == DEPTHWISE ? &conv_depthwise : &conv_by_products;
        TRY(method->pack(&params->stages[stage], compiler,
                         node_constant(node, stage_input(stage, WEIGHTED_WEIGHTS))));
        TRY(node_set_input(node, stage_input(stage, WEIGHTED_WEIGHTS), NULL));
    }
    return OK;
}

/* The state is the depthwise convolution's plan, with the shape of the projection. */
static Status bottleneck_shape(OpCall *call) {
    const Bottleneck *params = call->params;
    Shape x = call->in[WEIGHTED_X]->shape;
    ConvPlan *plan, pointwise;
    TRY(OP_STATE(call, plan));
    if (params->expands) {
        TRY(conv_plan_channels_last(call, &params->stages[EXPAND], &x, &pointwise));
        x = pointwise.product;
    }
    TRY(conv_plan_channels_last(call, &params->stages[DEPTHWISE], &x, plan));
    if (params->projects) {
        TRY(conv_plan_channels_last(call, &params->stages[PROJECT], &plan->product, &pointwise));
        plan->product = pointwise.product;
    }
    return weighted_set_shape(call, &plan->product);
}

typedef struct {
    const Bottleneck *params;
    const ConvPlan *plan;
    const float *x;
    float *y;
    Epilogue epilogues[STAGE_COUNT];
    size_t bands;           /* of each image */
    int64_t strip_rows;     /* of the output */
    size_t expanded_floats; /* where the depthwise results begin in a tile's scratch */
} BottleneckWork;

/* Input rows [first, end) of one image, as the depthwise convolution reads them. */
typedef struct {
    float *data;
    int64_t first, end;
} BandRows;

/* Keeps the rows that the last strip shared with this one, and computes the rest. */
static void expand_rows(const BottleneckWork *job, const float *image, int64_t first, int64_t end,
                        BandRows *rows) {
    const PackedMatrix *weights = job->params->stages[EXPAND].packed;
    const size_t width = job->plan->width.input, line = width * weights->n;
    const int64_t fresh = CLAMP(rows->end, first, end);
    if (fresh > first)
        memmove(rows->data, rows->data + (first - rows->first) * line,
                (fresh - first) * line * sizeof(float));
    gemm_packed(&(PackedGemm){(end - fresh) * width, image + fresh * width * weights->k, weights->k, weights,
                              rows->data + (fresh - first) * line, weights->n, job->epilogues[EXPAND]});
    *rows = (BandRows){rows->data, first, end};
}

static void run_strip(const BottleneckWork *job, size_t image, int64_t first, int64_t end, BandRows *rows) {
    const Bottleneck *params = job->params;
    const ConvPlan *plan = job->plan;
    const size_t channels = params->stages[DEPTHWISE].groups,
                 input_channels = params->expands ? params->stages[EXPAND].inputs : channels;
    const size_t at = (image * plan->height.output + first) * plan->width.output *
                      params->stages[PROJECT].weighted.channels;
    const Epilogue last = epilogue_from(job->epilogues[PROJECT], 0, at);
    ConvImages strip = {job->x + image * plan->height.input * plan->width.input * input_channels,
                        params->projects ? rows->data + job->expanded_floats : job->y + at,
                        channels,
                        channels,
                        plan->height,
                        plan->width,
                        params->projects ? job->epilogues[DEPTHWISE] : last,
                        params->stages[DEPTHWISE].depthwise,
                        1};
    strip.height.pad -= first * plan->height.stride;
    strip.height.output = end - first;
    if (params->expands) {
        const int64_t top = conv_position(&plan->height, first, 0),
                      bottom = conv_position(&plan->height, end - 1, plan->height.kernel - 1) + 1;
        expand_rows(job, strip.x, CLAMP(top, 0, plan->height.input), CLAMP(bottom, 0, plan->height.input),
                    rows);
        strip.x = rows->data;
        strip.height.input = rows->end - rows->first;
        strip.height.pad += rows->first;
    }
    for (int64_t row = 0; row < end - first; row++)
        conv_kernels()->depthwise(&strip, row, 0, plan->width.output);
    const PackedMatrix *weights = params->stages[PROJECT].packed;
    if (params->projects)
        gemm_packed(&(PackedGemm){(end - first) * plan->width.output, strip.y, weights->k, weights,
                                  job->y + at, weights->n, last});
}

static void run_bands(void *argument, Tile tile) {
    const BottleneckWork *job = argument;
    const size_t height = job->plan->height.output;
    for (size_t item = tile.begin; item < tile.end; item++) {
        const size_t band = item % job->bands;
        const int64_t end = (int64_t)(height * (band + 1) / job->bands);
        BandRows rows = {tile.scratch};
        for (int64_t row = (int64_t)(height * band / job->bands); row < end; row += job->strip_rows)
            run_strip(job, item / job->bands, row, MIN(row + job->strip_rows, end), &rows);
    }
}

static Status bottleneck_compute(OpCall *call, const Epilogue *epilogue, float *y) {
    const Bottleneck *params = call->params;
    const ConvPlan *plan = call->state;
    const ConvAxis *height = &plan->height;
    BottleneckWork job = {params, plan, call->in[WEIGHTED_X]->f32, y, {*epilogue}};
    for (size_t stage = DEPTHWISE; stage < STAGE_COUNT; stage++) {
        const Value *bias = call->in[stage_input(stage, WEIGHTED_BIAS)],
                    *scale = call->in[stage_input(stage, WEIGHTED_SCALE)];
        job.epilogues[stage] =
            (Epilogue){bias ? bias->f32 : NULL, NULL, params->stages[stage].weighted.activation,
                       scale ? scale->f32 : NULL};
    }
    const size_t channels = params->stages[DEPTHWISE].groups, line = plan->width.input * channels;
    const size_t fitting = STRIP_FLOATS / MAX(line, (size_t)1) / height->stride;
    job.strip_rows = MIN((int64_t)MAX(fitting, (size_t)CEIL_DIV(FEWEST_STRIP_POSITIONS, plan->width.output)),
                         height->output);
    const int64_t reach = (job.strip_rows - 1) * height->stride + (height->kernel - 1) * height->dilation + 1;
    job.expanded_floats = params->expands ? ROUND_UP(MIN(reach, height->input) * line, 16) : 0;
    /* Each band computes again the rows that it shares with the one before. */
    const double image_cycles = call->flops / 24 / (double)plan->batch;
    const size_t threads = op_threads(call),
                 for_workers = threads > 1 ? CEIL_DIV(2 * threads, plan->batch) : 1;
    job.bands = MIN(MAX(for_workers, (size_t)(image_cycles / LONGEST_BAND_CYCLES)),
                    (size_t)CEIL_DIV(height->output, 4));
    const size_t floats = job.expanded_floats + job.strip_rows * plan->width.output * channels;
    return op_parallel_scratch(call, plan->batch * job.bands, image_cycles / (double)job.bands,
                               floats * sizeof(float), run_bands, &job);
}

static Status bottleneck_run(OpCall *call) {
    return weighted_run(call, &((const ConvPlan *)call->state)->product, bottleneck_compute);
}

static const OpImpl bottleneck_impl = {.name = "Bottleneck",
                                       .in_place = INPUT_BIT(WEIGHTED_RESIDUAL),
                                       .pack = bottleneck_pack,
                                       .shape = bottleneck_shape,
                                       .run = bottleneck_run};

/* ---- The pass ---- */

static const ConvParams *image_conv(const Node *node) {
    const ConvParams *params = node && node->impl == &conv_channels_last_impl ? node->params : NULL;
    return params && params->weight_shape.rank == 4 ? params : NULL;
}

static bool is_small_pointwise(const Node *node) {
    const ConvParams *params = image_conv(node);
    return params && params->groups == 1 && params->taps == 1 &&
           params->inputs * params->outputs <= MOST_WEIGHTS && ints_all_equal(params->spec.strides, 1) &&
           ints_all_equal(params->spec.pads, 0);
}

/* The convolution whose result goes to `node` alone, with nothing added to it. */
static const Node *stage_before(const Node *node) {
    const Edge *x = node->inputs[WEIGHTED_X];
    return edge_only_reader(x) && image_conv(x->producer) && !node_input(x->producer, WEIGHTED_RESIDUAL)
               ? x->producer
               : NULL;
}

/* `last` is the projection, or else the depthwise convolution itself. */
static void emit_bottleneck(Compiler *compiler, const Node *last, const Node *depthwise) {
    if (!image_conv(depthwise) || !conv_is_depthwise(image_conv(depthwise)))
        return;
    const Node *stages[STAGE_COUNT] = {last, depthwise, stage_before(depthwise)};
    Bottleneck params = {.expands = is_small_pointwise(stages[EXPAND]), .projects = last != depthwise};
    if (!params.expands && !params.projects)
        return;
    Edge *inputs[STAGE_COUNT * WEIGHTED_INPUT_COUNT] = {[WEIGHTED_RESIDUAL] =
                                                            node_input(last, WEIGHTED_RESIDUAL)};
    for (size_t stage = 0; stage < (params.expands ? STAGE_COUNT : EXPAND); stage++) {
        params.stages[stage] = *image_conv(stages[stage]);
        inputs[WEIGHTED_X] = stages[stage]->inputs[WEIGHTED_X];
        if (stage != PROJECT || params.projects)
            inputs[stage_input(stage, WEIGHTED_WEIGHTS)] = stages[stage]->inputs[WEIGHTED_WEIGHTS];
        inputs[stage_input(stage, WEIGHTED_BIAS)] = node_input(stages[stage], WEIGHTED_BIAS);
        inputs[stage_input(stage, WEIGHTED_SCALE)] = node_input(stages[stage], WEIGHTED_SCALE);
    }
    emit_output(compiler, 0,
                emit_fused(compiler, &bottleneck_impl, (Edges){inputs, COUNT_OF(inputs)}, &params,
                           sizeof params, tensor_type(ONNXD_FLOAT)));
}

Status fuse_bottleneck(Node *node, Compiler *compiler) {
    if (is_small_pointwise(node))
        emit_bottleneck(compiler, node, stage_before(node));
    return OK;
}

Status fuse_expansion(Node *node, Compiler *compiler) {
    emit_bottleneck(compiler, node, node);
    return OK;
}
