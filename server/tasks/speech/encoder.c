#include "server/tasks/speech/encoder.h"
#include "engine/exec/engine.h"
#include "engine/generate/ports.h"
#include "engine/ir/definition.h"
#include "engine/ir/format/read.h"
#include "engine/media/mel.h"
#include "engine/runtime/memory.h"
#include "server/base/values.h"

#define STATES "encoder_hidden_states"

/* ---- The files ---- */

/* What follows Optimum's name for the decoder, as "_quantized" does. */
static String variant_of(const char *path) {
    static const char *const names[] = {"decoder_model_merged", "decoder_with_past_model", "decoder_model"};
    String stem = path_stem(path);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strncmp(stem.data, names[i], strlen(names[i])) == 0)
            return (String){stem.data + strlen(names[i]), stem.size - strlen(names[i])};
    return string_of("");
}

/* The file of the decoder's own variant, or else the plain one. */
static Status find_sibling(const TaskOpening *opening, const char *name, Path *path) {
    const Path folder = path_folder(opening->source->path);
    const String variants[] = {variant_of(opening->source->path), string_of("")};
    for (size_t i = !variants[0].size; i < COUNT_OF(variants); i++) {
        *path = path_format("%s/%s%.*s.onnx", folder.text, name, (int)variants[i].size, variants[i].data);
        TRY(watch_list_add(opening->files, path->text));
        if (is_file(path->text))
            return OK;
    }
    return invalid_model("its folder has no %s.onnx", name);
}

static Status find_encoder(const TaskOpening *opening, Path *path) {
    const Json *genai;
    TRY(folder_json(opening->folder, "genai_config.json", &genai));
    const char *name =
        json_text_or(json_get(json_get(json_get(genai, "model"), "encoder"), "filename"), NULL);
    if (!name)
        return find_sibling(opening, "encoder_model", path);
    if (strchr(name, '/'))
        return invalid_model("genai_config.json names an encoder outside its folder");
    *path = path_format("%s/%s", path_folder(opening->source->path).text, name);
    return watch_list_add(opening->files, path->text);
}

/* So that the weights which only the logits need are not held twice. */
static void keep_only_encoder_keys(GraphDef *graph) {
    size_t kept = 0;
    for (size_t i = 0; i < graph->output_count; i++)
        if (strstr(graph->outputs[i].name, ".encoder."))
            graph->outputs[kept++] = graph->outputs[i];
    graph->output_count = kept;
}

static Status watch_weights(void *files, const char *path) {
    return watch_list_add(files, path);
}

static Status compile_file(const TaskOpening *opening, const char *path, bool only_keys,
                           onnxd_model **model) {
    onnxd_graph *graph;
    TRY(graph_read_observed(path, (FileObserver){watch_weights, opening->files}, &graph));
    if (only_keys)
        keep_only_encoder_keys(graph->main);
    return onnxd_model_compile(opening->options->engine, graph, model);
}

static void release_model(void *model) {
    onnxd_model_release(model);
}

/* It takes the decoder's lane, since together they get one model's share of the CPUs. */
static Status load_pass(const TaskOpening *opening, Path path, Arena *arena, AudioEncoder *encoder) {
    onnxd_budget *memory = opening->options->memory;
    const size_t estimate = source_size(&(ModelSource){path.text});
    onnxd_model *model = NULL;
    TRY(onnxd_budget_charge(memory, estimate));
    Status error = compile_file(opening, path.text, encoder->pass_count > 0, &model);
    onnxd_budget_refund(memory, estimate);
    TRY(onnxd_error_wrap(error, "%s", basename(path.text)));
    onnxd_lane_release(model->lane);
    model->lane = pool_retain_lane(opening->model->lane);
    encoder->bytes += onnxd_model_memory(model);
    encoder->passes[encoder->pass_count++].model = model;
    return arena_defer(arena, release_model, model);
}

/* ---- What feeds what ---- */

static size_t find_input(const onnxd_model *model, const char *name) {
    return port_find(model->signature.inputs, model->signature.input_count, string_of(name));
}

static Status new_blank(const onnxd_port *port, Arena *arena, Value **blank) {
    Shape shape;
    if (!port_is_tensor(port) || port->type.dtype == ONNXD_STRING)
        return unsupported("nothing is known to give as input '%s'", port->name);
    TRY(shape_from(port->dims, MAX(port->rank, 0), &shape));
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = shape.dims[axis] < 0 ? 1 : shape.dims[axis];
    TRY(tensor_new(arena->budget, port->type.dtype, &shape, blank));
    memset((*blank)->data, 0, tensor_bytes(*blank));
    return value_keep(arena, *blank);
}

static Status begin_pass(EncoderPass *pass, size_t input, size_t slot_count, Arena *arena) {
    const onnxd_signature *signature = &pass->model->signature;
    pass->input = input;
    TRY(ARENA_NEW(arena, pass->blanks, signature->input_count));
    TRY(ARENA_NEW(arena, pass->wanted, signature->output_count));
    TRY(ARENA_NEW(arena, pass->outputs, slot_count));
    for (size_t i = 0; i < slot_count; i++)
        pass->outputs[i] = SIZE_MAX;
    for (size_t i = 0; i < signature->input_count; i++)
        if (i != input && port_is_required(&signature->inputs[i]))
            TRY(new_blank(&signature->inputs[i], arena, &pass->blanks[i]));
    return OK;
}

/* Whether the pass has an output for the decoder's input of that name. */
static bool connect_slot(EncoderPass *pass, size_t slot, const char *name) {
    const onnxd_signature *signature = &pass->model->signature;
    size_t output = signature_find_present(signature, name);
    for (size_t i = 0; i < signature->output_count && output == SIZE_MAX && strcmp(name, STATES) == 0; i++)
        if (strstr(signature->outputs[i].name, "hidden_state"))
            output = i;
    if (output == SIZE_MAX)
        return false;
    pass->outputs[slot] = output;
    pass->wanted[output] = true;
    return true;
}

static Status open_first_pass(const TaskOpening *opening, Arena *arena, AudioEncoder *encoder) {
    Path path;
    TRY(find_encoder(opening, &path));
    TRY(load_pass(opening, path, arena, encoder));
    const onnxd_signature *signature = &encoder->passes->model->signature;
    const onnxd_port *port = signature->inputs;
    if (!signature->input_count || !port_is_tensor(port) || port->rank != 3 ||
        !dtype_table[port->type.dtype].is_float)
        return invalid_model("its encoder does not take a spectrogram");
    const Json *config;
    TRY(folder_json(opening->folder, "config.json", &config));
    const int64_t bins =
        port->dims[1] > 0 ? port->dims[1] : json_integer_or(json_get(config, "num_mel_bins"), 0);
    if (bins < 1 || bins > MEL_MOST_BINS)
        return invalid_model("neither its encoder nor config.json (num_mel_bins) asks for 1 to %d mel bins",
                             MEL_MOST_BINS);
    encoder->bins = bins;
    return begin_pass(encoder->passes, 0, encoder->slot_count, arena);
}

/* A merged decoder does it itself, since a blank chooses the branch for no past. */
static Status open_second_pass(const TaskOpening *opening, Arena *arena, AudioEncoder *encoder) {
    EncoderPass *pass = &encoder->passes[1];
    if (find_input(opening->model, "use_cache_branch") < opening->model->signature.input_count) {
        encoder->passes[encoder->pass_count++].model = opening->model;
    } else {
        Path path;
        TRY(find_sibling(opening, "decoder_model", &path));
        TRY(load_pass(opening, path, arena, encoder));
    }
    const size_t input = find_input(pass->model, STATES);
    if (input >= pass->model->signature.input_count ||
        !connect_slot(encoder->passes, encoder->slot_count - 1, STATES))
        return invalid_model("its encoder and decoder are not joined by " STATES);
    return begin_pass(pass, input, encoder->slot_count, arena);
}

Status audio_encoder_open(const TaskOpening *opening, Arena *arena, AudioEncoder *encoder) {
    const onnxd_signature *decoder = &opening->model->signature;
    *encoder = (AudioEncoder){.slot_count = decoder->input_count + 1};
    TRY(open_first_pass(opening, arena, encoder));
    for (size_t i = 0; i < decoder->input_count; i++) {
        const char *name = decoder->inputs[i].name;
        if (!decoder_holds_input(decoder, i) || connect_slot(&encoder->passes[0], i, name))
            continue;
        if (encoder->pass_count == 1)
            TRY(open_second_pass(opening, arena, encoder));
        if (!connect_slot(&encoder->passes[1], i, name))
            return unsupported("nothing is known to give as input '%s'", name);
    }
    return OK;
}

/* ---- Runs ---- */

void audio_encoder_empty(const AudioEncoder *encoder, Value **slots) {
    for (size_t i = 0; i < encoder->slot_count; i++) {
        value_release(slots[i]);
        slots[i] = NULL;
    }
}

Status audio_encoder_feed(const AudioEncoder *encoder, const Sound *sound, size_t frame, onnxd_budget *budget,
                          Value **slots) {
    const DType dtype = encoder->passes->model->signature.inputs->type.dtype;
    Value *features, **input = &slots[encoder->slot_count - 1];
    audio_encoder_empty(encoder, slots);
    TRY(mel_features(sound, frame * MEL_HOP, encoder->bins, budget, &features));
    Status error = tensor_new(budget, dtype, &features->shape, input);
    if (!error)
        onnxd_convert(ONNXD_FLOAT, features->data, dtype, (*input)->data, features->count);
    value_release(features);
    return error;
}

Status audio_encoder_run(const AudioEncoder *encoder, size_t pass, Value *const *slots,
                         onnxd_run_options options, onnxd_run **run) {
    const EncoderPass *self = &encoder->passes[pass];
    const size_t count = self->model->signature.input_count;
    Value **inputs;
    TRY(MEMORY_NEW(options.budget, inputs, count));
    for (size_t i = 0; i < count; i++)
        inputs[i] = i == self->input ? slots[encoder->slot_count - 1] : self->blanks[i];
    options.inputs = inputs;
    options.wanted = self->wanted;
    Status error = onnxd_run_new(self->model, &options, run);
    onnxd_free((void *)inputs);
    return error;
}

void audio_encoder_take(const AudioEncoder *encoder, size_t pass, const onnxd_run *run, Value **slots) {
    const size_t *outputs = encoder->passes[pass].outputs, last = encoder->slot_count - 1;
    value_release(slots[last]);
    slots[last] = NULL;
    for (size_t i = 0; i <= last; i++)
        if (outputs[i] != SIZE_MAX)
            slots[i] = value_retain(onnxd_run_output(run, outputs[i]));
}
