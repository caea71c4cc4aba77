#include "server/serving/keys.h"
#include "server/base/log.h"
#include "server/base/words.h"

#include <pthread.h>

static pthread_rwlock_t listed_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

/* HTTP drops the white space around a header's value, so it cannot be part of a key. */
static Status add_key(TextList *list, String key) {
    key = string_trim(key);
    if (!key.size)
        return invalid_input("a key is only white space");
    return text_list_add(list, key.data, key.size) ? NULL : out_of_memory();
}

/* One key a line; blank lines and lines that begin with '#' are skipped. */
static Status add_lines(TextList *list, const Buffer *file, const char *path) {
    const char *text = file->data;
    if (strlen(text) != file->size)
        return invalid_input("%s holds NUL bytes; save it as UTF-8, not UTF-16", path);
    text += strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    for (size_t size; *text; text += size + strspn(text + size, "\r\n")) {
        size = strcspn(text, "\r\n");
        String line = string_trim((String){text, size});
        if (line.size && *line.data != '#')
            TRY(add_key(list, line));
    }
    return NULL;
}

static Status ring_load(KeyRing *ring, char *const *given, size_t count, const char *path) {
    ring->is_required = count || path;
    for (size_t i = 0; i < count; i++)
        TRY(add_key(&ring->given, string_of(given[i])));
    if (!path)
        return NULL;
    TRY(watched_file_open(&ring->file, path));
    TRY(add_lines(&ring->listed, &ring->file.contents, path));
    return ring->listed.count ? NULL : invalid_input("%s holds no key", path);
}

Status keys_load(const Settings *settings, Keys *keys) {
    TRY(ring_load(&keys->client, settings->api_keys.items, settings->api_keys.count,
                  settings->api_keys_file));
    return ring_load(&keys->admin, &settings->admin_key, settings->admin_key != NULL,
                     settings->admin_key_file);
}

static void ring_reload(KeyRing *ring, bool at_once) {
    if (!watched_file_changed(&ring->file, at_once))
        return;
    TextList keys = {0};
    Status error = add_lines(&keys, &ring->file.contents, ring->file.path);
    if (error) {
        log_message(LOG_WARNING, "the old keys stay in force: %s", onnxd_error_message(error));
        onnxd_error_free(error);
        text_list_free(&keys);
        return;
    }
    pthread_rwlock_wrlock(&listed_lock);
    text_list_free(&ring->listed);
    ring->listed = keys;
    pthread_rwlock_unlock(&listed_lock);
    log_message(keys.count ? LOG_INFO : LOG_WARNING, "%s now holds %zu key%s", ring->file.path, keys.count,
                keys.count == 1 ? "" : "s");
}

void keys_reload(Keys *keys, bool at_once) {
    ring_reload(&keys->client, at_once);
    ring_reload(&keys->admin, at_once);
}

static void ring_free(KeyRing *ring) {
    text_list_free(&ring->given);
    text_list_free(&ring->listed);
    watched_file_free(&ring->file);
}

void keys_free(Keys *keys) {
    ring_free(&keys->client);
    ring_free(&keys->admin);
}

static bool holds(const TextList *list, String sent) {
    unsigned matches = 0;
    for (size_t i = 0; i < list->count; i++) {
        size_t size = strlen(list->items[i]);
        volatile size_t difference = size ^ sent.size;
        for (size_t at = 0; at < size; at++)
            difference |= (unsigned char)(list->items[i][at] ^ sent.data[at % sent.size]);
        matches |= difference == 0;
    }
    return matches;
}

static bool ring_holds(const KeyRing *ring, String sent) {
    pthread_rwlock_rdlock(&listed_lock);
    bool is_listed = holds(&ring->listed, sent);
    pthread_rwlock_unlock(&listed_lock);
    return holds(&ring->given, sent) || is_listed;
}

const char *bearer_key(const char *authorization) {
    static const char scheme[] = "Bearer ";
    return strncasecmp(authorization, scheme, strlen(scheme)) == 0 ? authorization + strlen(scheme) : NULL;
}

bool keys_allow(const Keys *keys, Access access, const char *key, Failure *failure) {
    bool guarded = keys->client.is_required || (access == ACCESS_ADMIN && keys->admin.is_required);
    if (access == ACCESS_OPEN || !guarded)
        return true;
    String sent = string_trim(string_of(key ?: ""));
    if (!sent.size)
        return fail(failure, STATUS_UNAUTHORIZED,
                    "send an API key, as Authorization: Bearer KEY or X-API-Key: KEY");
    bool is_admin = ring_holds(&keys->admin, sent), is_client = ring_holds(&keys->client, sent);
    if (!is_admin && !is_client)
        return fail(failure, STATUS_UNAUTHORIZED, "the API key is not valid");
    return is_admin || access == ACCESS_CLIENT ||
           fail(failure, STATUS_FORBIDDEN, "this route needs the administration key");
}
