#include "engine/ops/control/stack.h"

#include "engine/ops/control/body.h"
#include "engine/ops/data/arguments.h"
#include "engine/ops/data/copy.h"

Status type_stacks(Node *node, Compiler *compiler, const GraphDef *definition, size_t first_result,
                   size_t first_output, const Shape **declared_items) {
    const size_t count = definition->output_count - first_result;
    Shape *items;
    TRY(ARENA_NEW(compiler->arena, items, count));
    for (size_t i = 0; i < count; i++) {
        const onnxd_port *port = &definition->outputs[first_result + i];
        const Type type = body_output_type(node->subgraphs[0].graph, first_result + i);
        if (!type_is_tensor(type))
            return invalid_model("scan output '%s' is %s, not a tensor", port->name, TYPE_TEXT(type));
        op_set_type(node, first_output + i, type);
        for (int axis = 0; axis < port->rank; axis++)
            TRY(shape_append(&items[i], MAX(port->dims[axis], 0)));
    }
    *declared_items = items;
    return OK;
}

static Status require_item_shape(size_t position, const Shape *first, const Value *item) {
    if (!shape_equal(first, &item->shape))
        return invalid_input("output %zu is stacked from tensors of different shapes, %s and %s", position,
                             SHAPE_TEXT(first), SHAPE_TEXT(&item->shape));
    return OK;
}

/* Strings are made to point into scratch, since the item may be gone before the output is sealed. */
static Status lasting_elements(OpCall *call, const Value *item, const void **elements) {
    *elements = item->data;
    if (item->dtype != ONNXD_STRING)
        return OK;
    size_t bytes = tensor_bytes(item);
    for (size_t i = 0; i < item->count; i++)
        bytes += item->strings[i].size;
    char *memory;
    TRY(OP_SCRATCH(call, memory, bytes));
    String *strings = (String *)memory;
    char *text = memory + tensor_bytes(item);
    for (size_t i = 0; i < item->count; i++) {
        strings[i] = (String){text, item->strings[i].size};
        if (strings[i].size)
            text = mempcpy(text, item->strings[i].data, strings[i].size);
    }
    *elements = strings;
    return OK;
}

static Status stack_start(OpCall *call, Stack *stack, const Shape *item) {
    Shape shape = *item;
    int axis;
    TRY(resolve_axis(stack->axis, item->rank + 1, &axis));
    TRY(shape_splice(&shape, axis, 0, stack->counts));
    TRY(op_output(call, stack->position, &shape));
    stack->started = true;
    stack->item = *item;
    stack->outer = shape_product(item, 0, axis);
    return stack->has_gaps ? copy_fill(call, NULL, call->out[stack->position]) : OK;
}

Status stack_store(OpCall *call, Stack *stack, int64_t index, const Value *item) {
    TRY(stack->started ? require_item_shape(stack->position, &stack->item, item)
                       : stack_start(call, stack, &item->shape));
    if (item->count == 0)
        return OK;
    const Value *output = call->out[stack->position];
    const int64_t length = (int64_t)item->count / stack->outer;
    const void *elements;
    TRY(lasting_elements(call, item, &elements));
    return copy_rows(call, dtype_size(item->dtype), stack->outer, length, elements, length,
                     tensor_at(output, index * length), (int64_t)output->count / stack->outer);
}

Status stack_finish(OpCall *call, Stack *stack, const Shape *declared_item) {
    if (stack->started)
        return OK;
    /* An undeclared item looks like a scalar, and the axis may ask for more. */
    Shape item = *declared_item;
    while (item.rank < MAX_RANK - 1 && (stack->axis > item.rank || stack->axis < -item.rank - 1))
        item.dims[item.rank++] = 0;
    return stack_start(call, stack, &item);
}

Status pile_push(OpCall *call, Pile *pile, const Value *item) {
    if (pile->count == 0)
        pile->item = item->shape;
    TRY(require_item_shape(pile->position, &pile->item, item));
    pile->count++;
    if (item->count == 0)
        return OK;
    const int chunk = 63 - __builtin_clzll(pile->count);
    const size_t room = (size_t)1 << chunk, bytes = tensor_bytes(item);
    if (pile->count == room)
        TRY(op_scratch(call, room, bytes, &pile->chunks[chunk]));
    const void *elements;
    TRY(lasting_elements(call, item, &elements));
    memcpy(pile->chunks[chunk] + (pile->count - room) * bytes, elements, bytes);
    return OK;
}

Status pile_finish(OpCall *call, const Pile *pile, const Shape *declared_item) {
    const int64_t count = (int64_t)pile->count;
    Shape shape = count ? pile->item : *declared_item;
    TRY(shape_splice(&shape, 0, 0, SHAPE(count)));
    TRY(op_output(call, pile->position, &shape));
    const Value *output = call->out[pile->position];
    const int64_t length = shape_product(&shape, 1, shape.rank);
    for (int64_t chunk = 0, done = 0; done < count; chunk++, done = 2 * done + 1)
        TRY(copy_rows(call, dtype_size(output->dtype), MIN(done + 1, count - done), length,
                      pile->chunks[chunk], length, tensor_at(output, done * length), length));
    return OK;
}
