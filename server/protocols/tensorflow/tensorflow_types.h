/* TensorFlow's element types, for its metadata over HTTP and for its messages over gRPC. */
#ifndef SERVER_PROTOCOLS_TENSORFLOW_TENSORFLOW_TYPES_H
#define SERVER_PROTOCOLS_TENSORFLOW_TENSORFLOW_TYPES_H

#include "server/base/common.h"

typedef struct {
    int number;
    const char *name;
    const char *field; /* of its TensorProto; NULL for DT_VARIANT */
} TensorflowType;

/* DT_VARIANT for all that its TensorProto cannot hold. */
const TensorflowType *tensorflow_type(onnxd_type type);
/* For a message. */
const char *tensorflow_type_name(int number);

#endif
