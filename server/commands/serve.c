/* onnxd serve: starts the service, waits for signals, and drains. */
#include "server/base/log.h"
#include "server/commands/commands.h"
#include "server/protocols/table.h"
#include "server/serving/shadow.h"
#include "server/tasks/table.h"
#include "server/transport/grpc/grpc.h"
#include "server/transport/http/http.h"
#include "server/transport/tls.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { DRAIN_CHECK_MS = 5, SECRETS_CHECK_MS = 500 };

/* A handler, since threads that a library started before main do not block signals. */
static int signal_event = -1;
static atomic_int stop_signals, interrupts, hangups;

static void note_signal(int number) {
    if (number == SIGINT && interrupts++)
        _exit(128 + SIGINT);
    if (number == SIGHUP)
        hangups++;
    else
        stop_signals++;
    eventfd_write(signal_event, 1);
}

static Status catch_signals(void) {
    signal_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (signal_event < 0)
        return onnxd_error_new(ONNXD_IO, "cannot create an eventfd: %m");
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGHUP, &action, NULL);
    signal(SIGPIPE, SIG_IGN);
    return NULL;
}

/* Not tied to --poll-ms: whoever deploys models by hand still wants a revoked key to stop working. */
static void reload_secrets(Service *service, bool at_once) {
    static int64_t next_look;
    if (!at_once && onnxd_now() < next_look)
        return;
    next_look = onnxd_now() + SECRETS_CHECK_MS * NS_PER_MS;
    keys_reload(&service->keys, at_once);
    tls_reload(at_once);
}

/* Returns after a signal or `timeout_ms`, and soon enough for the next look at the secrets. */
static void wait_for_signal(Service *service, int timeout_ms) {
    if (poll(&(struct pollfd){signal_event, POLLIN}, 1, (int)smaller(timeout_ms, SECRETS_CHECK_MS)) > 0)
        eventfd_read(signal_event, &(eventfd_t){0});
    bool hung_up = atomic_exchange(&hangups, 0);
    reload_secrets(service, hung_up);
    if (hung_up)
        repository_rescan(service->repository);
}

/* Each may be NULL. */
typedef struct {
    Http *http, *metrics;
    Grpc *grpc;
} Listeners;

static void drain(Service *service, const Listeners *ports) {
    service->phase = SERVICE_LEAVING;
    int64_t grace_ms = interrupts ? 0 : service->settings->grace_ms, end = onnxd_now() + grace_ms * NS_PER_MS;
    if (grace_ms)
        log_message(LOG_INFO, "not ready any more; serving for another %" PRId64 " ms", grace_ms);
    for (int64_t left; !interrupts && (left = end - onnxd_now()) > 0;)
        wait_for_signal(service, (int)(left / NS_PER_MS) + 1);
    service->drain_end = onnxd_now() + service->settings->drain_ms * NS_PER_MS;
    http_stop_listening(ports->http);
    http_stop_listening(ports->metrics);
    grpc_stop_listening(ports->grpc);
    service->phase = SERVICE_DRAINING;
    log_message(LOG_INFO, "finishing %zu accepted requests", (size_t)service->in_flight);
    while (service->in_flight) {
        shadow_give_way(service);
        wait_for_signal(service, DRAIN_CHECK_MS);
    }
}

static void log_start(const Service *service) {
    onnxd_engine_info engine = onnxd_engine_describe(service->engine);
    log_message(LOG_INFO,
                "onnxd " ONNXD_VERSION ": %d worker thread%s (%s), isa %s, gemm %s, OpenBLAS core %s",
                engine.threads, engine.threads == 1 ? "" : "s", engine.threads_reason, engine.isa,
                engine.gemm, engine.blas_core);
    log_message(LOG_INFO, "of %zu MiB of memory, requests may use %zu MiB together and %zu MiB each",
                onnxd_system_memory() / MIB, service->total_limit / MIB, service->request_limit / MIB);
}

static void log_takeover(const Settings *settings) {
    const Takeover *takeover = &settings->takeover;
    if (!takeover->server)
        return;
    log_message(LOG_INFO, "read the command line as %s's; the address is still that of --host, %s",
                takeover->server, settings->host);
    Buffer names = {0};
    for (size_t i = 0; i < takeover->ignored.count; i++)
        buffer_format(&names, " --%s", takeover->ignored.items[i]);
    buffer_char(&names, 0);
    if (takeover->ignored.count && !names.error)
        log_message(LOG_INFO, "ignoring flags that only tune %s:%s", takeover->server, names.data);
    buffer_free(&names);
}

static Status open_ports(Service *service, Listeners *ports) {
    const Settings *settings = service->settings;
    const Takeover *takeover = &settings->takeover;
    const char *flag = takeover->server ? takeover->http_flag : "--port";
    TRY(tls_load(settings));
    if (!takeover->no_http)
        TRY(http_start(service, (HttpPort){settings->port, flag}, &ports->http));
    if (takeover->has_metrics_port)
        TRY(http_start(service, (HttpPort){takeover->metrics_port, "--metrics-port", "metrics"},
                       &ports->metrics));
    TRY(grpc_start(service, &ports->grpc));
    if (ports->metrics)
        log_message(LOG_INFO, "serving %s/metrics", http_address(ports->metrics));
    if (ports->http)
        log_message(LOG_INFO, "listening on %s", http_address(ports->http));
    return OK;
}

static Status serve(Service *service) {
    Listeners ports = {0};
    log_start(service);
    log_takeover(service->settings);
    Status error = open_ports(service, &ports);
    if (!error) {
        error = repository_start(service->repository);
        while (!error && !stop_signals)
            wait_for_signal(service, SECRETS_CHECK_MS);
        drain(service, &ports);
    }
    grpc_free(ports.grpc);
    http_free(ports.metrics);
    http_free(ports.http);
    tls_free();
    return error;
}

const char *serve_misuse(const Settings *settings) {
    if (!settings->arguments.count && !settings->models && !settings->takeover.model_base_path &&
        !settings->takeover.model_config_file)
        return "name model files, or a repository with --models";
    return !settings->tls_cert == !settings->tls_key ? NULL : "give --tls-cert and --tls-key together";
}

Status serve_command(const Settings *settings) {
    onnxd_engine *engine;
    Service service = {0};
    log_configure(settings->log_format, settings->log_level);
    TRY(catch_signals());
    TRY(engine_from_settings(settings, &engine));
    Status error = service_init(&service, settings, engine, route_table, &task_table) ?: serve(&service);
    service_free(&service);
    onnxd_engine_free(engine);
    if (!error)
        log_message(LOG_INFO, "stopped");
    return error;
}
