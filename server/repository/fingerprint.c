#include "server/repository/fingerprint.h"
#include "server/repository/unfinished.h"

#include <dirent.h>
#include <fnmatch.h>
#include <sys/stat.h>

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

/* Fingerprints are summed, so the order of files does not matter. */
Status watch_list_add(WatchList *list, const char *path) {
    if (!list)
        return OK;
    if (!text_list_add(&list->paths, path, strlen(path)))
        return out_of_memory();
    list->fingerprint += file_fingerprint(path);
    Status error = file_check_finished(path, list->quiet_ns);
    list->unfinished = error;
    return error;
}

uint64_t watch_list_survey(const WatchList *list) {
    uint64_t sum = 0;
    for (size_t i = 0; i < list->paths.count; i++)
        sum += file_fingerprint(list->paths.items[i]);
    return sum;
}

void watch_list_free(WatchList *list) {
    text_list_free(&list->paths);
    *list = (WatchList){0};
}

/* Adds up what `measure` says of each entry whose name matches. */
static uint64_t sum_folder(const char *folder, const char *pattern, uint64_t (*measure)(const char *path)) {
    uint64_t sum = 0;
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (fnmatch(pattern, entry->d_name, FNM_PERIOD) == 0)
            sum += measure(path_format("%s/%s", folder, entry->d_name).text);
    if (listing)
        closedir(listing);
    return sum;
}

static uint64_t data_set_fingerprint(const char *folder) {
    return sum_folder(folder, "*.pb", file_fingerprint);
}

uint64_t source_fingerprint(const ModelSource *source) {
    uint64_t sum = file_fingerprint(source->path);
    if (source->owns_folder)
        sum += sum_folder(path_folder(source->path).text, "test_data_set_*", data_set_fingerprint);
    return sum;
}

static size_t file_size(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
}

size_t source_size(const ModelSource *source) {
    static const char *const endings[] = {".onnx.data", ".onnx_data", ".data", ".bin", ".weights"};
    String stem = path_stem(source->path);
    int length = (int)(stem.data + stem.size - source->path);
    size_t size = file_size(source->path);
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        Path weights = path_format("%.*s%s", length, source->path, endings[i]);
        size += strcmp(weights.text, source->path) == 0 ? 0 : file_size(weights.text);
    }
    /* Large exports go on in m.onnx_data_1, and so on. */
    for (size_t part = 1, bytes; (bytes = file_size(path_format("%s_data_%zu", source->path, part).text));
         part++)
        size += bytes;
    return size;
}
