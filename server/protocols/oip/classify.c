#include "engine/json/text.h"
#include "server/protocols/oip/infer.h"

#include <math.h>

typedef struct {
    long double score; /* holds every 64-bit integer too */
    size_t index;
} Class;

static long double score_at(const onnxd_value *tensor, size_t index) {
    onnxd_dtype dtype = onnxd_tensor_dtype(tensor);
    const void *element = (const char *)onnxd_tensor_data(tensor) + index * dtype_size(dtype);
    if (dtype == ONNXD_INT64)
        return *(const int64_t *)element;
    if (dtype == ONNXD_UINT64)
        return *(const uint64_t *)element;
    double score;
    onnxd_convert(dtype, element, ONNXD_DOUBLE, &score, 1);
    return score;
}

/* Largest first, NaN last, and ties in the order of their indices. */
static int compare_classes(const void *left, const void *right) {
    const Class *a = left, *b = right;
    int order = !isnan(b->score) - !isnan(a->score);
    order = order ?: (a->score < b->score) - (a->score > b->score);
    return order ?: (a->index > b->index) - (a->index < b->index);
}

typedef struct {
    size_t rows, columns, kept;
    ClassNames names;
    Class *classes; /* room for a row */
    Buffer text;    /* of all the results, each with its terminator */
} Ranking;

static void rank_row(Ranking *ranking, const onnxd_value *scores, size_t row) {
    int decimals = onnxd_dtype_describe(onnxd_tensor_dtype(scores))->is_float ? 6 : 0;
    for (size_t i = 0; i < ranking->columns; i++)
        ranking->classes[i] = (Class){score_at(scores, row * ranking->columns + i), i};
    qsort(ranking->classes, ranking->columns, sizeof(Class), compare_classes);
    for (size_t i = 0; i < ranking->kept && !ranking->text.error; i++) {
        size_t index = ranking->classes[i].index;
        buffer_format(&ranking->text, "%.*Lf:%zu", decimals, ranking->classes[i].score, index);
        if (index < ranking->names.count && ranking->names.names[index].size) {
            buffer_char(&ranking->text, ':');
            write_as_utf8(&ranking->text, ranking->names.names[index]);
        }
        buffer_char(&ranking->text, 0);
    }
}

static Status fill_result(Ranking *ranking, const onnxd_value *scores, onnxd_value *result) {
    onnxd_budget *budget = ranking->text.budget;
    TRY(onnxd_alloc(budget, ranking->columns * sizeof(Class), (void **)&ranking->classes));
    for (size_t row = 0; row < ranking->rows; row++) {
        rank_row(ranking, scores, row);
        TRY(buffer_check(&ranking->text));
    }
    String *strings = onnxd_tensor_data(result);
    const char *text = ranking->text.data;
    for (size_t i = 0; i < ranking->rows * ranking->kept; text += strings[i++].size + 1)
        strings[i] = string_of(text);
    return onnxd_tensor_seal(budget, result);
}

Status oip_classify(onnxd_budget *budget, const onnxd_value *scores, bool by_row, size_t classes,
                    ClassNames names, onnxd_value **result) {
    by_row &= onnxd_tensor_rank(scores) > 0;
    Ranking ranking = {.rows = by_row ? onnxd_tensor_dims(scores)[0] : 1, .names = names, .text = {budget}};
    ranking.columns = onnxd_tensor_count(scores) / larger(ranking.rows, 1);
    ranking.kept = smaller(classes, ranking.columns);
    const int64_t dims[] = {(int64_t)ranking.rows, (int64_t)ranking.kept};
    TRY(onnxd_tensor_new(budget, ONNXD_STRING, 1 + by_row, dims + !by_row, result));
    Status error = ranking.kept ? fill_result(&ranking, scores, *result) : NULL;
    onnxd_free(ranking.classes);
    buffer_free(&ranking.text);
    return error;
}
