/* What grpc_predict.c gives the rows of grpc_routes.c. */
#ifndef SERVER_PROTOCOLS_TENSORFLOW_GRPC_H
#define SERVER_PROTOCOLS_TENSORFLOW_GRPC_H

#include "server/protocols/common/message.h"
#include "server/protocols/tensorflow/tensorflow.pb-c.h"
#include "server/protocols/tensorflow/tensorflow_types.h"
#include "server/tasks/tensors/tensors.h"

#define DEFAULT_SIGNATURE "serving_default"

extern const Protocol tensorflow_grpc_protocol;

/* `spec` may be NULL, which fails. */
bool tensorflow_name_model(Job *job, const Tensorflow__Serving__Spec *spec);
bool tensorflow_prepare(Job *job);

/* These return NULL when the reply has failed. A negative rank is unknown, and `names` may be NULL. */
Tensorflow__Serving__Shape *tensorflow_shape(Job *job, int rank, const int64_t *dims,
                                             const char *const *names);
Tensorflow__Serving__Spec *tensorflow_served_spec(Job *job);

#endif
