/* SVMRegressor and SVMClassifier, in libsvm's layout. Without support vectors either is a linear model. */
#include "engine/ops/linalg/product.h"
#include "engine/ops/ml/rules.h"
#include "engine/ops/ml/scores.h"
#include "kernels/distance/distance.h"

#include <math.h>

/* How many rows have their kernel values computed together. */
#define BLOCK_ROWS 16
#define COUPLING_ITERATIONS 100
#define SMALLEST_PROBABILITY 1e-7

typedef enum { KERNEL_LINEAR, KERNEL_POLY, KERNEL_RBF, KERNEL_SIGMOID } KernelType;

typedef struct {
    KernelType kernel;
    float gamma, coef0, degree;
    size_t vectors, columns;
    float *panels;       /* the vectors for KERNEL_RBF, as kernels/distance takes them */
    PackedMatrix packed; /* the vectors for other kernels */
    /* [classes - 1, vectors], or [vectors] in a regressor. NULL in a linear model, whose weights are held
     * as its vectors. */
    const float *coefficients;
    const float *rho, *prob_a, *prob_b; /* one for each pair of classes; the last two may be NULL */
    size_t *class_starts;               /* where each class's vectors begin, and the last one's end */
    size_t classes, width;              /* `width` scores are reported for each row */
    Value *labels;                      /* NULL in a regressor */
    PostTransform transform;
    bool one_class;
} Svm;

static size_t pair_count(const Svm *svm) {
    return svm->classes * (svm->classes - 1) / 2;
}

static size_t padded_vectors(const Svm *svm) {
    return ROUND_UP(svm->vectors, DISTANCE_PANEL);
}

static Status keep_floats(Compiler *compiler, const char *name, Floats list, size_t count,
                          const float **kept) {
    if (list.count < count)
        return invalid_model("%s has %zu values, but %zu are needed", name, list.count, count);
    return ARENA_COPY(compiler->arena, *kept, list.items, count);
}

static Status load_kernel(Svm *svm, String type, Floats params) {
    int choice;
    TRY(OP_CHOICE("kernel_type", type, &choice, "LINEAR", "POLY", "RBF", "SIGMOID"));
    svm->kernel = choice;
    if (params.count == 0)
        return OK;
    if (params.count != 3)
        return invalid_model("kernel_params has %zu values, but must have gamma, coef0 and degree",
                             params.count);
    svm->gamma = params.items[0];
    svm->coef0 = params.items[1];
    svm->degree = params.items[2];
    return OK;
}

static Status load_vectors(Svm *svm, Compiler *compiler, Floats values, size_t vectors) {
    if (values.count == 0 || values.count % vectors)
        return invalid_model("%zu values do not divide into %zu vectors", values.count, vectors);
    const size_t columns = values.count / vectors;
    svm->vectors = vectors;
    svm->columns = columns;
    if (svm->kernel != KERNEL_RBF)
        return product_pack(compiler, (Matrix){values.items, columns, true}, columns, vectors, &svm->packed);
    TRY(OP_WEIGHTS(compiler, svm->panels, padded_vectors(svm) * columns));
    memset(svm->panels, 0, padded_vectors(svm) * columns * sizeof(float));
    for (size_t first = 0; first < vectors; first += DISTANCE_PANEL)
        vector_kernels()->transpose(values.items + first * columns, columns, svm->panels + first * columns,
                                    DISTANCE_PANEL, MIN(vectors - first, DISTANCE_PANEL), columns);
    return OK;
}

static Status regressor_prepare(Node *node, Compiler *compiler) {
    const SVMRegressorAttrs *attrs = node->attrs;
    Svm *svm;
    TRY(OP_PARAMS(node, compiler, svm));
    svm->width = 1;
    svm->one_class = attrs->one_class != 0;
    TRY(post_transform_parse(attrs->post_transform, &svm->transform));
    TRY(keep_floats(compiler, "rho", attrs->rho, 1, &svm->rho));
    if (attrs->n_supports <= 0)
        return load_vectors(svm, compiler, attrs->coefficients, 1);
    TRY(load_kernel(svm, attrs->kernel_type, attrs->kernel_params));
    TRY(load_vectors(svm, compiler, attrs->support_vectors, attrs->n_supports));
    return keep_floats(compiler, "coefficients", attrs->coefficients, svm->vectors, &svm->coefficients);
}

static Status classifier_types(Node *node, Compiler *compiler) {
    (void)compiler;
    return labels_set_type(node, ((const SVMClassifierAttrs *)node->attrs)->classlabels_strings);
}

static Status load_class_starts(Svm *svm, Compiler *compiler, const SVMClassifierAttrs *attrs) {
    const Ints counts = attrs->vectors_per_class;
    if (counts.count != svm->classes || svm->classes < 2)
        return invalid_model("vectors_per_class has %zu values for %zu classes", counts.count, svm->classes);
    TRY(ARENA_NEW(compiler->arena, svm->class_starts, counts.count + 1));
    for (size_t i = 0; i < counts.count; i++) {
        if ((uint64_t)counts.items[i] > attrs->support_vectors.count - svm->class_starts[i])
            return invalid_model("class %zu cannot have %lld support vectors", i, (long long)counts.items[i]);
        svm->class_starts[i + 1] = svm->class_starts[i] + counts.items[i];
    }
    return svm->class_starts[counts.count] ? OK : invalid_model("vectors_per_class is all zeros");
}

static Status classifier_prepare(Node *node, Compiler *compiler) {
    const SVMClassifierAttrs *attrs = node->attrs;
    Svm *svm;
    TRY(OP_PARAMS(node, compiler, svm));
    TRY(list_tensor(compiler, CLASS_LABELS(attrs->classlabels_ints, attrs->classlabels_strings),
                    &svm->labels));
    TRY(post_transform_parse(attrs->post_transform, &svm->transform));
    svm->classes = svm->width = svm->labels->count;
    if (attrs->support_vectors.count == 0) {
        TRY(keep_floats(compiler, "rho", attrs->rho, 1, &svm->rho));
        return load_vectors(svm, compiler, attrs->coefficients, svm->classes);
    }
    TRY(load_kernel(svm, attrs->kernel_type, attrs->kernel_params));
    TRY(load_class_starts(svm, compiler, attrs));
    TRY(load_vectors(svm, compiler, attrs->support_vectors, svm->class_starts[svm->classes]));
    TRY(keep_floats(compiler, "rho", attrs->rho, pair_count(svm), &svm->rho));
    TRY(keep_floats(compiler, "coefficients", attrs->coefficients, (svm->classes - 1) * svm->vectors,
                    &svm->coefficients));
    if (attrs->prob_a.count == 0 && attrs->prob_b.count == 0) {
        svm->width = MAX(pair_count(svm), 2);
        return OK;
    }
    TRY(keep_floats(compiler, "prob_a", attrs->prob_a, pair_count(svm), &svm->prob_a));
    return keep_floats(compiler, "prob_b", attrs->prob_b, pair_count(svm), &svm->prob_b);
}

static Status svm_shape(OpCall *call) {
    const Svm *svm = call->params;
    TRY(features_expect(call->in[0], svm->columns));
    call->flops = 2.0 * call->in[0]->count * svm->vectors;
    return scores_set_shapes(call, svm->labels, svm->width);
}

/* The kernel function of each row with each vector, into [rows, padded_vectors]. */
static void kernel_values(const Svm *svm, const float *x, size_t rows, float *values) {
    const VectorKernels *kernels = vector_kernels();
    const size_t stride = padded_vectors(svm), count = svm->vectors;
    if (svm->kernel != KERNEL_RBF)
        gemm_packed(&(PackedGemm){rows, x, svm->columns, &svm->packed, values, stride});
    for (size_t row = 0; row < rows && svm->kernel != KERNEL_LINEAR; row++, values += stride) {
        if (svm->kernel == KERNEL_RBF) {
            distance_kernels()->squared(x + row * svm->columns, svm->panels, svm->columns,
                                        stride / DISTANCE_PANEL, values);
            kernels->affine(values, -svm->gamma, 0, values, count);
            kernels->activate((Activation){ACTIVATION_EXP}, values, values, count);
            continue;
        }
        kernels->affine(values, svm->gamma, svm->coef0, values, count);
        if (svm->kernel == KERNEL_SIGMOID)
            kernels->activate((Activation){ACTIVATION_TANH}, values, values, count);
        else if (svm->degree == 2 || svm->degree == 3)
            for (size_t i = 0; i < count; i++)
                values[i] *= svm->degree == 2 ? values[i] : values[i] * values[i];
        else
            for (size_t i = 0; i < count; i++)
                values[i] = powf(values[i], svm->degree);
    }
}

/* What the vectors of class `own` add to the decision between it and class `other`. */
static float class_term(const Svm *svm, const float *values, size_t own, size_t other) {
    const size_t first = svm->class_starts[own], row = other > own ? other - 1 : other;
    return vector_kernels()->dot(svm->coefficients + row * svm->vectors + first, values + first,
                                 svm->class_starts[own + 1] - first);
}

/* Scratch for one row of a classifier. */
typedef struct {
    double *matrix, *product, *estimate; /* [classes, classes], [classes], [classes] */
    float *votes;
} SvmScratch;

static size_t workspace_bytes(const Svm *svm) {
    return svm->class_starts ? ((svm->prob_a ? svm->classes : 0) + 3) * svm->classes * sizeof(double) : 0;
}

static SvmScratch workspace_at(const Svm *svm, double *memory) {
    const size_t classes = svm->classes;
    return (SvmScratch){memory + 3 * classes, memory, memory + classes, (float *)(memory + 2 * classes)};
}

/* Recomputes Qp and returns p'Qp. */
static double coupling_objective(const SvmScratch *work, size_t classes) {
    double objective = 0;
    for (size_t i = 0; i < classes; i++) {
        work->product[i] = 0;
        for (size_t j = 0; j < classes; j++)
            work->product[i] += work->matrix[i * classes + j] * work->estimate[j];
        objective += work->estimate[i] * work->product[i];
    }
    return objective;
}

/* Minimizes p'Qp over probability vectors p, one coordinate at a time: the second method of Wu, Lin and
 * Weng (2004). It stops where libsvm does, because that is early enough to show in the result. */
static void couple_probabilities(const SvmScratch *work, size_t classes, float *probabilities) {
    double *p = work->estimate, *qp = work->product;
    for (size_t i = 0; i < classes; i++)
        p[i] = 1.0 / classes;
    for (int iteration = 0; iteration < COUPLING_ITERATIONS; iteration++) {
        double objective = coupling_objective(work, classes), error = 0;
        for (size_t i = 0; i < classes; i++)
            error = MAX(error, fabs(qp[i] - objective));
        if (error < 0.005 / classes)
            break;
        for (size_t i = 0; i < classes; i++) {
            const double *q = work->matrix + i * classes;
            const double step = (objective - qp[i]) / q[i], shrink = 1 / (1 + step);
            objective = (objective + step * (step * q[i] + 2 * qp[i])) * shrink * shrink;
            p[i] += step;
            for (size_t j = 0; j < classes; j++) {
                qp[j] = (qp[j] + step * q[j]) * shrink;
                p[j] *= shrink;
            }
        }
    }
    for (size_t i = 0; i < classes; i++)
        probabilities[i] = (float)p[i];
}

/* Enters into Q the probability, from Platt's sigmoid, that class i beats class j. */
static void add_pair(double *matrix, size_t classes, size_t i, size_t j, double exponent) {
    const double sigmoid = 1 / (1 + exp(exponent));
    const double wins = CLAMP(sigmoid, SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY), loses = 1 - wins;
    matrix[i * classes + i] += loses * loses;
    matrix[j * classes + j] += wins * wins;
    matrix[i * classes + j] = matrix[j * classes + i] = -wins * loses;
}

/* Decides between each pair of classes, and returns the class with the most wins. */
static size_t vote(const Svm *svm, const float *values, void *memory, float *scores) {
    const size_t classes = svm->classes;
    memset(memory, 0, workspace_bytes(svm));
    const SvmScratch work = workspace_at(svm, memory);
    for (size_t i = 0, pair = 0; i < classes; i++) {
        for (size_t j = i + 1; j < classes; j++, pair++) {
            const float decision =
                class_term(svm, values, i, j) + class_term(svm, values, j, i) + svm->rho[pair];
            work.votes[decision > 0 ? i : j]++;
            if (svm->prob_a)
                add_pair(work.matrix, classes, i, j, decision * svm->prob_a[pair] + svm->prob_b[pair]);
            else
                scores[pair] = decision;
        }
    }
    if (svm->prob_a)
        couple_probabilities(&work, classes, scores);
    return best_score(work.votes, classes);
}

/* Fills one row's scores and returns its class. */
static size_t classify(const Svm *svm, const float *values, void *workspace, float *scores) {
    if (!svm->class_starts)
        for (size_t i = 0; i < svm->classes; i++)
            scores[i] = values[i] + svm->rho[0];
    const size_t best =
        svm->class_starts ? vote(svm, values, workspace, scores) : best_score(scores, svm->classes);
    if (svm->class_starts && svm->classes == 2 && !svm->prob_a)
        scores_to_pairs(svm->transform, svm->transform != POST_NONE, scores, 1);
    else
        post_transform_f32(svm->transform, scores, 1, svm->width);
    return best;
}

static void regress(const Svm *svm, const float *values, float *score) {
    *score = svm->rho[0] +
             (svm->coefficients ? vector_kernels()->dot(svm->coefficients, values, svm->vectors) : values[0]);
    if (svm->one_class)
        *score = *score > 0 ? 1 : -1;
    else
        post_transform_f32(svm->transform, score, 1, 1);
}

typedef struct {
    const OpCall *call;
    const float *x;
    size_t block_rows;
} SvmJob;

static void svm_tile(void *argument, Tile tile) {
    const SvmJob *job = argument;
    const Svm *svm = job->call->params;
    Value *const *out = job->call->out;
    const size_t stride = padded_vectors(svm);
    float *values = tile.scratch, *workspace = values + job->block_rows * stride;
    for (size_t first = tile.begin; first < tile.end; first += job->block_rows) {
        const size_t rows = MIN(job->block_rows, tile.end - first);
        kernel_values(svm, job->x + first * svm->columns, rows, values);
        for (size_t row = first; row < first + rows; row++) {
            const float *own = values + (row - first) * stride;
            if (svm->labels)
                element_copy(out[0], row, svm->labels,
                             classify(svm, own, workspace, out[1]->f32 + row * svm->width));
            else
                regress(svm, own, out[0]->f32 + row);
        }
    }
}

static Status svm_run(OpCall *call) {
    const Svm *svm = call->params;
    const size_t rows = features_of(call->in[0]).rows;
    SvmJob job = {call, .block_rows = MIN(rows, BLOCK_ROWS)};
    TRY(features_as_float(call, &job.x));
    const size_t scratch = job.block_rows * padded_vectors(svm) * sizeof(float) + workspace_bytes(svm);
    const double cycles = svm->vectors * (2 + (svm->columns + svm->classes) / 8.0) + 100.0 * pair_count(svm);
    return op_parallel_scratch(call, rows, cycles, scratch, svm_tile, &job);
}

static const OpImpl rows[] = {
    {OP_SVMRegressor, .flags = OP_TRANSIENT_ATTRS, .prepare = regressor_prepare, .shape = svm_shape,
     .run = svm_run, .rules = RULES(infer_new_features)},
    {OP_SVMClassifier, .flags = OP_TRANSIENT_ATTRS, .types = classifier_types, .prepare = classifier_prepare,
     .shape = svm_shape, .run = svm_run, .rules = RULES(infer_classifier)},
};
OP_FAMILY(ml_svm, rows);
