/* The labels fall into four groups, which make the sum a batch of products [m, k] x [k, n]. An operand is
 * read where it lies if its strides allow, and copied otherwise. */
#include "engine/ops/math/contraction.h"

#include "engine/ops/data/copy.h"
#include "engine/ops/linalg/product.h"

/* In multiply-adds: a product below the first is not worth a call, and one above the second is shared out. */
#define TINY_PRODUCT 256
#define LARGE_PRODUCT (1 << 22)

typedef struct {
    int count;
    int labels[LABEL_COUNT]; /* outermost first */
    size_t size;
} LabelGroup;

typedef struct {
    LabelGroup batch, m, n, k;
} LabelGroups;

/* One operand as a batch of matrices. */
typedef struct {
    const char *data;
    int64_t batch_strides[MAX_RANK];
    size_t row_stride, column_stride;
} Matrices;

typedef struct {
    DType dtype;
    Shape batch;
    size_t m, n, k;
    Matrices a, b;
    char *c;
} ContractionProducts;

/* Keeps the group in the order in which `owner` stores it. */
static void group_add(LabelGroup *group, int label, int64_t size, const Labelled *owner) {
    int position = group->count++;
    for (; position > 0 && owner->strides[group->labels[position - 1]] < owner->strides[label]; position--)
        group->labels[position] = group->labels[position - 1];
    group->labels[position] = label;
    group->size *= size;
}

static void find_groups(const Contraction *contraction, const Labelled *a, const Labelled *b,
                        LabelGroups *groups) {
    *groups = (LabelGroups){{.size = 1}, {.size = 1}, {.size = 1}, {.size = 1}};
    for (int label = 0; label < LABEL_COUNT; label++) {
        const bool in_a = a->strides[label], in_b = b->strides[label];
        LabelGroup *group = !contraction->kept[label] ? &groups->k
                            : in_a && in_b            ? &groups->batch
                            : in_a                    ? &groups->m
                                                      : &groups->n;
        if (in_a || in_b)
            group_add(group, label, contraction->sizes[label], in_a ? a : b);
    }
}

/* The shape that lists three groups, with each axis's label, and the strides of a dense tensor like that. */
static Status lay_out(const int64_t *sizes, const LabelGroup *const groups[3], Shape *shape, int *labels,
                      Labelled *dense) {
    *shape = (Shape){0};
    for (int i = 0; i < 3; i++) {
        for (int member = 0; member < groups[i]->count; member++) {
            TRY(shape_append(shape, sizes[groups[i]->labels[member]]));
            labels[shape->rank - 1] = groups[i]->labels[member];
        }
    }
    size_t count;
    TRY(shape_check(shape, &count));
    *dense = (Labelled){0};
    for (int axis = 0; axis < shape->rank; axis++)
        dense->strides[labels[axis]] = shape_product(shape, axis + 1, shape->rank);
    return OK;
}

/* The one stride that walks the whole group, or 0 if there is none. An empty group takes `fallback`. */
static size_t group_stride(const LabelGroup *group, const int64_t *sizes, const Labelled *x,
                           size_t fallback) {
    for (int i = 1; i < group->count; i++)
        if (x->strides[group->labels[i - 1]] != x->strides[group->labels[i]] * sizes[group->labels[i]])
            return 0;
    return group->count ? (size_t)x->strides[group->labels[group->count - 1]] : fallback;
}

static bool view_matrices(const int64_t *sizes, const LabelGroup *const groups[3], const Labelled *x,
                          Matrices *view) {
    const size_t rows = groups[1]->size, columns = groups[2]->size;
    view->data = x->data;
    view->column_stride = group_stride(groups[2], sizes, x, 1);
    view->row_stride = group_stride(groups[1], sizes, x, view->column_stride == 1 ? columns : 1);
    for (int i = 0; i < groups[0]->count; i++)
        view->batch_strides[i] = x->strides[groups[0]->labels[i]];
    return MAX(view->row_stride, view->column_stride) <= GEMM_MAX_SIZE &&
           (view->column_stride == 1 ? view->row_stride >= columns
                                     : view->row_stride == 1 && view->column_stride >= rows);
}

/* `groups` are those of the batch, the rows and the columns. */
static Status as_matrices(const Contraction *contraction, const LabelGroup *const groups[3],
                          const Labelled *x, Matrices *view) {
    if (view_matrices(contraction->sizes, groups, x, view))
        return OK;
    Shape shape;
    int labels[MAX_RANK];
    Labelled dense;
    TRY(lay_out(contraction->sizes, groups, &shape, labels, &dense));
    int64_t strides[MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++)
        strides[axis] = x->strides[labels[axis]];
    const size_t size = dtype_size(contraction->dtype);
    TRY(op_scratch(contraction->call, shape_product(&shape, 0, shape.rank), size, (void *)&dense.data));
    TRY(copy_strided(contraction->call, size, &shape, x->data, strides, dense.data, NULL));
    view_matrices(contraction->sizes, groups, &dense, view);
    return OK;
}

/* ---- The products ---- */

static const void *matrix_at(const ContractionProducts *products, const Matrices *x, const int64_t *index) {
    int64_t offset = 0;
    for (int axis = 0; axis < products->batch.rank; axis++)
        offset += index[axis] * x->batch_strides[axis];
    return x->data + offset * dtype_size(products->dtype);
}

static Matrix as_operand(const ContractionProducts *products, const Matrices *x, const int64_t *index) {
    const bool transposed = x->column_stride != 1;
    return (Matrix){matrix_at(products, x, index), transposed ? x->column_stride : x->row_stride, transposed};
}

static Gemm product_number(const ContractionProducts *products, size_t number) {
    int64_t index[MAX_RANK];
    shape_unravel(&products->batch, (int64_t)number, index);
    return (Gemm){products->m,
                  products->n,
                  products->k,
                  as_operand(products, &products->a, index),
                  as_operand(products, &products->b, index),
                  .c = products->c + number * products->m * products->n * dtype_size(products->dtype),
                  .c_stride = products->n,
                  .alpha = 1,
                  .is_double = products->dtype == ONNXD_DOUBLE};
}

static void gemm_tile(void *argument, Tile tile) {
    for (size_t number = tile.begin; number < tile.end; number++) {
        const Gemm product = product_number(argument, number);
        gemm(&product);
    }
}

/* An item is a row of the result. */
#define DEFINE_PLAIN_TILE(name, T, Total)                                                   \
    static void name(void *argument, Tile tile) {                                           \
        const ContractionProducts *products = argument;                                     \
        const Matrices *a = &products->a, *b = &products->b;                                \
        int64_t index[MAX_RANK];                                                            \
        shape_unravel(&products->batch, (int64_t)(tile.begin / products->m), index);        \
        for (size_t item = tile.begin, row = item % products->m; item < tile.end; item++) { \
            const T *left = (const T *)matrix_at(products, a, index) + row * a->row_stride; \
            const T *right = matrix_at(products, b, index);                                 \
            for (size_t column = 0; column < products->n; column++) {                       \
                Total total = 0;                                                            \
                for (size_t i = 0; i < products->k; i++)                                    \
                    total += (Total)left[i * a->column_stride] *                            \
                             right[i * b->row_stride + column * b->column_stride];          \
                ((T *)products->c)[item * products->n + column] = total;                    \
            }                                                                               \
            if (++row == products->m) {                                                     \
                row = 0;                                                                    \
                shape_next(&products->batch, index);                                        \
            }                                                                               \
        }                                                                                   \
    }
DEFINE_PLAIN_TILE(plain_tile_f32, float, double)
DEFINE_PLAIN_TILE(plain_tile_f64, double, double)
DEFINE_PLAIN_TILE(plain_tile_integers, uint64_t, uint64_t)

static Status run_products(OpCall *call, ContractionProducts *products, size_t count) {
    const DType dtype = products->dtype;
    const double row_terms = (double)products->n * (double)products->k,
                 terms = row_terms * (double)products->m;
    if (!dtype_table[dtype].is_float || terms < TINY_PRODUCT)
        return op_parallel(call, count * products->m, 10 + 2 * row_terms,
                           dtype == ONNXD_FLOAT    ? plain_tile_f32
                           : dtype == ONNXD_DOUBLE ? plain_tile_f64
                                                   : plain_tile_integers,
                           products);
    if (terms < LARGE_PRODUCT && count > 1)
        return op_parallel(call, count, 300 + terms * PRODUCT_CYCLES_PER_TERM, gemm_tile, products);
    for (size_t number = 0; number < count; number++) {
        const Gemm product = product_number(products, number);
        TRY(product_run(call, &product));
        TRY(op_checkpoint(call));
    }
    return OK;
}

Status contract(const Contraction *contraction, const Labelled *a, const Labelled *b, Labelled *result) {
    LabelGroups groups;
    TRY(op_checkpoint(contraction->call));
    find_groups(contraction, a, b, &groups);
    Shape shape;
    int labels[MAX_RANK];
    Labelled dense;
    TRY(lay_out(contraction->sizes, (const LabelGroup *[]){&groups.batch, &groups.m, &groups.n}, &shape,
                labels, &dense));
    TRY(product_check_size(MAX(MAX(groups.m.size, groups.n.size), groups.k.size)));
    const Labelled *destination = contraction->destination;
    if (destination && memcmp(destination->strides, dense.strides, sizeof dense.strides) == 0)
        dense.data = destination->data;
    else
        TRY(op_scratch(contraction->call, shape_product(&shape, 0, shape.rank),
                       dtype_size(contraction->dtype), (void *)&dense.data));

    ContractionProducts products = {contraction->dtype, shape,         groups.m.size,
                                    groups.n.size,      groups.k.size, .c = dense.data};
    products.batch.rank = groups.batch.count;
    TRY(as_matrices(contraction, (const LabelGroup *[]){&groups.batch, &groups.m, &groups.k}, a,
                    &products.a));
    TRY(as_matrices(contraction, (const LabelGroup *[]){&groups.batch, &groups.k, &groups.n}, b,
                    &products.b));
    *result = dense;
    return run_products(contraction->call, &products, groups.batch.size);
}
