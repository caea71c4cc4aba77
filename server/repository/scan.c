#include "server/repository/scan.h"
#include "server/base/files.h"
#include "server/base/words.h"

#include <dirent.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static bool is_onnx(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot && strcasecmp(dot, ".onnx") == 0;
}

onnxd_string path_stem(const char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path, *dot = strrchr(name, '.');
    return (onnxd_string){name, dot && dot > name ? (size_t)(dot - name) : strlen(name)};
}

void scan_notice(Scan *scan, const char *format, ...) {
    char text[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    text_list_add(&scan->notices, text, strlen(text));
}

static void add(Scan *scan, onnxd_string name, int64_t number, Source source, const char *settings_path) {
    Found *found = (Found *)buffer_reserve(&scan->found, sizeof *found);
    if (!found)
        return;
    *found = (Found){strndup(name.data, name.size),
                     strdup(settings_path),
                     number,
                     {strdup(source.path), source.owns_folder}};
    scan->found.size += sizeof *found;
    if (!scan->error && !(found->name && found->settings_path && found->source.path))
        scan->error = out_of_memory();
}

static void add_lone_file(Scan *scan, char *path) {
    onnxd_string stem = path_stem(path);
    Path settings = path_format("%.*s.onnxd.json", (int)(stem.data + stem.size - path), path);
    add(scan, stem, 1, (Source){path, false}, settings.text);
}

typedef struct {
    struct dirent **entries; /* sorted */
    int count;
} Listing;

/* Kubernetes keeps its own folders, and copying tools their unfinished files, under hidden names. */
static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.' && strcmp(entry->d_name, "lost+found") != 0;
}

/* A folder that is missing or forbidden is empty. Any other failure may pass, and must not unload a model. */
static Listing list_folder(Scan *scan, const char *path) {
    Listing listing = {0};
    listing.count = scandir(path, &listing.entries, is_visible, alphasort);
    if (listing.count >= 0)
        return listing;
    if (errno == EACCES)
        scan_notice(scan, "cannot read %s: permission denied for user %d", path, (int)geteuid());
    else if (errno != ENOENT && errno != ENOTDIR && !scan->error)
        scan->error = file_error("read", path);
    return (Listing){0};
}

static void listing_free(Listing listing) {
    for (int i = 0; i < listing.count; i++)
        free(listing.entries[i]);
    free(listing.entries);
}

/* model.onnx, also where Triton (a folder of that name) and Hugging Face put it; else the only .onnx file. */
static bool find_model_file(Scan *scan, const char *folder, Path *file) {
    static const char *const usual[] = {"model.onnx", "model.onnx/model.onnx", "onnx/model.onnx"};
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        if (is_file((*file = path_format("%s/%s", folder, usual[i])).text))
            return true;
    Listing listing = list_folder(scan, folder);
    int candidates = 0;
    for (int i = 0; i < listing.count; i++)
        if (is_onnx(listing.entries[i]->d_name) && ++candidates)
            *file = path_format("%s/%s", folder, listing.entries[i]->d_name);
    listing_free(listing);
    if (candidates > 1)
        scan_notice(scan, "skipping %s: it has several .onnx files, and none is model.onnx", folder);
    return candidates == 1 && is_file(file->text);
}

static bool is_foreign_config(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot && (strcmp(dot, ".pbtxt") == 0 || strcmp(dot, ".config") == 0 || strcmp(dot, ".conf") == 0);
}

static void notice_foreign_config(Scan *scan, const char *path) {
    scan_notice(scan, "skipping %s: onnxd does not read TensorFlow Serving's or Triton's configuration",
                path);
}

static void scan_model_folder(Scan *scan, const char *folder, const char *name) {
    Path settings = path_format("%s/onnxd.json", folder), file;
    Listing listing = list_folder(scan, folder);
    for (int i = 0; i < listing.count; i++) {
        const char *entry = listing.entries[i]->d_name;
        Path path = path_format("%s/%s", folder, entry);
        int64_t number = digits_read(string_of(entry));
        bool is_version = number >= 0;
        if (is_version && find_model_file(scan, path.text, &file))
            add(scan, string_of(name), number, (Source){file.text, true}, settings.text);
        else if (is_foreign_config(entry))
            notice_foreign_config(scan, path.text);
        else if (is_version ||
                 (entry[0] == 'v' && entry[1] >= '0' && entry[1] <= '9' && is_folder(path.text)))
            scan_notice(scan, "skipping %s: a version is a folder named by a number, with a model.onnx",
                        path.text);
    }
    listing_free(listing);
    if (find_model_file(scan, folder, &file))
        add(scan, string_of(name), 1, (Source){file.text, true}, settings.text);
}

static void scan_repository(Scan *scan, const char *root, const char *only) {
    if (!scan->error && access(root, R_OK | X_OK) != 0)
        scan->error = file_error("read the model repository", root);
    Listing listing = list_folder(scan, root);
    for (int i = 0; i < listing.count; i++) {
        const char *entry = listing.entries[i]->d_name;
        Path path = path_format("%s/%s", root, entry);
        if (is_folder(path.text)) {
            if (!only || strcmp(entry, only) == 0)
                scan_model_folder(scan, path.text, entry);
        } else if (is_onnx(entry) && is_file(path.text)) {
            if (!only || string_is(path_stem(entry), only))
                add_lone_file(scan, path.text);
        } else if (is_foreign_config(entry)) {
            notice_foreign_config(scan, path.text);
        }
    }
    listing_free(listing);
    if (only && !scan->found.size)
        scan_notice(scan, "%s has no model named '%s'", root, only);
}

onnxd_error *scan_disk(const Settings *settings, Scan *scan) {
    *scan = (Scan){0};
    for (size_t i = 0; i < settings->arguments.count; i++) {
        char *path = settings->arguments.items[i];
        if (is_folder(path))
            scan_repository(scan, path, settings->model_name);
        else if (is_file(path))
            add_lone_file(scan, path);
    }
    /* The image always names a repository, which someone who gives files need not mount. */
    if (settings->models && (!settings->arguments.count || is_folder(settings->models)))
        scan_repository(scan, settings->models, settings->model_name);
    else if (settings->models)
        scan_notice(scan, "the model repository %s does not exist", settings->models);
    onnxd_error *error = scan->error ?: buffer_check(&scan->found);
    scan->error = NULL;
    return error;
}

void scan_free(Scan *scan) {
    Found *found = (Found *)scan->found.data;
    for (size_t i = 0; i < scan->found.size / sizeof *found; i++) {
        free(found[i].name);
        free(found[i].settings_path);
        free(found[i].source.path);
    }
    buffer_free(&scan->found);
    text_list_free(&scan->notices);
}

onnxd_error *scan_check_settings(const Settings *settings) {
    char **paths = settings->arguments.items;
    if (settings->models && is_file(settings->models))
        return invalid("--models takes a folder; serve one file with `onnxd serve %s`", settings->models);
    for (size_t i = 0; i < settings->arguments.count; i++) {
        if (access(paths[i], R_OK) != 0)
            return file_error("read", paths[i]);
        Path name = path_format("%.*s", (int)path_stem(paths[i]).size, path_stem(paths[i]).data);
        for (size_t j = 0; j < i && is_file(paths[i]); j++)
            if (is_file(paths[j]) && string_is(path_stem(paths[j]), name.text))
                return invalid("%s and %s would both be the model '%s'", paths[j], paths[i], name.text);
    }
    return NULL;
}
