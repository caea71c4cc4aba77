/* The reply's body and headers, and the request's line in the log. */
#include "config/json_memory.h"
#include "engine/json/text.h"
#include "server/codec/predict.h"
#include "server/console/console.h"
#include "server/http/oip.h"
#include "server/monitor/request_log.h"

StatusCode reply_json(Exchange *exchange, StatusCode status, cJSON *json) {
    char *text = json_print_whole(json);
    if (text) {
        write_as_utf8(&exchange->request.call.reply, string_of(text));
        buffer_char(&exchange->request.call.reply, '\n');
    } else {
        succeeds(&exchange->request.failure, out_of_memory());
    }
    cJSON_free(text);
    cJSON_Delete(json);
    return status;
}

cJSON *reply_append(cJSON *array, cJSON *item) {
    if (cJSON_AddItemToArray(array, item))
        return item;
    cJSON_Delete(item);
    return NULL;
}

static bool is_tfs(const Call *call) {
    return call->dialect == DIALECT_ROWS || call->dialect == DIALECT_COLUMNS;
}

/* ONNX Runtime Server's clients look for two other keys. */
static void write_failure(Request *request) {
    String message = string_of(onnxd_error_message(request->failure.error));
    Buffer *out = &request->call.reply;
    buffer_free(out);
    out->budget = NULL; /* the request's own may be what ran out */
    request->call.reply_type = NULL;
    buffer_text(out, "{\"error\":");
    json_write_string(out, message);
    if (request->codec == &predict_codec && !is_tfs(&request->call)) {
        buffer_format(out, ",\"error_code\":%d,\"error_message\":", request->failure.status);
        json_write_string(out, message);
    }
    buffer_text(out, "}\n");
}

static void add_cors_headers(const Exchange *exchange, struct MHD_Response *response, StatusCode status) {
    const char *origin = cors_allowed_origin(exchange);
    MHD_add_response_header(response, "Vary", "Origin");
    if (!origin)
        return;
    MHD_add_response_header(response, "Access-Control-Allow-Origin", origin);
    MHD_add_response_header(response, "Access-Control-Expose-Headers",
                            "X-Request-Id, Retry-After, Inference-Header-Content-Length");
    if (status != STATUS_NO_CONTENT)
        return;
    MHD_add_response_header(response, "Access-Control-Allow-Methods", "GET, POST");
    MHD_add_response_header(response, "Access-Control-Allow-Headers",
                            "Content-Type, Content-Encoding, Authorization, X-API-Key, X-Request-Id, "
                            "Inference-Header-Content-Length");
    MHD_add_response_header(response, "Access-Control-Max-Age", "3600");
}

static void add_headers(const Exchange *exchange, struct MHD_Response *response, StatusCode status) {
    const Call *call = &exchange->request.call;
    if (status != STATUS_NO_CONTENT)
        MHD_add_response_header(response, "Content-Type", call->reply_type ?: "application/json");
    MHD_add_response_header(response, "X-Request-Id", exchange->id);
    if (exchange->request.codec == &predict_codec && !is_tfs(call))
        MHD_add_response_header(response, "x-ms-request-id", exchange->id);
    if (exchange->headers.client_request_id)
        MHD_add_response_header(response, "x-ms-client-request-id", exchange->headers.client_request_id);
    if (status == STATUS_OK)
        infer_add_headers(exchange, response);
    console_add_headers(exchange, response);
    if (status == STATUS_BUSY || status == STATUS_UNAVAILABLE)
        MHD_add_response_header(response, "Retry-After", "1");
    if (status == STATUS_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (status == STATUS_WRONG_METHOD)
        MHD_add_response_header(response, "Allow",
                                *exchange->allowed == 'G' ? "GET, HEAD" : exchange->allowed);
    if (exchange->service->phase != SERVICE_RUNNING)
        MHD_add_response_header(response, "Connection", "close");
    if (exchange->service->settings->cors_origins.count)
        add_cors_headers(exchange, response, status);
}

/* The bytes stay charged to the request's budget until libmicrohttpd has sent and freed them. */
static struct MHD_Response *hand_over(Buffer *reply) {
    static char last_words[] = "{\"error\":\"out of memory\"}\n";
    if (reply->error) /* not even the failure could be written */
        return MHD_create_response_from_buffer(strlen(last_words), last_words, MHD_RESPMEM_PERSISTENT);
    struct MHD_Response *response =
        MHD_create_response_from_buffer_with_free_callback(reply->size, reply->data, onnxd_free);
    if (response)
        reply->data = NULL;
    return response;
}

enum MHD_Result reply_send(Exchange *exchange, StatusCode status) {
    Request *request = &exchange->request;
    Buffer *reply = &request->call.reply;
    if (!succeeds(&request->failure, buffer_check(reply)) || request->failure.error) {
        status = request->failure.status;
        write_failure(request);
    }
    const Version *version = request->target.version;
    log_request(&(LoggedRequest){exchange->id, exchange->method, exchange->url, exchange->spec.name,
                                 version ? &version->number : NULL, status, .since = exchange->arrived,
                                 .error = failure_for_log(&request->failure)});
    watch_enter(exchange->watch, WATCH_SENDING, reply->size);
    struct MHD_Response *response = hand_over(reply);
    enum MHD_Result result = MHD_NO;
    if (response) {
        add_headers(exchange, response, status);
        result = MHD_queue_response(exchange->connection, status, response);
        MHD_destroy_response(response);
    }
    exchange->step = STEP_REPLIED;
    request_close(request);
    return result;
}
