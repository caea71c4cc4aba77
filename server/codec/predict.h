/* The four bodies of :predict. */
#ifndef SERVER_CODEC_PREDICT_H
#define SERVER_CODEC_PREDICT_H

#include "engine/json/scanner.h"
#include "server/codec/codec.h"

typedef enum {
    DIALECT_UNKNOWN,
    DIALECT_ROWS,       /* TensorFlow Serving's "instances" */
    DIALECT_COLUMNS,    /* TensorFlow Serving's "inputs" */
    DIALECT_PROTO_JSON, /* PredictRequest in protobuf's JSON form */
    DIALECT_PROTOBUF,   /* PredictRequest */
} Dialect;

/* Tells the four apart, and answers in kind. */
extern const Codec predict_codec;

/* Its parts. */

Status predict_json_decode(Call *call);
Status rows_encode(Call *call);
Status columns_encode(Call *call);
/* {"name": value, ...} for the values that are present. */
void columns_write(Buffer *out, const onnxd_port *ports, const Values *values);

/* The caller releases `*tensor`, also after a failure. It clears call->raw if the tensor has typed data. */
Status tensor_proto_json_read(Call *call, Scanner *json, onnxd_dtype dtype, onnxd_value **tensor);
Status proto_json_encode(Call *call);

Status protobuf_decode(Call *call);
Status protobuf_encode(Call *call);
/* A PredictRequest that holds the inputs. */
Status protobuf_write_request(Buffer *out, const onnxd_signature *signature, const Values *inputs);

#endif
