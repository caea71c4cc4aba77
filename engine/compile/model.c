/* Compiling a model: survey, import, run the passes, pack, freeze. */
#include "engine/compile/import.h"
#include "engine/compile/metadata.h"
#include "engine/exec/engine.h"
#include "engine/exec/plan.h"
#include "engine/include/onnxd_int8.h"
#include "engine/op/lower.h"
#include "engine/ops/fused/dense_int8.h"
#include "engine/passes/passes.h"
#include "engine/runtime/memory.h"

/* A few nodes can ask for any amount of memory, so what a model may take grows with what its file holds. */
#define MEMORY_FLOOR ((size_t)1 << 30)
#define MEMORY_GROWTH 64
#define FOLDING_SHARE 4

static Status pack_node(Compiler *compiler, Node *node) {
    Edge **inputs;
    const size_t count = node->input_count;
    TRY(ARENA_COPY(compiler->temporary, inputs, node->inputs, count));
    TRY(blame_node(node->impl->pack(node, compiler), node));
    for (size_t i = 0; i < count; i++)
        edge_drop_if_unused(inputs[i]);
    return OK;
}

static Status pack_graph(Compiler *compiler, Graph *graph) {
    graph_sweep(graph);
    FOR_EACH_NODE (node, graph) {
        if (node->impl->pack)
            TRY(pack_node(compiler, node));
        for (size_t i = 0; i < node->subgraph_count; i++)
            TRY(pack_graph(compiler, node->subgraphs[i].graph));
    }
    return OK;
}

/* Adds up the tensors that were read from the file, which the model's budget never saw: each once. */
typedef struct {
    Arena *arena;
    Table seen;
    size_t bytes;
} Tally;

static Status tally_value(Tally *tally, const Value *value) {
    if (!value || !unbudgeted_bytes(value))
        return OK;
    const Value *const *key = value->owner ? (const Value *const *)&value->owner : &value, **kept;
    if (table_get(&tally->seen, (String){(const char *)key, sizeof *key}))
        return OK;
    tally->bytes += unbudgeted_bytes(value);
    TRY(ARENA_COPY(tally->arena, kept, key, 1));
    return table_put(&tally->seen, tally->arena, (String){(const char *)kept, sizeof *kept}, value);
}

static Status tally_graph(Tally *tally, const Graph *graph) {
    for (const Edge *edge = graph->constants; edge; edge = edge->next_constant)
        TRY(tally_value(tally, edge->constant));
    FOR_EACH_NODE (node, graph)
        for (size_t i = 0; i < node->subgraph_count; i++)
            TRY(tally_graph(tally, node->subgraphs[i].graph));
    return OK;
}

static Status measure_model(onnxd_model *model, const Compiler *compiler) {
    Tally tally = {compiler->temporary,
                   .bytes = onnxd_budget_used(compiler->budget) + compiler->weights->overwritten_bytes};
    TRY(tally_graph(&tally, model->graph));
    if (model->overridable)
        TRY(tally_graph(&tally, model->overridable));
    for (size_t i = 0; model->defaults && i < model->signature.input_count; i++)
        TRY(tally_value(&tally, model->defaults[i] ? model->defaults[i]->value : NULL));
    model->memory = tally.bytes;
    return OK;
}

static Status keep_defaults(onnxd_model *model, Compiler *compiler, const GraphDef *definition) {
    Table initializers = {0};
    for (size_t i = 0; i < definition->initializer_count; i++) {
        const Initializer *initializer = &definition->initializers[i];
        TRY(table_put(&initializers, compiler->temporary, string_of(initializer->name), initializer->tensor));
    }
    TRY(ARENA_NEW(&model->arena, model->defaults, model->signature.input_count));
    for (size_t i = 0; i < model->signature.input_count; i++) {
        const onnxd_port *port = &model->signature.inputs[i];
        Value *value = table_get(&initializers, string_of(port->name));
        if (!value)
            continue;
        TRY(store_default(compiler->weights, value, &model->defaults[i]));
        if (!type_equal(port->type, (Type){value->dtype, .optional = port->type.optional}))
            return invalid_model("input '%s' is declared as %s, but its default is %s", port->name,
                                 TYPE_TEXT(port->type), TYPE_TEXT(tensor_type(value->dtype)));
    }
    return OK;
}

/* The graph has the last word on types; a file's notes on its outputs may be missing or stale. */
static Status type_outputs(onnxd_model *model) {
    onnxd_port *outputs;
    TRY(ARENA_COPY(&model->arena, outputs, model->signature.outputs, model->signature.output_count));
    for (size_t i = 0; i < model->signature.output_count; i++) {
        const Type declared = outputs[i].type;
        outputs[i].type = model->graph->sink->inputs[i]->type;
        outputs[i].type.optional |= declared.optional;
        outputs[i].type.optional |= model->overridable && model->overridable->sink->inputs[i]->type.optional;
    }
    model->signature.outputs = outputs;
    return OK;
}

static Status keep_metadata(onnxd_model *model, const Notes *notes) {
    for (size_t i = 0; i < notes->property_count; i++) {
        const char *key, *value;
        TRY(arena_text(&model->arena, string_of(notes->properties[i].key ?: ""), &key));
        TRY(arena_text(&model->arena, string_of(notes->properties[i].value ?: ""), &value));
        TRY(table_put(&model->metadata, &model->arena, string_of(key), value));
    }
    return OK;
}

const char *model_metadata(const onnxd_model *model, const char *key) {
    return table_get(&model->metadata, string_of(key));
}

static Status import_definition(onnxd_model *model, Compiler *compiler, const onnxd_graph *definition) {
    Callees callees;
    TRY(callees_init(&callees, definition, compiler->temporary));
    TRY(survey_model(&callees));
    TRY(keep_metadata(model, &definition->notes));
    TRY(definition_signature(definition, &model->arena, &model->signature));
    TRY(import_model(compiler, &callees, &model->signature, false, &model->graph));
    if (model->graph->input_count < model->signature.input_count) {
        TRY(keep_defaults(model, compiler, definition->main));
        TRY(import_model(compiler, &callees, &model->signature, true, &model->overridable));
    }
    return type_outputs(model);
}

/* `int8_products` is NULL to keep the file's precision. */
static Status finish_graph(Compiler *compiler, Graph *graph, const char **batching_obstacle,
                           size_t *int8_products) {
    TRY(run_passes(compiler, graph, batching_obstacle));
    if (int8_products)
        *int8_products = dense_choose_int8(graph);
    TRY(pack_graph(compiler, graph));
    return graph_freeze(graph);
}

static Status finish_model(onnxd_model *model, Compiler *compiler, size_t allowance, size_t *int8_products) {
    compiler->passes_deadline = onnxd_now() + model->engine->passes_ns;
    compiler->folding_bytes = allowance / FOLDING_SHARE;
    TRY(finish_graph(compiler, model->graph, &model->batching_obstacle, int8_products));
    if (model->overridable)
        TRY(finish_graph(compiler, model->overridable, NULL, int8_products ? &(size_t){0} : NULL));
    /* From here on the store holds the only references to the weights, so each is freed once it is packed. */
    arena_free(compiler->temporary);
    TRY(store_pack(compiler->weights));
    store_abandon(compiler->weights);
    TRY(measure_model(model, compiler));
    return onnxd_lane_new(model->engine, &model->lane);
}

static Status memory_allowance(onnxd_graph *graph, size_t *allowance) {
    onnxd_graph_info info;
    TRY(onnxd_graph_describe(graph, &info));
    *allowance = MEMORY_FLOOR + MEMORY_GROWTH * (info.weight_bytes + graph->arena.bytes);
    return OK;
}

static Status model_new(onnxd_engine *engine, size_t allowance, onnxd_model **model) {
    TRY(MEMORY_NEW(NULL, *model, 1));
    (*model)->references = 1;
    (*model)->engine = engine;
    return onnxd_budget_new(MIN(allowance, engine->system_memory), NULL, &(*model)->arena.budget);
}

static Status compile_model(onnxd_engine *engine, onnxd_graph *graph, onnxd_model **result,
                            size_t *int8_products) {
    onnxd_model *model = NULL;
    Arena temporary = {0};
    WeightStore weights = {0};
    Compiler compiler = {.temporary = &temporary,
                         .weights = &weights,
                         .route = engine->route,
                         .optimize = engine->optimize,
                         .engine = engine};
    size_t allowance = 0;
    Status status = memory_allowance(graph, &allowance);
    if (!status && !(status = model_new(engine, allowance, &model))) {
        compiler.arena = weights.arena = &model->arena;
        compiler.budget = temporary.budget = weights.pending.budget = model->arena.budget;
        status = import_definition(model, &compiler, graph);
    }
    onnxd_graph_free(graph);
    arena_free(&temporary);
    if (!status)
        status = finish_model(model, &compiler, allowance, int8_products);
    arena_free(&temporary);
    store_abandon(&weights);
    if (status)
        onnxd_model_release(model);
    *result = status ? NULL : model;
    return status;
}

onnxd_error *onnxd_model_compile(onnxd_engine *engine, onnxd_graph *graph, onnxd_model **result) {
    return compile_model(engine, graph, result, NULL);
}

onnxd_error *onnxd_model_compile_int8(onnxd_engine *engine, onnxd_graph *graph, onnxd_model **result,
                                      size_t *products) {
    *products = 0;
    return compile_model(engine, graph, result, products);
}

onnxd_error *onnxd_model_load(onnxd_engine *engine, const char *path, onnxd_model **model) {
    *model = NULL;
    onnxd_graph *graph;
    TRY(onnxd_graph_read(path, &graph));
    return onnxd_model_compile(engine, graph, model);
}

onnxd_model *onnxd_model_retain(onnxd_model *model) {
    if (model)
        atomic_fetch_add_explicit(&model->references, 1, memory_order_relaxed);
    return model;
}

void onnxd_model_release(onnxd_model *model) {
    if (!model || atomic_fetch_sub(&model->references, 1) != 1)
        return;
    arena_free(&model->arena);
    onnxd_budget_release(model->arena.budget);
    onnxd_lane_release(model->lane);
    onnxd_free(model);
}

const onnxd_signature *onnxd_model_signature(const onnxd_model *model) {
    return &model->signature;
}

onnxd_lane *onnxd_model_lane(const onnxd_model *model) {
    return model->lane;
}

size_t onnxd_model_memory(const onnxd_model *model) {
    return model->memory;
}

const char *onnxd_model_batching_obstacle(const onnxd_model *model) {
    return model->batching_obstacle;
}
