/* What a file says about itself in `metadata_props`, such as the names of its classes. */
#ifndef ENGINE_COMPILE_METADATA_H
#define ENGINE_COMPILE_METADATA_H

#include "engine/include/onnxd.h"

/* The last value of that key, which lives as long as the model; or NULL. */
const char *model_metadata(const onnxd_model *model, const char *key);

#endif
