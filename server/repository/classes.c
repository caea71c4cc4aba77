#include "server/repository/classes.h"
#include "engine/ir/definition.h"

enum { MOST_STEPS_BACK = 4, MOST_OUTPUTS = 8 };

static bool is_one_of(const NodeDef *node, const char *const *types) {
    while (*types && strcmp(node->op_type, *types) != 0)
        types++;
    return *types;
}

/* Whether `name` is the node's output, but for the steps that converters add, which move no value to another
 * place. */
static bool comes_from(const GraphDef *graph, const char *name, const char *output, int steps) {
    static const char *const keep_places[] = {"Identity", "Cast", "Normalizer", "Mul", NULL};
    if (strcmp(name, output) == 0)
        return true;
    for (size_t i = 0; i < graph->node_count && steps; i++) {
        const NodeDef *node = graph->nodes[i];
        if (node->input_count && node->output_count && strcmp(node->outputs[0], name) == 0)
            return is_one_of(node, keep_places) && comes_from(graph, node->inputs[0], output, steps - 1);
    }
    return false;
}

static size_t find_output(const GraphDef *graph, const char *output) {
    size_t index = 0;
    while (index < graph->output_count &&
           !comes_from(graph, graph->outputs[index].name, output, MOST_STEPS_BACK))
        index++;
    return index;
}

static void release_labels(void *labels) {
    onnxd_value_release(labels);
}

static Status copy_labels(const Attribute *attribute, Arena *arena, onnxd_value **labels) {
    const AttrValue *list = &attribute->value;
    bool are_texts = attribute->type == ATTR_STRINGS;
    size_t count = are_texts ? list->strings.count : attribute->type == ATTR_INTS ? list->ints.count : 0;
    if (!count || strncmp(attribute->name, "classlabels_", strlen("classlabels_")) != 0)
        return OK;
    TRY(onnxd_tensor_new(NULL, are_texts ? ONNXD_STRING : ONNXD_INT64, 1, (int64_t[]){(int64_t)count},
                         labels));
    TRY(arena_defer(arena, release_labels, *labels));
    if (are_texts)
        memcpy(onnxd_tensor_data(*labels), list->strings.items, count * sizeof(String));
    else
        memcpy(onnxd_tensor_data(*labels), list->ints.items, count * sizeof(int64_t));
    return onnxd_tensor_seal(NULL, *labels);
}

/* The labels are the user's only if the model answers with them. An SVM's scores may be for pairs of classes.
 */
Status classes_find(const onnxd_graph *graph, Arena *arena, OutputClasses *classes) {
    static const char *const classifiers[] = {"TreeEnsembleClassifier", "LinearClassifier", NULL};
    const GraphDef *main = graph->main;
    const NodeDef *node = NULL;
    for (size_t i = 0; i < main->node_count; i++)
        node = is_one_of(main->nodes[i], classifiers) ? main->nodes[i] : node;
    if (!node || node->output_count != 2 || main->output_count > MOST_OUTPUTS ||
        find_output(main, node->outputs[0]) == main->output_count)
        return OK;
    classes->output = find_output(main, node->outputs[1]);
    for (size_t i = 0; i < node->attribute_count && !classes->labels; i++)
        TRY(copy_labels(&node->attributes[i], arena, &classes->labels));
    return OK;
}
