#include "server/repository/fingerprint.h"

#include <dirent.h>
#include <fnmatch.h>
#include <sys/stat.h>

typedef struct {
    uint64_t fingerprint;
    size_t model_bytes;
} Survey;

static uint64_t fingerprint_of(const struct stat *status) {
    const uint64_t parts[] = {status->st_dev,         status->st_ino,          status->st_size,
                              status->st_mtim.tv_sec, status->st_mtim.tv_nsec, status->st_ctim.tv_sec,
                              status->st_ctim.tv_nsec};
    uint64_t hash = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        hash = (hash ^ parts[i]) * 0x9E3779B97F4A7C15;
        hash ^= hash >> 29;
    }
    return hash;
}

uint64_t file_fingerprint(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? fingerprint_of(&status) | 1 : 0;
}

Path source_folder(const Source *source) {
    const char *slash = strrchr(source->path, '/');
    return slash ? path_format("%.*s", (int)(slash + 1 - source->path), source->path) : path_format(".");
}

static bool matches_any(const char *name, const char *const *patterns) {
    while (*patterns && fnmatch(*patterns, name, FNM_CASEFOLD) != 0)
        patterns++;
    return *patterns;
}

/* The file itself, or weights as exporters name them: m.onnx.data, m.onnx_data, m.data, m.bin. */
static bool is_named_after(const char *name, onnxd_string stem) {
    static const char *const weights[] = {".onnx[._]data*", ".data", ".bin", ".weights", NULL};
    return strncmp(name, stem.data, stem.size) == 0 &&
           (strcmp(name, stem.data) == 0 || matches_any(name + stem.size, weights));
}

static bool could_be_model_data(const char *name) {
    static const char *const others[] = {".*",      "*.onnx", "*.json", "*.log", "*.txt", "*.md",
                                         "*.pbtxt", "*.tmp",  "*.part", "*~",    NULL};
    return !matches_any(name, others);
}

/* Fingerprints are summed, so the order of a folder's entries does not matter. */
static void survey_folder(const char *folder, const Source *source, bool is_test_data, Survey *survey) {
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        bool is_model = !is_test_data && is_named_after(entry->d_name, path_stem(source->path));
        struct stat status;
        if (!(is_model || (source->owns_folder && could_be_model_data(entry->d_name))) ||
            fstatat(dirfd(listing), entry->d_name, &status, 0) != 0)
            continue;
        if (S_ISREG(status.st_mode)) {
            survey->fingerprint += fingerprint_of(&status);
            survey->model_bytes += is_model ? status.st_size : 0;
        } else if (!is_test_data && fnmatch("test_data_set_*", entry->d_name, 0) == 0) {
            survey_folder(path_format("%s/%s", folder, entry->d_name).text, source, true, survey);
        }
    }
    if (listing)
        closedir(listing);
}

static Survey survey_source(const Source *source) {
    Survey survey = {file_fingerprint(source->path)};
    survey_folder(source_folder(source).text, source, false, &survey);
    return survey;
}

uint64_t source_fingerprint(const Source *source) {
    return survey_source(source).fingerprint | 1;
}

size_t source_size(const Source *source) {
    return survey_source(source).model_bytes;
}
