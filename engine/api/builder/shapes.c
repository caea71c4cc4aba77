/* Declared shapes, which callers write as text. */
#include "engine/api/builder/builder.h"

#include <ctype.h>
#include <stdlib.h>

static String trimmed(String text) {
    while (text.size && isspace((unsigned char)text.data[0]))
        text = (String){text.data + 1, text.size - 1};
    while (text.size && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    return text;
}

static Status parse_size(Arena *arena, String text, int64_t *size, const char **name) {
    const char *word;
    TRY(arena_text(arena, trimmed(text), &word));
    *size = -1;
    *name = isalpha((unsigned char)*word) || *word == '_' ? word : NULL;
    if (*name || strcmp(word, "?") == 0)
        return OK;
    char *end;
    *size = strtoll(word, &end, 10);
    if (!*word || *end || *size < -1 || *size > SHAPE_MAX_ELEMENTS)
        return invalid_input("'%s' is not a size, a name or ?", word);
    return OK;
}

Status shape_parse(Arena *arena, const char *text, onnxd_port *port) {
    port->rank = text ? 0 : -1;
    if (!text)
        return OK;
    String rest = trimmed(string_of(text));
    if (rest.size >= 2 && rest.data[0] == '[' && rest.data[rest.size - 1] == ']')
        rest = trimmed((String){rest.data + 1, rest.size - 2});
    int64_t dims[MAX_RANK];
    const char *names[MAX_RANK];
    for (; rest.size; port->rank++) {
        if (port->rank == MAX_RANK)
            return invalid_input("shape \"%s\" has more than %d dimensions", text, MAX_RANK);
        const char *comma = memchr(rest.data, ',', rest.size);
        const size_t length = comma ? (size_t)(comma - rest.data) : rest.size;
        Status status = parse_size(arena, (String){rest.data, length}, &dims[port->rank], &names[port->rank]);
        TRY(onnxd_error_wrap(status, "shape \"%s\"", text));
        rest = comma ? (String){comma + 1, rest.size - length - 1} : (String){0};
    }
    TRY(ARENA_COPY(arena, port->dims, dims, port->rank));
    return ARENA_COPY(arena, port->dim_names, names, port->rank);
}

static Status declare_shape(onnxd_builder *builder, onnxd_term *term, const char *shape) {
    if (!term || term->graph->builder != builder)
        return invalid_input("onnxd_builder_shape: the term is not one of this builder");
    return shape_parse(builder->arena, shape, &term->port);
}

void onnxd_builder_shape(onnxd_builder *builder, onnxd_term *term, const char *shape) {
    BUILDER_STEP(builder, declare_shape(builder, term, shape));
}

static Status replace_size(onnxd_builder *builder, const char *name, const char *text) {
    if (!name || !text)
        return invalid_input("onnxd_builder_size needs a name and a size");
    int64_t size;
    const char *new_name;
    TRY(parse_size(builder->arena, string_of(text), &size, &new_name));
    bool found = false;
    for (size_t i = 0; i < builder->term_count; i++) {
        const onnxd_port *port = &builder->terms[i]->port;
        for (int axis = 0; axis < port->rank; axis++) {
            if (!port->dim_names[axis] || strcmp(port->dim_names[axis], name) != 0)
                continue;
            ((int64_t *)port->dims)[axis] = size;
            ((const char **)port->dim_names)[axis] = new_name;
            found = true;
        }
    }
    return found ? OK : invalid_input("no shape has a size named '%s'", name);
}

void onnxd_builder_size(onnxd_builder *builder, const char *name, const char *size) {
    BUILDER_STEP(builder, replace_size(builder, name, size));
}
