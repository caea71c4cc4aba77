/* :predict with texts or photos in place of tensors. Only a body that the graph itself could not take is read
 * so. */
#include "engine/json/number.h"
#include "server/protocols/common/pipeline_json.h"
#include "server/protocols/tensorflow/predict.h"

static size_t required_inputs(const onnxd_signature *signature) {
    size_t count = 0;
    for (size_t i = 0; i < signature->input_count; i++)
        count += port_is_required(&signature->inputs[i]);
    return count;
}

/* A tensor's numbers may be in quotes. */
static bool at_quoted_number(const Scanner *json) {
    double number;
    const char *end = double_read(json->at + 1, &number);
    return end && *end == '"';
}

/* An object of tensors may have other members too, and one may be named "text". */
static bool at_object_of_them(const onnxd_signature *signature, Scanner json) {
    bool has_one = false;
    for (bool more = json_take(&json, '{'); more && json_peek(&json) == '"';) {
        const char *start = json.at + 1;
        if (!json_passes(&json))
            return false;
        String key = {start, json.at - 1 - start};
        if (port_find(signature->inputs, signature->input_count, key) < signature->input_count)
            return false;
        has_one |= string_is(key, "b64") || string_is(key, "text");
        more = json_take(&json, ':') && json_passes(&json) && json_take(&json, ',');
    }
    return has_one;
}

static bool at_texts_or_photos(const Job *job, Scanner json) {
    int depth = json_take(&json, '[');
    depth += json_take(&json, '[');
    if (json_peek(&json) == '"')
        return !depth || required_inputs(job->signature) > 1 || !at_quoted_number(&json);
    return depth < 2 && at_object_of_them(job->signature, json);
}

/* Where the task's kind is not even known, strings may be the graph's own. */
static bool may_take_them(const Job *job) {
    const Instance *instance = job->target.instance;
    for (size_t i = 0; i < job->signature->input_count; i++)
        if (job->signature->inputs[i].type.dtype == ONNXD_STRING)
            return false;
    return instance->task ? task_takes_texts(instance->task) || task_takes_photos(instance->task)
                          : instance->task_problem != NULL;
}

/* Reads no further than the first of the two members, since a body of tensors can be long. */
static Dialect find_dialect(Job *job) {
    Scanner json = job_scanner(job, &job->body);
    for (bool more = json_take(&json, '{'); more;) {
        Dialect dialect = json_take_word(&json, "\"instances\"") ? DIALECT_ROWS
                          : json_take_word(&json, "\"inputs\"")  ? DIALECT_COLUMNS
                                                                 : DIALECT_UNKNOWN;
        if (dialect)
            return json_take(&json, ':') && at_texts_or_photos(job, json) ? dialect : DIALECT_UNKNOWN;
        more = json_passes(&json) && json_take(&json, ':') && json_passes(&json) && json_take(&json, ',');
    }
    return DIALECT_UNKNOWN;
}

static Status decode(Job *job, Dialect dialect) {
    const Json *parameters = NULL;
    TRY(arena_alloc(&job->arena, 1, sizeof(PredictNotes), (void *)&job->notes));
    predict_notes(job)->dialect = dialect;
    if (body_is_photo(job))
        return pipeline_read_photo_body(job);
    TRY(body_parse(job));
    if (json_get(body_of(job), "instances") && json_get(body_of(job), "inputs"))
        return invalid_input("give one of \"instances\" and \"inputs\", once");
    TRY(pipeline_read_inputs(job, NULL, dialect == DIALECT_ROWS ? "instances" : "inputs"));
    TRY(field_of_kind(body_of(job), "parameters", JSON_OBJECT, &parameters));
    return pipeline_read_options(job, parameters);
}

bool predict_pipeline_takes_over(Job *job, Status *error) {
    Dialect dialect = !may_take_them(job)  ? DIALECT_UNKNOWN
                      : body_is_photo(job) ? DIALECT_ROWS
                                           : find_dialect(job);
    if (dialect)
        *error = decode(job, dialect);
    return dialect;
}

Status predict_pipeline_encode(Job *job) {
    const PipelineWork *work = pipeline_work(job);
    size_t cut = pipeline_begin_reply(job), listed = 0;
    buffer_text(&job->reply,
                predict_notes(job)->dialect == DIALECT_ROWS ? "{\"predictions\":" : "{\"outputs\":");
    pipeline_write_answers(job);
    for (size_t i = 0; i < work->count; i++)
        if (work->answers[i].was_cut)
            buffer_format(&job->reply, "%s%zu", listed++ ? "," : ",\"truncated\":[", i);
    buffer_text(&job->reply, cut ? "]}\n" : "}\n");
    return OK;
}
