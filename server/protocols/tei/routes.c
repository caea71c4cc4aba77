/* The routes of Text Embeddings Inference. It serves one model and names none, so each route goes to the only
 * model of its task, and stands again under /models/<name>. */
#include "engine/json/text.h"
#include "server/protocols/common/choice.h"
#include "server/protocols/common/embed.h"
#include "server/protocols/common/pipeline_json.h"

EMBED(tei_openapi, "server/protocols/tei/openapi.json");

static bool choose_embedder(Job *job) {
    return choose_only_model_for(job, &embeddings_task);
}

static bool choose_reranker(Job *job) {
    return choose_only_model_for(job, &reranking_task);
}

static bool choose_any(Job *job) {
    return choose_only_model_for(job, NULL);
}

/* Its clients count on vectors of length 1 unless they say otherwise. */
static Status decode_embed(Job *job) {
    TRY(pipeline_read_inputs(job, &embeddings_task, "inputs"));
    pipeline_work(job)->options.normalizes = true;
    return pipeline_read_options(job, body_of(job));
}

static Status encode_embed(Job *job) {
    pipeline_begin_reply(job);
    pipeline_write_answers(job);
    buffer_char(&job->reply, '\n');
    return OK;
}

static Status decode_rerank(Job *job) {
    TRY(pipeline_read_documents(job, "texts"));
    return field_bool(body_of(job), "return_text", &(bool){false})
               ?: pipeline_read_options(job, body_of(job));
}

static Status encode_rerank(Job *job) {
    const PipelineWork *work = pipeline_work(job);
    bool returns_text = json_bool_or(json_get(body_of(job), "return_text"), false);
    Buffer *out = &job->reply;
    size_t *order;
    TRY(pipeline_rank_documents(job, &order));
    pipeline_begin_reply(job);
    for (size_t i = 0; i < work->count; i++) {
        const PipelineAnswer *answer = &work->answers[order[i]];
        buffer_format(out, "%s{\"index\":%zu,\"score\":", i ? "," : "[", order[i]);
        write_score(out, answer->findings->score);
        if (returns_text) {
            buffer_text(out, ",\"text\":");
            json_write_string(out, work->inputs[order[i]].second);
        }
        buffer_text(out, answer->was_cut ? ",\"truncated\":true}" : "}");
    }
    buffer_text(out, "]\n");
    return OK;
}

static void write_labels(Buffer *out, const PipelineFacts *facts) {
    buffer_text(out, "\"id2label\":{");
    for (size_t i = 0; i < facts->label_count; i++) {
        buffer_format(out, "%s\"%zu\":", i ? "," : "", i);
        json_write_string(out, facts->labels[i]);
    }
    buffer_text(out, "},\"label2id\":{");
    for (size_t i = 0; i < facts->label_count; i++) {
        buffer_text(out, i ? "," : "");
        json_write_string(out, facts->labels[i]);
        buffer_format(out, ":%zu", i);
    }
    buffer_char(out, '}');
}

static void answer_info(Job *job) {
    const Instance *instance = job->target.instance;
    Buffer *out = &job->reply;
    if (!job_succeeds(job, pipeline_check(instance, NULL)))
        return;
    PipelineFacts facts = pipeline_facts(instance);
    buffer_text(out, "{\"model_id\":");
    json_write_string(out, string_of(job->spec.name));
    buffer_format(out, ",\"model_dtype\":\"float32\",\"task\":\"%s\",\"model_type\":{", instance->task->name);
    if (instance->task == &embeddings_task) {
        buffer_format(out, "\"embedding\":{\"pooling\":\"%s\"", facts.pooling);
    } else {
        buffer_text(out, instance->task == &reranking_task ? "\"reranker\":{" : "\"classifier\":{");
        write_labels(out, &facts);
    }
    buffer_format(out,
                  "}},\"max_input_length\":%zu,\"max_batch_tokens\":%zu,\"max_client_batch_size\":%d,"
                  "\"max_concurrent_requests\":%" PRId64
                  ",\"auto_truncate\":true,\"tokenization_workers\":%d,"
                  "\"version\":\"" ONNXD_VERSION "\"}\n",
                  facts.most_tokens, facts.step_tokens, MOST_PIPELINE_INPUTS, job->limits->max_queue,
                  job->service->threads);
}

static void write_error(Job *job) {
    StatusCode status = job->failure.status;
    reply_begin_error(job);
    buffer_format(&job->reply, ",\"error_type\":\"%s\"}\n",
                  status == STATUS_BUSY          ? "Overloaded"
                  : status == STATUS_UNAVAILABLE ? "Unhealthy"
                  : status >= STATUS_INTERNAL    ? "Backend"
                                                 : "Validation");
}

static const Protocol embed = {body_parse, decode_embed, encode_embed, write_error};
static const Protocol rerank = {body_parse, decode_rerank, encode_rerank, write_error};
static const Protocol info = {.fail = write_error};

static const Route routes[] = {
    {"POST", "embed", NULL, ACCESS_CLIENT, NEEDS_MODEL, &embed, choose_embedder},
    {"POST", "rerank", NULL, ACCESS_CLIENT, NEEDS_MODEL, &rerank, choose_reranker},
    {"GET", "info", NULL, ACCESS_CLIENT, NEEDS_MODEL, &info, choose_any, answer_info},
    {"POST", "models", "/embed", ACCESS_CLIENT, NEEDS_MODEL, &embed},
    {"POST", "models", "/rerank", ACCESS_CLIENT, NEEDS_MODEL, &rerank},
    {"GET", "models", "/info", ACCESS_CLIENT, NEEDS_MODEL, &info, .answer = answer_info},
    {0},
};

const RouteGroup tei_routes = {routes, tei_openapi};
