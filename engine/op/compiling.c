/* What operators call while a model is compiled. */
#include "engine/op/compiling.h"

#include <inttypes.h>
#include <stdio.h>

Status op_params(Node *node, Compiler *compiler, size_t size, void *result) {
    TRY(arena_alloc(compiler->arena, 1, size, result));
    node->params = *(void **)result;
    return OK;
}

Status op_weights(Compiler *compiler, size_t count, size_t size, void *result) {
    return arena_block(compiler->arena, compiler->budget, count, size, result);
}

void op_set_type(Node *node, size_t position, Type type) {
    Edge *output = node_output(node, position);
    if (output)
        output->type = type;
}

Status op_set_dtype(Node *node, size_t position, int64_t dtype) {
    if (dtype <= ONNXD_UNDEFINED || dtype >= ONNXD_DTYPE_COUNT)
        return invalid_model("%" PRId64 " is not an element type", dtype);
    op_set_type(node, position, tensor_type((DType)dtype));
    return OK;
}

Status op_set_constant(Node *node, Compiler *compiler, size_t position, DType dtype, const Shape *shape,
                       const void *elements) {
    Value *value;
    Edge *edge;
    TRY(tensor_from(compiler->budget, dtype, shape, elements, &value));
    TRY(graph_add_constant(node->graph, tensor_type(dtype), value, &edge));
    return node_set_input(node, position, edge);
}

Status op_choice(const char *name, String value, const char *const *choices, int *choice) {
    for (*choice = 0; choices[*choice]; ++*choice)
        if (string_is(value, choices[*choice]))
            return OK;
    char list[256] = "";
    for (size_t i = 0, length = 0; choices[i] && length < sizeof list; i++)
        length += snprintf(list + length, sizeof list - length, "%s%s", i ? ", " : "", choices[i]);
    return invalid_model("%s is '%.*s' and must be one of: %s", name, STRING_ARGS(value), list);
}
