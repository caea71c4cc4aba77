/* What grpc_infer.c gives the rows of grpc_routes.c. */
#ifndef SERVER_PROTOCOLS_OIP_GRPC_H
#define SERVER_PROTOCOLS_OIP_GRPC_H

#include "server/protocols/common/message.h"
#include "server/protocols/oip/inference.pb-c.h"
#include "server/tasks/tensors/tensors.h"

extern const Protocol inference_protocol, inference_stream_protocol;

/* `version` is digits, or empty for the highest. */
bool inference_name_model(Job *job, const char *name, const char *version);
bool inference_prepare(Job *job);

#endif
