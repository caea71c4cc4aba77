/* A float problem on the core of engine/ops/linalg/attention.h. */
#include "engine/ops/attention/problem.h"
#include "engine/ops/linalg/attention.h"
#include "kernels/vector/vector.h"

#include <math.h>

typedef struct {
    const Problem *problem;
    float
        *shares; /* for each query, what its weights must add up to: less than 1 with a sink, 0 with no key */
} Job;

static Heads core_heads(const HeadView *view) {
    return (Heads){view->tensor->f32 + view->first, view->batch_step, view->head_step, view->row_step};
}

static size_t query_number(const Problem *p, size_t batch, size_t head, size_t row) {
    return (batch * p->q.count + head) * p->q.rows + row;
}

static void report(const Problem *p, ScoreStage stage, size_t number, const float *terms) {
    if (p->scores && p->stage == stage)
        memcpy(p->scores->f32 + number * p->k.rows, terms, p->k.rows * sizeof *terms);
}

static float share_beside_sink(const float *scores, size_t count, float sink) {
    float largest = sink, sum = 0, terms[256];
    for (size_t j = 0; j < count; j++)
        largest = MAX(scores[j], largest);
    for (size_t j = 0; j < count; j += COUNT_OF(terms)) {
        const size_t length = MIN(count - j, COUNT_OF(terms));
        vector_kernels()->affine(scores + j, 1, -largest, terms, length);
        vector_kernels()->activate((Activation){ACTIVATION_EXP}, terms, terms, length);
        sum += vector_kernels()->sum(terms, length);
    }
    return sum / (sum + expf(sink - largest));
}

static void adjust_scores(void *user, size_t batch, size_t head, size_t row, float *scores) {
    const Job *job = user;
    const Problem *p = job->problem;
    const size_t number = query_number(p, batch, head, row), keys = p->k.rows;
    report(p, SCORES_SCALED, number, scores);
    if (p->softcap) {
        vector_kernels()->affine(scores, 1 / p->softcap, 0, scores, keys);
        vector_kernels()->activate((Activation){ACTIVATION_TANH}, scores, scores, keys);
        vector_kernels()->affine(scores, p->softcap, 0, scores, keys);
    }
    report(p, SCORES_CAPPED, number, scores);
    const bool sees_any = mask_scores_f32(p, (Query){batch, head, row}, scores);
    report(p, SCORES_MASKED, number, scores);
    job->shares[number] = !sees_any ? 0 : p->sinks ? share_beside_sink(scores, keys, p->sinks[head]) : 1;
}

static void adjust_weights(void *user, size_t batch, size_t head, size_t row, float *weights) {
    const Job *job = user;
    const Problem *p = job->problem;
    const size_t number = query_number(p, batch, head, row);
    if (job->shares[number] == 0)
        memset(weights, 0, p->k.rows * sizeof *weights);
    else if (job->shares[number] != 1)
        vector_kernels()->affine(weights, job->shares[number], 0, weights, p->k.rows);
    report(p, SCORES_NORMALIZED, number, weights);
}

static bool needs_adjusting(const Problem *p) {
    return p->softcap || p->bias.tensor || p->keep.tensor || p->spans || p->left != UNBOUNDED ||
           p->right != UNBOUNDED || p->sinks || p->scores;
}

Status solve_fused(OpCall *call, const Problem *problem) {
    Job job = {problem};
    Attention attention = {.batch = problem->q.batches,
                           .heads = problem->q.count,
                           .queries = problem->q.rows,
                           .keys = problem->k.rows,
                           .head_size = problem->q.size,
                           .value_size = problem->v.size,
                           .kv_heads = problem->k.count,
                           .q = core_heads(&problem->q),
                           .k = core_heads(&problem->k),
                           .v = core_heads(&problem->v),
                           .out = core_heads(&problem->y),
                           .scale = (float)problem->scale,
                           .user = &job};
    if (needs_adjusting(problem)) {
        TRY(OP_SCRATCH(call, job.shares, attention.batch * attention.heads * attention.queries));
        attention.adjust_scores = adjust_scores;
        attention.adjust_weights = adjust_weights;
    }
    return attention_run(call, &attention);
}
