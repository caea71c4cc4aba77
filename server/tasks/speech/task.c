/* The steps. One is a run of one job's encoder, or a burst of tokens for the jobs whose windows are encoded.
 * A burst takes about as long as such a run, so that new requests do not starve those that have begun. */
#include "engine/media/audio.h"
#include "engine/media/mel.h"
#include "server/tasks/speech/run.h"

enum { TOKENS_IN_BURST = 32, NUMBERS_IN_SEGMENT = 30 };

Status transcription_begin(Job *job, Transcription **result) {
    const Instance *instance = job->target.instance;
    if (instance->task != &speech_task || !instance->task_state)
        return instance->task == &speech_task && instance->task_problem
                   ? unsupported("model '%s' cannot transcribe: %s", job->model, instance->task_problem)
                   : unsupported(
                         "model '%s' does not transcribe; that takes a folder with Whisper's encoder, "
                         "decoder and tokenizer.json, and config.json or genai_config.json",
                         job->model);
    TRY(job_choose_task(job, &speech_task));
    Transcription *transcription = *result = job->work;
    TRY(ARENA_NEW(&job->arena, transcription->run, 1));
    *transcription->run = (SpeechRun){instance->task_state, .sound = {{job->budget}}, .text = {job->budget}};
    return OK;
}

/* ---- Preparing ---- */

static Status choose_language(const Job *job, const SpeechRequest *request, SpeechRun *run) {
    const SpeechVocabulary *vocabulary = &run->model->vocabulary;
    const String name = request->language;
    run->language = name.size ? speech_find_language(vocabulary, name) : run->model->language;
    if (vocabulary->languages->token == NO_TOKEN && (request->translates || !run->language))
        return invalid_input("model '%s' knows only English", job->model);
    if (name.size && !run->language)
        return invalid_input("model '%s' does not know the language '%.*s'; give a code such as \"en\", or "
                             "none to have it detected",
                             job->model, STRING_ARGS(name));
    return OK;
}

/* Timestamps are not special tokens to the tokenizer, so a prompt could spell them. */
static Status read_prompt(Job *job, String prompt, SpeechRun *run) {
    if (!prompt.size)
        return OK;
    buffer_char(&run->text, ' ');
    buffer_append(&run->text, prompt.data, prompt.size);
    TRY(buffer_check(&run->text));
    const EncodeOptions options = {job->budget,          job_checkpoint(job),
                                   .no_framing = true,   .max_tokens = run->model->traits->context,
                                   .cut_left = true,     .user_ranges = &(TextRange){0, run->text.size},
                                   .user_range_count = 1};
    Encoding encoding;
    TRY(onnxd_error_wrap(tokenizer_encode(run->model->tokenizer, (String){run->text.data, run->text.size},
                                          &options, &encoding),
                         "\"prompt\""));
    for (size_t i = 0; i < encoding.count; i++)
        if (encoding.ids[i] < run->model->vocabulary.end)
            history_add(run, &encoding.ids[i], 1);
    encoding_free(&encoding);
    buffer_free(&run->text);
    return OK;
}

static Status make_room(Job *job, SpeechRun *run) {
    const SpeechModel *model = run->model;
    const size_t context = model->traits->context, bytes = decoder_sequence_bytes(model->decoder, context);
    TRY(ARENA_NEW(&job->arena, run->history, context / 2));
    TRY(ARENA_NEW(&job->arena, run->tokens, context));
    TRY(ARENA_NEW(&job->arena, run->logits, model->vocabulary.size));
    TRY(ARENA_NEW(&job->arena, run->slots, model->encoder.slot_count));
    TRY(onnxd_budget_charge(job->budget, bytes));
    run->reserved = bytes;
    return OK;
}

static Status prepare(Job *job) {
    Transcription *transcription = job->work;
    const SpeechRequest *request = &transcription->request;
    SpeechRun *run = transcription->run;
    TRY(choose_language(job, request, run));
    TRY(make_room(job, run));
    TRY(read_prompt(job, string_trim(request->prompt), run));
    TRY(audio_decode((const uint8_t *)request->file.data, request->file.size, job_checkpoint(job),
                     &run->sound));
    run->frame_count = run->sound.count / MEL_HOP;
    transcription->seconds = (double)run->sound.count / AUDIO_SAMPLE_RATE;
    job->rows = 1;
    return run->frame_count ? OK : invalid_input("the recording is shorter than a hundredth of a second");
}

/* ---- Steps ---- */

static bool is_writing(const Job *job) {
    return speech_run(job)->attempt.sequence && !job->failure.error;
}

static Joining join(Batch *batch, Job *job) {
    if (!is_writing(job))
        return batch->first ? JOIN_PASSED : JOIN_TAKEN_LAST;
    return speech_run(job)->model->traits->ignores_company && batch->size + 1 < MOST_WINDOWS_IN_STEP
               ? JOIN_TAKEN
               : JOIN_TAKEN_LAST;
}

static Status begin_encoding(Job *job, onnxd_run **result) {
    const SpeechRun *run = speech_run(job);
    const AudioEncoder *encoder = &run->model->encoder;
    if (!run->pass)
        TRY(audio_encoder_feed(encoder, &run->sound, run->frame, job->budget, run->slots));
    return audio_encoder_run(encoder, run->pass, run->slots,
                             (onnxd_run_options){.budget = job->budget, .deadline = job->deadline}, result);
}

static Status end_encoding(Job *job, const onnxd_run *ended) {
    SpeechRun *run = speech_run(job);
    const AudioEncoder *encoder = &run->model->encoder;
    audio_encoder_take(encoder, run->pass++, ended, run->slots);
    return run->pass == encoder->pass_count ? attempt_begin(job, 0) : OK;
}

/* A burst ends when any of its jobs has left it, and an error finds them all still in it. */
static Status write_tokens(const Batch *batch, const onnxd_run_options *options, bool *all_go_on) {
    StepPart parts[MOST_WINDOWS_IN_STEP], *part = parts;
    for (const Job *job = batch->first; job; job = job->next)
        *part++ = attempt_next_part(speech_run(job));
    TRY(decoder_step(speech_run(batch->first)->model->decoder, parts, batch->size, options));
    part = parts;
    for (Job *job = batch->first; job; job = job->next, part++) {
        job_succeeds(job, checkpoint_pass(job_checkpoint(job)) ?: attempt_advance(job, part));
        value_release(part->owner);
        *all_go_on &= is_writing(job);
    }
    return OK;
}

static Status begin_step(Batch *batch, onnxd_run **run) {
    if (!is_writing(batch->first))
        return begin_encoding(batch->first, run);
    onnxd_run_options options = {.deadline = batch_deadline(batch)};
    TRY(onnxd_budget_new(speech_run(batch->first)->model->step_bytes + batch->first->service->request_limit,
                         NULL, &options.budget));
    Status error = OK;
    bool all_go_on = true;
    for (size_t i = 0; i < TOKENS_IN_BURST && all_go_on && !error; i++)
        error = write_tokens(batch, &options, &all_go_on);
    onnxd_budget_release(options.budget);
    return error;
}

static Status end_step(Batch *batch, onnxd_run *ended) {
    if (ended)
        TRY(end_encoding(batch->first, ended));
    for (Job *job = batch->first; job; job = job->next) {
        Transcription *transcription = job->work;
        const SpeechRun *run = transcription->run;
        job->alone = false;
        job->has_more = !job->failure.error && run->frame < run->frame_count;
        transcription->language = run->language ? run->language->name : NULL;
    }
    return OK;
}

static size_t event_size(const Job *job) {
    return ((const Transcription *)job->work)->segment_count * NUMBERS_IN_SEGMENT;
}

static void release(Job *job) {
    SpeechRun *run = speech_run(job);
    if (!run)
        return;
    attempt_free(&run->attempt);
    if (run->slots)
        audio_encoder_empty(&run->model->encoder, run->slots);
    sound_free(&run->sound);
    buffer_free(&run->text);
    onnxd_budget_refund(job->budget, run->reserved);
}

const Task speech_task = {.name = "speech",
                          .open = speech_model_open,
                          .work_size = sizeof(Transcription),
                          .prepare = prepare,
                          .join = join,
                          .begin_step = begin_step,
                          .end_step = end_step,
                          .steps_in_turn = true,
                          .is_open_ended = true,
                          .event_size = event_size,
                          .release = release};
