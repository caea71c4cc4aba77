/* Loop.  Node: (trip count, condition, states...) -> (states..., stacks...)
 *        Body: (iteration, condition, states...) -> (condition, states..., items...) */
#include "engine/ops/control/body.h"
#include "engine/ops/control/stack.h"
#include "engine/ops/data/arguments.h"

#define FIRST_STATE 2

typedef struct {
    size_t state_count, stack_count;
    Shape iteration_shape, condition_shape;
    const Shape *declared_items;
} LoopParams;

/* Some exporters declare the body's first two inputs as lists of one, and use them so. */
static Shape single_value_shape(const onnxd_port *port) {
    return (Shape){port->rank == 1, {1}};
}

static Status loop_types(Node *node, Compiler *compiler) {
    const GraphDef *definition = ((const LoopAttrs *)node->attrs)->body;
    const size_t input_count = MAX(node->input_count, FIRST_STATE), states = input_count - FIRST_STATE;
    if (definition->input_count < input_count)
        return invalid_model("body must have %zu inputs, not %zu", input_count, definition->input_count);
    if (node->output_count < states)
        return invalid_model("there are %zu states, but only %zu outputs", states, node->output_count);
    Type *types;
    TRY(node_input_types(node, compiler, &types));
    types[0] = tensor_type(ONNXD_INT64);
    types[1] = tensor_type(ONNXD_BOOL);
    for (size_t i = FIRST_STATE; i < input_count; i++)
        if (definition->inputs[i].type.dtype != ONNXD_UNDEFINED)
            types[i].optional = definition->inputs[i].type.optional;
    Graph *body;
    TRY(import_body(node, compiler, "body", definition, types, input_count, 1 + node->output_count, &body));
    if (!type_equal(body_output_type(body, 0), types[1]))
        return invalid_model("the body's condition is %s, not a bool", TYPE_TEXT(body_output_type(body, 0)));
    for (size_t i = 0; i < states; i++)
        TRY(type_state(node, i, types[FIRST_STATE + i], body_output_type(body, 1 + i)));
    LoopParams *loop;
    TRY(OP_PARAMS(node, compiler, loop));
    *loop = (LoopParams){states, node->output_count - states, single_value_shape(&definition->inputs[0]),
                         single_value_shape(&definition->inputs[1])};
    return type_stacks(node, compiler, definition, 1 + states, states, &loop->declared_items);
}

static Status run_iteration(OpCall *call, BodyFrame *frame, int64_t iteration, bool *condition, Pile *piles) {
    const LoopParams *loop = call->params;
    TRY(tensor_from(call->budget, ONNXD_INT64, &loop->iteration_shape, &iteration, &frame->inputs[0]));
    TRY(tensor_from(call->budget, ONNXD_BOOL, &loop->condition_shape, condition, &frame->inputs[1]));
    TRY(frame_call(call, frame));
    TRY(require_single(frame->outputs[0], "the body's condition"));
    *condition = frame->outputs[0]->u8[0];
    for (size_t i = 0; i < loop->state_count; i++)
        frame->inputs[FIRST_STATE + i] = frame_take(&frame->outputs[1 + i]);
    for (size_t i = 0; i < loop->stack_count; i++)
        TRY(pile_push(call, &piles[i], frame->outputs[1 + loop->state_count + i]));
    return OK;
}

static Status run_iterations(OpCall *call, BodyFrame *frame, Pile *piles) {
    int64_t limit = INT64_MAX, initial = true;
    if (call->in[0])
        TRY(read_single_int(call->in[0], "the trip count", &limit));
    if (call->in[1])
        TRY(read_single_int(call->in[1], "the condition", &initial));
    /* A loop with only a trip count ignores the body's condition. One with neither could never end if it did.
     */
    const bool only_counts = call->in[0] && !call->in[1];
    bool condition = initial;
    for (int64_t i = 0; i < limit && (condition || only_counts); i++)
        TRY(onnxd_error_wrap(run_iteration(call, frame, i, &condition, piles), "iteration %lld",
                             (long long)i));
    return OK;
}

static Status run_loop(OpCall *call, BodyFrame *frame) {
    const LoopParams *loop = call->params;
    Pile *piles;
    TRY(OP_SCRATCH(call, piles, loop->stack_count));
    for (size_t i = 0; i < loop->stack_count; i++)
        piles[i] = (Pile){.position = loop->state_count + i};
    for (size_t i = FIRST_STATE; i < frame->input_count; i++)
        frame->inputs[i] = value_retain(call->in[i]);
    TRY(run_iterations(call, frame, piles));
    for (size_t i = 0; i < loop->state_count; i++)
        TRY(output_entry(call, i, &frame->inputs[FIRST_STATE + i]));
    for (size_t i = 0; i < loop->stack_count; i++)
        TRY(pile_finish(call, &piles[i], &loop->declared_items[i]));
    return OK;
}

static Status loop_run(OpCall *call) {
    return with_frame(call, 0, run_loop);
}

static const OpImpl rows[] = {
    {OP_Loop, .flags = OP_VARIABLE_TIME, .types = loop_types, .run = loop_run},
};
OP_FAMILY(loop, rows);
