/* Lists of values in the order of a signature's inputs or outputs. */
#ifndef SERVER_BASE_VALUES_H
#define SERVER_BASE_VALUES_H

#include "engine/runtime/buffer.h"
#include "engine/runtime/value.h"
#include "server/base/common.h"

typedef struct {
    onnxd_value **items; /* NULL where one is absent */
    size_t count;
} Values;

Status values_new(size_t count, Values *values);
void values_free(Values *values);
/* Retains the outputs of a run that succeeded. */
Status values_from_run(const onnxd_run *run, size_t count, Values *outputs);
/* Runs the model on the pool and waits. `outputs` may be NULL. */
Status run_and_wait(onnxd_model *model, const onnxd_run_options *options, Values *outputs);

/* The port of that name, or `count` if there is none. */
size_t port_find(const onnxd_port *ports, size_t count, String name);
bool port_is_tensor(const onnxd_port *port);
bool port_is_required(const onnxd_port *port);
/* "tensor(float) [batch, 3, ?, ?]". */
void port_describe(const onnxd_port *port, Buffer *text);

/* "[2, 3]", with "?" for a negative size. */
onnxd_text shape_text(int rank, const int64_t *dims);

#endif
