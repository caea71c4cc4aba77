/* The bytes of one connection, in the clear or through TLS. Nothing here blocks. */
#ifndef SERVER_TRANSPORT_GRPC_LINK_H
#define SERVER_TRANSPORT_GRPC_LINK_H

#include "server/transport/tls.h"

typedef struct {
    int socket;
    gnutls_session_t session; /* or NULL */
    Certificate *certificate; /* or NULL */
    bool shaking_hands;
} Link;

enum { LINK_BLOCKED = 0, LINK_CLOSED = -1 };

/* In the clear if `tls` is NULL. Call link_close also when it fails. */
bool link_open(Link *link, int socket, gnutls_priority_t tls);
/* These return a count of bytes, LINK_BLOCKED or LINK_CLOSED. Receive into room for a whole TLS record, or
 * the rest of it would wait unseen. After a blocked send, send the same bytes again. */
ssize_t link_receive(Link *link, void *data, size_t size);
ssize_t link_send(Link *link, const void *data, size_t size);
/* After a blocked send: whether it waits for room, and not for the client's part of the handshake. */
bool link_awaits_room(const Link *link);
/* Whether the client has yet to acknowledge bytes that were sent. */
bool link_is_delivering(const Link *link);
void link_end_sending(Link *link);
void link_close(Link *link);

#endif
