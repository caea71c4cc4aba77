/* Preparing features: Scaler, Imputer, Binarizer, Normalizer, FeatureVectorizer, ArrayFeatureExtractor. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/ml/scores.h"

#include <math.h>

static size_t last_size(const Value *x) {
    return x->shape.rank ? (size_t)x->shape.dims[x->shape.rank - 1] : 1;
}

/* The first four work on rows along the last axis, with a tile function for each type of input. */
typedef struct {
    TileFunction *f32, *f64, *i32, *i64;
} RowTiles;

static Status rows_run(OpCall *call) {
    const RowTiles *tiles = call->family;
    const Value *x = call->in[0];
    TileFunction *tile = x->dtype == ONNXD_FLOAT    ? tiles->f32
                         : x->dtype == ONNXD_DOUBLE ? tiles->f64
                         : x->dtype == ONNXD_INT32  ? tiles->i32
                                                    : tiles->i64;
    return op_parallel(call, x->count / last_size(x), 10.0 + last_size(x), tile, call);
}

/* `body` is a statement on one row `x` of `width` elements, its output `y`, and the node's `attrs`. */
#define DEFINE_ROW_TILE(name, Attrs, T, Out, body)                   \
    static void name(void *argument, Tile tile) {                    \
        const OpCall *call = argument;                               \
        const Attrs attrs = *(const Attrs *)call->attrs;             \
        const size_t width = last_size(call->in[0]);                 \
        for (size_t row = tile.begin; row < tile.end; row++) {       \
            const T *x = (const T *)call->in[0]->data + row * width; \
            Out *y = (Out *)call->out[0]->data + row * width;        \
            body;                                                    \
        }                                                            \
    }

/* DEFINE(suffix, T, Real) for each type, where Real is the type that it is compared and scaled in. */
#define DEFINE_ROW_TILES(name, DEFINE) \
    DEFINE(name##_f32, float, float)   \
    DEFINE(name##_f64, double, double) \
    DEFINE(name##_i32, int32_t, float) \
    DEFINE(name##_i64, int64_t, float) \
    static const RowTiles name##_tiles = {name##_f32, name##_f64, name##_i32, name##_i64}

static Status check_per_feature(const OpCall *call, const char *name, size_t count) {
    const size_t width = last_size(call->in[0]);
    if (count <= 1 || count == width)
        return OK;
    return invalid_input("a row has %zu features, but %s has %zu values", width, name, count);
}

/* A list has one value for each feature, or one for all, or none. */
#define PER_FEATURE(list, i, absent) ((list).count ? (list).items[(list).count > 1 ? (i) : 0] : (absent))

static Status scaler_shape(OpCall *call) {
    const ScalerAttrs *attrs = call->attrs;
    TRY(check_per_feature(call, "offset", attrs->offset.count));
    TRY(check_per_feature(call, "scale", attrs->scale.count));
    return op_same_shape(call);
}

#define DEFINE_SCALER(name, T, Real)                                                                 \
    static void name##_row(Floats offset, Floats scale, const T *x, float *y, size_t width) {        \
        if (offset.count == width && scale.count == width)                                           \
            for (size_t i = 0; i < width; i++)                                                       \
                y[i] = (float)(((Real)x[i] - offset.items[i]) * scale.items[i]);                     \
        else                                                                                         \
            for (size_t i = 0; i < width; i++)                                                       \
                y[i] = (float)(((Real)x[i] - PER_FEATURE(offset, i, 0)) * PER_FEATURE(scale, i, 1)); \
    }                                                                                                \
    DEFINE_ROW_TILE(name, ScalerAttrs, T, float, name##_row(attrs.offset, attrs.scale, x, y, width))
DEFINE_ROW_TILES(scaler, DEFINE_SCALER);

static Status imputer_shape(OpCall *call) {
    const ImputerAttrs *attrs = call->attrs;
    const bool is_float = dtype_table[call->in[0]->dtype].is_float;
    const char *name = is_float ? "imputed_value_floats" : "imputed_value_int64s";
    const size_t count = is_float ? attrs->imputed_value_floats.count : attrs->imputed_value_int64s.count;
    if (count == 0)
        return invalid_model("an input of type %s needs %s", dtype_name(call->in[0]->dtype), name);
    TRY(check_per_feature(call, name, count));
    return op_same_shape(call);
}

#define DEFINE_IMPUTER(name, T, list, replaced)                                                   \
    static void name##_row(const ImputerAttrs *attrs, const T *x, T *y, size_t width) {           \
        const bool replaces_nan = isnan((double)attrs->replaced);                                 \
        for (size_t i = 0; i < width; i++) {                                                      \
            const bool is_missing = replaces_nan ? isnan((double)x[i]) : x[i] == attrs->replaced; \
            y[i] = is_missing ? (T)PER_FEATURE(attrs->list, i, 0) : x[i];                         \
        }                                                                                         \
    }                                                                                             \
    DEFINE_ROW_TILE(name, ImputerAttrs, T, T, name##_row(&attrs, x, y, width))
DEFINE_IMPUTER(imputer_f32, float, imputed_value_floats, replaced_value_float)
DEFINE_IMPUTER(imputer_f64, double, imputed_value_floats, replaced_value_float)
DEFINE_IMPUTER(imputer_i32, int32_t, imputed_value_int64s, replaced_value_int64)
DEFINE_IMPUTER(imputer_i64, int64_t, imputed_value_int64s, replaced_value_int64)
static const RowTiles imputer_tiles = {imputer_f32, imputer_f64, imputer_i32, imputer_i64};

#define DEFINE_BINARIZER(name, T, Real)         \
    DEFINE_ROW_TILE(name, BinarizerAttrs, T, T, \
                    for (size_t i = 0; i < width; i++) y[i] = (Real)x[i] > attrs.threshold)
DEFINE_ROW_TILES(binarizer, DEFINE_BINARIZER);

typedef enum { NORM_MAX, NORM_L1, NORM_L2 } Norm;

static Status normalizer_prepare(Node *node, Compiler *compiler) {
    int *norm;
    TRY(OP_PARAMS(node, compiler, norm));
    return OP_CHOICE("norm", ((const NormalizerAttrs *)node->attrs)->norm, norm, "MAX", "L1", "L2");
}

#define DEFINE_NORMALIZER(name, T, Real)                                                        \
    static void name##_row(Norm norm, const T *x, float *y, size_t width) {                     \
        double total = norm == NORM_MAX ? -INFINITY : 0;                                        \
        for (size_t i = 0; i < width; i++) {                                                    \
            const double value = (double)x[i];                                                  \
            total = norm == NORM_MAX ? MAX(value, total)                                        \
                                     : total + (norm == NORM_L1 ? fabs(value) : value * value); \
        }                                                                                       \
        const Real divisor = total == 0 ? 1 : (Real)(norm == NORM_L2 ? sqrt(total) : total);    \
        for (size_t i = 0; i < width; i++)                                                      \
            y[i] = (float)((Real)x[i] / divisor);                                               \
    }                                                                                           \
    DEFINE_ROW_TILE(name, NormalizerAttrs, T, float, (void)attrs;                               \
                    name##_row(*(const int *)call->params, x, y, width))
DEFINE_ROW_TILES(normalizer, DEFINE_NORMALIZER);

/* Whatever follows the first axis is one row; a vector is a single row. */
static Features flat_features(const Value *x) {
    const int first = x->shape.rank > 1;
    return (Features){shape_product(&x->shape, 0, first), shape_product(&x->shape, first, x->shape.rank)};
}

static int64_t vectorizer_width(const OpCall *call, size_t input) {
    const Ints widths = ((const FeatureVectorizerAttrs *)call->attrs)->inputdimensions;
    return widths.count ? widths.items[input] : (int64_t)flat_features(call->in[input]).columns;
}

static Status vectorizer_shape(OpCall *call) {
    const size_t listed = ((const FeatureVectorizerAttrs *)call->attrs)->inputdimensions.count;
    if (listed && listed != call->input_count)
        return invalid_model("inputdimensions has %zu values for %zu inputs", listed, call->input_count);
    const size_t rows = flat_features(call->in[0]).rows;
    int64_t total = 0;
    for (size_t i = 0; i < call->input_count; i++) {
        const int64_t width = vectorizer_width(call, i);
        if (width < 0 || __builtin_add_overflow(total, width, &total))
            return invalid_model("input %zu cannot have %lld features", i, (long long)width);
        if (flat_features(call->in[i]).rows != rows)
            return invalid_input("input %zu has %zu rows, but input 0 has %zu", i,
                                 flat_features(call->in[i]).rows, rows);
    }
    return op_set_shape(call, 0, SHAPE(rows, total));
}

/* Each input is cut, or padded with zeros, to its stated width. */
static Status vectorizer_run(OpCall *call) {
    const Value *y = call->out[0];
    memset(y->data, 0, tensor_bytes(y));
    float *first = y->f32;
    for (size_t i = 0; i < call->input_count; i++) {
        const Value *x = call->in[i];
        const Features features = flat_features(x);
        const size_t width = vectorizer_width(call, i), row_bytes = features.columns * dtype_size(x->dtype);
        for (size_t row = 0; row < features.rows; row++)
            onnxd_convert(x->dtype, x->u8 + row * row_bytes, ONNXD_FLOAT, first + row * y->shape.dims[1],
                          MIN(width, features.columns));
        first += width;
        TRY(op_checkpoint(call));
    }
    return OK;
}

/* A vector gives a row, [1, indices], as it does in ONNX Runtime. */
static Status extractor_shape(OpCall *call) {
    Shape shape = call->in[0]->shape;
    if (shape.rank == 0)
        return invalid_input("X is a scalar, so it has no features to choose from");
    if (shape.rank == 1)
        shape = *SHAPE(1, 0);
    shape.dims[shape.rank - 1] = (int64_t)call->in[1]->count;
    return op_set_shape(call, 0, &shape);
}

static inline void extract_rows(const OpCall *call, Tile tile, size_t size) {
    const size_t width = last_size(call->in[0]), count = call->in[1]->count;
    const int64_t *indices = call->in[1]->i64;
    const uint8_t *x = call->in[0]->u8;
    uint8_t *y = call->out[0]->u8;
    for (size_t row = tile.begin; row < tile.end; row++)
        for (size_t i = 0; i < count; i++)
            memcpy(y + (row * count + i) * size, x + (row * width + indices[i]) * size, size);
}

static void extractor_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const size_t size = dtype_size(call->in[0]->dtype);
    if (size == 4)
        extract_rows(call, tile, 4);
    else if (size == 8)
        extract_rows(call, tile, 8);
    else
        extract_rows(call, tile, sizeof(String));
}

static Status extractor_run(OpCall *call) {
    const Value *indices = call->in[1];
    const size_t width = last_size(call->in[0]);
    for (size_t i = 0; i < indices->count; i++)
        if ((uint64_t)indices->i64[i] >= width)
            return invalid_input("index %lld is outside [0, %zu)", (long long)indices->i64[i], width);
    return op_parallel(call, call->out[0]->count / indices->count, 2.0 * indices->count, extractor_tile,
                       call);
}

/* ---- Rules ---- */

static bool infer_vectorizer(Inference *in) {
    return in->out->rank == 2 && infer_new_samples(in);
}

/* A vector counts as one row. */
static bool infer_feature_extractor(Inference *in) {
    const int rank = in->out->rank;
    if (rank == 0)
        return false;
    if (rank == 1)
        in->out->dims[0] = size_of(1);
    in->out->rank = MAX(rank - 1, 1);
    in->out->worked_axes = AXIS_BIT(rank - 1);
    return append_size(in->out, edge_count(in->node->inputs[1]));
}

/* It flattens its indices. */
static const char *follow_feature_extractor(const Following *following) {
    if (!is_shared(following, 0))
        return follow_data(following);
    return following->in[1].kind == FLOW_ROWS &&
                   size_is(edge_product(following->node->inputs[1], 0, following->in[1].axis), 1)
               ? NULL
               : MIXES;
}

static const OpImpl rows[] = {
    {OP_Scaler, .family = &scaler_tiles, .shape = scaler_shape, .run = rows_run, .rules = SAMPLE_RULES},
    {OP_Imputer, .family = &imputer_tiles, .shape = imputer_shape, .run = rows_run, .rules = SAMPLE_RULES},
    {OP_Binarizer, .family = &binarizer_tiles, .shape = op_same_shape, .run = rows_run,
     .rules = ELEMENTWISE_RULES},
    {OP_Normalizer, .family = &normalizer_tiles, .prepare = normalizer_prepare, .shape = op_same_shape,
     .run = rows_run, .rules = SAMPLE_RULES},
    {OP_FeatureVectorizer, .shape = vectorizer_shape, .run = vectorizer_run,
     .rules = RULES(infer_vectorizer, .more_data = ALL_INPUTS)},
    {OP_ArrayFeatureExtractor, .shape = extractor_shape, .run = extractor_run,
     .rules = RULES(infer_feature_extractor, .rows = follow_feature_extractor)},
};
OP_FAMILY(ml_features, rows);
