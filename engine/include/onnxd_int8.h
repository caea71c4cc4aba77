/* Running a float model's large products at 8 bits, as `--precision int8` does (docs/quantization.md). */
#ifndef ONNXD_INT8_H
#define ONNXD_INT8_H

#include "onnxd.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* As onnxd_model_compile. `*products` gets how many were quantized: none if the model has no large product
 * with constant float weights, or if the engine has `no_optimize`. */
onnxd_error *onnxd_model_compile_int8(onnxd_engine *engine, onnxd_graph *graph, onnxd_model **result,
                                      size_t *products);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
