/* Who may call what. */
#ifndef SERVER_KEYS_H
#define SERVER_KEYS_H

#include "config/settings.h"
#include "server/base/status.h"

typedef enum { ACCESS_OPEN, ACCESS_CLIENT, ACCESS_ADMIN } Access;

typedef struct {
    TextList client, admin;
} Keys;

/* Call keys_free afterwards, also when it fails. */
onnxd_error *keys_load(const Settings *settings, Keys *keys);
void keys_free(Keys *keys);
/* The key in an Authorization header, or NULL. */
const char *bearer_key(const char *authorization);
/* `key` is what the client sent, or NULL. The time taken tells nothing of the right keys' contents. */
bool keys_allow(const Keys *keys, Access access, const char *key, Failure *failure);

#endif
