/* LpNormalization, MeanVarianceNormalization and LRN. */
#include "engine/op/analysis/rules.h"
#include "engine/op/emit.h"
#include "engine/ops/real.h"
#include "kernels/vector/vector.h"

#include <inttypes.h>
#include <math.h>

/* ---- LpNormalization ---- */

typedef struct {
    size_t length, stride; /* of one row */
} NormRows;

static Status lp_prepare(Node *node, Compiler *compiler) {
    (void)compiler;
    const int64_t p = ((const LpNormalizationAttrs *)node->attrs)->p;
    return p == 1 || p == 2 ? OK : invalid_model("p is %" PRId64 ", but must be 1 or 2", p);
}

static Status lp_shape(OpCall *call) {
    const Shape *x = &call->in[0]->shape;
    int axis;
    TRY(resolve_axis(((const LpNormalizationAttrs *)call->attrs)->axis, x->rank, &axis));
    NormRows *rows;
    TRY(OP_STATE(call, rows));
    *rows = (NormRows){x->dims[axis], shape_product(x, axis + 1, x->rank)};
    return op_same_shape(call);
}

/* Declines a row whose squares may have overflowed or vanished. */
static bool l2_normalize_f32(const float *x, float *y, size_t length) {
    const float squares = vector_kernels()->dot(x, x, length);
    if (!(squares > 1e-20f && squares < INFINITY))
        return false;
    vector_kernels()->affine(x, 1 / sqrtf(squares), 0, y, length);
    return true;
}

static void lp_normalize(const Value *x, Value *y, size_t first, NormRows rows, int64_t p) {
    const size_t end = first + rows.length * rows.stride;
    double largest = 0, sum = 0;
    for (size_t i = first; i < end; i += rows.stride)
        largest = MAX(fabs(real_element(x, i)), largest);
    const double unit = largest > 0 && largest < INFINITY ? largest : 1;
    for (size_t i = first; i < end; i += rows.stride) {
        const double term = real_element(x, i) / unit;
        sum += p == 1 ? fabs(term) : term * term;
    }
    const double norm = p == 1 ? sum : sqrt(sum);
    for (size_t i = first; i < end; i += rows.stride)
        real_set(y->dtype, y->data, i, norm == 0 ? 0 : real_element(x, i) / unit / norm);
}

static void lp_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const NormRows rows = *(const NormRows *)call->state;
    const int64_t p = ((const LpNormalizationAttrs *)call->attrs)->p;
    const Value *x = call->in[0];
    const bool vectorized = p == 2 && rows.stride == 1 && x->dtype == ONNXD_FLOAT;
    for (size_t row = tile.begin; row < tile.end; row++) {
        const size_t first = row / rows.stride * rows.length * rows.stride + row % rows.stride;
        if (!vectorized || !l2_normalize_f32(x->f32 + first, call->out[0]->f32 + first, rows.length))
            lp_normalize(x, call->out[0], first, rows, p);
    }
}

static Status lp_run(OpCall *call) {
    const NormRows *rows = call->state;
    return op_parallel(call, call->in[0]->count / rows->length,
                       40 + (rows->stride == 1 ? 0.5 : 15) * rows->length, lp_tile, call);
}

/* ---- MeanVarianceNormalization ---- */

static Status mean_variance_expand(Node *node, Compiler *compiler) {
    const MeanVarianceNormalizationAttrs *attrs = node->attrs;
    const DType dtype = node->inputs[0]->type.dtype, working = dtype == ONNXD_DOUBLE ? dtype : ONNXD_FLOAT;
    Edge *x = emit_cast(compiler, node->inputs[0], working);
    Edge *axes = attrs->axes.count ? emit_ints(compiler, attrs->axes) : NULL;
    Edge *epsilon = emit_scalar(compiler, working, node_version(node) < 29 ? 1e-9f : attrs->epsilon);
    Edge *centred = EMIT(compiler, OP_Sub, x, EMIT(compiler, OP_ReduceMean, x, axes));
    Edge *variance = EMIT(compiler, OP_ReduceMean, EMIT(compiler, OP_Mul, centred, centred), axes);
    Edge *deviation = EMIT(compiler, OP_Add, EMIT(compiler, OP_Sqrt, variance), epsilon);
    emit_output(compiler, 0, emit_cast(compiler, EMIT(compiler, OP_Div, centred, deviation), dtype));
    return OK;
}

/* ---- LRN ---- */

static Status lrn_prepare(Node *node, Compiler *compiler) {
    (void)compiler;
    const int64_t size = ((const LRNAttrs *)node->attrs)->size;
    return size > 0 ? OK : invalid_model("size is %" PRId64 ", but must be positive", size);
}

static Status lrn_shape(OpCall *call) {
    if (call->in[0]->shape.rank < 2)
        return invalid_input("the input needs a batch axis and a channel axis");
    return op_same_shape(call);
}

/* y = x / y ^ beta. Nearly every model has the default beta, which needs only square roots. */
static void divide_by_power(DType dtype, const void *x, float beta, void *y, size_t count) {
    if (dtype == ONNXD_FLOAT && beta == 0.75f) {
        float *base = y;
        for (size_t i = 0; i < count; i++) {
            const float root = sqrtf(base[i]);
            base[i] = ((const float *)x)[i] / (root * sqrtf(root));
        }
        return;
    }
    for (size_t i = 0; i < count; i++)
        real_set(dtype, y, i, real_get(dtype, x, i) / pow(real_get(dtype, y, i), beta));
}

static void lrn_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const LRNAttrs *attrs = call->attrs;
    const Value *x = call->in[0];
    const size_t channels = x->shape.dims[1], inner = shape_product(&x->shape, 2, x->shape.rank);
    for (size_t plane = tile.begin; plane < tile.end; plane++) {
        const size_t channel = plane % channels;
        const size_t before = MIN(channel, (size_t)(attrs->size - 1) / 2);
        const size_t after = MIN(channels - 1 - channel, (size_t)attrs->size / 2);
        void *y = element_at(x->dtype, call->out[0]->data, plane * inner);
        for (size_t other = plane - before; other <= plane + after; other++) {
            const void *term = element_at(x->dtype, x->data, other * inner);
            real_multiply_add(x->dtype, term, term, other == plane - before ? NULL : y, y, inner);
        }
        real_affine(x->dtype, y, (double)attrs->alpha / attrs->size, attrs->bias, y, inner);
        divide_by_power(x->dtype, element_at(x->dtype, x->data, plane * inner), attrs->beta, y, inner);
    }
}

static Status lrn_run(OpCall *call) {
    const Shape *x = &call->in[0]->shape;
    const double terms = MIN(((const LRNAttrs *)call->attrs)->size, x->dims[1]);
    return op_parallel(call, shape_product(x, 0, 2), (5 + terms / 2) * (10 + shape_product(x, 2, x->rank)),
                       lrn_tile, call);
}

static bool infer_lp(Inference *in) {
    const int axis = axis_within(((const LpNormalizationAttrs *)in->node->attrs)->axis, in->out->rank);
    if (axis >= 0)
        in->out->worked_axes = AXIS_BIT(axis);
    return true;
}

static const OpImpl rows[] = {
    {OP_LpNormalization, .flags = OP_HALF_VIA_F32, .in_place = INPUT_BIT(0), .prepare = lp_prepare,
     .shape = lp_shape, .run = lp_run, .rules = RULES(infer_lp)},
    {OP_MeanVarianceNormalization, .expand = mean_variance_expand},
    {OP_LRN, .flags = OP_HALF_VIA_F32, .prepare = lrn_prepare, .shape = lrn_shape, .run = lrn_run,
     .rules = SAMPLE_RULES},
};
OP_FAMILY(normalize, rows);
