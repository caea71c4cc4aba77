#include "server/grpc/link.h"
#include "server/base/sockets.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

static onnxd_error *tls_check(int result) {
    return result < 0
               ? invalid("cannot serve gRPC with --tls-cert and --tls-key: %s", gnutls_strerror(result))
               : NULL;
}

onnxd_error *tls_load(const Settings *settings, Tls *tls) {
    if (!settings->tls_cert)
        return NULL;
    TRY(tls_check(gnutls_certificate_allocate_credentials(&tls->credentials)));
    TRY(tls_check(gnutls_certificate_set_x509_key_file(tls->credentials, settings->tls_cert,
                                                       settings->tls_key, GNUTLS_X509_FMT_PEM)));
    return tls_check(gnutls_priority_init(&tls->priorities, TLS_PRIORITIES, NULL));
}

void tls_free(Tls *tls) {
    if (tls->priorities)
        gnutls_priority_deinit(tls->priorities);
    if (tls->credentials)
        gnutls_certificate_free_credentials(tls->credentials);
}

bool link_open(Link *link, int socket, const Tls *tls) {
    static const gnutls_datum_t http2 = {(unsigned char *)"h2", 2};
    *link = (Link){socket};
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (!tls->credentials)
        return true;
    gnutls_session_t session;
    if (gnutls_init(&session, GNUTLS_SERVER | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL) < 0)
        return false;
    *link = (Link){socket, session, .shaking_hands = true};
    gnutls_transport_set_int(session, socket);
    return gnutls_priority_set(session, tls->priorities) == 0 &&
           gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, tls->credentials) == 0 &&
           gnutls_alpn_set_protocols(session, &http2, 1, GNUTLS_ALPN_MANDATORY) == 0;
}

static ssize_t plain_outcome(ssize_t result) {
    return result > 0                                          ? result
           : result < 0 && (errno == EAGAIN || errno == EINTR) ? LINK_BLOCKED
                                                               : LINK_CLOSED;
}

/* HTTP/2 forbids renegotiation, so a request for it closes the link like any other error. */
static ssize_t tls_outcome(ssize_t result) {
    return result > 0                                                   ? result
           : result == GNUTLS_E_AGAIN || result == GNUTLS_E_INTERRUPTED ? LINK_BLOCKED
                                                                        : LINK_CLOSED;
}

static int shake_hands(Link *link) {
    int result = link->shaking_hands ? gnutls_handshake(link->session) : 0;
    link->shaking_hands = result < 0;
    return result;
}

ssize_t link_receive(Link *link, void *data, size_t size) {
    if (!link->session)
        return plain_outcome(recv(link->socket, data, size, 0));
    return tls_outcome(shake_hands(link) ?: gnutls_record_recv(link->session, data, size));
}

ssize_t link_send(Link *link, const void *data, size_t size) {
    if (!link->session)
        return plain_outcome(send(link->socket, data, size, MSG_NOSIGNAL));
    return tls_outcome(shake_hands(link) ?: gnutls_record_send(link->session, data, size));
}

bool link_awaits_room(const Link *link) {
    return !link->shaking_hands || gnutls_record_get_direction(link->session) == 1;
}

bool link_is_delivering(const Link *link) {
    int bytes = 0;
    return ioctl(link->socket, TIOCOUTQ, &bytes) == 0 && bytes > 0;
}

void link_end_sending(Link *link) {
    if (link->session)
        gnutls_bye(link->session, GNUTLS_SHUT_WR);
    shutdown(link->socket, SHUT_WR);
}

void link_close(Link *link) {
    if (link->session)
        gnutls_deinit(link->session);
    close(link->socket);
}
