/* Who may call what. The main thread loads, reloads and frees; any thread may ask. */
#ifndef SERVER_SERVING_KEYS_H
#define SERVER_SERVING_KEYS_H

#include "config/settings.h"
#include "server/base/status.h"
#include "server/base/watched_file.h"

typedef enum { ACCESS_OPEN, ACCESS_CLIENT, ACCESS_ADMIN } Access;

typedef struct {
    bool is_required; /* fixed at start-up, so that an emptied file opens nothing */
    TextList given;   /* in the settings themselves */
    TextList listed;  /* in the file; replaced under the lock of keys.c */
    WatchedFile file;
} KeyRing;

typedef struct {
    KeyRing client, admin;
} Keys;

/* Call keys_free afterwards, also when it fails. */
Status keys_load(const Settings *settings, Keys *keys);
/* Takes up changed files, as watched_file_changed finds them. */
void keys_reload(Keys *keys, bool at_once);
void keys_free(Keys *keys);
/* The key in an Authorization header, or NULL. */
const char *bearer_key(const char *authorization);
/* `key` is what the client sent, or NULL. The time taken tells nothing of the right keys' contents. */
bool keys_allow(const Keys *keys, Access access, const char *key, Failure *failure);

#endif
