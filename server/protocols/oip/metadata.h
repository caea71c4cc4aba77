/* What the Open Inference Protocol, and Triton's model config, say of the server and of a model. */
#ifndef SERVER_PROTOCOLS_OIP_METADATA_H
#define SERVER_PROTOCOLS_OIP_METADATA_H

#include "server/protocols/oip/tensor.h"
#include "server/serving/service.h"

#define OIP_SERVER_NAME "onnxd"
#define OIP_PLATFORM "onnx_onnxv1"
#define OIP_BACKEND "onnxd"

enum { OIP_EXTENSION_COUNT = 5 };
extern const char *const oip_extensions[OIP_EXTENSION_COUNT];

typedef struct {
    const char *name;
    const OipDatatype *datatype;
    int rank; /* never negative: an undeclared shape is shown as [-1] */
    const int64_t *dims;
    bool optional;
} OipPort;

/* False for a port that the protocol cannot carry, which is left out of every list. */
bool oip_input_port(const onnxd_port *port, OipPort *shown);
bool oip_output_port(const onnxd_port *port, OipPort *shown);
/* Whether every listed port begins with a free size. The config's `dims` then leave that one out. */
bool oip_has_batch_axis(const onnxd_signature *signature);

/* The config's max_batch_size: 0 without a batch axis. It has dynamic_batching if target->batch_rows too. */
int64_t oip_max_batch_size(const Service *service, const Target *target);

/* Appends an int64_t for each version that can serve, lowest first; or for the one that `spec` picks. */
void oip_list_versions(Service *service, const ModelSpec *spec, const Target *target, Buffer *numbers);
/* Fails for a model or version that is unknown. Never loads one that is on standby. */
bool oip_model_is_ready(Service *service, const ModelSpec *spec, Failure *failure);

#endif
