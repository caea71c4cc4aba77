/* POST /models/<name>, as huggingface_hub's InferenceClient calls it: the model's own task, whichever that
 * is. */
#include "server/protocols/common/embed.h"
#include "server/protocols/common/pipeline_json.h"

EMBED(huggingface_openapi, "server/protocols/huggingface/openapi.json");

#define USUAL_THRESHOLD 0.5

/* That client puts the options of embeddings beside "inputs", and all others in "parameters". */
static Status decode(Job *job) {
    const Json *parameters = NULL;
    TRY(pipeline_check(job->target.instance, NULL));
    const char *type = job_header(job, "Content-Type") ?: "";
    Scanner ahead = job_scanner(job, &job->body);
    bool is_file = body_is_photo(job) || (task_takes_photos(job->target.instance->task) &&
                                          json_peek(&ahead) != '{' && !strcasestr(type, "json"));
    TRY(is_file ? pipeline_read_photo_body(job) : body_parse(job) ?: pipeline_read_inputs(job, NULL, "inputs"));
    pipeline_work(job)->options.threshold = USUAL_THRESHOLD;
    TRY(field_of_kind(body_of(job), "parameters", JSON_OBJECT, &parameters));
    return pipeline_read_options(job, body_of(job)) ?: pipeline_read_options(job, parameters);
}

/* A single input has a single answer, but for classified text, where the client takes element 0. */
static Status encode(Job *job) {
    pipeline_begin_reply(job);
    if (json_is(json_get(body_of(job), "inputs"), JSON_ARRAY) || job->task == &text_classification_task ||
        job->task == &reranking_task)
        pipeline_write_answers(job);
    else
        pipeline_write_answer(job, pipeline_work(job)->answers);
    buffer_char(&job->reply, '\n');
    return OK;
}

static const Protocol inference_client = {.decode = decode, .event = encode};

static const Route routes[] = {
    {"POST", "models", "", ACCESS_CLIENT, NEEDS_MODEL, &inference_client},
    {0},
};

const RouteGroup huggingface_routes = {routes, huggingface_openapi};
