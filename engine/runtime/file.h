/* The small files that lie beside a model: configs, vocabularies, labels, templates. */
#ifndef ENGINE_RUNTIME_FILE_H
#define ENGINE_RUNTIME_FILE_H

#include "engine/runtime/arena.h"

#define LARGEST_SIDE_FILE ((size_t)256 << 20)

/* All of a regular file, in the arena, followed by BUFFER_PADDING zeros. text->data is NULL if there is no
 * such file. Errors name the file, not its folder, since clients may see them. */
Status file_read_padded(const char *path, Arena *arena, String *text);

#endif
