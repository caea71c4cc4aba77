/* Cutting each string of a tensor into pieces, which are laid out along a new last axis. */
#ifndef ENGINE_OPS_TEXT_PIECES_H
#define ENGINE_OPS_TEXT_PIECES_H

#include "engine/ops/op.h"

/* A list in the call's scratch memory. It starts as {call}. */
typedef struct {
    OpCall *call;
    String *items;
    size_t count, capacity;
} Pieces;

Status pieces_add(Pieces *pieces, String piece);

/* Makes output 0: input 0's shape plus an axis of the largest of `counts`, which has one for each input. */
Status pieces_output(const Pieces *pieces, const int64_t *counts, String padding);

/* text[begin, end). An empty string may have no address. */
static inline String substring(String text, size_t begin, size_t end) {
    return begin == end ? (String){"", 0} : (String){text.data + begin, end - begin};
}

#endif
