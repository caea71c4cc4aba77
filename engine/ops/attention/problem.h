/* What every attention operator comes down to: y = softmax(cap(scale q k^T) + masks) v.
 * A query that may see no key gives zeros. */
#ifndef ENGINE_OPS_ATTENTION_PROBLEM_H
#define ENGINE_OPS_ATTENTION_PROBLEM_H

#include "engine/ops/attention/heads.h"
#include "kernels/attention/attention.h"

#define UNBOUNDED (-1)

/* Of one batch entry. */
typedef struct {
    int64_t position;   /* of its first query among the keys */
    int64_t begin, end; /* the keys that are not padding */
} VisibleKeys;

/* A tensor that broadcasts to [batch, head, query, width]. Keys past its width are hidden. */
typedef struct {
    const Value *tensor; /* NULL for none */
    int64_t first, steps[3], width;
} Mask;

typedef struct {
    HeadView q, k, v, y; /* y may be left out */
    double scale;
    float softcap; /* 0 for none */

    Mask bias;                /* added; a bool is 0 or -infinity */
    Mask keep;                /* int32: a key is padding unless this is positive */
    const VisibleKeys *spans; /* NULL: no padding, and the first query is at `position` */
    float padding_bias;       /* added for padding */
    int64_t position;
    int64_t left, right; /* how many keys a query sees before and after its own position, or UNBOUNDED */
    const float *sinks;  /* for each head one more score, whose weight goes to no value; or NULL */

    const Value *scores; /* an output of [batch, head, query, key], or NULL */
    ScoreStage stage;
    DType softmax_dtype; /* ONNXD_UNDEFINED for that of q */
} Problem;

/* Checks q, k and v against each other, and starts a problem that has no masks. A scale of 0 is the default.
 */
Status problem_start(HeadView q, HeadView k, HeadView v, float scale, Problem *problem);
/* Describes the caches of keys and of values, which are both there or both left out. */
Status problem_past(const Problem *problem, const Value *key, const Value *value, HeadView past[2]);
/* For `keys` keys in all, of which the mask may cover fewer if `may_be_short`. */
Status problem_mask(const Problem *problem, const Value *tensor, const char *name, int64_t keys,
                    bool may_be_short, Mask *mask);
/* Of outputs 1 to 3: the present keys, the present values and the scores. */
Status problem_set_cache_shapes(OpCall *call, const Problem *problem, int64_t keys);
/* Sets the shape of output 0 or, when running, describes it. */
Status problem_set_output_shape(OpCall *call, const Problem *problem, int64_t keys, bool stacked);
void problem_set_output(OpCall *call, Problem *problem, bool stacked);

static inline Shape problem_scores_shape(const Problem *problem, int64_t keys) {
    return *SHAPE(problem->q.batches, problem->q.count, problem->q.rows, keys);
}

Status check_softmax_precision(int64_t dtype);

Status problem_solve(OpCall *call, Problem problem);

/* ---- For staged.c and fused.c, the two ways of solving ---- */

static inline VisibleKeys problem_span(const Problem *p, int64_t batch) {
    return p->spans ? p->spans[batch] : (VisibleKeys){p->position, 0, p->k.rows};
}

/* For floats. It never holds all the scores. */
Status solve_fused(OpCall *call, const Problem *problem);

/* For any type, on a tensor of all the scores, rounding after each step as the specification's function does.
 * `scores` is float or double, the problem's bias is double, and y is there.
 * It has no `keep`, no sinks and no finite padding: only operators on floats have those. */
Status staged_scores(OpCall *call, const Problem *problem, Value **scores);
/* The steps around the softmax itself round to `dtype`. */
Status staged_softmax(OpCall *call, const Problem *problem, DType dtype, Value *scores);
Status staged_output(OpCall *call, const Problem *problem, const Value *weights);

#endif
