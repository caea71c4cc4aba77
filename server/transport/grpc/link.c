#include "server/transport/grpc/link.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

bool link_open(Link *link, int socket, gnutls_priority_t tls) {
    static const gnutls_datum_t http2 = {(unsigned char *)"h2", 2};
    *link = (Link){socket};
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (!tls)
        return true;
    gnutls_session_t session;
    if (gnutls_init(&session, GNUTLS_SERVER | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL) < 0)
        return false;
    *link = (Link){socket, session, certificate_attach(session), .shaking_hands = true};
    gnutls_transport_set_int(session, socket);
    return link->certificate && gnutls_priority_set(session, tls) == 0 &&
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
    certificate_release(link->certificate);
    close(link->socket);
}
