/* What the daemon says of itself: its health and its metrics. */
#include "server/console/console.h"
#include "server/monitor/prometheus.h"

static Status answer_text(Exchange *exchange, Status status, const char *json) {
    buffer_text(&exchange->request.call.reply, json);
    return status;
}

Status answer_root(Exchange *exchange) {
    if (console_is_wanted(exchange))
        return answer_console(exchange);
    return answer_text(exchange, STATUS_OK,
                       "{\"status\":\"alive\",\"name\":\"onnxd\",\"version\":\"" ONNXD_VERSION "\"}\n");
}

Status answer_live(Exchange *exchange) {
    return answer_text(exchange, STATUS_OK, "{\"live\":true}\n");
}

Status answer_ready(Exchange *exchange) {
    if (service_is_ready(exchange->service))
        return answer_text(exchange, STATUS_OK, "{\"ready\":true}\n");
    return answer_text(exchange, STATUS_UNAVAILABLE,
                       exchange->service->phase == SERVICE_RUNNING
                           ? "{\"ready\":false,\"error\":\"the models are loading\"}\n"
                           : "{\"ready\":false,\"error\":\"the daemon is shutting down\"}\n");
}

static void note_usable(const Model *model, void *found) {
    *(bool *)found |= model_is_usable(model);
}

/* A platform that deploys one model must not take an endpoint whose model is broken for a healthy one. */
Status answer_ping(Exchange *exchange) {
    bool found = false;
    repository_visit(exchange->service->repository, NULL, note_usable, &found);
    if (found)
        return answer_ready(exchange);
    return answer_text(exchange, STATUS_UNAVAILABLE, "{\"ready\":false,\"error\":\"no model has loaded\"}\n");
}

Status answer_metrics(Exchange *exchange) {
    exchange->request.call.reply_type = "text/plain; version=0.0.4; charset=utf-8";
    prometheus_write(exchange->service, &exchange->request.call.reply);
    return STATUS_OK;
}
