#include "server/repository/locate.h"
#include "config/model_settings.h"
#include "server/repository/scan.h"

static Path stated_file(Scan *scan, const char *name, const char *triton_path) {
    (void)name, (void)triton_path;
    return path_format("%s", (const char *)scan->user);
}

static Status choose_version(const Scan *scan, const ModelSettings *settings, ModelSource *source) {
    const Rollout *rollout = &settings->rollout;
    Found *best = NULL;
    for (size_t i = 0; i < scan_count(scan); i++) {
        Found *found = scan_item(scan, i);
        bool is_default = rollout->has_default ? found->number == rollout->default_version
                                               : !rollout_is_shadow(rollout, found->number);
        if (is_default && model_settings_allow(settings, found->number, 0) &&
            (!best || found->number > best->number))
            best = found;
    }
    if (best) {
        *source = best->source;
        best->source = (ModelSource){0};
        return NULL;
    }
    if (scan_count(scan) && rollout->has_default)
        return invalid_input("its default is version %" PRId64 ", which it does not serve",
                             rollout->default_version);
    if (scan_count(scan))
        return invalid_input("its version policy leaves out every version that it has");
    return invalid_input("this is a directory, and no model's own: %s",
                         scan->notices.count ? scan->notices.items[0]
                                             : "it has no .onnx file and no version");
}

Status model_locate(const char *path, const char *model_file, ModelSource *source, ModelSettings *settings) {
    Complaint complaint;
    if (!is_folder(path)) {
        String stem = path_stem(path);
        *source = (ModelSource){strdup(path), strdup(path_folder(path).text)};
        if (!source->path || !source->folder)
            return out_of_memory();
        Path own = path_format("%s/%.*s.onnxd.json", source->folder, (int)stem.size, stem.data);
        return model_settings_read(own.text, NULL, settings, &complaint)
                   ? OK
                   : invalid_input("%s", complaint.text);
    }
    bool good = model_settings_read(path_format("%s/onnxd.json", path).text,
                                    path_format("%s/config.pbtxt", path).text, settings, &complaint);
    Scan scan = {stated_file, (void *)(settings->file_name ?: model_file ?: "")};
    Status error = good ? scan_one_model(path, &scan) : invalid_input("%s", complaint.text);
    if (!error)
        error = choose_version(&scan, settings, source);
    scan_free(&scan);
    return onnxd_error_wrap(error, "%s", path);
}
