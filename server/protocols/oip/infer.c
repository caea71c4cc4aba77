#include "server/protocols/oip/infer.h"
#include "server/protocols/oip/metadata.h"

Status oip_begin(Job *job, String id) {
    size_t size = sizeof(OipNotes) + job->signature->output_count * sizeof(OipOutput);
    TRY(arena_alloc(&job->arena, 1, size + id.size + 1, (void *)&job->notes));
    char *copy = (char *)job->notes + size;
    *(char *)mempcpy(copy, id.data ?: "", id.size) = 0;
    *oip_notes(job) = (OipNotes){{copy, id.size}};
    return NULL;
}

static Status not_carried(const onnxd_port *port) {
    return invalid_input("the Open Inference Protocol cannot carry a %s; use /v1/models/<name>:predict",
                         onnxd_type_text(port->type).text);
}

static Status declare_shape(const Job *job, const int64_t *dims, size_t rank, OipInput *input) {
    TRY(tensors_check_rank(job, rank));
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

Status oip_declare_input(const Job *job, String name, String datatype, const int64_t *dims, size_t rank,
                         OipInput *input) {
    TRY(tensors_find_input(job, name, &input->index));
    const onnxd_port *port = &job->signature->inputs[input->index];
    if (tensors_of(job)->inputs.items[input->index])
        return invalid_input("input '%s' is sent twice", port->name);
    Status error = declare_type(port, datatype, input) ?: declare_shape(job, dims, rank, input);
    return onnxd_error_wrap(error, "input '%s'", port->name);
}

Status oip_request_output(Job *job, String name, int64_t classes, bool binary) {
    const onnxd_signature *signature = job->signature;
    size_t index = port_find(signature->outputs, signature->output_count, name);
    if (index < signature->output_count && tensors_of(job)->wanted && tensors_of(job)->wanted[index])
        return invalid_input("output '%.*s' is asked for twice", STRING_ARGS(name));
    TRY(tensors_want_output(job, name));
    const onnxd_port *port = &signature->outputs[index];
    OipPort shown;
    if (!oip_output_port(port, &shown))
        return onnxd_error_wrap(not_carried(port), "output '%s'", port->name);
    if (classes < 0)
        return invalid_input("output '%s': classification is %" PRId64 ", not a count", port->name, classes);
    if (classes && port->type.dtype == ONNXD_STRING)
        return invalid_input("output '%s': classification needs numbers, not BYTES", port->name);
    OipNotes *notes = oip_notes(job);
    notes->outputs[notes->output_count++] = (OipOutput){index, classes, binary};
    return NULL;
}

static Status request_all(Job *job, bool binary) {
    const onnxd_signature *signature = job->signature;
    OipNotes *notes = oip_notes(job);
    OipPort shown;
    for (size_t i = 0; i < signature->output_count; i++)
        if (oip_output_port(&signature->outputs[i], &shown))
            notes->outputs[notes->output_count++] = (OipOutput){i, 0, binary};
    if (notes->output_count == signature->output_count)
        return NULL;
    for (size_t i = 0; i < notes->output_count; i++)
        TRY(tensors_want_output(job, string_of(signature->outputs[notes->outputs[i].index].name)));
    return notes->output_count ? NULL : onnxd_error_wrap(not_carried(signature->outputs), "the output");
}

Status oip_end_outputs(Job *job, bool binary) {
    if (!oip_notes(job)->output_count)
        return request_all(job, binary);
    if (oip_notes(job)->output_count == job->signature->output_count) { /* so that it can join any batch */
        tensors_of(job)->wanted = NULL;
    }
    return NULL;
}

Status oip_check_parameter(String key) {
    return string_is(key, "shared_memory_region")
               ? invalid_input("shared memory is not supported; send the tensors in the request")
               : NULL;
}

static Status replace_by_classes(Job *job, const OipOutput *output) {
    const ClassNames *names = job->target.instance->class_names;
    onnxd_value *scores = tensors_of(job)->outputs.items[output->index];
    tensors_of(job)->outputs.items[output->index] = NULL;
    Status error = oip_classify(job, scores, oip_has_batch_axis(job->signature), output->classes,
                                names ? names[output->index] : (ClassNames){0},
                                &tensors_of(job)->outputs.items[output->index]);
    onnxd_value_release(scores);
    return error;
}

Status oip_prepare_outputs(Job *job) {
    OipNotes *notes = oip_notes(job);
    size_t kept = 0;
    TRY(tensors_flatten_outputs(job));
    for (size_t i = 0; i < notes->output_count; i++) {
        OipOutput output = notes->outputs[i];
        const onnxd_value *tensor = tensors_of(job)->outputs.items[output.index];
        const onnxd_port *port = &job->signature->outputs[output.index];
        if (!tensor) /* an absent optional */
            continue;
        if (onnxd_tensor_dtype(tensor) != port->type.dtype)
            return invalid_input("output '%s' is not of the type that the model declares", port->name);
        if (output.classes)
            TRY(replace_by_classes(job, &output));
        notes->outputs[kept++] = output;
    }
    notes->output_count = kept;
    return NULL;
}
