/* Compiling a model at the precision that its settings ask for, and measuring what that costs.
 *
 * To measure, the float model is compiled, run and released, and only then is the file read again for the
 * quantized one. The two are never held together. */
#ifndef SERVER_REPOSITORY_PRECISION_H
#define SERVER_REPOSITORY_PRECISION_H

#include "server/repository/instance.h"

/* As onnxd_model_compile, for the graph that was read from `source`. */
Status precision_compile(const ModelSource *source, const LoadOptions *options, onnxd_graph *graph,
                         onnxd_model **model, PrecisionReport *report);

#endif
