#include "server/base/watched_file.h"
#include "server/base/files.h"
#include "server/base/log.h"

Status watched_file_open(WatchedFile *file, const char *path) {
    *file = (WatchedFile){strcmp(path, "-") != 0 && is_file(path) ? path : NULL};
    return file_read(path, &file->contents);
}

static bool are_equal(const Buffer *a, const Buffer *b) {
    return a->data && b->data && a->size == b->size && memcmp(a->data, b->data, a->size) == 0;
}

static bool look(WatchedFile *file, Buffer *found) {
    Status error = is_file(file->path) ? file_read(file->path, found)
                                       : invalid_input("%s is gone, or is not a file", file->path);
    if (error && !file->is_unreadable)
        log_message(LOG_WARNING, "%s; what it held stays in force", onnxd_error_message(error));
    file->is_unreadable = error;
    onnxd_error_free(error);
    return !file->is_unreadable;
}

bool watched_file_changed(WatchedFile *file, bool at_once) {
    Buffer found = {0};
    bool differs = file->path && look(file, &found) && !are_equal(&found, &file->contents);
    bool has_settled = differs && (at_once || are_equal(&found, &file->glimpse));
    buffer_free(&file->glimpse);
    if (has_settled) {
        buffer_free(&file->contents);
        file->contents = found;
    } else if (differs) {
        file->glimpse = found;
    } else {
        buffer_free(&found);
    }
    return has_settled;
}

void watched_file_free(WatchedFile *file) {
    buffer_free(&file->contents);
    buffer_free(&file->glimpse);
}
