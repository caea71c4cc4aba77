/* The Reduce operators. Each run of neighbouring reduced axes is one pass, innermost first. Totals stay in
 * double or 64-bit integers between passes. How the work is split depends only on the shape, so the result
 * does not depend on the number of threads. */
#include "kernels/reduce/reduce.h"
#include "engine/op/analysis/rules.h"
#include "engine/op/stored_weights.h"
#include "engine/ops/window/pool.h"

#include "engine/op/emit.h"
#include "engine/runtime/span.h"

#include <math.h>

#define BLOCK 1024
/* A pass with less independent work than this is cut along its axis into parts of PART_ELEMENTS. */
#define FEW_ITEMS 16
#define PART_ELEMENTS 16384
/* Columns are shared out in groups of this many, so that each thread reads whole runs of memory. */
#define COLUMN_GROUP 256

typedef enum { FINISH_NONE, FINISH_MEAN, FINISH_SQRT, FINISH_LOG } ReduceFinish;

typedef struct {
    FoldKind fold;
    ReduceFinish finish;
} Reduction;

/* ---- Compiling ---- */

static Edge *emit_reduction(const Node *node, Compiler *compiler, OpId op, Edge *x, bool keep_dims) {
    const ReduceSumAttrs *attrs = node->attrs;
    Edge *axes = attrs->has.axes ? emit_ints(compiler, attrs->axes) : node_input(node, 1);
    return emit(compiler, op, EDGES(x, axes),
                ATTRS(INT_ATTR("keepdims", keep_dims),
                      INT_ATTR("noop_with_empty_axes", attrs->noop_with_empty_axes)));
}

/* For the operators whose result on integers is a truncated real number. */
static Status real_expand(Node *node, Compiler *compiler) {
    const DType dtype = node->inputs[0]->type.dtype;
    if (dtype_table[dtype].is_float)
        return OK;
    const bool keep_dims = ((const ReduceSumAttrs *)node->attrs)->keepdims;
    Edge *x = emit_cast(compiler, node->inputs[0], ONNXD_DOUBLE);
    emit_output(compiler, 0,
                emit_cast(compiler, emit_reduction(node, compiler, node->schema->op, x, keep_dims), dtype));
    return OK;
}

/* The largest term is taken out first, so that nothing overflows, unless it is itself infinite. */
static Status log_sum_exp_expand(Node *node, Compiler *compiler) {
    const DType dtype = node->inputs[0]->type.dtype;
    if (!dtype_table[dtype].is_float)
        return real_expand(node, compiler);
    Edge *x = node->inputs[0];
    const bool keep_dims = ((const ReduceSumAttrs *)node->attrs)->keepdims;
    Edge *largest = emit_reduction(node, compiler, OP_ReduceMax, x, true);
    Edge *zero = emit_scalar(compiler, dtype, 0);
    Edge *shift = EMIT(compiler, OP_Where, EMIT(compiler, OP_IsInf, largest), zero, largest);
    Edge *terms = EMIT(compiler, OP_Exp, EMIT(compiler, OP_Sub, x, shift));
    Edge *logarithm = emit_reduction(node, compiler, OP_ReduceLogSum, terms, keep_dims);
    if (!keep_dims)
        shift = emit_reduction(node, compiler, OP_ReduceMax, shift, false);
    emit_output(compiler, 0, EMIT(compiler, OP_Add, logarithm, shift));
    return OK;
}

static Status reduce_prepare(Node *node, Compiler *compiler) {
    const ReduceSumAttrs *attrs = node->attrs;
    if (!attrs->has.axes || attrs->axes.count == 0)
        return OK;
    return op_set_constant(node, compiler, 1, ONNXD_INT64, SHAPE((int64_t)attrs->axes.count),
                           attrs->axes.items);
}

/* ---- Planning ---- */

typedef struct {
    AxisSpan passes[MAX_RANK / 2];
    size_t pass_count, term_count;
} ReducePlan;

static Status read_axes(const OpCall *call, bool *reduced) {
    const ReduceSumAttrs *attrs = call->attrs;
    const Value *axes = call->in[1];
    const int rank = call->in[0]->shape.rank;
    const size_t count = axes ? axes->count : 0;
    for (int axis = 0; axis < rank; axis++)
        reduced[axis] = count == 0 && !attrs->noop_with_empty_axes;
    for (size_t i = 0; i < count; i++) {
        int axis;
        TRY(resolve_axis(axes->i64[i], rank, &axis));
        reduced[axis] = true;
    }
    return OK;
}

static void plan_passes(const Shape *shape, const bool *reduced, ReducePlan *plan) {
    size_t inner = 1;
    plan->term_count = 1;
    for (int axis = shape->rank - 1; axis >= 0;) {
        size_t length = 1;
        for (; axis >= 0 && (reduced[axis] || shape->dims[axis] == 1); axis--)
            length *= shape->dims[axis];
        if (length != 1)
            plan->passes[plan->pass_count++] = (AxisSpan){shape_product(shape, 0, axis + 1), length, inner};
        plan->term_count *= length;
        if (axis >= 0)
            inner *= shape->dims[axis--];
    }
    /* One pass serves where there is nothing to fold: the result is the first term, or the starting total. */
    if (plan->pass_count == 0 || plan->term_count == 0) {
        plan->passes[0] = (AxisSpan){inner, plan->term_count, 1};
        plan->pass_count = 1;
    }
}

static Status reduce_shape(OpCall *call) {
    const ReduceSumAttrs *attrs = call->attrs;
    const Shape *shape = &call->in[0]->shape;
    bool reduced[MAX_RANK];
    TRY(read_axes(call, reduced));
    Shape result = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        if (!reduced[axis] || attrs->keepdims)
            result.dims[result.rank++] = reduced[axis] ? 1 : shape->dims[axis];
    ReducePlan *plan;
    TRY(OP_STATE(call, plan));
    plan_passes(shape, reduced, plan);
    return op_set_shape(call, 0, &result);
}

/* ---- Running ---- */

typedef union {
    double f64;
    int64_t i64;
    uint64_t u64;
} FoldTotal;

/* Folds [outer, length, inner] into [outer, parts, inner]. */
typedef struct {
    AxisSpan lines;
    size_t parts, part_length;
    FoldKind kind;
    FoldTotal start;
    ReduceFinish finish;
    size_t term_count; /* of all passes together */
    DType source_dtype, total_dtype, target_dtype;
    const char *source;
    char *target;
} ReducePass;

static FoldTotal starting_total(FoldKind kind, DType dtype) {
    const onnxd_dtype_info *info = &dtype_table[dtype];
    if (info->is_float)
        return (FoldTotal){.f64 = kind == FOLD_MAX   ? -INFINITY
                                  : kind == FOLD_MIN ? INFINITY
                                                     : kind == FOLD_PRODUCT};
    const uint64_t largest = UINT64_MAX >> (64 - info->size * 8 + info->is_signed);
    if (kind == FOLD_MAX)
        return (FoldTotal){.u64 = info->is_signed ? ~largest : 0};
    return (FoldTotal){.u64 = kind == FOLD_MIN ? largest : kind == FOLD_PRODUCT};
}

static const Fold *find_fold(const ReducePass *pass) {
    switch (pass->source_dtype) {
    case ONNXD_FLOAT: return &reduce_kernels()->folds[pass->kind];
    case ONNXD_DOUBLE: return &folds_f64[pass->kind];
    case ONNXD_INT64: return &folds_i64[pass->kind];
    default: return &folds_u64[pass->kind];
    }
}

static void finish_totals(const ReducePass *pass, FoldTotal *totals, size_t count) {
    const size_t terms = pass->term_count;
    if (pass->finish == FINISH_MEAN && pass->total_dtype == ONNXD_DOUBLE)
        for (size_t i = 0; i < count; i++)
            totals[i].f64 /= (double)terms;
    else if (pass->finish == FINISH_MEAN && terms)
        for (size_t i = 0; i < count; i++)
            totals[i].u64 = pass->total_dtype == ONNXD_INT64 ? (uint64_t)(totals[i].i64 / (int64_t)terms)
                                                             : totals[i].u64 / terms;
    else if (pass->finish == FINISH_SQRT || pass->finish == FINISH_LOG)
        for (size_t i = 0; i < count; i++)
            totals[i].f64 = pass->finish == FINISH_SQRT ? sqrt(totals[i].f64) : log(totals[i].f64);
}

/* Makes `count` neighbouring results, the first of them at [row, column] of [outer * parts, inner]. */
static void fold_block(const ReducePass *pass, size_t row, size_t column, size_t count) {
    const AxisSpan lines = pass->lines;
    const size_t skipped = row % pass->parts * pass->part_length;
    const size_t length = MIN(pass->part_length, lines.length - skipped);
    const size_t first = (row / pass->parts * lines.length + skipped) * lines.inner + column;
    const char *source = pass->source + first * dtype_size(pass->source_dtype);
    FoldTotal totals[BLOCK];
    for (size_t i = 0; i < count; i++)
        totals[i] = pass->start;
    if (lines.inner == 1)
        find_fold(pass)->rows(source, length, totals, count);
    else
        find_fold(pass)->columns(source, length, lines.inner, totals, count);
    finish_totals(pass, totals, count);
    onnxd_convert(pass->total_dtype, totals, pass->target_dtype,
                  pass->target + (row * lines.inner + column) * dtype_size(pass->target_dtype), count);
}

/* An item is a group of columns, which is one result when `inner` is 1. */
static void fold_tile(void *argument, Tile tile) {
    const ReducePass *pass = argument;
    const size_t inner = pass->lines.inner, groups = CEIL_DIV(inner, COLUMN_GROUP);
    for (size_t item = tile.begin, taken; item < tile.end; item += taken) {
        if (inner == 1) {
            taken = pass->parts == 1 ? MIN(tile.end - item, BLOCK) : 1;
            fold_block(pass, item, 0, taken);
            continue;
        }
        const size_t group = item % groups, column = group * COLUMN_GROUP;
        taken = MIN(MIN(tile.end - item, groups - group), BLOCK / COLUMN_GROUP);
        fold_block(pass, item / groups, column, MIN(taken * COLUMN_GROUP, inner - column));
    }
}

/* Leaves `pass` ready to fold the totals that this step made, if it is not the last. */
static Status run_step(OpCall *call, ReducePass *pass, bool last) {
    const AxisSpan lines = pass->lines;
    const size_t rows = lines.outer * pass->parts;
    pass->finish = last ? ((const Reduction *)call->family)->finish : FINISH_NONE;
    pass->target_dtype = last ? call->out[0]->dtype : pass->total_dtype;
    pass->target = call->out[0]->data;
    if (!last)
        TRY(op_scratch(call, rows * lines.inner, sizeof(FoldTotal), (void *)&pass->target));
    const double term_cycles = pass->source_dtype == ONNXD_FLOAT ? 0.25 : 2;
    const double cycles =
        10 + (double)MIN(lines.inner, COLUMN_GROUP) * (1 + term_cycles * (double)pass->part_length);
    TRY(op_parallel(call, rows * CEIL_DIV(lines.inner, COLUMN_GROUP), cycles, fold_tile, pass));
    pass->source = pass->target;
    pass->source_dtype = pass->total_dtype;
    if (pass->kind == FOLD_SUM_ABS || pass->kind == FOLD_SUM_SQUARES)
        pass->kind = FOLD_SUM;
    return OK;
}

static Status run_pass(OpCall *call, ReducePass *pass, AxisSpan lines, bool last) {
    const size_t part_length = PART_ELEMENTS / MIN(lines.inner, COLUMN_GROUP);
    if ((size_t)lines.length > 2 * part_length &&
        lines.outer * CEIL_DIV(lines.inner, COLUMN_GROUP) < FEW_ITEMS) {
        pass->lines = lines;
        pass->part_length = part_length;
        pass->parts = lines.length = CEIL_DIV(lines.length, part_length);
        TRY(run_step(call, pass, false));
    }
    pass->lines = lines;
    pass->part_length = lines.length;
    pass->parts = 1;
    return run_step(call, pass, last);
}

static Status reduce_run(OpCall *call) {
    const ReducePlan *plan = call->state;
    const FoldKind kind = ((const Reduction *)call->family)->fold;
    Value *x = call->in[0];
    const onnxd_dtype_info *info = &dtype_table[x->dtype];
    ReducePass pass = {.kind = kind,
                       .start = starting_total(kind, x->dtype),
                       .term_count = plan->term_count,
                       .total_dtype = info->is_float    ? ONNXD_DOUBLE
                                      : info->is_signed ? ONNXD_INT64
                                                        : ONNXD_UINT64};
    if (x->dtype != ONNXD_FLOAT && x->dtype != pass.total_dtype) {
        TRY(op_temporary(call, pass.total_dtype, &call->in[0]->shape, &x));
        onnxd_convert(call->in[0]->dtype, call->in[0]->data, x->dtype, x->data, x->count);
    }
    pass.source = x->data;
    pass.source_dtype = x->dtype;
    for (size_t i = 0; i < plan->pass_count; i++)
        TRY(run_pass(call, &pass, plan->passes[i], i + 1 == plan->pass_count));
    return OK;
}

/* ---- Rules ---- */

static bool infer_reduce(Inference *in) {
    const ReduceSumAttrs *attrs = in->node->attrs;
    AxisList axes;
    if (!axes_of_edge(node_input(in->node, 1), 0, in->out->rank, &axes))
        return false;
    return reduce_axes(in, axes.count || attrs->noop_with_empty_axes ? axes.mask : ALL_AXES, attrs->keepdims);
}

static Size product_element(const Inference *in, int index) {
    (void)index;
    const Edge *data = in->node->inputs[0];
    const int length = edge_length(data, SYMBOLIC_MAX_ELEMENTS);
    if (length < 0 || !size_is(edge_count(in->node->outputs[0]), 1))
        return SIZE_UNKNOWN;
    Size product = size_of(1);
    for (int i = 0; i < length; i++)
        product = size_multiply(product, edge_element(data, i));
    return product;
}

/* A mean over height and width is how one exporter writes global pooling. */
static Status move_spatial_mean(Node *mean, Compiler *compiler) {
    Edge *x = mean->inputs[0];
    if (exit_rank(x) != 4 || reduced_axes_from_end(mean) != 3 || !is_float_tensor(x))
        return OK;
    Edge *pooled = EMIT(compiler, OP_GlobalAveragePool, x);
    if (!pooled)
        return OK;
    pooled = emit_pool_channels_last(compiler, pooled->producer, emit_entry(compiler, x, 4));
    if (((const ReduceMeanAttrs *)mean->attrs)->keepdims)
        emit_exit(compiler, 0, pooled, 4);
    else
        emit_output(compiler, 0, EMIT(compiler, OP_Flatten, pooled));
    return OK;
}

#define AXES_INPUT_SINCE(version) .versions = VERSION_CHANGES({version, axes_to_input})
static const OpRules reduce_rules = {infer_reduce, AXES_INPUT_SINCE(18)};

#define REDUCE(id, ...)                                                                                   \
    id, .flags = OP_HALF_VIA_F32, .shape_reads = INPUT_BIT(1), .family = &(const Reduction){__VA_ARGS__}, \
        .prepare = reduce_prepare, .shape = reduce_shape, .run = reduce_run

static const OpImpl rows[] = {
    {REDUCE(OP_ReduceSum, FOLD_SUM), .rules = RULES(infer_reduce, AXES_INPUT_SINCE(13))},
    {REDUCE(OP_ReduceMean, FOLD_SUM, FINISH_MEAN),
     .rules = RULES(infer_reduce, .channels_last = move_spatial_mean, AXES_INPUT_SINCE(18))},
    {REDUCE(OP_ReduceProd, FOLD_PRODUCT),
     .rules = RULES(infer_reduce, .elements = product_element, AXES_INPUT_SINCE(18))},
    {REDUCE(OP_ReduceMax, FOLD_MAX), .rules = &reduce_rules},
    {REDUCE(OP_ReduceMin, FOLD_MIN), .rules = &reduce_rules},
    {REDUCE(OP_ReduceL1, FOLD_SUM_ABS), .rules = &reduce_rules},
    {REDUCE(OP_ReduceSumSquare, FOLD_SUM_SQUARES), .rules = &reduce_rules},
    {REDUCE(OP_ReduceL2, FOLD_SUM_SQUARES, FINISH_SQRT), .expand = real_expand, .rules = &reduce_rules},
    {REDUCE(OP_ReduceLogSum, FOLD_SUM, FINISH_LOG), .expand = real_expand, .rules = &reduce_rules},
    {OP_ReduceLogSumExp, .expand = log_sum_exp_expand, .rules = &reduce_rules},
};
OP_FAMILY(reduce, rows);
