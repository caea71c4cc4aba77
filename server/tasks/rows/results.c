/* A run's outputs as the columns of a table. */
#include "server/base/words.h"
#include "server/tasks/rows/answers.h"
#include "server/tasks/tensors/tensors.h"

static bool same_keys(const onnxd_value *a, const onnxd_value *b) {
    size_t count = onnxd_tensor_count(a);
    if (a == b || count != onnxd_tensor_count(b) || !count)
        return count == onnxd_tensor_count(b);
    if (onnxd_tensor_dtype(a) != ONNXD_STRING)
        return memcmp(onnxd_tensor_data(a), onnxd_tensor_data(b),
                      count * dtype_size(onnxd_tensor_dtype(a))) == 0;
    for (size_t i = 0; i < count; i++)
        if (!string_equal(((const String *)onnxd_tensor_data(a))[i],
                          ((const String *)onnxd_tensor_data(b))[i]))
            return false;
    return true;
}

static bool describe_maps(ResultPart *part, size_t rows) {
    if (onnxd_sequence_length(part->value) != rows ||
        onnxd_value_kind(onnxd_sequence_item(part->value, 0)) != ONNXD_MAP)
        return false;
    part->labels = onnxd_map_keys(onnxd_sequence_item(part->value, 0));
    part->width = onnxd_tensor_count(part->labels);
    for (size_t row = 1; row < rows; row++)
        if (!same_keys(part->labels, onnxd_map_keys(onnxd_sequence_item(part->value, row))))
            return false;
    return true;
}

/* False unless the value has the same columns for each row. */
static bool describe(ResultPart *part, size_t rows) {
    const onnxd_value *value = part->value;
    if (onnxd_value_kind(value) == ONNXD_SEQUENCE)
        return describe_maps(part, rows);
    if (onnxd_value_kind(value) != ONNXD_TENSOR || !onnxd_tensor_rank(value) ||
        onnxd_tensor_dims(value)[0] != (int64_t)rows)
        return false;
    part->width = onnxd_tensor_count(value) / rows;
    return onnxd_tensor_dtype(value) != ONNXD_COMPLEX64 && onnxd_tensor_dtype(value) != ONNXD_COMPLEX128;
}

/* skl2onnx's output_class_labels lists the classes once, in place of a map for each row. */
static const onnxd_value *listed_classes(const Job *job) {
    const onnxd_signature *signature = job->signature;
    size_t index = port_find(signature->outputs, signature->output_count, string_of("class_labels"));
    if (index == signature->output_count || signature->outputs[index].rank != 1 ||
        port_find(signature->outputs, signature->output_count, string_of("probabilities")) ==
            signature->output_count)
        return NULL;
    const onnxd_value *value = tensors_of(job)->outputs.items[index];
    return value && onnxd_value_kind(value) == ONNXD_TENSOR ? value : NULL;
}

Status rows_results(Job *job, size_t rows, Results *results) {
    *results = (Results){job, .rows = rows};
    if (!rows)
        return OK;
    if (job->task != &tensors_task)
        return answers_results(job, results);
    const Values *outputs = &tensors_of(job)->outputs;
    const OutputClasses *own = &job->target.instance->classes;
    const onnxd_value *classes = listed_classes(job);
    TRY(ARENA_NEW(&job->arena, results->parts, outputs->count));
    for (size_t i = 0; i < outputs->count; i++) {
        ResultPart part = {job->signature->outputs[i].name, outputs->items[i]};
        if (!part.value || part.value == classes || onnxd_value_kind(part.value) == ONNXD_NONE)
            continue;
        if (!describe(&part, rows))
            return invalid_model("output '%s' does not have the same columns for each of the table's rows",
                                 part.name);
        const onnxd_value *labels = classes && strcmp(part.name, "probabilities") == 0 ? classes
                                    : i == own->output                                 ? own->labels
                                                                                       : NULL;
        if (!part.labels && labels && onnxd_tensor_count(labels) == part.width)
            part.labels = labels;
        results->parts[results->count++] = part;
        results->width += part.width;
    }
    return OK;
}

static Status name_column(const ResultPart *part, size_t index, Arena *arena, const char **name) {
    onnxd_dtype dtype = part->labels ? onnxd_tensor_dtype(part->labels) : ONNXD_INT64;
    int64_t number = (int64_t)index;
    if (!part->labels && part->width == 1)
        return arena_text(arena, string_of(part->name), name);
    if (dtype == ONNXD_STRING)
        return arena_format(arena, name, "%s_%.*s", part->name,
                            STRING_ARGS(((const String *)onnxd_tensor_data(part->labels))[index]));
    if (part->labels)
        onnxd_convert(dtype, (const char *)onnxd_tensor_data(part->labels) + index * dtype_size(dtype),
                      ONNXD_INT64, &number, 1);
    return arena_format(arena, name, "%s_%s", part->name, digits_of(number).text);
}

Status results_names(const Results *results, Arena *arena, String **names) {
    TRY(ARENA_NEW(arena, *names, results->width + 1));
    String *next = *names;
    for (const ResultPart *part = results->parts; part < results->parts + results->count; part++) {
        for (size_t i = 0; i < part->width; i++) {
            const char *name;
            TRY(name_column(part, i, arena, &name));
            *next++ = string_of(name);
        }
    }
    return OK;
}

const void *result_row(const ResultPart *part, size_t row, onnxd_dtype *dtype) {
    bool has_maps = onnxd_value_kind(part->value) == ONNXD_SEQUENCE;
    const onnxd_value *tensor =
        has_maps ? onnxd_map_values(onnxd_sequence_item(part->value, row)) : part->value;
    *dtype = onnxd_tensor_dtype(tensor);
    return !part->width ? NULL
                        : (const char *)onnxd_tensor_data(tensor) +
                              (has_maps ? 0 : row * part->width * dtype_size(*dtype));
}
