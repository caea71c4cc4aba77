/* What the linear, SVM and tree models share: rows of features in, scores and labels out. */
#ifndef ENGINE_OPS_ML_SCORES_H
#define ENGINE_OPS_ML_SCORES_H

#include "engine/ops/ml/lists.h"

/* Numbered as in TreeEnsemble's attribute. */
typedef enum { POST_NONE, POST_SOFTMAX, POST_LOGISTIC, POST_SOFTMAX_ZERO, POST_PROBIT } PostTransform;

Status post_transform_parse(String name, PostTransform *transform);
/* In place, on [rows, width]. Either softmax leaves a lone score as it is. */
void post_transform_f32(PostTransform transform, float *scores, size_t rows, size_t width);
void post_transform_f64(PostTransform transform, double *scores, size_t rows, size_t width);

/* A binary model computes one score s, and reports two. These are ONNX Runtime's rules, which the
 * converters rely on: the logistic function takes (-s, s), and a softmax is not applied. Otherwise the
 * pair is (1 - s, s) if `complement`, else (-s, s). `pairs` starts with the `rows` scores. */
void scores_to_pairs(PostTransform transform, bool complement, float *pairs, size_t rows);

/* The position of the first of the largest scores. */
size_t best_score(const float *scores, size_t count);

typedef struct {
    size_t rows, columns;
} Features;

/* An input of shape [N, C], or [C] for one row. */
Status features_check(const Value *input);

static inline Features features_of(const Value *input) {
    const Shape *shape = &input->shape;
    return (Features){shape->rank == 2 ? shape->dims[0] : 1, shape->dims[shape->rank - 1]};
}

/* Input 0's elements as floats, until the hook returns. */
Status features_as_float(OpCall *call, const float **x);

/* For a model that takes exactly `columns` features. */
Status features_expect(const Value *input, size_t columns);

/* A classifier's outputs are a label for each row, then `width` scores for each. A regressor has only the
 * scores, and NULL for `labels`. */
Status scores_set_shapes(OpCall *call, const Value *labels, size_t width);

#define CLASS_LABELS(integers, texts) ((ListAttrs){"classlabels_*", .ints = (integers), .strings = (texts)})

static inline Status labels_set_type(Node *node, Strings texts) {
    op_set_type(node, 0, tensor_type(texts.count ? ONNXD_STRING : ONNXD_INT64));
    return OK;
}

#endif
