#include "server/transport/tls.h"
#include "server/base/log.h"
#include "server/base/watched_file.h"

#include <pthread.h>
#include <stdatomic.h>

struct Certificate {
    gnutls_certificate_credentials_t credentials;
    atomic_size_t references;
};

static WatchedFile chain_file, key_file;
static Certificate *current;
static pthread_mutex_t current_lock = PTHREAD_MUTEX_INITIALIZER;

void certificate_release(Certificate *certificate) {
    if (!certificate || --certificate->references)
        return;
    if (certificate->credentials)
        gnutls_certificate_free_credentials(certificate->credentials);
    free(certificate);
}

Certificate *certificate_attach(gnutls_session_t session) {
    pthread_mutex_lock(&current_lock);
    Certificate *certificate = current;
    certificate->references++;
    pthread_mutex_unlock(&current_lock);
    if (gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, certificate->credentials) == 0)
        return certificate;
    certificate_release(certificate);
    return NULL;
}

static void make_current(Certificate *certificate) {
    pthread_mutex_lock(&current_lock);
    Certificate *old = current;
    current = certificate;
    pthread_mutex_unlock(&current_lock);
    certificate_release(old);
}

static gnutls_datum_t datum_of(const WatchedFile *file) {
    return (gnutls_datum_t){(unsigned char *)file->contents.data, (unsigned)file->contents.size};
}

/* GnuTLS checks that the key is the certificate's. */
static Status take_up_files(void) {
    Certificate *certificate = calloc(1, sizeof *certificate);
    if (!certificate)
        return out_of_memory();
    certificate->references = 1;
    gnutls_datum_t chain = datum_of(&chain_file), key = datum_of(&key_file);
    int result = gnutls_certificate_allocate_credentials(&certificate->credentials);
    if (result >= 0)
        result =
            gnutls_certificate_set_x509_key_mem(certificate->credentials, &chain, &key, GNUTLS_X509_FMT_PEM);
    if (result < 0) {
        certificate_release(certificate);
        return invalid_input("--tls-cert and --tls-key must be PEM files that belong together: %s",
                             gnutls_strerror(result));
    }
    make_current(certificate);
    return NULL;
}

Status tls_load(const Settings *settings) {
    if (!settings->tls_cert)
        return NULL;
    TRY(watched_file_open(&chain_file, settings->tls_cert));
    TRY(watched_file_open(&key_file, settings->tls_key));
    return take_up_files();
}

void tls_reload(bool at_once) {
    bool new_chain = watched_file_changed(&chain_file, at_once);
    bool new_key = watched_file_changed(&key_file, at_once);
    if (!new_chain && !new_key)
        return;
    Status error = take_up_files();
    if (error)
        log_message(LOG_WARNING, "the old certificate stays in force: %s", onnxd_error_message(error));
    else
        log_message(LOG_INFO, "serving a new certificate");
    onnxd_error_free(error);
}

void tls_free(void) {
    make_current(NULL);
    watched_file_free(&chain_file);
    watched_file_free(&key_file);
}
