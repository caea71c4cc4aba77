/* Where transformers looks for a folder's templates and special tokens, in its order. */
#include "engine/runtime/file.h"
#include "engine/text/template/template.h"

static const char *const TOKEN_NAMES[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                          "pad_token", "cls_token", "mask_token"};

static Status read_config(const char *folder, const char *name, Arena *arena, const Json **config) {
    const char *path;
    TRY(arena_format(arena, &path, "%s/%s", folder, name));
    return json_parse_file(path, arena, config);
}

static Status parse_named(String source, const char *name, Arena *arena, const ChatTemplate **chat) {
    Status error = template_parse(source, arena, chat);
    return error ? onnxd_error_wrap(error, "%s", name) : OK;
}

static Status load_file(const char *folder, const char *name, Arena *scratch, Arena *arena,
                        const ChatTemplate **chat) {
    const char *path;
    String source;
    TRY(arena_format(scratch, &path, "%s/%s", folder, name));
    TRY(file_read_padded(path, scratch, &source));
    return source.data ? parse_named(source, name, arena, chat) : OK;
}

static Status load_entry(const Json *source, Arena *arena, const ChatTemplate **chat) {
    if (!json_is(source, JSON_STRING))
        return invalid_model("chat_template must be a string, or a list of names and templates");
    return parse_named(source->string, "chat_template", arena, chat);
}

static Status load_configured(const Json *config, Arena *arena, FolderTemplates *result) {
    const Json *entry = json_get(config, "chat_template");
    if (!json_is(entry, JSON_ARRAY))
        return entry ? load_entry(entry, arena, &result->plain) : OK;
    for (const Json *item = entry->items; item != entry->items + entry->count; item++) {
        const char *name = json_text_or(json_get(item, "name"), "");
        if (strcmp(name, "default") == 0)
            TRY(load_entry(json_get(item, "template"), arena, &result->plain));
        else if (strcmp(name, "tool_use") == 0)
            TRY(load_entry(json_get(item, "template"), arena, &result->with_tools));
    }
    return OK;
}

/* special_tokens_map.json wins, except beside a config that is recent enough to list its added tokens. */
static Status load_tokens(const Json *config, const Json *map, Arena *arena, Json *tokens) {
    const bool config_first = json_get(config, "added_tokens_decoder");
    Json *members;
    TRY(ARENA_NEW(arena, members, COUNT_OF(TOKEN_NAMES)));
    *tokens = (Json){JSON_OBJECT, .items = members};
    for (size_t i = 0; i < COUNT_OF(TOKEN_NAMES); i++) {
        const Json *token = json_get(config_first ? config : map, TOKEN_NAMES[i])
                                ?: json_get(config_first ? map : config, TOKEN_NAMES[i]);
        token = json_get(token, "content") ?: token;
        if (!json_is(token, JSON_STRING))
            continue;
        Json *member = &members[tokens->count++];
        *member = (Json){JSON_STRING, string_of(TOKEN_NAMES[i]), .string = token->string};
        TRY(arena_text(arena, token->string, &member->string.data));
    }
    return OK;
}

static Status load(const char *folder, Arena *scratch, Arena *arena, FolderTemplates *result) {
    const Json *config, *map;
    TRY(read_config(folder, "tokenizer_config.json", scratch, &config));
    TRY(read_config(folder, "special_tokens_map.json", scratch, &map));
    TRY(load_file(folder, "chat_template.jinja", scratch, arena, &result->plain));
    TRY(load_file(folder, "additional_chat_templates/tool_use.jinja", scratch, arena, &result->with_tools));
    if (!result->plain && !result->with_tools)
        TRY(load_configured(config, arena, result));
    result->with_tools = result->with_tools ?: result->plain;
    return load_tokens(config, map, arena, &result->special_tokens);
}

Status template_load_folder(const char *folder, Arena *arena, FolderTemplates *result) {
    Arena scratch = {arena->budget};
    *result = (FolderTemplates){0};
    Status error = load(folder, &scratch, arena, result);
    arena_free(&scratch);
    return error;
}
