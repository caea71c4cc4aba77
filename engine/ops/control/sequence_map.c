/* SequenceMap: the body gets one item of each sequence, and each other input whole. */
#include "engine/ops/control/body.h"

static Status sequence_map_types(Node *node, Compiler *compiler) {
    const SequenceMapAttrs *attrs = node->attrs;
    Type *types;
    Graph *body;
    TRY(node_input_types(node, compiler, &types));
    for (size_t i = 0; i < node->input_count; i++)
        types[i].sequence = false;
    TRY(import_body(node, compiler, "body", attrs->body, types, node->input_count, node->output_count,
                    &body));
    for (size_t i = 0; i < node->output_count; i++) {
        const Type type = body_output_type(body, i);
        if (!type_is_tensor(type))
            return invalid_model("output %zu of the body is %s, not a tensor", i, TYPE_TEXT(type));
        op_set_type(node, i, (Type){.dtype = type.dtype, .sequence = true});
    }
    return OK;
}

static Status map_items(OpCall *call, BodyFrame *frame) {
    const size_t length = call->in[0]->count;
    for (size_t i = 0; i < frame->input_count; i++)
        if (call->in[i]->kind == ONNXD_SEQUENCE && call->in[i]->count != length)
            return invalid_input("input %zu has %zu items, but the first has %zu", i, call->in[i]->count,
                                 length);
    for (size_t i = 0; i < frame->output_count; i++) {
        Value *sequence;
        TRY(sequence_new(call->budget, length, &sequence));
        op_set_output(call, i, sequence);
    }
    for (size_t item = 0; item < length; item++) {
        for (size_t i = 0; i < frame->input_count; i++) {
            Value *input = call->in[i];
            frame->inputs[i] = value_retain(input->kind == ONNXD_SEQUENCE ? input->items[item] : input);
        }
        TRY(onnxd_error_wrap(frame_call(call, frame), "item %zu", item));
        for (size_t i = 0; i < frame->output_count; i++)
            call->out[i]->items[item] = frame_take(&frame->outputs[i]);
    }
    return OK;
}

static Status sequence_map_run(OpCall *call) {
    return with_frame(call, 0, map_items);
}

static const OpImpl rows[] = {
    {OP_SequenceMap, .flags = OP_VARIABLE_TIME, .types = sequence_map_types, .run = sequence_map_run},
};
OP_FAMILY(sequence_map, rows);
