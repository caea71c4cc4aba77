#include "server/keys.h"
#include "server/base/files.h"

static onnxd_error *add_key(TextList *list, const char *key, size_t size) {
    return text_list_add(list, key, size) ? NULL : out_of_memory();
}

/* One key a line; blank lines and lines that begin with '#' are skipped. */
static onnxd_error *add_lines(TextList *list, const char *text) {
    text += strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    while (*(text += strspn(text, " \t\r\n"))) {
        size_t size = strcspn(text, "\r\n");
        while (text[size - 1] == ' ' || text[size - 1] == '\t')
            size--;
        if (*text != '#')
            TRY(add_key(list, text, size));
        text += size;
    }
    return NULL;
}

static onnxd_error *add_file(TextList *list, const char *path) {
    if (!path)
        return NULL;
    Buffer file = {0};
    size_t before = list->count;
    onnxd_error *error = file_read(path, &file);
    if (!error && strlen(file.data) != file.size)
        error = invalid("%s holds NUL bytes; save it as UTF-8, not UTF-16", path);
    if (!error)
        error = add_lines(list, file.data);
    buffer_free(&file);
    /* Otherwise an empty secret would leave the daemon open. */
    return error || list->count > before ? error : invalid("%s holds no key", path);
}

onnxd_error *keys_load(const Settings *settings, Keys *keys) {
    for (size_t i = 0; i < settings->api_keys.count; i++)
        TRY(add_key(&keys->client, settings->api_keys.items[i], strlen(settings->api_keys.items[i])));
    if (settings->admin_key)
        TRY(add_key(&keys->admin, settings->admin_key, strcspn(settings->admin_key, "\r\n")));
    TRY(add_file(&keys->client, settings->api_keys_file));
    return add_file(&keys->admin, settings->admin_key_file);
}

void keys_free(Keys *keys) {
    text_list_free(&keys->client);
    text_list_free(&keys->admin);
}

static bool holds(const TextList *list, onnxd_string sent) {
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

bool keys_allow(const Keys *keys, Access access, const char *key, Failure *failure) {
    bool guarded = keys->client.count || (access == ACCESS_ADMIN && keys->admin.count);
    if (access == ACCESS_OPEN || !guarded)
        return true;
    onnxd_string sent = string_of(key ?: "");
    while (sent.size && (sent.data[sent.size - 1] == ' ' || sent.data[sent.size - 1] == '\t'))
        sent.size--;
    if (!sent.size)
        return fail(failure, STATUS_UNAUTHORIZED,
                    "send an API key, as Authorization: Bearer KEY or X-API-Key: KEY");
    bool is_admin = holds(&keys->admin, sent), is_client = holds(&keys->client, sent);
    if (!is_admin && !is_client)
        return fail(failure, STATUS_UNAUTHORIZED, "the API key is not valid");
    return is_admin || access == ACCESS_CLIENT ||
           fail(failure, STATUS_FORBIDDEN, "this route needs the administration key");
}
