#include "tests/fuzz/support/daemon.h"

#include "server/base/log.h"
#include "server/protocols/table.h"
#include "server/tasks/table.h"
#include "tests/fuzz/fuzz.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#define AWAIT(condition)                                                            \
    for (int64_t end = onnxd_now() + 120 * NS_PER_SECOND; !(condition); usleep(20)) \
    REQUIRE(onnxd_now() < end)

static Settings settings;
static Service service;

Service *daemon_start(char *memory_flag) {
    char *flags[] = {"--port=0",
                     "--grpc-port=0",
                     "--io-threads=1",
                     "--poll-ms=0",
                     "--max-body-mb=1",
                     memory_flag,
                     "--max-queue=3",
                     "--model-control",
                     "--api-keys=client",
                     "--admin-key=admin",
                     "--cors-origins=http://localhost:3000/",
                     "--health-route=/v1/endpoints/e",
                     "--predict-route=/v1/endpoints/e:predict"};
    Complaint complaint;
    onnxd_engine *engine;
    REQUIRE(settings_read(FOR_SERVE, COUNT_OF(flags), flags, &settings, &complaint));
    REQUIRE(settings.models && "set ONNXD_MODELS");
    log_configure("text", "warning");
    REQUIRE(!onnxd_engine_new(&(onnxd_engine_options){.threads = 1}, &engine));
    REQUIRE(!service_init(&service, &settings, engine, route_table, &task_table) &&
            !repository_start(service.repository));
    AWAIT(service_is_ready(&service));
    return &service;
}

int daemon_socket_pair(int *server) {
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0);
    *server = ends[0];
    return ends[1];
}

void daemon_send(int socket, const Buffer *bytes) {
    send(socket, bytes->data, bytes->size, MSG_NOSIGNAL);
}

bool daemon_receive(int socket, Buffer *bytes) {
    enum { CHUNK = 8 << 10 };
    ssize_t size;
    do
        size = recv(socket, buffer_reserve(bytes, CHUNK), CHUNK, 0);
    while (size < 0 && errno == EINTR); /* libFuzzer has a timer */
    bytes->size += size > 0 ? size : 0;
    return size > 0;
}

static void require_no_bug(const Metrics *metrics) {
    for (size_t i = 0; i < COUNTED_STATUSES; i++)
        REQUIRE(counted_statuses[i] != STATUS_INTERNAL || !metrics->requests[i]);
}

static void restore_model(const Model *model, void *changed) {
    for (const Version *version = model->versions; version; version = version->next) {
        REQUIRE(version->queue.waiting == 0);
        require_no_bug(&version->metrics);
    }
    if (model->unloaded) {
        ((Model *)model)->unloaded = false;
        *(bool *)changed = true;
    }
}

static atomic_bool rescanned;

static void note_rescan(Waiter *waiter) {
    (void)waiter;
    rescanned = true;
}

void daemon_settle(void) {
    AWAIT(!service.connections && !service.in_flight && !service_memory_in_use(&service));
    require_no_bug(&service.unmatched);
    bool changed = false;
    repository_visit(service.repository, NULL, restore_model, &changed);
    if (changed) {
        Waiter waiter = {.ready = note_rescan};
        rescanned = false;
        repository_await(service.repository, &waiter);
        AWAIT(rescanned);
    }
}
