#ifndef SERVER_BASE_FILES_H
#define SERVER_BASE_FILES_H

#include "engine/runtime/buffer.h"
#include "server/base/common.h"

#include <limits.h>

typedef struct {
    char text[PATH_MAX];
} Path;

/* A path that is too long comes out empty, which names no file. */
__attribute__((format(printf, 1, 2))) Path path_format(const char *format, ...);
bool is_folder(const char *path);
bool is_file(const char *path);
/* Describes errno. */
Status file_error(const char *action, const char *path);
/* Appends the file ("-" is the standard input) to `contents`, and terminates it. */
Status file_read(const char *path, Buffer *contents);
Status file_write(const char *path, const Buffer *contents);
/* Makes the folder and its parents, where they are missing. */
Status folder_make(const char *path);

#endif
