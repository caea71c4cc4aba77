/* Softmax, LogSoftmax and Hardmax. Before opset 13 they work on everything from `axis` on as one row. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/op.h"
#include "kernels/vector/vector.h"

#include <math.h>

/* Each takes one contiguous row, and may work in place. */
typedef struct {
    void (*f32)(const float *x, float *y, size_t count);
    void (*f64)(const double *x, double *y, size_t count);
} RowFunctions;

static void softmax_f32(const float *x, float *y, size_t count) {
    vector_kernels()->softmax(x, y, count);
}

static void log_softmax_f32(const float *x, float *y, size_t count) {
    vector_kernels()->log_softmax(x, y, count);
}

static void log_softmax_f64(const double *x, double *y, size_t count) {
    double largest = -INFINITY, sum = 0, ones = 0;
    for (size_t i = 0; i < count; i++)
        largest = MAX(x[i], largest);
    /* The ones are counted apart, since they would swallow tiny terms. */
    for (size_t i = 0; i < count; i++) {
        const double gap = x[i] - largest;
        sum += gap == 0 ? 0 : exp(gap);
        ones += gap == 0;
    }
    const double log_sum = log1p(sum + (ones - 1));
    for (size_t i = 0; i < count; i++)
        y[i] = x[i] - largest - log_sum;
}

static void softmax_f64(const double *x, double *y, size_t count) {
    log_softmax_f64(x, y, count);
    for (size_t i = 0; i < count; i++)
        y[i] = exp(y[i]);
}

#define DEFINE_HARDMAX(name, T)                        \
    static void name(const T *x, T *y, size_t count) { \
        size_t best = 0;                               \
        for (size_t i = 1; i < count; i++)             \
            best = x[i] > x[best] ? i : best;          \
        for (size_t i = 0; i < count; i++)             \
            y[i] = i == best;                          \
    }
DEFINE_HARDMAX(hardmax_f32, float)
DEFINE_HARDMAX(hardmax_f64, double)

typedef struct {
    size_t length, stride; /* of one row */
} SoftmaxRows;

static Status softmax_shape(OpCall *call) {
    const SoftmaxAttrs *attrs = call->attrs;
    const Shape *shape = &call->in[0]->shape;
    int axis;
    TRY(resolve_axis(attrs->axis, shape->rank, &axis));
    const int end = node_version(call->node) < 13 ? shape->rank : axis + 1;
    SoftmaxRows *rows;
    TRY(OP_STATE(call, rows));
    *rows = (SoftmaxRows){shape_product(shape, axis, end), shape_product(shape, end, shape->rank)};
    return op_same_shape(call);
}

/* A row that is not contiguous is gathered into scratch and scattered back. */
#define DEFINE_TILE(name, T, member)                                                                \
    static void name(void *argument, Tile tile) {                                                   \
        const OpCall *call = argument;                                                              \
        const RowFunctions *functions = call->node->impl->family;                                   \
        const SoftmaxRows rows = *(const SoftmaxRows *)call->state;                                 \
        for (size_t row = tile.begin; row < tile.end; row++) {                                      \
            const size_t first = row / rows.stride * rows.length * rows.stride + row % rows.stride; \
            const T *x = call->in[0]->member + first;                                               \
            T *y = call->out[0]->member + first, *gathered = tile.scratch;                          \
            if (rows.stride == 1) {                                                                 \
                functions->member(x, y, rows.length);                                               \
                continue;                                                                           \
            }                                                                                       \
            for (size_t i = 0; i < rows.length; i++)                                                \
                gathered[i] = x[i * rows.stride];                                                   \
            functions->member(gathered, gathered, rows.length);                                     \
            for (size_t i = 0; i < rows.length; i++)                                                \
                y[i * rows.stride] = gathered[i];                                                   \
        }                                                                                           \
    }
DEFINE_TILE(softmax_tile_f32, float, f32)
DEFINE_TILE(softmax_tile_f64, double, f64)

static Status softmax_run(OpCall *call) {
    const SoftmaxRows *rows = call->state;
    const Value *x = call->in[0];
    const size_t scratch = rows->stride == 1 ? 0 : rows->length * dtype_size(x->dtype);
    return op_parallel_scratch(call, x->count / rows->length, 30 + 2.0 * rows->length, scratch,
                               x->dtype == ONNXD_FLOAT ? softmax_tile_f32 : softmax_tile_f64, call);
}

/* ---- Rules ---- */

static bool infer_softmax(Inference *in) {
    const int axis = axis_within(((const SoftmaxAttrs *)in->node->attrs)->axis, in->out->rank);
    if (axis >= 0)
        in->out->worked_axes = node_version(in->node) >= 13 ? AXIS_BIT(axis) : AXES_FROM(axis);
    return true;
}

/* Before, it worked on all the axes from `axis` on as one. */
static Status softmax_13(Raising *raising) {
    enum { ALLOW_ZERO_OPSET = 14 };
    NodeDef *node = raising->node, *shape, *flatten;
    int64_t axis;
    TRY(attribute_take_int(raising, "axis", 1, &axis));
    TRY(attribute_put_int(raising, node, "axis", -1));
    if (axis == -1 || (axis >= 0 && axis == edge_rank(raising_input(raising, 0)) - 1))
        return OK;
    TRY(raising_add_before(raising, "Shape", node->inputs[0], &shape));
    TRY(raising_add_before(raising, "Flatten", node->inputs[0], &flatten));
    TRY(attribute_put_int(raising, flatten, "axis", axis));
    TRY(raising_new_node(raising, "Reshape", NULL, &raising->after));
    const char *result = node->outputs[0], *flat = raising->after->outputs[0];
    node->inputs[0] = flatten->outputs[0];
    node->outputs[0] = flat;
    raising->after->outputs[0] = result;
    TRY(raising_set_input(raising, raising->after, 0, flat));
    TRY(raising_set_input(raising, raising->after, 1, shape->outputs[0]));
    return raising->target >= ALLOW_ZERO_OPSET ? attribute_put_int(raising, raising->after, "allowzero", 1)
                                               : OK;
}

#define ROW_OP(id, f32, f64)                                                                               \
    {                                                                                                      \
        id, .flags = OP_HALF_VIA_F32, .in_place = INPUT_BIT(0), .family = &(const RowFunctions){f32, f64}, \
            .shape = softmax_shape, .run = softmax_run,                                                    \
            .rules = RULES(infer_softmax, .versions = VERSION_CHANGES({13, softmax_13}))                   \
    }

static const OpImpl rows[] = {
    ROW_OP(OP_Softmax, softmax_f32, softmax_f64),
    ROW_OP(OP_LogSoftmax, log_softmax_f32, log_softmax_f64),
    ROW_OP(OP_Hardmax, hardmax_f32, hardmax_f64),
};
OP_FAMILY(softmax, rows);
