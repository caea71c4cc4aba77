/* Scan.  Node: (states..., sequences...) -> (states..., stacks...)
 *        Body: (states..., items...) -> (states..., items...)
 * In opset 8 the node first takes the lengths, and each of its values has a leading batch axis. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/control/body.h"
#include "engine/ops/control/stack.h"
#include "engine/ops/data/arguments.h"
#include "engine/ops/data/concat.h"

#include <inttypes.h>

typedef struct {
    size_t state_count, sequence_count, stack_count;
    const Shape *declared_items;
} ScanParams;

static int64_t entry_or_zero(Ints list, size_t index) {
    return list.count ? list.items[index] : 0;
}

static Status check_list(const char *name, Ints list, size_t count, bool flags) {
    if (list.count && list.count != count)
        return invalid_model("%s must have %zu values, not %zu", name, count, list.count);
    for (size_t i = 0; flags && i < list.count; i++)
        if (list.items[i] != 0 && list.items[i] != 1)
            return invalid_model("%s holds %" PRId64 ", which is neither 0 nor 1", name, list.items[i]);
    return OK;
}

static Status scan_types(Node *node, Compiler *compiler) {
    const ScanAttrs *attrs = node->attrs;
    const size_t first = node_version(node) < 9, count = node->input_count - first;
    if (attrs->num_scan_inputs < 1 || (size_t)attrs->num_scan_inputs > count)
        return invalid_model("num_scan_inputs %" PRId64 " is outside [1, %zu]", attrs->num_scan_inputs,
                             count);
    const size_t states = count - attrs->num_scan_inputs;
    if (node->output_count < states)
        return invalid_model("there are %zu states, but only %zu outputs", states, node->output_count);
    Type *types;
    Graph *body;
    TRY(node_input_types(node, compiler, &types));
    TRY(import_body(node, compiler, "body", attrs->body, types + first, count, node->output_count, &body));
    for (size_t i = 0; i < states; i++) {
        if (!type_is_tensor(body_output_type(body, i)))
            return invalid_model("state %zu is %s, not a tensor", i, TYPE_TEXT(body_output_type(body, i)));
        TRY(type_state(node, i, types[first + i], body_output_type(body, i)));
    }
    ScanParams *scan;
    TRY(OP_PARAMS(node, compiler, scan));
    *scan = (ScanParams){states, count - states, node->output_count - states};
    return type_stacks(node, compiler, attrs->body, states, states, &scan->declared_items);
}

static Ints input_directions(const Node *node) {
    const ScanAttrs *attrs = node->attrs;
    return node_version(node) < 9 ? attrs->directions : attrs->scan_input_directions;
}

static Status scan_prepare(Node *node, Compiler *compiler) {
    (void)compiler;
    const ScanAttrs *attrs = node->attrs;
    const ScanParams *scan = node->params;
    TRY(check_list("the list of input directions", input_directions(node), scan->sequence_count, true));
    TRY(check_list("scan_input_axes", attrs->scan_input_axes, scan->sequence_count, false));
    TRY(check_list("scan_output_directions", attrs->scan_output_directions, scan->stack_count, true));
    return check_list("scan_output_axes", attrs->scan_output_axes, scan->stack_count, false);
}

/* One pass over the sequences, with the states already in the frame. */
typedef struct {
    Value *const *sequences;
    int64_t length;
    Stack *stacks;
    int64_t first_item; /* in each stack */
} ScanPass;

static Status take_item(OpCall *call, Value *tensor, int64_t axis, int64_t index, Value **item) {
    Shape shape = tensor->shape;
    int resolved;
    TRY(resolve_axis(axis, shape.rank, &resolved));
    TRY(shape_splice(&shape, resolved, 1, SCALAR_SHAPE));
    return tensor_part(call, tensor, resolved, index, &shape, item);
}

static Status run_step(OpCall *call, BodyFrame *frame, const ScanPass *pass, int64_t step) {
    const ScanAttrs *attrs = call->attrs;
    const ScanParams *scan = call->params;
    const int64_t backwards = pass->length - 1 - step;
    for (size_t i = 0; i < scan->sequence_count; i++)
        TRY(take_item(call, pass->sequences[i], entry_or_zero(attrs->scan_input_axes, i),
                      entry_or_zero(input_directions(call->node), i) ? backwards : step,
                      &frame->inputs[scan->state_count + i]));
    TRY(frame_call(call, frame));
    for (size_t i = 0; i < scan->state_count; i++)
        frame->inputs[i] = frame_take(&frame->outputs[i]);
    for (size_t i = 0; i < scan->stack_count; i++) {
        const int64_t index = entry_or_zero(attrs->scan_output_directions, i) ? backwards : step;
        TRY(stack_store(call, &pass->stacks[i], pass->first_item + index,
                        frame->outputs[scan->state_count + i]));
    }
    return OK;
}

static Status run_pass(OpCall *call, BodyFrame *frame, const ScanPass *pass) {
    for (int64_t step = 0; step < pass->length; step++)
        TRY(onnxd_error_wrap(run_step(call, frame, pass, step), "iteration %" PRId64, step));
    return OK;
}

/* Checks that the input at `position` has the size that earlier ones had; *size starts at -1. */
static Status agree_on_size(const OpCall *call, size_t position, int64_t axis, int64_t *size) {
    const Shape *shape = &call->in[position]->shape;
    int resolved;
    TRY(resolve_axis(axis, shape->rank, &resolved));
    if (*size >= 0 && shape->dims[resolved] != *size)
        return invalid_input("input %zu has shape %s, but its axis %d must have size %" PRId64, position,
                             SHAPE_TEXT(shape), resolved, *size);
    *size = shape->dims[resolved];
    return OK;
}

static Status run_scan(OpCall *call, BodyFrame *frame) {
    const ScanAttrs *attrs = call->attrs;
    const ScanParams *scan = call->params;
    ScanPass pass = {call->in + scan->state_count, .length = -1};
    for (size_t i = 0; i < scan->sequence_count; i++)
        TRY(agree_on_size(call, scan->state_count + i, entry_or_zero(attrs->scan_input_axes, i),
                          &pass.length));
    const Shape *counts = SHAPE(pass.length);
    TRY(OP_SCRATCH(call, pass.stacks, scan->stack_count));
    for (size_t i = 0; i < scan->stack_count; i++)
        pass.stacks[i] = (Stack){scan->state_count + i, counts, entry_or_zero(attrs->scan_output_axes, i)};
    for (size_t i = 0; i < scan->state_count; i++)
        frame->inputs[i] = value_retain(call->in[i]);
    TRY(run_pass(call, frame, &pass));
    for (size_t i = 0; i < scan->state_count; i++)
        TRY(output_entry(call, i, &frame->inputs[i]));
    for (size_t i = 0; i < scan->stack_count; i++)
        TRY(stack_finish(call, &pass.stacks[i], &scan->declared_items[i]));
    return OK;
}

static Status scan_run(OpCall *call) {
    return with_frame(call, 0, run_scan);
}

/* `stacks` has one entry for each of the node's outputs. `arena` holds the views of this sample's sequences.
 */
static Status run_sample(OpCall *call, BodyFrame *frame, Stack *stacks, int64_t sample, int64_t longest,
                         Arena *arena) {
    const ScanParams *scan = call->params;
    const int64_t length = call->in[0] ? call->in[0]->i64[sample] : longest;
    if (length < 0 || length > longest)
        return invalid_input("sequence length %" PRId64 " is outside [0, %" PRId64 "]", length, longest);
    Value **sequences;
    TRY(ARENA_NEW(arena, sequences, scan->sequence_count));
    for (size_t i = 0; i < scan->sequence_count; i++) {
        TRY(take_item(call, call->in[1 + scan->state_count + i], 0, sample, &sequences[i]));
        TRY(value_keep(arena, sequences[i]));
    }
    for (size_t i = 0; i < scan->state_count; i++)
        TRY(take_item(call, call->in[1 + i], 0, sample, &frame->inputs[i]));
    TRY(run_pass(call, frame, &(ScanPass){sequences, length, stacks + scan->state_count, sample * longest}));
    for (size_t i = 0; i < scan->state_count; i++) {
        TRY(stack_store(call, &stacks[i], sample, frame->inputs[i]));
        value_release(frame_take(&frame->inputs[i]));
    }
    return op_checkpoint(call);
}

static Status run_batch(OpCall *call, BodyFrame *frame) {
    const ScanParams *scan = call->params;
    const size_t states = scan->state_count;
    int64_t batch = -1, longest = -1;
    for (size_t i = !call->in[0]; i < call->input_count; i++) {
        TRY(agree_on_size(call, i, 0, &batch));
        if (i > states)
            TRY(agree_on_size(call, i, 1, &longest));
    }
    if (call->in[0] && call->in[0]->shape.rank != 1)
        return invalid_input("sequence_lens must be a list, but has shape %s",
                             SHAPE_TEXT(&call->in[0]->shape));
    const Shape *samples = SHAPE(batch), *steps = SHAPE(batch, longest);
    Stack *stacks;
    TRY(OP_SCRATCH(call, stacks, frame->output_count));
    for (size_t i = 0; i < frame->output_count; i++)
        stacks[i] = (Stack){i, i < states ? samples : steps, .has_gaps = i >= states};
    for (int64_t sample = 0; sample < batch; sample++) {
        Arena arena = {.budget = call->budget};
        const Status status = run_sample(call, frame, stacks, sample, longest, &arena);
        arena_free(&arena);
        TRY(status);
    }
    for (size_t i = 0; i < states && batch == 0; i++)
        op_set_output(call, i, value_retain(call->in[1 + i]));
    for (size_t i = 0; i < scan->stack_count; i++)
        TRY(stack_finish(call, &stacks[states + i], &scan->declared_items[i]));
    return OK;
}

static Status batch_run(OpCall *call) {
    return with_frame(call, 0, run_batch);
}

static const OpImpl rows[] = {
    {OP_Scan, .until = 8, .flags = OP_VARIABLE_TIME, .types = scan_types, .prepare = scan_prepare,
     .run = batch_run},
    {OP_Scan, .since = 9, .flags = OP_VARIABLE_TIME, .types = scan_types, .prepare = scan_prepare,
     .run = scan_run,
     .rules = RULES(.versions = VERSION_CHANGES({9, .obstacle = "it has no batch axis from opset 9 on"}))},
};
OP_FAMILY(scan, rows);
