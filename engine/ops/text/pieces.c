#include "engine/ops/text/pieces.h"

Status pieces_add(Pieces *pieces, String piece) {
    if (pieces->count == pieces->capacity) {
        String *items;
        pieces->capacity = MAX(2 * pieces->capacity, 256);
        TRY(OP_SCRATCH(pieces->call, items, pieces->capacity));
        if (pieces->count)
            memcpy(items, pieces->items, pieces->count * sizeof *items);
        pieces->items = items;
    }
    pieces->items[pieces->count++] = piece;
    return pieces->count % 16384 ? OK : op_checkpoint(pieces->call);
}

Status pieces_output(const Pieces *pieces, const int64_t *counts, String padding) {
    OpCall *call = pieces->call;
    const Value *x = call->in[0];
    int64_t width = 0;
    for (size_t i = 0; i < x->count; i++)
        width = MAX(width, counts[i]);
    Shape shape = x->shape;
    TRY(shape_append(&shape, width));
    TRY(op_output(call, 0, &shape));
    for (size_t i = 0, next = 0; i < x->count; i++)
        for (int64_t j = 0; j < width; j++)
            call->out[0]->strings[i * width + j] = j < counts[i] ? pieces->items[next++] : padding;
    return OK;
}
