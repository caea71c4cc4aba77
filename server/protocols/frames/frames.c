#include "server/protocols/frames/frames.h"
#include "engine/json/text.h"
#include "server/base/words.h"
#include "server/protocols/common/pipeline_json.h"
#include "server/protocols/frames/document.h"
#include "server/protocols/frames/encoding.h"
#include "server/protocols/frames/writer.h"
#include "server/tasks/tensors/tensors.h"

typedef struct {
    size_t rows;
    bool lacks_header; /* the request was CSV without one, so a reply in CSV has none */
} FrameNotes;

static const char csv_type[] = "text/csv", tsv_type[] = "text/tab-separated-values";

/* CSV or TSV if Accept ranks one above JSON; otherwise NULL. */
static const char *negotiate(const Job *job) {
    const char *accept = job_header(job, "Accept"), *best = NULL;
    double best_weight = 0;
    for (Preference range; preference_take(&accept, &range);) {
        const char *type = preference_is(range, csv_type)   ? csv_type
                           : preference_is(range, tsv_type) ? tsv_type
                                                            : NULL;
        if (range.weight > best_weight && (type || preference_is(range, "application/json"))) {
            best = type;
            best_weight = range.weight;
        }
    }
    return best;
}

/* ---- The request ---- */

static Preference content_type(const Job *job) {
    const char *header = job_header(job, "Content-Type");
    Preference type = {string_of("")};
    preference_take(&header, &type);
    return type;
}

static bool declares_csv(const Job *job) {
    Preference type = content_type(job);
    return preference_is(type, csv_type) || preference_is(type, tsv_type) ||
           preference_is(type, "application/csv");
}

/* *value stays as it is if the Content-Type has no such parameter. */
static Status read_type_parameter(Job *job, const char *name, const char **value) {
    for (const char *at = job_header(job, "Content-Type"); at && (at = strchr(at, ';'));) {
        at += strspn(at, "; \t");
        if (strncasecmp(at, name, strlen(name)) != 0 || at[strlen(name)] != '=')
            continue;
        at += strlen(name) + 1;
        at += *at == '"';
        return arena_text(&job->body_arena, (String){at, strcspn(at, "\"; \t")}, value);
    }
    return OK;
}

/* The model's settings, but for what the request says of itself. */
static Status apply_content_type(Job *job, FeatureSet *model) {
    const char *header = "";
    TRY(read_type_parameter(job, "charset", &model->encoding) ?: read_type_parameter(job, "header", &header));
    if (strcasecmp(header, "present") == 0 || strcasecmp(header, "absent") == 0)
        model->header = strcasecmp(header, "present") == 0 ? HEADER_PRESENT : HEADER_ABSENT;
    return OK;
}

static Status convert_body(Job *job, Transcoder *transcoder) {
    Buffer converted = {job->budget};
    Status error = OK;
    for (size_t done = 0; !error && done < job->body.size; done = transcoder->offset) {
        String piece = {job->body.data + done, smaller(job->body.size - done, BUFFER_PIECE)};
        error = transcoder_convert(transcoder, &piece, done + piece.size == job->body.size, &converted)
                    ?: checkpoint_pass(job_checkpoint(job));
    }
    buffer_free(&job->body);
    job->body = converted;
    return error ?: buffer_terminate(&job->body);
}

typedef struct {
    Job *job;
    Scanner json;
} FilterReader;

static Status want_output(void *user) {
    FilterReader *reader = user;
    String name;
    return json_string(&reader->json, &name) ?: tensors_want_output(reader->job, name);
}

static Status read_filter(Job *job, const char *filter) {
    FilterReader reader = {job, job_scanner(job, &job->body)};
    reader.json.at = filter;
    return onnxd_error_wrap(*filter == '"' ? want_output(&reader)
                                           : json_each_item(&reader.json, want_output, &reader),
                            "output_filter");
}

static Status read_table(Job *job, const FeatureSet *model, JsonForm form, FrameIntake *intake) {
    String text = {job->body.data, job->body.size};
    const char *filter = NULL;
    FrameHead head = {0};
    if (form == JSON_DOCUMENT) {
        TRY(document_read(job, model, &head, intake, &filter));
    } else {
        TRY(form == JSON_LINES
                ? lines_read_head(text, model, job->limits->max_nesting, &job->body_arena, &head)
                : csv_read_head(text, model, &job->body_arena, &head));
        TRY(intake_begin(intake, job, &head));
        String rows = {text.data + head.start, text.size - head.start};
        TRY((head.is_csv ? csv_read_rows : lines_read_rows)(intake, rows, head.first_line));
    }
    *(FrameNotes *)job->notes = (FrameNotes){intake->rows.count, head.is_csv && !head.names};
    intake->rows.job = job; /* a table without rows has not set it */
    intake->rows.wants_columns = negotiate(job);
    TRY(rows_submit(&intake->rows));
    return filter && job->task == &tensors_task ? read_filter(job, filter) : OK;
}

/* `curl -d @FILE` drops line ends, which leaves one long row, or a header that has swallowed the rows. */
static Status check_line_ends(const Job *job, size_t rows, Status error) {
    if (rows || strpbrk(job->body.data, "\r\n") || (error && onnxd_error_code(error) != ONNXD_INVALID_INPUT))
        return error;
    return onnxd_error_wrap(error ?: invalid_input("the table has a header and no row"),
                            "the body is not JSON, and as CSV it is one line (curl keeps a file's lines with "
                            "--data-binary, not with -d)");
}

static Status decode(Job *job, JsonForm form) {
    FeatureSet model = *job->target.instance->features;
    const String body = {job->body.data, job->body.size};
    Transcoder transcoder;
    FrameIntake intake = {.number = 1, .ends_table = true};
    if (model.obstacle)
        return invalid_input("%s", model.obstacle);
    if (model.encoding && form != JSON_NOT_AT_ALL && is_utf8(body))
        model.encoding = NULL; /* JSON is UTF-8, however the model's CSV files are saved */
    TRY(arena_alloc(&job->arena, 1, sizeof(FrameNotes), (void *)&job->notes));
    TRY(apply_content_type(job, &model)
            ?: transcoder_open(&transcoder, byte_order_mark_size(body) ? NULL : model.encoding));
    Status error = transcoder.converter ? convert_body(job, &transcoder) : OK;
    if (!error && transcoder.converter && form == JSON_NOT_AT_ALL && !declares_csv(job))
        error = json_form_of(job, &form);
    transcoder_close(&transcoder);
    TRY(error);
    error = read_table(job, &model, form, &intake);
    intake_free(&intake);
    return form == JSON_NOT_AT_ALL ? check_line_ends(job, intake.rows.count, error) : error;
}

/* ---- The reply ---- */

static Status encode_csv(Job *job, const Results *results, const char *type) {
    CsvStyle style = {type == csv_type ? ',' : '\t'};
    String *names;
    TRY(arena_format(&job->arena, &job->sink.type, "%s; charset=utf-8", type));
    if (results->rows && !((const FrameNotes *)job->notes)->lacks_header) {
        TRY(results_names(results, &job->arena, &names));
        csv_write_names(&job->reply, style, names, results->width);
        buffer_char(&job->reply, '\n');
    }
    for (size_t row = 0; row < results->rows && !job->reply.error; row++) {
        csv_write_results(&job->reply, style, results, row);
        buffer_char(&job->reply, '\n');
    }
    return OK;
}

static Status encode(Job *job) {
    const char *type = negotiate(job);
    bool has_answers = task_takes_texts(job->task);
    Results results;
    if (has_answers)
        pipeline_begin_reply(job);
    if (has_answers && !type) {
        buffer_text(&job->reply, "{\"predictions\":");
        pipeline_write_answers(job);
        buffer_text(&job->reply, "}\n");
        return OK;
    }
    TRY(error_recode(rows_results(job, ((const FrameNotes *)job->notes)->rows, &results), ONNXD_INVALID_MODEL,
                     ONNXD_INVALID_INPUT));
    if (type)
        return encode_csv(job, &results, type);
    buffer_text(&job->reply, "{\"predictions\":[");
    for (size_t row = 0; row < results.rows && !job->reply.error; row++) {
        buffer_append(&job->reply, ",", row > 0);
        json_write_prediction(&job->reply, &results, row);
    }
    buffer_text(&job->reply, "]}\n");
    return OK;
}

static const char *mlflow_code(StatusCode status) {
    switch (status) {
    case STATUS_UNAUTHORIZED: return "UNAUTHENTICATED";
    case STATUS_FORBIDDEN: return "PERMISSION_DENIED";
    case STATUS_NOT_FOUND: return "RESOURCE_DOES_NOT_EXIST";
    case STATUS_BUSY: return "REQUEST_LIMIT_EXCEEDED";
    case STATUS_INTERNAL: return "INTERNAL_ERROR";
    case STATUS_UNAVAILABLE: return "TEMPORARILY_UNAVAILABLE";
    case STATUS_DEADLINE: return "DEADLINE_EXCEEDED";
    default: return "BAD_REQUEST";
    }
}

void frames_fail(Job *job) {
    reply_begin_error(job);
    buffer_format(&job->reply, ",\"error_code\":\"%s\",\"message\":", mlflow_code(job->failure.status));
    json_write_string(&job->reply, string_of(onnxd_error_message(job->failure.error)));
    buffer_text(&job->reply, "}\n");
}

static const Protocol frames_protocol = {.event = encode, .fail = frames_fail};

/* JSON that was saved as UTF-16, compressed or given a comment. Its own reader says so better than CSV's. */
static bool is_damaged_json(const Job *job, const char *type) {
    const char *body = job->body.data, *wide = body + 2 * ((unsigned char)*body >= 0xFE);
    bool has_encoding = job->target.instance->features->encoding || strcasestr(type, "utf-16");
    return (!has_encoding && (memcmp(wide, "{\0", 2) == 0 || memcmp(wide, "\0{", 2) == 0)) ||
           memcmp(body, "\x1F\x8B", 2) == 0 || memcmp(body, "//", 2) == 0;
}

/* curl labels any body as a form, so only a type that says JSON rules out CSV. A photo's row names a file,
 * which the daemon must not read. */
bool frames_take_over(Job *job, Status *error) {
    if (task_takes_photos(job->target.instance->task))
        return false;
    JsonForm form;
    *error = json_form_of(job, &form);
    if (*error)
        return true;
    const char *type = job_header(job, "Content-Type") ?: "";
    bool is_json = strcasestr(type, "json") && !strcasestr(type, "utf-16");
    if (form == JSON_FOR_TENSORS ||
        (form == JSON_NOT_AT_ALL && !declares_csv(job) &&
         (is_json || is_damaged_json(job, type) || job->target.instance->features->obstacle)))
        return false;
    job->protocol = &frames_protocol;
    *error = decode(job, form);
    return true;
}
