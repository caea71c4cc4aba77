#include "engine/ir/format/types.h"

#include "engine/runtime/value.h"

static Status read_dtype(int32_t number, DType *dtype) {
    if (number != ONNXD_UNDEFINED && !onnxd_dtype_describe(number))
        return unsupported("element type %d is not one that this version knows", number);
    *dtype = (DType)number;
    return OK;
}

static Status read_shape(const Onnxfile__TensorShapeProto *shape, Arena *arena, onnxd_port *port) {
    if (shape->n_dim > MAX_RANK)
        return unsupported("its rank is %zu, but the limit is %d", shape->n_dim, MAX_RANK);
    int64_t *dims;
    const char **names;
    TRY(ARENA_NEW(arena, dims, shape->n_dim));
    TRY(ARENA_NEW(arena, names, shape->n_dim));
    for (size_t axis = 0; axis < shape->n_dim; axis++) {
        const Onnxfile__TensorShapeProto__Dimension *dim = shape->dim[axis];
        names[axis] = dim->dim_param && *dim->dim_param ? dim->dim_param : NULL;
        /* Exporters also write -1 and 0 for a size that may vary. */
        dims[axis] = dim->dim_value > 0 && !names[axis] ? dim->dim_value : -1;
    }
    port->rank = (int)shape->n_dim;
    port->dims = dims;
    port->dim_names = names;
    return OK;
}

static Status read_layers(const Onnxfile__TypeProto *proto, Arena *arena, onnxd_port *port) {
    if (proto && proto->optional_type) {
        port->type.optional = true;
        proto = proto->optional_type->elem_type;
    }
    if (proto && proto->sequence_type) {
        port->type.sequence = true;
        proto = proto->sequence_type->elem_type;
    }
    if (proto && proto->map_type) {
        TRY(read_dtype(proto->map_type->key_type, &port->type.key));
        if (port->type.key != ONNXD_INT64 && port->type.key != ONNXD_STRING)
            return unsupported("a map's keys must be int64 or string");
        proto = proto->map_type->value_type;
    }
    if (!proto)
        return OK;
    if (proto->sparse_tensor_type || proto->opaque_type)
        return unsupported("%s types are not supported", proto->opaque_type ? "opaque" : "sparse tensor");
    if (proto->optional_type || proto->sequence_type || proto->map_type)
        return unsupported("types nest no deeper than optional(seq(map(key, tensor)))");
    if (!proto->tensor_type)
        return OK;
    TRY(read_dtype(proto->tensor_type->elem_type, &port->type.dtype));
    bool has_shape = proto->tensor_type->shape && port->type.key == ONNXD_UNDEFINED;
    return has_shape ? read_shape(proto->tensor_type->shape, arena, port) : OK;
}

Status type_read(const Onnxfile__TypeProto *proto, Arena *arena, onnxd_port *port) {
    onnxd_port declared = *port = (onnxd_port){.name = port->name, .rank = -1};
    TRY(read_layers(proto, arena, &declared));
    *port = declared;
    return OK;
}
