/* Whisper from the folder that Optimum or ONNX Runtime GenAI's builder wrote. The model's own file is its
 * decoder. */
#include "engine/runtime/memory.h"
#include "server/base/log.h"
#include "server/repository/layout.h"
#include "server/tasks/speech/run.h"

enum { USUAL_CONTEXT = 448, SHORTEST_CONTEXT = 16, LONGEST_WINDOW_CONTEXT = 1 << 16 };

/* The decoder's trials need something to attend to. */
static Status hear_silence(const AudioEncoder *encoder, onnxd_budget *budget, Value **slots) {
    TRY(audio_encoder_feed(encoder, &(Sound){0}, 0, budget, slots));
    for (size_t pass = 0; pass < encoder->pass_count; pass++) {
        onnxd_run *run;
        TRY(audio_encoder_run(encoder, pass, slots, (onnxd_run_options){.budget = budget}, &run));
        Status error = onnxd_run_wait(run);
        if (!error)
            audio_encoder_take(encoder, pass, run, slots);
        onnxd_run_free(run);
        TRY(error);
    }
    return OK;
}

static Status open_decoder(SpeechModel *self, const TaskOpening *opening, const Json *stated_context) {
    const int64_t context = json_integer_or(stated_context, USUAL_CONTEXT);
    if (context < SHORTEST_CONTEXT || context > LONGEST_WINDOW_CONTEXT)
        return invalid_model("its context of %" PRId64 " tokens is not from %d to %d", context,
                             SHORTEST_CONTEXT, LONGEST_WINDOW_CONTEXT);
    Value **slots;
    TRY(ARENA_NEW(&opening->folder->arena, slots, self->encoder.slot_count));
    DecoderOptions options = {context, .held = slots};
    TRY(onnxd_budget_new(onnxd_system_memory() / 4, opening->options->memory, &options.budget));
    Status error = hear_silence(&self->encoder, options.budget, slots)
                       ?: decoder_open(opening->model, options, &self->decoder);
    onnxd_budget_release(options.budget);
    audio_encoder_empty(&self->encoder, slots);
    self->traits = error ? NULL : decoder_traits(self->decoder);
    return error;
}

/* A model that was tuned for one language says so. */
static Status read_vocabulary(SpeechModel *self, ModelFolder *folder) {
    const Json *config;
    SpeechVocabulary *vocabulary = &self->vocabulary;
    TRY(folder_json(folder, "generation_config.json", &config));
    TRY(speech_vocabulary_read(self->tokenizer, config, self->traits->vocabulary, &self->arena, vocabulary));
    self->language =
        vocabulary->language_count == 1
            ? vocabulary->languages
            : speech_find_language(vocabulary, string_of(json_text_or(json_get(config, "language"), "")));
    return OK;
}

static Status load(SpeechModel *self, TaskOpening *opening, const Json *context) {
    TRY(folder_tokenizer(opening->folder, NULL, &self->tokenizer));
    TRY(audio_encoder_open(opening, &self->arena, &self->encoder));
    TRY(open_decoder(self, opening, context));
    TRY(read_vocabulary(self, opening->folder));
    const DecoderTraits *traits = self->traits;
    self->step_bytes = MOST_WINDOWS_IN_STEP *
                       (traits->longest_piece * traits->token_bytes + traits->vocabulary * sizeof(float));
    opening->resident_bytes = self->arena.bytes + self->encoder.bytes +
                              tokenizer_resident_bytes(self->tokenizer) + traits->bytes + self->step_bytes;
    if (!traits->ignores_company)
        log_message(LOG_INFO, "%s transcribes for one request at a time: %s", opening->source->path,
                    traits->obstacle);
    return OK;
}

static void close_model(void *state) {
    SpeechModel *self = state;
    decoder_free(self->decoder);
    tokenizer_free(self->tokenizer);
    arena_free(&self->arena);
    onnxd_free(self);
}

static Status open_if_named(TaskOpening *opening) {
    const Json *config, *genai;
    TRY(folder_json(opening->folder, "config.json", &config));
    TRY(folder_json(opening->folder, "genai_config.json", &genai));
    if (!task_is_stated(opening) && !configs_name_whisper(config, genai))
        return OK;
    SpeechModel *self;
    TRY(MEMORY_NEW(NULL, self, 1));
    Status error = load(self, opening,
                        json_get(json_get(genai, "model"), "context_length")
                            ?: json_get(config, "max_target_positions"));
    if (error)
        close_model(self);
    opening->state = error ? NULL : self;
    opening->close = close_model;
    return error;
}

Status speech_model_open(TaskOpening *opening) {
    if (!task_is_stated(opening) && !signature_is_of_decoder(onnxd_model_signature(opening->model)))
        return OK;
    return task_excuse(opening, open_if_named(opening));
}
