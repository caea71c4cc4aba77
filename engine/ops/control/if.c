/* If. The passes rely on then_branch being subgraph 0 and else_branch subgraph 1. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/control/body.h"
#include "engine/ops/data/arguments.h"

static Status if_types(Node *node, Compiler *compiler) {
    const IfAttrs *attrs = node->attrs;
    const size_t count = node->output_count;
    Graph *then_branch, *else_branch;
    TRY(import_body(node, compiler, "then_branch", attrs->then_branch, NULL, 0, count, &then_branch));
    TRY(import_body(node, compiler, "else_branch", attrs->else_branch, NULL, 0, count, &else_branch));
    for (size_t i = 0; i < count; i++) {
        Type type = body_output_type(then_branch, i);
        const Type other = body_output_type(else_branch, i);
        if (!same_apart_from_optional(type, other))
            return invalid_model("output %zu is %s in then_branch but %s in else_branch", i, TYPE_TEXT(type),
                                 TYPE_TEXT(other));
        type.optional |= other.optional;
        op_set_type(node, i, type);
    }
    return OK;
}

static Status run_branch(OpCall *call, BodyFrame *frame) {
    TRY(frame_call(call, frame));
    for (size_t i = 0; i < frame->output_count; i++)
        TRY(output_entry(call, i, &frame->outputs[i]));
    return OK;
}

static Status if_run(OpCall *call) {
    TRY(require_single(call->in[0], "cond"));
    return with_frame(call, call->in[0]->u8[0] ? 0 : 1, run_branch);
}

/* What holds whichever branch runs. */
static bool infer_if(Inference *in) {
    const Edge *a = node_input(in->node->subgraphs[0].graph->sink, in->position);
    const Edge *b = node_input(in->node->subgraphs[1].graph->sink, in->position);
    in->out->rank = edge_rank(a);
    for (int axis = 0; axis < in->out->rank; axis++)
        in->out->dims[axis] = edge_dims_equal(a, axis, b, axis) ? edge_size(a, axis) : SIZE_UNKNOWN;
    return in->out->rank >= 0 && in->out->rank == edge_rank(b);
}

static const OpImpl rows[] = {
    {OP_If, .flags = OP_VARIABLE_TIME, .types = if_types, .run = if_run,
     .rules = RULES(infer_if, .takes_any_rank = true, .rows = lose_rows)},
};
OP_FAMILY(branch, rows);
