#include "engine/json/tree.h"
#include "engine/json/number.h"
#include "engine/runtime/file.h"

enum { DEEPEST_NESTING = 128 };

typedef struct {
    Scanner *scanner;
    Arena *arena;
    Buffer pending; /* a stack of Json: the items read so far of every container that is open */
} TreeReader;

static Status read_value(TreeReader *reader, Json *value);

/* The closing quote has been read, so its place is free. */
static void terminate(String string) {
    ((char *)string.data)[string.size] = '\0';
}

static Status read_member(void *user, String key) {
    TreeReader *reader = user;
    Json member = {.key = key};
    if (key.data)
        terminate(key);
    TRY(read_value(reader, &member));
    buffer_append(&reader->pending, &member, sizeof member);
    return buffer_check(&reader->pending);
}

static Status read_item(void *user) {
    return read_member(user, (String){0});
}

static Status read_container(TreeReader *reader, JsonKind kind, Json *value) {
    const size_t start = reader->pending.size;
    TRY(kind == JSON_ARRAY ? json_each_item(reader->scanner, read_item, reader)
                           : json_each_member(reader->scanner, read_member, reader));
    value->kind = kind;
    value->count = (reader->pending.size - start) / sizeof(Json);
    reader->pending.size = start;
    return value->count ? ARENA_COPY(reader->arena, value->items, reader->pending.data + start, value->count)
                        : OK;
}

static Status read_number(Scanner *scanner, Json *value) {
    const char *start = scanner->at, *end = double_read(start, &value->real);
    if (!end)
        return json_expected(scanner, "a value");
    scanner->at = end;
    value->kind = JSON_REAL;
    Integer whole;
    if (start + strspn(start, "-0123456789") == end && integer_read(start, &whole) &&
        whole.status == INTEGER_EXACT && whole.magnitude <= (uint64_t)INT64_MAX + whole.negative) {
        value->kind = JSON_INTEGER;
        value->integer = (int64_t)(whole.negative ? -whole.magnitude : whole.magnitude);
    }
    return OK;
}

static Status read_value(TreeReader *reader, Json *value) {
    Scanner *scanner = reader->scanner;
    switch (json_peek(scanner)) {
    case '{': return read_container(reader, JSON_OBJECT, value);
    case '[': return read_container(reader, JSON_ARRAY, value);
    case '"':
        value->kind = JSON_STRING;
        TRY(json_string(scanner, &value->string));
        terminate(value->string);
        return OK;
    case 't':
    case 'f': value->kind = JSON_BOOL; return json_bool(scanner, &value->boolean);
    default: return json_take_word(scanner, "null") ? OK : read_number(scanner, value);
    }
}

Status json_read_tree(Scanner *scanner, Arena *arena, Json *tree) {
    TreeReader reader = {scanner, arena, {arena->budget}};
    *tree = (Json){JSON_NULL};
    Status error = read_value(&reader, tree);
    buffer_free(&reader.pending);
    return error;
}

/* `text` has room for the padding. */
static Status parse_in_place(char *text, size_t size, Arena *arena, const Json **tree) {
    memset(text + size, 0, BUFFER_PADDING);
    Scanner scanner = json_scanner(&(Buffer){.data = text, .size = size}, DEEPEST_NESTING);
    Json *root;
    TRY(ARENA_NEW(arena, root, 1));
    Status error = json_read_tree(&scanner, arena, root);
    if (scanner.depth > DEEPEST_NESTING) { /* the scanner's message names a setting, which cannot help here */
        onnxd_error_free(error);
        return invalid_input("JSON nested deeper than %d levels at byte %zu", DEEPEST_NESTING,
                             json_offset(&scanner) - 1);
    }
    TRY(error);
    json_peek(&scanner);
    if (scanner.at != scanner.end)
        return json_expected(&scanner, "nothing after the JSON value");
    *tree = root;
    return OK;
}

Status json_parse(String text, Arena *arena, const Json **tree) {
    char *copy;
    TRY(arena_block(arena, arena->budget, text.size + BUFFER_PADDING, 1, (void *)&copy));
    if (text.size)
        memcpy(copy, text.data, text.size);
    return parse_in_place(copy, text.size, arena, tree);
}

Status json_parse_file(const char *path, Arena *arena, const Json **tree) {
    String text;
    *tree = NULL;
    TRY(file_read_padded(path, arena, &text));
    Status error = text.data ? parse_in_place((char *)text.data, text.size, arena, tree) : OK;
    return onnxd_error_wrap(error_recode(error, ONNXD_INVALID_INPUT, ONNXD_INVALID_MODEL), "%s",
                            basename(path));
}

const Json *json_get(const Json *object, const char *key) {
    for (size_t i = json_is(object, JSON_OBJECT) ? object->count : 0; i-- > 0;)
        if (string_is(object->items[i].key, key))
            return object->items[i].kind == JSON_NULL ? NULL : &object->items[i];
    return NULL;
}

const char *json_kind_name(JsonKind kind) {
    static const char *const names[] = {"null",     "true or false", "a whole number", "a number",
                                        "a string", "an array",      "an object"};
    return names[kind];
}
