#include "engine/compile/packed_rows.h"

#include "engine/exec/engine.h"
#include "engine/exec/packed_texts.h"
#include "engine/exec/plan.h"
#include "engine/ops/fused/weighted.h"
#include "engine/runtime/memory.h"

/* Two lengths tell an axis of tokens from one of a fixed size. Every run checks its shapes again. */
static const int64_t TRIAL_LENGTHS[] = {5, 7};

typedef struct {
    onnxd_model *model, *variant;
    PackedTexts *params;
    Node *node;
    onnxd_run *trials[COUNT_OF(TRIAL_LENGTHS)];
} VariantMaker;

/* ---- Obstacles ---- */

/* These would run text by text and gain nothing, while all texts' values were held at once. */
static Status check_nodes(const Graph *graph) {
    FOR_EACH_NODE (node, graph) {
        if (node_is(node, OP_DynamicQuantizeLinear))
            return unsupported("node '%s' (%s) takes one scale from all tokens", node->name, node->op_type);
        if (node_is(node, OP_Conv) || node->impl == &conv_channels_last_impl)
            return unsupported("node '%s' (%s) mixes tokens", node->name, node->op_type);
    }
    return OK;
}

static bool holds_numbers(Type type) {
    return type_is_tensor(type) && type.dtype != ONNXD_STRING;
}

static Status check_input(const onnxd_port *port) {
    const bool fits = port->rank < 0 || (port->rank == 2 && port->dims[0] <= 1 && port->dims[1] < 0);
    if (!holds_numbers(port->type) || !fits)
        return unsupported("input '%s' is not [batch, tokens] with any number of tokens", port->name);
    return OK;
}

/* ---- Trial runs, on tokens of 0 ---- */

static Status run_trial(const VariantMaker *maker, int64_t length, Value **inputs, onnxd_run **run) {
    const onnxd_signature *signature = &maker->model->signature;
    for (size_t i = 0, position = 0; i < signature->input_count; i++)
        if (!signature->inputs[i].has_default)
            TRY(uniform_tensor(NULL, signature->inputs[i].type.dtype, SHAPE(1, length),
                               position++ == maker->params->mask, &inputs[i]));
    TRY(onnxd_run_new(maker->model, &(onnxd_run_options){inputs, maker->params->wanted}, run));
    Status status = onnxd_run_here(*run);
    if (!status || onnxd_error_code(status) != ONNXD_INVALID_INPUT)
        return status;
    Status refusal =
        unsupported("it fails on a text of %d tokens: %s", (int)length, onnxd_error_message(status));
    onnxd_error_free(status);
    return refusal;
}

static Status try_length(const VariantMaker *maker, int64_t length, onnxd_run **run) {
    const size_t count = maker->model->signature.input_count;
    Value **inputs;
    TRY(MEMORY_NEW(NULL, inputs, count));
    Status status = run_trial(maker, length, inputs, run);
    for (size_t i = 0; i < count; i++)
        value_release(inputs[i]);
    onnxd_free((void *)inputs);
    return status;
}

/* ---- The variant's ports and graph ---- */

/* The first of `shape` is free, and named `rows`. */
static Status make_port(Arena *arena, const char *name, Type type, Shape shape, const char *rows,
                        onnxd_port *port) {
    int64_t *dims;
    const char **names;
    shape.dims[0] = -1;
    TRY(ARENA_COPY(arena, dims, shape.dims, shape.rank));
    TRY(ARENA_NEW(arena, names, shape.rank));
    names[0] = rows;
    *port = (onnxd_port){name, type, shape.rank, dims, names};
    return OK;
}

static Status add_input(VariantMaker *maker, onnxd_port *ports, const char *name, Type type,
                        const char *rows) {
    onnxd_model *variant = maker->variant;
    const size_t position = variant->signature.input_count++;
    Edge *edge;
    TRY(make_port(&variant->arena, name, type, *SHAPE(1), rows, &ports[position]));
    TRY(graph_add_input(variant->graph, name, type, &edge));
    return node_set_input(maker->node, position, edge);
}

static Status add_inputs(VariantMaker *maker, const char *mask) {
    const onnxd_signature *signature = &maker->model->signature;
    onnxd_port *ports;
    TRY(ARENA_NEW(&maker->variant->arena, ports, signature->input_count + 1));
    maker->variant->signature.inputs = ports;
    maker->params->mask = SIZE_MAX;
    for (const onnxd_port *port = signature->inputs; port < signature->inputs + signature->input_count;
         port++) {
        if (port->has_default)
            continue;
        TRY(check_input(port));
        if (mask && strcmp(port->name, mask) == 0)
            maker->params->mask = maker->variant->signature.input_count;
        else
            TRY(add_input(maker, ports, port->name, port->type, PACKED_ROWS_TOKENS));
    }
    if (!maker->variant->signature.input_count)
        return unsupported("the model has no input for tokens");
    return add_input(maker, ports, PACKED_ROWS_OFFSETS, tensor_type(ONNXD_INT64), NULL);
}

static Status describe_output(const VariantMaker *maker, size_t source, onnxd_port *port,
                              PackedOutput *output) {
    const onnxd_port *original = &maker->model->signature.outputs[source];
    if (!holds_numbers(original->type))
        return unsupported("output '%s' is not a tensor of numbers", original->name);
    Shape shape = onnxd_run_output(maker->trials[0], source)->shape;
    const Shape *longer = &onnxd_run_output(maker->trials[1], source)->shape;
    const bool is_per_token = shape.rank >= 2 && longer->rank >= 2 && shape.dims[1] == TRIAL_LENGTHS[0] &&
                              longer->dims[1] == TRIAL_LENGTHS[1];
    if (is_per_token)
        shape.dims[1] = TRIAL_LENGTHS[1];
    if (!shape_equal(&shape, longer) || shape.rank == 0 || shape.dims[0] != 1)
        return unsupported("output '%s' has neither one entry for each text nor one for each token",
                           original->name);
    TRY(shape_from(longer->dims + is_per_token, longer->rank - is_per_token, &shape));
    *output = (PackedOutput){port, source, is_per_token};
    return make_port(&maker->variant->arena, original->name, original->type, shape,
                     is_per_token ? PACKED_ROWS_TOKENS : PACKED_ROWS_TEXTS, port);
}

static Status add_outputs(VariantMaker *maker) {
    onnxd_model *variant = maker->variant;
    const size_t most = maker->model->signature.output_count;
    onnxd_port *ports;
    PackedOutput *outputs;
    TRY(ARENA_NEW(&variant->arena, ports, most));
    TRY(ARENA_NEW(&variant->arena, outputs, most));
    size_t count = 0;
    for (size_t source = 0; source < most; source++) {
        if (maker->params->wanted && !maker->params->wanted[source])
            continue;
        TRY(describe_output(maker, source, &ports[count], &outputs[count]));
        TRY(node_add_output(maker->node, count, ports[count].type));
        TRY(node_set_input(variant->graph->sink, count, maker->node->outputs[count]));
        count++;
    }
    variant->signature.outputs = ports;
    variant->signature.output_count = maker->node->output_count = count;
    maker->params->outputs = outputs;
    return OK;
}

static void release_model(void *model) {
    onnxd_model_release(model);
}

static Status start_variant(VariantMaker *maker, const bool *wanted) {
    onnxd_model *model = maker->model;
    TRY(MEMORY_NEW(NULL, maker->variant, 1));
    onnxd_model *variant = maker->variant;
    variant->references = 1;
    variant->engine = model->engine;
    variant->lane = pool_retain_lane(model->lane);
    variant->batching_obstacle = "its texts lie end to end";
    TRY(arena_defer(&variant->arena, release_model, onnxd_model_retain(model)));
    TRY(graph_new(&variant->arena, &variant->graph));
    TRY(ARENA_NEW(&variant->arena, maker->params, 1));
    bool *kept = NULL;
    if (wanted)
        TRY(ARENA_COPY(&variant->arena, kept, wanted, model->signature.output_count));
    maker->params->wanted = kept;
    const Node origin = {.name = "texts", .op_type = packed_texts_impl.name};
    TRY(node_new(variant->graph->sink, &origin, model->signature.output_count, &maker->node));
    maker->node->impl = &packed_texts_impl;
    maker->node->params = maker->params;
    return OK;
}

static Status make_variant(VariantMaker *maker, PackedRowsOptions options) {
    TRY(start_variant(maker, options.wanted));
    TRY(add_inputs(maker, options.mask));
    TRY(check_nodes(maker->model->graph));
    for (size_t i = 0; i < COUNT_OF(TRIAL_LENGTHS); i++)
        TRY(try_length(maker, TRIAL_LENGTHS[i], &maker->trials[i]));
    TRY(add_outputs(maker));
    TRY(graph_freeze(maker->variant->graph));
    /* Only now, since the model's graph is frozen already. */
    maker->node->subgraphs[maker->node->subgraph_count++].graph = maker->model->graph;
    maker->variant->memory = maker->variant->arena.bytes;
    return OK;
}

onnxd_error *packed_rows_new(onnxd_model *model, PackedRowsOptions options, onnxd_model **variant) {
    VariantMaker maker = {model};
    Status status = make_variant(&maker, options);
    for (size_t i = 0; i < COUNT_OF(maker.trials); i++)
        onnxd_run_free(maker.trials[i]);
    if (status)
        onnxd_model_release(maker.variant);
    *variant = status ? NULL : maker.variant;
    return status;
}
