/* Names the files that people mistake for a model or its weights. */
#ifndef ENGINE_IR_FORMAT_FOREIGN_H
#define ENGINE_IR_FORMAT_FOREIGN_H

#include "engine/ir/format/source.h"

/* For a file that failed to load: consumes `error`, and returns a better one if the file is recognised. */
Status explain_foreign_file(Source *file, Status error);

/* Weights can begin with any bytes, so of the known formats only this one is looked for in them. */
Status refuse_lfs_pointer(Source *file);

#endif
