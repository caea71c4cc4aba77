#include "engine/json/text.h"
#include "engine/media/image.h"
#include "server/protocols/common/pipeline_json.h"

enum { MOST_IGNORED_LABELS = 256, MOST_QUERY_MIB = 64 };

static bool is_token_ids(const Json *value) {
    const Json *first = json_is(value, JSON_ARRAY) && value->count ? value->items : value;
    return json_is(first, JSON_INTEGER);
}

static Status read_text(const Job *job, const Json *value, PipelineInput *input) {
    const Json *first = value, *second = NULL;
    if (is_token_ids(value))
        return invalid_input(
            "token ids are refused, since they may be another vocabulary's: send the text (in "
            "LangChain, set check_embedding_ctx_length=False)");
    if (value->kind == JSON_OBJECT) {
        first = json_get(value, "text");
        second = json_get(value, "text_pair");
    } else if (value->kind == JSON_ARRAY && (value->count == 1 || value->count == 2)) {
        first = value->items;
        second = value->count == 2 ? first + 1 : NULL;
    }
    bool takes_pairs = job->task == &reranking_task || job->task == &text_classification_task;
    if (!json_is(first, JSON_STRING) || (second && !(takes_pairs && second->kind == JSON_STRING)))
        return invalid_input("expected a text%s, but got %s", takes_pairs ? " or a pair of texts" : "",
                             json_kind_name(value->kind));
    *input = (PipelineInput){first->string, second ? second->string : (String){0}};
    return OK;
}

/* It is decoded where it lies. A data: URL is base64 after its comma. */
static Status read_photo(const Json *value, PipelineInput *input) {
    const Json *encoded = json_get(value, "b64") ?: value;
    if (encoded->kind != JSON_STRING)
        return invalid_input("expected a photo as {\"b64\": ...}, but got %s", json_kind_name(value->kind));
    String text = encoded->string;
    if (strncmp(text.data, "http://", 7) == 0 || strncmp(text.data, "https://", 8) == 0)
        return invalid_input("the daemon fetches no URL: send the photo itself, in base64");
    const char *comma = strncmp(text.data, "data:", 5) == 0 ? strchr(text.data, ',') : NULL;
    if (comma)
        text = (String){comma + 1, text.data + text.size - comma - 1};
    if (!base64_decode((char *)text.data, &text.size))
        return invalid_input("the photo is not in base64");
    input->data = text;
    return OK;
}

Status pipeline_read_inputs(Job *job, const Task *wanted, const char *key) {
    const Json *given = json_get(body_of(job), key);
    bool is_list = json_is(given, JSON_ARRAY), is_ids = is_token_ids(given);
    TRY(pipeline_begin(job, wanted, is_list && !is_ids ? given->count : 1));
    PipelineWork *work = pipeline_work(job);
    bool takes_photos = task_takes_photos(job->task);
    if (!given)
        return field_mismatch(key, takes_photos ? "a photo or a list of them" : "a text or a list of them",
                              NULL);
    for (size_t i = 0; i < work->count; i++) {
        const Json *value = is_list ? &given->items[i] : given;
        Status error =
            takes_photos ? read_photo(value, &work->inputs[i]) : read_text(job, value, &work->inputs[i]);
        if (error)
            return is_list ? onnxd_error_wrap(error, "%s[%zu]", key, i) : onnxd_error_wrap(error, "%s", key);
    }
    return OK;
}

bool body_is_photo(const Job *job) {
    return image_format_name((const uint8_t *)job->body.data, job->body.size);
}

Status pipeline_read_photo_body(Job *job) {
    TRY(pipeline_begin(job, NULL, 1));
    if (!task_takes_photos(job->task))
        return invalid_input("the body is a photo, but this model is for %s", job->task->name);
    pipeline_work(job)->inputs[0].data = (String){job->body.data, job->body.size};
    return OK;
}

Status pipeline_read_documents(Job *job, const char *key) {
    const Json *query = json_get(body_of(job), "query"), *documents = json_get(body_of(job), key);
    TRY(pipeline_check(job->target.instance, &reranking_task));
    if (!json_is(query, JSON_STRING))
        return field_mismatch("query", "a string", query);
    if (!json_is(documents, JSON_ARRAY))
        return field_mismatch(key, "a list of texts", documents);
    TRY(pipeline_begin(job, &reranking_task, documents->count));
    PipelineWork *work = pipeline_work(job);
    if (query->string.size * work->count > MOST_QUERY_MIB * MIB)
        return too_large("the query is read once for each document, which may come to %d MiB",
                         MOST_QUERY_MIB);
    for (size_t i = 0; i < work->count; i++) {
        const Json *text = json_get(&documents->items[i], "text") ?: &documents->items[i];
        if (text->kind != JSON_STRING)
            return invalid_input("%s[%zu]: expected a text or {\"text\": ...}, but got %s", key, i,
                                 json_kind_name(text->kind));
        work->inputs[i] = (PipelineInput){query->string, text->string};
    }
    work->options.wants_relevance = true;
    work->options.function = SCORES_AS_MODEL;
    return OK;
}

static Status read_text_options(const Json *object, PipelineOptions *options) {
    static const char *const sides[] = {"right", "left", NULL};
    int side = options->cuts_left;
    TRY(field_bool(object, "truncate", &options->may_cut));
    TRY(field_choice(object, "truncation_direction", sides, &side));
    options->cuts_left = side;
    TRY(field_integer(object, "max_length", 1, INT64_MAX, &options->most_tokens));
    TRY(field_text(object, "prompt_name", &options->prompt_name));
    TRY(field_bool(object, "normalize", &options->normalizes));
    return field_integer(object, "dimensions", 1, INT64_MAX, &options->dimensions);
}

static Status read_score_options(const Json *object, PipelineOptions *options) {
    static const char *const functions[] = {"default", "none", "sigmoid", "softmax", NULL};
    int function = SCORES_AS_MODEL;
    bool is_raw = false;
    if (json_get(object, "candidate_labels"))
        return invalid_input("\"candidate_labels\" is not supported: the model scores only its own labels");
    if (!options->wants_relevance)
        TRY(field_choice(object, "function_to_apply", functions, &function));
    TRY(field_bool(object, "raw_scores", &is_raw));
    options->function = is_raw ? SCORES_RAW : (ScoreFunction)function ?: options->function;
    TRY(field_integer(object, "top_k", 1, INT64_MAX, &options->top_k));
    return field_number(object, "threshold", 0, 1, &options->threshold);
}

static Status read_entity_options(Job *job, const Json *object, PipelineOptions *options) {
    static const char *const strategies[] = {"none", "simple", "first", "average", "max", NULL};
    int strategy = options->grouping;
    const Json *ignored = NULL;
    String *labels;
    TRY(field_choice(object, "aggregation_strategy", strategies, &strategy));
    options->grouping = strategy;
    if (json_get(object, "stride"))
        return invalid_input("\"stride\" is not supported: send a long text in parts");
    TRY(field_of_kind(object, "ignore_labels", JSON_ARRAY, &ignored));
    if (!ignored)
        return OK;
    if (ignored->count > MOST_IGNORED_LABELS)
        return too_large("\"ignore_labels\" may have %d labels", MOST_IGNORED_LABELS);
    TRY(ARENA_NEW(&job->arena, labels, ignored->count));
    for (size_t i = 0; i < ignored->count; i++) {
        if (ignored->items[i].kind != JSON_STRING)
            return invalid_input("\"ignore_labels\" must be a list of strings");
        labels[i] = ignored->items[i].string;
    }
    options->ignored_labels = labels;
    options->ignored_label_count = ignored->count;
    return OK;
}

Status pipeline_read_options(Job *job, const Json *object) {
    PipelineOptions *options = &pipeline_work(job)->options;
    return read_text_options(object, options) ?: read_score_options(object, options)
                                              ?: read_entity_options(job, object, options);
}
