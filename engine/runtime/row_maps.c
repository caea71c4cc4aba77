/* Two allocations for each row would cost more than a small forest does, so all the maps and their values
 * are parts of one block: they have no count of their own, and a reference to one is a reference to it. */
#include "engine/runtime/row_maps.h"

#include "engine/runtime/memory.h"

typedef struct {
    Value map, values;
    Value *items[2];
} Row;

typedef struct {
    Value whole; /* a sequence of `shared`, so that its release lets go of them */
    Value *shared[2];
    Row rows[];
} RowBlock;

static Status block_new(onnxd_budget *budget, Value *keys, Value *matrix, size_t rows, RowBlock **block) {
    size_t bytes;
    TRY(memory_bytes(rows + 1, sizeof(Row), &bytes));
    TRY(onnxd_alloc(budget, bytes, (void **)block));
    (*block)->whole = (Value){rows, ONNXD_SEQUENCE, .count = 2, .items = (*block)->shared};
    (*block)->shared[0] = value_retain(keys);
    (*block)->shared[1] = value_retain(matrix);
    return OK;
}
_Static_assert(sizeof(RowBlock) <= sizeof(Row), "block_new gives the head the room of one row");

Status row_maps_new(onnxd_budget *budget, Value *keys, Value *matrix, size_t rows, Value **sequence) {
    TRY(sequence_new(budget, rows, sequence));
    RowBlock *block = NULL;
    Status status = rows ? block_new(budget, keys, matrix, rows, &block) : OK;
    if (status) {
        value_release(*sequence);
        *sequence = NULL;
        return status;
    }
    const size_t row_bytes = keys->count * dtype_size(matrix->dtype);
    for (size_t i = 0; i < rows; i++) {
        Row *row = &block->rows[i];
        row->values = (Value){COUNTED_BY_OWNER,
                              ONNXD_TENSOR,
                              matrix->dtype,
                              keys->count,
                              .data = matrix->u8 + i * row_bytes,
                              .owner = &block->whole,
                              .shape = keys->shape};
        row->items[0] = keys;
        row->items[1] = &row->values;
        row->map =
            (Value){COUNTED_BY_OWNER, ONNXD_MAP, .count = 2, .items = row->items, .owner = &block->whole};
        (*sequence)->items[i] = &row->map;
    }
    return OK;
}
