/* Shape arithmetic: the elements of small integer tensors. */
#include "engine/op/analysis/rules.h"

/* Element `index` of an input that is broadcast to a vector. */
static Size operand(const Node *node, size_t position, int index) {
    const Edge *edge = node_input(node, position);
    const int length = edge_length(edge, SYMBOLIC_MAX_ELEMENTS);
    return length < 0 ? SIZE_UNKNOWN : edge_element(edge, length == 1 ? 0 : index);
}

static Size shape_element(const Node *node, int index) {
    int start, end;
    shape_range(node, &start, &end);
    return edge_size(node->inputs[0], start + index);
}

static Size gather_element(const Node *node, int index) {
    const Edge *data = node->inputs[0];
    const Size chosen = edge_element(node->inputs[1], index);
    if (edge_rank(data) != 1 || !size_is_constant(chosen))
        return SIZE_UNKNOWN;
    return edge_element(data, axis_within(chosen.factor, edge_length(data, SYMBOLIC_MAX_ELEMENTS)));
}

static Size slice_element(Symbols *symbols, const Node *node, int index) {
    const Edge *data = node->inputs[0];
    if (edge_length(data, SYMBOLIC_MAX_ELEMENTS) < 0 || edge_length(node_input(node, 1), 1) != 1)
        return SIZE_UNKNOWN;
    const SliceRange range = slice_range(symbols, node, 0, edge_size(data, 0));
    return range.step ? edge_element(data, (int)(range.start.factor + index * range.step)) : SIZE_UNKNOWN;
}

static Size concat_element(const Node *node, int index) {
    for (size_t i = 0; i < node->input_count; i++) {
        const int length = edge_length(node->inputs[i], SYMBOLIC_MAX_ELEMENTS);
        if (length < 0)
            break;
        if (index < length)
            return edge_element(node->inputs[i], index);
        index -= length;
    }
    return SIZE_UNKNOWN;
}

static Size fill_element(const Node *node) {
    const Value *value = ((const ConstantOfShapeAttrs *)node->attrs)->value;
    return value && value->count == 1 ? size_of(tensor_int(value, 0)) : SIZE_UNKNOWN;
}

static Size product_element(const Node *node) {
    const Edge *data = node->inputs[0];
    const int length = edge_length(data, SYMBOLIC_MAX_ELEMENTS);
    if (length < 0 || !size_is(edge_count(node->outputs[0]), 1))
        return SIZE_UNKNOWN;
    Size product = size_of(1);
    for (int i = 0; i < length; i++)
        product = size_multiply(product, edge_element(data, i));
    return product;
}

static Size compare_equal(Size a, Size b) {
    if (size_equal(a, b))
        return size_of(1);
    const bool differ = (size_is_constant(a) && size_is_constant(b)) ||
                        (size_is_natural(a) && size_is_constant(b) && b.factor < 0) ||
                        (size_is_natural(b) && size_is_constant(a) && a.factor < 0);
    return differ ? size_of(0) : SIZE_UNKNOWN;
}

static Size arithmetic_element(Symbols *symbols, const Node *node, int index) {
    const Size a = operand(node, 0, index), b = operand(node, 1, index);
    switch (node->schema->op) {
    case OP_Add: return size_add(symbols, a, b);
    case OP_Sub: return size_add(symbols, a, size_multiply(b, size_of(-1)));
    case OP_Mul: return size_multiply(a, b);
    case OP_Div: return size_quotient(symbols, a, 0, b);
    case OP_Min: return node->input_count == 2 ? size_minimum(symbols, a, b) : SIZE_UNKNOWN;
    case OP_Equal: return compare_equal(a, b);
    case OP_Where: return size_is_constant(a) ? operand(node, a.factor ? 1 : 2, index) : SIZE_UNKNOWN;
    default: return SIZE_UNKNOWN;
    }
}

static Size exact_element(Symbols *symbols, const Node *node, int index) {
    switch (node->schema->op) {
    case OP_Shape: return shape_element(node, index);
    case OP_Size: return edge_count(node->inputs[0]);
    case OP_Cast:
    case OP_Reshape:
    case OP_Squeeze:
    case OP_Unsqueeze: return edge_element(node->inputs[0], index);
    case OP_Expand: return operand(node, 0, index);
    case OP_Gather: return gather_element(node, index);
    case OP_Slice: return slice_element(symbols, node, index);
    case OP_Concat: return concat_element(node, index);
    case OP_ConstantOfShape: return fill_element(node);
    case OP_ReduceProd: return product_element(node);
    default: return arithmetic_element(symbols, node, index);
    }
}

Size infer_element(Symbols *symbols, const Node *node, int index) {
    const Size element = exact_element(symbols, node, index);
    switch (node->outputs[0]->type.dtype) {
    case ONNXD_BOOL: return size_is_constant(element) ? size_of(element.factor != 0) : SIZE_UNKNOWN;
    case ONNXD_INT32: return element.factor == (int32_t)element.factor ? element : SIZE_UNKNOWN;
    default: return element;
    }
}
