/* onnxd tokenize: what a tokenizer.json makes of texts. */
#include "engine/json/tree.h"
#include "engine/runtime/utf8.h"
#include "engine/text/tokenizer/tokenizer.h"
#include "server/base/files.h"
#include "server/commands/commands.h"

const char *tokenize_misuse(const Settings *settings) {
    return settings->arguments.count ? NULL : "name a model's folder, or its tokenizer.json";
}

/* Escapes what a terminal would obey or hide. */
static void write_visibly(Buffer *out, String text) {
    for (size_t at = 0, next = 0; at < text.size; at = next) {
        const int32_t c = utf8_take(text, &next);
        const char *category = utf8proc_category_string(c);
        if (c == '\n' || c == '\t')
            buffer_text(out, c == '\n' ? "\\n" : "\\t");
        else if (*category == 'C' || (*category == 'Z' && c != ' '))
            buffer_format(out, "\\u{%x}", c);
        else
            buffer_append(out, text.data + at, next - at);
    }
}

static void write_quoted(Buffer *out, String text) {
    buffer_char(out, '"');
    write_visibly(out, text);
    buffer_char(out, '"');
}

static void write_table(Buffer *out, const Tokenizer *tokenizer, String text, const Encoding *encoding) {
    buffer_format(out, "%zu token%s\n", encoding->count, encoding->count == 1 ? "" : "s");
    for (size_t i = 0; i < encoding->count; i++) {
        const TokenPlace place = encoding->places[i];
        buffer_format(out, "%7d  ", encoding->ids[i]);
        write_visibly(out, tokenizer_token(tokenizer, encoding->ids[i]));
        if (!encoding->is_framing[i]) {
            buffer_char(out, '\t');
            write_quoted(out, (String){text.data + place.start, MAX(place.start, place.end) - place.start});
        }
        buffer_char(out, '\n');
    }
}

static void write_ids(Buffer *out, const Encoding *encoding) {
    buffer_char(out, '[');
    for (size_t i = 0; i < encoding->count; i++)
        buffer_format(out, i ? ",%d" : "%d", encoding->ids[i]);
    buffer_char(out, ']');
}

static Status write_all(const Tokenizer *tokenizer, const String *texts, size_t count, bool as_json,
                        Buffer *out) {
    buffer_text(out, as_json ? "[" : "");
    for (size_t i = 0; i < count; i++) {
        Encoding encoding;
        TRY(onnxd_error_wrap(
            tokenizer_encode(tokenizer, texts[i], &(EncodeOptions){.with_places = !as_json}, &encoding),
            "text %zu", i + 1));
        buffer_text(out, !i ? "" : as_json ? "," : "\n");
        if (as_json)
            write_ids(out, &encoding);
        else
            write_table(out, tokenizer, texts[i], &encoding);
        encoding_free(&encoding);
    }
    buffer_text(out, as_json ? "]\n" : "");
    return buffer_check(out);
}

static Status parse_texts(String input, Arena *arena, String **texts, size_t *count) {
    const Json *array;
    TRY(json_parse(input, arena, &array));
    if (array->kind != JSON_ARRAY)
        return invalid_input("expected an array of strings, got %s", json_kind_name(array->kind));
    TRY(ARENA_NEW(arena, *texts, *count = array->count));
    for (size_t i = 0; i < array->count; i++) {
        if (array->items[i].kind != JSON_STRING)
            return invalid_input("text %zu must be a string, not %s", i + 1,
                                 json_kind_name(array->items[i].kind));
        (*texts)[i] = array->items[i].string;
    }
    return OK;
}

static Status gather_texts(const Settings *settings, Buffer *input, Arena *arena, String **texts,
                           size_t *count) {
    *count = MAX(settings->arguments.count - 1, 1);
    TRY(ARENA_NEW(arena, *texts, *count));
    for (size_t i = 1; i < settings->arguments.count; i++)
        (*texts)[i - 1] = string_of(settings->arguments.items[i]);
    if (settings->arguments.count > 1)
        return OK;
    TRY(file_read("-", input));
    **texts = (String){input->data, input->size};
    return settings->json ? onnxd_error_wrap(parse_texts(**texts, arena, texts, count), "the standard input")
                          : OK;
}

Status tokenize_command(const Settings *settings) {
    const char *argument = settings->arguments.items[0];
    const Path path = path_format(is_folder(argument) ? "%s/tokenizer.json" : "%s", argument);
    Tokenizer *tokenizer;
    TRY(tokenizer_read(path.text, NULL, &tokenizer));
    if (!tokenizer)
        return onnxd_error_new(ONNXD_IO, "there is no %s", path.text);
    Arena arena = {0};
    Buffer input = {0}, output = {0};
    String *texts;
    size_t count;
    Status error = gather_texts(settings, &input, &arena, &texts, &count);
    if (!error)
        error = write_all(tokenizer, texts, count, settings->json, &output);
    if (!error)
        fwrite(output.data, 1, output.size, stdout);
    buffer_free(&input);
    buffer_free(&output);
    arena_free(&arena);
    tokenizer_free(tokenizer);
    return error;
}
