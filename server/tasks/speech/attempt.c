/* Writing the text of one window, and judging it by Whisper's thresholds. */
#include "engine/media/mel.h"
#include "server/tasks/speech/run.h"

#include <math.h>
#include <zlib.h>

#define TEMPERATURE_STEP 0.2
#define MOST_FALLBACKS 5
#define REPETITIVE_RATIO 2.4f
#define UNLIKELY_LOGPROB (-1.0f)
#define SILENT_PROBABILITY 0.6f
/* Text that took more is no guide to the next window. */
#define HOTTEST_HISTORY 0.5f

void attempt_free(WindowAttempt *attempt) {
    decoder_sequence_free(attempt->sequence);
    arena_free(&attempt->arena);
    *attempt = (WindowAttempt){0};
}

static void write_opening(SpeechRun *run, bool translates) {
    const SpeechVocabulary *vocabulary = &run->model->vocabulary;
    WindowAttempt *attempt = &run->attempt;
    if (run->language && run->history_count) {
        run->tokens[0] = vocabulary->previous;
        memcpy(run->tokens + 1, run->history, run->history_count * sizeof *run->history);
        attempt->count = 1 + run->history_count;
    }
    run->tokens[attempt->count++] = vocabulary->start;
    attempt->started = attempt->count;
    if (run->language && run->language->token != NO_TOKEN) {
        run->tokens[attempt->count++] = run->language->token;
        run->tokens[attempt->count++] = translates ? vocabulary->translate : vocabulary->transcribe;
    }
    attempt->opened = attempt->count;
}

/* The seed is fixed, so that a recording always gets the same text. */
Status attempt_begin(Job *job, size_t number) {
    const SpeechRequest *request = &((const Transcription *)job->work)->request;
    SpeechRun *run = speech_run(job);
    const SpeechModel *model = run->model;
    WindowAttempt *attempt = &run->attempt;
    SamplingOptions sampling = SAMPLING_DEFAULTS;
    sampling.temperature = request->temperature + (float)((double)number * TEMPERATURE_STEP);
    sampling.stream = run->frame * (MOST_FALLBACKS + 1) + number;
    attempt_free(attempt);
    *attempt = (WindowAttempt){{job->budget}, .number = number, .scores = {sampling.temperature}};
    write_opening(run, request->translates);
    TRY(sampler_new(&sampling, model->vocabulary.size, &attempt->arena, &attempt->sampler));
    return decoder_sequence_new(model->decoder, &(SequenceOptions){model->traits->context, run->slots},
                                &attempt->sequence);
}

/* A piece ends at the start token, whose logits say whether anyone speaks. */
StepPart attempt_next_part(const SpeechRun *run) {
    const WindowAttempt *attempt = &run->attempt;
    const size_t length = decoder_sequence_length(attempt->sequence),
                 left = (length < attempt->started ? attempt->started : attempt->count) - length,
                 count = smaller(left, run->model->traits->longest_piece);
    return (StepPart){attempt->sequence, run->tokens + length, count, count == left};
}

static Status measure_compression(String text, Arena *arena, float *ratio) {
    uLongf size = compressBound(text.size);
    Bytef *packed;
    TRY(ARENA_NEW(arena, packed, size));
    if (compress(packed, &size, (const Bytef *)text.data, text.size) != Z_OK)
        return out_of_memory();
    *ratio = (float)text.size / (float)size;
    return OK;
}

static void move_window(Job *job, size_t frames) {
    SpeechRun *run = speech_run(job);
    attempt_free(&run->attempt);
    audio_encoder_empty(&run->model->encoder, run->slots);
    run->pass = 0;
    run->frame += frames;
    job_renew_deadline(job);
}

static Status judge(Job *job) {
    SpeechRun *run = speech_run(job);
    WindowAttempt *attempt = &run->attempt;
    WindowScores *scores = &attempt->scores;
    const size_t count = attempt->count - attempt->opened;
    TRY(speech_decode(run, run->tokens + attempt->opened, count));
    TRY(measure_compression(string_trim((String){run->text.data, run->text.size}), &attempt->arena,
                            &scores->compression_ratio));
    scores->mean_logprob = (float)(attempt->logprob / (double)(count + 1));
    const bool is_unlikely = scores->mean_logprob < UNLIKELY_LOGPROB,
               may_retry = ((const Transcription *)job->work)->request.temperature == 0 &&
                           attempt->number < MOST_FALLBACKS;
    size_t frames = MEL_FRAMES;
    if (!is_unlikely || scores->no_speech <= SILENT_PROBABILITY) {
        if (may_retry && (is_unlikely || scores->compression_ratio > REPETITIVE_RATIO))
            return attempt_begin(job, attempt->number + 1);
        TRY(segments_add(job, &frames));
        if (scores->temperature > HOTTEST_HISTORY)
            run->history_count = 0;
    }
    move_window(job, frames);
    return OK;
}

static Status logprob_of(const WindowAttempt *attempt, const float *logits, int32_t token, float *logprob) {
    TokenScore none;
    return sampler_logprobs(attempt->sampler, logits, token, logprob, &none, &(size_t){0});
}

static Status write_token(Job *job, const float *logits) {
    SpeechRun *run = speech_run(job);
    const SpeechVocabulary *vocabulary = &run->model->vocabulary;
    WindowAttempt *attempt = &run->attempt;
    const size_t context = run->model->traits->context;
    int32_t token;
    float logprob;
    memcpy(run->logits, logits, vocabulary->size * sizeof *logits);
    speech_restrict_logits(vocabulary, run->tokens + attempt->opened, attempt->count - attempt->opened,
                           run->logits);
    TRY(sampler_pick(attempt->sampler, run->logits, NULL, &token));
    TRY(logprob_of(attempt, run->logits, token, &logprob));
    attempt->logprob += logprob;
    if (token == vocabulary->end)
        return judge(job);
    run->tokens[attempt->count++] = token;
    return attempt->count == smaller(attempt->opened + context / 2, context) ? judge(job) : OK;
}

Status attempt_advance(Job *job, const StepPart *part) {
    SpeechRun *run = speech_run(job);
    const SpeechVocabulary *vocabulary = &run->model->vocabulary;
    WindowAttempt *attempt = &run->attempt;
    const size_t length = decoder_sequence_length(attempt->sequence);
    if (!run->language) {
        run->language = speech_detect_language(vocabulary, part->logits);
        return attempt_begin(job, 0);
    }
    if (length == attempt->started) {
        float logprob;
        TRY(logprob_of(attempt, part->logits, vocabulary->no_speech, &logprob));
        attempt->scores.no_speech = expf(logprob);
    }
    return length == attempt->count ? write_token(job, part->logits) : OK;
}
