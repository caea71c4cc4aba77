/* Finds the tensors that a model keeps in other files.
 *
 * Once links are followed, such a file must be in or below the model's folder. Where the model file is
 * itself a link, the folder of its target counts too: the Hugging Face cache links each file of a
 * snapshot into one folder of blobs.
 *
 * Folders are compared by identity, and paths are never made canonical: /proc/PID/root reads as a link to
 * "/", but leads into another process's file system. */
#ifndef ENGINE_IR_FORMAT_EXTERNAL_H
#define ENGINE_IR_FORMAT_EXTERNAL_H

#include "engine/ir/format/read.h"
#include "engine/ir/format/tensor.h"
#include "engine/runtime/table.h"

/* Set `model_path`, `arena`, `bytes_to_come` and perhaps `observer`, and clear the rest. */
typedef struct {
    const char *model_path;
    Arena *arena;
    FileObserver observer;
    Table paths;            /* where each location that has been used leads */
    const char *folders[2]; /* as named, and with the model's link followed; each ends in a slash */
    const char *open_path;  /* of `file` */
    Source file;
    /* Tensors may overlap, so the files' sizes do not bound their total. It is known before any is read. */
    size_t bytes_to_come, allowance;
} ExternalData;

/* The memory that a TensorProto's external data will take; 0 if it has none, or a fault. */
size_t external_bytes(Span tensor);
/* Points the header's `raw` at the elements. It stays valid until the next call. */
Status external_locate(ExternalData *external, TensorHeader *header);
void external_close(ExternalData *external);

#endif
