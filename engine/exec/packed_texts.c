#include "engine/exec/packed_texts.h"

#include "engine/exec/lockstep.h"

#include <inttypes.h>

/* For each thread: enough to repay reading the weights, and few enough for their values to stay in cache. */
#define TOKENS_AT_ONCE 512

Status uniform_tensor(onnxd_budget *budget, DType dtype, const Shape *shape, bool is_one, Value **tensor) {
    TRY(tensor_new(budget, dtype, shape, tensor));
    const size_t size = dtype_size(dtype);
    uint64_t element[2];
    onnxd_convert(ONNXD_BOOL, &is_one, dtype, element, 1);
    for (size_t i = 0; i < (*tensor)->count; i++)
        memcpy((*tensor)->u8 + i * size, element, size);
    return OK;
}

static const Value *offsets_of(const OpCall *call) {
    return call->in[call->input_count - 1];
}

static Status check_offsets(const OpCall *call) {
    const Value *offsets = offsets_of(call);
    if (offsets->count < 2 || offsets->i64[0] != 0)
        return invalid_input("the row offsets must start at 0, and describe at least one text");
    for (size_t i = 1; i < offsets->count; i++)
        if (offsets->i64[i] <= offsets->i64[i - 1])
            return invalid_input("text %zu has no tokens", i - 1);
    const int64_t tokens = offsets->i64[offsets->count - 1];
    for (size_t i = 0; i < call->input_count - 1; i++)
        if (call->in[i]->count != (size_t)tokens)
            return invalid_input("the row offsets end at %" PRId64 ", but input '%s' has %zu tokens", tokens,
                                 call->node->inputs[i]->name, call->in[i]->count);
    return OK;
}

static Status cut_text(OpCall *call, const Graph *graph, size_t text, Value **inputs) {
    const PackedTexts *params = call->params;
    const int64_t *offsets = offsets_of(call)->i64 + text;
    const Shape shape = *SHAPE(1, offsets[1] - offsets[0]);
    for (size_t i = 0; i < graph->input_count; i++)
        TRY(i == params->mask
                ? uniform_tensor(call->budget, graph->inputs[i]->type.dtype, &shape, true, &inputs[i])
                : view_new(call->budget, call->in[i - (i > params->mask)], offsets[0], &shape, &inputs[i]));
    return OK;
}

/* `parts` has a text's part every `stride` entries. */
static Status join_output(OpCall *call, size_t position, Value *const *parts, size_t stride) {
    const PackedOutput *output = &((const PackedTexts *)call->params)->outputs[position];
    const onnxd_port *port = output->port;
    const int64_t *offsets = offsets_of(call)->i64;
    const size_t texts = offsets_of(call)->count - 1;
    Shape whole, part = {port->rank + output->is_per_token, {1}};
    TRY(shape_from(port->dims, port->rank, &whole));
    whole.dims[0] = output->is_per_token ? offsets[texts] : (int64_t)texts;
    TRY(op_output(call, position, &whole));
    memcpy(part.dims + 1 + output->is_per_token, port->dims + 1, (port->rank - 1) * sizeof(int64_t));
    uint8_t *target = call->out[position]->u8;
    for (size_t i = 0; i < texts; i++) {
        const Value *value = parts[i * stride];
        if (output->is_per_token)
            part.dims[1] = offsets[i + 1] - offsets[i];
        if (!shape_equal(&value->shape, &part))
            return invalid_input("output '%s' of text %zu is %s, not %s", port->name, i,
                                 SHAPE_TEXT(&value->shape), SHAPE_TEXT(&part));
        memcpy(target, value->data, tensor_bytes(value));
        target += tensor_bytes(value);
    }
    return OK;
}

/* The texts that remain are cut into groups of about equal size. */
static size_t end_of_group(const OpCall *call, size_t first) {
    const int64_t *offsets = offsets_of(call)->i64;
    const int64_t left = offsets[offsets_of(call)->count - 1] - offsets[first],
                  groups = CEIL_DIV(left, (int64_t)TOKENS_AT_ONCE * op_threads(call));
    size_t end = first + 1;
    while (offsets[end] - offsets[first] < left / groups)
        end++;
    return end;
}

static Status run_texts(OpCall *call, const Graph *graph, size_t texts, Value **inputs, Value **outputs) {
    const PackedTexts *params = call->params;
    for (size_t i = 0; i < texts; i++)
        TRY(cut_text(call, graph, i, inputs + i * graph->input_count));
    for (size_t first = 0, end; first < texts; first = end) {
        end = end_of_group(call, first);
        TRY(run_in_lockstep(call, graph, params->wanted, end - first, inputs + first * graph->input_count,
                            outputs + first * graph->sink->input_count));
    }
    for (size_t i = 0; i < call->output_count; i++)
        TRY(join_output(call, i, outputs + params->outputs[i].source, graph->sink->input_count));
    return OK;
}

static Status packed_run(OpCall *call) {
    TRY(check_offsets(call));
    const Graph *graph = call->node->subgraphs[0].graph;
    const size_t texts = offsets_of(call)->count - 1,
                 count = texts * (graph->input_count + graph->sink->input_count);
    Value **values;
    TRY(OP_SCRATCH(call, values, count));
    memset((void *)values, 0, count * sizeof(Value *));
    Status status = run_texts(call, graph, texts, values, values + texts * graph->input_count);
    for (size_t i = 0; i < count; i++)
        value_release(values[i]);
    return status;
}

const OpImpl packed_texts_impl = {.name = "PackedTexts", .flags = OP_VARIABLE_TIME, .run = packed_run};
