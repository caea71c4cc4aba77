/* From a definition to the graph that is compiled. */
#ifndef ENGINE_COMPILE_IMPORT_H
#define ENGINE_COMPILE_IMPORT_H

#include "engine/compile/names.h"
#include "engine/op/compiling.h"

/* How deep functions and subgraphs may nest in each other. */
#define IMPORT_MAX_DEPTH 64

/* Refuses a model with unsupported operators, dangling names or cycles, with a line for each. */
Status survey_model(Callees *callees);

/* Imports a surveyed model. The graph's inputs are those of the signature, less the ones with a default
 * unless `overridable`; the graph keeps nothing of the definition but references to its tensors. */
Status import_model(Compiler *compiler, Callees *callees, const onnxd_signature *signature, bool overridable,
                    Graph **graph);

#endif
