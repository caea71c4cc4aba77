/* Concat and Split. */
#include "engine/ops/data/concat.h"

#include "engine/op/analysis/rules.h"
#include "engine/op/emit.h"
#include "engine/ops/data/arguments.h"
#include "engine/ops/data/copy.h"

#include <inttypes.h>

/* It joins tensors of any rank: a Loop or Scan of no turns gives it for items whose shape is not declared. */
static bool is_empty_list(const Shape *part) {
    return part->rank == 1 && part->dims[0] == 0;
}

/* A part of length 0 adds nothing, so its other sizes do not matter: decoders are fed such dummy caches. */
static bool adds_nothing(const Shape *part, int rank, int axis) {
    return is_empty_list(part) || (part->rank == rank && part->dims[axis] == 0);
}

const Shape *concat_first_shape(Value *const *parts, size_t count) {
    size_t first = 0;
    while (first + 1 < count && is_empty_list(&parts[first]->shape))
        first++;
    return &parts[first]->shape;
}

Status concat_shape_of(Value *const *parts, size_t count, int axis, Shape *shape) {
    const Shape *pattern = concat_first_shape(parts, count);
    const int rank = pattern->rank;
    size_t first = 0;
    while (first < count && adds_nothing(&parts[first]->shape, rank, axis))
        first++;
    if (first < count && parts[first]->shape.rank == rank)
        pattern = &parts[first]->shape;
    *shape = *pattern;
    shape->dims[axis] = 0;
    for (size_t i = first; i < count; i++) {
        const Shape *part = &parts[i]->shape;
        if (adds_nothing(part, rank, axis))
            continue;
        if (!shape_equal_except(shape, part, axis))
            return invalid_input("tensor %zu has shape %s, which cannot be joined to %s along axis %d", i,
                                 SHAPE_TEXT(part), SHAPE_TEXT(pattern), axis);
        shape->dims[axis] += part->dims[axis];
        if (shape->dims[axis] > SHAPE_MAX_ELEMENTS)
            return too_large("axis %d would be longer than %" PRId64, axis, SHAPE_MAX_ELEMENTS);
    }
    return OK;
}

Status concat_parts(OpCall *call, Value *const *parts, size_t count, int64_t outer, Value *whole) {
    if (whole->count == 0)
        return OK;
    const int64_t stride = (int64_t)whole->count / outer;
    int64_t offset = 0;
    for (size_t i = 0; i < count; i++) {
        const int64_t length = (int64_t)parts[i]->count / outer;
        TRY(copy_rows(call, dtype_size(whole->dtype), outer, length, parts[i]->data, length,
                      tensor_at(whole, offset), stride));
        offset += length;
        if (i % 256 == 255)
            TRY(op_checkpoint(call));
    }
    return OK;
}

/* In the first version the axis is optional. */
static Status concat_expand(Node *node, Compiler *compiler) {
    const ConcatAttrs *attrs = node->attrs;
    if (!attrs->has.axis)
        emit_output(
            compiler, 0,
            emit(compiler, OP_Concat, (Edges){node->inputs, node->input_count}, ATTRS(INT_ATTR("axis", 1))));
    return OK;
}

static Status concat_shape(OpCall *call) {
    const ConcatAttrs *attrs = call->attrs;
    Shape shape;
    int axis;
    TRY(resolve_axis(attrs->axis, concat_first_shape(call->in, call->input_count)->rank, &axis));
    TRY(concat_shape_of(call->in, call->input_count, axis, &shape));
    if (shape_equal(&shape, &call->in[0]->shape))
        return op_set_view(call, 0, 0, &shape);
    return op_set_shape(call, 0, &shape);
}

static Status concat_run(OpCall *call) {
    const ConcatAttrs *attrs = call->attrs;
    Value *whole = call->out[0], *last = call->in[call->input_count - 1];
    /* The first step of a decoder appends to an empty cache. */
    if (last->count == whole->count) {
        op_set_output(call, 0, value_retain(last));
        return OK;
    }
    const int axis = (int)(attrs->axis < 0 ? attrs->axis + whole->shape.rank : attrs->axis);
    return concat_parts(call, call->in, call->input_count, shape_product(&whole->shape, 0, axis), whole);
}

Status check_split(const Value *lengths, int64_t total) {
    int64_t sum = 0;
    for (size_t i = 0; i < lengths->count && sum <= total; i++) {
        const int64_t length = int_at(lengths, i);
        if (length < 0 || length > total)
            return invalid_input("split length %" PRId64 " is outside [0, %" PRId64 "]", length, total);
        sum += length;
    }
    if (sum != total)
        return invalid_input("the split lengths add up to %s%" PRId64 ", but the axis has size %" PRId64,
                             sum > total ? "at least " : "", sum, total);
    return OK;
}

static Status copy_part(OpCall *call, const Value *tensor, AxisSpan span, int64_t start, Value *part) {
    if (part->count == 0)
        return OK;
    const int64_t length = (int64_t)part->count / span.outer;
    return copy_rows(call, dtype_size(part->dtype), span.outer, length, tensor_at(tensor, start * span.inner),
                     span.length * span.inner, part->data, length);
}

Status tensor_part(OpCall *call, Value *tensor, int axis, int64_t start, const Shape *shape, Value **part) {
    const AxisSpan span = axis_span(&tensor->shape, axis);
    if (span.outer == 1)
        return view_new(call->budget, tensor, start * span.inner, shape, part);
    Value *copy;
    TRY(tensor_new(call->budget, tensor->dtype, shape, &copy));
    Status status = copy_part(call, tensor, span, start, copy);
    if (status == OK)
        status = value_seal(call->budget, copy);
    if (status != OK)
        value_release(copy);
    *part = status == OK ? copy : NULL;
    return status;
}

static Status split_prepare(Node *node, Compiler *compiler) {
    const SplitAttrs *attrs = node->attrs;
    if (attrs->has.num_outputs && attrs->num_outputs != (int64_t)node->output_count)
        return invalid_model("num_outputs is %" PRId64 ", but there are %zu outputs", attrs->num_outputs,
                             node->output_count);
    return attrs->split.count && !node_input(node, 1) ? set_list_input(node, compiler, 1, attrs->split) : OK;
}

typedef struct {
    AxisSpan span;
    int64_t *starts;
} Parts;

/* Without lengths the parts are equal; from opset 18 on the last may be shorter. */
static Status check_parts(const OpCall *call, const Value *lengths, int64_t total) {
    const int64_t count = (int64_t)call->output_count;
    if (lengths && lengths->count != call->output_count)
        return invalid_input("split has %zu lengths for %" PRId64 " outputs", lengths->count, count);
    if (lengths)
        return check_split(lengths, total);
    if (node_version(call->node) < 18 ? total % count != 0 : CEIL_DIV(total, count) * (count - 1) > total)
        return invalid_input("an axis of size %" PRId64 " cannot be split into %" PRId64 " equal parts",
                             total, count);
    return OK;
}

static Status split_shape(OpCall *call) {
    const SplitAttrs *attrs = call->attrs;
    const Value *lengths = call->in[1] && call->in[1]->count ? call->in[1] : NULL;
    Shape shape = call->in[0]->shape;
    int axis;
    TRY(resolve_axis(attrs->axis, shape.rank, &axis));
    const AxisSpan span = axis_span(&shape, axis);
    TRY(check_parts(call, lengths, span.length));
    Parts *parts;
    TRY(OP_STATE(call, parts));
    TRY(OP_PLAN_ARRAY(call, parts->starts, call->output_count));
    parts->span = span;
    const int64_t even = CEIL_DIV(span.length, (int64_t)call->output_count);
    int64_t start = 0;
    for (size_t i = 0; i < call->output_count; i++) {
        shape.dims[axis] = lengths ? int_at(lengths, i) : MIN(even, span.length - start);
        TRY(span.outer == 1 ? op_set_view(call, i, start * span.inner, &shape)
                            : op_set_shape(call, i, &shape));
        parts->starts[i] = start;
        start += shape.dims[axis];
    }
    return OK;
}

static Status split_run(OpCall *call) {
    const Parts *parts = call->state;
    for (size_t i = 0; i < call->output_count; i++)
        TRY(copy_part(call, call->in[0], parts->span, parts->starts[i], call->out[i]));
    return OK;
}

/* ---- Rules ---- */

/* A part of length 0 may have any other sizes, so only a part proven longer, or all together, tell them. */
static Size concat_other_size(const Node *node, int joined, int axis) {
    Size common = edge_size(node->inputs[0], axis), certain = SIZE_UNKNOWN;
    for (size_t i = 0; i < node->input_count; i++) {
        const Size size = edge_size(node->inputs[i], axis);
        if (edge_dim(node->inputs[i], joined) > 0 && (!size_is_known(certain) || size_is_constant(size)))
            certain = size;
        if (!size_equal(size, common))
            common = SIZE_UNKNOWN;
    }
    return size_is_known(certain) ? certain : common;
}

static bool infer_concat(Inference *in) {
    const ConcatAttrs *attrs = in->node->attrs;
    Symbolic *out = in->out;
    const int joined = axis_within(attrs->has.axis ? attrs->axis : 1, out->rank);
    if (joined < 0)
        return false;
    for (size_t i = 1; i < in->node->input_count; i++) {
        const Edge *part = in->node->inputs[i];
        if (edge_rank(part) != out->rank)
            return false;
        out->dims[joined] = size_add(in->symbols, out->dims[joined], edge_size(part, joined));
    }
    for (int axis = 0; axis < out->rank; axis++)
        if (axis != joined)
            out->dims[axis] = concat_other_size(in->node, joined, axis);
    out->worked_axes = AXIS_BIT(joined);
    return true;
}

static Size concat_element(const Inference *in, int index) {
    for (size_t i = 0; i < in->node->input_count; i++) {
        const int length = edge_length(in->node->inputs[i], SYMBOLIC_MAX_ELEMENTS);
        if (length < 0)
            break;
        if (index < length)
            return edge_element(in->node->inputs[i], index);
        index -= length;
    }
    return SIZE_UNKNOWN;
}

static bool is_row_number(Flow flow) {
    return flow.kind == FLOW_ROW_NUMBERS && size_is(flow.stride, 1) && size_is(flow.bound, 1);
}

static const char *follow_concat(const Following *following) {
    const Edge *first = following->node->inputs[0];
    if (!is_row_number(following->in[0]))
        return follow_data(following);
    if (edge_dim(first, -1) != 1 || following->result->known->worked_axes != AXIS_BIT(edge_rank(first) - 1))
        return LEAKS_NUMBER;
    following->out->kind = FLOW_COORDINATES;
    const char *reason = NULL;
    for (size_t i = 1; i < following->node->input_count && !reason; i++)
        reason = require_rows(following, i, following->in[0].axis);
    return reason;
}

static Status move_concat(Node *concat, Compiler *compiler) {
    int rank = 0, axis;
    size_t exits = 0;
    for (size_t i = 0; i < concat->input_count; i++) {
        rank = MAX(rank, exit_rank(concat->inputs[i]));
        exits += exit_rank(concat->inputs[i]) > 0;
    }
    const ConcatAttrs *attrs = concat->attrs;
    if (2 * exits < concat->input_count || !attrs->has.axis || attrs->axis < -rank || attrs->axis >= rank)
        return OK;
    TRY(resolve_axis(attrs->axis, rank, &axis));
    /* What a Loop of no turns leaves is [0], which joins a tensor of any rank. */
    for (size_t i = 0; i < concat->input_count; i++)
        if (!exit_rank(concat->inputs[i]) && edge_rank(concat->inputs[i]) != rank)
            return OK;
    Edge **inputs;
    TRY(ARENA_NEW(compiler->temporary, inputs, concat->input_count));
    for (size_t i = 0; i < concat->input_count; i++)
        inputs[i] = emit_entry(compiler, concat->inputs[i], rank);
    emit_exit(compiler, 0,
              emit(compiler, OP_Concat, (Edges){inputs, concat->input_count},
                   ATTRS(INT_ATTR("axis", axis_when_last(axis, rank)))),
              rank);
    return OK;
}

static Status concat_4(Raising *raising) {
    return node_def_attribute(raising->node, "axis") ? OK
                                                     : attribute_put_int(raising, raising->node, "axis", 1);
}

static bool infer_split(Inference *in) {
    const int axis = axis_within(((const SplitAttrs *)in->node->attrs)->axis, in->out->rank);
    const Edge *lengths = node_input(in->node, 1);
    if (axis < 0)
        return false;
    Size *size = &in->out->dims[axis];
    *size = lengths ? edge_element(lengths, (int)in->position)
                    : size_divide_exactly(*size, size_of((int64_t)in->node->output_count));
    in->out->worked_axes = AXIS_BIT(axis);
    return true;
}

/* Only where the sizes of the parts are stated, since the versions differ on how to divide evenly. */
static Status move_split(Node *split, Compiler *compiler) {
    const int rank = exit_rank(split->inputs[0]);
    const int64_t stated = ((const SplitAttrs *)split->attrs)->axis;
    if (!node_input(split, 1) || split->inputs[1]->type.dtype != ONNXD_INT64 || stated < -rank ||
        stated >= rank)
        return OK;
    Edge **parts;
    TRY(ARENA_NEW(compiler->temporary, parts, split->output_count));
    emit_many(compiler, OP_Split, EDGES(emit_entry(compiler, split->inputs[0], rank), split->inputs[1]),
              ATTRS(INT_ATTR("axis", axis_when_last((int)(stated + rank) % rank, rank))), parts,
              split->output_count);
    for (size_t i = 0; i < split->output_count; i++)
        emit_exit(compiler, i, parts[i], rank);
    return OK;
}

static Status split_13(Raising *raising) {
    return attribute_move_to_input(raising, "split", 1);
}

static Status split_18(Raising *raising) {
    NodeDef *node = raising->node;
    if (node->input_count > 1 && *node->inputs[1])
        return OK;
    node->input_count = 1;
    return attribute_put_int(raising, node, "num_outputs", (int64_t)node->output_count);
}

static const OpImpl rows[] = {
    {OP_Concat, .expand = concat_expand, .shape = concat_shape, .run = concat_run,
     .rules = RULES(infer_concat, .elements = concat_element, .copies_elements = true, .rows = follow_concat,
                    .more_data = ALL_INPUTS, .channels_last = move_concat,
                    .versions = VERSION_CHANGES({4, concat_4}))},
    {OP_Split, .shape_reads = INPUT_BIT(1), .prepare = split_prepare, .shape = split_shape, .run = split_run,
     .rules = RULES(infer_split, .channels_last = move_split,
                    .versions = VERSION_CHANGES({13, split_13}, {18, split_18}))},
};
OP_FAMILY(concat, rows);
