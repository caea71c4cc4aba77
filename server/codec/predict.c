/* Which of the four bodies a request is, and which its reply will be. */
#include "server/codec/predict.h"

static const char json_type[] = "application/json";
static const char *const protobuf_types[] = {"application/octet-stream", "application/x-protobuf",
                                             "application/vnd.google.protobuf", "application/protobuf"};

static bool is_media_type(const char *header, const char *type) {
    return strcspn(header, ",; \t") == strlen(type) && strncasecmp(header, type, strlen(type)) == 0;
}

/* The protobuf media type that the header begins with, or NULL. */
static const char *protobuf_type(const char *header) {
    for (size_t i = 0; header && i < COUNT_OF(protobuf_types); i++)
        if (is_media_type(header, protobuf_types[i]))
            return protobuf_types[i];
    return NULL;
}

/* The body decides where it can: a PredictRequest opens with the tag of field 2 or 3, and JSON never does. */
static bool is_protobuf(Call *call) {
    Scanner json = json_scanner(&call->body, 1);
    if (call->body.data[0] == 0x12 || call->body.data[0] == 0x1A)
        return true;
    return json_peek(&json) != '{' && protobuf_type(call->content_type);
}

static onnxd_error *predict_decode(Call *call) {
    call->raw = true;
    return is_protobuf(call) ? protobuf_decode(call) : predict_json_decode(call);
}

/* Of JSON and the protobuf types, the one that Accept ranks highest; a tie goes to the request's encoding. */
static const char *negotiate(const char *accept, const char *own) {
    const char *best = own;
    double best_quality = 0;
    for (const char *range = accept; range && *(range += strspn(range, ", \t"));
         range += strcspn(range, ",")) {
        const char *type = is_media_type(range, json_type) ? json_type : protobuf_type(range);
        const char *weight = memmem(range, strcspn(range, ","), "q=", 2);
        double quality = weight ? strtod(weight + 2, NULL) : 1;
        bool wins_tie = quality > 0 && (type == json_type) == (own == json_type);
        if (type && (quality > best_quality || (quality == best_quality && wins_tie))) {
            best = type;
            best_quality = quality;
        }
    }
    return best;
}

static onnxd_error *predict_encode(Call *call) {
    call->reply_type = json_type;
    if (call->dialect == DIALECT_ROWS)
        return rows_encode(call);
    if (call->dialect == DIALECT_COLUMNS)
        return columns_encode(call);
    if (call->dialect == DIALECT_PROTOBUF)
        call->reply_type = protobuf_type(call->content_type) ?: protobuf_types[0];
    call->reply_type = negotiate(call->accept, call->reply_type);
    TRY(call_outputs_as_tensors(call));
    return call->reply_type == json_type ? proto_json_encode(call) : protobuf_encode(call);
}

const Codec predict_codec = {predict_decode, predict_encode};
