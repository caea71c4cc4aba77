/* The routes of every task, on tiny models. An input is a request of support/requests.h. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/daemon.h"
#include "tests/fuzz/support/requests.h"

static Service *service;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    service = daemon_start("--request-memory-mb=16"); /* a spectrogram takes 1 */
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    String request = {(const char *)data, size};
    Job *job = job_new(service, NULL);
    if (request_read_head(job, &request)) {
        job_admit(job, (int64_t)request.size);
        request_check_reply(job, request);
    }
    job_release(job);
    daemon_settle();
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    return request_mutate(data, size, max_size, 2, seed);
}
