/* What the files of the task share. A job goes through its recording a window at a time:
 *
 *     the encoder's runs -> (once) the language -> an attempt -> ... at a higher temperature -> segments
 *
 * Memory: a job pays for its samples, its encoder's runs and its sequence. The decoder's steps, which jobs
 * share, take what the model was charged when it loaded. */
#ifndef SERVER_TASKS_SPEECH_RUN_H
#define SERVER_TASKS_SPEECH_RUN_H

#include "engine/generate/decoder.h"
#include "engine/generate/sampling.h"
#include "server/tasks/speech/encoder.h"
#include "server/tasks/speech/speech.h"
#include "server/tasks/speech/vocabulary.h"

enum { MOST_WINDOWS_IN_STEP = 16 };

typedef struct {
    Arena arena;
    AudioEncoder encoder;
    Decoder *decoder;
    const DecoderTraits *traits;
    size_t step_bytes;
    Tokenizer *tokenizer;
    SpeechVocabulary vocabulary;
    const SpokenLanguage *language; /* for a request that names none; NULL to detect it */
} SpeechModel;

/* One try at the text of a window. Without a language it ends at the start token, and finds that. */
typedef struct {
    Arena arena;
    DecoderSequence *sequence; /* NULL while the encoder runs */
    TokenSampler *sampler;
    size_t number;          /* of those at this window that were rejected */
    size_t count;           /* of SpeechRun.tokens */
    size_t started, opened; /* how many of them there are up to the start token, and before the text */
    double logprob;
    WindowScores scores;
} WindowAttempt;

typedef struct SpeechRun {
    const SpeechModel *model;
    Sound sound;
    size_t frame, frame_count; /* where the window begins, and the recording ends */
    const SpokenLanguage *language;
    int32_t *history; /* the end of the text so far, in less than half a context */
    size_t history_count;
    size_t pass; /* the encoder's next */
    Value **slots;
    WindowAttempt attempt;
    int32_t *tokens; /* [context] */
    float *logits;
    Buffer text; /* scratch */
    size_t reserved;
} SpeechRun;

static inline SpeechRun *speech_run(const Job *job) {
    return ((const Transcription *)job->work)->run;
}

/* open.c */
Status speech_model_open(TaskOpening *opening);

/* attempt.c */
Status attempt_begin(Job *job, size_t number);
StepPart attempt_next_part(const SpeechRun *run);
/* After the step of that part. It may begin another attempt, or move the window. */
Status attempt_advance(Job *job, const StepPart *part);
void attempt_free(WindowAttempt *attempt);

/* segments.c */
/* Makes run->text of the tokens that are text. */
Status speech_decode(SpeechRun *run, const int32_t *tokens, size_t count);
void history_add(SpeechRun *run, const int32_t *tokens, size_t count);
/* Adds the segments of the attempt, and says how many frames they account for. */
Status segments_add(Job *job, size_t *frames);

#endif
