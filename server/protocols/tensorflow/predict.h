/* The four bodies of :predict. */
#ifndef SERVER_PROTOCOLS_TENSORFLOW_PREDICT_H
#define SERVER_PROTOCOLS_TENSORFLOW_PREDICT_H

#include "engine/json/scanner.h"
#include "server/tasks/tensors/tensors.h"

typedef enum {
    DIALECT_UNKNOWN,
    DIALECT_ROWS,       /* TensorFlow Serving's "instances" */
    DIALECT_COLUMNS,    /* TensorFlow Serving's "inputs" */
    DIALECT_PROTO_JSON, /* PredictRequest in protobuf's JSON form */
    DIALECT_PROTOBUF,   /* PredictRequest */
} Dialect;

typedef struct {
    Dialect dialect;
    bool raw; /* every input came as raw bytes, so the outputs go that way */
} PredictNotes;

static inline PredictNotes *predict_notes(const Job *job) {
    return job->notes;
}

/* Tells the four apart, and answers in kind. */
extern const Protocol predict_protocol;

/* Its parts. */

Status predict_json_decode(Job *job);
Status rows_encode(Job *job);
Status columns_encode(Job *job);
/* {"name": value, ...} for the values that are present. */
void columns_write(Buffer *out, const onnxd_port *ports, const Values *values);

/* The caller releases `*tensor`, also after a failure. It clears `raw` in the notes if the tensor has typed
 * data. */
Status tensor_proto_json_read(Job *job, Scanner *json, onnxd_dtype dtype, onnxd_value **tensor);
Status proto_json_encode(Job *job);

/* Whether the body holds texts or photos for the model's task. It is then decoded, to that error. */
bool predict_pipeline_takes_over(Job *job, Status *error);
Status predict_pipeline_encode(Job *job);

Status protobuf_decode(Job *job);
Status protobuf_encode(Job *job);
/* A PredictRequest that holds the inputs. */
Status protobuf_write_request(Buffer *out, const onnxd_signature *signature, const Values *inputs);

#endif
