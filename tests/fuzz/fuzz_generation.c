/* The bodies of /v1/chat/completions and, if they have a "prompt", of /v1/completions, on a tiny decoder. */
#include "server/serving/job.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/daemon.h"
#include "tests/fuzz/support/json_mutator.h"
#include "tests/fuzz/support/replies.h"

#include <cJSON.h>
#include <unistd.h>

static Service *service;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    service = daemon_start();
    return 0;
}

static void read_reply(Sink *sink, Buffer *reply) {
    char piece[4096];
    for (ssize_t size = 0; size != SINK_ENDED;) {
        size = sink_is_ready(sink) ? sink_read(sink, piece, sizeof piece) : 0;
        REQUIRE(size != SINK_BROKEN);
        buffer_append(reply, piece, MAX(size, 0));
        if (!size)
            usleep(20);
    }
    REQUIRE(!buffer_terminate(reply));
}

static void check_object(String text, bool is_error) {
    cJSON *json = require_json(text);
    REQUIRE(is_error ? cJSON_IsString(cJSON_GetObjectItem(cJSON_GetObjectItem(json, "error"), "message"))
                     : cJSON_IsArray(cJSON_GetObjectItem(json, "choices")));
    cJSON_Delete(json);
}

/* A stream that has begun comes to its end. */
static void check_events(const char *text) {
    while (strcmp(text, "data: [DONE]\n\n") != 0) {
        const char *end = strstr(text, "\n\n");
        REQUIRE(end && strncmp(text, "data: ", 6) == 0);
        check_object((String){text + 6, end - text - 6}, false);
        text = end + 2;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Job *job = job_new(service, NULL);
    Buffer reply = {0};
    header_list_add(&job->headers, "X-API-Key", "client");
    job->route = route_find(job, "POST",
                            memmem(data, size, "\"prompt\"", 8) ? "/v1/completions" : "/v1/chat/completions");
    if (job_admit(job, (int64_t)size))
        job_append(job, data, size);
    job_start(job);
    read_reply(&job->sink, &reply);
    if (job->streams && job->sink.status == STATUS_OK)
        check_events(reply.data);
    else
        check_object((String){reply.data, reply.size}, job->sink.status != STATUS_OK);
    buffer_free(&reply);
    job_release(job);
    daemon_settle();
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
    return json_mutate(data, size, max_size, seed);
}
