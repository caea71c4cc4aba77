/* The REST bodies of the Open Inference Protocol. Raw tensors follow the first NUL byte of an input. */
#include "server/oip/rest.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/json_mutator.h"
#include "tests/fuzz/support/replies.h"

enum { OVERSTATES_JSON = 16, IS_FOR_REPOSITORY = 32 };

/* What the header Inference-Header-Content-Length says, of the request and then of the reply. */
static int64_t json_size;
static bool has_classes;

static onnxd_error *decode(Call *call) {
    return oip_rest_decode(call, json_size);
}

static onnxd_error *encode(Call *call) {
    has_classes = false;
    for (size_t i = 0; i < oip_notes(call)->output_count; i++)
        has_classes |= oip_notes(call)->outputs[i].classes > 0;
    return oip_rest_encode(call, "echo", 1, &json_size);
}

static const Codec codec = {decode, encode};

static void check_reply(const Echo *echo, Buffer *reply) {
    static const char key[] = ",\"outputs\":[";
    cJSON_Delete(require_json((onnxd_string){reply->data, json_size < 0 ? reply->size : (size_t)json_size}));
    char *outputs = memmem(reply->data, reply->size, key, strlen(key));
    REQUIRE(outputs);
    memcpy(outputs, ", \"inputs\":[", sizeof key - 1);
    if (!has_classes)
        echo_require_same(echo, reply, &codec);
}

static void check_inference(Echo *echo) {
    const char *nul = memchr(echo->body.data, 0, echo->body.size);
    Call call = echo_call(echo, echo->body);
    json_size = nul ? nul - echo->body.data : OIP_ONLY_JSON;
    if (nul)
        memmove(call.body.data + json_size, nul + 1, --call.body.size - json_size);
    if (echo->options & OVERSTATES_JSON)
        json_size += 2;
    REQUIRE(!buffer_terminate(&call.body));
    oip_rest_recognizes(&call);
    if (echo_answer(echo, &call, &codec))
        check_reply(echo, &call.reply);
    call_free(&call);
}

static void check_repository_bodies(const Echo *echo) {
    Call index = echo_call(echo, echo->body), control = echo_call(echo, echo->body);
    is_accepted(oip_rest_read_index(&index.body, echo->limits.max_nesting, &(bool){false}));
    is_accepted(oip_rest_check_control(&control.body, echo->limits.max_nesting));
    call_free(&index);
    call_free(&control);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Echo echo;
    if (!echo_open(&echo, data, size))
        return 0;
    if (echo.options & IS_FOR_REPOSITORY)
        check_repository_bodies(&echo);
    else
        check_inference(&echo);
    echo_close(&echo);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    return json_mutate(data, size, max_size, seed);
}
