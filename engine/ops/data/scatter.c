/* Scatter, ScatterElements and ScatterND. Updates may collide, so one thread applies them, in order. */
#include "engine/op/analysis/rules.h"
#include "engine/op/emit.h"
#include "engine/ops/data/copy.h"
#include "engine/ops/data/indices.h"

#include <complex.h>

#define ELEMENTS_PER_CHECKPOINT (1 << 18)

typedef enum { REDUCE_NONE, REDUCE_ADD, REDUCE_MUL, REDUCE_MAX, REDUCE_MIN, REDUCE_MEAN } ScatterReduction;

/* Slice i of `values` goes to slice positions[i] of `target`. */
typedef struct {
    const int64_t *positions;
    size_t count, slice_length;
    const char *values;
    void *target;
} Updates;

/* For a mean, the target holds wide sums. */
typedef void Combine(ScatterReduction reduction, const Updates *updates);

#define COMBINE(Target, T, expression)                                                            \
    for (size_t slice = 0; slice < updates->count; slice++) {                                     \
        const size_t length = updates->slice_length;                                              \
        Target *restrict target = (Target *)updates->target + updates->positions[slice] * length; \
        const T *restrict values = (const T *)updates->values + slice * length;                   \
        for (size_t i = 0; i < length; i++) {                                                     \
            const Target a = target[i];                                                           \
            const T b = values[i];                                                                \
            target[i] = (expression);                                                             \
        }                                                                                         \
    }

#define DEFINE_REAL(name, T, Sum, is_nan, quotient)                                             \
    static void combine_##name(ScatterReduction reduction, const Updates *updates) {            \
        switch (reduction) {                                                                    \
        case REDUCE_ADD: COMBINE(T, T, a + b) break;                                            \
        case REDUCE_MUL: COMBINE(T, T, (a) * (b)) break;                                        \
        case REDUCE_MAX: COMBINE(T, T, b > a || is_nan(b) ? b : a) break;                       \
        case REDUCE_MIN: COMBINE(T, T, b < a || is_nan(b) ? b : a) break;                       \
        default: COMBINE(Sum, T, a + b)                                                         \
        }                                                                                       \
    }                                                                                           \
    static void average_##name(const void *sums, int64_t updates, void *target, size_t count) { \
        T *values = target;                                                                     \
        for (size_t i = 0; i < count; i++)                                                      \
            values[i] = (T)quotient(((const Sum *)sums)[i] + values[i], updates + 1);           \
    }

static __int128 floor_quotient(__int128 sum, int64_t count) {
    return sum / count - (sum % count < 0);
}

static long double real_quotient(long double sum, int64_t count) {
    return sum / count;
}

#define SUM_SIZE sizeof(__int128)
_Static_assert(sizeof(long double) == SUM_SIZE, "sums of integers and of floats share one layout");

#define NEVER(value) false
#define DEFINE_INTEGER(name, T) DEFINE_REAL(name, T, __int128, NEVER, floor_quotient)
#define DEFINE_FLOAT(name, T) DEFINE_REAL(name, T, long double, __builtin_isnan, real_quotient)
DEFINE_INTEGER(i8, int8_t)
DEFINE_INTEGER(u8, uint8_t)
DEFINE_INTEGER(i16, int16_t)
DEFINE_INTEGER(u16, uint16_t)
DEFINE_INTEGER(i32, int32_t)
DEFINE_INTEGER(u32, uint32_t)
DEFINE_INTEGER(i64, int64_t)
DEFINE_INTEGER(u64, uint64_t)
DEFINE_FLOAT(f32, float)
DEFINE_FLOAT(f64, double)

#define DEFINE_COMPLEX(name, T)                                                      \
    static void combine_##name(ScatterReduction reduction, const Updates *updates) { \
        COMBINE(T, T, reduction == REDUCE_ADD ? a + b : a * b)                       \
    }
DEFINE_COMPLEX(c64, float complex)
DEFINE_COMPLEX(c128, double complex)

static void combine_bool(ScatterReduction reduction, const Updates *updates) {
    combine_u8(reduction == REDUCE_ADD ? REDUCE_MAX : reduction, updates);
}

typedef struct {
    ScatterReduction last; /* the type has this reduction and those before it */
    Combine *combine;
    void (*average)(const void *sums, int64_t updates, void *target, size_t count);
} Arithmetic;

#define REAL(name) \
    { REDUCE_MEAN, combine_##name, average_##name }

static const Arithmetic arithmetic[ONNXD_DTYPE_COUNT] = {
    [ONNXD_INT8] = REAL(i8),
    [ONNXD_UINT8] = REAL(u8),
    [ONNXD_INT16] = REAL(i16),
    [ONNXD_UINT16] = REAL(u16),
    [ONNXD_INT32] = REAL(i32),
    [ONNXD_UINT32] = REAL(u32),
    [ONNXD_INT64] = REAL(i64),
    [ONNXD_UINT64] = REAL(u64),
    [ONNXD_FLOAT] = REAL(f32),
    [ONNXD_DOUBLE] = REAL(f64),
    [ONNXD_BOOL] = {REDUCE_MIN, combine_bool},
    [ONNXD_COMPLEX64] = {REDUCE_MUL, combine_c64},
    [ONNXD_COMPLEX128] = {REDUCE_MUL, combine_c128},
};

static Status apply_updates(OpCall *call, ScatterReduction reduction, const Updates *updates) {
    const DType dtype = call->out[0]->dtype;
    const size_t slice_bytes = updates->slice_length * dtype_size(dtype);
    const size_t batch = CEIL_DIV(ELEMENTS_PER_CHECKPOINT, updates->slice_length);
    for (size_t first = 0; first < updates->count; first += batch) {
        const Updates part = {updates->positions + first, MIN(batch, updates->count - first),
                              updates->slice_length, updates->values + first * slice_bytes, updates->target};
        if (first)
            TRY(op_checkpoint(call));
        if (reduction == REDUCE_NONE)
            move_scatter(slice_bytes, part.values, part.positions, part.target, part.count);
        else
            arithmetic[dtype].combine(reduction, &part);
    }
    return OK;
}

static Status apply_mean(OpCall *call, Updates updates) {
    const Value *y = call->out[0];
    const size_t length = updates.slice_length, slices = y->count / length;
    char *sums;
    int64_t *counts;
    TRY(OP_SCRATCH(call, sums, y->count * SUM_SIZE));
    TRY(OP_SCRATCH(call, counts, slices));
    memset(sums, 0, y->count * SUM_SIZE);
    memset(counts, 0, slices * sizeof(*counts));
    updates.target = sums;
    TRY(apply_updates(call, REDUCE_MEAN, &updates));
    for (size_t i = 0; i < updates.count; i++)
        counts[updates.positions[i]]++;
    for (size_t slice = 0; slice < slices; slice++)
        if (counts[slice])
            arithmetic[y->dtype].average(sums + slice * length * SUM_SIZE, counts[slice],
                                         tensor_at(y, slice * length), length);
    return OK;
}

/* The `count` slices of input 2 go to those positions in a copy of input 0. */
static Status scatter(OpCall *call, const int64_t *positions, size_t count) {
    const ScatterReduction reduction = *(const int *)call->params;
    const Value *values = call->in[2];
    TRY(copy_tensor(call, call->in[0], call->out[0]->data));
    if (count == 0)
        return OK;
    const Updates updates = {positions, count, values->count / count, values->data, call->out[0]->data};
    return reduction == REDUCE_MEAN ? apply_mean(call, updates) : apply_updates(call, reduction, &updates);
}

static String reduction_name(const Node *node) {
    const ScatterNDAttrs *tuples = node->attrs;
    const ScatterElementsAttrs *elements = node->attrs;
    if (node_version(node) < 16)
        return string_of("none");
    return node_is(node, OP_ScatterND) ? tuples->reduction : elements->reduction;
}

static Status scatter_prepare(Node *node, Compiler *compiler) {
    const DType dtype = node->inputs[0]->type.dtype;
    const String name = reduction_name(node);
    int *reduction;
    TRY(OP_PARAMS(node, compiler, reduction));
    TRY(OP_CHOICE("reduction", name, reduction, "none", "add", "mul", "max", "min", "mean"));
    if (*reduction > (int)arithmetic[dtype].last)
        return invalid_model("reduction \"%.*s\" has no meaning for %s", STRING_ARGS(name),
                             dtype_name(dtype));
    return OK;
}

static Status scatter_shape(OpCall *call, const Shape *updates) {
    const Shape *data = &call->in[0]->shape;
    if (!shape_equal(&call->in[2]->shape, updates))
        return invalid_input("updates must have shape %s, not %s", SHAPE_TEXT(updates),
                             SHAPE_TEXT(&call->in[2]->shape));
    if (shape_product(data, 0, data->rank) == 0 && shape_product(updates, 0, updates->rank) > 0)
        return invalid_input("every index is out of range for data of shape %s", SHAPE_TEXT(data));
    return op_same_shape(call);
}

static Status scatter_elements_shape(OpCall *call) {
    const ScatterElementsAttrs *attrs = call->attrs;
    TRY(plan_element_rows(call, attrs->axis));
    return scatter_shape(call, &call->in[1]->shape);
}

static Status scatter_elements_run(OpCall *call) {
    const ElementRows *rows = call->state;
    const size_t count = call->in[1]->count;
    const int64_t *along_axis;
    int64_t *positions, row[MAX_RANK] = {0};
    TRY(resolve_indices(call, call->in[1], rows->axis_size, &along_axis));
    TRY(OP_SCRATCH(call, positions, count));
    for (size_t first = 0; first < count; first += rows->columns, shape_next(&rows->rows, row)) {
        const int64_t start = element_row_start(rows, row);
        for (int64_t column = 0; column < rows->columns; column++)
            positions[first + column] =
                start + along_axis[first + column] * rows->stride + column * rows->step;
    }
    return scatter(call, positions, count);
}

static Status scatter_nd_shape(OpCall *call) {
    Shape updates;
    TRY(tuples_shape(&call->in[0]->shape, &call->in[1]->shape, 0, &updates));
    return scatter_shape(call, &updates);
}

static Status scatter_nd_run(OpCall *call) {
    const Value *indices = call->in[1];
    const size_t count = shape_product(&indices->shape, 0, indices->shape.rank - 1);
    const int64_t *positions;
    TRY(resolve_tuples(call, &call->in[0]->shape, indices, 0, count, &positions));
    return scatter(call, positions, count);
}

static Status old_scatter_expand(Node *node, Compiler *compiler) {
    const ScatterAttrs *attrs = node->attrs;
    emit_output(compiler, 0,
                emit(compiler, OP_ScatterElements, (Edges){node->inputs, node->input_count},
                     ATTRS(INT_ATTR("axis", attrs->axis))));
    return OK;
}

static Status scatter_11(Raising *raising) {
    raising->node->op_type = "ScatterElements";
    return OK;
}

static const OpImpl rows[] = {
    {OP_Scatter, .expand = old_scatter_expand, .rules = RULES(.versions = VERSION_CHANGES({11, scatter_11}))},
    {OP_ScatterElements, .in_place = INPUT_BIT(0), .prepare = scatter_prepare,
     .shape = scatter_elements_shape, .run = scatter_elements_run},
    {OP_ScatterND, .in_place = INPUT_BIT(0), .prepare = scatter_prepare, .shape = scatter_nd_shape,
     .run = scatter_nd_run},
};
OP_FAMILY(scatter, rows);
