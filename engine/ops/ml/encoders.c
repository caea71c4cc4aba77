/* Operators that look each element up in a list: LabelEncoder, CategoryMapper and OneHotEncoder. */
#include "engine/ops/ml/lists.h"
#include "engine/ops/ml/rules.h"

#include <math.h>

#define LOOKUP_CYCLES 50

typedef struct {
    Lookup keys;
    Value *values, *fallback;
} LabelTable;

/* All of an encoder's attributes. Where `keys` or `values` has no name, it is the positions in the other. */
typedef struct {
    ListAttrs keys, values;
    int64_t default_int;
    float default_float;
    String default_string;
    Value *default_tensor;
} Mapping;

/* The older operators map strings to integers or back, as the input's type says. */
static Mapping two_way(const Node *node, ListAttrs strings, ListAttrs ints, int64_t number, String text) {
    const bool from_strings = node->inputs[0]->type.dtype == ONNXD_STRING;
    return (Mapping){from_strings ? strings : ints, from_strings ? ints : strings, number, 0, text};
}

static Mapping mapping_of(const Node *node) {
    if (node_is(node, OP_CategoryMapper)) {
        const CategoryMapperAttrs *attrs = node->attrs;
        return two_way(node, (ListAttrs){"cats_strings", .strings = attrs->cats_strings},
                       (ListAttrs){"cats_int64s", .ints = attrs->cats_int64s}, attrs->default_int64,
                       attrs->default_string);
    }
    const LabelEncoderAttrs *attrs = node->attrs;
    if (node_version(node) == 1)
        return two_way(node, (ListAttrs){"classes_strings", .strings = attrs->classes_strings},
                       (ListAttrs){0}, attrs->default_int64, attrs->default_string);
    return (Mapping){
        {"keys_*", attrs->keys_int64s, attrs->keys_floats, attrs->keys_strings, attrs->keys_tensor},
        {"values_*", attrs->values_int64s, attrs->values_floats, attrs->values_strings, attrs->values_tensor},
        attrs->default_int64,
        attrs->default_float,
        attrs->default_string,
        attrs->default_tensor};
}

static Status encoder_types(Node *node, Compiler *compiler) {
    (void)compiler;
    const ListAttrs values = mapping_of(node).values;
    const DType dtype = values.name ? list_dtype(values) : ONNXD_INT64;
    if (dtype == ONNXD_UNDEFINED)
        return invalid_model("%s must have values", values.name);
    return op_set_dtype(node, 0, dtype);
}

static Status list_or_positions(Compiler *compiler, ListAttrs list, ListAttrs other, Value **tensor) {
    if (list.name)
        return list_tensor(compiler, list, tensor);
    TRY(tensor_new(compiler->budget, ONNXD_INT64, SHAPE(other.strings.count), tensor));
    for (size_t i = 0; i < other.strings.count; i++)
        (*tensor)->i64[i] = (int64_t)i;
    return value_keep(compiler->arena, *tensor);
}

static Status make_fallback(Compiler *compiler, const Mapping *mapping, DType dtype, Value **fallback) {
    const Value *given = mapping->default_tensor;
    if (given && (given->count != 1 || given->dtype != dtype))
        return invalid_model("default_tensor must be one %s, but is %s of shape %s", dtype_name(dtype),
                             dtype_name(given->dtype), SHAPE_TEXT(&given->shape));
    String element = mapping->default_string; /* the largest of all elements */
    if (dtype_table[dtype].is_float)
        onnxd_convert(ONNXD_FLOAT, &mapping->default_float, dtype, &element, 1);
    else if (dtype != ONNXD_STRING)
        onnxd_convert(ONNXD_INT64, &mapping->default_int, dtype, &element, 1);
    TRY(tensor_from(compiler->budget, dtype, SCALAR_SHAPE, given ? given->data : &element, fallback));
    return value_keep(compiler->arena, *fallback);
}

static Status encoder_prepare(Node *node, Compiler *compiler) {
    const Mapping mapping = mapping_of(node);
    LabelTable *encoder;
    Value *keys;
    TRY(OP_PARAMS(node, compiler, encoder));
    TRY(list_or_positions(compiler, mapping.keys, mapping.values, &keys));
    TRY(list_or_positions(compiler, mapping.values, mapping.keys, &encoder->values));
    if (keys->count != encoder->values->count)
        return invalid_model("there are %zu keys but %zu values", keys->count, encoder->values->count);
    TRY(make_fallback(compiler, &mapping, encoder->values->dtype, &encoder->fallback));
    return lookup_build(compiler, keys, node->inputs[0]->type.dtype, &encoder->keys);
}

static void encoder_tile(void *argument, Tile tile) {
    const OpCall *call = argument;
    const LabelTable *encoder = call->params;
    for (size_t i = tile.begin; i < tile.end; i++) {
        const size_t found = lookup_find(&encoder->keys, call->in[0], i);
        if (found == NOT_FOUND)
            element_copy(call->out[0], i, encoder->fallback, 0);
        else
            element_copy(call->out[0], i, encoder->values, found);
    }
}

static Status encoder_run(OpCall *call) {
    return op_parallel(call, call->in[0]->count, LOOKUP_CYCLES, encoder_tile, call);
}

typedef struct {
    Lookup categories;
    size_t count;
    bool zeros;
} OneHot;

static Status one_hot_prepare(Node *node, Compiler *compiler) {
    const OneHotEncoderAttrs *attrs = node->attrs;
    OneHot *one_hot;
    Value *categories;
    TRY(OP_PARAMS(node, compiler, one_hot));
    TRY(list_tensor(compiler, (ListAttrs){"cats_*", attrs->cats_int64s, .strings = attrs->cats_strings},
                    &categories));
    one_hot->count = categories->count;
    one_hot->zeros = attrs->zeros != 0;
    const bool is_text = node->inputs[0]->type.dtype == ONNXD_STRING;
    return lookup_build(compiler, categories, is_text ? ONNXD_STRING : ONNXD_INT64, &one_hot->categories);
}

static Status one_hot_shape(OpCall *call) {
    const OneHot *one_hot = call->params;
    Shape shape = call->in[0]->shape;
    TRY(shape_append(&shape, (int64_t)one_hot->count));
    return op_set_shape(call, 0, &shape);
}

/* Floats are cut to integers, except that NaN is in no category. */
static size_t find_category(const OneHot *one_hot, const Value *x, size_t index) {
    if (!dtype_table[x->dtype].is_float)
        return lookup_find(&one_hot->categories, x, index);
    int64_t whole = tensor_int(x, index);
    const Value integer = {.dtype = ONNXD_INT64, .count = 1, .i64 = &whole};
    return isnan(tensor_double(x, index)) ? NOT_FOUND : lookup_find(&one_hot->categories, &integer, 0);
}

static Status one_hot_run(OpCall *call) {
    const OneHot *one_hot = call->params;
    const Value *x = call->in[0];
    memset(call->out[0]->data, 0, tensor_bytes(call->out[0]));
    for (size_t i = 0; i < x->count; i++) {
        const size_t found = find_category(one_hot, x, i);
        if (found != NOT_FOUND)
            call->out[0]->f32[i * one_hot->count + found] = 1;
        else if (!one_hot->zeros && x->dtype == ONNXD_STRING)
            return invalid_input("'%.*s' is not a known category", STRING_ARGS(x->strings[i]));
        else if (!one_hot->zeros)
            return invalid_input("%.17g is not a known category", tensor_double(x, i));
        if (i % 16384 == 16383)
            TRY(op_checkpoint(call));
    }
    return OK;
}

#define ENCODER(id, its_rules)                                                                           \
    {                                                                                                    \
        id, .flags = OP_TRANSIENT_ATTRS | OP_KEEPS_DENORMALS, .types = encoder_types,                    \
            .prepare = encoder_prepare, .shape = op_same_shape, .run = encoder_run, .rules = (its_rules) \
    }

static const OpImpl rows[] = {
    ENCODER(
        OP_LabelEncoder,
        RULES(infer_elementwise, .versions = VERSION_CHANGES(
                                     {2, .obstacle = "its attributes mean something else from opset 2 on"}))),
    ENCODER(OP_CategoryMapper, ELEMENTWISE_RULES),
    {OP_OneHotEncoder, .flags = OP_TRANSIENT_ATTRS, .prepare = one_hot_prepare, .shape = one_hot_shape,
     .run = one_hot_run, .rules = RULES(infer_categories)},
};
OP_FAMILY(ml_encoders, rows);
