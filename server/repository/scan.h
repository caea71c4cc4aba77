/* Which models and versions are on the disk. */
#ifndef SERVER_REPOSITORY_SCAN_H
#define SERVER_REPOSITORY_SCAN_H

#include "config/settings.h"
#include "server/base/buffer.h"

typedef struct {
    char *path;       /* of the .onnx file */
    bool owns_folder; /* what lies beside it is its own: weights and test data */
} Source;

typedef struct {
    char *name, *settings_path; /* the settings need not exist */
    int64_t number;
    Source source;
} Found;

typedef struct {
    Buffer found; /* of Found; where two have the same name and number, the first counts */
    TextList notices;
    onnxd_error *error;
} Scan;

/* Whether the paths that the settings give exist, and name no model twice. */
onnxd_error *scan_check_settings(const Settings *settings);
/* Call scan_free afterwards, also when it fails. */
onnxd_error *scan_disk(const Settings *settings, Scan *scan);
void scan_free(Scan *scan);
__attribute__((format(printf, 2, 3))) void scan_notice(Scan *scan, const char *format, ...);

/* The name that a lone file is served under: its own, without folder and extension. */
onnxd_string path_stem(const char *path);

#endif
