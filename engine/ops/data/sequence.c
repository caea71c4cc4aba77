/* Sequences of tensors. They share their items; no elements move except to split or join a tensor. */
#include "engine/ops/data/concat.h"
#include "engine/ops/data/indices.h"

#include <inttypes.h>

#define ITEMS_PER_CHECKPOINT 256

static Status output_sequence_type(Node *node, Compiler *compiler) {
    (void)compiler;
    const DType dtype = node->inputs[0]->type.dtype;
    op_set_type(node, 0, (Type){.dtype = dtype, .sequence = true});
    return OK;
}

static Status output_item_type(Node *node, Compiler *compiler) {
    (void)compiler;
    return op_set_dtype(node, 0, node->inputs[0]->type.dtype);
}

/* Output 0 becomes a sequence whose items are for the caller to fill. */
static Status output_sequence(OpCall *call, size_t count, Value **sequence) {
    TRY(sequence_new(call->budget, count, sequence));
    op_set_output(call, 0, *sequence);
    return OK;
}

static Status empty_types(Node *node, Compiler *compiler) {
    (void)compiler;
    const SequenceEmptyAttrs *attrs = node->attrs;
    TRY(op_set_dtype(node, 0, attrs->has.dtype ? attrs->dtype : ONNXD_FLOAT));
    node->outputs[0]->type.sequence = true;
    return OK;
}

static Status construct_run(OpCall *call) {
    Value *sequence;
    TRY(onnxd_sequence_new(call->budget, call->in, call->input_count, &sequence));
    op_set_output(call, 0, sequence);
    return OK;
}

static Status length_run(OpCall *call) {
    TRY(op_output(call, 0, SCALAR_SHAPE));
    call->out[0]->i64[0] = (int64_t)call->in[0]->count;
    return OK;
}

/* Without `given`, the position is the last that is allowed. */
static Status read_position(const Value *given, size_t length, bool may_be_end, size_t *position) {
    const int64_t count = (int64_t)length, last = may_be_end ? count : count - 1;
    int64_t index = last;
    if (given)
        TRY(read_single_int(given, "position", &index));
    if (index < -count || index > last)
        return invalid_input("position %" PRId64 " is out of range for a sequence of %zu", index, length);
    *position = index < 0 ? index + count : index;
    return OK;
}

static Status at_run(OpCall *call) {
    size_t position;
    TRY(read_position(call->in[1], call->in[0]->count, false, &position));
    op_set_output(call, 0, value_retain(call->in[0]->items[position]));
    return OK;
}

/* Output 0 becomes a sequence with the items of input 0 and room for `capacity`. It is the input itself when
 * nothing else can see that, and room doubles, so a loop that appends takes time in proportion to its length.
 */
static Status output_editable(OpCall *call, size_t capacity, Value **sequence) {
    Value *input = call->in[0];
    const bool exclusive = op_owns_sequence(call, 0);
    if (exclusive && sequence_capacity(input) >= capacity) {
        *sequence = value_retain(input);
        op_set_output(call, 0, input);
        return OK;
    }
    TRY(output_sequence(call, exclusive ? 2 * capacity : capacity, sequence));
    (*sequence)->count = input->count;
    for (size_t i = 0; i < input->count; i++)
        (*sequence)->items[i] = value_retain(input->items[i]);
    return OK;
}

static Status insert_types(Node *node, Compiler *compiler) {
    const Type sequence = node->inputs[0]->type, item = node->inputs[1]->type;
    if (item.dtype != sequence.dtype)
        return invalid_model("%s cannot be inserted into %s", TYPE_TEXT(item), TYPE_TEXT(sequence));
    return output_sequence_type(node, compiler);
}

static Status insert_run(OpCall *call) {
    const size_t count = call->in[0]->count;
    size_t position;
    Value *sequence;
    TRY(read_position(call->in[2], count, true, &position));
    TRY(output_editable(call, count + 1, &sequence));
    memmove(sequence->items + position + 1, sequence->items + position, (count - position) * sizeof(Value *));
    sequence->items[position] = value_retain(call->in[1]);
    sequence->count++;
    return OK;
}

static Status erase_run(OpCall *call) {
    const size_t count = call->in[0]->count;
    size_t position;
    Value *sequence;
    TRY(read_position(call->in[1], count, false, &position));
    TRY(output_editable(call, count, &sequence));
    value_release(sequence->items[position]);
    sequence->count--;
    memmove(sequence->items + position, sequence->items + position + 1,
            (sequence->count - position) * sizeof(Value *));
    return OK;
}

/* `split` lists the lengths, or is one length for all the parts, or is left out for a length of 1. */
static Status count_parts(const Value *split, int64_t total, size_t *count) {
    if (split && split->shape.rank > 0) {
        *count = split->count;
        return check_split(split, total);
    }
    const int64_t length = split ? int_at(split, 0) : 1;
    if (length < 1)
        return invalid_input("split length %" PRId64 " is not positive", length);
    *count = total / length + (total % length != 0);
    return OK;
}

static Status split_run(OpCall *call) {
    const SplitToSequenceAttrs *attrs = call->attrs;
    Value *x = call->in[0], *sequence;
    const Value *split = call->in[1];
    Shape shape = x->shape;
    size_t count;
    int axis;
    TRY(resolve_axis(attrs->axis, shape.rank, &axis));
    const int64_t total = shape.dims[axis];
    TRY(count_parts(split, total, &count));
    TRY(output_sequence(call, count, &sequence));
    if (!split)
        TRY(shape_splice(&shape, axis, 1, attrs->keepdims ? SHAPE(1) : SCALAR_SHAPE));
    int64_t start = 0;
    for (size_t i = 0; i < count; i++) {
        const int64_t length = split ? int_at(split, split->shape.rank ? i : 0) : 1;
        if (split)
            shape.dims[axis] = MIN(length, total - start);
        TRY(tensor_part(call, x, axis, start, &shape, &sequence->items[i]));
        start += length;
        if ((i + 1) % ITEMS_PER_CHECKPOINT == 0)
            TRY(op_checkpoint(call));
    }
    return OK;
}

static Status stacked_shape(const Value *sequence, int axis, Shape *shape) {
    *shape = sequence->items[0]->shape;
    for (size_t i = 1; i < sequence->count; i++)
        if (!shape_equal(shape, &sequence->items[i]->shape))
            return invalid_input("tensor %zu has shape %s, but the first has %s", i,
                                 SHAPE_TEXT(&sequence->items[i]->shape), SHAPE_TEXT(shape));
    return shape_splice(shape, axis, 0, SHAPE((int64_t)sequence->count));
}

static Status concat_run(OpCall *call) {
    const ConcatFromSequenceAttrs *attrs = call->attrs;
    const Value *sequence = call->in[0];
    if (sequence->count == 0)
        return invalid_input("the sequence is empty");
    Shape shape;
    int axis;
    const int rank = attrs->new_axis ? sequence->items[0]->shape.rank + 1
                                     : concat_first_shape(sequence->items, sequence->count)->rank;
    TRY(resolve_axis(attrs->axis, rank, &axis));
    TRY(attrs->new_axis ? stacked_shape(sequence, axis, &shape)
                        : concat_shape_of(sequence->items, sequence->count, axis, &shape));
    TRY(op_output(call, 0, &shape));
    return concat_parts(call, sequence->items, sequence->count, shape_product(&shape, 0, axis), call->out[0]);
}

static const OpImpl rows[] = {
    {OP_SequenceEmpty, .types = empty_types, .run = construct_run},
    {OP_SequenceConstruct, .types = output_sequence_type, .run = construct_run},
    {OP_SequenceLength, .run = length_run},
    {OP_SequenceAt, .types = output_item_type, .run = at_run},
    {OP_SequenceInsert, .in_place = INPUT_BIT(0), .types = insert_types, .run = insert_run},
    {OP_SequenceErase, .in_place = INPUT_BIT(0), .run = erase_run},
    {OP_SplitToSequence, .types = output_sequence_type, .run = split_run},
    {OP_ConcatFromSequence, .types = output_item_type, .run = concat_run},
};
OP_FAMILY(sequence, rows);
