/* Einsum. The operands are contracted in pairs from the left, and a label is summed over as soon as nothing
 * later needs it. A diagonal or a transpose is only a choice of strides. Sizes of 1 broadcast. */
#include "engine/ops/data/copy.h"
#include "engine/ops/math/contraction.h"

#include <inttypes.h>

/* ---- The equation ---- */

enum { FIRST_UPPER = MAX_RANK, FIRST_LOWER = FIRST_UPPER + 26, NO_ELLIPSIS = -1 };

typedef struct {
    int count, ellipsis; /* the number of letters, and how many of them precede the ellipsis */
    uint8_t letters[MAX_RANK];
} Term;

static char label_letter(int label) {
    return (char)(label >= FIRST_LOWER ? 'a' + label - FIRST_LOWER : 'A' + label - FIRST_UPPER);
}

static bool skip(String *text, const char *token) {
    while (text->size && text->data[0] == ' ')
        text->data++, text->size--;
    const size_t size = strlen(token);
    if (text->size < size || (size && memcmp(text->data, token, size) != 0))
        return false;
    text->data += size;
    text->size -= size;
    return true;
}

static Status add_letter(Term *term, int label) {
    if (term->count == MAX_RANK)
        return invalid_model("a term has more than %d axes", MAX_RANK);
    term->letters[term->count++] = (uint8_t)label;
    return OK;
}

/* Stops at the first character that cannot go on the term. */
static Status read_term(String *text, Term *term) {
    term->ellipsis = NO_ELLIPSIS;
    while (skip(text, "") && text->size) {
        const char c = text->data[0];
        if (term->ellipsis == NO_ELLIPSIS && skip(text, "...")) {
            term->ellipsis = term->count;
        } else if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
            TRY(add_letter(term, c >= 'a' ? FIRST_LOWER + c - 'a' : FIRST_UPPER + c - 'A'));
            text->data++, text->size--;
        } else {
            break;
        }
    }
    return OK;
}

/* `uses` counts each letter among the inputs. */
static Status read_output(String *text, size_t *uses, Term *output) {
    if (!skip(text, "->")) {
        for (int label = FIRST_UPPER; label < LABEL_COUNT; label++)
            if (uses[label] == 1)
                TRY(add_letter(output, label));
        return OK;
    }
    TRY(read_term(text, output));
    for (int i = 0; i < output->count; i++) {
        if (!uses[output->letters[i]])
            return invalid_model("'%c' is in no input, or twice in the output",
                                 label_letter(output->letters[i]));
        uses[output->letters[i]] = 0;
    }
    return OK;
}

static Status read_equation(String text, size_t input_count, Term *terms) {
    size_t uses[LABEL_COUNT] = {0};
    for (size_t i = 0; i < input_count; i++) {
        if (i > 0 && !skip(&text, ","))
            return invalid_model("there are %zu inputs, but term %zu is missing", input_count, i + 1);
        TRY(read_term(&text, &terms[i]));
        for (int letter = 0; letter < terms[i].count; letter++)
            uses[terms[i].letters[letter]]++;
    }
    TRY(read_output(&text, uses, &terms[input_count]));
    return text.size ? invalid_model("unexpected '%.*s'", STRING_ARGS(text)) : OK;
}

/* The params are a term for each input, then the output's. */
static Status einsum_prepare(Node *node, Compiler *compiler) {
    const String equation = ((const EinsumAttrs *)node->attrs)->equation;
    Term *terms;
    TRY(ARENA_NEW(compiler->arena, terms, node->input_count + 1));
    node->params = terms;
    return onnxd_error_wrap(read_equation(equation, node->input_count, terms), "equation '%.*s'",
                            STRING_ARGS(equation));
}

/* ---- Planning ---- */

typedef struct {
    int64_t sizes[LABEL_COUNT];
    size_t last_user[LABEL_COUNT]; /* the output counts as coming after the inputs */
    int output_labels[MAX_RANK];
    Labelled *tensors; /* the inputs, then the output, without their data */
} EinsumPlan;

/* Ellipses are aligned at their ends. */
static int axis_label(const Term *term, int rank, int axis) {
    const int hidden = rank - term->count;
    if (term->ellipsis == NO_ELLIPSIS || axis < term->ellipsis)
        return term->letters[axis];
    return axis < term->ellipsis + hidden ? MAX_RANK - hidden + axis - term->ellipsis
                                          : term->letters[axis - hidden];
}

static Status plan_tensor(EinsumPlan *plan, size_t position, const Term *term, const Shape *shape) {
    if (term->ellipsis == NO_ELLIPSIS ? shape->rank != term->count : shape->rank < term->count)
        return invalid_input("input %zu has rank %d, but its term has %d letters", position, shape->rank,
                             term->count);
    for (int axis = 0; axis < shape->rank; axis++) {
        const int label = axis_label(term, shape->rank, axis);
        const int64_t size = shape->dims[axis], known = plan->sizes[label];
        if (size == 1)
            continue;
        if (known != 1 && known != size)
            return invalid_input("axis %d of input %zu has size %" PRId64 ", but its label has size %" PRId64
                                 " elsewhere",
                                 axis, position, size, known);
        plan->sizes[label] = size;
        plan->last_user[label] = position;
        plan->tensors[position].strides[label] += shape_product(shape, axis + 1, shape->rank);
    }
    return OK;
}

static Status einsum_shape(OpCall *call) {
    const Term *terms = call->params, *output = &terms[call->input_count];
    EinsumPlan *plan;
    TRY(OP_STATE(call, plan));
    TRY(OP_PLAN_ARRAY(call, plan->tensors, call->input_count + 1));
    for (int label = 0; label < LABEL_COUNT; label++)
        plan->sizes[label] = 1;
    int hidden = 0;
    for (size_t i = 0; i < call->input_count; i++) {
        TRY(plan_tensor(plan, i, &terms[i], &call->in[i]->shape));
        hidden = MAX(hidden, call->in[i]->shape.rank - terms[i].count);
    }
    const int rank = output->count + (output->ellipsis == NO_ELLIPSIS ? 0 : hidden);
    Shape shape = {0};
    for (int axis = 0; axis < rank; axis++) {
        const int label = axis_label(output, rank, axis);
        TRY(shape_append(&shape, plan->sizes[label]));
        plan->output_labels[axis] = label;
    }
    TRY(op_set_shape(call, 0, &shape));
    return plan_tensor(plan, call->input_count, output, &shape);
}

/* ---- Running ---- */

/* Sums input `position` over the labels that neither `earlier` nor anything later has. */
static Status read_input(OpCall *call, size_t position, const Labelled *earlier, Labelled *input) {
    const EinsumPlan *plan = call->state;
    *input = plan->tensors[position];
    input->data = call->in[position]->data;
    bool kept[LABEL_COUNT], sums = false;
    for (int label = 0; label < LABEL_COUNT; label++) {
        kept[label] = plan->last_user[label] > position || earlier->strides[label];
        sums |= input->strides[label] && !kept[label];
    }
    if (!sums)
        return OK;
    const Contraction contraction = {call, call->out[0]->dtype, plan->sizes, kept};
    int64_t one;
    onnxd_convert(ONNXD_INT64, &(int64_t){1}, contraction.dtype, &one, 1);
    return contract(&contraction, input, &(Labelled){&one}, input);
}

static Status einsum_run(OpCall *call) {
    const EinsumPlan *plan = call->state;
    Value *y = call->out[0];
    for (size_t i = 0; i < call->input_count; i++)
        if (call->in[i]->count == 0)
            return copy_fill(call, NULL, y);
    Labelled output = plan->tensors[call->input_count], result, next;
    output.data = y->data;
    TRY(read_input(call, 0, &(Labelled){0}, &result));
    for (size_t i = 1; i < call->input_count; i++) {
        TRY(read_input(call, i, &result, &next));
        bool kept[LABEL_COUNT];
        for (int label = 0; label < LABEL_COUNT; label++)
            kept[label] = plan->last_user[label] > i;
        const Contraction contraction = {call, y->dtype, plan->sizes, kept,
                                         i + 1 == call->input_count ? &output : NULL};
        TRY(contract(&contraction, &result, &next, &result));
    }
    if (result.data == y->data)
        return OK;
    int64_t strides[MAX_RANK];
    for (int axis = 0; axis < y->shape.rank; axis++)
        strides[axis] = result.strides[plan->output_labels[axis]];
    return copy_strided(call, dtype_size(y->dtype), &y->shape, result.data, strides, y->data, NULL);
}

static const OpImpl rows[] = {
    {OP_Einsum, .flags = OP_HALF_VIA_F32 | OP_INT_VIA_I64, .prepare = einsum_prepare, .shape = einsum_shape,
     .run = einsum_run},
};
OP_FAMILY(einsum, rows);
