#include "server/repository/layout.h"
#include "server/repository/source.h"

#include <sys/stat.h>

bool has_onnx_extension(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot && strcasecmp(dot, ".onnx") == 0;
}

static bool has_key(const char *text, const char *key) {
    const char *after = strstr(text, key);
    if (after)
        after += strlen(key);
    return after && after[strspn(after, " \t\r\n")] == ':';
}

/* transformers' key or timm's. They are searched for and the file is not parsed: Python writes NaN and
 * Infinity into it, and it is looked at in every scan. */
static bool states_model_type(const char *path) {
    enum { MOST_MIB = 16 };
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || (size_t)status.st_size > MOST_MIB * MIB)
        return false;
    Buffer text = {0};
    Status error = file_read(path, &text);
    bool found = !error && (has_key(text.data, "\"model_type\"") || has_key(text.data, "\"pretrained_cfg\""));
    onnxd_error_free(error);
    buffer_free(&text);
    return found;
}

bool folder_describes_model(const char *folder) {
    static const char *const signs[] = {"tokenizer.json", "tokenizer_config.json",   "tokenizer.model",
                                        "spiece.model",   "sentencepiece.bpe.model", "genai_config.json"};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (is_file(path_format("%s/%s", folder, signs[i]).text))
            return true;
    return states_model_type(path_format("%s/config.json", folder).text);
}

bool configs_name_whisper(const Json *config, const Json *genai) {
    const Json *type = json_get(json_get(genai, "model"), "type") ?: json_get(config, "model_type");
    return strcmp(json_text_or(type, ""), "whisper") == 0;
}

/* Links are not followed where the path has a name, so that swapping one keeps the model's name. */
Path folder_model_name(const char *folder) {
    static const char cached[] = "models--";
    size_t size = strlen(folder);
    while (size > 1 && folder[size - 1] == '/')
        size--;
    Path path = path_format("%.*s", (int)size, folder), real;
    const char *name = basename(path.text);
    if ((strcmp(name, ".") == 0 || strcmp(name, "..") == 0) && realpath(folder, real.text))
        path = real;
    Path parent = path_folder(path.text), repository = path_folder(parent.text);
    name = basename(repository.text);
    if (strcmp(basename(parent.text), "snapshots") != 0 || strncmp(name, cached, strlen(cached)) != 0)
        return path_format("%s", *basename(path.text) ? basename(path.text) : "model");
    for (const char *dashes; (dashes = strstr(name, "--"));)
        name = dashes + 2;
    return path_format("%s", name);
}
