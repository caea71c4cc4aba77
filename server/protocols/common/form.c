#include "server/protocols/common/form.h"

#include <stdio.h>
#include <strings.h>

typedef struct {
    char *at, *end;
    const char *newline; /* a body that was typed by hand has no carriage returns */
    char delimiter[FORM_LONGEST_BOUNDARY + sizeof "\r\n--"];
    bool has_ended;
} FormReader;

static String after(String text, size_t count) {
    return (String){text.data + count, text.size - count};
}

static bool begins_with(String text, const char *word) {
    return text.size >= strlen(word) && strncasecmp(text.data, word, strlen(word)) == 0;
}

static String after_blanks(String text) {
    while (begins_with(text, " ") || begins_with(text, "\t"))
        text = after(text, 1);
    return text;
}

/* Takes what comes before the first of `stops` off the front, less the blanks around it. */
static String take_until(String *text, const char *stops) {
    *text = after_blanks(*text);
    String taken = {text->data};
    while (taken.size < text->size && !(taken.data[taken.size] && strchr(stops, taken.data[taken.size])))
        taken.size++;
    *text = after(*text, taken.size);
    while (taken.size && (taken.data[taken.size - 1] == ' ' || taken.data[taken.size - 1] == '\t'))
        taken.size--;
    return taken;
}

/* Escapes stay as they are, since no name that is looked for has any. */
static String take_value(String *text) {
    *text = after_blanks(*text);
    if (!begins_with(*text, "\""))
        return take_until(text, ";");
    size_t end = 1;
    while (end < text->size && text->data[end] != '"')
        end += text->data[end] == '\\' && end + 1 < text->size ? 2 : 1;
    String value = {text->data + 1, end - 1};
    *text = after(*text, end);
    take_until(text, ";");
    return value;
}

/* Of a header such as `form-data; filename="a;b"; name=c`. NULL data if it has none. */
static String find_parameter(String header, const char *name) {
    take_until(&header, ";");
    while (header.size) {
        header = after(header, 1);
        String key = take_until(&header, "=;");
        if (!begins_with(header, "="))
            continue;
        header = after(header, 1);
        String value = take_value(&header);
        if (key.size == strlen(name) && begins_with(key, name))
            return value;
    }
    return (String){0};
}

static String rest_of(const FormReader *reader, const char *at) {
    return (String){at, reader->end - at};
}

/* Moves past the end of a boundary's line, unless other text follows the boundary there. */
static bool leave_boundary(FormReader *reader, const char *at) {
    const bool is_last = begins_with(rest_of(reader, at), "--");
    const String rest = after_blanks(rest_of(reader, at + (is_last ? 2 : 0)));
    const char *newline = begins_with(rest, "\r\n") ? "\r\n" : begins_with(rest, "\n") ? "\n" : NULL;
    if (!newline && (rest.size || !is_last))
        return false;
    reader->newline = newline;
    reader->has_ended = is_last;
    reader->at = reader->end - rest.size + strlen(newline ?: "");
    return true;
}

/* Returns where the next delimiter begins, and moves past it. NULL if there is none. */
static char *pass_delimiter(FormReader *reader, char *from) {
    const size_t size = strlen(reader->delimiter);
    for (char *found; (found = memmem(from, reader->end - from, reader->delimiter, size));
         from = found + size)
        if (leave_boundary(reader, found + size))
            return found;
    return NULL;
}

static Status begin_form(FormReader *reader, const char *type) {
    if (!type || !begins_with(string_of(type), "multipart/form-data"))
        return invalid_input("the body must be multipart/form-data, as `curl -F file=@<path>` sends it");
    const String boundary = find_parameter(string_of(type), "boundary");
    if (!boundary.size || boundary.size > FORM_LONGEST_BOUNDARY)
        return invalid_input(
            "Content-Type must have a boundary of 1 to %d characters; if you set that header "
            "yourself, leave it to your HTTP library",
            FORM_LONGEST_BOUNDARY);
    snprintf(reader->delimiter, sizeof reader->delimiter, "--%.*s", (int)boundary.size, boundary.data);
    if (!pass_delimiter(reader, reader->at))
        return invalid_input("the body lacks the boundary that Content-Type names");
    snprintf(reader->delimiter, sizeof reader->delimiter, "%s--%.*s", reader->newline ?: "",
             (int)boundary.size, boundary.data);
    return OK;
}

/* Moves past a field's headers and the empty line after them. */
static Status read_head(FormReader *reader, String *name) {
    const char *limit = reader->at + MIN(reader->end - reader->at, FORM_LONGEST_HEAD);
    for (char *end; (end = memchr(reader->at, '\n', limit - reader->at));) {
        const String line = {reader->at, end - reader->at - (end > reader->at && end[-1] == '\r')};
        reader->at = end + 1;
        if (!line.size)
            return name->data ? OK : invalid_input("a field of the form has no name in Content-Disposition");
        if (begins_with(line, "Content-Disposition:"))
            *name = find_parameter(line, "name");
    }
    return limit == reader->end
               ? invalid_input("the form ends before its last boundary")
               : invalid_input("a field of the form has over %d bytes of headers", FORM_LONGEST_HEAD);
}

/* The line break that ends the head may also be the delimiter's, if the field is empty. */
static Status read_field(FormReader *reader, Arena *arena, Json *field) {
    const size_t shared = strlen(reader->newline);
    TRY(read_head(reader, &field->key));
    TRY(arena_text(arena, field->key, &field->key.data));
    char *start = reader->at, *end = pass_delimiter(reader, start - shared);
    if (!end)
        return invalid_input("the form ends before its last boundary");
    end = MAX(end, start);
    *end = 0;
    field->kind = JSON_STRING;
    field->string = (String){start, end - start};
    return OK;
}

Status form_read(const char *type, char *body, size_t size, Arena *arena, Json **form) {
    FormReader reader = {body, body + size};
    Json *fields = NULL;
    size_t count = 0;
    TRY(begin_form(&reader, type));
    for (; !reader.has_ended; count++) {
        if (count == FORM_MOST_FIELDS)
            return invalid_input("the form has over %d fields", FORM_MOST_FIELDS);
        TRY(ARENA_GROW(arena, fields, count));
        fields[count] = (Json){0};
        TRY(read_field(&reader, arena, &fields[count]));
    }
    TRY(ARENA_NEW(arena, *form, 1));
    **form = (Json){JSON_OBJECT, .items = fields, .count = count};
    return OK;
}
