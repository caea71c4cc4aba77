/* The value of one input from JSON: a tensor is nested arrays, a sequence an array and a map an object. */
#ifndef SERVER_BASE_JSON_VALUE_READER_H
#define SERVER_BASE_JSON_VALUE_READER_H

#include "server/base/json/tensor_reader.h"

typedef struct {
    const onnxd_port *port;
    Scanner *json;
    onnxd_budget *budget;
    int max_rank;
    size_t rows, null_rows;
    TensorReader tensor; /* the rows of a tensor so far */
    Buffer items;        /* of onnxd_value *: the rows of a sequence so far, or the one row of a map */
} ValueReader;

void value_reader_init(ValueReader *reader, const onnxd_port *port, Scanner *json, onnxd_budget *budget,
                       int max_rank);
void value_reader_free(ValueReader *reader);

/* Use a reader in one of two ways. The caller releases `*value`, also after a failure. */

/* The whole value at once. It stays NULL where an optional is null. */
Status value_reader_whole(ValueReader *reader, onnxd_value **value);
/* A row at a time, and then the rows joined along a new first axis. An optional that is null in every row
 * stays NULL. */
Status value_reader_row(ValueReader *reader);
Status value_reader_join(ValueReader *reader, onnxd_value **value);

#endif
