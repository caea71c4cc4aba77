/* Starting and stopping the port. */
#include "server/base/log.h"
#include "server/base/sockets.h"
#include "server/transport/grpc/transport.h"

#include <sys/socket.h>
#include <unistd.h>

static Status start_loops(Grpc *grpc) {
    size_t count = service_io_threads(grpc->service);
    if (!(grpc->loops = calloc(count, sizeof *grpc->loops)))
        return out_of_memory();
    grpc->loop_count = count;
    while (count--) /* the first one last, since it hands connections to the others */
        TRY(loop_start(&grpc->loops[count], grpc));
    return NULL;
}

Status grpc_start(Service *service, Grpc **grpc) {
    const Settings *settings = service->settings;
    int port = (int)settings->grpc_port;
    if (port < 0)
        return NULL;
    Grpc *self = *grpc = calloc(1, sizeof *self);
    if (!self)
        return out_of_memory();
    self->service = service;
    self->listener = -1;
    TAILQ_INIT(&self->spares);
    if (settings->tls_cert && gnutls_priority_init(&self->tls, TLS_PRIORITIES, NULL) < 0)
        return onnxd_error_new(ONNXD_IO, "cannot set up TLS for gRPC");
    TRY(socket_listen(settings->host, &port, "--grpc-port", &self->listener));
    TRY(start_loops(self));
    log_message(LOG_INFO, "serving gRPC on port %d%s", port, settings->tls_cert ? ", with TLS" : "");
    return NULL;
}

void grpc_stop_listening(Grpc *grpc) {
    if (!grpc)
        return;
    grpc->closing = true;
    loop_wake(grpc->loops);
    for (size_t i = 0; i < grpc->loop_count; i++)
        while (!grpc->loops[i].has_caught_up)
            usleep(1000);
}

void grpc_free(Grpc *grpc) {
    if (!grpc)
        return;
    grpc->stopping = true;
    for (size_t i = 0; i < grpc->loop_count; i++)
        if (grpc->loops[i].running)
            loop_wake(&grpc->loops[i]);
    for (size_t i = 0; i < grpc->loop_count; i++)
        loop_join(&grpc->loops[i]);
    if (grpc->listener >= 0)
        close(grpc->listener);
    if (grpc->tls)
        gnutls_priority_deinit(grpc->tls);
    free(grpc->loops);
    free(grpc);
}
