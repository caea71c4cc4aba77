/* Attention step by step, for the types other than float and for FlexAttention's subgraphs. Products are
 * taken in float or double and rows are worked on in double; each step then rounds to the type that it stands
 * for. */
#include "engine/ops/attention/problem.h"
#include "engine/ops/linalg/product.h"

#include <math.h>

static DType product_dtype(const Problem *p) {
    return p->q.tensor->dtype == ONNXD_DOUBLE || p->softmax_dtype == ONNXD_DOUBLE ? ONNXD_DOUBLE
                                                                                  : ONNXD_FLOAT;
}

static void round_to(DType dtype, double *values, size_t count) {
    float narrow[64];
    for (size_t i = 0; dtype != ONNXD_DOUBLE && i < count; i += COUNT_OF(narrow)) {
        onnxd_convert(ONNXD_DOUBLE, values + i, dtype, narrow, MIN(count - i, COUNT_OF(narrow)));
        onnxd_convert(dtype, narrow, ONNXD_DOUBLE, values + i, MIN(count - i, COUNT_OF(narrow)));
    }
}

/* Replaces *heads by a copy of type `wide`, times `factor` in the precision of the original. */
static Status widen_scaled(OpCall *call, DType wide, double factor, HeadView *heads) {
    const DType dtype = heads->tensor->dtype;
    TRY(heads_duplicate(call, wide, heads));
    round_to(dtype, &factor, 1);
    double values[64];
    for (size_t i = 0; i < heads->tensor->count; i += COUNT_OF(values)) {
        const size_t count = MIN(heads->tensor->count - i, COUNT_OF(values));
        void *elements = heads->tensor->u8 + i * dtype_size(wide);
        onnxd_convert(wide, elements, ONNXD_DOUBLE, values, count);
        for (size_t j = 0; j < count; j++)
            values[j] *= factor;
        round_to(dtype, values, count);
        onnxd_convert(ONNXD_DOUBLE, values, wide, elements, count);
    }
    return OK;
}

/* c = a b, or a b^T, head by head. */
static Status multiply_heads(OpCall *call, const HeadView *a, const HeadView *b, bool transposed,
                             const HeadView *c) {
    TRY(product_check_size(MAX(MAX(c->rows, c->size), a->size)));
    for (int64_t i = 0; c->tensor->count && i < a->batches * a->count; i++) {
        const int64_t batch = i / a->count, head = i % a->count;
        TRY(product_run(
            call, &(Gemm){c->rows,
                          c->size,
                          a->size,
                          {head_row(a, batch, head, 0), a->row_step},
                          {head_row(b, batch, head / (a->count / b->count), 0), b->row_step, transposed},
                          head_row(c, batch, head, 0),
                          c->row_step,
                          .alpha = 1,
                          .is_double = c->tensor->dtype == ONNXD_DOUBLE}));
        TRY(op_checkpoint(call));
    }
    return OK;
}

Status staged_scores(OpCall *call, const Problem *problem, Value **scores) {
    HeadView q = problem->q, k = problem->k;
    const DType wide = product_dtype(problem);
    const double root = sqrt(fabs(problem->scale));
    TRY(widen_scaled(call, wide, copysign(root, problem->scale), &q));
    TRY(widen_scaled(call, wide, root, &k));
    const Shape shape = problem_scores_shape(problem, k.rows);
    TRY(op_temporary(call, wide, &shape, scores));
    const HeadView result = heads_stacked(*scores, q.batches, q.count, q.rows, k.rows);
    return multiply_heads(call, &q, &k, true, &result);
}

static void softmax_row(DType dtype, double *row, size_t count) {
    double largest = -INFINITY, sum = 0;
    round_to(dtype, row, count);
    for (size_t j = 0; j < count; j++)
        largest = MAX(row[j], largest);
    for (size_t j = 0; j < count; j++)
        row[j] -= largest;
    round_to(dtype, row, count);
    for (size_t j = 0; j < count; j++)
        row[j] = exp(row[j]);
    round_to(dtype, row, count);
    for (size_t j = 0; j < count; j++)
        sum += row[j];
    round_to(dtype, &sum, 1);
    for (size_t j = 0; j < count; j++)
        row[j] /= sum;
    round_to(dtype, row, count);
}

typedef struct {
    int64_t batch, head, row;
} Query;

static int64_t mask_offset(const Mask *mask, Query query) {
    return mask->first + query.batch * mask->steps[0] + query.head * mask->steps[1] +
           query.row * mask->steps[2];
}

/* The keys that padding, windows and short masks leave in sight. */
static VisibleKeys visible_keys(const Problem *p, Query query) {
    const VisibleKeys span = problem_span(p, query.batch);
    const int64_t position = span.position + query.row;
    int64_t begin = span.begin, end = p->bias.tensor ? MIN(p->bias.width, span.end) : span.end;
    if (p->left != UNBOUNDED && p->left < position)
        begin = MAX(begin, position - p->left);
    if (p->right != UNBOUNDED && p->right < end - position)
        end = position + p->right + 1;
    end = MAX(end, 0);
    return (VisibleKeys){position, MIN(begin, end), end};
}

/* Adds the masks to one query's scores. False if that hides every key. */
static bool mask_scores(const Problem *p, Query query, double *scores) {
    const VisibleKeys seen = visible_keys(p, query);
    for (int64_t j = 0; j < seen.begin; j++)
        scores[j] = -INFINITY;
    for (int64_t j = seen.end; j < p->k.rows; j++)
        scores[j] = -INFINITY;
    if (!p->bias.tensor)
        return seen.begin < seen.end;
    const double *bias = p->bias.tensor->f64 + mask_offset(&p->bias, query);
    int any = 0;
    for (int64_t j = seen.begin; j < seen.end; j++) {
        scores[j] += bias[j];
        any |= bias[j] != -INFINITY;
    }
    return any;
}

typedef struct {
    const Problem *problem;
    DType dtype;
    Value *scores;
} StagedWork;

/* Rounds row number `index` as it stands after `stage`, and reports it if that is the stage wanted. */
static void end_stage(const StagedWork *job, ScoreStage stage, size_t index, double *row) {
    const Problem *p = job->problem;
    const DType dtype = job->dtype;
    round_to(dtype, row, p->k.rows);
    if (p->scores && p->stage == stage)
        onnxd_convert(ONNXD_DOUBLE, row, dtype, p->scores->u8 + index * p->k.rows * dtype_size(dtype),
                      p->k.rows);
}

static void softmax_tile(void *argument, Tile tile) {
    const StagedWork *job = argument;
    const Problem *p = job->problem;
    const size_t keys = p->k.rows;
    double *row = tile.scratch;
    for (size_t i = tile.begin; i < tile.end; i++) {
        const Query query = {i / p->q.rows / p->q.count, i / p->q.rows % p->q.count, i % p->q.rows};
        void *stored = job->scores->u8 + i * keys * dtype_size(job->scores->dtype);
        onnxd_convert(job->scores->dtype, stored, ONNXD_DOUBLE, row, keys);
        end_stage(job, SCORES_SCALED, i, row);
        for (size_t j = 0; p->softcap && j < keys; j++)
            row[j] = p->softcap * tanh(row[j] / p->softcap);
        end_stage(job, SCORES_CAPPED, i, row);
        const bool sees_any = mask_scores(p, query, row);
        end_stage(job, SCORES_MASKED, i, row);
        if (sees_any)
            softmax_row(p->softmax_dtype ? p->softmax_dtype : job->dtype, row, keys);
        else
            memset(row, 0, keys * sizeof *row);
        end_stage(job, SCORES_NORMALIZED, i, row);
        onnxd_convert(ONNXD_DOUBLE, row, job->scores->dtype, stored, keys);
    }
}

Status staged_softmax(OpCall *call, const Problem *problem, DType dtype, Value *scores) {
    const size_t keys = problem->k.rows;
    return op_parallel_scratch(call, scores->count / keys, 60.0 * keys, keys * sizeof(double), softmax_tile,
                               &(StagedWork){problem, dtype, scores});
}

Status staged_output(OpCall *call, const Problem *problem, const Value *weights) {
    const HeadView *q = &problem->q,
                   rows = heads_stacked(weights, q->batches, q->count, q->rows, problem->k.rows);
    HeadView v = problem->v, y = problem->y;
    TRY(heads_duplicate(call, weights->dtype, &v));
    TRY(heads_allocate(call, weights->dtype, &y));
    TRY(multiply_heads(call, &rows, &v, false, &y));
    return heads_copy(call, &y, &problem->y);
}
