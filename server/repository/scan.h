/* Which models and versions are on the disk. */
#ifndef SERVER_REPOSITORY_SCAN_H
#define SERVER_REPOSITORY_SCAN_H

#include "config/text_proto.h"
#include "server/repository/source.h"

typedef struct {
    char *name;
    char *settings_path, *triton_path; /* neither need exist, and a lone file has no second */
    int64_t number;
    ModelSource source;
    const TextField *entry;    /* or NULL: the model's, in TensorFlow Serving's list */
    uint64_t list_fingerprint; /* of that file */
} Found;

typedef struct Scan {
    /* The file that the model's settings name in each version's folder; empty if they name none. */
    Path (*stated_file)(struct Scan *scan, const char *name, const char *triton_path);
    void *user;

    Buffer found;    /* of Found; where two have the same name and number, the first counts */
    TextField *list; /* which their entries are part of */
    TextList notices;
    Status error;
} Scan;

/* Whether the paths that the settings give exist, and name no model twice. */
Status scan_check_settings(const Settings *settings);
/* Set `stated_file` and `user`, and clear the rest. Call scan_free afterwards, also when they fail. */
Status scan_disk(const Settings *settings, Scan *scan);
Status scan_one_model(const char *folder, Scan *scan);
void scan_free(Scan *scan);
__attribute__((format(printf, 2, 3))) void scan_notice(Scan *scan, const char *format, ...);

static inline size_t scan_count(const Scan *scan) {
    return scan->found.size / sizeof(Found);
}

static inline Found *scan_item(const Scan *scan, size_t index) {
    return (Found *)scan->found.data + index;
}

#endif
