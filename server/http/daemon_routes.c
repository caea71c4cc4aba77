/* What the daemon says of itself: its health and its metrics. */
#include "server/console/console.h"
#include "server/monitor/prometheus.h"

static StatusCode answer_text(Exchange *exchange, StatusCode status, const char *json) {
    buffer_text(&exchange->request.call.reply, json);
    return status;
}

StatusCode answer_root(Exchange *exchange) {
    if (console_is_wanted(exchange))
        return answer_console(exchange);
    return answer_text(exchange, STATUS_OK,
                       "{\"status\":\"alive\",\"name\":\"onnxd\",\"version\":\"" ONNXD_VERSION "\"}\n");
}

StatusCode answer_live(Exchange *exchange) {
    return answer_text(exchange, STATUS_OK, "{\"live\":true}\n");
}

static StatusCode answer_readiness(Exchange *exchange, bool ready) {
    if (ready)
        return answer_text(exchange, STATUS_OK, "{\"ready\":true}\n");
    const Service *service = exchange->service;
    buffer_format(&exchange->request.call.reply, "{\"ready\":false,\"error\":\"%s\"}\n",
                  service->phase != SERVICE_RUNNING             ? "the daemon is shutting down"
                  : repository_has_started(service->repository) ? "no model takes requests; the log says why"
                                                                : "the models are loading");
    return STATUS_UNAVAILABLE;
}

StatusCode answer_ready(Exchange *exchange) {
    return answer_readiness(exchange, service_is_ready(exchange->service));
}

/* The platforms that ask this deploy one model, so they need it also under --model-control. */
StatusCode answer_ping(Exchange *exchange) {
    Service *service = exchange->service;
    return answer_readiness(exchange,
                            service_is_ready(service) && repository_can_answer(service->repository));
}

StatusCode answer_metrics(Exchange *exchange) {
    exchange->request.call.reply_type = "text/plain; version=0.0.4; charset=utf-8";
    prometheus_write(exchange->service, &exchange->request.call.reply);
    return STATUS_OK;
}
