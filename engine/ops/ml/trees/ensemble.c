/* TreeEnsemble, TreeEnsembleRegressor and TreeEnsembleClassifier. */
#include "engine/ops/ml/rules.h"
#include "engine/ops/ml/scores.h"
#include "engine/ops/ml/trees/source.h"

typedef struct {
    Forest forest;
    double *base_values; /* one for each target, or NULL */
    PostTransform transform;
    Value *labels; /* NULL unless a classifier */
    /* Converters give a binary classifier votes for class 0 only, which are the score of class 1: a
     * probability if no weight is negative and the logistic function does not follow, else a margin. */
    bool is_binary, is_probability;
} Ensemble;

#define ID_ATTRS(attrs, vote)                                                                         \
    ((IdAttrs){(attrs)->nodes_treeids, (attrs)->nodes_nodeids, (attrs)->nodes_featureids,             \
               (attrs)->nodes_truenodeids, (attrs)->nodes_falsenodeids,                               \
               (attrs)->nodes_missing_value_tracks_true, (attrs)->nodes_modes, (attrs)->nodes_values, \
               (attrs)->nodes_values_as_tensor, (attrs)->vote##_treeids, (attrs)->vote##_nodeids,     \
               (attrs)->vote##_ids, (attrs)->vote##_weights, (attrs)->vote##_weights_as_tensor})

/* Without the attribute, there are as many targets as the votes name. */
static Status count_targets(bool is_given, int64_t given, Ints voted, size_t *count) {
    int64_t last = is_given ? given - 1 : 0;
    for (size_t i = 0; !is_given && i < voted.count; i++)
        last = MAX(last, voted.items[i]);
    if (last < 0 || last >= (int64_t)FOREST_MAX_ITEMS)
        return invalid_model("there cannot be %lld targets", (long long)last + 1);
    *count = last + 1;
    return OK;
}

/* A single value is the first target's, as in a binary classifier. */
static Status load_base_values(Ensemble *ensemble, Compiler *compiler, Floats list, const Value *tensor,
                               size_t targets) {
    double *values;
    size_t count;
    TRY(source_read_numbers(compiler->temporary, list, tensor, &values, &count));
    if (count == 0)
        return OK;
    if (count != targets && !(count == 1 && ensemble->labels))
        return invalid_model("base_values has %zu values for %zu outputs", count, targets);
    TRY(ARENA_NEW(compiler->arena, ensemble->base_values, targets));
    memcpy(ensemble->base_values, values, count * sizeof *values);
    return OK;
}

static Status ensemble_prepare(Node *node, Compiler *compiler) {
    const TreeEnsembleAttrs *attrs = node->attrs;
    Ensemble *ensemble;
    TRY(OP_PARAMS(node, compiler, ensemble));
    if (attrs->aggregate_function < 0 || attrs->aggregate_function > AGGREGATE_MAX)
        return invalid_model("aggregate_function %lld is outside [0, 3]",
                             (long long)attrs->aggregate_function);
    if (attrs->post_transform < 0 || attrs->post_transform > POST_PROBIT)
        return invalid_model("post_transform %lld is outside [0, 4]", (long long)attrs->post_transform);
    ensemble->transform = attrs->post_transform;
    ForestSource source = {.aggregate = attrs->aggregate_function};
    TRY(count_targets(attrs->has.n_targets, attrs->n_targets, attrs->leaf_targetids, &source.target_count));
    TRY(source_from_positions(compiler->temporary, attrs, &source));
    return forest_build(compiler, &source, node->inputs[0]->type.dtype, &ensemble->forest);
}

static Status regressor_prepare(Node *node, Compiler *compiler) {
    const TreeEnsembleRegressorAttrs *attrs = node->attrs;
    Ensemble *ensemble;
    int aggregate;
    TRY(OP_PARAMS(node, compiler, ensemble));
    TRY(OP_CHOICE("aggregate_function", attrs->aggregate_function, &aggregate, "AVERAGE", "SUM", "MIN",
                  "MAX"));
    TRY(post_transform_parse(attrs->post_transform, &ensemble->transform));
    ForestSource source = {.aggregate = aggregate};
    TRY(count_targets(attrs->has.n_targets, attrs->n_targets, attrs->target_ids, &source.target_count));
    TRY(load_base_values(ensemble, compiler, attrs->base_values, attrs->base_values_as_tensor,
                         source.target_count));
    TRY(source_from_ids(compiler->temporary, &ID_ATTRS(attrs, target), &source));
    return forest_build(compiler, &source, node->inputs[0]->type.dtype, &ensemble->forest);
}

static Status classifier_types(Node *node, Compiler *compiler) {
    (void)compiler;
    return labels_set_type(node, ((const TreeEnsembleClassifierAttrs *)node->attrs)->classlabels_strings);
}

static Status classifier_prepare(Node *node, Compiler *compiler) {
    const TreeEnsembleClassifierAttrs *attrs = node->attrs;
    Ensemble *ensemble;
    TRY(OP_PARAMS(node, compiler, ensemble));
    TRY(list_tensor(compiler, CLASS_LABELS(attrs->classlabels_int64s, attrs->classlabels_strings),
                    &ensemble->labels));
    TRY(post_transform_parse(attrs->post_transform, &ensemble->transform));
    ForestSource source = {.aggregate = AGGREGATE_SUM, .target_count = ensemble->labels->count};
    TRY(load_base_values(ensemble, compiler, attrs->base_values, attrs->base_values_as_tensor,
                         source.target_count));
    TRY(source_from_ids(compiler->temporary, &ID_ATTRS(attrs, class), &source));
    ensemble->is_binary = source.target_count == 2;
    ensemble->is_probability = ensemble->transform != POST_LOGISTIC;
    for (size_t i = 0; i < source.vote_count; i++) {
        ensemble->is_binary &= source.votes[i].target == 0;
        ensemble->is_probability &= source.votes[i].weight >= 0;
    }
    if (ensemble->is_binary)
        source.target_count = 1;
    return forest_build(compiler, &source, node->inputs[0]->type.dtype, &ensemble->forest);
}

static Status ensemble_shape(OpCall *call) {
    const Ensemble *ensemble = call->params;
    const Forest *forest = &ensemble->forest;
    TRY(features_check(call->in[0]));
    const Features features = features_of(call->in[0]);
    if (features.columns < forest->feature_count)
        return invalid_input("a row has %zu features, but the trees read feature number %zu",
                             features.columns, forest->feature_count - 1);
    call->flops = (double)features.rows * forest->steps;
    return scores_set_shapes(call, ensemble->labels, ensemble->is_binary ? 2 : forest->target_count);
}

static void write_scores(const OpCall *call, size_t first, size_t rows, double *totals) {
    const Ensemble *ensemble = call->params;
    const Value *output = call->out[ensemble->labels ? 1 : 0];
    const size_t targets = ensemble->forest.target_count, width = output->shape.dims[1];
    if (output->dtype == ONNXD_DOUBLE) {
        post_transform_f64(ensemble->transform, totals, rows, targets);
        memcpy(output->f64 + first * width, totals, rows * targets * sizeof *totals);
        return;
    }
    float *scores = output->f32 + first * width;
    const double *base = ensemble->base_values;
    for (size_t row = 0; row < rows; row++) {
        float *own = scores + row * targets;
        for (size_t i = 0; i < targets; i++)
            own[i] = (float)(totals[row * targets + i] + (base ? base[i] : 0));
        if (ensemble->is_binary)
            element_copy(call->out[0], first + row, ensemble->labels,
                         *own > (ensemble->is_probability ? 0.5 : 0));
        else if (ensemble->labels)
            element_copy(call->out[0], first + row, ensemble->labels, best_score(own, targets));
    }
    if (ensemble->is_binary)
        scores_to_pairs(ensemble->transform, ensemble->is_probability, scores, rows);
    else
        post_transform_f32(ensemble->transform, scores, rows, targets);
}

static Status ensemble_run(OpCall *call) {
    return forest_run(call, &((const Ensemble *)call->params)->forest, write_scores);
}

#define TREE_FLAGS (OP_TRANSIENT_ATTRS | OP_KEEPS_DENORMALS)

static const OpImpl rows[] = {
    {OP_TreeEnsemble, .flags = TREE_FLAGS | OP_HALF_VIA_F32, .prepare = ensemble_prepare,
     .shape = ensemble_shape, .run = ensemble_run, .rules = RULES(infer_new_features)},
    {OP_TreeEnsembleRegressor, .flags = TREE_FLAGS, .prepare = regressor_prepare, .shape = ensemble_shape,
     .run = ensemble_run, .rules = RULES(infer_new_features)},
    {OP_TreeEnsembleClassifier, .flags = TREE_FLAGS, .types = classifier_types, .prepare = classifier_prepare,
     .shape = ensemble_shape, .run = ensemble_run, .rules = RULES(infer_classifier)},
};
OP_FAMILY(ml_trees, rows);
