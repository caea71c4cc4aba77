#include "engine/ops/attention/problem.h"

#include <math.h>

Status problem_start(HeadView q, HeadView k, HeadView v, float scale, Problem *problem) {
    if (k.batches != q.batches || v.batches != q.batches || k.size != q.size || v.rows != k.rows ||
        v.count != k.count || q.count % k.count) {
        const Shape shapes[] = {heads_shape(&q), heads_shape(&k), heads_shape(&v)};
        return invalid_input(
            "as [batch, heads, sequence, size], the query %s, key %s and value %s do not agree",
            SHAPE_TEXT(&shapes[0]), SHAPE_TEXT(&shapes[1]), SHAPE_TEXT(&shapes[2]));
    }
    *problem = (Problem){q,
                         k,
                         v,
                         .scale = scale ? scale : 1 / sqrt((double)q.size),
                         .padding_bias = -INFINITY,
                         .left = UNBOUNDED,
                         .right = UNBOUNDED};
    return OK;
}

Status problem_past(const Problem *problem, const Value *key, const Value *value, HeadView past[2]) {
    const HeadView *k = &problem->k;
    const int64_t rows = key && key->shape.rank == 4 ? key->shape.dims[2] : 0;
    past[0] = heads_stacked(key, k->batches, k->count, rows, k->size);
    past[1] = heads_stacked(value, k->batches, k->count, rows, problem->v.size);
    TRY(expect_shape(key, "past_key", SHAPE(k->batches, k->count, rows, k->size)));
    return expect_shape(value, "past_value", SHAPE(k->batches, k->count, rows, problem->v.size));
}

Status problem_set_cache_shapes(OpCall *call, const Problem *problem, int64_t keys) {
    const HeadView *k = &problem->k;
    const Shape scores = problem_scores_shape(problem, keys);
    TRY(op_set_shape(call, 1, SHAPE(k->batches, k->count, keys, k->size)));
    TRY(op_set_shape(call, 2, SHAPE(k->batches, k->count, keys, problem->v.size)));
    return op_set_shape(call, 3, &scores);
}

Status problem_mask(const Problem *problem, const Value *tensor, const char *name, int64_t keys,
                    bool may_be_short, Mask *mask) {
    if (!tensor)
        return OK;
    const Shape *shape = &tensor->shape, full = problem_scores_shape(problem, keys);
    const int64_t width = shape->rank ? shape->dims[shape->rank - 1] : 1;
    const Shape covered = problem_scores_shape(problem, width);
    if (!shape_broadcasts_to(shape, &covered) || width > keys || (width < keys && !may_be_short))
        return invalid_input("%s is %s, which does not fit scores of %s", name, SHAPE_TEXT(shape),
                             SHAPE_TEXT(&full));
    int64_t steps[MAX_RANK];
    shape_broadcast_strides(shape, &covered, steps);
    *mask = (Mask){tensor, 0, {steps[0], steps[1], steps[2]}, width};
    return OK;
}

Status problem_set_output_shape(OpCall *call, const Problem *problem, int64_t keys, bool stacked) {
    const HeadView *q = &problem->q;
    const Shape y = *SHAPE(q->batches, q->count, q->rows, problem->v.size);
    size_t count;
    TRY(shape_check(&y, &count));
    call->flops = 2.0 * q->batches * q->count * q->rows * keys * (q->size + problem->v.size);
    return op_set_shape(call, 0, stacked ? &y : SHAPE(q->batches, q->rows, q->count * problem->v.size));
}

void problem_set_output(OpCall *call, Problem *problem, bool stacked) {
    const HeadView *q = &problem->q;
    problem->y = (stacked ? heads_stacked : heads_side_by_side)(call->out[0], q->batches, q->count, q->rows,
                                                                problem->v.size);
}

Status check_softmax_precision(int64_t dtype) {
    if (dtype == ONNXD_FLOAT || dtype == ONNXD_DOUBLE || dtype == ONNXD_FLOAT16 || dtype == ONNXD_BFLOAT16)
        return OK;
    return invalid_model("softmax_precision %lld is not float, double, float16 or bfloat16",
                         (long long)dtype);
}

/* ---- Solving ---- */

static Status convert_bias(OpCall *call, DType dtype, Mask *bias) {
    const Value *given = bias->tensor;
    if (!given || given->dtype == dtype)
        return OK;
    Value *converted;
    TRY(op_temporary(call, dtype, &given->shape, &converted));
    bias->tensor = converted;
    if (given->dtype != ONNXD_BOOL)
        onnxd_convert(given->dtype, given->data, dtype, converted->data, given->count);
    else if (dtype == ONNXD_FLOAT)
        for (size_t i = 0; i < given->count; i++)
            converted->f32[i] = given->u8[i] ? 0 : -INFINITY;
    else
        for (size_t i = 0; i < given->count; i++)
            converted->f64[i] = given->u8[i] ? 0 : -INFINITY;
    return OK;
}

Status problem_solve(OpCall *call, Problem problem) {
    if (problem.q.batches == 0 || problem.q.rows == 0 || !(problem.y.tensor || problem.scores))
        return OK;
    const DType dtype = problem.q.tensor->dtype;
    if (!problem.y.tensor)
        TRY(heads_allocate(call, dtype, &problem.y));
    if (problem.k.rows == 0) {
        memset(problem.y.tensor->data, 0, tensor_bytes(problem.y.tensor));
        return OK;
    }
    const bool is_float = dtype == ONNXD_FLOAT && problem.v.tensor->dtype == ONNXD_FLOAT &&
                          (!problem.softmax_dtype || problem.softmax_dtype == ONNXD_FLOAT);
    TRY(convert_bias(call, is_float ? ONNXD_FLOAT : ONNXD_DOUBLE, &problem.bias));
    if (is_float)
        return solve_fused(call, &problem);
    Value *scores;
    TRY(staged_scores(call, &problem, &scores));
    TRY(staged_softmax(call, &problem, dtype, scores));
    return staged_output(call, &problem, scores);
}
