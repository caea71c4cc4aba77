#include "server/oip/infer.h"
#include "server/oip/metadata.h"

Status oip_begin(Call *call, String id) {
    size_t size = sizeof(OipNotes) + call->signature->output_count * sizeof(OipOutput);
    TRY(onnxd_alloc(call->budget, size + id.size + 1, &call->notes));
    char *copy = (char *)call->notes + size;
    *(char *)mempcpy(copy, id.data ?: "", id.size) = 0;
    *oip_notes(call) = (OipNotes){{copy, id.size}};
    return NULL;
}

static Status not_carried(const onnxd_port *port) {
    return invalid_input("the Open Inference Protocol cannot carry a %s; use /v1/models/<name>:predict",
                         onnxd_type_text(port->type).text);
}

static Status declare_shape(const Call *call, const int64_t *dims, size_t rank, OipInput *input) {
    TRY(call_check_rank(call, rank));
    input->rank = (int)rank;
    input->count = 1;
    for (size_t axis = 0; axis < rank; axis++) {
        if (dims[axis] < 0)
            return invalid_input("its shape has the size %" PRId64 "; send the sizes that the data has",
                                 dims[axis]);
        input->dims[axis] = dims[axis];
        if (__builtin_mul_overflow(input->count, dims[axis], &input->count) ||
            input->count > SIZE_MAX / sizeof(String))
            return invalid_input("its shape has more elements than any request could hold");
    }
    return NULL;
}

static Status declare_type(const onnxd_port *port, String datatype, OipInput *input) {
    OipPort shown;
    if (!oip_input_port(port, &shown))
        return not_carried(port);
    input->dtype = port->type.dtype;
    return string_is(datatype, shown.datatype->name)
               ? NULL
               : invalid_input("the model takes the datatype %s, not '%.*s'", shown.datatype->name,
                               STRING_ARGS(datatype));
}

Status oip_declare_input(const Call *call, String name, String datatype, const int64_t *dims, size_t rank,
                         OipInput *input) {
    TRY(call_find_input(call, name, &input->index));
    const onnxd_port *port = &call->signature->inputs[input->index];
    if (call->inputs.items[input->index])
        return invalid_input("input '%s' is sent twice", port->name);
    Status error = declare_type(port, datatype, input) ?: declare_shape(call, dims, rank, input);
    return onnxd_error_wrap(error, "input '%s'", port->name);
}

Status oip_request_output(Call *call, String name, int64_t classes, bool binary) {
    const onnxd_signature *signature = call->signature;
    size_t index = port_find(signature->outputs, signature->output_count, name);
    if (index < signature->output_count && call->wanted && call->wanted[index])
        return invalid_input("output '%.*s' is asked for twice", STRING_ARGS(name));
    TRY(call_want_output(call, name));
    const onnxd_port *port = &signature->outputs[index];
    OipPort shown;
    if (!oip_output_port(port, &shown))
        return onnxd_error_wrap(not_carried(port), "output '%s'", port->name);
    if (classes < 0)
        return invalid_input("output '%s': classification is %" PRId64 ", not a count", port->name, classes);
    if (classes && port->type.dtype == ONNXD_STRING)
        return invalid_input("output '%s': classification needs numbers, not BYTES", port->name);
    OipNotes *notes = oip_notes(call);
    notes->outputs[notes->output_count++] = (OipOutput){index, classes, binary};
    return NULL;
}

static Status request_all(Call *call, bool binary) {
    const onnxd_signature *signature = call->signature;
    OipNotes *notes = oip_notes(call);
    OipPort shown;
    for (size_t i = 0; i < signature->output_count; i++)
        if (oip_output_port(&signature->outputs[i], &shown))
            notes->outputs[notes->output_count++] = (OipOutput){i, 0, binary};
    if (notes->output_count == signature->output_count)
        return NULL;
    for (size_t i = 0; i < notes->output_count; i++)
        TRY(call_want_output(call, string_of(signature->outputs[notes->outputs[i].index].name)));
    return notes->output_count ? NULL : onnxd_error_wrap(not_carried(signature->outputs), "the output");
}

Status oip_end_outputs(Call *call, bool binary) {
    if (!oip_notes(call)->output_count)
        return request_all(call, binary);
    if (oip_notes(call)->output_count == call->signature->output_count) { /* so that it can join any batch */
        free(call->wanted);
        call->wanted = NULL;
    }
    return NULL;
}

Status oip_check_parameter(String key) {
    return string_is(key, "shared_memory_region")
               ? invalid_input("shared memory is not supported; send the tensors in the request")
               : NULL;
}

static Status replace_by_classes(Call *call, const OipOutput *output) {
    onnxd_value *scores = call->outputs.items[output->index];
    call->outputs.items[output->index] = NULL;
    Status error = oip_classify(call->budget, scores, oip_has_batch_axis(call->signature), output->classes,
                                &call->outputs.items[output->index]);
    onnxd_value_release(scores);
    return error;
}

Status oip_prepare_outputs(Call *call) {
    OipNotes *notes = oip_notes(call);
    size_t kept = 0;
    TRY(call_outputs_as_tensors(call));
    for (size_t i = 0; i < notes->output_count; i++) {
        OipOutput output = notes->outputs[i];
        const onnxd_value *tensor = call->outputs.items[output.index];
        const onnxd_port *port = &call->signature->outputs[output.index];
        if (!tensor) /* an absent optional */
            continue;
        if (onnxd_tensor_dtype(tensor) != port->type.dtype)
            return invalid_input("output '%s' is not of the type that the model declares", port->name);
        if (output.classes)
            TRY(replace_by_classes(call, &output));
        notes->outputs[kept++] = output;
    }
    notes->output_count = kept;
    return NULL;
}
