#include "server/repository/source.h"

void source_free(ModelSource *source) {
    free(source->path);
    free(source->folder);
    *source = (ModelSource){0};
}

char *source_hide_folder(const ModelSource *source, const char *message) {
    char *copy = malloc(strlen(message) + 1), *out = copy;
    size_t size = strlen(source->folder);
    if (!copy)
        return NULL;
    for (const char *at = message; *at;) {
        bool begins_word = at == message || at[-1] == ' ';
        if (begins_word && strncmp(at, source->folder, size) == 0 && at[size] == '/')
            at += size + strspn(at + size, "/");
        else
            *out++ = *at++;
    }
    *out = 0;
    return copy;
}

Path path_folder(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? path_format("%.*s", (int)larger(slash - path, 1), path) : path_format(".");
}

String path_stem(const char *path) {
    const char *name = basename(path), *dot = strrchr(name, '.');
    return (String){name, dot && dot > name ? (size_t)(dot - name) : strlen(name)};
}
