/* Which of the four bodies a request is, and which its reply will be. */
#include "server/codec/predict.h"
#include "server/base/words.h"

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

static const char *declared_protobuf_type(const Call *call) {
    const char *header = call->content_type;
    Preference type;
    return preference_take(&header, &type) ? protobuf_type(type) : NULL;
}

/* The body decides where it can: a PredictRequest opens with the tag of field 2 or 3, and JSON never does. */
static bool is_protobuf(Call *call) {
    Scanner json = json_scanner(&call->body, 1);
    if (call->body.data[0] == 0x12 || call->body.data[0] == 0x1A)
        return true;
    return json_peek(&json) != '{' && declared_protobuf_type(call);
}

static Status predict_decode(Call *call) {
    call->raw = true;
    return is_protobuf(call) ? protobuf_decode(call) : predict_json_decode(call);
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

static Status predict_encode(Call *call) {
    call->reply_type = json_type;
    if (call->dialect == DIALECT_ROWS)
        return rows_encode(call);
    if (call->dialect == DIALECT_COLUMNS)
        return columns_encode(call);
    if (call->dialect == DIALECT_PROTOBUF)
        call->reply_type = declared_protobuf_type(call) ?: protobuf_types[0];
    call->reply_type = negotiate(call->accept, call->reply_type);
    TRY(call_outputs_as_tensors(call));
    return call->reply_type == json_type ? proto_json_encode(call) : protobuf_encode(call);
}

const Codec predict_codec = {predict_decode, predict_encode};
