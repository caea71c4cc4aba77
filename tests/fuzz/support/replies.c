#include "tests/fuzz/support/replies.h"

#include "engine/json/text.h"
#include "server/protocols/tensorflow/predict.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/fields.h"

#include <zlib.h>

cJSON *require_json(onnxd_string text) {
    REQUIRE(text.size && is_utf8(text));
    char *copy = strndup(text.data, text.size);
    REQUIRE(copy && strlen(copy) == text.size);
    bool quoted = false;
    for (char *c = copy; *c; c++) {
        REQUIRE((unsigned char)*c >= ' ' || (*c == '\n' && !c[1]));
        const char *word = quoted ? NULL : *c == 'N' ? "NaN" : *c == 'I' ? "Infinity" : NULL;
        if (word && strncmp(c, word, strlen(word)) == 0)
            *(char *)memset(c, ' ', strlen(word)) = '0';
        quoted ^= *c == '"';
        c += *c == '\\' && c[1];
    }
    cJSON *json = cJSON_ParseWithOpts(copy, NULL, true);
    REQUIRE(json);
    free(copy);
    return json;
}

static void request_from_json(const Job *job, Buffer *request) {
    onnxd_string reply = {job->reply.data, job->reply.size};
    cJSON_Delete(require_json(reply));
    const char *colon = memchr(reply.data, ':', reply.size);
    buffer_text(request, predict_notes(job)->dialect == DIALECT_ROWS ? "{\"instances\"" : "{\"inputs\"");
    buffer_append(request, colon, reply.data + reply.size - colon);
}

static void request_from_protobuf(const Job *job, Buffer *request) {
    enum { RESPONSE_OUTPUTS = 1, REQUEST_INPUTS = 2 };
    onnxd_string reply = {job->reply.data, job->reply.size};
    for (WireField field; field_take(&reply, &field);) {
        REQUIRE(field.number == RESPONSE_OUTPUTS && field.type == WIRE_BYTES);
        field.number = REQUEST_INPUTS;
        field_append(request, field);
    }
    REQUIRE(!reply.size);
}

void check_predict(Echo *echo, Job *job) {
    if (!echo_answer(echo, job, &predict_protocol))
        return;
    Buffer request = {0};
    if (strcmp(job->sink.type, "application/json") == 0)
        request_from_json(job, &request);
    else
        request_from_protobuf(job, &request);
    /* As a request, this would be a map with the key b64 for the input x. */
    static const char ambiguous[] = "{\"x\":{\"b64\":";
    if (!echo->ports[0].type.key || !request.size ||
        !memmem(request.data, request.size, ambiguous, strlen(ambiguous)))
        echo_require_same(echo, &request, &predict_protocol);
    buffer_free(&request);
}

void append_compressed(Buffer *out, onnxd_string plain, bool gzip) {
    enum { WINDOW_BITS = 9, GZIP_WRAPPER = 16, MEMORY_LEVEL = 1 }; /* the smallest, which start fastest */
    z_stream stream = {(Bytef *)plain.data, plain.size};
    REQUIRE(deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, WINDOW_BITS + gzip * GZIP_WRAPPER, MEMORY_LEVEL,
                         Z_DEFAULT_STRATEGY) == Z_OK);
    stream.avail_out = deflateBound(&stream, plain.size) + 64;
    stream.next_out = (Bytef *)buffer_reserve(out, stream.avail_out);
    REQUIRE(deflate(&stream, Z_FINISH) == Z_STREAM_END);
    out->size += stream.total_out;
    deflateEnd(&stream);
}
