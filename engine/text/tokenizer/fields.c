#include "engine/text/tokenizer/fields.h"

#include "engine/runtime/utf8.h"

Status read_stages(const Json *stage, const char *list, StageReader *read, void *user) {
    if (!stage)
        return OK;
    const char *type = json_text_or(json_get(stage, "type"), NULL);
    if (!type)
        return invalid_model("a stage has no \"type\"");
    if (strcmp(type, "Sequence") != 0)
        return onnxd_error_wrap(read(user, stage, type), "%.100s", type);
    const Json *stages = json_get(stage, list);
    if (!json_is(stages, JSON_ARRAY))
        return invalid_model("a Sequence needs the array \"%s\"", list);
    for (size_t i = 0; i < stages->count; i++)
        TRY(read_stages(&stages->items[i], list, read, user));
    return OK;
}

Status stage_text(const Json *object, const char *key, const char *fallback, Arena *arena, String *text) {
    const Json *value = json_get(object, key);
    if (!value && fallback) {
        *text = string_of(fallback);
        return OK;
    }
    if (!json_is(value, JSON_STRING))
        return invalid_model("\"%s\" must be a string", key);
    if (value->string.size > LONGEST_FIELD)
        return too_large("\"%s\" is longer than %d bytes", key, LONGEST_FIELD);
    text->size = value->string.size;
    return arena_text(arena, value->string, &text->data);
}

Status stage_character(const Json *object, const char *key, Arena *arena, String *character) {
    TRY(stage_text(object, key, NULL, arena, character));
    return utf8_count(*character) == 1 ? OK : invalid_model("\"%s\" must be one character", key);
}

Status stage_choice(const Json *object, const char *key, const char *const *names, int fallback,
                    int *choice) {
    const Json *value = json_get(object, key);
    *choice = fallback;
    if (!value)
        return OK;
    for (*choice = 0; names[*choice]; ++*choice)
        if (strcmp(names[*choice], json_text_or(value, "")) == 0)
            return OK;
    return unsupported("the %s '%.100s' is not supported", key, json_text_or(value, ""));
}

Status read_index(const Json *value, const char *what, int64_t end, int32_t *index) {
    const int64_t number = json_integer_or(value, -1);
    if (number < 0 || number >= end)
        return invalid_model("%s must be a whole number from 0 to %lld", what, (long long)end - 1);
    *index = (int32_t)number;
    return OK;
}

Status stage_prepend_scheme(const Json *stage, PrependScheme *scheme) {
    static const char *const names[] = {"always", "first", "never", NULL};
    int choice;
    TRY(stage_choice(stage, json_get(stage, "prepend") ? "prepend" : "prepend_scheme", names, PREPEND_ALWAYS,
                     &choice));
    *scheme = stage_flag(stage, "add_prefix_space", true) ? choice : PREPEND_NEVER;
    return OK;
}
