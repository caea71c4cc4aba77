/* From items to a run, and from its outputs back to each item's share. */
#include "server/tasks/pipelines/pipeline.h"

#include <math.h>

Status pipeline_run_new(const Pipeline *pipeline, const PipelineItem *const *items, size_t count,
                        onnxd_run_options options, onnxd_run **run) {
    Values inputs = {0};
    TRY(values_new(onnxd_model_signature(pipeline->model)->input_count, &inputs));
    options.inputs = inputs.items;
    options.wanted = pipeline->wanted;
    Status error = pipeline->medium->make_inputs(pipeline, items, count, options.budget, &inputs)
                       ?: onnxd_run_new(pipeline->model, &options, run);
    values_free(&inputs);
    return error;
}

static Status as_floats(onnxd_value *tensor, onnxd_budget *budget, onnxd_value **floats) {
    if (onnxd_tensor_dtype(tensor) == ONNXD_FLOAT) {
        *floats = onnxd_value_retain(tensor);
        return OK;
    }
    TRY(onnxd_tensor_new(budget, ONNXD_FLOAT, onnxd_tensor_rank(tensor), onnxd_tensor_dims(tensor), floats));
    convert_into(*floats, 0, onnxd_tensor_dtype(tensor), onnxd_tensor_data(tensor),
                 onnxd_tensor_count(tensor));
    return OK;
}

Status output_reader_open(OutputReader *reader, const Pipeline *pipeline, const onnxd_run *run, size_t count,
                          onnxd_budget *budget) {
    *reader = (OutputReader){pipeline, .count = count};
    for (size_t i = 0; i < pipeline->output_count; i++) {
        onnxd_value *output = onnxd_run_output(run, pipeline->outputs[i].port);
        if (onnxd_value_kind(output) != ONNXD_TENSOR)
            return invalid_model("an output of the model is no tensor");
        TRY(as_floats(output, budget, &reader->floats[i]));
    }
    return OK;
}

/* False if the tensor has no such share. */
static bool find_share(const OutputReader *reader, size_t output, size_t tokens, ItemOutput *share) {
    const onnxd_value *tensor = reader->floats[output];
    const int64_t *dims = onnxd_tensor_dims(tensor);
    const float *data = onnxd_tensor_data(tensor);
    int rank = onnxd_tensor_rank(tensor);
    if (rank < 2 || !dims[rank - 1])
        return false;
    size_t width = dims[rank - 1], rows = onnxd_tensor_count(tensor) / width;
    bool is_per_token = reader->pipeline->outputs[output].is_per_token;
    if (is_per_token && reader->pipeline->sharing == SHARING_PACKED) {
        *share = (ItemOutput){data + reader->tokens_passed * width, tokens, width};
        return rank == 2 && reader->tokens_passed + tokens <= rows;
    }
    rows /= reader->count;
    *share = (ItemOutput){data + reader->next * rows * width, is_per_token ? tokens : rows, width};
    return (size_t)dims[0] == reader->count && (!is_per_token || (rank == 3 && tokens <= rows));
}

static bool has_nan(const ItemOutput *share) {
    int found = 0;
    for (size_t i = 0; i < share->rows * share->width; i++)
        found |= isnan(share->data[i]);
    return found;
}

Status output_reader_next(OutputReader *reader, const PipelineItem *item, ItemOutput *outputs) {
    const Pipeline *pipeline = reader->pipeline;
    for (size_t i = 0; i < pipeline->output_count; i++) {
        const char *name = onnxd_model_signature(pipeline->model)->outputs[pipeline->outputs[i].port].name;
        const onnxd_value *tensor = reader->floats[i];
        if (!find_share(reader, i, item->tokens.count, &outputs[i]))
            return invalid_model("output '%s' is %s, which has no row for each %s", name,
                                 shape_text(onnxd_tensor_rank(tensor), onnxd_tensor_dims(tensor)).text,
                                 pipeline->outputs[i].is_per_token ? "token" : pipeline->medium->noun);
        if (has_nan(&outputs[i]))
            return invalid_model("the model gave NaN in output '%s'", name);
    }
    reader->next++;
    reader->tokens_passed += item->tokens.count;
    return OK;
}

void output_reader_close(OutputReader *reader) {
    for (size_t i = 0; i < MOST_PIPELINE_OUTPUTS; i++)
        onnxd_value_release(reader->floats[i]);
}
