/* LinearRegressor and LinearClassifier. */
#include "engine/ops/linalg/product.h"
#include "engine/ops/ml/rules.h"
#include "engine/ops/ml/scores.h"

/* Up to this many outputs, dot products beat a packed matrix that would be mostly padding. */
#define FEW_OUTPUTS 4

typedef struct {
    size_t outputs, columns;
    const float *coefficients; /* [outputs, columns], unless they are packed */
    PackedMatrix packed;
    float *intercepts;
    PostTransform transform;
    Value *labels; /* NULL in a regressor */
} LinearModel;

static Status linear_load(LinearModel *linear, Compiler *compiler, Floats coefficients, Floats intercepts) {
    const size_t outputs = linear->outputs;
    if (outputs == 0 || coefficients.count == 0 || coefficients.count % outputs)
        return invalid_model("%zu coefficients do not divide among %zu outputs", coefficients.count, outputs);
    if (intercepts.count && intercepts.count != outputs)
        return invalid_model("there are %zu intercepts for %zu outputs", intercepts.count, outputs);
    linear->columns = coefficients.count / outputs;
    if (intercepts.count)
        TRY(ARENA_COPY(compiler->arena, linear->intercepts, intercepts.items, outputs));
    if (outputs <= FEW_OUTPUTS && compiler->route == GEMM_PACKED)
        return ARENA_COPY(compiler->arena, linear->coefficients, coefficients.items, coefficients.count);
    const Matrix matrix = {coefficients.items, linear->columns, .transposed = true};
    return product_pack(compiler, matrix, linear->columns, outputs, &linear->packed);
}

static Status regressor_prepare(Node *node, Compiler *compiler) {
    const LinearRegressorAttrs *attrs = node->attrs;
    LinearModel *linear;
    TRY(OP_PARAMS(node, compiler, linear));
    if (attrs->targets < 1)
        return invalid_model("targets is %lld, but must be positive", (long long)attrs->targets);
    linear->outputs = attrs->targets;
    TRY(post_transform_parse(attrs->post_transform, &linear->transform));
    return linear_load(linear, compiler, attrs->coefficients, attrs->intercepts);
}

static Status classifier_types(Node *node, Compiler *compiler) {
    (void)compiler;
    return labels_set_type(node, ((const LinearClassifierAttrs *)node->attrs)->classlabels_strings);
}

static Status classifier_prepare(Node *node, Compiler *compiler) {
    const LinearClassifierAttrs *attrs = node->attrs;
    LinearModel *linear;
    TRY(OP_PARAMS(node, compiler, linear));
    TRY(list_tensor(compiler, CLASS_LABELS(attrs->classlabels_ints, attrs->classlabels_strings),
                    &linear->labels));
    const size_t classes = linear->labels->count;
    linear->outputs = classes == 2 && attrs->intercepts.count == 1 ? 1 : classes;
    TRY(post_transform_parse(attrs->post_transform, &linear->transform));
    return linear_load(linear, compiler, attrs->coefficients, attrs->intercepts);
}

static Status linear_shape(OpCall *call) {
    const LinearModel *linear = call->params;
    TRY(features_expect(call->in[0], linear->columns));
    call->flops = 2.0 * call->in[0]->count * linear->outputs;
    return scores_set_shapes(call, linear->labels, linear->labels ? linear->labels->count : linear->outputs);
}

static void multiply(const LinearModel *linear, const float *x, size_t rows, float *scores) {
    const size_t outputs = linear->outputs, columns = linear->columns;
    if (!linear->coefficients) {
        gemm_packed(&(PackedGemm){rows, x, columns, &linear->packed, scores, outputs, {linear->intercepts}});
        return;
    }
    for (size_t row = 0; row < rows; row++, x += columns)
        for (size_t i = 0; i < outputs; i++)
            *scores++ = vector_kernels()->dot(x, linear->coefficients + i * columns, columns) +
                        (linear->intercepts ? linear->intercepts[i] : 0);
}

typedef struct {
    const OpCall *call;
    const float *x;
} LinearJob;

static void linear_tile(void *argument, Tile tile) {
    const LinearJob *job = argument;
    const LinearModel *linear = job->call->params;
    const Value *output = job->call->out[linear->labels ? 1 : 0];
    const size_t rows = tile.end - tile.begin, width = output->shape.dims[1];
    const bool is_binary = width != linear->outputs;
    float *scores = output->f32 + tile.begin * width;
    multiply(linear, job->x + tile.begin * linear->columns, rows, scores);
    for (size_t row = 0; linear->labels && row < rows; row++) {
        const size_t best = is_binary ? scores[row] > 0 : best_score(scores + row * width, width);
        element_copy(job->call->out[0], tile.begin + row, linear->labels, best);
    }
    if (is_binary)
        scores_to_pairs(linear->transform, true, scores, rows);
    else
        post_transform_f32(linear->transform, scores, rows, width);
}

static Status linear_run(OpCall *call) {
    const LinearModel *linear = call->params;
    LinearJob job = {call};
    TRY(features_as_float(call, &job.x));
    const double cycles = 40 + (linear->columns / 8.0 + 4) * linear->outputs;
    return op_parallel(call, features_of(call->in[0]).rows, cycles, linear_tile, &job);
}

static const OpImpl rows[] = {
    {OP_LinearRegressor, .flags = OP_TRANSIENT_ATTRS, .prepare = regressor_prepare, .shape = linear_shape,
     .run = linear_run, .rules = RULES(infer_new_features)},
    {OP_LinearClassifier, .flags = OP_TRANSIENT_ATTRS, .types = classifier_types,
     .prepare = classifier_prepare, .shape = linear_shape, .run = linear_run,
     .rules = RULES(infer_classifier)},
};
OP_FAMILY(ml_linear, rows);
