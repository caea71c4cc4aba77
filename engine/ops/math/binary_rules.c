#include "engine/ops/math/binary_rules.h"

/* ---- Shape arithmetic ---- */

static Size add_element(const Inference *in, int index) {
    return size_add(in->symbols, operand_element(in, 0, index), operand_element(in, 1, index));
}

static Size sub_element(const Inference *in, int index) {
    return size_add(in->symbols, operand_element(in, 0, index),
                    size_multiply(operand_element(in, 1, index), size_of(-1)));
}

static Size mul_element(const Inference *in, int index) {
    return size_multiply(operand_element(in, 0, index), operand_element(in, 1, index));
}

static Size div_element(const Inference *in, int index) {
    return size_quotient(in->symbols, operand_element(in, 0, index), 0, operand_element(in, 1, index));
}

static Size min_element(const Inference *in, int index) {
    return in->node->input_count == 2
               ? size_minimum(in->symbols, operand_element(in, 0, index), operand_element(in, 1, index))
               : SIZE_UNKNOWN;
}

static Size equal_element(const Inference *in, int index) {
    const Size a = operand_element(in, 0, index), b = operand_element(in, 1, index);
    if (size_equal(a, b))
        return size_of(1);
    const bool differ = (size_is_constant(a) && size_is_constant(b)) ||
                        (size_is_natural(a) && size_is_constant(b) && b.factor < 0) ||
                        (size_is_natural(b) && size_is_constant(a) && a.factor < 0);
    return differ ? size_of(0) : SIZE_UNKNOWN;
}

static Size where_element(const Inference *in, int index) {
    const Size condition = operand_element(in, 0, index);
    return size_is_constant(condition) ? operand_element(in, condition.factor ? 1 : 2, index) : SIZE_UNKNOWN;
}

/* ---- Rows. Exporters index a flattened mask with row * length + position ---- */

/* Whether one operand is a multiple of the row's number, and the `other` is shared. */
static bool has_row_numbers(const Following *following, Flow *numbers, size_t *other) {
    *other = !is_shared(following, 0);
    *numbers = following->in[1 - *other];
    return numbers->kind == FLOW_ROW_NUMBERS && size_is(numbers->bound, 1) && is_shared(following, *other);
}

static const char *follow_mul(const Following *following) {
    const char *reason = follow_broadcast(following);
    Flow numbers;
    size_t other;
    if (reason || !has_row_numbers(following, &numbers, &other))
        return reason;
    const Edge *factor = following->node->inputs[other];
    if (size_is(edge_count(factor), 1))
        *following->out = (Flow){FLOW_ROW_NUMBERS, following->out->axis,
                                 size_multiply(numbers.stride, edge_element(factor, 0)), numbers.bound};
    return NULL;
}

static const char *follow_add(const Following *following) {
    const char *reason = follow_broadcast(following);
    Flow numbers;
    size_t other;
    if (!reason && has_row_numbers(following, &numbers, &other))
        *following->out =
            (Flow){FLOW_ROW_NUMBERS, following->out->axis, numbers.stride, following->in[other].bound};
    return reason;
}

static const char *follow_prelu(const Following *following) {
    return batch_axis(following->node->inputs[0]) < 0
               ? "has a slope for each row, but an input that a slope may not enlarge"
               : follow_broadcast(following);
}

const OpRules add_rules = {infer_broadcast, .rows = follow_add, .elements = add_element,
                           .channels_last = move_elementwise,
                           .versions = VERSION_CHANGES({7, drop_broadcast})};
const OpRules sub_rules = {infer_broadcast, .rows = follow_broadcast, .elements = sub_element,
                           .channels_last = move_elementwise,
                           .versions = VERSION_CHANGES({7, drop_broadcast})};
const OpRules mul_rules = {infer_broadcast, .rows = follow_mul, .elements = mul_element,
                           .channels_last = move_elementwise,
                           .versions = VERSION_CHANGES({7, drop_broadcast})};
const OpRules div_rules = {infer_broadcast, .rows = follow_broadcast, .elements = div_element,
                           .channels_last = move_elementwise,
                           .versions = VERSION_CHANGES({7, drop_broadcast})};
const OpRules pow_rules = {infer_broadcast, .rows = follow_broadcast, .channels_last = move_elementwise,
                           .versions = VERSION_CHANGES({7, drop_broadcast})};
const OpRules min_rules = {infer_broadcast, .rows = follow_broadcast, .elements = min_element,
                           .channels_last = move_elementwise};
const OpRules max_rules = {infer_broadcast, .rows = follow_broadcast, .channels_last = move_elementwise};
const OpRules logic_rules = {infer_broadcast, .rows = follow_broadcast,
                             .versions = VERSION_CHANGES({7, drop_broadcast})};
const OpRules equal_rules = {infer_broadcast, .rows = follow_broadcast, .elements = equal_element,
                             .versions = VERSION_CHANGES({7, drop_broadcast})};
const OpRules prelu_rules = {
    infer_broadcast, .rows = follow_prelu, .channels_last = move_elementwise,
    .versions = VERSION_CHANGES({7, .obstacle = "its slope broadcasts in another way from opset 7 on"})};
const OpRules where_rules = {infer_broadcast, .rows = follow_broadcast, .elements = where_element};
