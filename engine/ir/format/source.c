#include "engine/ir/format/source.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

/* Small, because a window is filled at every tensor that is skipped. */
enum { WINDOW_SIZE = 4 * SPAN_PEEK_LIMIT };

static Status system_error(void) {
    return onnxd_error_new(ONNXD_IO, "%m");
}

static Status measure_regular_file(int file, uint64_t *size) {
    struct stat status;
    if (fstat(file, &status))
        return system_error();
    if (S_ISDIR(status.st_mode))
        return onnxd_error_new(ONNXD_IO, "this is a directory; name the file in it");
    if (!S_ISREG(status.st_mode))
        return onnxd_error_new(ONNXD_IO, "this is a %s, not a regular file",
                               S_ISFIFO(status.st_mode) ? "pipe" : "device");
    *size = (uint64_t)status.st_size;
    return OK;
}

Status source_open(const char *path, Source *source) {
    *source = (Source){.file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)};
    if (source->file < 0)
        return system_error();
    void *buffer = NULL;
    Status status = measure_regular_file(source->file, &source->size);
    if (!status)
        status = onnxd_alloc(NULL, WINDOW_SIZE, &buffer);
    if (status)
        close(source->file);
    else
        source->window = source->buffer = buffer;
    return status;
}

void source_close(Source *source) {
    if (source->buffer)
        close(source->file);
    onnxd_free(source->buffer);
    *source = (Source){0};
}

static Status read_exactly(int file, uint64_t offset, size_t size, uint8_t *target) {
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(file, target + done, size - done, (off_t)(offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (count == 0)
            return onnxd_error_new(ONNXD_IO, "the file became shorter while it was being read");
        else if (errno != EINTR)
            return system_error();
    }
    return OK;
}

Status source_seek(Source *source, uint64_t offset) {
    size_t size = MIN(source->size - offset, (uint64_t)WINDOW_SIZE);
    source->window_begin = source->window_end = offset;
    TRY(read_exactly(source->file, offset, size, source->buffer));
    source->window_end = offset + size;
    return OK;
}

Status span_copy(Span span, void *target) {
    size_t size = span_size(span);
    if (size == 0)
        return OK;
    if (span.source->buffer && size > SPAN_PEEK_LIMIT)
        return read_exactly(span.source->file, span.at, size, target);
    const uint8_t *bytes;
    TRY(span_peek(span, size, &bytes));
    memcpy(target, bytes, size);
    return OK;
}

Status span_copy_name(Span span, char *name) {
    TRY(span_copy(span, name));
    name[span_size(span)] = '\0';
    if (strlen(name) != span_size(span))
        return invalid_model("the name at byte %" PRIu64 " contains a NUL", span.at);
    return OK;
}
