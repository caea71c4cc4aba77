#include "server/base/files.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

Path path_format(const char *format, ...) {
    Path path;
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(path.text, sizeof path.text, format, arguments) >= (int)sizeof path.text)
        path.text[0] = 0;
    va_end(arguments);
    return path;
}

bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool is_file(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

Status file_error(const char *action, const char *path) {
    return onnxd_error_new(ONNXD_IO, "cannot %s %s: %m", action, path);
}

Status file_read(const char *path, Buffer *contents) {
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rbe");
    struct stat status;
    if (!file)
        return file_error("open", path);
    if (fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode))
        buffer_resize(contents, contents->size + status.st_size + BUFFER_PADDING);
    for (char *room; !feof(file) && !ferror(file) && (room = buffer_reserve(contents, 1));)
        contents->size += fread(room, 1, contents->capacity - contents->size, file);
    Status error = ferror(file) ? file_error("read", path) : buffer_terminate(contents);
    if (file != stdin)
        fclose(file);
    return error;
}

Status file_write(const char *path, const Buffer *contents) {
    FILE *file = fopen(path, "wbe");
    if (!file)
        return file_error("create", path);
    bool written = !contents->size || fwrite(contents->data, contents->size, 1, file) == 1;
    return fclose(file) == 0 && written ? NULL : file_error("write", path);
}

Status folder_make(const char *path) {
    for (size_t end = 1; end <= strlen(path); end++) {
        if (path[end] && path[end] != '/')
            continue;
        Path part = path_format("%.*s", (int)end, path);
        if (mkdir(part.text, 0777) != 0 && errno != EEXIST && !is_folder(part.text))
            return file_error("create", part.text);
    }
    return NULL;
}
