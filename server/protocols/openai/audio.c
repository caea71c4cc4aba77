/* OpenAI's /v1/audio/transcriptions and /v1/audio/translations. */
#include "server/protocols/common/embed.h"
#include "server/protocols/common/form.h"
#include "server/protocols/openai/common.h"
#include "server/protocols/openai/transcript.h"

#include <strings.h>

EMBED(audio_openapi, "server/protocols/openai/audio.json");

static Status parse(Job *job) {
    Json *form;
    TRY(form_read(job_header(job, "Content-Type"), job->body.data, job->body.size, &job->body_arena, &form));
    job->message = form;
    return OK;
}

static bool choose(Job *job) {
    return choose_model_of_body(job, &speech_task);
}

/* A list comes as "name[]", once for each item. */
static bool is_named(const Json *field, const char *name) {
    return strcspn(field->key.data, "[") == strlen(name) && strncmp(field->key.data, name, strlen(name)) == 0;
}

/* Any field that is not known could change the answer. One that is empty was left blank in a page's form. */
static Status check_field(const Json *form, const Json *field) {
    static const char *const known[] = {"file",        "model",           "language", "prompt",
                                        "temperature", "response_format", "user"};
    const char *value = field->string.data;
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (string_is(field->key, known[i]))
            return string_equal(json_get(form, known[i])->string, field->string)
                       ? OK
                       : invalid_input("the form has \"%s\" more than once", known[i]);
    if (!field->string.size)
        return OK;
    if (is_named(field, "timestamp_granularities"))
        return strcmp(value, "segment") == 0
                   ? OK
                   : invalid_input("\"timestamp_granularities\" can only be \"segment\": the times of words "
                                   "are not supported");
    if (is_named(field, "stream") && strcasecmp(value, "false") == 0)
        return OK;
    return invalid_input("\"%.*s\" is not supported; the fields are file, model, language, prompt, "
                         "temperature and response_format",
                         STRING_ARGS(field->key));
}

static String text_of(const Json *form, const char *key) {
    const Json *field = json_get(form, key);
    return field ? field->string : string_of("");
}

static Status read_temperature(String text, float *temperature) {
    char *end;
    if (!text.size)
        return OK;
    *temperature = strtof(text.data, &end);
    return end == text.data + text.size && *temperature >= 0 && *temperature <= 1
               ? OK
               : invalid_input("\"temperature\" must be a number from 0 to 1");
}

static Status read_format(Job *job, const Json *form) {
    static const char *const names[] = {"json", "text", "srt", "vtt", "verbose_json", NULL};
    int *format;
    TRY(ARENA_NEW(&job->arena, format, 1));
    job->notes = format;
    return text_of(form, "response_format").size ? field_choice(form, "response_format", names, format) : OK;
}

static Status read_request(Job *job, bool translates) {
    const Json *form = body_of(job);
    Transcription *transcription;
    TRY(transcription_begin(job, &transcription));
    SpeechRequest *request = &transcription->request;
    *request = (SpeechRequest){text_of(form, "file"), string_trim(text_of(form, "language")),
                               text_of(form, "prompt"), .translates = translates};
    if (!request->file.size)
        return invalid_input("the form must have the recording as its field \"file\"");
    for (size_t i = 0; i < form->count; i++)
        TRY(check_field(form, &form->items[i]));
    TRY(read_temperature(string_trim(text_of(form, "temperature")), &request->temperature));
    return read_format(job, form);
}

static Status decode_transcription(Job *job) {
    return read_request(job, false);
}

static Status decode_translation(Job *job) {
    return read_request(job, true);
}

static Status encode(Job *job) {
    const TranscriptFormat format = *(const int *)job->notes;
    job->sink.type = transcript_type(format);
    reply_may_compress(job);
    return transcript_write(job->work, format, &job->reply);
}

static const Protocol transcriptions = {parse, decode_transcription, encode, openai_fail},
                      translations = {parse, decode_translation, encode, openai_fail};

static const Route routes[] = {
    {"POST", "v1/audio/transcriptions", NULL, ACCESS_CLIENT, NEEDS_MODEL, &transcriptions, choose},
    {"POST", "v1/audio/translations", NULL, ACCESS_CLIENT, NEEDS_MODEL, &translations, choose},
    {0},
};

const RouteGroup audio_routes = {routes, audio_openapi};
