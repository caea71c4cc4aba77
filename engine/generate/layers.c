/* Recognizing attention over a decoder's own past. It is an operator that takes the past itself, or one whose
 * keys and values are the past joined to the new ones, perhaps repeated for groups of heads. What the nodes
 * in between do is not all proved here: the trials of decoder.c compare the result with the original's. */
#include "engine/generate/variant.h"
#include "engine/ops/fused/attention.h"

/* The inputs of the three operators that take a past. */
enum {
    GROUP_PAST = 3,
    GROUP_COS = 7,
    GROUP_POSITIONS = 9,
    GROUP_BIAS,
    GROUP_SINKS,
    GROUP_Q_NORM = 14,
    GROUP_LENGTHS = 16
};
enum { MULTI_BIAS = 3, MULTI_PADDING, MULTI_MASK, MULTI_PAST };
enum { STANDARD_MASK = 3, STANDARD_PAST, STANDARD_LENGTHS = 6 };

typedef struct {
    const Graph *graph;
    const DecoderPorts *ports;
} LayerFinder;

static Edge *before_casts(Edge *edge) {
    while (edge && node_is(edge->producer, OP_Cast))
        edge = edge->producer->inputs[0];
    return edge;
}

/* The past that `edge` is, if it is [batch, heads, length, size]. */
static const DecoderInput *past_of(const LayerFinder *finder, Edge *edge) {
    edge = before_casts(edge);
    for (size_t i = 0; i < finder->ports->count; i++) {
        const DecoderInput *input = &finder->ports->inputs[i];
        if (finder->graph->inputs[i] == edge && input->role == INPUT_PAST)
            return input->empty.rank == 4 && input->axis == 2 ? input : NULL;
    }
    return NULL;
}

static bool take_pasts(const LayerFinder *finder, Edge *key_edge, Edge *value_edge, CachedLayer *layer) {
    const DecoderInput *keys = past_of(finder, key_edge), *values = past_of(finder, value_edge);
    if (!keys || !values || keys->empty.dims[1] != values->empty.dims[1])
        return false;
    layer->params.kv_heads = keys->empty.dims[1];
    layer->params.head_size = keys->empty.dims[3];
    layer->params.value_size = values->empty.dims[3];
    const int64_t most = 1 << 16;
    return MIN(layer->params.kv_heads, MIN(layer->params.head_size, layer->params.value_size)) > 0 &&
           MAX(layer->params.kv_heads, MAX(layer->params.head_size, layer->params.value_size)) <= most;
}

/* A new axis after the heads is how each is repeated for its group. */
static bool only_rearranges(const Node *node) {
    const Value *axes = node_is(node, OP_Unsqueeze) ? node_constant(node, 1) : NULL;
    return node_is(node, OP_Cast) || node_is(node, OP_Reshape) || node_is(node, OP_Transpose) ||
           node_is(node, OP_Expand) || (axes && axes->count == 1 && (tensor_int(axes, 0) + 5) % 5 == 2);
}

/* The Concat of two tensors that `edge` comes from, or NULL. `factor` may be NULL. */
static const Node *find_join(const Edge *edge, Edge **factor) {
    const Node *node = edge ? edge->producer : NULL;
    for (; node && !node_is(node, OP_Concat); node = node->inputs[0]->producer) {
        if (node_is(node, OP_Mul) && factor && !*factor)
            *factor = node->inputs[1];
        else if (!only_rearranges(node))
            return NULL;
    }
    return node && node->input_count == 2 && (((const ConcatAttrs *)node->attrs)->axis + 4) % 4 == 2 ? node
                                                                                                     : NULL;
}

static bool take_joined(const LayerFinder *finder, CachedLayer *layer) {
    const Node *keys = find_join(layer->inputs[PAGED_K], &layer->inputs[PAGED_FACTOR]),
               *values = find_join(layer->inputs[PAGED_V], NULL);
    if (!keys || !values)
        return false;
    layer->inputs[PAGED_K] = keys->inputs[1];
    layer->inputs[PAGED_V] = values->inputs[1];
    return take_pasts(finder, keys->inputs[0], values->inputs[0], layer);
}

static bool take_either(const LayerFinder *finder, size_t past, CachedLayer *layer) {
    const Node *node = layer->node;
    return node_input(node, past) ? take_pasts(finder, node->inputs[past], node_input(node, past + 1), layer)
                                  : take_joined(finder, layer);
}

static bool match_grouped(const LayerFinder *finder, CachedLayer *layer) {
    const Node *node = layer->node;
    const MsGroupQueryAttentionAttrs *attrs = node->attrs;
    layer->params = (PagedAttention){
        .heads = attrs->num_heads,
        .interleaved = attrs->rotary_interleaved != 0,
        .scale = attrs->scale,
        .softcap = MAX(attrs->softcap, 0),
        .q_epsilon = attrs->has.q_norm_epsilon ? attrs->q_norm_epsilon : attrs->qk_norm_epsilon,
        .k_epsilon = attrs->has.k_norm_epsilon ? attrs->k_norm_epsilon : attrs->qk_norm_epsilon,
        .before = {attrs->local_window_size > 0, (size_t)attrs->local_window_size - 1}};
    for (size_t i = 0; attrs->do_rotary && i <= GROUP_POSITIONS - GROUP_COS; i++)
        layer->inputs[PAGED_COS + i] = node_input(node, GROUP_COS + i);
    layer->inputs[PAGED_SINKS] = node_input(node, GROUP_SINKS);
    layer->inputs[PAGED_Q_NORM] = node_input(node, GROUP_Q_NORM);
    layer->inputs[PAGED_K_NORM] = node_input(node, GROUP_Q_NORM + 1);
    layer->hiders[0].edge = node_input(node, GROUP_BIAS);
    return attrs->local_window_size != 0 && attrs->smooth_softmax != 1 && !node_input(node, GROUP_LENGTHS) &&
           take_pasts(finder, node_input(node, GROUP_PAST), node_input(node, GROUP_PAST + 1), layer);
}

static bool match_multi_head(const LayerFinder *finder, CachedLayer *layer) {
    const Node *node = layer->node;
    const MsMultiHeadAttentionAttrs *attrs = node->attrs;
    layer->params = (PagedAttention){.heads = attrs->num_heads, .scale = attrs->scale};
    layer->hiders[0].edge = node_input(node, MULTI_MASK);
    layer->hiders[1] = (KeyHider){node_input(node, MULTI_PADDING), true};
    return layer->inputs[PAGED_K] && layer->inputs[PAGED_V] && !node_input(node, MULTI_BIAS) &&
           take_either(finder, MULTI_PAST, layer);
}

static bool match_standard(const LayerFinder *finder, CachedLayer *layer) {
    const Node *node = layer->node;
    const AttentionAttrs *attrs = node->attrs;
    const int64_t window = node_version(node) >= 25 ? attrs->left_window_size : -1;
    layer->params = (PagedAttention){.heads = attrs->q_num_heads,
                                     .scale = attrs->has.scale ? attrs->scale : 0,
                                     .softcap = MAX(attrs->softcap, 0),
                                     .before = {window >= 0, (size_t)window}};
    layer->hiders[0] = (KeyHider){node_input(node, STANDARD_MASK), true};
    return !node_input(node, STANDARD_LENGTHS) && take_either(finder, STANDARD_PAST, layer);
}

/* Whether the axes are in order, or have the heads and the rows swapped. */
static bool match_order(const int *axes, bool *rows_first) {
    *rows_first = axes[1] == 2;
    return axes[0] == 0 && axes[3] == 3;
}

static bool match_fused(const LayerFinder *finder, CachedLayer *layer) {
    const Node *node = layer->node;
    const FusedAttention *fused = node->params;
    layer->params.scale = fused->scale;
    layer->hiders[0].edge = node_input(node, FUSED_MASK);
    layer->hiders[1].edge = node_input(node, FUSED_BIAS);
    layer->hiders[2] = (KeyHider){node_input(node, FUSED_KEEP), fused->keeps_when};
    return fused->rank == 4 && (!layer->hiders[2].edge || fused->fill <= HIDING_TERM) &&
           match_order(fused->input_axes[FUSED_Q], &layer->params.q_rows_first) &&
           match_order(fused->output_axes, &layer->params.out_rows_first) && take_joined(finder, layer);
}

static bool is_all_float(const CachedLayer *layer) {
    for (size_t i = 0; i < PAGED_INPUT_COUNT; i++)
        if (layer->inputs[i] && !type_equal(layer->inputs[i]->type,
                                            tensor_type(i == PAGED_POSITIONS ? ONNXD_INT64 : ONNXD_FLOAT)))
            return false;
    return layer->node->outputs[0] && layer->node->outputs[0]->type.dtype == ONNXD_FLOAT;
}

static bool match_layer(const LayerFinder *finder, Node *node, CachedLayer *layer) {
    *layer = (CachedLayer){node, .inputs = {node_input(node, 0), node_input(node, 1), node_input(node, 2)}};
    const bool matches = node_is(node, OP_MsGroupQueryAttention)  ? match_grouped(finder, layer)
                         : node_is(node, OP_MsMultiHeadAttention) ? match_multi_head(finder, layer)
                         : node_is(node, OP_Attention)
                             ? match_standard(finder, layer)
                             : node->impl == &fused_attention_impl && match_fused(finder, layer);
    return matches && is_all_float(layer);
}

Status find_cached_layers(const Graph *graph, const DecoderPorts *ports, Arena *arena, CachedLayer **layers,
                          size_t *count) {
    const LayerFinder finder = {graph, ports};
    *layers = NULL;
    *count = 0;
    FOR_EACH_NODE (node, graph) {
        CachedLayer layer;
        if (!match_layer(&finder, node, &layer))
            continue;
        TRY(ARENA_GROW(arena, *layers, *count));
        (*layers)[(*count)++] = layer;
    }
    if (!*count || 2 * *count != ports->past_count)
        return unsupported("%zu layers of attention were recognized for %zu past inputs", *count,
                           ports->past_count);
    return OK;
}
