/* How texts may share a run without changing each other's answers: end to end where the engine can do that;
 * padded where rows are proved apart and a trial shows that the mask hides the padding; else by equal length,
 * or not at all. */
#include "engine/compile/packed_rows.h"
#include "server/tasks/pipelines/texts.h"

#include <math.h>

enum { TRIAL_SECONDS = 30 };
#define PADDING_TOLERANCE 1e-4f

static void release_model(void *model) {
    onnxd_model_release(model);
}

/* An input with a default that we would fill, as token types can be, is not among the variant's. */
static bool has_defaults(const onnxd_signature *signature) {
    for (size_t i = 0; i < signature->input_count; i++)
        if (signature->inputs[i].has_default)
            return true;
    return false;
}

static Status use_packed_rows(Pipeline *pipeline) {
    onnxd_model *variant = NULL;
    TRY(packed_rows_new(pipeline->model, (PackedRowsOptions){pipeline->text->mask, pipeline->wanted},
                        &variant));
    TRY(arena_defer(&pipeline->arena, release_model, variant));
    const onnxd_port *output = onnxd_model_signature(variant)->outputs;
    if ((strcmp(output->dim_names[0], PACKED_ROWS_TOKENS) == 0) != pipeline->outputs[0].is_per_token)
        return unsupported("its output has other rows than the task reads");
    pipeline->model = variant;
    pipeline->outputs[0].port = 0;
    pipeline->wanted = NULL;
    pipeline->sharing = SHARING_PACKED;
    return OK;
}

/* Runs the items, and leaves the last one's share in `share` until the reader is closed. */
static Status run_trial(const Pipeline *pipeline, const PipelineItem *const *items, size_t count,
                        OutputReader *reader, ItemOutput *share) {
    onnxd_budget *budget = pipeline->arena.budget;
    onnxd_run_options options = {.budget = budget, .deadline = onnxd_now() + TRIAL_SECONDS * NS_PER_SECOND};
    onnxd_run *run = NULL;
    TRY(pipeline_run_new(pipeline, items, count, options, &run));
    Status error = onnxd_run_wait(run) ?: output_reader_open(reader, pipeline, run, count, budget);
    for (size_t i = 0; i < count && !error; i++)
        error = output_reader_next(reader, items[i], share);
    onnxd_run_free(run);
    return error;
}

static bool agree(const ItemOutput *a, const ItemOutput *b) {
    float largest = 0, difference = 0;
    if (a->rows != b->rows || a->width != b->width)
        return false;
    for (size_t i = 0; i < a->rows * a->width; i++) {
        largest = fmaxf(largest, fabsf(a->data[i]));
        difference = fmaxf(difference, fabsf(a->data[i] - b->data[i]));
    }
    return difference <= PADDING_TOLERANCE * largest;
}

static Status try_padding(const Pipeline *pipeline, bool *is_hidden) {
    const PipelineInput texts[] = {{string_of("The quick brown fox jumps over the lazy dog.")},
                                   {string_of("A short one")}};
    PipelineItem items[COUNT_OF(texts)] = {0};
    const PipelineItem *const both[] = {&items[0], &items[1]};
    EncodeOptions options = {.max_tokens = pipeline->facts.most_tokens};
    OutputReader readers[2] = {0};
    ItemOutput padded[MOST_PIPELINE_OUTPUTS] = {0}, alone[MOST_PIPELINE_OUTPUTS] = {0};
    Status error = OK;
    for (size_t i = 0; i < COUNT_OF(texts) && !error; i++) {
        error = text_encode(pipeline->text, (String){0}, &texts[i], &options, &items[i].tokens);
        items[i].units = items[i].tokens.count;
    }
    if (!error && items[1].units && items[1].units < items[0].units) {
        error = run_trial(pipeline, both, 2, &readers[0], padded)
                    ?: run_trial(pipeline, both + 1, 1, &readers[1], alone);
        *is_hidden = !error && agree(padded, alone);
    }
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        output_reader_close(&readers[i]);
        encoding_free(&items[i].tokens);
    }
    return error;
}

/* A way that fails is only a way less, unless memory was short. */
static Status unless_passing(Status error) {
    if (error && onnxd_error_code(error) == ONNXD_NO_MEMORY)
        return error;
    onnxd_error_free(error);
    return OK;
}

Status text_sharing_choose(Pipeline *pipeline) {
    const TextSetup *text = pipeline->text;
    if (!text->fixed_length && !has_defaults(onnxd_model_signature(pipeline->model)))
        TRY(unless_passing(use_packed_rows(pipeline)));
    if (pipeline->sharing == SHARING_PACKED || !model_keeps_rows_apart(pipeline->model))
        return OK;
    bool is_hidden = false;
    pipeline->sharing = SHARING_ALIKE;
    if (text->mask && !text->fixed_length)
        TRY(unless_passing(try_padding(pipeline, &is_hidden)));
    pipeline->sharing = is_hidden ? SHARING_PADDED : SHARING_ALIKE;
    return OK;
}
