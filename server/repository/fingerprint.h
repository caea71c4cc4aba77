/* Noticing that files changed, without reading them. Links are followed. */
#ifndef SERVER_REPOSITORY_FINGERPRINT_H
#define SERVER_REPOSITORY_FINGERPRINT_H

#include "config/settings.h"
#include "server/repository/source.h"

/* 0 if the file does not exist. */
uint64_t file_fingerprint(const char *path);

/* The files that one load read or looked for. A change to any of them loads the version again. */
typedef struct {
    TextList paths;
    uint64_t fingerprint; /* of each as it was when it was added */
    int64_t quiet_ns;     /* how long the version has been seen not to change */
    bool unfinished;      /* the last of them is still being written */
    bool lacked_memory;   /* the load was refused by the daemon's budget */
} WatchList;

/* Call it before reading any file that a version depends on, also one that may not exist. An error must end
 * the load, which is tried again later. A command has no list, and passes NULL. */
Status watch_list_add(WatchList *list, const char *path);
/* What `fingerprint` would be now. */
uint64_t watch_list_survey(const WatchList *list);
void watch_list_free(WatchList *list);

/* Covers the model file and its test data. */
uint64_t source_fingerprint(const ModelSource *source);
/* The bytes of the model file and of weight files named after it: an estimate, for before it is read. */
size_t source_size(const ModelSource *source);

#endif
