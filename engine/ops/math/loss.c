/* NegativeLogLikelihoodLoss, and SoftmaxCrossEntropyLoss through it. */
#include "engine/op/emit.h"
#include "engine/ops/data/arguments.h"
#include "engine/ops/real.h"
#include "engine/runtime/span.h"

#include <inttypes.h>

#define TARGETS_BETWEEN_CHECKPOINTS 16384

enum { REDUCTION_NONE, REDUCTION_SUM, REDUCTION_MEAN };

static Status loss_prepare(Node *node, Compiler *compiler) {
    const NegativeLogLikelihoodLossAttrs *attrs = node->attrs;
    int *reduction;
    TRY(OP_PARAMS(node, compiler, reduction));
    return OP_CHOICE("reduction", attrs->reduction, reduction, "none", "sum", "mean");
}

static Status loss_shape(OpCall *call) {
    const Shape *scores = &call->in[0]->shape;
    if (scores->rank < 2)
        return invalid_input("the scores must have shape [N, C, ...], not %s", SHAPE_TEXT(scores));
    Shape targets = {1, {scores->dims[0]}};
    for (int axis = 2; axis < scores->rank; axis++)
        targets.dims[targets.rank++] = scores->dims[axis];
    TRY(expect_shape(call->in[1], "target", &targets));
    TRY(expect_shape(call->in[2], "weight", SHAPE(scores->dims[1])));
    return op_set_shape(call, 0, *(const int *)call->params == REDUCTION_NONE ? &targets : SCALAR_SHAPE);
}

static Status loss_run(OpCall *call) {
    const NegativeLogLikelihoodLossAttrs *attrs = call->attrs;
    const int reduction = *(const int *)call->params;
    const Value *scores = call->in[0], *targets = call->in[1], *weights = call->in[2];
    const AxisSpan lines = axis_span(&scores->shape, 1);
    double total = 0, total_weight = 0;
    for (size_t i = 0; i < targets->count; i++) {
        const int64_t target = tensor_int(targets, i);
        double loss = 0;
        if (!attrs->has.ignore_index || target != attrs->ignore_index) {
            if (target < 0 || target >= lines.length)
                return invalid_input("target %" PRId64 " is outside [0, %zu)", target, lines.length);
            const double weight = weights ? tensor_double(weights, target) : 1;
            loss = -weight * tensor_double(scores, span_line_start(lines, i) + target * lines.inner);
            total += loss;
            total_weight += weight;
        }
        if (reduction == REDUCTION_NONE)
            store_double(call->out[0], i, loss);
        if ((i + 1) % TARGETS_BETWEEN_CHECKPOINTS == 0)
            TRY(op_checkpoint(call));
    }
    if (reduction != REDUCTION_NONE)
        store_double(call->out[0], 0, reduction == REDUCTION_MEAN ? total / total_weight : total);
    return OK;
}

static Status cross_entropy_expand(Node *node, Compiler *compiler) {
    const SoftmaxCrossEntropyLossAttrs *attrs = node->attrs;
    Edge *scores = node->inputs[0], *weights = node_input(node, 2);
    Edge *log_probabilities = emit(compiler, OP_LogSoftmax, EDGES(scores), ATTRS(INT_ATTR("axis", 1)));
    Edge *loss =
        emit(compiler, OP_NegativeLogLikelihoodLoss, EDGES(log_probabilities, node->inputs[1], weights),
             ATTRS(STRING_ATTR("reduction", attrs->reduction),
                   ATTR_IF(attrs->has.ignore_index, INT_ATTR("ignore_index", attrs->ignore_index))));
    emit_output(compiler, 0, loss);
    emit_output(compiler, 1, log_probabilities);
    return OK;
}

static const OpImpl rows[] = {
    {OP_NegativeLogLikelihoodLoss, .prepare = loss_prepare, .shape = loss_shape, .run = loss_run},
    {OP_SoftmaxCrossEntropyLoss, .expand = cross_entropy_expand},
};
OP_FAMILY(loss, rows);
