#include "config/text_proto.h"
#include "config/spelling.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <utf8proc.h>

typedef struct {
    const char *at;
    int line;
    char *scratch; /* as long as the text, which no string outgrows */
    Complaint *complaint;
} Reader;

static bool expected(const Reader *reader, const char *what) {
    enum { MOST_SHOWN = 30 };
    size_t shown = strcspn(reader->at, "\r\n");
    if (!*reader->at)
        return complain(reader->complaint, "line %d: expected %s, but the file ends", reader->line, what);
    return complain(reader->complaint, "line %d: expected %s, near '%.*s'", reader->line, what,
                    shown < MOST_SHOWN ? (int)shown : MOST_SHOWN, reader->at);
}

/* The next character that is neither space nor comment. */
static char peek(Reader *reader) {
    for (;; reader->at++) {
        if (*reader->at == '#')
            reader->at += strcspn(reader->at, "\r\n");
        if (!isspace((unsigned char)*reader->at))
            return *reader->at;
        reader->line += *reader->at == '\n';
    }
}

static bool take(Reader *reader, char wanted) {
    bool found = peek(reader) == wanted;
    reader->at += found;
    return found;
}

static bool keep(const Reader *reader, const char *text, size_t size, char **copy) {
    if (!(*copy = calloc(size + 1, 1)))
        return complain(reader->complaint, "out of memory");
    memcpy(*copy, text, size);
    return true;
}

static size_t word_length(const char *text, const char *punctuation) {
    size_t size = 0;
    while (text[size] && (isalnum((unsigned char)text[size]) || strchr(punctuation, text[size])))
        size++;
    return size;
}

/* Takes up to `most` digits, and returns -1 if there are fewer than `least`. */
static int64_t take_digits(Reader *reader, int base, int least, int most) {
    static const char digits[] = "0123456789abcdef";
    int64_t number = 0;
    int count = 0;
    for (const char *digit;
         count < most && (digit = memchr(digits, tolower((unsigned char)*reader->at), base)); count++) {
        number = number * base + (digit - digits);
        reader->at++;
    }
    return count < least ? -1 : number;
}

/* Begins after the backslash. Returns the new end of the output, or NULL. */
static char *read_escape(Reader *reader, char *out) {
    static const char letters[] = "abfnrtv?\\'\"", meanings[] = "\a\b\f\n\r\t\v?\\'\"";
    char kind = *reader->at;
    const char *letter = kind ? strchr(letters, kind) : NULL;
    bool is_hex = kind == 'x' || kind == 'X', is_unicode = kind == 'u' || kind == 'U';
    reader->at += letter || is_hex || is_unicode;
    if (is_unicode) {
        int count = kind == 'u' ? 4 : 8;
        int64_t code = take_digits(reader, 16, count, count);
        return code < 0 || code > 0x10FFFF ? NULL : out + utf8proc_encode_char((int32_t)code, (uint8_t *)out);
    }
    int64_t byte = letter   ? meanings[letter - letters]
                   : is_hex ? take_digits(reader, 16, 1, 2)
                            : take_digits(reader, 8, 1, 3);
    *out = (char)byte;
    return byte < 0 ? NULL : out + 1;
}

/* Strings that follow each other are one. */
static bool read_string(Reader *reader, TextField *field) {
    char *out = reader->scratch;
    for (char quote; (quote = peek(reader)) == '"' || quote == '\''; reader->at++) {
        for (reader->at++; *reader->at != quote;) {
            if (!*reader->at || *reader->at == '\n')
                return expected(reader, "a closing quote");
            char c = *reader->at++;
            if (c != '\\')
                *out++ = c;
            else if (!(out = read_escape(reader, out)))
                return expected(reader, "an escape after the backslash");
        }
    }
    field->kind = TEXT_STRING;
    field->size = out - reader->scratch;
    return keep(reader, reader->scratch, field->size, &field->text);
}

static bool read_word(Reader *reader, TextField *field) {
    size_t sign = take(reader, '-');
    peek(reader);
    size_t size = word_length(reader->at, "_.+-");
    if (!size)
        return expected(reader, "a value");
    reader->scratch[0] = '-';
    memcpy(reader->scratch + sign, reader->at, size);
    reader->at += size;
    field->kind = TEXT_WORD;
    field->size = sign + size;
    return keep(reader, reader->scratch, field->size, &field->text);
}

static bool read_fields(Reader *reader, char closer, int depth, TextField **link);

static bool read_value(Reader *reader, int depth, TextField *field) {
    char first = peek(reader);
    field->line = reader->line;
    if (first == '"' || first == '\'')
        return read_string(reader, field);
    if (first != '{' && first != '<')
        return read_word(reader, field);
    if (depth == TEXT_PROTO_MOST_DEPTH)
        return complain(reader->complaint, "line %d: nested deeper than %d", reader->line, depth);
    reader->at++;
    return read_fields(reader, first == '{' ? '}' : '>', depth + 1, &field->fields);
}

/* An extension, or the type of an Any, is named in brackets. */
static bool read_name(Reader *reader, char **name) {
    bool bracketed = take(reader, '[');
    peek(reader);
    const char *start = reader->at;
    size_t size = word_length(start, bracketed ? "_./" : "_");
    reader->at += size;
    if (!size || (bracketed && !take(reader, ']')))
        return expected(reader, "the name of a field");
    return keep(reader, start, size, name);
}

/* Reads one value or a list of them, and moves `*link` to the new end. The first takes over `*name`. */
static bool read_values(Reader *reader, int depth, char **name, TextField ***link) {
    const char *shared = *name;
    if (!take(reader, ':') && !(peek(reader) && strchr("{<[", *reader->at)))
        return expected(reader, "':' or '{'");
    bool is_list = take(reader, '[');
    do {
        if (is_list && take(reader, ']'))
            return true;
        TextField *field = **link = calloc(1, sizeof *field);
        if (!field)
            return complain(reader->complaint, "out of memory");
        *field = (TextField){.name = shared, .own_name = *name};
        *name = NULL;
        *link = &field->next;
        if (!read_value(reader, depth, field))
            return false;
    } while (is_list && take(reader, ','));
    return !is_list || take(reader, ']') || expected(reader, "',' or ']'");
}

static bool read_fields(Reader *reader, char closer, int depth, TextField **link) {
    while (peek(reader) != closer) {
        if (!*reader->at)
            return expected(reader, closer == '}' ? "'}'" : "'>'");
        char *name = NULL;
        bool good = read_name(reader, &name) && read_values(reader, depth, &name, &link);
        free(name);
        if (!good)
            return false;
        if (!take(reader, ','))
            take(reader, ';');
    }
    reader->at += closer != 0;
    return true;
}

bool text_proto_parse(const char *text, TextField **fields, Complaint *complaint) {
    static const char mark[] = "\xEF\xBB\xBF";
    *fields = NULL;
    if (strncmp(text, mark, strlen(mark)) == 0)
        text += strlen(mark);
    Reader reader = {text, 1, malloc(strlen(text) + 1), complaint};
    bool good = reader.scratch ? read_fields(&reader, 0, 0, fields) : complain(complaint, "out of memory");
    free(reader.scratch);
    return good;
}

void text_proto_free(TextField *fields) {
    for (TextField *next; fields; fields = next) {
        next = fields->next;
        text_proto_free(fields->fields);
        free(fields->own_name);
        free(fields->text);
        free(fields);
    }
}

static bool read_text(int file, char *text, Complaint *complaint) {
    size_t size = 0;
    ssize_t count;
    while ((count = pread(file, text + size, TEXT_PROTO_MOST_BYTES + 1 - size, (off_t)size)) > 0)
        size += count;
    if (count < 0)
        return complain(complaint, "%s", strerror(errno));
    if (size > TEXT_PROTO_MOST_BYTES)
        return complain(complaint, "larger than %d KiB", TEXT_PROTO_MOST_BYTES >> 10);
    text[size] = 0;
    return strlen(text) == size || complain(complaint, "it holds NUL bytes; save it as UTF-8, not UTF-16");
}

char *text_proto_load(const char *path, Complaint *complaint) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char *text = file < 0 ? NULL : malloc(TEXT_PROTO_MOST_BYTES + 1);
    bool good = text ? read_text(file, text, complaint) : complain(complaint, "%s", strerror(errno));
    if (file >= 0)
        close(file);
    if (good)
        return text;
    free(text);
    return NULL;
}

const TextField *text_proto_find(const TextField *fields, const char *name) {
    while (fields && strcmp(fields->name, name) != 0)
        fields = fields->next;
    return fields;
}

bool text_proto_single(const TextField *fields, const char *name, TextKind kind, const TextField **field,
                       Complaint *complaint) {
    static const char *const kinds[] = {
        [TEXT_MESSAGE] = "fields in braces", [TEXT_STRING] = "text in quotes", [TEXT_WORD] = "a plain value"};
    if (!(*field = text_proto_find(fields, name)))
        return true;
    const TextField *again = text_proto_find((*field)->next, name);
    if (again)
        return complain(complaint, "line %d: %s appears twice", again->line, name);
    return (*field)->kind == kind ||
           complain(complaint, "line %d: %s takes %s", (*field)->line, name, kinds[kind]);
}

bool text_proto_integer(const TextField *field, int64_t minimum, int64_t *number, Complaint *complaint) {
    char *end = NULL;
    errno = 0;
    if (field->kind == TEXT_WORD)
        *number = strtoll(field->text, &end, 0);
    return (end && !*end && !errno && *number >= minimum) ||
           complain(complaint, "line %d: %s takes a whole number of at least %" PRId64, field->line,
                    field->name, minimum);
}
