#include "engine/op/analysis/symbolic.h"

static const Value *constant_tensor(const Edge *edge) {
    return edge && edge->constant && edge->constant->kind == ONNXD_TENSOR ? edge->constant : NULL;
}

int edge_rank(const Edge *edge) {
    if (constant_tensor(edge))
        return edge->constant->shape.rank;
    return edge && edge->known ? edge->known->rank : -1;
}

Size edge_size(const Edge *edge, int axis) {
    int rank = edge_rank(edge);
    if (axis < 0)
        axis += rank;
    if (axis < 0 || axis >= rank)
        return SIZE_UNKNOWN;
    return constant_tensor(edge) ? size_of(edge->constant->shape.dims[axis]) : edge->known->dims[axis];
}

int64_t edge_dim(const Edge *edge, int axis) {
    Size size = edge_size(edge, axis);
    return size_is_constant(size) ? size.factor : -1;
}

Size edge_element(const Edge *edge, int index) {
    const Value *tensor = constant_tensor(edge);
    if (tensor && index >= 0 && (size_t)index < tensor->count &&
        (tensor->dtype == ONNXD_INT64 || tensor->dtype == ONNXD_INT32 || tensor->dtype == ONNXD_BOOL))
        return size_of(tensor_int(tensor, (size_t)index));
    const Symbolic *known = edge ? edge->known : NULL;
    return known && known->elements && index >= 0 && index < known->count ? known->elements[index]
                                                                          : SIZE_UNKNOWN;
}

bool edge_dims_equal(const Edge *a, int a_axis, const Edge *b, int b_axis) {
    return size_equal(edge_size(a, a_axis), edge_size(b, b_axis));
}

bool edge_shapes_equal(const Edge *a, const Edge *b) {
    int rank = edge_rank(a);
    if (rank < 0 || rank != edge_rank(b))
        return a && a == b;
    for (int axis = 0; axis < rank; axis++)
        if (!edge_dims_equal(a, axis, b, axis))
            return false;
    return true;
}
