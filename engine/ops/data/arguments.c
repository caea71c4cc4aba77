#include "engine/ops/data/arguments.h"

Status expect_shape(const Value *input, const char *name, const Shape *shape) {
    if (input && !shape_equal(&input->shape, shape))
        return invalid_input("%s is %s, but must be %s", name, SHAPE_TEXT(&input->shape), SHAPE_TEXT(shape));
    return OK;
}

Status expect_count(const Value *input, const char *name, size_t count) {
    if (input && input->count != count)
        return invalid_input("%s is %s, but must have %zu elements", name, SHAPE_TEXT(&input->shape), count);
    return OK;
}

Status require_single(const Value *tensor, const char *name) {
    if (tensor && tensor->count != 1)
        return invalid_input("%s must hold one value, but has shape %s", name, SHAPE_TEXT(&tensor->shape));
    return OK;
}

Status read_single_int(const Value *tensor, const char *name, int64_t *value) {
    TRY(require_single(tensor, name));
    *value = int_at(tensor, 0);
    return OK;
}

Status read_list(const Value *tensor, const char *name, Shape *list) {
    if (tensor->shape.rank > 1)
        return invalid_input("%s must be a list, but has shape %s", name, SHAPE_TEXT(&tensor->shape));
    if (tensor->count > MAX_RANK)
        return invalid_input("%s has %zu values, but a tensor has at most %d axes", name, tensor->count,
                             MAX_RANK);
    list->rank = (int)tensor->count;
    for (int i = 0; i < list->rank; i++)
        list->dims[i] = int_at(tensor, i);
    return OK;
}

Status axes_from_ints(Ints list, int rank, Axes *axes) {
    axes->count = 0;
    axes->mask = 0;
    for (size_t i = 0; i < list.count; i++) {
        int axis;
        TRY(resolve_axis(list.items[i], rank, &axis));
        if (axes->mask >> axis & 1)
            return invalid_input("axis %d is listed twice", axis);
        axes->mask |= 1u << axis;
        axes->items[axes->count++] = axis;
    }
    return OK;
}

Status axes_from_tensor(const Value *tensor, int default_count, int rank, Axes *axes) {
    Shape list;
    if (tensor)
        TRY(read_list(tensor, "axes", &list));
    else
        for (list.rank = 0; list.rank < default_count; list.rank++)
            list.dims[list.rank] = list.rank;
    return axes_from_ints((Ints){list.dims, list.rank}, rank, axes);
}

Status set_list_input(Node *node, Compiler *compiler, size_t position, Ints list) {
    return op_set_constant(node, compiler, position, ONNXD_INT64, SHAPE((int64_t)list.count), list.items);
}

Status shape_splice(Shape *shape, int axis, int removed, const Shape *inserted) {
    const int rank = shape->rank - removed + inserted->rank;
    if (rank > MAX_RANK)
        return invalid_input("the result would have %d axes, but a tensor has at most %d", rank, MAX_RANK);
    memmove(shape->dims + axis + inserted->rank, shape->dims + axis + removed,
            (shape->rank - axis - removed) * sizeof(int64_t));
    memcpy(shape->dims + axis, inserted->dims, inserted->rank * sizeof(int64_t));
    shape->rank = rank;
    return OK;
}

bool shape_equal_except(const Shape *a, const Shape *b, int axis) {
    bool equal = a->rank == b->rank;
    for (int i = 0; equal && i < a->rank; i++)
        equal = i == axis || a->dims[i] == b->dims[i];
    return equal;
}
