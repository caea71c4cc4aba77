#include "tests/fuzz/support/requests.h"

#include "server/base/files.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/json_mutator.h"
#include "tests/fuzz/support/replies.h"

#include <unistd.h>

String take_until(String *rest, char end) {
    const char *found = rest->size ? memchr(rest->data, end, rest->size) : NULL;
    const String part = {rest->data, found ? (size_t)(found - rest->data) : rest->size};
    *rest = (String){part.data + part.size + !!found, rest->size - part.size - !!found};
    return part;
}

static Path take_line(String *rest) {
    const String line = take_until(rest, '\n');
    return path_format("%.*s", (int)line.size, line.data);
}

bool request_read_head(Job *job, String *request) {
    job->route = route_find(job, "POST", take_line(request).text);
    header_list_add(&job->headers, "X-API-Key", "client");
    header_list_add(&job->headers, "Content-Type", take_line(request).text);
    return route_runs_model(job->route);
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

static void check_json(String text, bool is_error) {
    cJSON *json = require_json(text);
    const cJSON *error = cJSON_GetObjectItem(json, "error") ?: json; /* OpenAI and Cohere have objects */
    const char *message = cJSON_GetStringValue(cJSON_GetObjectItem(error, "message") ?: error);
    REQUIRE(!is_error || (message && *message));
    cJSON_Delete(json);
}

/* A stream that has begun comes to its end. */
static void check_events(const char *text) {
    while (strcmp(text, "data: [DONE]\n\n") != 0) {
        const char *end = strstr(text, "\n\n");
        REQUIRE(end && strncmp(text, "data: ", 6) == 0);
        cJSON *json = require_json((String){text + 6, end - text - 6});
        REQUIRE(cJSON_IsArray(cJSON_GetObjectItem(json, "choices")));
        cJSON_Delete(json);
        text = end + 2;
    }
}

void request_check_reply(Job *job, String body) {
    Buffer reply = {0};
    job_append(job, body.data, body.size);
    job_start(job);
    read_reply(&job->sink, &reply);
    const bool is_error = job->sink.status != STATUS_OK;
    if (getenv("FUZZ_VERBOSE"))
        fprintf(stderr, "%d %.200s\n", job->sink.status, reply.data);
    REQUIRE(job->sink.status != STATUS_INTERNAL);
    if (job->streams && !is_error)
        check_events(reply.data);
    else if (is_error || !job->sink.type)
        check_json((String){reply.data, reply.size}, is_error);
    buffer_free(&reply);
}

size_t request_mutate(uint8_t *data, size_t size, size_t max_size, int head_lines, unsigned seed) {
    enum { HEAD_ONCE_IN = 16 };
    String body = {(const char *)data, size};
    for (int i = 0; i < head_lines && seed % HEAD_ONCE_IN; i++)
        take_until(&body, '\n');
    const size_t head = body.size ? size - body.size : 0;
    return head + json_mutate(data + head, size - head, max_size - head, seed);
}
