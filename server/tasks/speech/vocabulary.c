#include "server/tasks/speech/vocabulary.h"

#include <math.h>
#include <stdio.h>
#include <strings.h>

/* The English models have the tokens of languages too, and only their size tells them from the others. */
enum { ENGLISH_ONLY_SIZE = 51864, LATEST_FIRST_TIMESTAMP = 50 };

/* clang-format off */
static const SpokenLanguage known_languages[] = {
    {"af", "afrikaans"}, {"am", "amharic"}, {"ar", "arabic"}, {"as", "assamese"}, {"az", "azerbaijani"},
    {"ba", "bashkir"}, {"be", "belarusian"}, {"bg", "bulgarian"}, {"bn", "bengali"}, {"bo", "tibetan"},
    {"br", "breton"}, {"bs", "bosnian"}, {"ca", "catalan"}, {"cs", "czech"}, {"cy", "welsh"},
    {"da", "danish"}, {"de", "german"}, {"el", "greek"}, {"en", "english"}, {"es", "spanish"},
    {"et", "estonian"}, {"eu", "basque"}, {"fa", "persian"}, {"fi", "finnish"}, {"fo", "faroese"},
    {"fr", "french"}, {"gl", "galician"}, {"gu", "gujarati"}, {"ha", "hausa"}, {"haw", "hawaiian"},
    {"he", "hebrew"}, {"hi", "hindi"}, {"hr", "croatian"}, {"ht", "haitian creole"}, {"hu", "hungarian"},
    {"hy", "armenian"}, {"id", "indonesian"}, {"is", "icelandic"}, {"it", "italian"}, {"ja", "japanese"},
    {"jw", "javanese"}, {"ka", "georgian"}, {"kk", "kazakh"}, {"km", "khmer"}, {"kn", "kannada"},
    {"ko", "korean"}, {"la", "latin"}, {"lb", "luxembourgish"}, {"ln", "lingala"}, {"lo", "lao"},
    {"lt", "lithuanian"}, {"lv", "latvian"}, {"mg", "malagasy"}, {"mi", "maori"}, {"mk", "macedonian"},
    {"ml", "malayalam"}, {"mn", "mongolian"}, {"mr", "marathi"}, {"ms", "malay"}, {"mt", "maltese"},
    {"my", "myanmar"}, {"ne", "nepali"}, {"nl", "dutch"}, {"nn", "nynorsk"}, {"no", "norwegian"},
    {"oc", "occitan"}, {"pa", "punjabi"}, {"pl", "polish"}, {"ps", "pashto"}, {"pt", "portuguese"},
    {"ro", "romanian"}, {"ru", "russian"}, {"sa", "sanskrit"}, {"sd", "sindhi"}, {"si", "sinhala"},
    {"sk", "slovak"}, {"sl", "slovenian"}, {"sn", "shona"}, {"so", "somali"}, {"sq", "albanian"},
    {"sr", "serbian"}, {"su", "sundanese"}, {"sv", "swedish"}, {"sw", "swahili"}, {"ta", "tamil"},
    {"te", "telugu"}, {"tg", "tajik"}, {"th", "thai"}, {"tk", "turkmen"}, {"tl", "tagalog"},
    {"tr", "turkish"}, {"tt", "tatar"}, {"uk", "ukrainian"}, {"ur", "urdu"}, {"uz", "uzbek"},
    {"vi", "vietnamese"}, {"yi", "yiddish"}, {"yo", "yoruba"}, {"yue", "cantonese"}, {"zh", "chinese"},
};
/* clang-format on */

static int32_t find_marker(const Tokenizer *tokenizer, const char *name, size_t size) {
    char spelling[32];
    snprintf(spelling, sizeof spelling, "<|%s|>", name);
    const int32_t id = tokenizer_id(tokenizer, string_of(spelling));
    return (size_t)id < size ? id : NO_TOKEN;
}

static Status read_markers(const Tokenizer *tokenizer, SpeechVocabulary *self) {
    const bool is_older = find_marker(tokenizer, "nocaptions", self->size) != NO_TOKEN;
    const struct {
        const char *name;
        int32_t *id;
    } markers[] = {{"endoftext", &self->end},        {"startoftranscript", &self->start},
                   {"startofprev", &self->previous}, {"transcribe", &self->transcribe},
                   {"translate", &self->translate},  {is_older ? "nocaptions" : "nospeech", &self->no_speech},
                   {"notimestamps", &self->no_times}};
    for (size_t i = 0; i < COUNT_OF(markers); i++)
        if ((*markers[i].id = find_marker(tokenizer, markers[i].name, self->size)) == NO_TOKEN)
            return invalid_model("tokenizer.json and the decoder do not both have <|%s|>", markers[i].name);
    self->first_time = self->no_times + 1;
    if (self->end >= self->no_times || (size_t)self->first_time + LATEST_FIRST_TIMESTAMP >= self->size)
        return invalid_model("its tokens do not end with timestamps");
    return OK;
}

static Status read_languages(const Tokenizer *tokenizer, const Json *config, Arena *arena,
                             SpeechVocabulary *self) {
    const bool has_many = json_bool_or(json_get(config, "is_multilingual"), self->size != ENGLISH_ONLY_SIZE);
    TRY(ARENA_NEW(arena, self->languages, COUNT_OF(known_languages)));
    for (size_t i = 0; has_many && i < COUNT_OF(known_languages); i++) {
        SpokenLanguage language = known_languages[i];
        if ((language.token = find_marker(tokenizer, language.code, self->size)) != NO_TOKEN)
            self->languages[self->language_count++] = language;
    }
    if (!self->language_count)
        self->languages[self->language_count++] = (SpokenLanguage){"en", "english", NO_TOKEN};
    return OK;
}

/* ---- Tokens that are never written ---- */

static Status bar(SpeechVocabulary *self, int64_t id, Arena *arena) {
    BarredTokens *barred = &self->barred;
    if ((uint64_t)id >= self->size)
        return OK;
    TRY(ARENA_GROW(arena, barred->ids, barred->count));
    barred->ids[barred->count++] = (int32_t)id;
    return OK;
}

/* A symbol of several tokens shares the first with innocent text, unless it is a musical sign. */
static Status bar_symbol(SpeechVocabulary *self, const Tokenizer *tokenizer, String symbol,
                         bool even_in_parts, Arena *arena) {
    Encoding encoding;
    TRY(tokenizer_encode(tokenizer, symbol, &(EncodeOptions){.no_framing = true}, &encoding));
    Status error =
        encoding.count == 1 || (encoding.count && even_in_parts) ? bar(self, encoding.ids[0], arena) : OK;
    encoding_free(&encoding);
    return error;
}

/* Each has a space before it, and is barred with and without that. */
static Status bar_symbols(SpeechVocabulary *self, const Tokenizer *tokenizer, const char *symbols,
                          bool even_in_parts, Arena *arena) {
    for (size_t size; *symbols; symbols += size + 1) {
        size = strcspn(symbols + 1, " ");
        TRY(bar_symbol(self, tokenizer, (String){symbols, size + 1}, even_in_parts, arena));
        TRY(bar_symbol(self, tokenizer, (String){symbols + 1, size}, even_in_parts, arena));
    }
    return OK;
}

/* What subtitles mark speakers and sounds with. generation_config.json lists them, but GenAI writes none. */
static Status bar_annotations(SpeechVocabulary *self, const Tokenizer *tokenizer, Arena *arena) {
    TRY(bar_symbols(
        self, tokenizer,
        " \" # ( ) * + / : ; < = > @ [ \\ ] ^ _ ` { | } ~ 「 」 『 』 << >> <<< >>> -- --- -( -[ (' (\""
        " (( )) ((( ))) [[ ]] {{ }} ♪♪ ♪♪♪",
        false, arena));
    TRY(bar_symbols(self, tokenizer, " ♩ ♪ ♫ ♬ ♭ ♮ ♯", true, arena));
    TRY(bar_symbol(self, tokenizer, string_of(" -"), false, arena));
    return bar_symbol(self, tokenizer, string_of(" '"), false, arena);
}

static Status read_barred(const Tokenizer *tokenizer, const Json *config, Arena *arena,
                          SpeechVocabulary *self) {
    const Json *listed = json_get(config, "suppress_tokens");
    if (!listed)
        TRY(bar_annotations(self, tokenizer, arena));
    for (size_t i = 0; i < json_count(listed); i++)
        TRY(bar(self, json_integer_or(&listed->items[i], NO_TOKEN), arena));
    const int32_t markers[] = {self->start,
                               self->previous,
                               self->transcribe,
                               self->translate,
                               self->no_speech,
                               self->no_times,
                               find_marker(tokenizer, "startoflm", self->size)};
    for (size_t i = 0; i < COUNT_OF(markers); i++)
        TRY(bar(self, markers[i], arena));
    return OK;
}

Status speech_vocabulary_read(const Tokenizer *tokenizer, const Json *config, size_t size, Arena *arena,
                              SpeechVocabulary *self) {
    *self = (SpeechVocabulary){size};
    TRY(read_markers(tokenizer, self));
    TRY(read_languages(tokenizer, config, arena, self));
    return read_barred(tokenizer, config, arena, self);
}

/* ---- Languages ---- */

static bool spells(String text, const char *word) {
    return text.size == strlen(word) && strncasecmp(text.data, word, text.size) == 0;
}

const SpokenLanguage *speech_find_language(const SpeechVocabulary *self, String text) {
    if (text.size > 4 && memcmp(text.data, "<|", 2) == 0)
        text = (String){text.data + 2, text.size - 4};
    String code = {text.data};
    while (code.size < text.size && text.data[code.size] != '-' && text.data[code.size] != '_')
        code.size++;
    if (spells(code, "jv")) /* Whisper's code for Javanese is not the standard's */
        code = string_of("jw");
    for (const SpokenLanguage *language = self->languages; language < self->languages + self->language_count;
         language++)
        if (spells(code, language->code) || spells(text, language->name))
            return language;
    return NULL;
}

const SpokenLanguage *speech_detect_language(const SpeechVocabulary *self, const float *logits) {
    const SpokenLanguage *best = self->languages;
    for (size_t i = 1; i < self->language_count; i++)
        if (logits[self->languages[i].token] > logits[best->token])
            best = &self->languages[i];
    return best;
}

/* ---- What may come next ---- */

static void forbid(float *logits, size_t first, size_t end) {
    for (size_t i = first; i < end; i++)
        logits[i] = -INFINITY;
}

/* A segment is a timestamp, text and a later timestamp, and the next begins no earlier. */
static void keep_segments_in_order(const SpeechVocabulary *self, const int32_t *written, size_t count,
                                   float *logits) {
    const int32_t first_time = self->first_time;
    if (!count) {
        forbid(logits, 0, first_time);
        forbid(logits, first_time + LATEST_FIRST_TIMESTAMP + 1, self->size);
        return;
    }
    const bool after_time = written[count - 1] >= first_time,
               has_closed = after_time && count > 1 && written[count - 2] < first_time;
    if (after_time)
        forbid(logits, has_closed ? 0 : first_time, has_closed ? (size_t)self->end : self->size);
    while (count && written[count - 1] < first_time)
        count--;
    if (count)
        forbid(logits, first_time, written[count - 1] + !has_closed);
}

/* Whether the timestamps together are likelier than any other token. */
static bool prefers_timestamp(const SpeechVocabulary *self, const float *logits) {
    float best = -INFINITY;
    double sum = 0;
    for (size_t i = self->first_time; i < self->size; i++)
        best = MAX(best, logits[i]);
    if (best == -INFINITY)
        return false;
    for (size_t i = self->first_time; i < self->size; i++)
        sum += expf(logits[i] - best);
    const float together = best + (float)log(sum);
    int rivals = 0;
    for (int32_t i = 0; i < self->first_time; i++)
        rivals += logits[i] >= together;
    return !rivals;
}

void speech_restrict_logits(const SpeechVocabulary *self, const int32_t *written, size_t count,
                            float *logits) {
    for (size_t i = 0; i < self->barred.count; i++)
        logits[self->barred.ids[i]] = -INFINITY;
    keep_segments_in_order(self, written, count, logits);
    if (prefers_timestamp(self, logits))
        forbid(logits, 0, self->first_time);
}
