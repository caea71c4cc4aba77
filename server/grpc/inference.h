/* What inference_codec.c gives the table of methods in inference_methods.c. */
#ifndef SERVER_GRPC_INFERENCE_H
#define SERVER_GRPC_INFERENCE_H

#include "server/grpc/inference.pb-c.h"
#include "server/grpc/rpc.h"

extern const Codec inference_codec;

/* `version` is digits, or empty for the highest. */
bool inference_name_model(Rpc *rpc, const char *name, const char *version);
bool inference_prepare(Rpc *rpc);
Status inference_answer_failure(Rpc *rpc);

#endif
