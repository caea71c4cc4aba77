/* ArgMax, ArgMin and TopK. As in NumPy, NaN wins ArgMax and ArgMin, and sorts above every number. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/data/arguments.h"
#include "engine/ops/op.h"
#include "engine/runtime/span.h"
#include "kernels/reduce/reduce.h"

#include <inttypes.h>
#include <math.h>

#define BLOCK 256

/* ---- ArgMax and ArgMin ---- */

static Status arg_shape(OpCall *call) {
    const ArgMaxAttrs *attrs = call->attrs;
    Shape shape = call->in[0]->shape;
    int axis;
    TRY(resolve_axis(attrs->axis, shape.rank, &axis));
    AxisSpan *lines;
    TRY(OP_STATE(call, lines));
    *lines = axis_span(&shape, axis);
    if (lines->length == 0 && lines->outer * lines->inner != 0)
        return invalid_input("axis %d is empty, so it has no largest or smallest element", axis);
    shape.dims[axis] = 1;
    if (!attrs->keepdims)
        memmove(&shape.dims[axis], &shape.dims[axis + 1], (size_t)(--shape.rank - axis) * sizeof(int64_t));
    return op_set_shape(call, 0, &shape);
}

/* Finds the winners of `count` adjacent lines. To let the last of equals win, it starts from the end. */
typedef void ArgColumns(const void *data, AxisSpan lines, bool largest, bool last, int64_t *winners,
                        size_t count);

#define NEVER_NAN(x) false
#define DEFINE_ARG_COLUMNS(name, T, is_nan)                                                       \
    static void name(const void *data, AxisSpan lines, bool largest, bool last, int64_t *winners, \
                     size_t count) {                                                              \
        T best[BLOCK];                                                                            \
        for (size_t step = 0; step < (size_t)lines.length; step++) {                              \
            const int64_t position = last ? lines.length - 1 - step : step;                       \
            const T *x = (const T *)data + position * lines.inner;                                \
            for (size_t i = 0; step == 0 && i < count; i++)                                       \
                best[i] = x[i], winners[i] = position;                                            \
            for (size_t i = 0; i < count; i++) {                                                  \
                const bool holds = largest ? x[i] <= best[i] : x[i] >= best[i];                   \
                const bool stays = holds | is_nan(best[i]);                                       \
                best[i] = stays ? best[i] : x[i];                                                 \
                winners[i] = stays ? winners[i] : position;                                       \
            }                                                                                     \
        }                                                                                         \
    }
DEFINE_ARG_COLUMNS(arg_columns_f32, float, isnan)
DEFINE_ARG_COLUMNS(arg_columns_f64, double, isnan)
DEFINE_ARG_COLUMNS(arg_columns_i64, int64_t, NEVER_NAN)
DEFINE_ARG_COLUMNS(arg_columns_u64, uint64_t, NEVER_NAN)

/* Two vector passes, for the value and then its place, beat one scalar pass. */
static int64_t arg_float_row(const float *x, size_t length, bool largest, bool last) {
    const ReduceKernels *kernels = reduce_kernels();
    double best = x[0];
    kernels->folds[largest ? FOLD_MAX : FOLD_MIN].rows(x, length, &best, 1);
    return (int64_t)kernels->find(x, length, (float)best, last);
}

static void arg_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const AxisSpan lines = *(const AxisSpan *)call->state;
    const Value *x = call->in[0];
    const bool largest = node_is(call->node, OP_ArgMax),
               last = ((const ArgMaxAttrs *)call->attrs)->select_last_index;
    ArgColumns *columns = x->dtype == ONNXD_FLOAT    ? arg_columns_f32
                          : x->dtype == ONNXD_DOUBLE ? arg_columns_f64
                          : x->dtype == ONNXD_INT64  ? arg_columns_i64
                                                     : arg_columns_u64;
    for (size_t line = tile.begin, count; line < tile.end; line += count) {
        const void *first = x->u8 + span_line_start(lines, line) * dtype_size(x->dtype);
        count = span_adjacent_lines(lines, line, tile.end, BLOCK);
        if (x->dtype == ONNXD_FLOAT && lines.inner == 1)
            call->out[0]->i64[line] = arg_float_row(first, lines.length, largest, last);
        else
            columns(first, lines, largest, last, call->out[0]->i64 + line, count);
    }
}

static Status arg_run(OpCall *call) {
    const AxisSpan *lines = call->state;
    const double cycles = call->in[0]->dtype == ONNXD_FLOAT && lines->inner == 1 ? 0.3 : 1.5;
    return op_parallel(call, call->out[0]->count, 10 + cycles * (double)lines->length, arg_tile, call);
}

/* ---- TopK ---- */

/* Entries are wanted in rising order of key, then of position, whatever the type and the direction. */
typedef struct {
    uint64_t key;
    int64_t position;
} RankedElement;

typedef struct {
    AxisSpan lines;
    size_t k;
    bool sorts_all;
} TopK;

static Status top_k_prepare(Node *node, Compiler *compiler) {
    const TopKAttrs *attrs = node->attrs;
    return node_version(node) < 10 ? op_set_constant(node, compiler, 1, ONNXD_INT64, SHAPE(1), &attrs->k)
                                   : OK;
}

static Status top_k_shape(OpCall *call) {
    Shape shape = call->in[0]->shape;
    int axis;
    TRY(resolve_axis(((const TopKAttrs *)call->attrs)->axis, shape.rank, &axis));
    TRY(require_single(call->in[1], "K"));
    const int64_t k = call->in[1]->i64[0], length = shape.dims[axis];
    if (k < 0 || k > length)
        return invalid_input("K is %" PRId64 ", but axis %d has %" PRId64 " elements", k, axis, length);
    TopK *top;
    TRY(OP_STATE(call, top));
    *top = (TopK){axis_span(&shape, axis), k, .sorts_all = k > 64 && k > length / 32};
    shape.dims[axis] = k;
    TRY(op_set_shape(call, 0, &shape));
    return op_set_shape(call, 1, &shape);
}

/* Sign and magnitude become a rising unsigned number. The zeros are equal. */
static inline uint64_t float_key(uint64_t bits, uint64_t sign, uint64_t infinity) {
    const uint64_t magnitude = bits & (sign - 1);
    return magnitude > infinity ? sign + infinity + 1 : bits & sign ? sign - magnitude : sign + magnitude;
}

static void read_keys(const Value *x, size_t first, size_t stride, size_t count, bool largest,
                      uint64_t *keys) {
    const uint64_t flip = largest ? UINT64_MAX : 0, sign = (uint64_t)1 << 63;
    if (x->dtype == ONNXD_FLOAT)
        for (size_t i = 0; i < count; i++)
            keys[i] = float_key((uint32_t)x->i32[first + i * stride], 0x80000000, 0x7f800000) ^ flip;
    else if (x->dtype == ONNXD_DOUBLE)
        for (size_t i = 0; i < count; i++)
            keys[i] = float_key(x->i64[first + i * stride], sign, 0x7ff0000000000000) ^ flip;
    else
        for (size_t i = 0; i < count; i++)
            keys[i] = x->i64[first + i * stride] ^ (x->dtype == ONNXD_INT64 ? sign : 0) ^ flip;
}

static inline bool comes_after(RankedElement a, RankedElement b) {
    return (a.key > b.key) | ((a.key == b.key) & (a.position > b.position));
}

/* Puts `entry` at or below `hole`, in a heap whose root is the entry that comes last. */
static void sift_down(RankedElement *heap, size_t count, size_t hole, RankedElement entry) {
    for (size_t child; (child = 2 * hole + 1) < count; hole = child) {
        child += child + 1 < count && comes_after(heap[child + 1], heap[child]);
        if (!comes_after(heap[child], entry))
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = entry;
}

static RankedElement *select_by_heap(const uint64_t *keys, size_t length, size_t k, RankedElement *heap) {
    for (size_t i = k; i-- > 0;)
        sift_down(heap, k, i, (RankedElement){keys[i], (int64_t)i});
    for (size_t i = k; i < length; i++)
        if (keys[i] < heap[0].key)
            sift_down(heap, k, 0, (RankedElement){keys[i], (int64_t)i});
    for (size_t count = k - 1; count > 0; count--) {
        const RankedElement latest = heap[0];
        sift_down(heap, count, 0, heap[count]);
        heap[count] = latest;
    }
    return heap;
}

/* A radix sort, which is stable and takes linear time. `entries` has room for twice `length`. */
static RankedElement *sort_all(const uint64_t *keys, size_t length, RankedElement *entries) {
    RankedElement *spare = entries + length;
    uint64_t varying = 0;
    for (size_t i = 0; i < length; i++) {
        entries[i] = (RankedElement){keys[i], (int64_t)i};
        varying |= keys[i] ^ keys[0];
    }
    for (int shift = 0; shift < 64; shift += 8) {
        if ((varying >> shift & 0xff) == 0)
            continue;
        size_t starts[257] = {0};
        for (size_t i = 0; i < length; i++)
            starts[(entries[i].key >> shift & 0xff) + 1]++;
        for (size_t digit = 1; digit < 256; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < length; i++)
            spare[starts[entries[i].key >> shift & 0xff]++] = entries[i];
        RankedElement *sorted = spare;
        spare = entries;
        entries = sorted;
    }
    return entries;
}

static void top_k_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const TopK *top = call->state;
    const AxisSpan lines = top->lines, results = {lines.outer, top->k, lines.inner};
    const Value *x = call->in[0], *values = call->out[0], *positions = call->out[1];
    const bool largest = node_version(call->node) < 11 || ((const TopKAttrs *)call->attrs)->largest;
    uint64_t *keys = tile.scratch;
    RankedElement *room = (RankedElement *)(keys + lines.length);
    for (size_t line = tile.begin; line < tile.end; line++) {
        const size_t first = span_line_start(lines, line), first_result = span_line_start(results, line);
        read_keys(x, first, lines.inner, lines.length, largest, keys);
        const RankedElement *best = top->sorts_all ? sort_all(keys, lines.length, room)
                                                   : select_by_heap(keys, lines.length, top->k, room);
        for (size_t i = 0; i < top->k; i++) {
            const size_t from = first + best[i].position * lines.inner, to = first_result + i * lines.inner;
            if (positions)
                positions->i64[to] = best[i].position;
            if (values && x->dtype == ONNXD_FLOAT)
                values->i32[to] = x->i32[from];
            else if (values)
                values->i64[to] = x->i64[from];
        }
    }
}

static Status top_k_run(OpCall *call) {
    const TopK *top = call->state;
    const size_t length = top->lines.length, entries = top->sorts_all ? 2 * length : top->k;
    return op_parallel_scratch(call, top->lines.outer * top->lines.inner,
                               3.0 * (double)length + 60.0 * (double)entries,
                               length * sizeof(uint64_t) + entries * sizeof(RankedElement), top_k_tile, call);
}

/* ---- Rules ---- */

static bool infer_arg_extreme(Inference *in) {
    const ArgMaxAttrs *attrs = in->node->attrs;
    const int axis = axis_within(attrs->axis, in->out->rank);
    return axis >= 0 && reduce_axes(in, AXIS_BIT(axis), attrs->keepdims);
}

static bool infer_top_k(Inference *in) {
    const int axis = axis_within(((const TopKAttrs *)in->node->attrs)->axis, in->out->rank);
    if (axis < 0)
        return false;
    in->out->dims[axis] = edge_element(node_input(in->node, 1), 0);
    in->out->worked_axes = AXIS_BIT(axis);
    return true;
}

static Status top_k_10(Raising *raising) {
    int64_t k;
    TRY(attribute_take_int(raising, "k", 0, &k));
    return raising_set_constant(raising, 1, (Attribute){"k", ATTR_INTS, {.ints = {&k, 1}}});
}

static const OpImpl rows[] = {
    {OP_ArgMax, .flags = OP_HALF_VIA_F32 | OP_INT_VIA_I64, .shape = arg_shape, .run = arg_run,
     .rules = RULES(infer_arg_extreme)},
    {OP_ArgMin, .flags = OP_HALF_VIA_F32 | OP_INT_VIA_I64, .shape = arg_shape, .run = arg_run,
     .rules = RULES(infer_arg_extreme)},
    {OP_TopK, .flags = OP_HALF_VIA_F32 | OP_INT_VIA_I64, .shape_reads = INPUT_BIT(1),
     .prepare = top_k_prepare, .shape = top_k_shape, .run = top_k_run,
     .rules = RULES(infer_top_k, .versions = VERSION_CHANGES({10, top_k_10}))},
};
OP_FAMILY(order, rows);
