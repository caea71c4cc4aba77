#include "engine/ops/control/body.h"

bool same_apart_from_optional(Type a, Type b) {
    a.optional = b.optional;
    return type_equal(a, b);
}

Status node_input_types(const Node *node, Compiler *compiler, Type **types) {
    TRY(ARENA_NEW(compiler->temporary, *types, MAX(node->input_count, SCHEMA_MAX_PARAMS)));
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            (*types)[i] = node->inputs[i]->type;
    return OK;
}

Status import_body(Node *node, Compiler *compiler, const char *name, const GraphDef *definition,
                   const Type *input_types, size_t input_count, size_t output_count, Graph **body) {
    if (definition->output_count != output_count)
        return invalid_model("%s must have %zu outputs, not %zu", name, output_count,
                             definition->output_count);
    return onnxd_error_wrap(op_import_subgraph(node, compiler, definition, input_types, input_count, body),
                            "%s", name);
}

Status type_state(Node *node, size_t position, Type type, Type returned) {
    if (!same_apart_from_optional(type, returned))
        return invalid_model("state %zu enters the body as %s but leaves it as %s", position, TYPE_TEXT(type),
                             TYPE_TEXT(returned));
    op_set_type(node, position, returned);
    return OK;
}

static void release_entries(Value **entries, size_t count) {
    for (size_t i = 0; i < count; i++)
        value_release(frame_take(&entries[i]));
}

Status with_frame(OpCall *call, size_t subgraph, Status (*steps)(OpCall *call, BodyFrame *frame)) {
    const Graph *body = call->node->subgraphs[subgraph].graph;
    BodyFrame frame = {.input_count = body->input_count - body->capture_count,
                       .output_count = body_output_count(body),
                       .subgraph = subgraph};
    const size_t count = frame.input_count + frame.output_count;
    TRY(OP_SCRATCH(call, frame.inputs, count));
    memset(frame.inputs, 0, count * sizeof(Value *));
    frame.outputs = frame.inputs + frame.input_count;
    const Status status = steps(call, &frame);
    release_entries(frame.inputs, count);
    return status;
}

Status frame_call(OpCall *call, BodyFrame *frame) {
    const Graph *body = call->node->subgraphs[frame->subgraph].graph;
    TRY(op_checkpoint(call));
    release_entries(frame->outputs, frame->output_count);
    for (size_t i = 0; i < frame->input_count; i++)
        if (frame->inputs[i]->kind == ONNXD_NONE && !body->inputs[i]->type.optional)
            return invalid_input("the body's input '%s' is not optional, but has no value",
                                 body->inputs[i]->name);
    const Status status = op_call_subgraph(call, frame->subgraph, frame->inputs, frame->outputs);
    memset(frame->inputs, 0, frame->input_count * sizeof(Value *));
    if (status != OK)
        memset(frame->outputs, 0, frame->output_count * sizeof(Value *));
    return status;
}

Status output_entry(OpCall *call, size_t position, Value **entry) {
    const Edge *edge = call->node->outputs[position];
    if ((*entry)->kind == ONNXD_NONE && !edge->type.optional)
        return invalid_input("output '%s' is not optional, but has no value", edge->name);
    op_set_output(call, position, frame_take(entry));
    return OK;
}
