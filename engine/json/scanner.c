#include "engine/json/scanner.h"
#include "engine/json/number.h"
#include "engine/json/text.h"

#include <ctype.h>
#include <utf8proc.h>

Scanner json_scanner(Buffer *text, int max_depth) {
    size_t mark = memcmp(text->data, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    return (Scanner){text->data, text->data + mark, text->data + text->size, 0, max_depth};
}

bool json_take_word(Scanner *json, const char *word) {
    if (json_peek(json) != *word || strncmp(json->at, word, strlen(word)) != 0)
        return false;
    json->at += strlen(word);
    return true;
}

/* Explains a failure in the first two bytes, where they show that the text is in another encoding. */
static Status check_encoding(const Scanner *json) {
    const unsigned char *first = (const unsigned char *)json->start;
    if (json_offset(json) >= 2 || json->end - json->start < 2)
        return NULL;
    if (first[0] == 0x1F && first[1] == 0x8B)
        return invalid_input("the body is gzip data: send the header Content-Encoding: gzip with it");
    if (first[0] >= 0xFE || !first[0] || !first[1])
        return invalid_input("the body looks like UTF-16: JSON must be UTF-8");
    return NULL;
}

static bool follows_comma(const Scanner *json) {
    const char *at = json->at;
    while (at > json->start && isspace((unsigned char)at[-1]))
        at--;
    return at > json->start && at[-1] == ',';
}

Status json_expected(Scanner *json, const char *what) {
    enum { LONGEST_EXCERPT = 40 };
    unsigned char first = json_peek(json);
    TRY(check_encoding(json));
    if (json->at >= json->end)
        return invalid_input("expected %s at byte %zu, where the body ends", what, json_offset(json));
    if (first < ' ' || first >= 0xF8)
        return invalid_input("expected %s at byte %zu, got the byte 0x%02X", what, json_offset(json), first);
    if ((first == '}' || first == ']') && follows_comma(json))
        return invalid_input("JSON allows no comma before the %c at byte %zu", first, json_offset(json));
    int size = 1;
    while (size < LONGEST_EXCERPT && (unsigned char)json->at[size] >= ' ' && !strchr(",]}", json->at[size]))
        size++;
    return invalid_input("expected %s at byte %zu, got %.*s", what, json_offset(json), size, json->at);
}

Status json_enter(Scanner *json, char bracket) {
    if (!json_take(json, bracket))
        return json_expected(json, bracket == '[' ? "an array" : "an object");
    if (++json->depth > json->max_depth)
        return invalid_input("JSON nested deeper than %d levels at byte %zu (--max-nesting)", json->max_depth,
                             json_offset(json) - 1);
    return NULL;
}

Status json_leave(Scanner *json, char bracket) {
    json->depth--;
    return json_take(json, bracket) ? NULL
                                    : json_expected(json, bracket == ']' ? "',' or ']'" : "',' or '}'");
}

/* The code unit of a \uXXXX escape, or -1. */
static int32_t code_unit(const char *escape) {
    int32_t unit = 0;
    if (escape[0] != '\\' || escape[1] != 'u')
        return -1;
    for (const char *c = escape + 2; c < escape + 6; c++) {
        if (!isxdigit((unsigned char)*c))
            return -1;
        unit = unit * 16 + (*c <= '9' ? *c - '0' : (*c | 0x20) - 'a' + 10);
    }
    return unit;
}

/* Returns the end of the escape, or NULL if it is not one. */
static const char *read_escape(const char *escape, int32_t *character) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = escape[1] ? strchr(letters, escape[1]) : NULL;
    *character = letter ? meanings[letter - letters] : code_unit(escape);
    if (*character < 0xD800 || *character > 0xDFFF)
        return letter ? escape + 2 : *character < 0 ? NULL : escape + 6;
    int32_t low = code_unit(escape + 6);
    if (*character > 0xDBFF || low < 0xDC00 || low > 0xDFFF)
        return NULL;
    *character = 0x10000 + ((*character - 0xD800) << 10) + (low - 0xDC00);
    return escape + 12;
}

/* Whether none of eight bytes is a quote, a backslash or a control character. */
static bool is_plain_word(const char *text) {
    const uint64_t ones = 0x0101010101010101;
    uint64_t word;
    memcpy(&word, text, sizeof word);
    uint64_t borrows = (word - ones * ' ') | ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones);
    return !(borrows & ~word & ones * 0x80);
}

/* Checks a string and steps over it. `raw` is what lies between the quotes. */
static Status scan_string(Scanner *json, String *raw, bool *has_escapes) {
    if (!json_take(json, '"'))
        return json_expected(json, "a string in double quotes");
    const char *at = raw->data = json->at;
    for (int32_t character;;) {
        while (is_plain_word(at))
            at += 8;
        while ((unsigned char)*at >= ' ' && *at != '"' && *at != '\\')
            at++;
        json->at = at;
        if (*at == '"')
            break;
        if (at >= json->end)
            return json_expected(json, "the end of a string");
        if (*at != '\\')
            return invalid_input("the control character at byte %zu must be escaped", json_offset(json));
        if (!(at = read_escape(at, &character)))
            return json_expected(json, "a valid escape");
        *has_escapes = true;
    }
    raw->size = json->at++ - raw->data;
    return NULL;
}

static Status unescape_string(Scanner *json, String *string) {
    bool has_escapes = false;
    TRY(scan_string(json, string, &has_escapes));
    if (!has_escapes)
        return NULL;
    char *out = (char *)string->data;
    for (const char *at = string->data, *end = at + string->size; at < end;) {
        int32_t character;
        if (*at == '\\') {
            at = read_escape(at, &character);
            out += utf8proc_encode_char(character, (utf8proc_uint8_t *)out);
        } else {
            *out++ = *at++;
        }
    }
    string->size = out - string->data;
    *out = '"'; /* so that what is left of the escaped text cannot pass for more of the string */
    return NULL;
}

/* Text in another encoding would reach the model as words that it has never seen, and get a wrong answer. */
Status json_string(Scanner *json, String *string) {
    TRY(unescape_string(json, string));
    if (!is_utf8(*string))
        return invalid_input(
            "the string at byte %zu is not UTF-8: save the body as UTF-8, or send bytes in base64",
            (size_t)(string->data - 1 - json->start));
    return NULL;
}

Status json_base64(Scanner *json, String *bytes) {
    json_peek(json);
    size_t offset = json_offset(json);
    TRY(unescape_string(json, bytes));
    if (!base64_decode((char *)bytes->data, &bytes->size))
        return invalid_input("the string at byte %zu is not base64", offset);
    return NULL;
}

Status json_bool(Scanner *json, bool *value) {
    *value = json_take_word(json, "true") || json_take_word(json, "\"true\"");
    if (*value || json_take_word(json, "false") || json_take_word(json, "\"false\""))
        return NULL;
    return json_expected(json, "true or false");
}

static Status skip_string(Scanner *json) {
    return scan_string(json, &(String){0}, &(bool){false});
}

/* Without a callback, it skips the members. */
Status json_each_member(Scanner *json, JsonMember *read, void *user) {
    TRY(json_enter(json, '{'));
    for (bool more = json_peek(json) != '}'; more; more = json_take(json, ',')) {
        String key = {0};
        TRY(read ? json_string(json, &key) : skip_string(json));
        if (!json_take(json, ':'))
            return json_expected(json, "':'");
        TRY(json_pass_checkpoint(json) ?: read ? read(user, key) : json_skip(json));
    }
    return json_leave(json, '}');
}

typedef struct {
    Scanner *json;
    JsonMember *read;
    void *user;
} MemberReader;

static Status read_unless_null(void *user, String key) {
    const MemberReader *fields = user;
    return json_take_word(fields->json, "null") ? NULL : fields->read(fields->user, key);
}

Status json_each_field(Scanner *json, JsonMember *read, void *user) {
    return json_each_member(json, read_unless_null, &(MemberReader){json, read, user});
}

Status json_document(Scanner *json, JsonMember *read, void *user) {
    TRY(json_each_field(json, read, user));
    json_peek(json);
    return json->at == json->end ? NULL : json_expected(json, "nothing after the JSON object");
}

Status json_each_item(Scanner *json, JsonItem *read, void *user) {
    TRY(json_enter(json, '['));
    for (bool more = json_peek(json) != ']'; more; more = json_take(json, ','))
        TRY(json_pass_checkpoint(json) ?: read ? read(user) : json_skip(json));
    return json_leave(json, ']');
}

Status json_skip(Scanner *json) {
    switch (json_peek(json)) {
    case '{': return json_each_member(json, NULL, NULL);
    case '[': return json_each_item(json, NULL, NULL);
    case '"': return skip_string(json);
    default: break;
    }
    const char *end = float_read(json->at, &(float){0});
    if (end)
        json->at = end;
    else if (!json_take_word(json, "true") && !json_take_word(json, "false") && !json_take_word(json, "null"))
        return json_expected(json, "a value");
    return NULL;
}

bool json_passes(Scanner *json) {
    Status error = json_skip(json);
    onnxd_error_free(error);
    return !error;
}

bool json_at_b64_object(Scanner *json) {
    Scanner ahead = *json;
    return json_take(&ahead, '{') && json_take_word(&ahead, "\"b64\"") && json_take(&ahead, ':') &&
           json_peek(&ahead) == '"' && json_passes(&ahead) && json_take(&ahead, '}');
}

bool json_seek_first_value(Scanner *json, String *raw_key) {
    if (!json_take(json, '{') || json_peek(json) != '"')
        return false;
    raw_key->data = json->at + 1;
    if (!json_passes(json))
        return false;
    raw_key->size = json->at - 1 - raw_key->data;
    return json_take(json, ':');
}
