#include "server/base/values.h"

#include <stdio.h>

Status values_new(size_t count, Values *values) {
    values->items = calloc(count + 1, sizeof *values->items);
    values->count = values->items ? count : 0;
    return values->items ? NULL : out_of_memory();
}

void values_free(Values *values) {
    for (size_t i = 0; i < values->count; i++)
        onnxd_value_release(values->items[i]);
    free(values->items);
    *values = (Values){0};
}

Status values_from_run(const onnxd_run *run, size_t count, Values *outputs) {
    TRY(values_new(count, outputs));
    for (size_t i = 0; i < count; i++) {
        onnxd_value *output = onnxd_run_output(run, i);
        outputs->items[i] = output ? onnxd_value_retain(output) : NULL;
    }
    return NULL;
}

Status run_and_wait(onnxd_model *model, const onnxd_run_options *options, Values *outputs) {
    onnxd_run *run;
    TRY(onnxd_run_new(model, options, &run));
    Status error = onnxd_run_wait(run);
    if (!error && outputs)
        error = values_from_run(run, onnxd_model_signature(model)->output_count, outputs);
    onnxd_run_free(run);
    return error;
}

size_t port_find(const onnxd_port *ports, size_t count, String name) {
    size_t index = 0;
    while (index < count && !string_is(name, ports[index].name))
        index++;
    return index;
}

bool port_is_tensor(const onnxd_port *port) {
    return !port->type.sequence && !port->type.key;
}

bool port_is_required(const onnxd_port *port) {
    return !port->has_default && !port->type.optional;
}

void port_describe(const onnxd_port *port, Buffer *text) {
    buffer_text(text, onnxd_type_text(port->type).text);
    if (port->rank < 0 || port->type.key)
        return;
    buffer_text(text, " [");
    for (int axis = 0; axis < port->rank; axis++) {
        const char *name = port->dim_names ? port->dim_names[axis] : NULL;
        buffer_text(text, axis ? ", " : "");
        if (port->dims[axis] >= 0)
            buffer_format(text, "%" PRId64, port->dims[axis]);
        else
            buffer_text(text, name ? name : "?");
    }
    buffer_char(text, ']');
}

onnxd_text shape_text(int rank, const int64_t *dims) {
    enum { LONGEST_SIZE = 28 };
    onnxd_text shape = {"["};
    size_t size = 1;
    int axis = 0;
    for (; axis < rank && size + LONGEST_SIZE < sizeof shape.text; axis++)
        size += snprintf(shape.text + size, LONGEST_SIZE, dims[axis] < 0 ? "%s?" : "%s%" PRId64,
                         axis ? ", " : "", dims[axis]);
    snprintf(shape.text + size, sizeof shape.text - size, axis < rank ? " ...]" : "]");
    return shape;
}
