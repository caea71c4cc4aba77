#include "server/protocols/openai/generation.h"

#include <time.h>

static const char *const SHARED_KEYS[] = {
    "model", "stream", "stream_options", "n", "max_tokens", "max_completion_tokens", "stop", "seed",
    "temperature", "top_p", "top_k", "min_p", "presence_penalty", "frequency_penalty", "repetition_penalty",
    "logit_bias", "logprobs", "ignore_eos", "response_format",
    /* These change no answer. */
    "user", "metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key",
    "prompt_cache_retention", "prediction", "cache_prompt", NULL};

static bool is_listed(String key, const char *const *keys) {
    while (*keys && !string_is(key, *keys))
        keys++;
    return *keys;
}

static Status refuse_unknown_keys(const Json *body, const char *const *own_keys) {
    for (const Json *member = body->items; member != body->items + body->count; member++)
        if (member->kind != JSON_NULL && !is_listed(member->key, SHARED_KEYS) &&
            !is_listed(member->key, own_keys))
            return unsupported("the parameter \"%.*s\" is not supported on this route",
                               STRING_ARGS(member->key));
    return OK;
}

static Status field_float(const Json *body, const char *key, double least, double most, float *value) {
    double number = *value;
    TRY(field_number(body, key, least, most, &number));
    *value = (float)number;
    return OK;
}

static Status read_biases(Job *job, const Json *body, SamplingOptions *sampling) {
    const Json *given = NULL;
    TokenScore *biases;
    TRY(field_of_kind(body, "logit_bias", JSON_OBJECT, &given));
    if (!json_count(given))
        return OK;
    TRY(ARENA_NEW(&job->body_arena, biases, given->count));
    for (size_t i = 0; i < given->count; i++) {
        String key = given->items[i].key;
        double bias = json_number_or(&given->items[i], 101);
        if (!key.size || key.size > 9 || strspn(key.data, "0123456789") != key.size ||
            !(bias >= -100 && bias <= 100))
            return invalid_input(
                "\"logit_bias\" must map token ids to numbers from -100 to 100, and \"%.*s\" does not",
                STRING_ARGS(key));
        biases[i] = (TokenScore){(int32_t)strtol(key.data, NULL, 10), (float)bias};
    }
    sampling->biases = biases;
    sampling->bias_count = given->count;
    return OK;
}

static Status read_sampling(Job *job, const Json *body, SamplingOptions *sampling) {
    int64_t top_k = (int64_t)sampling->top_k, seed = (int64_t)sampling->seed;
    TRY(field_float(body, "temperature", 0, 2, &sampling->temperature));
    TRY(field_float(body, "top_p", 0, 1, &sampling->top_p));
    TRY(field_float(body, "min_p", 0, 1, &sampling->min_p));
    TRY(field_float(body, "presence_penalty", -2, 2, &sampling->presence_penalty));
    TRY(field_float(body, "frequency_penalty", -2, 2, &sampling->frequency_penalty));
    TRY(field_float(body, "repetition_penalty", 0.01, 100, &sampling->repetition_penalty));
    TRY(field_integer(body, "top_k", -1, INT64_MAX, &top_k));
    TRY(field_integer(body, "seed", INT64_MIN, INT64_MAX, &seed));
    sampling->top_k = MAX(top_k, 0);
    sampling->seed = (uint64_t)seed;
    return read_biases(job, body, sampling);
}

static Status read_stops(const Json *body, GenerationRequest *request) {
    const Json *given = json_get(body, "stop"), *items = json_is(given, JSON_ARRAY) ? given->items : given;
    size_t count = json_is(given, JSON_ARRAY) ? given->count : given != NULL;
    if (count > MOST_STOPS)
        return invalid_input("\"stop\" may have %d strings, but it has %zu", MOST_STOPS, count);
    for (size_t i = 0; i < count; i++) {
        if (items[i].kind != JSON_STRING)
            return field_mismatch("stop", "a string or an array of strings", &items[i]);
        if (items[i].string.size)
            request->stops[request->stop_count++] = items[i].string;
    }
    return OK;
}

static Status read_format(const Json *body, GenerationRequest *request) {
    enum { TEXT, ANY_OBJECT, BY_SCHEMA };
    const Json *format = NULL;
    int type = -1;
    TRY(field_of_kind(body, "response_format", JSON_OBJECT, &format));
    TRY(field_choice(format, "type", (const char *const[]){"text", "json_object", "json_schema", NULL},
                     &type));
    if (format && type < 0)
        return field_mismatch("response_format.type", "a string", NULL);
    request->is_json = type > TEXT;
    /* Some clients put a schema beside "json_object". */
    request->schema = request->is_json
                          ? json_get(json_get(format, "json_schema"), "schema") ?: json_get(format, "schema")
                          : NULL;
    if (type == BY_SCHEMA && !request->schema)
        return field_mismatch("response_format.json_schema.schema", "an object", NULL);
    if (request->is_json && (request->stop_count || request->ignores_end))
        return invalid_input(
            "\"%s\" cannot go with JSON as \"response_format\", which decides where the reply ends",
            request->stop_count ? "stop" : "ignore_eos");
    return OK;
}

static Status read_streaming(Job *job, const Json *body, const CompletionStyle *style) {
    CompletionNotes *notes;
    const Json *options = NULL;
    TRY(ARENA_NEW(&job->arena, notes, 1));
    job->notes = notes;
    notes->style = style;
    notes->created = time(NULL);
    random_name(notes->id, COMPLETION_ID_SIZE);
    TRY(field_bool(body, "stream", &job->streams));
    TRY(field_of_kind(body, "stream_options", JSON_OBJECT, &options));
    TRY(field_bool(options, "include_usage", &notes->streams_usage));
    if (job->streams) {
        job->sink.type = "text/event-stream";
        reply_header(job, "Cache-Control", "no-cache");
        reply_header(job, "X-Accel-Buffering", "no"); /* or nginx holds the events back */
    }
    return OK;
}

Status completion_decode(Job *job, const CompletionStyle *style, const char *const *own_keys,
                         GenerationRequest **result) {
    const Json *body = body_of(job);
    Generation *generation;
    int64_t choices = 1;
    TRY(generation_begin(job, &generation));
    GenerationRequest *request = *result = &generation->request;
    TRY(refuse_unknown_keys(body, own_keys));
    TRY(field_integer(body, "n", 1, MOST_CHOICES, &choices));
    request->choices = choices;
    TRY(field_integer(body, "max_tokens", 0, INT64_MAX, &request->max_tokens));
    TRY(field_integer(body, "max_completion_tokens", 0, INT64_MAX, &request->max_tokens));
    TRY(field_bool(body, "ignore_eos", &request->ignores_end));
    TRY(read_sampling(job, body, &request->sampling));
    request->is_seeded = json_get(body, "seed");
    TRY(read_stops(body, request));
    TRY(read_format(body, request));
    return read_streaming(job, body, style);
}
