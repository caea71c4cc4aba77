#include "tests/fuzz/support/model_values.h"

#include "tests/fuzz/fuzz.h"

#include <float.h>
#include <math.h>

size_t roll(Dice *dice, size_t count) {
    dice->state = dice->state * 6364136223846793005U + 1442695040888963407U;
    return count ? (dice->state >> 33) % count : 0;
}

void *one_longer(Dice *dice, const void *items, size_t count, size_t size) {
    void *copy;
    REQUIRE(!arena_alloc(dice->arena, count + 1, size, (void *)&copy));
    return count ? memcpy(copy, items, count * size) : copy;
}

/* ---- Numbers and words ---- */

static int64_t near_a_power_of_two(Dice *dice) {
    static const int powers[] = {4,  5,  6,  7,  8,  12, 16, 20, 24, 30, 31,
                                 31, 32, 32, 40, 47, 48, 61, 62, 63, 63};
    const uint64_t power = (uint64_t)1 << PICK(dice, powers);
    return (int64_t)(ONE_IN(dice, 3) ? power : power + roll(dice, 3) - 1);
}

int64_t other_int(Dice *dice, int64_t old) {
    switch (roll(dice, 10)) {
    case 0: return old + 1;
    case 1: return old - 1;
    case 2: return !old;
    case 3: return (int64_t)roll(dice, 33);
    case 4: return -near_a_power_of_two(dice);
    case 5:
    case 6: return near_a_power_of_two(dice);
    default: return (int64_t)roll(dice, 9) - 3;
    }
}

int64_t other_size(Dice *dice, int64_t old) {
    switch (roll(dice, 8)) {
    case 0: return 0;
    case 1: return 1;
    case 2: return old + 1;
    case 3: return 2 * old;
    case 4: return (int64_t)roll(dice, 70);
    case 5: return near_a_power_of_two(dice) & (2 * SHAPE_MAX_ELEMENTS - 1);
    default: return (int64_t)roll(dice, 6);
    }
}

static double other_real(Dice *dice, double old) {
    static const double edges[] = {0,       -0.0,  NAN,     INFINITY, -INFINITY, FLT_MAX, -FLT_MAX,
                                   FLT_MIN, 1e-42, DBL_MAX, 1e-9,     1e-3,      0.5,     0.999999};
    switch (roll(dice, 4)) {
    case 0: return (double)other_int(dice, 1);
    case 1: return old * ((double)roll(dice, 17) - 6) / 4;
    default: return PICK(dice, edges);
    }
}

/* The values of the attributes whose names contain `hint`, with a space after each. */
static const struct {
    const char *hint, *words;
} vocabulary[] = {
    {"auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID "},
    {"coordinate", "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric "
                   "tf_crop_and_resize tf_half_pixel_for_nn output_half_pixel "},
    {"nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil "},
    {"padding_mode", "zeros border reflection "},
    {"policy", "stretch not_larger not_smaller "},
    {"reduction", "none add mul max min sum mean "},
    {"direction", "forward reverse bidirectional LEFT RIGHT "},
    {"activation", "Relu Tanh Sigmoid Affine LeakyRelu ThresholdedRelu ScaledTanh HardSigmoid Elu Softsign "
                   "Softplus Clip silu swish none "},
    {"post_transform", "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT "},
    {"nodes_modes", "LEAF BRANCH_LEQ BRANCH_LT BRANCH_GTE BRANCH_GT BRANCH_EQ BRANCH_NEQ "},
    {"mode", "constant edge reflect wrap nearest linear cubic bilinear bicubic avg max CRD DCR TF IDF TFIDF "
             "circular up down "},
    {"equation", "ij,jk->ik ...ii->...i i,i ij->ji ...ij,...jk iij,j->i ab,bc,cd ->  ,-> a...b->... "},
    {"", "AVERAGE SUM MIN MAX L1 L2 LINEAR POLY RBF SIGMOID DENSE SPARSE TO_FLOAT TO_INT64 TO_STRING LOWER "
         "UPPER NONE RGB BGR Grayscale delta gated gated_delta euclidean sqeuclidean tanh none "},
    {"",
     " a b 1 -1 1e99 nan -INF 99999999999999999999 0x10 \xff \xc3\xa9 \xe2\x82 \xf0\x9f\x98\x80 . .* (a*)*b "
     "[^a \\pL+ \\b a{999}{999} (?i)\\Qa a| "},
};

static String random_word(Dice *dice, const char *attribute) {
    size_t row = 0;
    while (!strstr(attribute, vocabulary[row].hint) || (row + 1 < COUNT_OF(vocabulary) && ONE_IN(dice, 8)))
        row++;
    const char *words = vocabulary[*attribute ? row : COUNT_OF(vocabulary) - 1].words;
    const char *word = words + roll(dice, strlen(words));
    while (word > words && word[-1] != ' ')
        word--;
    return (String){word, strcspn(word, " ")};
}

static String other_string(Dice *dice, const char *attribute, String old) {
    const String word = random_word(dice, attribute);
    if (!ONE_IN(dice, 4))
        return word;
    const size_t cut = roll(dice, old.size + 1);
    const char *text;
    REQUIRE(!arena_format(dice->arena, &text, "%.*s%.*s%.*s", STRING_ARGS(((String){old.data, cut})),
                          STRING_ARGS(word), STRING_ARGS(old)));
    return string_of(text);
}

/* ---- Tensors ---- */

Shape other_shape(Dice *dice, Shape shape) {
    const size_t axis = roll(dice, shape.rank), other = roll(dice, shape.rank);
    const int64_t size = shape.rank ? shape.dims[axis] : 1;
    switch (shape.rank ? roll(dice, 8) : 0) {
    case 0:
        for (size_t n = ONE_IN(dice, 6) ? roll(dice, 2 * MAX_RANK) : 1; n > 0 && shape.rank < MAX_RANK; n--) {
            const size_t at = roll(dice, shape.rank + 1);
            memmove(shape.dims + at + 1, shape.dims + at, (shape.rank++ - at) * sizeof(int64_t));
            shape.dims[at] = n == 1 && ONE_IN(dice, 2) ? 2 : 1;
        }
        break;
    case 1: memmove(shape.dims + axis, shape.dims + axis + 1, (--shape.rank - axis) * sizeof(int64_t)); break;
    case 2: shape.rank = (int)roll(dice, 2); break;
    case 3:
        shape.dims[axis] = shape.dims[other];
        shape.dims[other] = size;
        break;
    default: shape.dims[axis] = other_size(dice, size);
    }
    return shape;
}

static bool is_small(const Dice *dice, const Shape *shape) {
    size_t count;
    Status status = shape_check(shape, &count);
    onnxd_error_free(status);
    return !status && count <= dice->most_elements;
}

/* A file can state huge sizes only beside a zero, which is how they meet an operator's arithmetic. */
static Shape affordable(Dice *dice, Shape shape) {
    for (int tries = 0; !is_small(dice, &shape); tries++) {
        int64_t *size = &shape.dims[roll(dice, shape.rank)];
        if (*size < 16 || tries > 8)
            *size = 0;
    }
    return shape;
}

static bool is_number(DType dtype) {
    return dtype != ONNXD_STRING && dtype != ONNXD_COMPLEX64 && dtype != ONNXD_COMPLEX128;
}

Value *tensor_like(Dice *dice, const Value *old, DType dtype, Shape shape) {
    Value *tensor;
    shape = affordable(dice, shape);
    REQUIRE(!tensor_new(NULL, dtype, &shape, &tensor) && !value_keep(dice->arena, tensor));
    const size_t size = dtype_size(dtype);
    size_t filled = old ? MIN(old->count, tensor->count) : 0;
    if (filled && old->dtype == dtype)
        memcpy(tensor->data, old->data, filled * size);
    else if (filled && is_number(dtype) && is_number(old->dtype))
        onnxd_convert(old->dtype, old->data, dtype, tensor->data, filled);
    else if (dtype == ONNXD_STRING)
        return tensor;
    else
        memset(tensor->data, 0, size * (filled = tensor->count));
    for (; filled < tensor->count; filled *= 2)
        memcpy(tensor->u8 + filled * size, tensor->data, MIN(filled, tensor->count - filled) * size);
    return tensor;
}

static void change_element(Dice *dice, Value *tensor, size_t index) {
    void *element = tensor->u8 + index * dtype_size(tensor->dtype);
    if (tensor->dtype == ONNXD_STRING)
        tensor->strings[index] = other_string(dice, "", tensor->strings[index]);
    else if (is_number(tensor->dtype) && dtype_table[tensor->dtype].is_float)
        onnxd_convert(ONNXD_DOUBLE, &(double){other_real(dice, tensor_double(tensor, index))}, tensor->dtype,
                      element, 1);
    else if (is_number(tensor->dtype))
        onnxd_convert(ONNXD_INT64, &(int64_t){other_int(dice, tensor_int(tensor, index))}, tensor->dtype,
                      element, 1);
}

Value *other_elements(Dice *dice, const Value *old) {
    Value *tensor = tensor_like(dice, old, old->dtype, old->shape);
    if (tensor->count && ONE_IN(dice, 5)) {
        Value *scalar = tensor_like(dice, old, old->dtype, *SCALAR_SHAPE);
        change_element(dice, scalar, 0);
        return tensor_like(dice, scalar, old->dtype, tensor->shape);
    }
    for (size_t n = ONE_IN(dice, 3) ? roll(dice, 8) : 1; n > 0 && tensor->count; n--)
        change_element(dice, tensor, roll(dice, tensor->count));
    return tensor;
}

Value *small_tensor(Dice *dice, DType dtype) {
    const Shape shape = {(int)roll(dice, 3), {1 + (int64_t)roll(dice, 4), 1 + (int64_t)roll(dice, 4)}};
    return other_elements(dice, tensor_like(dice, NULL, dtype, shape));
}

/* ---- Attributes ---- */

/* A list is changed as a tensor of rank 1. */
static const void *other_list(Dice *dice, DType dtype, const void *items, size_t *count) {
    const Value old = {.dtype = dtype, .count = *count, .data = (void *)items};
    size_t length = *count;
    if (!length || ONE_IN(dice, 4))
        length = ONE_IN(dice, 2) ? length + 1 : roll(dice, ONE_IN(dice, 6) ? 40 : MAX(length, (size_t)5));
    const Value *list = tensor_like(dice, &old, dtype, *SHAPE((int64_t)length));
    if (length == *count || ONE_IN(dice, 2))
        list = other_elements(dice, list);
    *count = list->count;
    return list->data;
}

static Strings other_strings(Dice *dice, const char *name, Strings old) {
    if (!old.count || ONE_IN(dice, 2)) {
        old.items = other_list(dice, ONNXD_STRING, old.items, &old.count);
        return old;
    }
    String *items = one_longer(dice, old.items, old.count, sizeof *items);
    items[roll(dice, old.count)] = random_word(dice, name);
    return (Strings){items, old.count};
}

static Value *other_tensor(Dice *dice, const Value *old) {
    const DType dtype = (DType)(1 + roll(dice, ONNXD_DTYPE_COUNT - 1));
    if (!old)
        return small_tensor(dice, dtype);
    switch (roll(dice, 4)) {
    case 0: return tensor_like(dice, old, dtype, old->shape);
    case 1: return tensor_like(dice, old, old->dtype, other_shape(dice, old->shape));
    default: return other_elements(dice, old);
    }
}

AttrValue other_attribute_value(Dice *dice, const char *name, AttrType type, AttrValue value) {
    switch (type) {
    case ATTR_INT: value.i = other_int(dice, value.i); break;
    case ATTR_FLOAT: value.f = (float)other_real(dice, value.f); break;
    case ATTR_STRING: value.s = other_string(dice, name, value.s); break;
    case ATTR_TENSOR: value.tensor = other_tensor(dice, value.tensor); break;
    case ATTR_STRINGS: value.strings = other_strings(dice, name, value.strings); break;
    case ATTR_INTS:
        value.ints.items = other_list(dice, ONNXD_INT64, value.ints.items, &value.ints.count);
        break;
    case ATTR_FLOATS:
        value.floats.items = other_list(dice, ONNXD_FLOAT, value.floats.items, &value.floats.count);
        break;
    default: break;
    }
    return value;
}
