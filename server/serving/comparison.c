#include "server/serving/comparison.h"

#include <math.h>

#define LARGEST_DIFFERENCE 2.0 /* of numbers with opposite signs; also of NaN against a number */

enum { CONVERTED_AT_ONCE = 256 };

/* What has been seen of one tensor's numbers. */
typedef struct {
    double numbers[CONVERTED_AT_ONCE];
    double largest, best; /* magnitude of all, and value of the row */
    size_t best_column;
} NumberSurvey;

static void read_numbers(const onnxd_value *tensor, size_t first, size_t count, NumberSurvey *survey) {
    onnxd_dtype dtype = onnxd_tensor_dtype(tensor);
    onnxd_convert(dtype, (const char *)onnxd_tensor_data(tensor) + first * dtype_size(dtype), ONNXD_DOUBLE,
                  survey->numbers, count);
}

static double note_number(NumberSurvey *survey, size_t index, size_t column) {
    double number = survey->numbers[index];
    if (isfinite(number))
        survey->largest = fmax(survey->largest, fabs(number));
    if (!column || number > survey->best) {
        survey->best = number;
        survey->best_column = column;
    }
    return number;
}

/* A vector has one score for each row of input, and so no classes. */
static void compare_floats(const onnxd_value *a, const onnxd_value *b, bool is_one_row, Comparison *found) {
    int rank = onnxd_tensor_rank(a);
    size_t count = onnxd_tensor_count(a);
    size_t columns = rank > 1 || is_one_row ? (size_t)onnxd_tensor_dims(a)[rank - 1] : 1;
    NumberSurvey left = {0}, right = {0};
    double gap = 0;
    for (size_t i = 0; i < count; i++) {
        size_t index = i % CONVERTED_AT_ONCE, column = i % columns;
        if (!index) {
            read_numbers(a, i, smaller(count - i, CONVERTED_AT_ONCE), &left);
            read_numbers(b, i, smaller(count - i, CONVERTED_AT_ONCE), &right);
        }
        double x = note_number(&left, index, column), y = note_number(&right, index, column);
        if (x != y && !(isnan(x) && isnan(y)))
            gap = isnan(x - y) ? INFINITY : fmax(gap, fabs(x - y));
        found->class_differs |= column + 1 == columns && left.best_column != right.best_column;
    }
    if (gap > 0)
        found->difference =
            fmax(found->difference, fmin(gap / fmax(left.largest, right.largest), LARGEST_DIFFERENCE));
}

static bool same_labels(const onnxd_value *a, const onnxd_value *b) {
    size_t count = onnxd_tensor_count(a);
    if (onnxd_tensor_dtype(a) != ONNXD_STRING)
        return !count ||
               !memcmp(onnxd_tensor_data(a), onnxd_tensor_data(b), count * dtype_size(onnxd_tensor_dtype(a)));
    const String *left = onnxd_tensor_data(a), *right = onnxd_tensor_data(b);
    for (size_t i = 0; i < count; i++)
        if (left[i].size != right[i].size ||
            (left[i].size && memcmp(left[i].data, right[i].data, left[i].size) != 0))
            return false;
    return true;
}

static bool holds_floats(const onnxd_value *tensor) {
    return onnxd_dtype_describe(onnxd_tensor_dtype(tensor))->is_float;
}

/* Floats of different widths can be compared, as when the new version is in half precision. */
static bool compare_tensors(const onnxd_value *a, const onnxd_value *b, bool is_one_row, Comparison *found) {
    int rank = onnxd_tensor_rank(a);
    if (rank != onnxd_tensor_rank(b) ||
        (rank && memcmp(onnxd_tensor_dims(a), onnxd_tensor_dims(b), rank * sizeof(int64_t)) != 0))
        return false;
    if (holds_floats(a) && holds_floats(b))
        compare_floats(a, b, is_one_row, found);
    else if (onnxd_tensor_dtype(a) == onnxd_tensor_dtype(b))
        found->class_differs |= !same_labels(a, b);
    else
        return false;
    return true;
}

static bool compare_values(const onnxd_value *a, const onnxd_value *b, Comparison *found) {
    if (!b || onnxd_value_kind(a) != onnxd_value_kind(b))
        return false;
    if (onnxd_value_kind(a) == ONNXD_TENSOR)
        return compare_tensors(a, b, false, found);
    if (onnxd_value_kind(a) == ONNXD_MAP)
        return compare_tensors(onnxd_map_keys(a), onnxd_map_keys(b), true, found) &&
               compare_tensors(onnxd_map_values(a), onnxd_map_values(b), true, found);
    if (onnxd_value_kind(a) != ONNXD_SEQUENCE)
        return true;
    bool alike = onnxd_sequence_length(a) == onnxd_sequence_length(b);
    for (size_t i = 0; alike && i < onnxd_sequence_length(a); i++)
        alike = compare_values(onnxd_sequence_item(a, i), onnxd_sequence_item(b, i), found);
    return alike;
}

/* Clients of a model with one output never see its name. */
static const onnxd_value *counterpart(const TaskResults *real, size_t index, const TaskResults *shadow) {
    size_t count = shadow->values.count;
    if (real->ports && shadow->ports && (count > 1 || real->values.count > 1))
        index = port_find(shadow->ports, count, string_of(real->ports[index].name));
    return index < count ? shadow->values.items[index] : NULL;
}

Comparison compare_results(const TaskResults *real, const TaskResults *shadow) {
    Comparison found = {.is_possible = true};
    for (size_t i = 0; found.is_possible && i < real->values.count; i++)
        if (real->values.items[i])
            found.is_possible = compare_values(real->values.items[i], counterpart(real, i, shadow), &found);
    return found;
}
