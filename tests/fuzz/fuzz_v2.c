/* The REST bodies of the Open Inference Protocol. Raw tensors follow the first NUL byte of an input. */
#include "server/protocols/oip/rest.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/json_mutator.h"
#include "tests/fuzz/support/replies.h"

enum { OVERSTATES_JSON = 16, IS_FOR_REPOSITORY = 32 };

/* What the header Inference-Header-Content-Length says, of the request and then of the reply. */
static int64_t json_size;
static bool has_classes;

static onnxd_error *decode(Job *job) {
    return oip_rest_decode(job, json_size);
}

static onnxd_error *encode(Job *job) {
    has_classes = false;
    for (size_t i = 0; i < oip_notes(job)->output_count; i++)
        has_classes |= oip_notes(job)->outputs[i].classes > 0;
    return oip_rest_encode(job, "echo", 1, &json_size);
}

static const Protocol protocol = {.decode = decode, .event = encode};

static void check_reply(const Echo *echo, Buffer *reply) {
    static const char key[] = ",\"outputs\":[";
    cJSON_Delete(require_json((onnxd_string){reply->data, json_size < 0 ? reply->size : (size_t)json_size}));
    char *outputs = memmem(reply->data, reply->size, key, strlen(key));
    REQUIRE(outputs);
    memcpy(outputs, ", \"inputs\":[", sizeof key - 1);
    if (!has_classes)
        echo_require_same(echo, reply, &protocol);
}

static void check_inference(Echo *echo) {
    const char *nul = memchr(echo->body.data, 0, echo->body.size);
    Job *job = echo_job(echo, echo->body);
    json_size = nul ? nul - echo->body.data : OIP_ONLY_JSON;
    if (nul)
        memmove(job->body.data + json_size, nul + 1, --job->body.size - json_size);
    if (echo->options & OVERSTATES_JSON)
        json_size += 2;
    REQUIRE(!buffer_terminate(&job->body));
    oip_rest_recognizes(job);
    if (echo_answer(echo, job, &protocol))
        check_reply(echo, &job->reply);
    echo_job_free(job);
}

static void check_repository_bodies(const Echo *echo) {
    Job *index = echo_job(echo, echo->body), *control = echo_job(echo, echo->body);
    is_accepted(oip_rest_read_index(&index->body, echo->limits.max_nesting, &(bool){false}));
    is_accepted(oip_rest_check_control(&control->body, echo->limits.max_nesting));
    echo_job_free(index);
    echo_job_free(control);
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
