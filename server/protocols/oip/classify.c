#include "engine/json/text.h"
#include "server/protocols/oip/infer.h"

#include <math.h>

enum { SCORES_PER_CHECK = 1 << 14 };

typedef struct {
    long double score; /* holds every 64-bit integer too */
    size_t index;
} Class;

static long double score_at(const onnxd_value *tensor, size_t index) {
    switch (tensor->dtype) {
    case ONNXD_FLOAT: return tensor->f32[index];
    case ONNXD_INT64: return tensor->i64[index];
    case ONNXD_UINT64: return ((const uint64_t *)tensor->data)[index];
    default: return tensor_double(tensor, index);
    }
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
    Checkpoint checkpoint;
    Class *classes; /* the kept ones: a heap with the worst on top, and then sorted */
    Buffer text;    /* of all the results, each with its terminator */
} Ranking;

static void replace_worst(Class *heap, size_t count, Class class) {
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && compare_classes(&heap[child + 1], &heap[child]) > 0;
        if (compare_classes(&heap[child], &class) <= 0)
            break;
        heap[at] = heap[child];
    }
    heap[at] = class;
}

static Status take_breath(const Ranking *ranking, size_t step) {
    return step % SCORES_PER_CHECK ? OK : checkpoint_pass(ranking->checkpoint);
}

/* qsort would need memory for the whole row, and could not stop at the deadline. */
static Status rank_row(Ranking *ranking, const onnxd_value *scores, size_t row) {
    Class *heap = ranking->classes;
    const size_t first = row * ranking->columns;
    for (size_t i = 0; i < ranking->kept; i++)
        heap[i] = (Class){NAN, SIZE_MAX};
    for (size_t i = 0; i < ranking->columns; i++) {
        Class class = {score_at(scores, first + i), i};
        if (compare_classes(&class, heap) < 0)
            replace_worst(heap, ranking->kept, class);
        TRY(take_breath(ranking, first + i + 1));
    }
    for (size_t count = ranking->kept - 1; count; count--) {
        Class worst = *heap;
        replace_worst(heap, count, heap[count]);
        heap[count] = worst;
        TRY(take_breath(ranking, count));
    }
    return OK;
}

static Status write_row(Ranking *ranking, int decimals) {
    for (size_t i = 0; i < ranking->kept && !ranking->text.error; i++) {
        TRY(take_breath(ranking, i + 1));
        size_t index = ranking->classes[i].index;
        buffer_format(&ranking->text, "%.*Lf:%zu", decimals, ranking->classes[i].score, index);
        if (index < ranking->names.count && ranking->names.names[index].size) {
            buffer_char(&ranking->text, ':');
            write_as_utf8(&ranking->text, ranking->names.names[index]);
        }
        buffer_char(&ranking->text, 0);
    }
    return buffer_check(&ranking->text);
}

static Status fill_result(Ranking *ranking, const onnxd_value *scores, onnxd_value *result) {
    onnxd_budget *budget = ranking->text.budget;
    TRY(onnxd_alloc(budget, ranking->kept * sizeof(Class), (void **)&ranking->classes));
    int decimals = onnxd_dtype_describe(onnxd_tensor_dtype(scores))->is_float ? 6 : 0;
    for (size_t row = 0; row < ranking->rows; row++)
        TRY(rank_row(ranking, scores, row) ?: write_row(ranking, decimals));
    String *strings = onnxd_tensor_data(result);
    const char *text = ranking->text.data;
    for (size_t i = 0; i < ranking->rows * ranking->kept; text += strings[i++].size + 1)
        strings[i] = string_of(text);
    return onnxd_tensor_seal(budget, result);
}

Status oip_classify(Job *job, const onnxd_value *scores, bool by_row, size_t classes, ClassNames names,
                    onnxd_value **result) {
    by_row &= onnxd_tensor_rank(scores) > 0;
    Ranking ranking = {.rows = by_row ? onnxd_tensor_dims(scores)[0] : 1,
                       .names = names,
                       .checkpoint = job_checkpoint(job),
                       .text = {job->budget}};
    ranking.columns = onnxd_tensor_count(scores) / larger(ranking.rows, 1);
    ranking.kept = smaller(classes, ranking.columns);
    const int64_t dims[] = {(int64_t)ranking.rows, (int64_t)ranking.kept};
    TRY(onnxd_tensor_new(job->budget, ONNXD_STRING, 1 + by_row, dims + !by_row, result));
    Status error = ranking.kept ? fill_result(&ranking, scores, *result) : NULL;
    onnxd_free(ranking.classes);
    buffer_free(&ranking.text);
    return error;
}
