/* Reads a TensorProto, of a request or of a model file, straight into a tensor. Declared sizes are checked
 * against the bytes that are there before anything is allocated. Errors are ONNXD_INVALID_INPUT. */
#ifndef ENGINE_IR_FORMAT_TENSOR_H
#define ENGINE_IR_FORMAT_TENSOR_H

#include "engine/ir/format/messages.h"

typedef struct {
    Span message, name;
    Span raw; /* raw_data; for external data, the caller points it at the other file */
    bool has_raw, is_external;
    DType dtype;
    Shape shape;
    size_t count;
} TensorHeader;

/* Sets `name` even when it refuses the type or the shape. */
Status tensor_header_read(Span message, TensorHeader *header);
Status tensor_read(onnxd_budget *budget, const TensorHeader *header, Value **tensor);
/* A tensor whose elements are in `list`, encoded as in the typed field of `dtype`. */
Status tensor_read_list(onnxd_budget *budget, DType dtype, const Shape *shape, List *list, Value **tensor);

#endif
