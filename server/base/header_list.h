/* Headers in a Buffer: each name and each value followed by a NUL. */
#ifndef SERVER_BASE_HEADER_LIST_H
#define SERVER_BASE_HEADER_LIST_H

#include "engine/runtime/buffer.h"

typedef struct {
    const char *name, *value;
} Header;

static inline void header_list_add(Buffer *list, const char *name, const char *value) {
    size_t name_size = strlen(name) + 1, value_size = strlen(value) + 1;
    char *room = buffer_reserve(list, name_size + value_size);
    if (room) {
        memcpy(mempcpy(room, name, name_size), value, value_size);
        list->size += name_size + value_size;
    }
}

/* Steps from a zeroed `header` through the list. False at its end. */
static inline bool header_list_next(const Buffer *list, Header *header) {
    size_t at = header->name ? (size_t)(header->value - list->data) + strlen(header->value) + 1 : 0;
    if (at == list->size)
        return false;
    header->name = list->data + at;
    header->value = header->name + strlen(header->name) + 1;
    return true;
}

/* The value of the last one of that name, in any case, or NULL. */
static inline const char *header_list_find(const Buffer *list, const char *name) {
    const char *found = NULL;
    for (Header header = {0}; header_list_next(list, &header);)
        if ((*header.name | 0x20) == (*name | 0x20) && strcasecmp(header.name, name) == 0)
            found = header.value;
    return found;
}

#endif
