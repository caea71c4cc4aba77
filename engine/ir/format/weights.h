/* The tensors of a model file: inline, external or sparse. The arena keeps the references. */
#ifndef ENGINE_IR_FORMAT_WEIGHTS_H
#define ENGINE_IR_FORMAT_WEIGHTS_H

#include "engine/ir/definition.h"
#include "engine/ir/format/external.h"
#include "engine/ir/format/outline.h"

typedef struct {
    Arena *arena;
    Source file;
    ExternalData external;
    size_t dense_bytes; /* made from sparse tensors so far */
} ModelFile;

Status weights_read(ModelFile *model, const Onnxfile__Extent *extent, Initializer *weights);
Status weights_read_sparse(ModelFile *model, const Onnxfile__SparseTensorProto *sparse, Initializer *weights);

#endif
