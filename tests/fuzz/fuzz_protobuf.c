/* The protobuf body of :predict, its replies, the inflation of any body, and the files of test data. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/fields.h"
#include "tests/fuzz/support/replies.h"

enum { IS_TEST_DATA = 8, ACCEPTS_JSON = 16, IS_COMPRESSED = 32, GETS_COMPRESSED = 64, AS_GZIP = 128 };

static bool inflate_within(Buffer *body, size_t max_size) {
    bool overflows = false;
    return is_accepted(body_inflate(body, max_size, (Checkpoint){0}, &overflows)) && !overflows;
}

/* In two members where it is gzip. Only a limit may keep it from coming back as it was. */
static void check_inflation(const Echo *echo) {
    onnxd_string plain = echo->body;
    bool gzip = echo->options & AS_GZIP;
    size_t first = gzip ? plain.size / 3 : 0;
    Buffer body = {0};
    if (gzip)
        append_compressed(&body, (onnxd_string){plain.data, first}, gzip);
    append_compressed(&body, (onnxd_string){plain.data + first, plain.size - first}, gzip);
    bool inflated = inflate_within(&body, echo->limits.max_body);
    REQUIRE(inflated == (plain.size <= echo->limits.max_body));
    REQUIRE(!inflated || (body.size == plain.size && memcmp(body.data, plain.data, plain.size) == 0));
    buffer_free(&body);
}

static void check_encoding(const onnxd_value *value, onnxd_encoding encoding) {
    size_t size = onnxd_value_encode(value, &encoding, NULL);
    char *message = malloc(larger(size, 1));
    onnxd_decoded again;
    REQUIRE(message && onnxd_value_encode(value, &encoding, message) == size);
    REQUIRE(!onnxd_value_decode(NULL, encoding.type, message, size, &again));
    require_same_value(value, again.value);
    onnxd_value_release(again.value);
    free(message);
}

/* Unlike a request, such a file can hold a sequence, a map or an optional. */
static void check_test_data(const Echo *echo) {
    onnxd_type type = echo->ports[0].type;
    onnxd_decoded decoded;
    if (!type.dtype ||
        !is_accepted(onnxd_value_decode(echo->budget, type, echo->body.data, echo->body.size, &decoded)))
        return;
    check_encoding(decoded.value, (onnxd_encoding){type, "name", true});
    check_encoding(decoded.value, (onnxd_encoding){type, NULL, false});
    onnxd_value_release(decoded.value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Echo echo;
    if (!echo_open(&echo, data, size))
        return 0;
    if (echo.options & IS_TEST_DATA)
        check_test_data(&echo);
    if (echo.options & GETS_COMPRESSED)
        check_inflation(&echo);
    Job *job = echo_job(&echo, echo.body);
    header_list_add(&job->headers, "Content-Type", "application/x-protobuf");
    if (echo.options & ACCEPTS_JSON)
        header_list_add(&job->headers, "Accept", "application/json");
    if (!(echo.options & IS_COMPRESSED) || inflate_within(&job->body, echo.limits.max_body))
        check_predict(&echo, job);
    echo_job_free(job);
    echo_close(&echo);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    return fields_mutate(data, size, max_size, ECHO_HEAD, seed);
}
