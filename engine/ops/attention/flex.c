/* FlexAttention. Its subgraphs see all the scores at once, so with either of them it is solved in stages. */
#include "engine/ops/attention/problem.h"

static DType score_dtype(const Node *node) {
    const FlexAttentionAttrs *attrs = node->attrs;
    if (attrs->has.softmax_precision)
        return (DType)attrs->softmax_precision;
    return node->inputs[0]->type.dtype == ONNXD_DOUBLE ? ONNXD_DOUBLE : ONNXD_FLOAT;
}

static Status import_modifier(Node *node, Compiler *compiler, const char *name, const GraphDef *definition) {
    const Type type = tensor_type(score_dtype(node));
    Graph *graph;
    TRY(onnxd_error_wrap(op_import_subgraph(node, compiler, definition, &type, 1, &graph), "%s", name));
    if (graph->sink->input_count != 1 || !type_equal(graph->sink->inputs[0]->type, type))
        return invalid_model("%s must have one output, of type %s", name, TYPE_TEXT(type));
    return OK;
}

static Status flex_types(Node *node, Compiler *compiler) {
    const FlexAttentionAttrs *attrs = node->attrs;
    if (attrs->has.softmax_precision)
        TRY(check_softmax_precision(attrs->softmax_precision));
    if (attrs->has.score_mod)
        TRY(import_modifier(node, compiler, "score_mod", attrs->score_mod));
    return attrs->has.prob_mod ? import_modifier(node, compiler, "prob_mod", attrs->prob_mod) : OK;
}

static Status describe(const OpCall *call, Problem *problem) {
    const FlexAttentionAttrs *attrs = call->attrs;
    HeadView heads[3];
    for (size_t i = 0; i < 3; i++) {
        const char *name = call->node->schema->inputs[i].name;
        if (call->in[i]->shape.rank != 4)
            return invalid_input("%s is %s, but must have rank 4", name, SHAPE_TEXT(&call->in[i]->shape));
        TRY(heads_of(call->in[i], name, 0, &heads[i]));
    }
    TRY(problem_start(heads[0], heads[1], heads[2], 0, problem));
    if (attrs->has.scale)
        problem->scale = attrs->scale;
    problem->softmax_dtype = score_dtype(call->node);
    return OK;
}

static Status flex_shape(OpCall *call) {
    Problem problem;
    TRY(describe(call, &problem));
    return problem_set_output_shape(call, &problem, problem.k.rows, true);
}

/* Replaces the elements of `scores` by what the subgraph makes of them. */
static Status modify(OpCall *call, size_t subgraph, Value *scores) {
    Value *input, *output;
    const DType dtype = call->node->subgraphs[subgraph].graph->inputs[0]->type.dtype;
    TRY(tensor_new(call->budget, dtype, &scores->shape, &input));
    onnxd_convert(scores->dtype, scores->data, input->dtype, input->data, scores->count);
    TRY(op_call_subgraph(call, subgraph, &input, &output));
    Status status = expect_shape(output, "the modifier's output", &scores->shape);
    if (!status)
        onnxd_convert(output->dtype, output->data, scores->dtype, scores->data, scores->count);
    value_release(output);
    return status;
}

static Status flex_run(OpCall *call) {
    const FlexAttentionAttrs *attrs = call->attrs;
    Problem problem;
    TRY(describe(call, &problem));
    problem_set_output(call, &problem, true);
    if (problem.k.rows == 0 || (call->node->subgraph_count == 0 && call->in[0]->dtype == ONNXD_FLOAT))
        return problem_solve(call, problem);
    Value *scores;
    TRY(staged_scores(call, &problem, &scores));
    if (attrs->has.score_mod)
        TRY(modify(call, 0, scores));
    TRY(staged_softmax(call, &problem, problem.softmax_dtype, scores));
    if (attrs->has.prob_mod)
        TRY(modify(call, call->node->subgraph_count - 1, scores));
    return staged_output(call, &problem, scores);
}

static const OpImpl rows[] = {
    {OP_FlexAttention, .flags = OP_VARIABLE_TIME, .types = flex_types, .shape = flex_shape, .run = flex_run},
};
OP_FAMILY(flex_attention, rows);
