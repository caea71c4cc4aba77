/* The structure of a model file, read by protobuf-c.
 *
 * protobuf-c copies every byte, recurses without limit and fails without a reason. So it is given an
 * outline: a checked copy of the fields that onnx.proto lists, with the weights left where they are. */
#ifndef ENGINE_IR_FORMAT_OUTLINE_H
#define ENGINE_IR_FORMAT_OUTLINE_H

#include "engine/ir/format/onnx.pb-c.h"
#include "engine/ir/format/source.h"
#include "engine/runtime/arena.h"

/* It also adds up the memory that the tensors in other files will take. */
Status outline_read(Source *file, Arena *arena, Onnxfile__ModelProto **model, size_t *external_total);

static inline Span extent_span(Source *file, const Onnxfile__Extent *extent) {
    return (Span){file, extent->begin, extent->end};
}

#endif
