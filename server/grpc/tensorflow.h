/* What tensorflow_codec.c gives the tables of methods in tensorflow_methods.c. */
#ifndef SERVER_GRPC_TENSORFLOW_H
#define SERVER_GRPC_TENSORFLOW_H

#include "server/codec/tensorflow_types.h"
#include "server/grpc/rpc.h"
#include "server/grpc/tensorflow.pb-c.h"

#define DEFAULT_SIGNATURE "serving_default"

extern const Codec tensorflow_codec;

/* `spec` may be NULL, which fails. */
bool tensorflow_name_model(Rpc *rpc, const Tensorflow__Serving__Spec *spec);
bool tensorflow_prepare(Rpc *rpc);

/* These return NULL when the workspace has failed. A negative rank is unknown, and `names` may be NULL. */
Tensorflow__Serving__Shape *tensorflow_shape(Workspace *space, int rank, const int64_t *dims,
                                             const char *const *names);
Tensorflow__Serving__Spec *tensorflow_served_spec(Rpc *rpc);

#endif
