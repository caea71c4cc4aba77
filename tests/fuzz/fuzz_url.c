/* Paths, queries and header values, through the whole HTTP transport.
 *
 * An input is "METHOD TARGET", lines of headers, an empty line and a body. The framing is added here, since
 * libmicrohttpd's parser is not what is being tested. */
#include "server/transport/http/exchange.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/support/daemon.h"
#include "tests/fuzz/support/replies.h"

#include <cJSON.h>
#include <unistd.h>

static Http *http;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    REQUIRE(!http_start(daemon_start("--request-memory-mb=1"), (HttpPort){0, "--port"}, &http));
    return 0;
}

static void write_request(Buffer *out, onnxd_string input) {
    const char *gap = memmem(input.data, input.size, "\n\n", 2), *end = input.data + input.size;
    const char *head_end = gap ?: end, *body = gap ? gap + 2 : end;
    for (const char *line = input.data; line <= head_end; line++) {
        bool is_first = line == input.data;
        for (; line < head_end && *line != '\n'; line++)
            buffer_char(out, *line && *line != '\r' ? *line : '?');
        if (is_first)
            buffer_format(out, " HTTP/1.1\r\nConnection: close\r\nContent-Length: %td\r\nHost: h",
                          end - body);
        buffer_text(out, "\r\n");
    }
    buffer_text(out, "\r\n");
    buffer_append(out, body, end - body);
}

static void check_json(int status, onnxd_string body) {
    cJSON *json = require_json(body);
    const cJSON *error = cJSON_GetObjectItem(json, "error") ?: json; /* OpenAI and Cohere have objects */
    const char *message = cJSON_GetStringValue(cJSON_GetObjectItem(error, "message") ?: error);
    REQUIRE(status < STATUS_BAD_REQUEST || (message && *message));
    cJSON_Delete(json);
}

/* Only our own replies have a request id. */
static void check_reply(Buffer *reply, bool has_body) {
    static const char interim[] = "HTTP/1.1 100 Continue\r\n\r\n";
    REQUIRE(!buffer_terminate(reply));
    char *head = reply->data + (strncmp(reply->data, interim, strlen(interim)) == 0 ? strlen(interim) : 0);
    char *gap = strstr(head, "\r\n\r\n");
    if (!gap)
        return;
    gap[2] = 0;
    if (!strstr(head, "\r\nX-Request-Id: "))
        return;
    for (const char *c = head; *c; c++)
        REQUIRE((*c >= ' ' && *c <= '~') || (*c == '\r' && *++c == '\n'));
    int status = (int)strtol(head + strlen("HTTP/1.1 "), NULL, 10);
    REQUIRE(status >= STATUS_OK && (status < STATUS_INTERNAL || status == STATUS_UNAVAILABLE));
    bool is_json =
        strstr(head, "\r\nContent-Type: application/json\r\n") && !strstr(head, "\r\nContent-Encoding:");
    REQUIRE(is_json || status < STATUS_BAD_REQUEST);
    if (is_json && has_body)
        check_json(status, (onnxd_string){gap + 4, reply->data + reply->size - gap - 4});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Buffer request = {0}, reply = {0};
    write_request(&request, (onnxd_string){(const char *)data, size});
    int server, client = daemon_socket_pair(&server);
    daemon_send(client, &request);
    REQUIRE(service_take_connection(http->service));
    http_loop_post(http->loops, server);
    while (daemon_receive(client, &reply))
        continue;
    close(client);
    check_reply(&reply, strncasecmp(request.data, "HEAD ", 5) != 0);
    buffer_free(&request);
    buffer_free(&reply);
    daemon_settle();
    return 0;
}
