/* TensorFlow Serving's two replies. A lone output goes without its name. */
#include "engine/json/text.h"
#include "server/base/json/value_writer.h"
#include "server/protocols/tensorflow/predict.h"

#define WHOLE SIZE_MAX /* in place of a row */

static unsigned style_of(const onnxd_port *port) {
    const char *suffix = port->type.dtype == ONNXD_STRING ? strrchr(port->name, '_') : NULL;
    return suffix && strcmp(suffix, "_bytes") == 0 ? JSON_STRINGS_AS_B64_OBJECTS : 0;
}

static void write_values(Buffer *out, const onnxd_port *ports, const Values *values, size_t row, bool named) {
    size_t written = 0;
    buffer_append(out, "{", named);
    for (size_t i = 0; i < values->count; i++) {
        if (!values->items[i])
            continue;
        buffer_append(out, ",", written++ > 0);
        if (named) {
            json_write_string(out, string_of(ports[i].name));
            buffer_char(out, ':');
        }
        if (row == WHOLE)
            json_write_value(out, values->items[i], style_of(&ports[i]));
        else
            json_write_row(out, values->items[i], row, style_of(&ports[i]));
    }
    buffer_append(out, "}", named);
}

void columns_write(Buffer *out, const onnxd_port *ports, const Values *values) {
    write_values(out, ports, values, WHOLE, true);
}

/* Makes room for a reply of the usual length, and returns whether the outputs need their names. */
static bool begin_reply(Job *job, const char *opening) {
    enum { USUAL_FLOAT_SIZE = 12, USUAL_OTHER_SIZE = 2, SLACK = 900 };
    size_t present = 0, size = SLACK;
    for (size_t i = 0; i < tensors_of(job)->outputs.count; i++) {
        bool is_float = job->signature->outputs[i].type.dtype == ONNXD_FLOAT;
        present += tensors_of(job)->outputs.items[i] != NULL;
        size += value_element_count(tensors_of(job)->outputs.items[i]) *
                (is_float ? USUAL_FLOAT_SIZE : USUAL_OTHER_SIZE);
    }
    reply_expect(job, size > 2 * SLACK ? size + 2 * SLACK : size);
    buffer_text(&job->reply, opening);
    return present != 1;
}

Status columns_encode(Job *job) {
    bool named = begin_reply(job, "{\"outputs\":");
    write_values(&job->reply, job->signature->outputs, &tensors_of(job)->outputs, WHOLE, named);
    buffer_text(&job->reply, "}\n");
    return NULL;
}

/* -1 for a scalar. */
static int64_t row_count(const onnxd_value *value) {
    switch (onnxd_value_kind(value)) {
    case ONNXD_TENSOR: return onnxd_tensor_rank(value) ? onnxd_tensor_dims(value)[0] : -1;
    case ONNXD_SEQUENCE: return (int64_t)onnxd_sequence_length(value);
    default: return 1;
    }
}

static Status count_rows(const Job *job, int64_t *rows) {
    static const char advice[] = "send \"inputs\" in place of \"instances\", or use output_filter";
    const char *first = NULL;
    for (size_t i = 0; i < tensors_of(job)->outputs.count; i++) {
        const onnxd_value *output = tensors_of(job)->outputs.items[i];
        const char *name = job->signature->outputs[i].name;
        if (!output || onnxd_value_kind(output) == ONNXD_NONE)
            continue;
        if (row_count(output) < 0)
            return invalid_input("output '%s' is a scalar, which has no rows: %s", name, advice);
        if (first && row_count(output) != *rows)
            return invalid_input("output '%s' has %" PRId64 " rows but '%s' has %" PRId64 ": %s", name,
                                 row_count(output), first, *rows, advice);
        first = name;
        *rows = row_count(output);
    }
    return NULL;
}

Status rows_encode(Job *job) {
    int64_t rows = 1;
    TRY(count_rows(job, &rows));
    bool named = begin_reply(job, "{\"predictions\":[");
    for (int64_t row = 0; row < rows && !job->reply.error; row++) {
        buffer_append(&job->reply, ",", row > 0);
        write_values(&job->reply, job->signature->outputs, &tensors_of(job)->outputs, row, named);
    }
    buffer_text(&job->reply, "]}\n");
    return NULL;
}
