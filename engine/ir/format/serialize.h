/* A definition as a ModelProto. */
#ifndef ENGINE_IR_FORMAT_SERIALIZE_H
#define ENGINE_IR_FORMAT_SERIALIZE_H

#include "engine/ir/edit.h"

typedef struct {
    const Value *tensor;
    size_t offset, size;
} PlacedTensor;

/* Where large tensors go in the data file. Set `location` and `arena`, and clear the rest. */
typedef struct {
    const char *location; /* NULL keeps every tensor inside the model */
    Arena *arena;
    Table by_address;
    PlacedTensor **tensors; /* by offset */
    size_t count, size;
} DataLayout;

/* With a NULL target it only measures, and fills `layout`. */
Status serialize_model(const onnxd_graph *graph, DataLayout *layout, void *target, size_t *size);

#endif
