/* The process's one certificate, which both ports serve and which is replaced while they run.
 *
 * The main thread loads, reloads and frees. A connection holds a reference to the certificate that it began
 * with, and may take and release it on any thread. */
#ifndef SERVER_TRANSPORT_TLS_H
#define SERVER_TRANSPORT_TLS_H

#include "config/settings.h"
#include "server/base/common.h"

#include <gnutls/gnutls.h>

/* What both ports offer, in the words of GnuTLS. */
#define TLS_PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

typedef struct Certificate Certificate;

/* Does nothing without --tls-cert. Call tls_free afterwards, also when it fails. */
Status tls_load(const Settings *settings);
/* Takes up changed files, as watched_file_changed finds them. A pair that is unfit leaves the old in force.
 */
void tls_reload(bool at_once);
void tls_free(void);

/* Gives a session the current certificate, before its handshake. NULL if that fails. */
Certificate *certificate_attach(gnutls_session_t session);
/* Once the session is out of use. Takes NULL. */
void certificate_release(Certificate *certificate);

#endif
