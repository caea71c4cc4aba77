/* The Open Inference Protocol's element types, and its raw encoding: little-endian and row-major without
 * padding, with each BYTES element as a 4-byte length and then its bytes. */
#ifndef SERVER_PROTOCOLS_OIP_TENSOR_H
#define SERVER_PROTOCOLS_OIP_TENSOR_H

#include "server/base/values.h"

typedef struct {
    const char *name;        /* "FP32" */
    const char *config_name; /* "TYPE_FP32", in Triton's model config */
    int config_number;
} OipDatatype;

/* NULL where the protocol has no such type. */
const OipDatatype *oip_datatype(onnxd_dtype dtype);

/* A tensor's type and shape as a request declares them, once oip_declare_input has checked them. */
typedef struct {
    size_t index; /* among the model's inputs */
    onnxd_dtype dtype;
    int rank;
    int64_t dims[ONNXD_MAX_RANK];
    size_t count; /* small enough to multiply by the size of any element */
} OipInput;

/* Copies `raw`, which must hold exactly the declared elements and may be unaligned. The caller releases
 * `*tensor`, also after a failure. */
Status oip_raw_read(onnxd_budget *budget, const OipInput *input, String raw, onnxd_value **tensor);
size_t oip_raw_size(const onnxd_value *tensor);
void oip_raw_write(Buffer *out, const onnxd_value *tensor);

#endif
