#include "server/tasks/pipelines/sentence_modules.h"
#include "engine/runtime/memory.h"

#include <math.h>

static const struct {
    const char *shown, *in_file, *old_key, *in_setting;
} pooling_names[POOLING_COUNT] = {
    {"cls", "cls", "pooling_mode_cls_token", "cls"},
    {"max", "max", "pooling_mode_max_tokens", "max"},
    {"mean", "mean", "pooling_mode_mean_tokens", "mean"},
    {"mean_sqrt_len", "mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens", ""},
    {"weighted_mean", "weightedmean", "pooling_mode_weightedmean_tokens", ""},
    {"last_token", "lasttoken", "pooling_mode_lasttoken", "last-token"},
};

const char *pooling_name(PoolingMode mode) {
    return pooling_names[mode].shown;
}

PoolingMode pooling_named(const char *name) {
    for (PoolingMode mode = 0; *name && mode < POOLING_COUNT; mode++)
        if (strcmp(name, pooling_names[mode].in_file) == 0 ||
            strcmp(name, pooling_names[mode].in_setting) == 0)
            return mode;
    return POOLING_COUNT;
}

/* Python's classes move between packages, so only the last part of a name counts. */
static const char *class_name(const Json *name) {
    const char *text = json_text_or(name, ""), *dot = strrchr(text, '.');
    return dot ? dot + 1 : text;
}

static bool module_is(const Json *module, const char *type) {
    return strcmp(class_name(json_get(module, "type")), type) == 0;
}

static Status module_file(const Json *module, const char *name, Path *path) {
    const char *folder = json_text_or(json_get(module, "path"), "");
    if (*folder == '/' || strstr(folder, ".."))
        return invalid_model("modules.json: a module lies outside the model's folder");
    *path = path_format("%s%s%s", folder, *folder ? "/" : "", name);
    return OK;
}

static Status read_pooling(ModelFolder *folder, const char *name, SentenceModules *modules) {
    const Json *config;
    TRY(onnxd_error_wrap(folder_json(folder, name, &config), "pooling"));
    const Json *stated = json_get(config, "pooling_mode");
    const Json *names = json_is(stated, JSON_ARRAY) ? stated->items : stated;
    size_t count = json_is(stated, JSON_ARRAY) ? stated->count : stated != NULL;
    for (size_t i = 0; i < count; i++) {
        PoolingMode mode = pooling_named(json_text_or(&names[i], ""));
        if (mode == POOLING_COUNT || i == POOLING_COUNT)
            return unsupported("%s: \"pooling_mode\" '%.40s' is unknown", name, json_text_or(&names[i], ""));
        modules->modes[modules->mode_count++] = mode;
    }
    for (PoolingMode mode = 0; !stated && mode < POOLING_COUNT; mode++)
        if (json_bool_or(json_get(config, pooling_names[mode].old_key), false))
            modules->modes[modules->mode_count++] = mode;
    modules->pools_prompt = json_bool_or(json_get(config, "include_prompt"), true);
    return OK;
}

Status sentence_modules_read(ModelFolder *folder, SentenceModules *modules) {
    const Json *list, *config;
    Path pooling = path_format("1_Pooling/config.json");
    TRY(folder_json(folder, "modules.json", &list));
    if (list && list->kind != JSON_ARRAY)
        return invalid_model("modules.json is no list");
    modules->is_listed = list;
    for (size_t i = 0; i < json_count(list); i++) {
        if (module_is(&list->items[i], "Pooling"))
            TRY(module_file(&list->items[i], "config.json", &pooling));
        modules->normalizes = module_is(&list->items[i], "Normalize");
    }
    TRY(folder_json(folder, "config_sentence_transformers.json", &config));
    modules->most_dimensions = MAX(json_integer_or(json_get(config, "truncate_dim"), 0), 0);
    return read_pooling(folder, pooling.text, modules);
}

/* ---- Dense layers ---- */

/* A safetensors file: the size of a JSON index as 8 bytes, the index, and the data. */
typedef struct {
    const Json *index;
    String data;
} TensorFile;

static Status read_tensor_file(ModelFolder *folder, const char *name, TensorFile *file) {
    String bytes;
    uint64_t size = UINT64_MAX;
    TRY(folder_bytes(folder, name, &bytes));
    if (!bytes.data)
        return invalid_model("%s is missing; a Dense layer is read only from safetensors", name);
    if (bytes.size >= sizeof size)
        memcpy(&size, bytes.data, sizeof size);
    if (bytes.size < sizeof size || size > bytes.size - sizeof size)
        return invalid_model("%s is damaged", name);
    file->data = (String){bytes.data + sizeof size + size, bytes.size - sizeof size - size};
    return onnxd_error_wrap(
        json_parse((String){bytes.data + sizeof size, size}, &folder->arena, &file->index), "%s", name);
}

static int64_t integer_at(const Json *list, size_t index) {
    return index < json_count(list) ? json_integer_or(&list->items[index], -1) : -1;
}

static Status read_floats(const TensorFile *file, const char *name, size_t count, Arena *arena,
                          float **floats) {
    const Json *entry = json_get(file->index, name), *offsets = json_get(entry, "data_offsets");
    const char *type = json_text_or(json_get(entry, "dtype"), "");
    onnxd_dtype dtype = strcmp(type, "F16") == 0    ? ONNXD_FLOAT16
                        : strcmp(type, "BF16") == 0 ? ONNXD_BFLOAT16
                                                    : ONNXD_FLOAT;
    uint64_t start = integer_at(offsets, 0), end = integer_at(offsets, 1);
    size_t size = count * (dtype == ONNXD_FLOAT ? sizeof(float) : sizeof(uint16_t));
    if ((dtype == ONNXD_FLOAT && strcmp(type, "F32") != 0) || end > file->data.size || start > end ||
        end - start != size)
        return invalid_model("a Dense layer's '%s' is not the %zu floats that its config.json implies", name,
                             count);
    void *aligned;
    TRY(ARENA_NEW(arena, *floats, count));
    TRY(onnxd_alloc(arena->budget, size, &aligned));
    onnxd_convert(dtype, memcpy(aligned, file->data.data + start, size), ONNXD_FLOAT, *floats, count);
    onnxd_free(aligned);
    return OK;
}

static float unchanged(float x) {
    return x;
}

static float rectified(float x) {
    return fmaxf(x, 0);
}

static float logistic(float x) {
    return 1 / (1 + expf(-x));
}

static float gaussian_gated(float x) {
    return x * (1 + erff(x * (float)M_SQRT1_2)) / 2;
}

static Status read_dense_config(const Json *config, const char *name, SentenceLayer *layer) {
    enum { WIDEST = 1 << 20 };
    static const struct {
        const char *name;
        float (*function)(float);
    } activations[] = {{"", tanhf},         {"Tanh", tanhf},       {"Identity", unchanged},
                       {"ReLU", rectified}, {"Sigmoid", logistic}, {"GELU", gaussian_gated}};
    const char *activation = class_name(json_get(config, "activation_function"));
    layer->inputs = json_integer_or(json_get(config, "in_features"), 0);
    layer->outputs = json_integer_or(json_get(config, "out_features"), 0);
    if (!layer->inputs || !layer->outputs || layer->inputs > WIDEST || layer->outputs > WIDEST)
        return invalid_model("%s must be there, with \"in_features\" and \"out_features\" from 1 to %d", name,
                             WIDEST);
    if (json_bool_or(json_get(config, "use_residual"), false))
        return unsupported("%s: \"use_residual\" is not supported", name);
    for (size_t i = 0; i < COUNT_OF(activations); i++)
        if (strcmp(activation, activations[i].name) == 0)
            layer->activation = activations[i].function;
    return layer->activation ? OK
                             : unsupported("%s: the activation %.40s is not supported", name, activation);
}

static Status read_dense(ModelFolder *folder, const Json *module, Arena *arena, SentenceLayer *layer) {
    Path name;
    const Json *config;
    TensorFile file = {0};
    float *rows, *columns, *bias = NULL;
    TRY(module_file(module, "config.json", &name));
    TRY(folder_json(folder, name.text, &config));
    TRY(read_dense_config(config, name.text, layer));
    TRY(module_file(module, "model.safetensors", &name));
    TRY(read_tensor_file(folder, name.text, &file));
    TRY(read_floats(&file, "linear.weight", layer->inputs * layer->outputs, &folder->arena, &rows));
    if (json_bool_or(json_get(config, "bias"), true))
        TRY(read_floats(&file, "linear.bias", layer->outputs, arena, &bias));
    TRY(ARENA_NEW(arena, columns, layer->inputs * layer->outputs));
    for (size_t i = 0; i < layer->inputs * layer->outputs; i++)
        columns[i % layer->inputs * layer->outputs + i / layer->inputs] = rows[i];
    layer->weights = columns;
    layer->bias = bias;
    return OK;
}

Status sentence_layers_read(ModelFolder *folder, Arena *arena, SentenceModules *modules) {
    const Json *list;
    bool is_pooled = false;
    TRY(folder_json(folder, "modules.json", &list));
    TRY(ARENA_NEW(arena, modules->layers, json_count(list)));
    for (size_t i = 0; i + modules->normalizes < json_count(list); i++) {
        const Json *module = &list->items[i];
        if (is_pooled && module_is(module, "Dense"))
            TRY(read_dense(folder, module, arena, &modules->layers[modules->layer_count++]));
        else if (is_pooled && module_is(module, "Normalize"))
            modules->layer_count++;
        else if (!is_pooled && module_is(module, "Pooling"))
            is_pooled = true;
        else if (!module_is(module, i ? "Dropout" : "Transformer"))
            return unsupported("modules.json: module %zu, %.40s, is not supported there", i,
                               class_name(json_get(module, "type")));
    }
    return OK;
}
