#include "server/tasks/common/folder.h"
#include "engine/runtime/file.h"
#include "server/serving/task.h"

static const Json absent;

bool task_is_stated(const TaskOpening *opening) {
    const char *name = MODEL_SETTING(opening->options, task);
    return name && strcmp(name, opening->task->name) == 0;
}

Status folder_find(ModelFolder *folder, const char *name, Path *path) {
    const TaskOpening *opening = folder->opening;
    const ModelSource *source = opening->source;
    Path beside = path_folder(source->path), own = path_format("%s", source->folder);
    if (!source->owns_folder && strcmp(basename(own.text), "onnx") == 0)
        own = path_folder(own.text);
    const char *const places[] = {own.text, beside.text};
    bool is_own = source->owns_folder || string_is(path_stem(source->path), "model") ||
                  task_is_stated(opening) || MODEL_SETTING(opening->options, pooling);
    size_t count = !is_own ? 0 : strcmp(own.text, beside.text) != 0 ? 2 : 1;
    for (size_t i = 0; i < count; i++) {
        *path = path_format("%s/%s", places[i], name);
        TRY(watch_list_add(opening->files, path->text));
        if (file_fingerprint(path->text))
            return OK;
    }
    *path->text = 0;
    return OK;
}

Status folder_json(ModelFolder *folder, const char *name, const Json **tree) {
    *tree = table_get(&folder->trees, string_of(name));
    if (*tree) {
        *tree = *tree == &absent ? NULL : *tree;
        return OK;
    }
    Path path;
    TRY(folder_find(folder, name, &path));
    if (*path.text)
        TRY(json_parse_file(path.text, &folder->arena, tree));
    TRY(arena_text(&folder->arena, string_of(name), &name));
    return table_put(&folder->trees, &folder->arena, string_of(name), *tree ?: &absent);
}

Status folder_bytes(ModelFolder *folder, const char *name, String *bytes) {
    Path path;
    *bytes = (String){0};
    TRY(folder_find(folder, name, &path));
    return *path.text ? file_read_padded(path.text, &folder->arena, bytes) : OK;
}

Status folder_tokenizer(ModelFolder *folder, onnxd_budget *budget, Tokenizer **tokenizer) {
    Path path;
    *tokenizer = NULL;
    TRY(folder_find(folder, "tokenizer.json", &path));
    if (*path.text)
        TRY(tokenizer_read(path.text, budget, tokenizer));
    return *tokenizer ? OK : invalid_model("its folder has no tokenizer.json");
}

Status folder_special_token(ModelFolder *folder, const char *key, const char **token) {
    const Json *config;
    TRY(folder_json(folder, "tokenizer_config.json", &config));
    const Json *entry = json_get(config, key);
    *token = json_text_or(json_get(entry, "content") ?: entry, NULL);
    return OK;
}

Status folder_class_ends_with(ModelFolder *folder, const char *ending, bool *ends) {
    const Json *config;
    TRY(folder_json(folder, "config.json", &config));
    const Json *classes = json_get(config, "architectures");
    const char *name = json_count(classes) ? json_text_or(classes->items, "") : "";
    *ends = strlen(name) >= strlen(ending) && strcmp(name + strlen(name) - strlen(ending), ending) == 0;
    return OK;
}

Status task_excuse(TaskOpening *opening, Status error) {
    if (!error || onnxd_error_code(error) == ONNXD_NO_MEMORY ||
        (opening->files && opening->files->unfinished))
        return error;
    opening->problem = error;
    return OK;
}
