#include "server/repository/label_files.h"
#include "server/base/log.h"
#include "server/base/values.h"

static Status split_lines(const char *path, const Buffer *file, Arena *arena, ClassNames *classes) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    const char *text;
    String *names;
    size_t lines = 1;
    if (strlen(file->data) != file->size)
        return onnxd_error_new(ONNXD_IO, "%s holds NUL bytes (save it as UTF-8, not UTF-16)", path);
    TRY(arena_text(arena, string_of(file->data), &text));
    text += strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0 ? strlen(byte_order_mark) : 0;
    for (const char *c = text; *c; c++)
        lines += *c == '\n' || *c == '\r';
    TRY(ARENA_NEW(arena, names, lines));
    for (*classes = (ClassNames){names}; *text; text += *text == '\n') {
        size_t size = strcspn(text, "\r\n");
        names[classes->count++] = (String){text, size};
        text += size + (text[size] == '\r');
    }
    return OK;
}

static Status read_one(const char *path, Arena *arena, ClassNames *classes) {
    if (!is_file(path)) {
        log_message(LOG_WARNING, "there is no label file %s, so classes have only numbers", path);
        return OK;
    }
    Buffer file = {arena->budget};
    Status error = file_read(path, &file) ?: split_lines(path, &file, arena, classes);
    buffer_free(&file);
    if (!error || onnxd_error_code(error) != ONNXD_IO)
        return error;
    log_message(LOG_WARNING, "%s, so classes have only numbers", onnxd_error_message(error));
    onnxd_error_free(error);
    return OK;
}

Status label_files_read(const ModelSettings *settings, const onnxd_signature *signature, WatchList *files,
                        Arena *arena, const ClassNames **by_output) {
    ClassNames *all = NULL;
    if (settings->label_file_count)
        TRY(ARENA_NEW(arena, all, signature->output_count));
    *by_output = all;
    for (size_t i = 0; i < settings->label_file_count; i++) {
        const LabelFile *file = &settings->label_files[i];
        size_t output = port_find(signature->outputs, signature->output_count, string_of(file->output));
        if (output < signature->output_count)
            TRY(watch_list_add(files, file->path) ?: read_one(file->path, arena, &all[output]));
    }
    return OK;
}
