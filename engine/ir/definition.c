#include "engine/ir/definition.h"

#include "engine/runtime/memory.h"
#include "engine/runtime/table.h"

#include <stdlib.h>

Status definition_new(onnxd_graph **graph) {
    return MEMORY_NEW(NULL, *graph, 1);
}

void onnxd_graph_free(onnxd_graph *graph) {
    if (graph)
        arena_free(&graph->arena);
    onnxd_free(graph);
}

/* ---- The signature ---- */

static Status copy_port(const onnxd_port *port, Arena *arena, onnxd_port *copy) {
    size_t rank = (size_t)MAX(port->rank, 0);
    int64_t *dims;
    const char **names;
    *copy = *port;
    TRY(arena_text(arena, string_of(port->name), &copy->name));
    TRY(ARENA_NEW(arena, dims, rank));
    TRY(ARENA_NEW(arena, names, rank));
    for (size_t axis = 0; axis < rank; axis++) {
        dims[axis] = port->dims[axis];
        if (port->dim_names[axis])
            TRY(arena_text(arena, string_of(port->dim_names[axis]), &names[axis]));
    }
    copy->dims = dims;
    copy->dim_names = names;
    return OK;
}

static Status copy_inputs(const onnxd_graph *graph, Arena *arena, Arena *scratch,
                          onnxd_signature *signature) {
    const GraphDef *top = graph->main;
    Table defaults = {0};
    for (size_t i = 0; i < top->initializer_count; i++)
        TRY(table_put(&defaults, scratch, string_of(top->initializers[i].name), top->initializers[i].tensor));
    onnxd_port *inputs;
    TRY(ARENA_NEW(arena, inputs, top->input_count));
    signature->inputs = inputs;
    for (size_t i = 0; i < top->input_count; i++) {
        const Value *initial = table_get(&defaults, string_of(top->inputs[i].name));
        if (initial && graph->ir_version < FIRST_IR_WITH_DEFAULTS)
            continue;
        onnxd_port *input = &inputs[signature->input_count++];
        TRY(copy_port(&top->inputs[i], arena, input));
        input->has_default = initial != NULL;
        if (initial && input->type.dtype == ONNXD_UNDEFINED)
            input->type.dtype = initial->dtype;
    }
    return OK;
}

Status definition_signature(const onnxd_graph *graph, Arena *arena, onnxd_signature *signature) {
    onnxd_port *outputs;
    TRY(ARENA_NEW(arena, outputs, graph->main->output_count));
    *signature = (onnxd_signature){.outputs = outputs, .output_count = graph->main->output_count};
    for (size_t i = 0; i < signature->output_count; i++)
        TRY(copy_port(&graph->main->outputs[i], arena, &outputs[i]));
    Arena scratch = {0};
    Status status = copy_inputs(graph, arena, &scratch, signature);
    arena_free(&scratch);
    return status;
}

/* ---- The description ---- */

typedef struct {
    onnxd_usage *items;
    size_t count;
} Usages;

static Status add_usage(Usages *usages, Arena *arena, const char *domain, const char *name, int64_t number) {
    TRY(ARENA_GROW(arena, usages->items, usages->count));
    usages->items[usages->count++] = (onnxd_usage){*domain ? domain : "ai.onnx", name, number};
    return OK;
}

static Status survey_graph(const GraphDef *graph, Arena *arena, Usages *operators, size_t *weight_bytes) {
    for (size_t i = 0; i < graph->initializer_count; i++)
        *weight_bytes += tensor_bytes(graph->initializers[i].tensor);
    for (size_t i = 0; i < graph->node_count; i++) {
        const NodeDef *node = graph->nodes[i];
        TRY(add_usage(operators, arena, node->domain, node->op_type, 1));
        for (size_t j = 0; j < node->attribute_count; j++) {
            const Attribute *attribute = &node->attributes[j];
            if (attribute->reference)
                continue;
            if (attribute->type == ATTR_GRAPH)
                TRY(survey_graph(attribute->value.graph, arena, operators, weight_bytes));
            if (attribute->type == ATTR_TENSOR || attribute->type == ATTR_SPARSE_TENSOR)
                *weight_bytes += tensor_bytes(attribute->value.tensor);
        }
    }
    return OK;
}

static int compare_operators(const void *left, const void *right) {
    const onnxd_usage *a = left, *b = right;
    int order = strcmp(a->domain, b->domain);
    return order ? order : strcmp(a->name, b->name);
}

/* Sorts the operators and adds up the repeats. */
static void merge_operators(Usages *operators) {
    if (operators->count == 0)
        return;
    onnxd_usage *items = operators->items;
    qsort(items, operators->count, sizeof *items, compare_operators);
    size_t last = 0;
    for (size_t i = 1; i < operators->count; i++) {
        if (compare_operators(&items[last], &items[i]) == 0)
            items[last].number++;
        else
            items[++last] = items[i];
    }
    operators->count = last + 1;
}

onnxd_error *onnxd_graph_describe(onnxd_graph *graph, onnxd_graph_info *info) {
    *info = (onnxd_graph_info){graph->ir_version, graph->producer, graph->producer_version};
    TRY(definition_signature(graph, &graph->arena, &info->signature));
    Usages opsets = {0}, operators = {0};
    for (size_t i = 0; i < graph->opset_count; i++)
        TRY(add_usage(&opsets, &graph->arena, graph->opsets[i].domain, NULL, graph->opsets[i].version));
    TRY(survey_graph(graph->main, &graph->arena, &operators, &info->weight_bytes));
    for (size_t i = 0; i < graph->function_count; i++)
        TRY(survey_graph(&graph->functions[i]->body, &graph->arena, &operators, &info->weight_bytes));
    merge_operators(&operators);
    info->opsets = opsets.items;
    info->opset_count = opsets.count;
    info->operators = operators.items;
    info->operator_count = operators.count;
    return OK;
}
