/* The changes of meaning between versions of operators. A version without a row only adds types, or
 * attributes and inputs whose defaults keep the old meaning. */
#include "engine/api/compose/step.h"

#include "engine/op/analysis/symbolic.h"

/* The rows cover the default domain up to here. Raise it after reading a new release's changes. */
#define REVIEWED_OPSET 29

static Status changed_meaning(const Step *step, const char *what) {
    return unsupported("%s, so it cannot be raised to opset %d", what, (int)step->target);
}

static const Edge *input_edge(const Step *step, size_t position) {
    return position < step->node->input_count
               ? table_get(step->edges, string_of(step->node->inputs[position]))
               : NULL;
}

static bool output_is_read(const Step *step, size_t position) {
    const NodeDef *node = step->node;
    return position < node->output_count && *node->outputs[position] &&
           table_get(step->read, string_of(node->outputs[position]));
}

/* ---- Attributes ---- */

/* Removes an attribute and returns it. It is ATTR_UNDEFINED if there was none. */
static Attribute take(NodeDef *node, const char *name) {
    Attribute *found = node_def_attribute(node, name);
    if (!found)
        return (Attribute){name};
    const Attribute taken = *found;
    memmove(found, found + 1, (size_t)(node->attributes + --node->attribute_count - found) * sizeof *found);
    return taken;
}

static Status take_int(Step *step, const char *name, int64_t fallback, int64_t *value) {
    const Attribute attribute = take(step->node, name);
    *value = attribute.type == ATTR_INT ? attribute.value.i : fallback;
    return attribute.reference ? changed_meaning(step, "it depends on an attribute of its function") : OK;
}

static Status read_text(Step *step, const char *name, const char *fallback, String *value) {
    const Attribute *attribute = node_def_attribute(step->node, name);
    *value = attribute && attribute->type == ATTR_STRING ? attribute->value.s : string_of(fallback);
    return attribute && attribute->reference
               ? changed_meaning(step, "it depends on an attribute of its function")
               : OK;
}

static Status put(Step *step, NodeDef *node, Attribute attribute) {
    take(node, attribute.name);
    ARENA_APPEND(step->arena, node->attributes, node->attribute_count, attribute);
    return OK;
}

static Status put_int(Step *step, NodeDef *node, const char *name, int64_t value) {
    return put(step, node, (Attribute){name, ATTR_INT, {.i = value}});
}

static Status put_text(Step *step, const char *name, const char *value) {
    return put(step, step->node, (Attribute){name, ATTR_STRING, {.s = string_of(value)}});
}

/* ---- New nodes ---- */

static Status set_input(Step *step, NodeDef *node, size_t position, const char *name) {
    while (node->input_count <= position)
        ARENA_APPEND(step->arena, node->inputs, node->input_count, "");
    node->inputs[position] = name;
    return OK;
}

/* A node with one output of a fresh name, and one input unless that is NULL. */
static Status new_node(Step *step, const char *op_type, const char *input, NodeDef **node) {
    const char *name;
    TRY(node_def_new(step->arena, op_type, node));
    TRY(arena_format(step->arena, &name, "%s_%s", step->node->output_count ? step->node->outputs[0] : "",
                     op_type));
    TRY(claim_name(step->taken, step->arena, name, &name));
    ARENA_APPEND(step->arena, (*node)->outputs, (*node)->output_count, name);
    return input ? set_input(step, *node, 0, input) : OK;
}

static Status add_before(Step *step, const char *op_type, const char *input, NodeDef **node) {
    TRY(new_node(step, op_type, input, node));
    ARENA_APPEND(step->arena, step->graph->nodes, step->graph->node_count, *node);
    return OK;
}

/* A Constant that gives the value of a numeric attribute. */
static Status constant_value(Step *step, Attribute source, Attribute *value) {
    static const char *const names[] = {[ATTR_FLOAT] = "value_float",
                                        [ATTR_INT] = "value_int",
                                        [ATTR_FLOATS] = "value_floats",
                                        [ATTR_INTS] = "value_ints"};
    const bool list = source.type == ATTR_INTS || source.type == ATTR_FLOATS;
    if (!list && source.type != ATTR_INT && source.type != ATTR_FLOAT)
        return invalid_model("attribute '%s' is not numeric", source.name);
    if (source.reference) {
        *value = (Attribute){names[source.type], source.type, .reference = source.reference};
        return OK;
    }
    const DType dtype = source.type == ATTR_INT || source.type == ATTR_INTS ? ONNXD_INT64 : ONNXD_FLOAT;
    const Shape shape = {list, {list ? (int64_t)source.value.ints.count : 0}};
    *value = (Attribute){"value", ATTR_TENSOR};
    TRY(tensor_from(NULL, dtype, &shape, list ? (const void *)source.value.ints.items : &source.value,
                    &value->value.tensor));
    return value_keep(step->arena, value->value.tensor);
}

static Status set_constant(Step *step, size_t position, Attribute source) {
    NodeDef *constant;
    Attribute value;
    TRY(constant_value(step, source, &value));
    TRY(add_before(step, "Constant", NULL, &constant));
    TRY(put(step, constant, value));
    return set_input(step, step->node, position, constant->outputs[0]);
}

static Status move_to_input(Step *step, const char *name, size_t position) {
    const Attribute source = take(step->node, name);
    return source.type == ATTR_UNDEFINED ? OK : set_constant(step, position, source);
}

/* For a float attribute that becomes an input of the data's type. */
static Status move_to_typed_input(Step *step, const char *name, size_t position) {
    enum { CAST_LIKE_OPSET = 15 };
    const Edge *data = input_edge(step, 0);
    if (!node_def_attribute(step->node, name))
        return OK;
    TRY(move_to_input(step, name, position));
    /* Where the type is not known and CastLike is not there, the checker refuses all but float. */
    if (data ? data->type.dtype == ONNXD_FLOAT : step->target < CAST_LIKE_OPSET)
        return OK;
    NodeDef *cast;
    TRY(add_before(step, data ? "Cast" : "CastLike", step->node->inputs[position], &cast));
    step->node->inputs[position] = cast->outputs[0];
    return data ? put_int(step, cast, "to", data->type.dtype)
                : set_input(step, cast, 1, step->node->inputs[0]);
}

/* ---- The operators ---- */

static Status axes_to_input(Step *step) {
    return move_to_input(step, "axes", 1);
}

static Status drop_broadcast(Step *step) {
    take(step->node, "broadcast");
    return node_def_attribute(step->node, "axis") ? changed_meaning(step, "it broadcasts along an axis") : OK;
}

static Status drop_output_sequence(Step *step) {
    take(step->node, "output_sequence");
    return OK;
}

static Status drop_is_test(Step *step) {
    int64_t is_test;
    TRY(take_int(step, "is_test", 0, &is_test));
    return is_test ? OK : changed_meaning(step, "it is in training mode");
}

static Status batch_normalization_9(Step *step) {
    int64_t spatial;
    TRY(take_int(step, "spatial", 1, &spatial));
    return spatial ? OK : changed_meaning(step, "it has statistics for each position");
}

static Status batch_normalization_14(Step *step) {
    for (; step->node->output_count > 1; step->node->output_count--)
        if (*step->node->outputs[step->node->output_count - 1])
            return changed_meaning(step, "it is in training mode");
    return OK;
}

static Status clip_11(Step *step) {
    TRY(move_to_typed_input(step, "min", 1));
    return move_to_typed_input(step, "max", 2);
}

static Status concat_4(Step *step) {
    return node_def_attribute(step->node, "axis") ? OK : put_int(step, step->node, "axis", 1);
}

static Status dft_20(Step *step) {
    if (!node_def_attribute(step->node, "axis"))
        TRY(put_int(step, step->node, "axis", 1));
    return move_to_input(step, "axis", 2);
}

static Status dropout_10(Step *step) {
    if (output_is_read(step, 1))
        return changed_meaning(step, "its mask is a bool from opset 10 on");
    step->node->output_count = 1;
    return OK;
}

static Status dropout_12(Step *step) {
    return move_to_input(step, "ratio", 1);
}

static Status grid_sample_20(Step *step) {
    String mode;
    TRY(read_text(step, "mode", "bilinear", &mode));
    return string_is(mode, "nearest")
               ? OK
               : put_text(step, "mode", string_is(mode, "bicubic") ? "cubic" : "linear");
}

static Status hamming_window_29(Step *step) {
    TRY(put(step, step->node, (Attribute){"alpha", ATTR_FLOAT, {.f = 25.0F / 46}}));
    return put(step, step->node, (Attribute){"beta", ATTR_FLOAT, {.f = 21.0F / 46}});
}

static Status pad_11(Step *step) {
    TRY(move_to_input(step, "pads", 1));
    return move_to_typed_input(step, "value", 2);
}

static Status reshape_5(Step *step) {
    return move_to_input(step, "shape", 1);
}

/* Version 10 rounds down on an axis that grows, and up on one that shrinks. */
static Status choose_rounding(Step *step) {
    const bool was_upsample = strcmp(step->written_as, "Upsample") == 0;
    const Edge *edge = input_edge(step, 1);
    const Value *scales = edge && !was_upsample ? edge->constant : NULL;
    bool grows = !scales, shrinks = !scales && !was_upsample;
    for (size_t i = 0; scales && i < scales->count; i++) {
        grows |= tensor_double(scales, i) > 1;
        shrinks |= tensor_double(scales, i) < 1;
    }
    if (grows && shrinks)
        return changed_meaning(step, "its rounding depends on whether each scale is above 1");
    return put_text(step, "nearest_mode", shrinks ? "ceil" : "floor");
}

static Status resize_11(Step *step) {
    String mode;
    TRY(read_text(step, "mode", "nearest", &mode));
    if (string_is(mode, "nearest"))
        TRY(choose_rounding(step));
    TRY(set_input(step, step->node, 2, step->node->inputs[1]));
    TRY(set_constant(step, 1, (Attribute){"roi", ATTR_FLOATS}));
    return put_text(step, "coordinate_transformation_mode", "asymmetric");
}

static Status resize_13(Step *step) {
    NodeDef *node = step->node;
    String mode;
    TRY(read_text(step, "coordinate_transformation_mode", "half_pixel", &mode));
    if (node->input_count > 3 && *node->inputs[3])
        node->inputs[2] = ""; /* it had to be there, and empty */
    return string_is(mode, "tf_half_pixel_for_nn")
               ? changed_meaning(step, "opset 13 lacks tf_half_pixel_for_nn")
               : OK;
}

static Status roi_align_16(Step *step) {
    return put_text(step, "coordinate_transformation_mode", "output_half_pixel");
}

static Status scatter_11(Step *step) {
    step->node->op_type = "ScatterElements";
    return OK;
}

static Status selu_6(Step *step) {
    const Schema *first = schema_operators[OP_Selu].versions;
    for (const AttrSchema *old = first->attributes; old < first->attributes + first->attribute_count; old++)
        if (old->has_default && !node_def_attribute(step->node, old->name))
            TRY(put(step, step->node, (Attribute){old->name, old->type, old->default_value}));
    return OK;
}

static Status slice_10(Step *step) {
    TRY(move_to_input(step, "starts", 1));
    TRY(move_to_input(step, "ends", 2));
    return move_to_input(step, "axes", 3);
}

/* Before, it worked on all the axes from `axis` on as one. */
static Status softmax_13(Step *step) {
    enum { ALLOW_ZERO_OPSET = 14 };
    NodeDef *node = step->node, *shape, *flatten;
    int64_t axis;
    TRY(take_int(step, "axis", 1, &axis));
    TRY(put_int(step, node, "axis", -1));
    if (axis == -1 || (axis >= 0 && axis == edge_rank(input_edge(step, 0)) - 1))
        return OK;
    TRY(add_before(step, "Shape", node->inputs[0], &shape));
    TRY(add_before(step, "Flatten", node->inputs[0], &flatten));
    TRY(put_int(step, flatten, "axis", axis));
    TRY(new_node(step, "Reshape", NULL, &step->after));
    const char *result = node->outputs[0], *flat = step->after->outputs[0];
    node->inputs[0] = flatten->outputs[0];
    node->outputs[0] = flat;
    step->after->outputs[0] = result;
    TRY(set_input(step, step->after, 0, flat));
    TRY(set_input(step, step->after, 1, shape->outputs[0]));
    return step->target >= ALLOW_ZERO_OPSET ? put_int(step, step->after, "allowzero", 1) : OK;
}

static Status split_13(Step *step) {
    return move_to_input(step, "split", 1);
}

static Status split_18(Step *step) {
    NodeDef *node = step->node;
    if (node->input_count > 1 && *node->inputs[1])
        return OK;
    node->input_count = 1;
    return put_int(step, node, "num_outputs", (int64_t)node->output_count);
}

static Status top_k_10(Step *step) {
    int64_t k;
    TRY(take_int(step, "k", 0, &k));
    return set_constant(step, 1, (Attribute){"k", ATTR_INTS, {.ints = {&k, 1}}});
}

static Status upsample_7(Step *step) {
    const Attribute height = take(step->node, "height_scale"), width = take(step->node, "width_scale");
    if (height.reference || width.reference)
        return changed_meaning(step, "it depends on an attribute of its function");
    float *scales;
    String mode;
    TRY(ARENA_COPY(step->arena, scales, ((float[]){1, 1, height.value.f, width.value.f}), 4));
    TRY(put(step, step->node, (Attribute){"scales", ATTR_FLOATS, {.floats = {scales, 4}}}));
    TRY(read_text(step, "mode", "nearest", &mode));
    return string_is(mode, "bilinear") ? put_text(step, "mode", "linear") : OK;
}

static Status upsample_9(Step *step) {
    return move_to_input(step, "scales", 1);
}

static Status upsample_10(Step *step) {
    step->node->op_type = "Resize";
    return OK;
}

static const struct {
    OpId op;
    uint16_t version;
    Status (*rewrite)(Step *step);
    const char *obstacle; /* in place of `rewrite` */
} changes[] = {
    {OP_Add, 7, drop_broadcast},
    {OP_And, 7, drop_broadcast},
    {OP_BatchNormalization, 7, drop_is_test},
    {OP_BatchNormalization, 9, batch_normalization_9},
    {OP_BatchNormalization, 14, batch_normalization_14},
    {OP_Clip, 11, clip_11},
    {OP_Concat, 4, concat_4},
    {OP_DFT, 20, dft_20},
    {OP_Div, 7, drop_broadcast},
    {OP_Dropout, 7, drop_is_test},
    {OP_Dropout, 10, dropout_10},
    {OP_Dropout, 12, dropout_12},
    {OP_Equal, 7, drop_broadcast},
    {OP_GRU, 7, drop_output_sequence},
    {OP_Gemm, 7, drop_broadcast},
    {OP_Greater, 7, drop_broadcast},
    {OP_GridSample, 20, grid_sample_20},
    {OP_GroupNormalization, 21, .obstacle = "its scale and bias are for each channel from opset 21 on"},
    {OP_HammingWindow, 29, hamming_window_29},
    {OP_Hardmax, 13, softmax_13},
    {OP_LSTM, 7, drop_output_sequence},
    {OP_LabelEncoder, 2, .obstacle = "its attributes mean something else from opset 2 on"},
    {OP_Less, 7, drop_broadcast},
    {OP_LogSoftmax, 13, softmax_13},
    {OP_Mul, 7, drop_broadcast},
    {OP_OneHot, 11, .obstacle = "negative indices count from the end from opset 11 on"},
    {OP_Or, 7, drop_broadcast},
    {OP_PRelu, 7, .obstacle = "its slope broadcasts in another way from opset 7 on"},
    {OP_Pad, 11, pad_11},
    {OP_Pow, 7, drop_broadcast},
    {OP_RNN, 7, drop_output_sequence},
    {OP_ReduceL1, 18, axes_to_input},
    {OP_ReduceL2, 18, axes_to_input},
    {OP_ReduceLogSum, 18, axes_to_input},
    {OP_ReduceLogSumExp, 18, axes_to_input},
    {OP_ReduceMax, 18, axes_to_input},
    {OP_ReduceMean, 18, axes_to_input},
    {OP_ReduceMin, 18, axes_to_input},
    {OP_ReduceProd, 18, axes_to_input},
    {OP_ReduceSum, 13, axes_to_input},
    {OP_ReduceSumSquare, 18, axes_to_input},
    {OP_Reshape, 5, reshape_5},
    {OP_Resize, 11, resize_11},
    {OP_Resize, 13, resize_13},
    {OP_RoiAlign, 16, roi_align_16},
    {OP_Scan, 9, .obstacle = "it has no batch axis from opset 9 on"},
    {OP_Scatter, 11, scatter_11},
    {OP_Selu, 6, selu_6},
    {OP_Slice, 10, slice_10},
    {OP_Softmax, 13, softmax_13},
    {OP_Split, 13, split_13},
    {OP_Split, 18, split_18},
    {OP_Squeeze, 13, axes_to_input},
    {OP_Sub, 7, drop_broadcast},
    {OP_TopK, 10, top_k_10},
    {OP_Unsqueeze, 13, axes_to_input},
    {OP_Upsample, 7, upsample_7},
    {OP_Upsample, 9, upsample_9},
    {OP_Upsample, 10, upsample_10},
    {OP_Xor, 7, drop_broadcast},
};

Status step_node(Step *step, const Schema *to) {
    if (to->since > REVIEWED_OPSET)
        return changed_meaning(step, "this release has no rule for its newer version");
    take(step->node, "consumed_inputs");
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        if (changes[i].op == to->op && changes[i].version == to->since)
            return changes[i].rewrite ? changes[i].rewrite(step) : changed_meaning(step, changes[i].obstacle);
    return to->deprecated ? changed_meaning(step, "the operator is deprecated") : OK;
}
