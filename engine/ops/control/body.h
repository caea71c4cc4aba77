/* Importing and calling the graph attributes of If, Loop, Scan and SequenceMap. */
#ifndef ENGINE_OPS_CONTROL_BODY_H
#define ENGINE_OPS_CONTROL_BODY_H

#include "engine/ops/op.h"

static inline size_t body_output_count(const Graph *body) {
    return body->sink->input_count;
}

static inline Type body_output_type(const Graph *body, size_t position) {
    return body->sink->inputs[position]->type;
}

/* Values of two such types can be told apart only by being none. */
bool same_apart_from_optional(Type a, Type b);

/* The types of the node's inputs, in a temporary array that is padded like a call's. */
Status node_input_types(const Node *node, Compiler *compiler, Type **types);
/* op_import_subgraph, checking that the graph has that many inputs and outputs. */
Status import_body(Node *node, Compiler *compiler, const char *name, const GraphDef *definition,
                   const Type *input_types, size_t input_count, size_t output_count, Graph **body);
/* Checks that a state that went in as `type` comes out as such, and makes that the type of a node's output.
 */
Status type_state(Node *node, size_t position, Type type, Type returned);

/* The arguments and results of one call. Each entry is NULL or a reference that the frame owns. */
typedef struct {
    Value **inputs, **outputs;
    size_t input_count, output_count;
    size_t subgraph;
} BodyFrame;

/* Runs `steps` with an empty frame for that subgraph, and releases whatever it leaves there. */
Status with_frame(OpCall *call, size_t subgraph, Status (*steps)(OpCall *call, BodyFrame *frame));
/* Passes a checkpoint, drops the previous call's outputs, and exchanges the inputs for new outputs. */
Status frame_call(OpCall *call, BodyFrame *frame);

/* Moves a reference out of a frame's entry. */
static inline Value *frame_take(Value **entry) {
    Value *value = *entry;
    *entry = NULL;
    return value;
}

/* Moves the entry to an output, refusing none for one that is not optional. */
Status output_entry(OpCall *call, size_t position, Value **entry);

#endif
