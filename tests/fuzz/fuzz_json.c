/* The three JSON bodies of :predict, and their replies. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/json_mutator.h"
#include "tests/fuzz/support/replies.h"

enum { ACCEPTS_PROTOBUF = 16 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Echo echo;
    if (!echo_open(&echo, data, size))
        return 0;
    Job *job = echo_job(&echo, echo.body);
    if (echo.options & ACCEPTS_PROTOBUF)
        header_list_add(&job->headers, "Accept", "application/x-protobuf");
    check_predict(&echo, job);
    echo_job_free(job);
    echo_close(&echo);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    return json_mutate(data, size, max_size, seed);
}
