/* One walk over a definition that gathers every obstacle, so that a user need not meet them one by one. */
#include "engine/compile/import.h"

#define MOST_REPORTED 200

typedef struct {
    Callees *callees;
    Table functions_seen; /* by the bytes of the FunctionDef's `name` pointer */
    Status findings;
    size_t finding_count;
} OperatorSurvey;

static void report(OperatorSurvey *survey, Status finding, const NodeDef *node) {
    if (!finding)
        return;
    if (survey->finding_count++ >= MOST_REPORTED) {
        onnxd_error_free(finding);
        return;
    }
    if (node)
        finding = onnxd_error_wrap(finding, "node '%.200s' (%.200s)", node_label(node), node->op_type);
    survey->findings = error_join(survey->findings, finding);
}

static Status survey_graph(OperatorSurvey *survey, const GraphDef *graph, const Names *outer,
                           const FunctionDef *within, int depth);

static Status survey_function(OperatorSurvey *survey, const FunctionDef *function, int depth) {
    const String key = {(const char *)&function->name, sizeof function->name};
    if (table_get(&survey->functions_seen, key))
        return OK;
    TRY(table_put(&survey->functions_seen, survey->callees->arena, key, function));
    return survey_graph(survey, &function->body, NULL, function, depth);
}

static Status survey_node(OperatorSurvey *survey, const NodeDef *node, const Names *names,
                          const FunctionDef *within, int depth) {
    Callee callee;
    report(survey, find_callee(survey->callees, within, node, &callee), node);
    for (size_t i = 0; i < node->input_count; i++)
        if (*node->inputs[i] && !names_find(names, node->inputs[i]))
            report(survey, invalid_model("input '%s' is not defined anywhere", node->inputs[i]), node);
    for (size_t i = 0; i < node->attribute_count; i++)
        if (node->attributes[i].type == ATTR_GRAPH && !node->attributes[i].reference)
            TRY(survey_graph(survey, node->attributes[i].value.graph, names, within, depth + 1));
    return callee.function ? survey_function(survey, callee.function, depth + 1) : OK;
}

static Status survey_graph(OperatorSurvey *survey, const GraphDef *graph, const Names *outer,
                           const FunctionDef *within, int depth) {
    if (depth > IMPORT_MAX_DEPTH)
        return invalid_model("functions and subgraphs nest deeper than %d", IMPORT_MAX_DEPTH);
    Arena *arena = survey->callees->arena;
    Names names;
    TRY(names_declare(graph, outer, arena, &names));
    for (size_t i = 0; i < graph->node_count; i++)
        TRY(survey_node(survey, graph->nodes[i], &names, within, depth));
    for (size_t i = 0; i < graph->output_count; i++)
        if (!names_find(&names, graph->outputs[i].name))
            report(survey, invalid_model("output '%s' is not defined anywhere", graph->outputs[i].name),
                   NULL);
    const NodeDef **order;
    report(survey, find_order(survey->callees, graph, &order), NULL);
    return OK;
}

Status survey_model(Callees *callees) {
    OperatorSurvey survey = {callees};
    Status stopped = survey_graph(&survey, callees->model->main, NULL, NULL, 0);
    if (survey.finding_count > MOST_REPORTED)
        survey.findings =
            error_join(survey.findings, invalid_model("and %zu more", survey.finding_count - MOST_REPORTED));
    return error_join(survey.findings, stopped);
}
