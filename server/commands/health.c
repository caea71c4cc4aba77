/* onnxd health: asks the daemon on this machine whether it is ready, for images that have no curl. */
#include "server/base/sockets.h"
#include "server/commands/commands.h"

#include <gnutls/gnutls.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

enum { TIMEOUT_SECONDS = 5 };

static const char probe[] = "GET /v2/health/ready HTTP/1.0\r\n\r\n";

typedef struct {
    char text[1024];
    size_t size;
} Answer;

static bool grew(Answer *answer, ssize_t bytes) {
    answer->size += bytes > 0 ? bytes : 0;
    return bytes > 0 && answer->size < sizeof answer->text - 1;
}

static void ask_plainly(int connection, Answer *answer) {
    bool more = send(connection, probe, strlen(probe), 0) > 0;
    while (more)
        more = grew(answer,
                    recv(connection, answer->text + answer->size, sizeof answer->text - 1 - answer->size, 0));
}

/* The certificate is not checked: it names the public host, and nothing secret is sent. */
static void ask_over_tls(int connection, Answer *answer) {
    gnutls_certificate_credentials_t credentials;
    gnutls_session_t session;
    if (gnutls_certificate_allocate_credentials(&credentials) < 0)
        return;
    if (gnutls_init(&session, GNUTLS_CLIENT) >= 0) {
        gnutls_transport_set_int(session, connection);
        bool more = gnutls_set_default_priority(session) >= 0 &&
                    gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, credentials) >= 0 &&
                    gnutls_handshake(session) >= 0 && gnutls_record_send(session, probe, strlen(probe)) > 0;
        while (more)
            more = grew(answer, gnutls_record_recv(session, answer->text + answer->size,
                                                   sizeof answer->text - 1 - answer->size));
        gnutls_deinit(session);
    }
    gnutls_certificate_free_credentials(credentials);
}

const char *health_misuse(const Settings *settings) {
    return settings->arguments.count ? "it takes no arguments; the daemon's address is --host and --port"
                                     : NULL;
}

Status health_command(const Settings *settings) {
    int connection;
    Answer answer = {0};
    signal(SIGPIPE, SIG_IGN);
    TRY(socket_connect(settings->host, (int)settings->port, TIMEOUT_SECONDS, &connection));
    (settings->tls_cert ? ask_over_tls : ask_plainly)(connection, &answer);
    close(connection);
    const char *body = strstr(answer.text, "\r\n\r\n");
    if (!body || strncmp(answer.text, "HTTP/1.", 7) != 0)
        return onnxd_error_new(ONNXD_IO, "no HTTP answer from %s port %d", settings->host,
                               (int)settings->port);
    if (strncmp(answer.text + strlen("HTTP/1.1"), " 200", 4) != 0)
        return onnxd_error_new(ONNXD_IO, "not ready: %.*s", (int)strcspn(body + 4, "\n"), body + 4);
    puts("ready");
    return NULL;
}
