#include "server/keys.h"
#include "server/base/files.h"

#include <ctype.h>

/* HTTP drops the white space around a header's value, so it cannot be part of a key. */
static onnxd_string trimmed(onnxd_string text) {
    while (text.size && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    while (text.size && isspace((unsigned char)*text.data))
        text = (onnxd_string){text.data + 1, text.size - 1};
    return text;
}

static onnxd_error *add_key(TextList *list, onnxd_string key) {
    key = trimmed(key);
    if (!key.size)
        return invalid("a key is only white space");
    return text_list_add(list, key.data, key.size) ? NULL : out_of_memory();
}

/* One key a line; blank lines and lines that begin with '#' are skipped. */
static onnxd_error *add_lines(TextList *list, const char *text) {
    text += strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    for (size_t size; *text; text += size + strspn(text + size, "\r\n")) {
        size = strcspn(text, "\r\n");
        onnxd_string line = trimmed((onnxd_string){text, size});
        if (line.size && *line.data != '#')
            TRY(add_key(list, line));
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
        TRY(add_key(&keys->client, string_of(settings->api_keys.items[i])));
    if (settings->admin_key)
        TRY(add_key(&keys->admin, string_of(settings->admin_key)));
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

const char *bearer_key(const char *authorization) {
    static const char scheme[] = "Bearer ";
    return strncasecmp(authorization, scheme, strlen(scheme)) == 0 ? authorization + strlen(scheme) : NULL;
}

bool keys_allow(const Keys *keys, Access access, const char *key, Failure *failure) {
    bool guarded = keys->client.count || (access == ACCESS_ADMIN && keys->admin.count);
    if (access == ACCESS_OPEN || !guarded)
        return true;
    onnxd_string sent = trimmed(string_of(key ?: ""));
    if (!sent.size)
        return fail(failure, STATUS_UNAUTHORIZED,
                    "send an API key, as Authorization: Bearer KEY or X-API-Key: KEY");
    bool is_admin = holds(&keys->admin, sent), is_client = holds(&keys->client, sent);
    if (!is_admin && !is_client)
        return fail(failure, STATUS_UNAUTHORIZED, "the API key is not valid");
    return is_admin || access == ACCESS_CLIENT ||
           fail(failure, STATUS_FORBIDDEN, "this route needs the administration key");
}
