#include "engine/runtime/file.h"
#include "engine/runtime/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static Status read_open_file(int file, Arena *arena, String *text) {
    struct stat status;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode))
        return onnxd_error_new(ONNXD_IO, "not a regular file");
    const size_t size = status.st_size;
    if (size > LARGEST_SIDE_FILE)
        return too_large("larger than %zu MiB", LARGEST_SIDE_FILE >> 20);
    char *data;
    TRY(arena_block(arena, arena->budget, size + BUFFER_PADDING, 1, (void *)&data));
    for (size_t at = 0; at < size;) {
        const ssize_t got = read(file, data + at, size - at);
        if (got <= 0)
            return onnxd_error_new(ONNXD_IO, "%s", got ? strerror(errno) : "it shrank while it was read");
        at += got;
    }
    memset(data + size, 0, BUFFER_PADDING);
    *text = (String){data, size};
    return OK;
}

Status file_read_padded(const char *path, Arena *arena, String *text) {
    *text = (String){0};
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe must not hang the reader */
    if (file < 0 && (errno == ENOENT || errno == ENOTDIR))
        return OK;
    if (file < 0)
        return onnxd_error_new(ONNXD_IO, "%s: %s", basename(path), strerror(errno));
    Status error = read_open_file(file, arena, text);
    close(file);
    return onnxd_error_wrap(error, "%s", basename(path));
}
