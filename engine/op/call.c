#include "engine/op/call.h"

#include "kernels/isa/isa.h"

#include <stdio.h>

#define LONG_ITEM_CYCLES 1e9
/* More than any core does, since costs are rough. */
#define MOST_CYCLES_PER_NS 10

static NodeCall *call_of(OpCall *op) {
    return CONTAINER_OF(op, NodeCall, op);
}

/* ---- What the hooks call ---- */

Status outline_new(Arena *arena, DType dtype, const Shape *shape, Outline **outline) {
    size_t count;
    TRY(shape_check(shape, &count));
    TRY(ARENA_NEW(arena, *outline, 1));
    (*outline)->tensor = (Value){0, ONNXD_TENSOR, dtype, count, .shape = *shape};
    return OK;
}

static Status set_outline(OpCall *call, size_t position, const Shape *shape, bool is_view, size_t first) {
    const Edge *edge = node_output(call->node, position);
    if (!edge)
        return OK;
    Outline *outline;
    TRY(outline_new(call->arena, edge->type.dtype, shape, &outline));
    outline->is_view = is_view;
    outline->first = first;
    call->out[position] = &outline->tensor;
    return OK;
}

Status op_set_shape(OpCall *call, size_t position, const Shape *shape) {
    return set_outline(call, position, shape, position == 0 && (call->node->impl->flags & OP_VIEW), 0);
}

Status op_set_view(OpCall *call, size_t position, size_t first, const Shape *shape) {
    return set_outline(call, position, shape, true, first);
}

Status op_same_shape(OpCall *call) {
    return op_set_shape(call, 0, &call->in[0]->shape);
}

Status op_state(OpCall *call, size_t size, void *result) {
    TRY(arena_alloc(call->arena, 1, size, result));
    call->state = *(void **)result;
    return OK;
}

Status op_output(OpCall *call, size_t position, const Shape *shape) {
    const Edge *edge = node_output(call->node, position);
    if (!edge)
        return OK;
    Value *tensor;
    TRY(tensor_new(call->budget, edge->type.dtype, shape, &tensor));
    op_set_output(call, position, tensor);
    return OK;
}

void op_set_output(OpCall *call, size_t position, Value *value) {
    if (!node_output(call->node, position)) {
        value_release(value);
        return;
    }
    value_release(call->out[position]);
    call->out[position] = value;
}

bool op_owns_sequence(const OpCall *call, size_t position) {
    return (CONTAINER_OF(call, NodeCall, op)->last_reads & INPUT_BIT(position)) &&
           call->in[position]->references == 1;
}

Status op_scratch(OpCall *call, size_t count, size_t size, void *result) {
    return arena_block(&call_of(call)->transient, call->budget, count, size, result);
}

Status op_temporary(OpCall *call, DType dtype, const Shape *shape, Value **tensor) {
    TRY(tensor_new(call->budget, dtype, shape, tensor));
    return value_keep(&call_of(call)->transient, *tensor);
}

Status context_check(const Context *context, int64_t now) {
    if (atomic_load_explicit(&context->cancelled, memory_order_relaxed))
        return onnxd_error_new(ONNXD_CANCELLED, "the run was cancelled");
    if (context->deadline && now > context->deadline)
        return onnxd_error_new(ONNXD_DEADLINE, "the deadline has passed");
    return OK;
}

static Status checkpoint(void *argument) {
    const Context *context = argument;
    const int64_t now = onnxd_now();
    TRY(context_check(context, now));
    if (context->pool && pool_should_yield(now))
        pool_yield_in_place();
    return OK;
}

Status op_checkpoint(OpCall *call) {
    return checkpoint(call->context);
}

/* Nothing interrupts one item of a loop, and some grow with the square of their tensors' sizes. */
static Status check_long_item(const Context *context, double cycles) {
    if (!context->deadline || cycles / MOST_CYCLES_PER_NS <= (double)(context->deadline - onnxd_now()))
        return OK;
    return onnxd_error_new(ONNXD_DEADLINE, "it cannot end before the deadline");
}

Status op_parallel_scratch(OpCall *call, size_t count, double cycles, size_t scratch_bytes,
                           TileFunction *function, void *argument) {
    if (cycles > LONG_ITEM_CYCLES && count)
        TRY(check_long_item(call->context, cycles));
    const ParallelLoop loop = {count,    cycles,   scratch_bytes, call->budget,
                               function, argument, checkpoint,    call->context};
    return pool_run_loop(call->context->pool, &loop);
}

int op_threads(const OpCall *call) {
    const Context *context = call->context;
    if (context->pool && context->ignores_load)
        return pool_places(context->pool);
    const int available = context->pool ? pool_available(context->pool) : 1;
    return context->branched ? MAX(available, 2) : available;
}

/* ---- Calling the hooks ---- */

static Status begin(NodeCall *call, Context *context, const Node *node) {
    const size_t input_count = node->input_count - node->capture_count;
    *call =
        (NodeCall){{node, node->attrs, node->params, node->impl->family, call->few_inputs, call->few_outputs,
                    .route = context->route, .budget = context->budget, .context = context},
                   .transient = {.budget = context->budget}};
    if (input_count > SCHEMA_MAX_PARAMS)
        TRY(ARENA_NEW(&call->transient, call->op.in, input_count));
    if (node->output_count > SCHEMA_MAX_PARAMS)
        TRY(ARENA_NEW(&call->transient, call->op.out, node->output_count));
    if (node->capture_count)
        TRY(ARENA_NEW(&call->transient, call->captures, node->capture_count));
    call->op.input_count = input_count;
    call->op.output_count = node->output_count;
    return OK;
}

Status call_begin(NodeCall *call, Context *context, const Node *node, Value *const *values) {
    TRY(begin(call, context, node));
    const size_t declared = call->op.input_count;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            *(i < declared ? &call->op.in[i] : &call->captures[i - declared]) = values[node->inputs[i]->slot];
    return OK;
}

void call_begin_alone(NodeCall *call, Context *context) {
    *call = (NodeCall){{.route = context->route, .budget = context->budget, .context = context},
                       .transient = {.budget = context->budget}};
}

static Status collect_outlines(OpCall *op, Shaped *shaped) {
    *shaped = (Shaped){NULL, op->state, op->flops};
    TRY(ARENA_NEW(op->arena, shaped->outputs, op->output_count));
    for (size_t i = 0; i < op->output_count; i++) {
        if (op->node->outputs[i] && !op->out[i])
            return internal_error("output %zu was given no shape", i);
        shaped->outputs[i] = (Outline *)op->out[i];
    }
    return OK;
}

Status call_shape(NodeCall *call, Arena *arena, Shaped *shaped) {
    OpCall *op = &call->op;
    op->arena = arena;
    Status status = op->node->impl->shape(op);
    if (!status)
        status = collect_outlines(op, shaped);
    memset((void *)op->out, 0, op->output_count * sizeof(Value *));
    return status;
}

static Value *overwritable_input(const NodeCall *call, const Value *wanted) {
    const uint32_t candidates = call->op.node->impl->in_place & call->last_reads;
    for (uint32_t rest = wanted->dtype == ONNXD_STRING ? 0 : candidates; rest; rest &= rest - 1) {
        Value *input = call->op.in[__builtin_ctz(rest)];
        if (input->dtype == wanted->dtype && shape_equal(&input->shape, &wanted->shape) &&
            tensor_is_exclusive(input))
            return input;
    }
    return NULL;
}

static Status allocate_outputs(NodeCall *call, const Shaped *shaped, bool *needs_run) {
    OpCall *op = &call->op;
    *needs_run = false;
    for (size_t i = 0; i < op->output_count; i++) {
        const Outline *outline = shaped->outputs[i];
        if (!outline)
            continue;
        if (outline->is_view) {
            TRY(view_new(op->budget, op->in[0], outline->first, &outline->tensor.shape, &op->out[i]));
            continue;
        }
        *needs_run |= outline->tensor.count > 0;
        op->out[i] = i == 0 ? value_retain(overwritable_input(call, &outline->tensor)) : NULL;
        if (!op->out[i])
            TRY(tensor_new(op->budget, outline->tensor.dtype, &outline->tensor.shape, &op->out[i]));
    }
    return OK;
}

static Status run_hook(OpCall *op) {
    const OpImpl *impl = op->node->impl;
    const FloatMode outer = float_mode_get(),
                    own = float_mode_with_flush(outer, !(impl->flags & OP_KEEPS_DENORMALS));
    if (own != outer)
        float_mode_set(own);
    Status status = impl->run(op);
    if (own != outer)
        float_mode_set(outer);
    return status;
}

/* The tensors in a sequence are sealed already, and a look at each would make appending quadratic. */
static bool needs_sealing(Type type) {
    if (type.sequence && type.key == ONNXD_UNDEFINED)
        return false;
    return type.dtype == ONNXD_STRING || type.key == ONNXD_STRING;
}

static Status compute(NodeCall *call, const Shaped *shaped) {
    OpCall *op = &call->op;
    Shaped late;
    if (!shaped && op->node->impl->shape) {
        TRY(call_shape(call, &call->transient, &late));
        shaped = &late;
    }
    bool needs_run = true;
    op->arena = &call->transient;
    if (shaped) {
        op->state = shaped->state;
        op->flops = shaped->flops;
        TRY(allocate_outputs(call, shaped, &needs_run));
    }
    if (needs_run)
        TRY(run_hook(op));
    for (size_t i = 0; i < op->output_count; i++) {
        const Edge *edge = op->node->outputs[i];
        if (edge && !op->out[i])
            return internal_error("output %zu was not made", i);
        if (edge && needs_sealing(edge->type))
            TRY(value_seal(op->budget, op->out[i]));
    }
    return OK;
}

Status call_run(NodeCall *call, const Shaped *shaped) {
    Status status = compute(call, shaped);
    for (size_t i = 0; status && i < call->op.output_count; i++) {
        value_release(call->op.out[i]);
        call->op.out[i] = NULL;
    }
    return status;
}

static Status blame(const OpCall *op, Status error) {
    char shapes[512] = "";
    size_t length = 0;
    for (size_t i = 0; i < op->input_count && length < sizeof shapes; i++)
        if (op->in[i] && op->in[i]->kind == ONNXD_TENSOR)
            length += snprintf(shapes + length, sizeof shapes - length, "%s%s", length ? ", " : " on ",
                               SHAPE_TEXT(&op->in[i]->shape));
    return onnxd_error_wrap(error, "node '%s' (%s%s)", op->node->name, op->node->op_type, shapes);
}

Status call_end(NodeCall *call, Status status) {
    if (status)
        status = blame(&call->op, status);
    if (call->transient.chunks)
        arena_free(&call->transient);
    return status;
}

Status evaluate_constant_node(Context *context, const Node *node, Value **outputs) {
    NodeCall call;
    Status status = begin(&call, context, node);
    for (size_t i = 0; i < call.op.input_count; i++)
        call.op.in[i] = node_constant(node, i);
    if (!status && !(status = call_run(&call, NULL)))
        memcpy((void *)outputs, (void *)call.op.out, node->output_count * sizeof(Value *));
    return call_end(&call, status);
}
