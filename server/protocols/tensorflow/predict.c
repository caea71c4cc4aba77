/* Which of the four bodies a request is, and which its reply will be. */
#include "server/protocols/tensorflow/predict.h"
#include "engine/json/text.h"
#include "server/base/words.h"
#include "server/protocols/frames/frames.h"

static const char json_type[] = "application/json";
static const char *const protobuf_types[] = {"application/octet-stream", "application/x-protobuf",
                                             "application/vnd.google.protobuf", "application/protobuf"};

/* NULL unless it is one of them. */
static const char *protobuf_type(Preference type) {
    for (size_t i = 0; i < COUNT_OF(protobuf_types); i++)
        if (preference_is(type, protobuf_types[i]))
            return protobuf_types[i];
    return NULL;
}

static const char *declared_protobuf_type(const Job *job) {
    const char *header = job_header(job, "Content-Type");
    Preference type;
    return preference_take(&header, &type) ? protobuf_type(type) : NULL;
}

/* The body decides where it can: a PredictRequest opens with the tag of field 2 or 3, and JSON never does. */
static bool is_protobuf(Job *job) {
    Scanner json = json_scanner(&job->body, 1);
    if (job->body.data[0] == 0x12 || job->body.data[0] == 0x1A)
        return true;
    return json_peek(&json) != '{' && declared_protobuf_type(job);
}

static Status predict_decode(Job *job) {
    Status error;
    if (predict_pipeline_takes_over(job, &error) || (!is_protobuf(job) && frames_take_over(job, &error)))
        return error;
    TRY(tensors_begin(job));
    TRY(arena_alloc(&job->arena, 1, sizeof(PredictNotes), (void *)&job->notes));
    predict_notes(job)->raw = true;
    return is_protobuf(job) ? protobuf_decode(job) : predict_json_decode(job);
}

/* Of JSON and the protobuf types, the one that Accept ranks highest; a tie goes to the request's encoding. */
static const char *negotiate(const char *accept, const char *own) {
    const char *best = own;
    double best_weight = 0;
    for (Preference range; preference_take(&accept, &range);) {
        const char *type = preference_is(range, json_type) ? json_type : protobuf_type(range);
        bool wins_tie = range.weight > 0 && (type == json_type) == (own == json_type);
        if (type && (range.weight > best_weight || (range.weight == best_weight && wins_tie))) {
            best = type;
            best_weight = range.weight;
        }
    }
    return best;
}

static Status predict_encode(Job *job) {
    job->sink.type = json_type;
    if (job->task != &tensors_task)
        return predict_pipeline_encode(job);
    if (predict_notes(job)->dialect == DIALECT_ROWS)
        return rows_encode(job);
    if (predict_notes(job)->dialect == DIALECT_COLUMNS)
        return columns_encode(job);
    reply_header(job, "x-ms-request-id", job->id);
    if (predict_notes(job)->dialect == DIALECT_PROTOBUF)
        job->sink.type = declared_protobuf_type(job) ?: protobuf_types[0];
    job->sink.type = negotiate(job_header(job, "Accept"), job->sink.type);
    TRY(tensors_flatten_outputs(job));
    return job->sink.type == json_type ? proto_json_encode(job) : protobuf_encode(job);
}

/* ONNX Runtime Server's clients look for two other keys. */
static void predict_fail(Job *job) {
    Dialect dialect = job->notes ? predict_notes(job)->dialect : DIALECT_UNKNOWN;
    reply_begin_error(job);
    if (dialect != DIALECT_ROWS && dialect != DIALECT_COLUMNS) {
        reply_header(job, "x-ms-request-id", job->id);
        buffer_format(&job->reply, ",\"error_code\":%d,\"error_message\":", job->failure.status);
        json_write_string(&job->reply, string_of(onnxd_error_message(job->failure.error)));
    }
    buffer_text(&job->reply, "}\n");
}

const Protocol predict_protocol = {NULL, predict_decode, predict_encode, predict_fail};
