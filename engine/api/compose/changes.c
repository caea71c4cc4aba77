/* The changes of meaning between versions of operators. A version without a row only adds types, or
 * attributes and inputs whose defaults keep the old meaning. */
#include "engine/op/rules.h"

#include "engine/op/analysis/symbolic.h"

/* The rows cover the default domain up to here. Raise it after reading a new release's changes. */
#define REVIEWED_OPSET 29

/* For a float attribute that becomes an input of the data's type. */
static Status move_to_typed_input(Raising *raising, const char *name, size_t position) {
    enum { CAST_LIKE_OPSET = 15 };
    const Edge *data = raising_input(raising, 0);
    if (!node_def_attribute(raising->node, name))
        return OK;
    TRY(attribute_move_to_input(raising, name, position));
    /* Where the type is not known and CastLike is not there, the checker refuses all but float. */
    if (data ? data->type.dtype == ONNXD_FLOAT : raising->target < CAST_LIKE_OPSET)
        return OK;
    NodeDef *cast;
    TRY(raising_add_before(raising, data ? "Cast" : "CastLike", raising->node->inputs[position], &cast));
    raising->node->inputs[position] = cast->outputs[0];
    return data ? attribute_put_int(raising, cast, "to", data->type.dtype)
                : raising_set_input(raising, cast, 1, raising->node->inputs[0]);
}

/* ---- The operators ---- */

static Status axes_to_input(Raising *raising) {
    return attribute_move_to_input(raising, "axes", 1);
}

static Status drop_broadcast(Raising *raising) {
    attribute_take(raising->node, "broadcast");
    return node_def_attribute(raising->node, "axis") ? changed_meaning(raising, "it broadcasts along an axis")
                                                     : OK;
}

static Status drop_output_sequence(Raising *raising) {
    attribute_take(raising->node, "output_sequence");
    return OK;
}

static Status drop_is_test(Raising *raising) {
    int64_t is_test;
    TRY(attribute_take_int(raising, "is_test", 0, &is_test));
    return is_test ? OK : changed_meaning(raising, "it is in training mode");
}

static Status batch_normalization_9(Raising *raising) {
    int64_t spatial;
    TRY(attribute_take_int(raising, "spatial", 1, &spatial));
    return spatial ? OK : changed_meaning(raising, "it has statistics for each position");
}

static Status batch_normalization_14(Raising *raising) {
    for (; raising->node->output_count > 1; raising->node->output_count--)
        if (*raising->node->outputs[raising->node->output_count - 1])
            return changed_meaning(raising, "it is in training mode");
    return OK;
}

static Status clip_11(Raising *raising) {
    TRY(move_to_typed_input(raising, "min", 1));
    return move_to_typed_input(raising, "max", 2);
}

static Status concat_4(Raising *raising) {
    return node_def_attribute(raising->node, "axis") ? OK
                                                     : attribute_put_int(raising, raising->node, "axis", 1);
}

static Status dft_20(Raising *raising) {
    if (!node_def_attribute(raising->node, "axis"))
        TRY(attribute_put_int(raising, raising->node, "axis", 1));
    return attribute_move_to_input(raising, "axis", 2);
}

static Status dropout_10(Raising *raising) {
    if (raising_output_is_read(raising, 1))
        return changed_meaning(raising, "its mask is a bool from opset 10 on");
    raising->node->output_count = 1;
    return OK;
}

static Status dropout_12(Raising *raising) {
    return attribute_move_to_input(raising, "ratio", 1);
}

static Status grid_sample_20(Raising *raising) {
    String mode;
    TRY(attribute_read_text(raising, "mode", "bilinear", &mode));
    return string_is(mode, "nearest")
               ? OK
               : attribute_put_text(raising, "mode", string_is(mode, "bicubic") ? "cubic" : "linear");
}

static Status hamming_window_29(Raising *raising) {
    TRY(attribute_put(raising, raising->node, (Attribute){"alpha", ATTR_FLOAT, {.f = 25.0F / 46}}));
    return attribute_put(raising, raising->node, (Attribute){"beta", ATTR_FLOAT, {.f = 21.0F / 46}});
}

static Status pad_11(Raising *raising) {
    TRY(attribute_move_to_input(raising, "pads", 1));
    return move_to_typed_input(raising, "value", 2);
}

static Status reshape_5(Raising *raising) {
    return attribute_move_to_input(raising, "shape", 1);
}

static Status roi_align_16(Raising *raising) {
    return attribute_put_text(raising, "coordinate_transformation_mode", "output_half_pixel");
}

static Status scatter_11(Raising *raising) {
    raising->node->op_type = "ScatterElements";
    return OK;
}

static Status selu_6(Raising *raising) {
    const Schema *first = schema_operators[OP_Selu].versions;
    for (const AttrSchema *old = first->attributes; old < first->attributes + first->attribute_count; old++)
        if (old->has_default && !node_def_attribute(raising->node, old->name))
            TRY(attribute_put(raising, raising->node, (Attribute){old->name, old->type, old->default_value}));
    return OK;
}

static Status slice_10(Raising *raising) {
    TRY(attribute_move_to_input(raising, "starts", 1));
    TRY(attribute_move_to_input(raising, "ends", 2));
    return attribute_move_to_input(raising, "axes", 3);
}

/* Before, it worked on all the axes from `axis` on as one. */
static Status softmax_13(Raising *raising) {
    enum { ALLOW_ZERO_OPSET = 14 };
    NodeDef *node = raising->node, *shape, *flatten;
    int64_t axis;
    TRY(attribute_take_int(raising, "axis", 1, &axis));
    TRY(attribute_put_int(raising, node, "axis", -1));
    if (axis == -1 || (axis >= 0 && axis == edge_rank(raising_input(raising, 0)) - 1))
        return OK;
    TRY(raising_add_before(raising, "Shape", node->inputs[0], &shape));
    TRY(raising_add_before(raising, "Flatten", node->inputs[0], &flatten));
    TRY(attribute_put_int(raising, flatten, "axis", axis));
    TRY(raising_new_node(raising, "Reshape", NULL, &raising->after));
    const char *result = node->outputs[0], *flat = raising->after->outputs[0];
    node->inputs[0] = flatten->outputs[0];
    node->outputs[0] = flat;
    raising->after->outputs[0] = result;
    TRY(raising_set_input(raising, raising->after, 0, flat));
    TRY(raising_set_input(raising, raising->after, 1, shape->outputs[0]));
    return raising->target >= ALLOW_ZERO_OPSET ? attribute_put_int(raising, raising->after, "allowzero", 1)
                                               : OK;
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

static Status top_k_10(Raising *raising) {
    int64_t k;
    TRY(attribute_take_int(raising, "k", 0, &k));
    return raising_set_constant(raising, 1, (Attribute){"k", ATTR_INTS, {.ints = {&k, 1}}});
}

static const struct {
    OpId op;
    uint16_t version;
    Status (*rewrite)(Raising *raising);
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
    {OP_Xor, 7, drop_broadcast},
};

Status raise_one_version(Raising *raising, const Schema *to) {
    if (to->since > REVIEWED_OPSET)
        return changed_meaning(raising, "this release has no rule for its newer version");
    attribute_take(raising->node, "consumed_inputs");
    const OpImpl *row = op_resolve(to);
    for (const VersionChange *change = row && row->rules ? row->rules->versions : NULL;
         change && change->version; change++)
        if (change->version == to->since)
            return change->rewrite ? change->rewrite(raising) : changed_meaning(raising, change->obstacle);
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        if (changes[i].op == to->op && changes[i].version == to->since)
            return changes[i].rewrite ? changes[i].rewrite(raising)
                                      : changed_meaning(raising, changes[i].obstacle);
    return to->deprecated ? changed_meaning(raising, "the operator is deprecated") : OK;
}
