/* Cohere's /v1/rerank and /v2/rerank. Either takes the fields of both, and adds those that Jina's clients
 * read. */
#include "engine/json/text.h"
#include "server/protocols/common/choice.h"
#include "server/protocols/common/embed.h"
#include "server/protocols/common/pipeline_json.h"

EMBED(cohere_openapi, "server/protocols/cohere/openapi.json");

typedef struct {
    int64_t top_n;
    bool returns_documents;
} RerankNotes;

static bool choose(Job *job) {
    return choose_model_of_body(job, &reranking_task);
}

static Status check_rank_fields(const Json *body) {
    const Json *fields = NULL;
    TRY(field_of_kind(body, "rank_fields", JSON_ARRAY, &fields));
    if (json_count(fields) > 1 ||
        (json_count(fields) && strcmp(json_text_or(fields->items, ""), "text") != 0))
        return invalid_input(
            "\"rank_fields\" can only be [\"text\"]: join a document's fields into one text");
    return OK;
}

static Status decode(Job *job) {
    const Json *body = body_of(job);
    RerankNotes *notes;
    TRY(check_rank_fields(body));
    TRY(pipeline_read_documents(job, "documents"));
    TRY(ARENA_NEW(&job->arena, notes, 1));
    job->notes = notes;
    TRY(field_integer(body, "top_n", 1, INT64_MAX, &notes->top_n));
    TRY(field_bool(body, "return_documents", &notes->returns_documents));
    return field_integer(body, "max_tokens_per_doc", 1, INT64_MAX,
                         &pipeline_work(job)->options.second_tokens);
}

static void write_result(Job *job, size_t index) {
    const PipelineWork *work = pipeline_work(job);
    const RerankNotes *notes = job->notes;
    Buffer *out = &job->reply;
    buffer_format(out, "{\"index\":%zu,\"relevance_score\":", index);
    write_score(out, work->answers[index].findings->score);
    if (notes->returns_documents) {
        buffer_text(out, ",\"document\":{\"text\":");
        json_write_string(out, work->inputs[index].second);
        buffer_char(out, '}');
    }
    buffer_text(out, work->answers[index].was_cut ? ",\"truncated\":true}" : "}");
}

static Status encode(Job *job) {
    const RerankNotes *notes = job->notes;
    Buffer *out = &job->reply;
    size_t *order, count = smaller(pipeline_work(job)->count, (size_t)notes->top_n ?: SIZE_MAX);
    size_t cut = pipeline_begin_reply(job), tokens = pipeline_token_count(job);
    TRY(pipeline_rank_documents(job, &order));
    buffer_text(out, "{\"id\":");
    json_write_string(out, string_of(job->id));
    buffer_text(out, ",\"model\":");
    json_write_string(out, string_of(job->spec.name));
    buffer_text(out, ",\"results\":[");
    for (size_t i = 0; i < count; i++) {
        buffer_text(out, i ? "," : "");
        write_result(job, order[i]);
    }
    buffer_format(out, "],\"usage\":{\"total_tokens\":%zu},\"meta\":{\"tokens\":{\"input_tokens\":%zu}",
                  tokens, tokens);
    if (cut)
        buffer_format(out, ",\"warnings\":[\"%zu of the documents had to be truncated\"]", cut);
    buffer_text(out, "}}\n");
    return OK;
}

static void write_error(Job *job) {
    buffer_text(&job->reply, "{\"message\":");
    json_write_string(&job->reply, string_of(onnxd_error_message(job->failure.error)));
    buffer_text(&job->reply, "}\n");
}

static const Protocol rerank = {body_parse, decode, encode, write_error};

static const Route routes[] = {
    {"POST", "v1/rerank", NULL, ACCESS_CLIENT, NEEDS_MODEL, &rerank, choose},
    {"POST", "v2/rerank", NULL, ACCESS_CLIENT, NEEDS_MODEL, &rerank, choose},
    {0},
};

const RouteGroup cohere_routes = {routes, cohere_openapi};
