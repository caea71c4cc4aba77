#include "engine/exec/inputs.h"

static const char *kind_name(onnxd_kind kind) {
    static const char *const names[] = {"none", "a tensor", "a sequence", "a map"};
    return names[kind];
}

static Status check_type(Type type, const Value *value) {
    if (value->kind == ONNXD_NONE && type.optional)
        return OK;
    const onnxd_kind kind = type.sequence                 ? ONNXD_SEQUENCE
                            : type.key != ONNXD_UNDEFINED ? ONNXD_MAP
                                                          : ONNXD_TENSOR;
    if (value->kind != kind)
        return invalid_input("expected %s, got %s", TYPE_TEXT(type), kind_name(value->kind));
    if (kind == ONNXD_TENSOR && value->dtype != type.dtype)
        return invalid_input("expected elements of type %s, got %s", dtype_name(type.dtype),
                             dtype_name(value->dtype));
    if (kind == ONNXD_MAP) {
        TRY(check_type(tensor_type(type.key), onnxd_map_keys(value)));
        TRY(check_type(tensor_type(type.dtype), onnxd_map_values(value)));
    }
    for (size_t i = 0; kind == ONNXD_SEQUENCE && i < value->count; i++)
        TRY(onnxd_error_wrap(check_type((Type){type.dtype, type.key}, value->items[i]), "item %zu", i));
    return OK;
}

static Status check_shape(const onnxd_port *port, const Value *value) {
    if (value->kind != ONNXD_TENSOR || port->rank < 0)
        return OK;
    bool fits = port->rank == value->shape.rank;
    for (int axis = 0; fits && axis < port->rank; axis++)
        fits = port->dims[axis] < 0 || port->dims[axis] == value->shape.dims[axis];
    if (fits)
        return OK;
    Shape declared;
    TRY(shape_from(port->dims, port->rank, &declared));
    return invalid_input("expected shape %s, got %s", SHAPE_TEXT(&declared), SHAPE_TEXT(&value->shape));
}

static Status bind_input(const onnxd_port *port, Value *value, Value **bound) {
    if (!value)
        return port->type.optional ? onnxd_none_new(bound) : invalid_input("it is missing");
    TRY(check_type(port->type, value));
    TRY(check_shape(port, value));
    *bound = value_retain(value);
    return OK;
}

static Status bind_default(const onnxd_port *port, const StoredDefault *stored, onnxd_budget *budget,
                           Value **bound) {
    Value *value;
    TRY(stored_default_get(stored, budget, &value));
    Status status = bind_input(port, value, bound);
    value_release(value);
    return status;
}

Status bind_inputs(const onnxd_model *model, Value *const *given, onnxd_budget *budget, Value **bound,
                   const Graph **graph) {
    const onnxd_signature *signature = &model->signature;
    bool overrides = false;
    for (size_t i = 0; i < signature->input_count; i++)
        overrides |= signature->inputs[i].has_default && given[i];
    *graph = overrides ? model->overridable : model->graph;
    for (size_t i = 0; i < signature->input_count; i++) {
        const onnxd_port *port = &signature->inputs[i];
        if (port->has_default && !overrides)
            continue;
        Status status = !given[i] && port->has_default
                            ? bind_default(port, model->defaults[i], budget, bound++)
                            : bind_input(port, given[i], bound++);
        TRY(onnxd_error_wrap(status, "input '%s'", port->name));
    }
    return OK;
}
