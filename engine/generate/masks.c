/* Exporters build masks in too many ways to match. But a mask follows from lengths alone, so it is worked out
 * for one new token at a few lengths, with pasts that have a shape and no elements. */
#include "engine/exec/lockstep.h"
#include "engine/generate/variant.h"

typedef struct {
    Graph *graph;
    const DecoderPorts *ports;
    Value *const *held; /* the shapes of later layers follow from theirs */
    Context context;
    Value **inputs, **outputs;
} MaskProbe;

static Status evaluate(MaskProbe *probe, size_t keys) {
    const Graph *graph = probe->graph;
    for (size_t i = 0; i < probe->ports->count; i++) {
        const DecoderInput *input = &probe->ports->inputs[i];
        if (input->role == INPUT_HELD)
            probe->inputs[i] = value_retain(probe->held[input->number]);
        TRY(decoder_input_new(input, NULL, 1, keys - 1, probe->context.budget, &probe->inputs[i]));
    }
    Plan *plan;
    TRY(plan_get(&probe->context, (PlanKey){graph, probe->inputs}, &plan));
    bool reads_more = false;
    for (size_t i = 0; i < probe->ports->count; i++) {
        const DecoderRole role = probe->ports->inputs[i].role;
        reads_more |= (role == INPUT_PAST || role == INPUT_HELD || role == INPUT_TOKENS) &&
                      plan->reads[graph->inputs[i]->slot];
    }
    plan_release(plan);
    if (reads_more)
        return unsupported("a mask of attention depends on more than lengths");
    NodeCall call;
    call_begin_alone(&call, &probe->context);
    Status status = run_in_lockstep(&call.op, graph, NULL, 1, probe->inputs, probe->outputs);
    call_end(&call, OK);
    return status;
}

/* How many keys at the start it hides, or SIZE_MAX if it does anything else. */
static size_t hidden_keys(const Value *mask, bool keeps_when, size_t keys) {
    const bool is_added = dtype_table[mask->dtype].is_float;
    const size_t width = mask->shape.rank ? (size_t)mask->shape.dims[mask->shape.rank - 1] : 1;
    size_t hidden = 0;
    if (width != keys && width != 1)
        return SIZE_MAX;
    for (size_t i = 0; i < mask->count; i++) {
        const double term = tensor_double(mask, i);
        const bool hides = is_added ? term <= HIDING_TERM : (term != 0) != keeps_when;
        hidden += hides && i == hidden;
        if (hides != (i % width < hidden) || (!hides && is_added && term != 0))
            return SIZE_MAX;
    }
    return hidden < width ? hidden : SIZE_MAX;
}

/* The whole context shows a layer's window, and shorter texts must agree with it. */
static Status read_masks(const MaskProbe *probe, size_t keys, bool is_whole, const CachedLayer *layers,
                         size_t count, CachedLayer *results) {
    Value *const *mask = probe->outputs;
    for (size_t i = 0; i < count; i++) {
        AttentionReach *reach = &results[i].params.before;
        const AttentionReach own = layers[i].params.before;
        size_t hidden = own.is_limited && own.keys < keys ? keys - 1 - own.keys : 0;
        for (const KeyHider *hider = layers[i].hiders; hider < layers[i].hiders + COUNT_OF(layers->hiders);
             hider++) {
            const size_t by_mask = hider->edge ? hidden_keys(*mask++, hider->keeps_when, keys) : 0;
            hidden = MAX(hidden, by_mask);
        }
        if (is_whole)
            *reach = (AttentionReach){hidden > 0, keys - 1 - hidden};
        if (hidden == SIZE_MAX || keys - 1 - hidden != MIN(keys - 1, reach->keys))
            return unsupported("the mask of node '%s' is neither causal nor a window", layers[i].node->name);
    }
    return OK;
}

static void release_values(Value **values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        value_release(values[i]);
        values[i] = NULL;
    }
}

Status find_windows(Graph *graph, const DecoderPorts *ports, const DecoderOptions *options, GemmRoute route,
                    const CachedLayer *layers, size_t count, CachedLayer *results) {
    MaskProbe probe = {graph,
                       ports,
                       options->held,
                       {.route = route, .budget = options->budget, .deadline = onnxd_now() + TRIAL_STEP_NS}};
    TRY(graph_set_outputs(graph, NULL, 0));
    for (const CachedLayer *layer = layers; layer < layers + count; layer++)
        for (size_t i = 0; i < COUNT_OF(layer->hiders); i++)
            if (layer->hiders[i].edge)
                TRY(node_set_input(graph->sink, graph->sink->input_count, layer->hiders[i].edge));
    if (!graph->sink->input_count)
        return OK;
    TRY(graph_freeze_copy(graph));
    TRY(ARENA_NEW(graph->arena, probe.inputs, graph->input_count));
    TRY(ARENA_NEW(graph->arena, probe.outputs, graph->sink->input_count));
    const size_t context = options->context;
    const size_t lengths[] = {context, context - context / 3, MIN(context, (size_t)3)};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        Status status =
            evaluate(&probe, lengths[i]) ?: read_masks(&probe, lengths[i], i == 0, layers, count, results);
        release_values(probe.inputs, graph->input_count);
        release_values(probe.outputs, graph->sink->input_count);
        TRY(status);
    }
    return OK;
}
