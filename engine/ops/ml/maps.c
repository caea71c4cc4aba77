/* Between maps and tensors: ZipMap, DictVectorizer and CastMap. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/ml/scores.h"
#include "engine/runtime/row_maps.h"

#include <stdio.h>
#include <stdlib.h>

/* Room for any float as "%f" prints it. */
#define NUMBER_TEXT_SIZE 64

typedef struct {
    Value *keys;
    Lookup lookup; /* only DictVectorizer's */
} MapKeys;

static Status zip_map_types(Node *node, Compiler *compiler) {
    (void)compiler;
    const ZipMapAttrs *attrs = node->attrs;
    op_set_type(node, 0,
                (Type){ONNXD_FLOAT, attrs->classlabels_strings.count ? ONNXD_STRING : ONNXD_INT64, true});
    return OK;
}

static Status zip_map_prepare(Node *node, Compiler *compiler) {
    const ZipMapAttrs *attrs = node->attrs;
    MapKeys *params;
    TRY(OP_PARAMS(node, compiler, params));
    return list_tensor(compiler, CLASS_LABELS(attrs->classlabels_int64s, attrs->classlabels_strings),
                       &params->keys);
}

static Status zip_map_run(OpCall *call) {
    Value *keys = ((const MapKeys *)call->params)->keys, *x = call->in[0], *maps;
    TRY(features_expect(x, keys->count));
    TRY(row_maps_new(call->budget, keys, x, features_of(x).rows, &maps));
    op_set_output(call, 0, maps);
    return OK;
}

static Status dict_vectorizer_types(Node *node, Compiler *compiler) {
    (void)compiler;
    return op_set_dtype(node, 0, node->inputs[0]->type.dtype);
}

static Status dict_vectorizer_prepare(Node *node, Compiler *compiler) {
    const DictVectorizerAttrs *attrs = node->attrs;
    const ListAttrs vocabulary = {"*_vocabulary", attrs->int64_vocabulary,
                                  .strings = attrs->string_vocabulary};
    MapKeys *params;
    TRY(OP_PARAMS(node, compiler, params));
    TRY(list_tensor(compiler, vocabulary, &params->keys));
    return lookup_build(compiler, params->keys, node->inputs[0]->type.key, &params->lookup);
}

/* Keys outside the vocabulary are ignored, as scikit-learn ignores them. */
static Status dict_vectorizer_run(OpCall *call) {
    const MapKeys *params = call->params;
    const Value *keys = onnxd_map_keys(call->in[0]), *values = onnxd_map_values(call->in[0]);
    TRY(op_output(call, 0, SHAPE(1, params->keys->count)));
    memset(call->out[0]->data, 0, tensor_bytes(call->out[0]));
    for (size_t i = 0; i < keys->count; i++) {
        const size_t found = lookup_find(&params->lookup, keys, i);
        if (found != NOT_FOUND)
            element_copy(call->out[0], found, values, i);
    }
    return OK;
}

static Status cast_map_types(Node *node, Compiler *compiler) {
    (void)compiler;
    const CastMapAttrs *attrs = node->attrs;
    static const DType dtypes[] = {ONNXD_FLOAT, ONNXD_STRING, ONNXD_INT64};
    int target, form;
    TRY(OP_CHOICE("cast_to", attrs->cast_to, &target, "TO_FLOAT", "TO_STRING", "TO_INT64"));
    TRY(OP_CHOICE("map_form", attrs->map_form, &form, "DENSE", "SPARSE"));
    if (form == 1 && attrs->max_map < 1)
        return invalid_model("max_map is %lld, but must be positive", (long long)attrs->max_map);
    return op_set_dtype(node, 0, dtypes[target]);
}

static Status parse_number(String text, Value *y, size_t to) {
    char buffer[NUMBER_TEXT_SIZE] = {0}, *end = buffer;
    if (text.size > 0 && text.size < sizeof buffer)
        memcpy(buffer, text.data, text.size);
    if (y->dtype == ONNXD_FLOAT)
        y->f32[to] = strtof(buffer, &end);
    else
        y->i64[to] = strtoll(buffer, &end, 10);
    return end == buffer ? invalid_input("'%.*s' is not a number", STRING_ARGS(text)) : OK;
}

/* A float that becomes a string is written to `text`. */
static Status cast_entry(const Value *values, size_t from, Value *y, size_t to, char *text) {
    if (values->dtype == y->dtype)
        element_copy(y, to, values, from);
    else if (values->dtype == ONNXD_STRING)
        return parse_number(values->strings[from], y, to);
    else if (y->dtype == ONNXD_STRING)
        y->strings[to] = (String){text, snprintf(text, NUMBER_TEXT_SIZE, "%f", values->f32[from])};
    else
        y->i64[to] = tensor_int(values, from);
    return OK;
}

typedef struct {
    int64_t key;
    size_t position;
} KeyPosition;

static int compare_entries(const void *a, const void *b) {
    const int64_t first = ((const KeyPosition *)a)->key, second = ((const KeyPosition *)b)->key;
    return (first > second) - (first < second);
}

static Status cast_map_run(OpCall *call) {
    const CastMapAttrs *attrs = call->attrs;
    const Value *keys = onnxd_map_keys(call->in[0]), *values = onnxd_map_values(call->in[0]);
    const bool is_sparse = string_is(attrs->map_form, "SPARSE");
    KeyPosition *entries;
    char(*texts)[NUMBER_TEXT_SIZE];
    TRY(OP_SCRATCH(call, entries, keys->count));
    TRY(OP_SCRATCH(call, texts, keys->count));
    for (size_t i = 0; i < keys->count; i++)
        entries[i] = (KeyPosition){keys->i64[i], i};
    qsort(entries, keys->count, sizeof *entries, compare_entries);
    TRY(op_output(call, 0, SHAPE(1, is_sparse ? attrs->max_map : (int64_t)keys->count)));
    Value *y = call->out[0];
    memset(y->data, 0, tensor_bytes(y));
    for (size_t i = 0; y->dtype == ONNXD_STRING && i < y->count; i++)
        y->strings[i] = string_of("0.f"); /* ONNX Runtime's padding */
    for (size_t i = 0; i < keys->count; i++) {
        const int64_t key = entries[i].key;
        if (is_sparse && (key < 0 || key >= attrs->max_map))
            return invalid_input("key %lld is outside [0, %lld)", (long long)key, (long long)attrs->max_map);
        TRY(cast_entry(values, entries[i].position, y, is_sparse ? (size_t)key : i, texts[i]));
    }
    return OK;
}

/* The result is a sequence with a map for each row. */
static const char *follow_zip_map(const Following *following) {
    const Edge *scores = following->node->inputs[0];
    const bool by_row = edge_rank(scores) == 2 && size_equal(edge_size(scores, 0), BATCH_SIZE);
    return by_row ? require_rows(following, 0, 0) : MIXES;
}

static const OpImpl rows[] = {
    {OP_ZipMap, .flags = OP_TRANSIENT_ATTRS, .types = zip_map_types, .prepare = zip_map_prepare,
     .run = zip_map_run, .rules = RULES(.rows = follow_zip_map)},
    {OP_DictVectorizer, .flags = OP_TRANSIENT_ATTRS, .types = dict_vectorizer_types,
     .prepare = dict_vectorizer_prepare, .run = dict_vectorizer_run},
    {OP_CastMap, .types = cast_map_types, .run = cast_map_run},
};
OP_FAMILY(ml_maps, rows);
