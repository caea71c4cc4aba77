/* TensorFlow Serving's Predict. Outputs go in the typed fields, as they do there: clients read `float_val`.
 */
#include "server/protocols/tensorflow/grpc.h"

typedef Tensorflow__Serving__Tensor TensorProto;

enum { MOST_ELEMENTS_FILLED_IN_PLACE = 8 << 10 };

static const TensorflowType *element_type(onnxd_dtype dtype) {
    return tensorflow_type((onnxd_type){dtype});
}

bool tensorflow_name_model(Job *job, const Tensorflow__Serving__Spec *spec) {
    Failure *failure = &job->failure;
    if (!spec || !*spec->name)
        return fail(failure, STATUS_BAD_REQUEST, "name a model in model_spec.name");
    if (spec->version && spec->version->value < 0)
        return fail(failure, STATUS_NOT_FOUND, "no version has a negative number");
    job_name_model(job, string_of(spec->name), spec->version ? spec->version->value : ANY_VERSION,
                   !spec->version && *spec->version_label ? spec->version_label : NULL);
    return true;
}

/* As a double, which no shape overflows into a small number. */
static double declared_elements(const TensorProto *tensor) {
    const Tensorflow__Serving__Shape *shape = tensor ? tensor->tensor_shape : NULL;
    double count = 1;
    for (size_t axis = 0; shape && axis < shape->n_dim; axis++)
        count *= (double)shape->dim[axis]->size;
    return count;
}

bool tensorflow_prepare(Job *job) {
    const Tensorflow__Serving__PredictRequest *request = job->message;
    if (!tensorflow_name_model(job, request->model_spec))
        return false;
    for (size_t i = 0; i < request->n_inputs; i++)
        job->is_bulky |= declared_elements(request->inputs[i]->value) > MOST_ELEMENTS_FILLED_IN_PLACE;
    const char *signature = request->model_spec->signature_name;
    return !*signature || strcmp(signature, DEFAULT_SIGNATURE) == 0 ||
           fail(&job->failure, STATUS_BAD_REQUEST,
                "no signature is named '%.100s'; the only one is " DEFAULT_SIGNATURE, signature);
}

static Status not_carried(onnxd_type type) {
    return invalid_input("TensorFlow's TensorProto cannot hold a %s; use /v1/models/<name>:predict",
                         onnxd_type_text(type).text);
}

static Status new_tensor(const Job *job, const TensorProto *sent, onnxd_dtype dtype, onnxd_value **tensor) {
    const Tensorflow__Serving__Shape *shape = sent->tensor_shape;
    size_t rank = shape ? shape->n_dim : 0;
    int64_t dims[ONNXD_MAX_RANK];
    TRY(tensors_check_rank(job, rank));
    if (shape && shape->unknown_rank)
        return invalid_input("its rank is unknown; send the sizes that the data has");
    for (size_t axis = 0; axis < rank; axis++)
        if ((dims[axis] = shape->dim[axis]->size) < 0)
            return invalid_input("its shape has the size %" PRId64 "; send the sizes that the data has",
                                 dims[axis]);
    double bytes = declared_elements(sent) * (double)dtype_size(dtype);
    if (sent->tensor_content.len && bytes != (double)sent->tensor_content.len)
        return invalid_input("%s of shape %s takes %.0f bytes, not %zu", element_type(dtype)->name,
                             shape_text((int)rank, dims).text, bytes, sent->tensor_content.len);
    if (bytes > (double)job->limits->max_body)
        return onnxd_error_new(ONNXD_TOO_LARGE, "the shape %s takes more than %zu MiB (--max-body-mb)",
                               shape_text((int)rank, dims).text, job->limits->max_body / MIB);
    return onnxd_tensor_new(job->budget, dtype, (int)rank, dims, tensor);
}

/* TensorFlow's rule: a short list is filled up with its last element, or with zeros if it has none. */
static Status read_list(TensorProto *sent, onnxd_value *tensor) {
    onnxd_dtype dtype = onnxd_tensor_dtype(tensor);
    TypedList list = typed_list_of(&sent->base, element_type(dtype)->field);
    size_t count = onnxd_tensor_count(tensor), size = dtype_size(dtype), per = items_per_element(dtype);
    size_t given = *list.count / per;
    if (given > count || *list.count % per)
        return invalid_input("its shape takes %zu values, but %s has %zu", count * per, list.field->name,
                             *list.count);
    TRY(typed_list_read(list, given, tensor));
    char *elements = onnxd_tensor_data(tensor);
    if (!given && count)
        memcpy(elements, dtype == ONNXD_STRING ? &(String){""} : &(String){0}, size);
    for (size_t i = larger(given, 1); i < count; i++)
        memcpy(elements + i * size, elements + (i - 1) * size, size);
    return NULL;
}

static Status read_tensor(Job *job, size_t index, TensorProto *sent) {
    const onnxd_port *port = &job->signature->inputs[index];
    onnxd_dtype dtype = port->type.dtype;
    onnxd_value **tensor = &tensors_of(job)->inputs.items[index];
    if (!tensorflow_type(port->type)->field)
        return not_carried(port->type);
    if (!sent || sent->dtype != element_type(dtype)->number)
        return invalid_input("the model takes %s, not %s", element_type(dtype)->name,
                             tensorflow_type_name(sent ? sent->dtype : 0));
    if (dtype == ONNXD_STRING && sent->tensor_content.len)
        return invalid_input("strings go in string_val, not in tensor_content");
    if (*tensor)
        return invalid_input("it is sent twice");
    TRY(new_tensor(job, sent, dtype, tensor));
    if (sent->tensor_content.len)
        onnxd_raw_read(*tensor, sent->tensor_content.data);
    else
        TRY(read_list(sent, *tensor));
    return onnxd_tensor_seal(job->budget, *tensor);
}

static Status decode(Job *job) {
    const Tensorflow__Serving__PredictRequest *request = job->message;
    TRY(tensors_begin(job));
    for (size_t i = 0, index; i < request->n_inputs; i++) {
        const Tensorflow__Serving__NamedTensor *input = request->inputs[i];
        TRY(tensors_find_input(job, string_of(input->key), &index));
        TRY(onnxd_error_wrap(read_tensor(job, index, input->value), "input '%s'", input->key));
    }
    for (size_t i = 0; i < request->n_output_filter; i++)
        TRY(onnxd_error_wrap(tensors_want_output(job, string_of(request->output_filter[i])),
                             "output_filter"));
    return OK;
}

/* NULL when the reply has failed. */
static void *new_message(Job *job, const ProtobufCMessageDescriptor *type) {
    void **one = message_list(job, type, 1);
    return one ? *one : NULL;
}

Tensorflow__Serving__Shape *tensorflow_shape(Job *job, int rank, const int64_t *dims,
                                             const char *const *names) {
    size_t count = rank < 0 ? 0 : rank;
    Tensorflow__Serving__Dim **list = message_list(job, &tensorflow__serving__dim__descriptor, count);
    Tensorflow__Serving__Shape *shape = new_message(job, &tensorflow__serving__shape__descriptor);
    if (!shape)
        return NULL;
    shape->unknown_rank = rank < 0;
    shape->n_dim = count;
    shape->dim = list;
    for (size_t axis = 0; axis < count; axis++) {
        list[axis]->size = dims[axis];
        if (names && names[axis])
            list[axis]->name = message_text(job, names[axis]);
    }
    return shape;
}

Tensorflow__Serving__Spec *tensorflow_served_spec(Job *job) {
    Tensorflow__Serving__Number *version = new_message(job, &tensorflow__serving__number__descriptor);
    Tensorflow__Serving__Spec *spec = new_message(job, &tensorflow__serving__spec__descriptor);
    if (!spec)
        return NULL;
    version->value = job->target.version->number;
    spec->name = job->model;
    spec->version = version;
    return spec;
}

static Status write_tensor(Job *job, const onnxd_value *tensor, TensorProto **written) {
    onnxd_dtype dtype = onnxd_tensor_dtype(tensor);
    if (!element_type(dtype)->field)
        return not_carried((onnxd_type){dtype});
    TensorProto *out = *written = new_message(job, &tensorflow__serving__tensor__descriptor);
    if (out) {
        out->dtype = element_type(dtype)->number;
        out->tensor_shape = tensorflow_shape(job, onnxd_tensor_rank(tensor), onnxd_tensor_dims(tensor), NULL);
        typed_list_write(job, tensor, typed_list_of(&out->base, element_type(dtype)->field));
    }
    return NULL;
}

static Status encode(Job *job) {
    TRY(tensors_flatten_outputs(job));
    Tensorflow__Serving__PredictResponse response = TENSORFLOW__SERVING__PREDICT_RESPONSE__INIT;
    response.model_spec = tensorflow_served_spec(job);
    response.outputs =
        message_list(job, &tensorflow__serving__named_tensor__descriptor, tensors_of(job)->outputs.count);
    for (size_t i = 0; i < tensors_of(job)->outputs.count && !job->reply.error; i++) {
        if (!tensors_of(job)->outputs.items[i])
            continue;
        Tensorflow__Serving__NamedTensor *entry = response.outputs[response.n_outputs++];
        entry->key = (char *)job->signature->outputs[i].name;
        TRY(onnxd_error_wrap(write_tensor(job, tensors_of(job)->outputs.items[i], &entry->value),
                             "output '%s'", entry->key));
    }
    if (!job->reply.error) {
        response.model_spec->signature_name = DEFAULT_SIGNATURE;
        reply_message(job, &response.base);
    }
    return OK;
}

const Protocol tensorflow_grpc_protocol = {message_parse, decode, encode};
