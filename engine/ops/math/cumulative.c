/* CumSum, CumProd and LogCumSumExp. Floats are totalled in double. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/data/arguments.h"
#include "engine/ops/op.h"
#include "engine/runtime/span.h"

#include <math.h>

#define BLOCK 256

typedef struct {
    AxisSpan lines;
    bool exclusive, reverse;
} CumulativePlan;

/* Does `count` adjacent lines, and may work in place. */
typedef void ScanLoop(const CumulativePlan *scan, const void *source, void *target, size_t count);

typedef struct {
    ScanLoop *f32, *f64, *integers;
    double cycles;
} ScanLoops;

static double log_add_exp(double a, double b) {
    /* Equal infinities have no difference. */
    return a == b ? a + M_LN2 : MAX(a, b) + log1p(exp(-fabs(a - b)));
}

/* A lone line is written apart, so that its total stays in a register. */
#define DEFINE_SCAN(name, T, Total, start, expression)                                                 \
    static inline Total name##_step(Total total, Total term, T *result, bool exclusive) {              \
        const Total next = expression;                                                                 \
        *result = exclusive ? total : next;                                                            \
        return next;                                                                                   \
    }                                                                                                  \
    static void name(const CumulativePlan *scan, const void *source, void *target, size_t count) {     \
        const CumulativePlan own = *scan;                                                              \
        Total lone = start, totals[BLOCK];                                                             \
        for (size_t i = 0; i < count; i++)                                                             \
            totals[i] = start;                                                                         \
        for (size_t step = 0; step < (size_t)own.lines.length; step++) {                               \
            const size_t first = (own.reverse ? own.lines.length - 1 - step : step) * own.lines.inner; \
            const T *x = (const T *)source + first;                                                    \
            T *y = (T *)target + first;                                                                \
            if (count == 1)                                                                            \
                lone = name##_step(lone, *x, y, own.exclusive);                                        \
            else                                                                                       \
                for (size_t i = 0; i < count; i++)                                                     \
                    totals[i] = name##_step(totals[i], x[i], y + i, own.exclusive);                    \
        }                                                                                              \
    }
DEFINE_SCAN(sum_f32, float, double, 0, total + term)
DEFINE_SCAN(sum_f64, double, double, 0, total + term)
DEFINE_SCAN(sum_integers, uint64_t, uint64_t, 0, total + term)
DEFINE_SCAN(product_f32, float, double, 1, (total * term))
DEFINE_SCAN(product_f64, double, double, 1, (total * term))
DEFINE_SCAN(product_integers, uint64_t, uint64_t, 1, (total * term))
DEFINE_SCAN(log_sum_exp_f32, float, double, -INFINITY, log_add_exp(total, term))
DEFINE_SCAN(log_sum_exp_f64, double, double, -INFINITY, log_add_exp(total, term))

static Status plan_scan(OpCall *call, int64_t given_axis, bool exclusive, bool reverse) {
    int axis;
    TRY(resolve_axis(given_axis, call->in[0]->shape.rank, &axis));
    CumulativePlan *scan;
    TRY(OP_STATE(call, scan));
    *scan = (CumulativePlan){axis_span(&call->in[0]->shape, axis), exclusive, reverse};
    return op_same_shape(call);
}

static Status cumulative_shape(OpCall *call) {
    const CumSumAttrs *attrs = call->attrs;
    TRY(require_single(call->in[1], "the axis"));
    return plan_scan(call, tensor_int(call->in[1], 0), attrs->exclusive, attrs->reverse);
}

static Status log_sum_exp_shape(OpCall *call) {
    return plan_scan(call, ((const LogCumSumExpAttrs *)call->attrs)->axis, false, false);
}

static void scan_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const CumulativePlan *scan = call->state;
    const ScanLoops *loops = call->family;
    const DType dtype = call->in[0]->dtype;
    ScanLoop *loop = dtype == ONNXD_FLOAT ? loops->f32 : dtype == ONNXD_DOUBLE ? loops->f64 : loops->integers;
    for (size_t line = tile.begin, count; line < tile.end; line += count) {
        const size_t offset = span_line_start(scan->lines, line) * dtype_size(dtype);
        count = span_adjacent_lines(scan->lines, line, tile.end, BLOCK);
        loop(scan, call->in[0]->u8 + offset, call->out[0]->u8 + offset, count);
    }
}

static Status scan_run(OpCall *call) {
    const AxisSpan lines = ((const CumulativePlan *)call->state)->lines;
    const double cycles = ((const ScanLoops *)call->family)->cycles * (double)lines.length;
    return op_parallel(call, lines.outer * lines.inner, cycles, scan_tile, call);
}

static bool infer_cumulative(Inference *in) {
    AxisList axes;
    if (axes_of_edge(in->node->inputs[1], 0, in->out->rank, &axes))
        in->out->worked_axes = axes.mask;
    return true;
}

#define SCAN(id, ...)                                                        \
    id, .flags = OP_HALF_VIA_F32 | OP_INT_VIA_I64, .in_place = INPUT_BIT(0), \
        .family = &(const ScanLoops){__VA_ARGS__}, .run = scan_run

static const OpImpl rows[] = {
    {SCAN(OP_CumSum, sum_f32, sum_f64, sum_integers, 2), .shape_reads = INPUT_BIT(1),
     .shape = cumulative_shape, .rules = RULES(infer_cumulative)},
    {SCAN(OP_CumProd, product_f32, product_f64, product_integers, 2), .shape_reads = INPUT_BIT(1),
     .shape = cumulative_shape, .rules = RULES(infer_cumulative)},
    {SCAN(OP_LogCumSumExp, log_sum_exp_f32, log_sum_exp_f64, NULL, 80), .shape = log_sum_exp_shape},
};
OP_FAMILY(cumulative, rows);
