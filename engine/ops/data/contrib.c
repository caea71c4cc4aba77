/* What exporters wrote before ONNX had a standard operator for it, as the operators that took its place. */
#include "engine/op/emit.h"

#define CROP_MAX_SIZE INT32_MAX

static Status dynamic_slice_expand(Node *node, Compiler *compiler) {
    emit_output(compiler, 0, emit(compiler, OP_Slice, (Edges){node->inputs, node->input_count}, NO_ATTRS));
    return OK;
}

static bool are_sizes(Ints list, size_t count) {
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i] < 0 || list.items[i] > CROP_MAX_SIZE)
            return false;
    return list.count == count;
}

/* Pad with negative amounts cuts the borders off. Unlike Slice, it refuses to cut more than there is. */
static Status crop_expand(Node *node, Compiler *compiler) {
    const CropAttrs *attrs = node->attrs;
    if (!are_sizes(attrs->border, 4) || (attrs->scale.count && !are_sizes(attrs->scale, 2)))
        return invalid_model(
            "border must be 4 sizes (left, top, right, bottom), and scale 2 (height, width)");
    const int64_t *border = attrs->border.items;
    const int64_t right = attrs->scale.count ? 0 : border[2], bottom = attrs->scale.count ? 0 : border[3];
    Edge *y = EMIT(compiler, OP_Pad, node->inputs[0],
                   emit_ints(compiler, INTS(0, 0, -border[1], -border[0], 0, 0, -bottom, -right)));
    if (attrs->scale.count) {
        Edge *size = emit_ints(compiler, attrs->scale);
        y = EMIT(compiler, OP_Slice, y, emit_ints(compiler, INTS(0, 0)), size,
                 emit_ints(compiler, INTS(2, 3)));
        /* Fails where the image was too small. A size of 0 copies the input's. */
        Edge *wanted = emit_ints(compiler, INTS(0, 0, attrs->scale.items[0], attrs->scale.items[1]));
        y = EMIT(compiler, OP_Reshape, y, wanted);
    }
    emit_output(compiler, 0, y);
    return OK;
}

static Edge *emit_list(Compiler *compiler, Edge *tensor) {
    return EMIT(compiler, OP_Reshape, tensor, emit_ints(compiler, INTS(-1)));
}

static Status expand_dims_expand(Node *node, Compiler *compiler) {
    Edge *axes = emit_list(compiler, emit_cast(compiler, node->inputs[1], ONNXD_INT64));
    emit_output(compiler, 0, EMIT(compiler, OP_Unsqueeze, node->inputs[0], axes));
    return OK;
}

static Status gather_nd_expand(Node *node, Compiler *compiler) {
    Edge *indices = emit_cast(compiler, node->inputs[1], ONNXD_INT64);
    emit_output(compiler, 0, EMIT(compiler, OP_GatherND, node->inputs[0], indices));
    return OK;
}

static Status grid_sample_types(Node *node, Compiler *compiler) {
    (void)compiler;
    op_set_type(node, 0, node->inputs[0]->type);
    return OK;
}

static Status grid_sample_expand(Node *node, Compiler *compiler) {
    const MsGridSampleAttrs *attrs = node->attrs;
    emit_output(compiler, 0,
                emit(compiler, OP_GridSample, EDGES(node->inputs[0], node->inputs[1]),
                     ATTRS(STRING_ATTR("mode", attrs->mode), STRING_ATTR("padding_mode", attrs->padding_mode),
                           INT_ATTR("align_corners", attrs->align_corners))));
    return OK;
}

static Status pad_expand(Node *node, Compiler *compiler) {
    Edge *pads = emit_list(compiler, node->inputs[1]);
    emit_output(compiler, 0,
                emit(compiler, OP_Pad, EDGES(node->inputs[0], pads, node_input(node, 2)),
                     ATTRS(STRING_ATTR("mode", ((const MsPadAttrs *)node->attrs)->mode))));
    return OK;
}

static Status range_expand(Node *node, Compiler *compiler) {
    Edge *delta = node_input(node, 2);
    if (!delta)
        delta = emit_scalar(compiler, node->inputs[0]->type.dtype, 1);
    emit_output(compiler, 0, EMIT(compiler, OP_Range, node->inputs[0], node->inputs[1], delta));
    return OK;
}

static Status trilu_expand(Node *node, Compiler *compiler) {
    emit_output(compiler, 0,
                emit(compiler, OP_Trilu, EDGES(node->inputs[0], node_input(node, 1)),
                     ATTRS(INT_ATTR("upper", ((const MsTriluAttrs *)node->attrs)->upper))));
    return OK;
}

static Status unique_expand(Node *node, Compiler *compiler) {
    enum { VALUES, FIRST_PLACES, INVERSE, COUNTS, RESULT_COUNT };
    Edge *results[RESULT_COUNT];
    emit_many(compiler, OP_Unique, EDGES(node->inputs[0]), ATTRS(INT_ATTR("sorted", 0)), results,
              RESULT_COUNT);
    emit_output(compiler, 0, results[VALUES]);
    emit_output(compiler, 1, results[INVERSE]);
    emit_output(compiler, 2, results[COUNTS]);
    return OK;
}

static const OpImpl rows[] = {
    {OP_Crop, .expand = crop_expand},
    {OP_DynamicSlice, .expand = dynamic_slice_expand},
    {OP_MsExpandDims, .expand = expand_dims_expand},
    {OP_MsGatherND, .expand = gather_nd_expand},
    {OP_MsGridSample, .types = grid_sample_types, .expand = grid_sample_expand},
    {OP_MsPad, .expand = pad_expand},
    {OP_MsRange, .expand = range_expand},
    {OP_MsTrilu, .expand = trilu_expand},
    {OP_MsUnique, .expand = unique_expand},
};
OP_FAMILY(data_contrib, rows);
