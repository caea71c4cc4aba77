#ifndef SERVER_BASE_FILES_H
#define SERVER_BASE_FILES_H

#include "server/base/buffer.h"

#include <limits.h>

typedef struct {
    char text[PATH_MAX];
} Path;

/* A path that is too long comes out empty, which names no file. */
__attribute__((format(printf, 1, 2))) Path path_format(const char *format, ...);
bool is_folder(const char *path);
bool is_file(const char *path);
/* Describes errno. */
onnxd_error *file_error(const char *action, const char *path);
/* Appends the file ("-" is the standard input) to `contents`, and terminates it. */
onnxd_error *file_read(const char *path, Buffer *contents);
onnxd_error *file_write(const char *path, const Buffer *contents);
/* Makes the folder and its parents, where they are missing. */
onnxd_error *folder_make(const char *path);

#endif
