#include "server/repository/scan.h"
#include "config/model_list.h"
#include "engine/json/tree.h"
#include "server/base/words.h"
#include "server/repository/fingerprint.h"
#include "server/repository/layout.h"

#include <dirent.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

void scan_notice(Scan *scan, const char *format, ...) {
    char text[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    text_list_add(&scan->notices, text, strlen(text));
}

/* Copies the texts. */
static void add(Scan *scan, Found item) {
    Found *found = (Found *)buffer_reserve(&scan->found, sizeof *found);
    if (!found)
        return;
    *found = (Found){strdup(item.name),
                     strdup(item.settings_path),
                     strdup(item.triton_path),
                     item.number,
                     {strdup(item.source.path), strdup(item.source.folder), item.source.owns_folder}};
    scan->found.size += sizeof *found;
    if (!scan->error && !(found->name && found->settings_path && found->triton_path && found->source.path &&
                          found->source.folder))
        scan->error = out_of_memory();
}

static void add_lone_file(Scan *scan, char *path) {
    String stem = path_stem(path);
    Path name = path_format("%.*s", (int)stem.size, stem.data), folder = path_folder(path);
    Path settings = path_format("%.*s.onnxd.json", (int)(stem.data + stem.size - path), path);
    add(scan, (Found){name.text, settings.text, "", 1, {path, folder.text, false}});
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

/* model.onnx, also where Triton (a folder of that name) and Hugging Face put it. */
static bool find_usual_file(const char *folder, Path *file) {
    static const char *const usual[] = {"model.onnx", "model.onnx/model.onnx", "onnx/model.onnx"};
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        if (is_file((*file = path_format("%s/%s", folder, usual[i])).text))
            return true;
    return false;
}

/* Returns how many there are. */
static int find_onnx_files(Scan *scan, const char *folder, Path *last) {
    Listing listing = list_folder(scan, folder);
    int count = 0;
    for (int i = 0; i < listing.count; i++)
        if (has_onnx_extension(listing.entries[i]->d_name) && ++count)
            *last = path_format("%s/%s", folder, listing.entries[i]->d_name);
    listing_free(listing);
    if (count > 1)
        scan_notice(
            scan,
            "skipping %s: it has several .onnx files, and none is model.onnx; choose one with --model-file",
            folder);
    return count;
}

/* A variant's name may leave out onnx/ and the extension. */
static bool find_stated_file(const char *folder, const char *stated, Path *file) {
    static const char *const forms[][2] = {
        {"", ""}, {"", "/model.onnx"}, {"onnx/", ""}, {"", ".onnx"}, {"onnx/", ".onnx"}};
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (is_file((*file = path_format("%s/%s%s%s", folder, forms[i][0], stated, forms[i][1])).text))
            return true;
    return false;
}

static bool find_genai_decoder(const char *folder, Path *file) {
    Arena arena = {0};
    const Json *config = NULL;
    onnxd_error_free(json_parse_file(path_format("%s/genai_config.json", folder).text, &arena, &config));
    const Json *model = json_get(config, "model");
    const char *name = json_text_or(json_get(json_get(model, "decoder"), "filename"), "");
    bool found = (!json_get(model, "encoder") || configs_name_whisper(NULL, config)) && !strchr(name, '/') &&
                 is_file((*file = path_format("%s/%s", folder, name)).text);
    arena_free(&arena);
    return found;
}

static bool is_whisper(const char *folder) {
    Arena arena = {0};
    const Json *config = NULL;
    onnxd_error_free(json_parse_file(path_format("%s/config.json", folder).text, &arena, &config));
    bool names = configs_name_whisper(config, NULL);
    arena_free(&arena);
    return names;
}

/* Of a language model's files, or of Whisper's, whose task finds its encoder. The one that takes a past reads
 * a prompt too, with a past of no tokens. */
static bool find_decoder(const char *folder, Path *file) {
    if (find_genai_decoder(folder, file))
        return true;
    bool has_encoder = find_stated_file(folder, "encoder_model", file);
    return (!has_encoder || is_whisper(folder)) &&
           (find_stated_file(folder, "decoder_model_merged", file) ||
            find_stated_file(folder, "decoder_with_past_model", file) ||
            (has_encoder && find_stated_file(folder, "decoder_model", file)));
}

/* The file that is stated, and then no other; or model.onnx; or a decoder; or the only .onnx file. */
static bool find_model_file(Scan *scan, const char *folder, const char *stated, Path *file) {
    if (*stated)
        return find_stated_file(folder, stated, file);
    if (find_usual_file(folder, file) || find_decoder(folder, file))
        return true;
    int count = find_onnx_files(scan, folder, file)
                    ?: find_onnx_files(scan, path_format("%s/onnx", folder).text, file);
    return count == 1 && is_file(file->text);
}

static void notice_foreign_config(Scan *scan, const char *path) {
    const char *dot = strrchr(basename(path), '.');
    if (dot && (strcmp(dot, ".pbtxt") == 0 || strcmp(dot, ".config") == 0 || strcmp(dot, ".conf") == 0))
        scan_notice(scan,
                    "skipping %s: of other servers' configuration, onnxd reads only a model's config.pbtxt",
                    path);
}

static void scan_model_folder(Scan *scan, const char *folder, const char *model_name) {
    Path name = path_format("%s", model_name), settings = path_format("%s/onnxd.json", folder),
         triton = path_format("%s/config.pbtxt", folder), path, file;
    Path stated = scan->stated_file(scan, model_name, triton.text);
    Found found = {name.text, settings.text, triton.text, 1, {file.text, path.text, true}};
    Listing listing = list_folder(scan, folder);
    for (int i = 0; i < listing.count; i++) {
        const char *entry = listing.entries[i]->d_name;
        path = path_format("%s/%s", folder, entry);
        found.number = digits_read(string_of(entry));
        bool is_version = found.number >= 0;
        if (is_version && find_model_file(scan, path.text, stated.text, &file))
            add(scan, found);
        else if (!is_version && !entry[strspn(entry, "0123456789")])
            scan_notice(scan, "skipping %s: a version's number has at most 18 digits", path.text);
        else if (is_version ||
                 (entry[0] == 'v' && entry[1] >= '0' && entry[1] <= '9' && is_folder(path.text)))
            scan_notice(scan, "skipping %s: a version is a folder named by a number, with a %s", path.text,
                        *stated.text ? stated.text : "model.onnx");
        else if (strcmp(path.text, triton.text) != 0)
            notice_foreign_config(scan, path.text);
    }
    listing_free(listing);
    path = path_format("%s", folder);
    found.number = 1;
    if (find_model_file(scan, folder, stated.text, &file))
        add(scan, found);
    else if (*stated.text && (find_usual_file(folder, &file) || folder_describes_model(folder)))
        scan_notice(scan, "%s has no model file named %s", folder, stated.text);
}

static Status take_error(Scan *scan) {
    Status error = scan->error ?: buffer_check(&scan->found);
    scan->error = NULL;
    return error;
}

/* A failure must not rename the root's models, so it fails the scan. */
static void end_probe(Scan *scan, Scan *probe) {
    Status error = take_error(probe);
    if (scan->error)
        onnxd_error_free(error);
    else
        scan->error = error;
    scan_free(probe);
}

/* Whether a subfolder holds a model that would be lost if the root were one model's. */
static bool holds_named_model(Scan *scan, const char *root, bool only_with_versions) {
    Scan probe = {scan->stated_file, scan->user};
    Listing listing = list_folder(scan, root);
    bool holds = false;
    for (int i = 0; i < listing.count && !holds; i++) {
        const char *entry = listing.entries[i]->d_name;
        Path path = path_format("%s/%s", root, entry);
        if (digits_read(string_of(entry)) >= 0 || strcmp(entry, "onnx") == 0 || has_onnx_extension(entry) ||
            !is_folder(path.text))
            continue;
        size_t first = scan_count(&probe);
        scan_model_folder(&probe, path.text, entry);
        holds = scan_count(&probe) > first && !probe.error &&
                (!only_with_versions || strcmp(scan_item(&probe, first)->source.folder, path.text) != 0);
    }
    listing_free(listing);
    end_probe(scan, &probe);
    return holds;
}

/* A lone file of another name is another model, unless the folder's own files say otherwise. */
static bool is_laid_out_as_model(Scan *scan, const char *root) {
    Path file;
    bool is_model = find_usual_file(root, &file) || is_file(path_format("%s/config.pbtxt", root).text);
    Listing listing = list_folder(scan, root);
    for (int i = 0; i < listing.count; i++) {
        const char *entry = listing.entries[i]->d_name;
        is_model |= digits_read(string_of(entry)) >= 0 && is_folder(path_format("%s/%s", root, entry).text) &&
                    find_model_file(scan, path_format("%s/%s", root, entry).text, "", &file);
    }
    listing_free(listing);
    return is_model && !holds_named_model(scan, root, false);
}

static bool is_described_model(Scan *scan, const char *root) {
    return folder_describes_model(root) && !holds_named_model(scan, root, true);
}

static bool has_found(const Scan *scan, const char *name) {
    for (size_t i = 0; i < scan_count(scan) && !scan->error; i++)
        if (strcmp(scan_item(scan, i)->name, name) == 0)
            return true;
    return false;
}

static void scan_repository(Scan *scan, const char *root, const char *only) {
    Listing listing = list_folder(scan, root);
    for (int i = 0; i < listing.count; i++) {
        const char *entry = listing.entries[i]->d_name;
        Path path = path_format("%s/%s", root, entry);
        if (is_folder(path.text)) {
            if (!only || strcmp(entry, only) == 0)
                scan_model_folder(scan, path.text, entry);
        } else if (has_onnx_extension(entry) && is_file(path.text)) {
            if (!only || string_is(path_stem(entry), only))
                add_lone_file(scan, path.text);
        } else if (!only) {
            notice_foreign_config(scan, path.text);
        }
    }
    listing_free(listing);
}

static void scan_root(Scan *scan, const char *root, const char *only) {
    size_t before = scan_count(scan);
    if (!scan->error && access(root, R_OK | X_OK) != 0)
        scan->error = file_error("read the model repository", root);
    if (!only && is_described_model(scan, root))
        scan_model_folder(scan, root, folder_model_name(root).text);
    if (scan_count(scan) == before)
        scan_repository(scan, root, only);
}

/* KServe mounts one model's folder, and gives its name. A folder of that name which is empty for the moment
 * shows that the root is a repository. */
static void scan_root_as(Scan *scan, const char *root, const char *name) {
    if (!has_found(scan, name) && is_folder(root) && !is_folder(path_format("%s/%s", root, name).text) &&
        (is_described_model(scan, root) || is_laid_out_as_model(scan, root)))
        scan_model_folder(scan, root, name);
}

static void scan_roots_as(Scan *scan, const Settings *settings, const char *name) {
    for (size_t i = 0; i < settings->arguments.count; i++)
        scan_root_as(scan, settings->arguments.items[i], name);
    if (settings->models)
        scan_root_as(scan, settings->models, name);
    if (!has_found(scan, name))
        scan_notice(scan, "there is no model named '%s' (--model-name)", name);
}

static void scan_base_path(Scan *scan, const char *path, const char *name) {
    size_t before = scan_count(scan);
    scan_model_folder(scan, path, name);
    if (scan_count(scan) == before)
        scan_notice(scan, "%s has no version of the model '%s' yet", path, name);
}

static Status scan_model_list(Scan *scan, const char *path) {
    Complaint complaint;
    uint64_t fingerprint = file_fingerprint(path);
    const TextField *entries;
    if (!model_list_read(path, &scan->list, &entries, &complaint))
        return invalid_input("%s: %s", path, complaint.text);
    for (const TextField *entry = entries; entry; entry = entry->next) {
        size_t first = scan_count(scan);
        scan_base_path(scan, model_list_text(entry, "base_path"), model_list_text(entry, "name"));
        for (size_t i = first; i < scan_count(scan); i++) {
            scan_item(scan, i)->entry = entry;
            scan_item(scan, i)->list_fingerprint = fingerprint;
        }
    }
    return take_error(scan);
}

Status scan_disk(const Settings *settings, Scan *scan) {
    const Takeover *takeover = &settings->takeover;
    if (takeover->model_config_file)
        return scan_model_list(scan, takeover->model_config_file);
    if (takeover->model_base_path) {
        scan_base_path(scan, takeover->model_base_path, settings->model_name ?: "default");
        return take_error(scan);
    }
    for (size_t i = 0; i < settings->arguments.count; i++) {
        char *path = settings->arguments.items[i];
        if (is_folder(path))
            scan_root(scan, path, settings->model_name);
        else if (is_file(path))
            add_lone_file(scan, path);
    }
    /* The image always names a repository, which someone who gives files need not mount. */
    if (settings->models && (!settings->arguments.count || is_folder(settings->models)))
        scan_root(scan, settings->models, settings->model_name);
    else if (settings->models)
        scan_notice(scan, "the model repository %s does not exist", settings->models);
    if (settings->model_name)
        scan_roots_as(scan, settings, settings->model_name);
    return take_error(scan);
}

Status scan_one_model(const char *folder, Scan *scan) {
    scan_model_folder(scan, folder, "");
    return take_error(scan);
}

void scan_free(Scan *scan) {
    for (size_t i = 0; i < scan_count(scan); i++) {
        Found *found = scan_item(scan, i);
        free(found->name);
        free(found->settings_path);
        free(found->triton_path);
        source_free(&found->source);
    }
    buffer_free(&scan->found);
    text_proto_free(scan->list);
    text_list_free(&scan->notices);
}

Status scan_check_settings(const Settings *settings) {
    char **paths = settings->arguments.items;
    if (settings->models && is_file(settings->models))
        return invalid_input("--models takes a folder; serve one file with `onnxd serve %s`",
                             settings->models);
    for (size_t i = 0; i < settings->arguments.count; i++) {
        if (access(paths[i], R_OK) != 0)
            return file_error("read", paths[i]);
        Path name = path_format("%.*s", (int)path_stem(paths[i]).size, path_stem(paths[i]).data);
        for (size_t j = 0; j < i && is_file(paths[i]); j++)
            if (is_file(paths[j]) && string_is(path_stem(paths[j]), name.text))
                return invalid_input("%s and %s would both be the model '%s'", paths[j], paths[i], name.text);
    }
    return NULL;
}
