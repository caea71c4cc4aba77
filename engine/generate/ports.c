#include "engine/generate/ports.h"

#define NO_PORT SIZE_MAX

static const char *after_prefix(const char *name, const char *prefix) {
    return strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : NULL;
}

/* What a past and its present have in common: ".0.key" of both "past_key_values.0.key" and "present.0.key".
 */
static const char *cache_suffix(const char *name, const char *tense) {
    const char *rest = after_prefix(name, tense);
    return rest ? after_prefix(rest, "_key_values") ?: rest : NULL;
}

size_t signature_find_present(const onnxd_signature *signature, const char *past) {
    const char *wanted = cache_suffix(past, "past");
    for (size_t i = 0; wanted && i < signature->output_count; i++) {
        const char *suffix = cache_suffix(signature->outputs[i].name, "present");
        if (suffix && strcmp(suffix, wanted) == 0)
            return i;
    }
    return NO_PORT;
}

/* The keys of an encoder's states do not grow. */
static size_t find_present(const onnxd_signature *signature, const char *past) {
    return strstr(past, "encoder") || strstr(past, "cross") ? NO_PORT
                                                            : signature_find_present(signature, past);
}

static size_t find_logits(const onnxd_signature *signature) {
    for (size_t i = 0; i < signature->output_count; i++)
        if (strcmp(signature->outputs[i].name, "logits") == 0)
            return i;
    return NO_PORT;
}

static DecoderRole role_of(const onnxd_signature *signature, size_t input) {
    static const struct {
        const char *name;
        DecoderRole role;
    } named[] = {{"input_ids", INPUT_TOKENS},
                 {"attention_mask", INPUT_MASK},
                 {"position_ids", INPUT_POSITIONS},
                 {"cache_position", INPUT_POSITIONS},
                 {"use_cache_branch", INPUT_HAS_PAST}};
    const onnxd_port *port = &signature->inputs[input];
    if (!type_is_tensor(port->type) || port->type.dtype == ONNXD_STRING)
        return INPUT_HELD;
    for (size_t i = 0; i < COUNT_OF(named); i++)
        if (strcmp(port->name, named[i].name) == 0)
            return named[i].role;
    return find_present(signature, port->name) == NO_PORT ? INPUT_HELD : INPUT_PAST;
}

bool signature_is_of_decoder(const onnxd_signature *signature) {
    bool takes_tokens = false;
    for (size_t i = 0; i < signature->input_count; i++)
        takes_tokens |= role_of(signature, i) == INPUT_TOKENS && !signature->inputs[i].has_default;
    return takes_tokens && find_logits(signature) != NO_PORT;
}

bool decoder_holds_input(const onnxd_signature *signature, size_t input) {
    return !signature->inputs[input].has_default && role_of(signature, input) == INPUT_HELD;
}

/* The last size that may vary is the length, and any before it is the batch. */
static Status shape_past(DecoderInput *input, int64_t head_size) {
    const onnxd_port *port = input->port;
    Shape *shape = &input->empty;
    TRY(shape_from(port->dims, MAX(port->rank, 0), shape));
    if (shape->rank == 4 && shape->dims[2] < 0 && shape->dims[3] < 0 && head_size > 0)
        shape->dims[3] = head_size;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 0) {
            shape->dims[axis] = 1;
            input->axis = axis;
        }
    }
    if (!input->axis)
        return unsupported("input '%s' has no axis that grows with the text", port->name);
    shape->dims[input->axis] = 0;
    return OK;
}

Status decoder_ports_find(const onnxd_signature *signature, int64_t head_size, Arena *arena,
                          DecoderPorts *ports) {
    if (!signature_is_of_decoder(signature))
        return unsupported("the model does not take input_ids and give logits");
    *ports = (DecoderPorts){.logits = find_logits(signature)};
    TRY(ARENA_NEW(arena, ports->inputs, signature->input_count));
    for (size_t i = 0; i < signature->input_count; i++) {
        if (signature->inputs[i].has_default)
            continue;
        DecoderInput *input = &ports->inputs[ports->count++];
        *input = (DecoderInput){role_of(signature, i), &signature->inputs[i], i};
        if (input->role != INPUT_PAST)
            continue;
        input->present = find_present(signature, input->port->name);
        ports->past_count++;
        TRY(shape_past(input, head_size));
    }
    return OK;
}

/* A row of `first`, `first + step` and so on. */
static Status new_series(const onnxd_port *port, size_t count, int64_t first, int64_t step,
                         onnxd_budget *budget, Value **value) {
    const DType dtype = port->type.dtype;
    TRY(tensor_new(budget, dtype,
                   port->rank == 0   ? SCALAR_SHAPE
                   : port->rank == 1 ? SHAPE(count)
                                     : SHAPE(1, count),
                   value));
    for (size_t i = 0; i < (*value)->count; i++, first += step)
        onnxd_convert(ONNXD_INT64, &first, dtype, (*value)->u8 + i * dtype_size(dtype), 1);
    return OK;
}

static Status new_hollow_past(const DecoderInput *input, size_t past, onnxd_budget *budget, Value **value) {
    TRY(tensor_new(budget, input->port->type.dtype, &input->empty, value));
    (*value)->shape.dims[input->axis] = (int64_t)past;
    return shape_check(&(*value)->shape, &(*value)->count);
}

Status decoder_input_new(const DecoderInput *input, const int32_t *tokens, size_t count, size_t past,
                         onnxd_budget *budget, Value **value) {
    switch (input->role) {
    case INPUT_TOKENS:
        TRY(new_series(input->port, count, 0, 0, budget, value));
        if (tokens)
            onnxd_convert(ONNXD_INT32, tokens, (*value)->dtype, (*value)->data, (*value)->count);
        return OK;
    case INPUT_MASK: return new_series(input->port, past + count, 1, 0, budget, value);
    case INPUT_POSITIONS: return new_series(input->port, count, (int64_t)past, 1, budget, value);
    case INPUT_HAS_PAST: return new_series(input->port, 1, past > 0, 0, budget, value);
    case INPUT_PAST: return new_hollow_past(input, past, budget, value);
    default: return OK;
    }
}
