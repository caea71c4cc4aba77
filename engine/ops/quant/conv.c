/* ConvInteger and QLinearConv. The filters are the left side of an integer product and a panel of patches
 * is the right, so the result comes out channels first with no transposing. */
#include "engine/ops/quant/operands.h"
#include "engine/ops/quant/rules.h"
#include "engine/ops/window/window.h"

/* Narrow groups are gathered together, about this many channels at once, to share the index arithmetic. */
#define BUNDLE_CHANNELS 32

/* The positions of an operator's inputs after x. */
typedef struct {
    int w, x_zero, w_zero, x_scale, w_scale, y_scale, y_zero, bias;
} Positions;

#define ABSENT (SCHEMA_MAX_PARAMS - 1)

typedef struct {
    Shape shape;
    DType dtype;
    uint8_t *weights; /* unsigned */
    int32_t *sums;    /* of each filter */
} Filters;

typedef struct {
    Window window;
    size_t groups, channels, filters, depth; /* the last three of one group */
    size_t bundle, bundles, panels;          /* groups in a bundle; bundles and panels in an image */
} Geometry;

static void fill_filters(const Filters *filters, const Value *w) {
    const size_t count = w->shape.dims[0], depth = w->count / count;
    copy_as_unsigned(w, filters->weights);
    for (size_t i = 0; i < count; i++)
        filters->sums[i] = gemm_sum_bytes(filters->weights + i * depth, depth);
}

static Status conv_prepare(Node *node, Compiler *compiler) {
    (void)compiler;
    const ConvAttrs *attrs = node->attrs;
    if (attrs->group < 1)
        return invalid_model("group %lld is not positive", (long long)attrs->group);
    return window_check(&WINDOW_SPEC(attrs, false));
}

/* The description is the filters' shape, with its unused axes cleared. */
static Status lay_out_filters(WeightPacking *packing) {
    const Value *w = packing->sources[0];
    Filters *filters = packing->item;
    *filters = (Filters){w->shape, w->dtype};
    TRY(PACKING_KEEP(packing, filters->weights, w->count));
    TRY(PACKING_KEEP(packing, filters->sums, w->shape.dims[0]));
    fill_filters(filters, w);
    return OK;
}

static Status conv_pack(Node *node, Compiler *compiler) {
    const Positions *at = node->impl->family;
    Value *w = node_constant(node, at->w);
    if (!w || w->shape.rank < 3 || w->count == 0)
        return OK;
    int64_t dims[MAX_RANK] = {0};
    static const WeightLayout layout = {sizeof dims, sizeof(Filters), lay_out_filters};
    memcpy(dims, w->shape.dims, w->shape.rank * sizeof *dims);
    Filters *filters;
    TRY(OP_PARAMS(node, compiler, filters));
    TRY(store_request(compiler->weights, (WeightRequest){&layout, {w}, dims}, filters));
    return node_set_input(node, at->w, NULL);
}

static Status check_parameters(const OpCall *call, size_t filters) {
    const Positions *at = call->family;
    TRY(check_parameter(call->in[at->x_zero], "x_zero_point", 1));
    TRY(check_parameter(call->in[at->x_scale], "x_scale", 1));
    TRY(check_parameter(call->in[at->w_zero], "w_zero_point", filters));
    TRY(check_parameter(call->in[at->w_scale], "w_scale", filters));
    TRY(check_parameter(call->in[at->y_zero], "y_zero_point", 1));
    TRY(check_parameter(call->in[at->y_scale], "y_scale", 1));
    return check_parameter(call->in[at->bias], "the bias", filters);
}

static Status conv_shape(OpCall *call) {
    const ConvAttrs *attrs = call->attrs;
    const Value *given = call->in[((const Positions *)call->family)->w];
    const Shape *x = &call->in[0]->shape,
                *w = given ? &given->shape : &((const Filters *)call->params)->shape;
    const int64_t groups = attrs->group;
    if (x->rank < 3 || w->rank != x->rank || x->dims[1] % groups || x->dims[1] / groups != w->dims[1] ||
        w->dims[0] % groups)
        return invalid_input("filters %s in %lld groups do not fit the input %s", SHAPE_TEXT(w),
                             (long long)groups, SHAPE_TEXT(x));
    TRY(check_parameters(call, w->dims[0]));
    Geometry *g;
    TRY(OP_STATE(call, g));
    TRY(window_resolve(&WINDOW_SPEC(attrs, false), x->rank - 2, x->dims + 2, w->dims + 2, &g->window));
    g->groups = groups;
    g->channels = w->dims[1];
    g->filters = w->dims[0] / groups;
    g->depth = shape_product(w, 1, w->rank);
    g->bundle = CLAMP(BUNDLE_CHANNELS / MAX(g->channels, 1), 1, g->groups);
    g->bundles = CEIL_DIV(g->groups, g->bundle);
    g->panels = CEIL_DIV((size_t)g->window.output_count, gemm_column_step());
    const Shape y = window_output_shape(&g->window, x->dims[0], w->dims[0]);
    TRY(op_set_shape(call, 0, &y));
    call->flops = 2.0 * (double)shape_product(&y, 0, y.rank) * (double)g->depth;
    return OK;
}

/* ---- Patches: a row for each channel and tap, a column for each output position of a panel ---- */

typedef struct {
    const Window *window;
    const uint8_t *x;
    size_t channels, stride; /* the stride of the patches' rows */
} PatchSource;

static void copy_channels(const PatchSource *source, int64_t offset, int64_t step, size_t count,
                          uint8_t *target) {
    const size_t input_count = source->window->input_count;
    const size_t channel_stride = source->window->kernel_count * source->stride;
    for (size_t channel = 0; channel < source->channels; channel++) {
        const uint8_t *restrict from = source->x + channel * input_count + offset;
        uint8_t *restrict to = target + channel * channel_stride;
        if (step == 1)
            memcpy(to, from, count);
        else
            for (size_t i = 0; i < count; i++)
                to[i] = from[i * step];
    }
}

/* Output positions from `first` on, within one line of the last axis. Padding is left as it is. */
static void gather_line(const PatchSource *source, int64_t first, int64_t count, uint8_t *patches) {
    const Window *window = source->window;
    const WindowAxis *last = &window->axes[window->rank - 1];
    for (int64_t taps = 0; taps < window->kernel_count / last->kernel; taps++) {
        int64_t line = first / last->output, tap = taps, offset = 0, stride = last->input;
        bool inside = true;
        for (int a = window->rank - 2; a >= 0; a--) {
            const WindowAxis *axis = &window->axes[a];
            const int64_t position = window_position(axis, line % axis->output, tap % axis->kernel);
            inside &= position >= 0 && position < axis->input;
            offset += position * stride;
            stride *= axis->input;
            line /= axis->output;
            tap /= axis->kernel;
        }
        for (tap = 0; inside && tap < last->kernel; tap++) {
            const int64_t start = window_position(last, first % last->output, tap);
            const WindowRange range = window_clip(start, last->stride, count, last->input);
            if (range.begin < range.end)
                copy_channels(source, offset + start + range.begin * last->stride, last->stride,
                              range.end - range.begin,
                              patches + (taps * last->kernel + tap) * source->stride + range.begin);
        }
    }
}

static void gather_patches(const PatchSource *source, size_t first, size_t count, uint8_t padding,
                           uint8_t *patches) {
    const size_t width = source->window->axes[source->window->rank - 1].output;
    if (source->channels == 0)
        return;
    memset(patches, padding, source->channels * source->window->kernel_count * source->stride);
    for (size_t done = 0, length; done < count; done += length) {
        length = MIN(count - done, width - (first + done) % width);
        gather_line(source, first + done, length, patches + done);
    }
}

/* ---- Running ---- */

typedef struct {
    const Geometry *geometry;
    const Value *x, *y;
    size_t bands;    /* into which each group's filters are cut, when there are few other items */
    uint8_t padding; /* the zero point of x */
    const uint8_t *filters;
    IntegerTerms all; /* for the filters of all groups */
    int32_t x_zeros[GEMM_WIDEST_PANEL];
} IntegerConvWork;

static void multiply_group(const IntegerConvWork *job, size_t image, size_t group, size_t position,
                           const PackedMatrix *patches, GemmBlock block) {
    const Geometry *g = job->geometry;
    const size_t first = group * g->filters, positions = g->window.output_count;
    IntegerTerms terms = job->all;
    terms.a_zeros += first;
    terms.a_sums += first;
    terms.a_scales += first;
    if (terms.addend.data)
        terms.addend.data = (const int32_t *)terms.addend.data + first * terms.addend.row_step;
    const size_t element = (image * g->groups * g->filters + first) * positions + position;
    gemm_packed_block(&(PackedGemm){g->filters, job->filters + first * g->depth, g->depth, patches,
                                    job->y->u8 + element * dtype_size(job->y->dtype), positions,
                                    .integers = &terms},
                      block);
}

/* Of one panel of patches, after which a tile's scratch has the gathered ones. */
static size_t packed_size(const Geometry *g) {
    return gemm_bytes_size(g->depth, gemm_column_step(), (Strided){0}, false);
}

static void conv_item(const IntegerConvWork *job, size_t item, void *scratch) {
    const Geometry *g = job->geometry;
    const size_t band = item % job->bands, position = item / job->bands % g->panels * gemm_column_step();
    const size_t bundle = item / job->bands / g->panels, image = bundle / g->bundles;
    const size_t first_group = bundle % g->bundles * g->bundle,
                 groups = MIN(g->groups - first_group, g->bundle);
    const size_t columns = MIN(g->window.output_count - position, gemm_column_step());
    const size_t row = g->filters * band / job->bands, rows = g->filters * (band + 1) / job->bands - row;

    const PackedMatrix packed = {GEMM_PACKED, g->depth, columns, scratch, WEIGHTS_BYTES};
    const uint8_t *patches =
        job->x->u8 + (image * g->groups + first_group) * g->channels * g->window.input_count;
    size_t stride = g->window.input_count;
    if (window_is_pointwise(&g->window)) {
        patches += position;
    } else {
        uint8_t *gathered = (uint8_t *)scratch + packed_size(g);
        stride = gemm_column_step();
        gather_patches(&(PatchSource){&g->window, patches, groups * g->channels, stride}, position, columns,
                       job->padding, gathered);
        patches = gathered;
    }
    for (size_t i = 0; i < groups; i++) {
        gemm_pack_bytes(&packed, (Strided){patches + i * g->depth * stride, stride, 1},
                        job->x->dtype == ONNXD_UINT8);
        multiply_group(job, image, first_group + i, position, &packed, (GemmBlock){row, rows, 0, columns});
    }
}

static void conv_tile(void *argument, Tile tile) {
    for (size_t item = tile.begin; item < tile.end; item++)
        conv_item(argument, item, tile.scratch);
}

static Status get_filters(OpCall *call, Filters *filters) {
    const Value *w = call->in[((const Positions *)call->family)->w];
    if (!w) {
        *filters = *(const Filters *)call->params;
        return OK;
    }
    *filters = (Filters){w->shape, w->dtype};
    TRY(OP_SCRATCH(call, filters->weights, w->count));
    TRY(OP_SCRATCH(call, filters->sums, w->shape.dims[0]));
    fill_filters(filters, w);
    return OK;
}

static Status describe_product(OpCall *call, IntegerConvWork *job) {
    const Positions *at = call->family;
    const Value *w_zero = call->in[at->w_zero], *w_scale = call->in[at->w_scale], *bias = call->in[at->bias];
    Filters filters;
    TRY(get_filters(call, &filters));
    int32_t *zeros;
    float *scales;
    TRY(OP_SCRATCH(call, zeros, filters.shape.dims[0]));
    TRY(OP_SCRATCH(call, scales, filters.shape.dims[0]));
    for (int64_t i = 0; i < filters.shape.dims[0]; i++) {
        zeros[i] = zero_point(w_zero, w_zero && w_zero->count > 1 ? i : 0) + left_shift(filters.dtype);
        scales[i] = !w_scale ? 1
                             : call->in[at->x_scale]->f32[0] * w_scale->f32[w_scale->count > 1 ? i : 0] /
                                   call->in[at->y_scale]->f32[0];
    }
    const int32_t x_zero = zero_point(call->in[at->x_zero], 0);
    job->padding = (uint8_t)x_zero;
    for (size_t j = 0; j < GEMM_WIDEST_PANEL; j++)
        job->x_zeros[j] = x_zero + right_shift(job->x->dtype);
    job->filters = filters.weights;
    job->all = (IntegerTerms){.a_zeros = zeros,
                              .a_sums = filters.sums,
                              .b_zeros = job->x_zeros,
                              .addend = {bias ? bias->data : NULL, bias && bias->count > 1, 0},
                              .a_scales = scales,
                              .c_zero = zero_point(call->in[at->y_zero], 0),
                              .result = integer_result(job->y->dtype)};
    return OK;
}

static Status conv_run(OpCall *call) {
    const Geometry *g = call->state;
    IntegerConvWork job = {g, call->in[0], call->out[0]};
    TRY(describe_product(call, &job));
    const size_t items = job.x->shape.dims[0] * g->bundles * g->panels, panel = gemm_column_step();
    job.bands = MIN(CEIL_DIV((size_t)op_threads(call), items), CEIL_DIV(g->filters, 48));
    const size_t scratch = packed_size(g) + g->bundle * g->depth * panel;
    const double terms =
        (double)g->bundle * ((double)g->filters / job.bands + 16) * (g->depth + 16.0) * panel;
    return op_parallel_scratch(call, items * job.bands, terms * INTEGER_CYCLES_PER_TERM, scratch, conv_tile,
                               &job);
}

#define CONV_OP(id, its_rules, ...)                                                                \
    {                                                                                              \
        id, .family = &(const Positions){__VA_ARGS__}, .prepare = conv_prepare, .pack = conv_pack, \
            .shape = conv_shape, .run = conv_run, .rules = &(its_rules)                            \
    }

static const OpImpl rows[] = {
    CONV_OP(OP_ConvInteger, conv_integer_rules, 1, 2, 3, ABSENT, ABSENT, ABSENT, ABSENT, ABSENT),
    CONV_OP(OP_QLinearConv, qlinear_conv_rules, 3, 2, 5, 1, 4, 6, 7, 8),
};
OP_FAMILY(quantized_conv, rows);
