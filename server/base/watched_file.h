/* A small file that is read again while the daemon runs. Contents are compared, not times, so renames,
 * swapped links and copies that keep the time all count. One thread uses it. */
#ifndef SERVER_BASE_WATCHED_FILE_H
#define SERVER_BASE_WATCHED_FILE_H

#include "engine/runtime/buffer.h"
#include "server/base/common.h"

typedef struct {
    const char *path; /* borrowed; NULL if there is nothing to read again */
    Buffer contents;  /* terminated; as they last settled */
    Buffer glimpse;   /* what the last look found, if that was something else */
    bool is_unreadable;
} WatchedFile;

/* Reads it for the first time. A pipe is read only this once. Free it afterwards, also when this fails. */
Status watched_file_open(WatchedFile *file, const char *path);
/* Whether `contents` is new. A file may be half written, so two looks in a row must agree, unless `at_once`.
 * One that cannot be read keeps its contents, and the log says so. */
bool watched_file_changed(WatchedFile *file, bool at_once);
void watched_file_free(WatchedFile *file);

#endif
