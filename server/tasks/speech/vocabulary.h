/* Whisper's own tokens, and its rules for which may come next. Ids below `end` are text, and those from
 * `first_time` on are timestamps. */
#ifndef SERVER_TASKS_SPEECH_VOCABULARY_H
#define SERVER_TASKS_SPEECH_VOCABULARY_H

#include "engine/json/tree.h"
#include "engine/text/tokenizer/tokenizer.h"

enum { FRAMES_PER_TIMESTAMP = 2 };

typedef struct {
    const char *code, *name;
    int32_t token; /* NO_TOKEN for the English of a model that knows nothing else */
} SpokenLanguage;

typedef struct {
    int32_t *ids;
    size_t count;
} BarredTokens;

typedef struct {
    size_t size; /* of a row of logits */
    int32_t end, start, previous, transcribe, translate, no_speech, no_times, first_time;
    BarredTokens barred;
    SpokenLanguage *languages;
    size_t language_count;
} SpeechVocabulary;

/* `config` is generation_config.json, or NULL. */
Status speech_vocabulary_read(const Tokenizer *tokenizer, const Json *config, size_t size, Arena *arena,
                              SpeechVocabulary *self);
/* By a code such as "pt", "pt-BR" or "<|pt|>", or an English name, in any case. NULL if the model lacks it.
 */
const SpokenLanguage *speech_find_language(const SpeechVocabulary *self, String text);
/* From the logits after the start token. */
const SpokenLanguage *speech_detect_language(const SpeechVocabulary *self, const float *logits);
/* Makes -infinity the logits of what may not follow the tokens that were written for a window. */
void speech_restrict_logits(const SpeechVocabulary *self, const int32_t *written, size_t count,
                            float *logits);

#endif
