/* Nested JSON arrays straight into the memory of a tensor. The type is given; the nesting is the shape. */
#ifndef SERVER_BASE_JSON_TENSOR_READER_H
#define SERVER_BASE_JSON_TENSOR_READER_H

#include "engine/json/scanner.h"
#include "server/base/common.h"

typedef struct {
    onnxd_dtype dtype; /* of a complex tensor: that of the two parts, which are one more dimension */
    const onnxd_dtype_info *info;
    bool is_complex;
    bool strings_are_base64;
    int rank, max_rank;               /* the rank is -1 until the first element shows it */
    int64_t dims[ONNXD_MAX_RANK + 1]; /* each -1 until an array of that depth has closed */
    Buffer elements;                  /* strings point into the scanner's text. The caller frees it */
} TensorReader;

void tensor_reader_init(TensorReader *reader, onnxd_budget *budget, onnxd_dtype dtype, int max_rank);
/* Reads the whole tensor at depth 0, or one more row at depth 1; the caller then sets dims[0]. */
Status tensor_reader_read(TensorReader *reader, Scanner *json, int depth);
/* Appends one element, and leaves the shape to the caller. */
Status tensor_reader_element(TensorReader *reader, Scanner *json);
/* Checks that a complex tensor ends in pairs, and takes that dimension off. Call it once all is read. */
Status tensor_reader_end(TensorReader *reader);
size_t tensor_reader_count(const TensorReader *reader);
/* Hands over the elements as a tensor of `dtype` and the given shape, which must have as many bytes. */
Status tensor_reader_take(TensorReader *reader, onnxd_dtype dtype, int rank, const int64_t *dims,
                          onnxd_value **tensor);

#endif
