#include "engine/generate/variant.h"

#include "engine/op/analysis/inference.h"
#include "engine/op/analysis/rules.h"
#include "engine/ops/fused/attention.h"
#include "engine/ops/fused/weighted.h"

static Edge *extra_input(const Graph *graph, int which) {
    return graph->inputs[graph->input_count - VARIANT_INPUT_COUNT + which];
}

static Status add_node(Node *before, const OpImpl *impl, Edges inputs, Node **node) {
    TRY(node_new(before, before, 1, node));
    (*node)->impl = impl;
    for (size_t i = 0; i < inputs.count; i++)
        TRY(node_set_input(*node, i, inputs.items[i]));
    return node_add_output(*node, 0, inputs.items[0]->type);
}

/* ---- Logits only where they are read ---- */

static Status last_rows_shape(OpCall *call) {
    Shape shape = call->in[0]->shape;
    if (shape.rank < 2 || shape_product(&shape, 0, shape.rank - 2) != 1)
        return op_set_view(call, 0, 0, &shape);
    int64_t *rows = &shape.dims[shape.rank - 2];
    const int64_t dropped = MAX(*rows - (int64_t)call->in[1]->count, 0);
    *rows -= dropped;
    return op_set_view(call, 0, dropped * shape.dims[shape.rank - 1], &shape);
}

static const OpImpl last_rows_impl = {.name = "LastRows", .shape = last_rows_shape};

static bool is_elementwise(const Node *node) {
    const OpRules *rules = rule_of(node);
    return rules && !(node->impl->flags & OP_RANDOM) &&
           (rules->sizes == infer_elementwise || rules->sizes == infer_broadcast);
}

static uint32_t row_inputs(const Node *node) {
    const OpRules *rules = rule_of(node);
    return rules && rules->row_inputs ? rules->row_inputs(node) : 0;
}

static bool reads_only_first_input(const Node *node) {
    for (size_t i = 1; i < node->input_count; i++)
        if (node->inputs[i] && !(node->inputs[i]->constant && node->inputs[i]->constant->shape.rank <= 1))
            return false;
    return true;
}

/* Cuts the rows before the product that makes the logits. Where there is none, the step cuts the logits. */
static Status cut_before_head(Graph *graph) {
    for (Edge *edge = graph->sink->inputs[0]; edge->use_count == 1 && edge->producer;
         edge = edge->producer->inputs[0]) {
        Node *node = edge->producer, *cut;
        if (!reads_only_first_input(node) || !(row_inputs(node) || is_elementwise(node)))
            break;
        if (is_elementwise(node))
            continue;
        TRY(add_node(node, &last_rows_impl, EDGES(node->inputs[0], extra_input(graph, VARIANT_READ)), &cut));
        return node_set_input(node, 0, cut->outputs[0]);
    }
    return OK;
}

/* ---- Steadiness ---- */

/* What a value depends on, besides how many new tokens there are. */
enum { ON_TOKENS = 1, ON_PLACE = 2, ON_HELD = 4 };

/* Each token attends by itself to keys and values that are held, such as an encoder's. */
static bool attends_to_held(const Node *node, const uint8_t *depends) {
    for (size_t i = 1; i < node->input_count; i++)
        if (node->inputs[i] && depends[node->inputs[i]->slot] & ~ON_HELD)
            return false;
    return node->impl == &fused_attention_impl || node_is(node, OP_MsMultiHeadAttention) ||
           node_is(node, OP_Attention);
}

static unsigned dependence_of(DecoderRole role) {
    return role == INPUT_TOKENS ? ON_TOKENS : role == INPUT_HELD ? ON_HELD : ON_PLACE;
}

static bool is_steady(const Node *node, unsigned depends) {
    static const OpId by_token[] = {OP_Gather,          OP_MsGatherBlockQuantized,
                                    OP_Slice,           OP_Split,
                                    OP_Concat,          OP_Transpose,
                                    OP_Expand,          OP_Tile,
                                    OP_Range,           OP_Cast,
                                    OP_RotaryEmbedding, OP_MsRotaryEmbedding,
                                    OP_ReduceMean};
    for (size_t i = 0; i < COUNT_OF(by_token); i++)
        if (node_is(node, by_token[i]))
            return true;
    /* Rotary angles are a product of depth 1, which has no sum to order. */
    if (node_is(node, OP_MatMul))
        return !(depends & ON_TOKENS);
    return node->impl == &paged_attention_impl || node->impl == &last_rows_impl ||
           node->impl->flags & (OP_VIEW | OP_SHAPE_ONLY) || is_elementwise(node) ||
           (row_inputs(node) && !node_is(node, OP_MsMatMulNBits));
}

static Status find_unsteady(const Graph *graph, const DecoderPorts *ports, Arena *scratch,
                            const Node **unsteady) {
    uint8_t *depends;
    TRY(ARENA_NEW(scratch, depends, graph->slot_count));
    for (size_t i = 0; i < ports->count; i++)
        depends[graph->inputs[i]->slot] = (uint8_t)dependence_of(ports->inputs[i].role);
    FOR_EACH_NODE (node, graph) {
        unsigned all = 0;
        for (size_t i = 0; i < node->input_count; i++)
            all |= node->inputs[i] ? depends[node->inputs[i]->slot] : 0;
        if (all && !is_steady(node, all) && !attends_to_held(node, depends) && !*unsteady)
            *unsteady = node;
        /* Of the values that follow from tokens or positions, none has a size that follows from the past. */
        if (node->impl->flags & OP_SHAPE_ONLY && (node->inputs[0]->producer || all == ON_TOKENS))
            all = 0;
        for (size_t i = 0; i < node->output_count; i++)
            if (node->outputs[i])
                depends[node->outputs[i]->slot] = (uint8_t)all;
    }
    return OK;
}

/* ---- The variants ---- */

static Status finish(Graph *graph, Edge *const *outputs, size_t count) {
    TRY(graph_set_outputs(graph, outputs, count));
    graph_sweep(graph);
    TRY(cut_before_head(graph));
    FOR_EACH_NODE (node, graph)
        if (node->impl == &dense_impl)
            TRY(dense_make_steady(node));
    return graph_freeze_copy(graph);
}

Status variant_on_tensors(const onnxd_model *model, const DecoderPorts *ports, Arena *arena,
                          DecoderVariant *variant) {
    *variant = (DecoderVariant){0};
    TRY(graph_copy(model->graph, NULL, arena, &variant->graph));
    Edge **outputs, *const *original = variant->graph->sink->inputs;
    size_t count = 0;
    TRY(ARENA_NEW(arena, outputs, 1 + ports->past_count));
    outputs[count++] = original[ports->logits];
    for (size_t i = 0; i < ports->count; i++)
        if (ports->inputs[i].role == INPUT_PAST)
            outputs[count++] = original[ports->inputs[i].present];
    return finish(variant->graph, outputs, count);
}

static Status copy_with_layers(const onnxd_model *model, const DecoderPorts *ports, Arena *arena,
                               Graph **graph, CachedLayer **layers, size_t *count) {
    const Edge *has_past = NULL;
    for (size_t i = 0; i < ports->count; i++)
        if (ports->inputs[i].role == INPUT_HAS_PAST)
            has_past = model->graph->inputs[i];
    TRY(graph_copy(model->graph, has_past, arena, graph));
    return find_cached_layers(*graph, ports, arena, layers, count);
}

static Status page_layer(CachedLayer *layer, DecoderVariant *variant) {
    PagedAttention *params = &layer->params;
    Node *node;
    params->page_offset = variant->page_floats;
    variant->page_floats += attention_page_floats(params->kv_heads, params->head_size, params->value_size);
    layer->inputs[PAGED_PLACE] = extra_input(variant->graph, VARIANT_PLACE);
    TRY(add_node(layer->node, &paged_attention_impl, (Edges){layer->inputs, PAGED_INPUT_COUNT}, &node));
    node->params = params;
    edge_replace(layer->node->outputs[0], node->outputs[0]);
    return OK;
}

static Status read_shapes_before_casts(const Graph *graph) {
    FOR_EACH_NODE (node, graph)
        while (node->impl->flags & OP_SHAPE_ONLY && node_is(node->inputs[0]->producer, OP_Cast))
            TRY(node_set_input(node, 0, node->inputs[0]->producer->inputs[0]));
    return OK;
}

/* A past is given as a shape without elements. */
static Status check_pasts_unread(const Graph *graph, const DecoderPorts *ports) {
    for (size_t i = 0; i < ports->count; i++)
        for (const Use *use = graph->inputs[i]->uses; use && ports->inputs[i].role == INPUT_PAST;
             use = use->next)
            if (!use->node->impl || !(use->node->impl->flags & OP_SHAPE_ONLY))
                return unsupported("input '%s' is read by more than attention", graph->inputs[i]->name);
    return OK;
}

static Status make_paged(const onnxd_model *model, const DecoderPorts *ports, const DecoderOptions *options,
                         Arena *arena, Arena *scratch, DecoderVariant *variant) {
    CachedLayer *layers, *probed;
    Graph *probe;
    size_t count;
    TRY(copy_with_layers(model, ports, arena, &variant->graph, &layers, &count));
    TRY(copy_with_layers(model, ports, scratch, &probe, &probed, &count));
    TRY(find_windows(probe, ports, options, model->engine->route, probed, count, layers));
    /* From the last, so that a layer which reads another's result directly is moved along with the rest. */
    for (size_t i = count; i-- > 0;)
        TRY(page_layer(&layers[i], variant));
    TRY(read_shapes_before_casts(variant->graph));
    TRY(finish(variant->graph, (Edge *[]){variant->graph->sink->inputs[ports->logits]}, 1));
    TRY(check_pasts_unread(variant->graph, ports));
    return find_unsteady(variant->graph, ports, scratch, &variant->unsteady);
}

Status variant_on_pages(const onnxd_model *model, const DecoderPorts *ports, const DecoderOptions *options,
                        Arena *arena, DecoderVariant *variant) {
    Arena scratch = {0};
    *variant = (DecoderVariant){0};
    Status status = make_paged(model, ports, options, arena, &scratch, variant);
    arena_free(&scratch);
    return status;
}
