/* Unique, by a stable sort of the slices' numbers. The two zeros are equal; so are all NaNs, which come last.
 */
#include "engine/ops/data/copy.h"
#include "engine/ops/data/indices.h"
#include "engine/ops/pace.h"

#include <math.h>

#define SIGN_BIT ((uint64_t)1 << 63)
#define KEYS_PER_CHECKPOINT (1 << 16)

/* Each slice as `width` adjacent keys: strings, or else numbers that compare as unsigned integers. */
typedef struct {
    size_t count, width;
    String *strings;
    uint64_t *numbers;
} SliceKeys;

static uint64_t float_key(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof(value));
    if (isnan(value))
        return UINT64_MAX;
    return value < 0 ? ~bits : bits | SIGN_BIT;
}

static Status read_keys(OpCall *call, const Value *x, AxisSpan span, SliceKeys *keys) {
    Value *slices;
    TRY(op_temporary(call, x->dtype, &x->shape, &slices));
    TRY(copy_strided(call, dtype_size(x->dtype), SHAPE(span.length, span.outer, span.inner), x->data,
                     (int64_t[]){span.inner, span.length * span.inner, 1}, slices->data, NULL));
    *keys = (SliceKeys){span.length, span.outer * span.inner};
    if (x->dtype == ONNXD_STRING) {
        keys->strings = slices->strings;
        return OK;
    }
    const DType part = x->dtype == ONNXD_COMPLEX64    ? ONNXD_FLOAT
                       : x->dtype == ONNXD_COMPLEX128 ? ONNXD_DOUBLE
                                                      : x->dtype;
    const bool is_float = dtype_table[part].is_float;
    keys->width *= dtype_size(x->dtype) / dtype_size(part);
    const size_t total = keys->count * keys->width;
    TRY(OP_SCRATCH(call, keys->numbers, total));
    onnxd_convert(part, slices->data, is_float ? ONNXD_DOUBLE : ONNXD_INT64, keys->numbers, total);
    for (size_t i = 0; i < total && part != ONNXD_UINT64; i++)
        keys->numbers[i] = is_float ? float_key(keys->numbers[i]) : keys->numbers[i] ^ SIGN_BIT;
    return OK;
}

static int compare_strings(String a, String b) {
    const int order = a.size && b.size ? memcmp(a.data, b.data, MIN(a.size, b.size)) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static int compare_slices(const SliceKeys *keys, size_t a, size_t b) {
    int order = 0;
    for (size_t i = a * keys->width, j = b * keys->width, end = i + keys->width; i < end && !order; i++, j++)
        order = keys->strings ? compare_strings(keys->strings[i], keys->strings[j])
                              : (keys->numbers[i] > keys->numbers[j]) - (keys->numbers[i] < keys->numbers[j]);
    return order;
}

/* One pass of a merge sort, which unlike qsort can stop at a deadline: joins each two sorted runs of `run`
 * slices. */
static Status merge_runs(OpCall *call, const SliceKeys *keys, size_t run, const int64_t *source,
                         int64_t *target) {
    size_t work = 0;
    for (size_t first = 0; first < keys->count; first += 2 * run) {
        const size_t middle = MIN(first + run, keys->count), end = MIN(middle + run, keys->count);
        for (size_t i = first, left = first, right = middle; i < end; i++) {
            const bool from_left =
                right == end || (left < middle && compare_slices(keys, source[left], source[right]) <= 0);
            target[i] = source[from_left ? left++ : right++];
            TRY(pace(call, &work, keys->width + 1, KEYS_PER_CHECKPOINT));
        }
    }
    return OK;
}

static Status sort_slices(OpCall *call, const SliceKeys *keys, int64_t **order) {
    int64_t *sorted, *spare;
    TRY(OP_SCRATCH(call, sorted, keys->count));
    TRY(OP_SCRATCH(call, spare, keys->count));
    for (size_t i = 0; i < keys->count; i++)
        sorted[i] = (int64_t)i;
    for (size_t run = 1; run < keys->count; run *= 2) {
        TRY(merge_runs(call, keys, run, sorted, spare));
        int64_t *const merged = spare;
        spare = sorted;
        sorted = merged;
    }
    *order = sorted;
    return OK;
}

typedef struct {
    size_t count;
    int64_t *first;    /* for each group of equal slices, its first */
    int64_t *group_of; /* for each slice */
} EqualGroups;

static Status find_groups(OpCall *call, const SliceKeys *keys, bool sorted, EqualGroups *groups) {
    int64_t *order, *first_equal;
    TRY(sort_slices(call, keys, &order));
    TRY(OP_SCRATCH(call, first_equal, keys->count));
    TRY(OP_SCRATCH(call, groups->first, keys->count));
    TRY(OP_SCRATCH(call, groups->group_of, keys->count));
    for (size_t i = 0; i < keys->count; i++) {
        const bool repeats = i > 0 && compare_slices(keys, order[i - 1], order[i]) == 0;
        first_equal[order[i]] = repeats ? first_equal[order[i - 1]] : order[i];
    }
    groups->count = 0;
    for (size_t i = 0; i < keys->count; i++) {
        const int64_t slice = sorted ? order[i] : (int64_t)i;
        if (first_equal[slice] == slice) {
            groups->first[groups->count] = slice;
            groups->group_of[slice] = (int64_t)groups->count++;
        } else {
            groups->group_of[slice] = groups->group_of[first_equal[slice]];
        }
    }
    return OK;
}

static Status output_list(OpCall *call, size_t position, const int64_t *values, size_t count) {
    TRY(op_output(call, position, SHAPE((int64_t)count)));
    if (call->out[position] && count)
        memcpy(call->out[position]->data, values, count * sizeof(*values));
    return OK;
}

static Status output_counts(OpCall *call, const EqualGroups *groups, size_t slices) {
    TRY(op_output(call, 3, SHAPE((int64_t)groups->count)));
    Value *counts = call->out[3];
    if (!counts)
        return OK;
    TRY(copy_fill(call, NULL, counts));
    for (size_t i = 0; i < slices; i++)
        counts->i64[groups->group_of[i]]++;
    return OK;
}

static Status unique_run(OpCall *call) {
    const UniqueAttrs *attrs = call->attrs;
    const Value *x = call->in[0];
    Shape shape = attrs->has.axis ? x->shape : *SHAPE((int64_t)x->count);
    int axis;
    TRY(resolve_axis(attrs->axis, shape.rank, &axis));
    const AxisSpan span = axis_span(&shape, axis);
    SliceKeys keys;
    EqualGroups groups;
    TRY(read_keys(call, x, span, &keys));
    TRY(find_groups(call, &keys, attrs->sorted, &groups));
    shape.dims[axis] = (int64_t)groups.count;
    TRY(op_output(call, 0, &shape));
    TRY(gather_slices(call, x, span, groups.first, groups.count, call->out[0]));
    TRY(output_list(call, 1, groups.first, groups.count));
    TRY(output_list(call, 2, groups.group_of, keys.count));
    return output_counts(call, &groups, keys.count);
}

static const OpImpl rows[] = {
    {OP_Unique, .flags = OP_KEEPS_DENORMALS, .run = unique_run},
};
OP_FAMILY(unique, rows);
