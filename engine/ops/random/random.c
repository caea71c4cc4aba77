/* RandomNormal, RandomUniform, their Like forms, Bernoulli and Multinomial.
 *
 * A node with a seed draws the same numbers after every load, but new ones each time that it runs, as in
 * ONNX Runtime: otherwise every turn of a Loop would repeat the first. */
#include "engine/ops/op.h"
#include "engine/ops/pace.h"
#include "engine/ops/random/generator.h"

#include <math.h>

#define BLOCK 256
#define DRAWS_PER_CHECKPOINT 65536

typedef struct {
    bool is_seeded;
    RandomStream seeded;
    atomic_uint_fast64_t *runs;
    double offset, scale; /* of a standard draw */
    Shape shape;          /* of a node that has no input */
} Random;

typedef struct {
    const OpCall *call;
    RandomStream stream;
} RandomJob;

/* Fills values[0, count) with the output's elements from number `first` on, which is even. */
typedef struct {
    void (*fill)(const RandomJob *job, size_t first, size_t count, double *values);
    double cycles;
} Distribution;

/* What all six attribute structs hold between them. */
typedef struct {
    bool has_dtype, has_seed;
    int64_t dtype;
    float seed;
    double offset, scale;
    Ints shape;
} RandomParams;

#define SETTINGS(attrs, ...) \
    ((RandomParams){(attrs)->has.dtype, (attrs)->has.seed, (attrs)->dtype, (attrs)->seed, __VA_ARGS__})

static RandomParams settings_of(const Node *node) {
    const RandomNormalAttrs *normal = node->attrs;
    const RandomNormalLikeAttrs *normal_like = node->attrs;
    const RandomUniformAttrs *uniform = node->attrs;
    const RandomUniformLikeAttrs *uniform_like = node->attrs;
    switch (node->schema->op) {
    case OP_RandomNormal: return SETTINGS(normal, normal->mean, normal->scale, normal->shape);
    case OP_RandomNormalLike: return SETTINGS(normal_like, normal_like->mean, normal_like->scale);
    case OP_RandomUniform:
        return SETTINGS(uniform, uniform->low, (double)uniform->high - uniform->low, uniform->shape);
    case OP_RandomUniformLike:
        return SETTINGS(uniform_like, uniform_like->low, (double)uniform_like->high - uniform_like->low);
    case OP_Bernoulli: return SETTINGS((const BernoulliAttrs *)node->attrs, 0);
    default: return SETTINGS((const MultinomialAttrs *)node->attrs, 0);
    }
}

static Status random_types(Node *node, Compiler *compiler) {
    (void)compiler;
    const RandomParams settings = settings_of(node);
    return op_set_dtype(node, 0, settings.has_dtype ? settings.dtype : node->inputs[0]->type.dtype);
}

static Status random_prepare(Node *node, Compiler *compiler) {
    const RandomParams settings = settings_of(node);
    Random *random;
    uint32_t seed;
    memcpy(&seed, &settings.seed, sizeof seed);
    TRY(OP_PARAMS(node, compiler, random));
    *random = (Random){settings.has_seed, random_stream_seeded(seed), NULL, settings.offset, settings.scale};
    TRY(ARENA_NEW(compiler->arena, random->runs, 1));
    return shape_from(settings.shape.items, settings.shape.count, &random->shape);
}

static Status random_shape(OpCall *call) {
    return op_set_shape(call, 0, call->in[0] ? &call->in[0]->shape : &((const Random *)call->params)->shape);
}

static RandomJob job_of(const OpCall *call) {
    const Random *random = call->params;
    if (!random->is_seeded)
        return (RandomJob){call, random_stream_fresh()};
    return (RandomJob){call, {random_bits(random->seeded, atomic_fetch_add(random->runs, 1))}};
}

/* Box and Muller's transform. An odd count also fills the element after the last. */
static void fill_normal(const RandomJob *job, size_t first, size_t count, double *values) {
    const Random *random = job->call->params;
    for (size_t i = 0; i < count; i += 2) {
        const double radius = random->scale * sqrt(-2 * log(1 - random_double(job->stream, first + i)));
        const double angle = 2 * M_PI * random_double(job->stream, first + i + 1);
        values[i] = random->offset + radius * cos(angle);
        values[i + 1] = random->offset + radius * sin(angle);
    }
}

/* Draws no more bits than the output holds, so that [0, 1) is not rounded up to 1. */
static void fill_uniform(const RandomJob *job, size_t first, size_t count, double *values) {
    const Random *random = job->call->params;
    const DType dtype = job->call->out[0]->dtype;
    const int bits = dtype == ONNXD_DOUBLE ? 53 : dtype == ONNXD_FLOAT ? 24 : dtype == ONNXD_FLOAT16 ? 11 : 8;
    const double step = ldexp(random->scale, -bits);
    for (size_t i = 0; i < count; i++)
        values[i] =
            random->offset + step * (double)(int64_t)(random_bits(job->stream, first + i) >> (64 - bits));
}

static void fill_bernoulli(const RandomJob *job, size_t first, size_t count, double *values) {
    const Value *p = job->call->in[0];
    onnxd_convert(p->dtype, p->u8 + first * dtype_size(p->dtype), ONNXD_DOUBLE, values, count);
    for (size_t i = 0; i < count; i++)
        values[i] = random_double(job->stream, first + i) < values[i];
}

static void random_tile(void *argument, Tile tile) {
    const RandomJob *job = argument;
    const Value *y = job->call->out[0];
    for (size_t first = tile.begin * BLOCK; first < tile.end * BLOCK; first += BLOCK) {
        double values[BLOCK];
        const size_t count = MIN(y->count - first, BLOCK);
        ((const Distribution *)job->call->family)->fill(job, first, count, values);
        onnxd_convert(ONNXD_DOUBLE, values, y->dtype, y->u8 + first * dtype_size(y->dtype), count);
    }
}

static Status random_run(OpCall *call) {
    RandomJob job = job_of(call);
    const double cycles = ((const Distribution *)call->family)->cycles * BLOCK;
    return op_parallel(call, CEIL_DIV(call->out[0]->count, BLOCK), cycles, random_tile, &job);
}

static Status multinomial_shape(OpCall *call) {
    const Shape *shape = &call->in[0]->shape;
    if (shape->rank != 2 || shape->dims[1] == 0)
        return invalid_input("the input has shape %s, but must be [batch, classes]", SHAPE_TEXT(shape));
    return op_set_shape(call, 0, SHAPE(shape->dims[0], ((const MultinomialAttrs *)call->attrs)->sample_size));
}

/* Turns unnormalized log-probabilities into running totals of weights. NaN weighs nothing. */
static void accumulate_weights(double *values, size_t count) {
    double largest = -INFINITY, total = 0;
    for (size_t i = 0; i < count; i++)
        largest = MAX(values[i], largest);
    for (size_t i = 0; i < count; i++) {
        total += values[i] == largest ? 1 : isnan(values[i]) ? 0 : exp(values[i] - largest);
        values[i] = total;
    }
}

/* The first class whose running total is above `point`, or else the last. */
static size_t find_class(const double *totals, size_t count, double point) {
    size_t low = 0, high = count - 1;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (totals[middle] > point)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static Status multinomial_run(OpCall *call) {
    const RandomStream stream = job_of(call).stream;
    const Value *x = call->in[0], *y = call->out[0];
    const size_t classes = x->shape.dims[1], samples = y->shape.dims[1];
    double *totals;
    TRY(OP_SCRATCH(call, totals, classes));
    for (size_t i = 0, work = 0; i < y->count; i++) {
        if (i % samples == 0) {
            onnxd_convert(x->dtype, x->u8 + i / samples * classes * dtype_size(x->dtype), ONNXD_DOUBLE,
                          totals, classes);
            accumulate_weights(totals, classes);
            work += classes;
        }
        const int64_t drawn =
            (int64_t)find_class(totals, classes, random_double(stream, i) * totals[classes - 1]);
        if (y->dtype == ONNXD_INT64)
            y->i64[i] = drawn;
        else
            y->i32[i] = (int32_t)drawn;
        TRY(pace(call, &work, 1, DRAWS_PER_CHECKPOINT));
    }
    return OK;
}

/* Halves are drawn as halves: a float that was rounded later could reach the excluded upper bound. */
#define RANDOM_OP(id, fill, cycles)                                                                    \
    {                                                                                                  \
        id, .flags = OP_RANDOM | OP_KEEPS_HALF, .family = &(const Distribution){fill, cycles},         \
            .types = random_types, .prepare = random_prepare, .shape = random_shape, .run = random_run \
    }

static const OpImpl rows[] = {
    RANDOM_OP(OP_RandomNormal, fill_normal, 50),
    RANDOM_OP(OP_RandomNormalLike, fill_normal, 50),
    RANDOM_OP(OP_RandomUniform, fill_uniform, 5),
    RANDOM_OP(OP_RandomUniformLike, fill_uniform, 5),
    RANDOM_OP(OP_Bernoulli, fill_bernoulli, 6),
    {OP_Multinomial, .flags = OP_RANDOM, .types = random_types, .prepare = random_prepare,
     .shape = multinomial_shape, .run = multinomial_run},
};
OP_FAMILY(random, rows);
