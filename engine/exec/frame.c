/* A value is released by whichever step reads it last, which is right in any order of execution. */
#include "engine/exec/frame.h"

#include "engine/runtime/memory.h"

static void store(Frame *frame, const Edge *edge, Value *value) {
    if (frame->plan->reads[edge->slot])
        frame->values[edge->slot] = value;
    else
        value_release(value);
}

Status frame_begin(Frame *frame, Context *context, Plan *plan, Value **inputs) {
    const Graph *graph = plan->graph;
    const size_t slots = graph->slot_count;
    *frame = (Frame){context, plan};
    TRY(onnxd_alloc(context->budget, slots * (sizeof(Value *) + sizeof(uint32_t)), (void **)&frame->values));
    frame->reads = (_Atomic uint32_t *)(frame->values + slots);
    memcpy((void *)frame->values, (void *)plan->values, slots * sizeof(Value *));
    memcpy((void *)frame->reads, plan->reads, slots * sizeof(uint32_t));
    for (size_t i = 0; i < graph->input_count; i++) {
        store(frame, graph->inputs[i], inputs[i]);
        inputs[i] = NULL;
    }
    return OK;
}

static uint32_t last_reads(const Frame *frame, const Node *node) {
    uint32_t last = 0;
    for (uint32_t rest = node->impl->in_place; rest; rest &= rest - 1) {
        const int position = __builtin_ctz(rest);
        const Edge *input = node_input(node, position);
        if (input && frame->reads[input->slot] == 1)
            last |= INPUT_BIT(position);
    }
    return last;
}

static void release_inputs(Frame *frame, const Node *node) {
    for (size_t i = 0; i < node->input_count; i++) {
        const Edge *input = node->inputs[i];
        if (input && frame->plan->reads[input->slot] && --frame->reads[input->slot] == 0) {
            value_release(frame->values[input->slot]);
            frame->values[input->slot] = NULL;
        }
    }
}

void frame_end_step(Frame *frame, const Node *node, Value *const *outputs) {
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            store(frame, node->outputs[i], outputs[i]);
    release_inputs(frame, node);
}

void report_call(const OpCall *op, int64_t start) {
    const Context *context = op->context;
    const Node *node = op->node;
    const char *name = node->schema ? schema_operator(node->schema)->name : node->impl->name;
    context->profile(context->profile_user, &(onnxd_profile_event){node->name, name, start, onnxd_now(),
                                                                   op->flops, pool_thread_number()});
}

Status frame_run_step(Frame *frame, const PlanStep *step) {
    const Node *node = step->node;
    const int64_t start = frame->context->profile ? onnxd_now() : 0;
    NodeCall call;
    Status status = call_begin(&call, frame->context, node, frame->values);
    call.last_reads = last_reads(frame, node);
    if (status || (status = call_run(&call, step->shaped)))
        return call_end(&call, status);
    frame_end_step(frame, node, call.op.out);
    /* A subgraph's nodes report themselves. */
    if (start && !node->subgraph_count)
        report_call(&call.op, start);
    return call_end(&call, OK);
}

void frame_outputs(const Frame *frame, Value **outputs) {
    const Node *sink = frame->plan->graph->sink;
    for (size_t i = 0; i < sink->input_count; i++)
        outputs[i] = frame->plan->wanted[i] ? value_retain(frame->values[sink->inputs[i]->slot]) : NULL;
}

void frame_end(Frame *frame) {
    for (size_t slot = 0; frame->values && slot < frame->plan->graph->slot_count; slot++)
        if (frame->values[slot] && frame->plan->reads[slot])
            value_release(frame->values[slot]);
    onnxd_free((void *)frame->values);
    plan_release(frame->plan);
    *frame = (Frame){0};
}

/* ---- Subgraphs run their steps in order, on the caller's stack ---- */

static Status run_in_order(OpCall *call, Frame *frame, const Graph *graph, Value **inputs, Value **outputs) {
    Plan *plan;
    TRY(plan_get(call->context, (PlanKey){graph, inputs, NULL}, &plan));
    TRY(frame_begin(frame, call->context, plan, inputs));
    for (size_t i = 0; i < plan->step_count; i++) {
        TRY(op_checkpoint(call));
        TRY(frame_run_step(frame, &plan->steps[i]));
    }
    frame_outputs(frame, outputs);
    return OK;
}

static void release_all(Value **values, size_t count) {
    for (size_t i = 0; i < count; i++)
        value_release(values[i]);
}

Status op_call_subgraph(OpCall *call, size_t index, Value **inputs, Value **outputs) {
    const Subgraph *subgraph = &call->node->subgraphs[index];
    const Graph *graph = subgraph->graph;
    const size_t declared = graph->input_count - graph->capture_count;
    Value **all;
    Status status = MEMORY_NEW(call->budget, all, graph->input_count);
    if (status) {
        release_all(inputs, declared);
        return status;
    }
    Value *const *captures = CONTAINER_OF(call, NodeCall, op)->captures;
    for (size_t i = 0; i < graph->input_count; i++)
        all[i] = i < declared
                     ? inputs[i]
                     : value_retain(captures[subgraph->first_capture - call->input_count + i - declared]);
    Frame frame = {0};
    status = run_in_order(call, &frame, graph, all, outputs);
    frame_end(&frame);
    release_all(all, graph->input_count);
    onnxd_free((void *)all);
    return status;
}
