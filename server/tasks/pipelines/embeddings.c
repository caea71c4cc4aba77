/* One vector for each text. How tokens are pooled is never guessed, since the wrong way gives vectors that
 * look right: it comes from the setting, or else the graph, or else the folder. */
#include "server/tasks/pipelines/sentence_modules.h"
#include "server/tasks/pipelines/texts.h"

#include <math.h>

#define UNIT_LENGTH_TOLERANCE 1e-3

static const char *const token_outputs[] = {"token_embeddings", "last_hidden_state", NULL};
static const char *const logit_outputs[] = {"logits", NULL};
static const char *const pooled_outputs[] = {"sentence_embedding", NULL};

static bool has_output(const onnxd_model *model, const char *const *names) {
    const onnxd_signature *signature = onnxd_model_signature(model);
    for (; *names; names++)
        if (port_find(signature->outputs, signature->output_count, string_of(*names)) <
            signature->output_count)
            return true;
    return false;
}

static Status recognize(ModelFolder *folder, bool *is_mine) {
    const onnxd_model *model = folder->opening->model;
    Path tokenizer, modules;
    bool is_bare;
    if (has_output(model, logit_outputs))
        return OK;
    TRY(folder_find(folder, "tokenizer.json", &tokenizer));
    TRY(folder_find(folder, "modules.json", &modules));
    TRY(folder_class_ends_with(folder, "Model", &is_bare));
    *is_mine = *modules.text || is_bare ||
               (*tokenizer.text && (has_output(model, token_outputs) || has_output(model, pooled_outputs) ||
                                    MODEL_SETTING(folder->opening->options, pooling)));
    return OK;
}

static Status open_embeddings(Pipeline *pipeline, ModelFolder *folder) {
    SentenceModules *modules;
    const char *stated = MODEL_SETTING(folder->opening->options, pooling);
    TRY(ARENA_NEW(&pipeline->arena, modules, 1));
    TRY(sentence_modules_read(folder, modules));
    pipeline->head_state = modules;
    if (stated) {
        modules->modes[0] = pooling_named(stated);
        modules->mode_count = 1;
    }
    pipeline->facts.pooling = modules->mode_count ? pooling_name(modules->modes[0]) : "model";
    pipeline->defaults.normalizes = modules->normalizes;
    /* A graph that pools does not know where the prompt ends. */
    bool pools_here = (stated || !modules->pools_prompt) && modules->mode_count &&
                      has_output(pipeline->model, token_outputs);
    if (!pools_here && pipeline_take_output(pipeline, pooled_outputs, 0, false))
        return OK;
    bool gives_only_logits =
        has_output(pipeline->model, logit_outputs) && !has_output(pipeline->model, token_outputs);
    if (gives_only_logits)
        return invalid_model("the model gives logits; export it for feature extraction");
    if (!pipeline_take_output(pipeline, token_outputs, 3, true))
        return invalid_model(
            "the model has neither an output 'sentence_embedding' nor one of [batch, tokens, width]");
    if (!modules->mode_count)
        return invalid_model(
            "its folder does not say how to pool the tokens; see its model card, and set --pooling "
            "(or \"pooling\" in onnxd.json) to mean, cls, max or last-token");
    pipeline->defaults.normalizes |= !modules->is_listed;
    return sentence_layers_read(folder, &pipeline->arena, modules);
}

/* Those of the prompt alone, but for a closing special token. */
static Status count_prompt_tokens(Job *job) {
    PipelineWork *work = pipeline_work(job);
    const TextSetup *text = pipeline_of(job)->text;
    Encoding tokens;
    TRY(text_encode(text, (String){0}, &(PipelineInput){work->prompt}, &(EncodeOptions){job->budget},
                    &tokens));
    work->unpooled_tokens =
        tokens.count - (tokens.count && tokenizer_is_special(text->tokenizer, tokens.ids[tokens.count - 1]));
    encoding_free(&tokens);
    return OK;
}

static Status begin(Job *job) {
    const SentenceModules *modules = pipeline_of(job)->head_state;
    TRY(text_prompt_choose(job));
    return pipeline_work(job)->prompt.size && !modules->pools_prompt ? count_prompt_tokens(job) : OK;
}

static void pool_tokens(PoolingMode mode, const ItemOutput *tokens, size_t first, float *restrict vector) {
    size_t width = tokens->width, end = tokens->rows;
    if (mode == POOLING_CLS || mode == POOLING_LAST || mode == POOLING_MAX) {
        memcpy(vector, tokens->data + (mode == POOLING_LAST ? end - 1 : first) * width,
               width * sizeof *vector);
        for (size_t row = first + 1; mode == POOLING_MAX && row < end; row++)
            for (size_t i = 0; i < width; i++)
                vector[i] = MAX(vector[i], tokens->data[row * width + i]);
        return;
    }
    float total = 0;
    for (size_t row = first; row < end; row++) {
        float weight = mode == POOLING_WEIGHTED_MEAN ? (float)(row + 1) : 1;
        for (size_t i = 0; i < width; i++)
            vector[i] += weight * tokens->data[row * width + i];
        total += weight;
    }
    total = mode == POOLING_ROOT_MEAN ? sqrtf(total) : total;
    for (size_t i = 0; i < width; i++)
        vector[i] /= total;
}

typedef struct {
    float *data;
    size_t size;
} TextVector;

static double length_of(TextVector vector) {
    double squares = 0;
    for (size_t i = 0; i < vector.size; i++)
        squares += (double)vector.data[i] * vector.data[i];
    return sqrt(squares);
}

static void normalize(TextVector vector) {
    double factor = 1 / fmax(length_of(vector), 1e-12);
    for (size_t i = 0; i < vector.size; i++)
        vector.data[i] = (float)(vector.data[i] * factor);
}

static Status apply_layer(const SentenceLayer *layer, Arena *scratch, TextVector *vector) {
    float *restrict result;
    if (!layer->weights) {
        normalize(*vector);
        return OK;
    }
    if (layer->inputs != vector->size)
        return invalid_model("a Dense layer takes %zu numbers, but gets %zu", layer->inputs, vector->size);
    TRY(ARENA_NEW(scratch, result, layer->outputs));
    for (size_t row = 0; row < layer->inputs; row++)
        for (size_t i = 0; i < layer->outputs; i++)
            result[i] += vector->data[row] * layer->weights[row * layer->outputs + i];
    for (size_t i = 0; i < layer->outputs; i++)
        result[i] = layer->activation(result[i] + (layer->bias ? layer->bias[i] : 0));
    *vector = (TextVector){result, layer->outputs};
    return OK;
}

static Status make_vector(const Job *job, const ItemOutput *output, Arena *scratch, TextVector *vector) {
    const SentenceModules *modules = pipeline_of(job)->head_state;
    if (!pipeline_of(job)->outputs[0].is_per_token) {
        vector->size = output->rows * output->width;
        return ARENA_COPY(scratch, vector->data, output->data, vector->size);
    }
    vector->size = modules->mode_count * output->width;
    TRY(ARENA_NEW(scratch, vector->data, vector->size));
    for (size_t i = 0; i < modules->mode_count; i++)
        pool_tokens(modules->modes[i], output, smaller(pipeline_work(job)->unpooled_tokens, output->rows - 1),
                    vector->data + i * output->width);
    for (size_t i = 0; i < modules->layer_count; i++)
        TRY(apply_layer(&modules->layers[i], scratch, vector));
    return OK;
}

/* A graph that normalizes shows it only by its vectors, whose shortened forms are to have length 1 too. */
static Status keep_vector(Job *job, TextVector vector, PipelineAnswer *answer) {
    const PipelineOptions *options = &pipeline_work(job)->options;
    const SentenceModules *modules = pipeline_of(job)->head_state;
    size_t wanted = (size_t)options->dimensions ?: smaller(modules->most_dimensions, vector.size);
    double length = length_of(vector);
    bool is_normalized =
        !pipeline_of(job)->outputs[0].is_per_token && fabs(length - 1) < UNIT_LENGTH_TOLERANCE;
    if (!isfinite(length))
        return invalid_model("the model gave an infinite number");
    if (wanted > vector.size)
        return invalid_input("\"dimensions\" is %zu, but the model's vectors have %zu", wanted, vector.size);
    vector.size = wanted ?: vector.size;
    if (options->normalizes || (wanted && is_normalized))
        normalize(vector);
    answer->count = vector.size;
    return ARENA_COPY(&job->arena, answer->vector, vector.data, vector.size);
}

static Status answer_vector(Job *job, const PipelineItem *item, const ItemOutput *output,
                            PipelineAnswer *answer) {
    Arena scratch = {job->budget};
    TextVector vector = {0};
    (void)item;
    Status error = make_vector(job, output, &scratch, &vector) ?: keep_vector(job, vector, answer);
    arena_free(&scratch);
    return error;
}

const PipelineHead embeddings_head = {&text_medium, recognize, open_embeddings, begin, answer_vector};
