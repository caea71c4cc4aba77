/* Which products really reach OpenBLAS. This program's own cblas_* count each call and pass it on. */
#include "tests/unit/support.h"

#include <cblas.h>
#include <dlfcn.h>

static atomic_int calls;

static void *count_call(const char *name) {
    calls++;
    return dlsym(RTLD_NEXT, name);
}

#define PASS_ON(name, ...) ((__typeof__(&name))count_call(#name))(__VA_ARGS__)
/* The parameters are named as in cblas.h. */
#define DEFINE_GEMM(name, Real)                                                                            \
    void name(enum CBLAS_ORDER Order, enum CBLAS_TRANSPOSE TransA, enum CBLAS_TRANSPOSE TransB, blasint M, \
              blasint N, blasint K, Real alpha, const Real A[], blasint lda, const Real B[], blasint ldb,  \
              Real beta, Real C[], blasint ldc) {                                                          \
        PASS_ON(name, Order, TransA, TransB, M, N, K, alpha, A, lda, B, ldb, beta, C, ldc);                \
    }
DEFINE_GEMM(cblas_sgemm, float)
DEFINE_GEMM(cblas_dgemm, double)

void cblas_sgemv(enum CBLAS_ORDER order, enum CBLAS_TRANSPOSE trans, blasint m, blasint n, float alpha,
                 const float *a, blasint lda, const float *x, blasint incx, float beta, float *y,
                 blasint incy) {
    PASS_ON(cblas_sgemv, order, trans, m, n, alpha, a, lda, x, incx, beta, y, incy);
}

typedef struct {
    const char *op;
    Shape x, weights;
    double terms; /* in each sum */
} Product;

static const Product products[] = {
    {"MatMul", {2, {5, 7}}, {2, {7, 3}}, 7},
    {"MatMul", {2, {1, 7}}, {2, {7, 3}}, 7},
    {"Gemm", {2, {5, 7}}, {2, {7, 3}}, 7},
    {"Conv", {4, {1, 3, 6, 6}}, {4, {8, 3, 1, 1}}, 3},
    {"Conv", {4, {1, 3, 6, 6}}, {4, {8, 3, 3, 3}}, 27},
    {"Conv", {4, {1, 32, 6, 6}}, {4, {32, 32, 3, 3}}, 288},
    {"Attention", {4, {1, 2, 9, 4}}, {4, {1, 2, 5, 4}}, 1},
    {"Attention", {4, {1, 2, 1, 4}}, {4, {1, 2, 5, 4}}, 1},
};

static Value *ones(DType dtype, const Shape *shape) {
    Value *floats = filled_tensor(shape, 1), *tensor;
    assert_ok(tensor_new(NULL, dtype, shape, &tensor));
    onnxd_convert(ONNXD_FLOAT, floats->data, dtype, tensor->data, tensor->count);
    value_release(floats);
    return tensor;
}

static int calls_in_a_run(onnxd_engine *engine, const Product *product, DType dtype, bool constant) {
    Value *inputs[] = {ones(dtype, &product->x), ones(dtype, &product->weights)};
    const Builder builder = build_model();
    build_input(builder, "x", dtype);
    if (constant)
        build_constant(builder, "w", value_retain(inputs[1]));
    else
        build_input(builder, "w", dtype);
    const char *values = strcmp(product->op, "Attention") == 0 ? "w" : NULL;
    build_node(builder, product->op, NAMES("x", "w", values), NAMES("y"));
    build_output(builder, "y");
    onnxd_model *model = build_finish(builder, engine);
    onnxd_run *run;
    assert_ok(onnxd_run_new(model, &(onnxd_run_options){inputs}, &run));
    calls = 0;
    assert_ok(onnxd_run_wait(run));
    assert_near(tensor_double(onnxd_run_output(run, 0), 0), product->terms, 1e-2);
    onnxd_run_free(run);
    onnxd_model_release(model);
    value_release(inputs[0]);
    value_release(inputs[1]);
    return calls;
}

static void only_constant_floats_leave_openblas(void **state) {
    const char *gemm = *state;
    onnxd_engine *engine;
    assert_ok(onnxd_engine_new(&(onnxd_engine_options){.threads = 1, .gemm = gemm}, &engine));
    const bool packs = strcmp(gemm, "auto") == 0 && strcmp(onnxd_engine_describe(engine).isa, "generic") != 0;
    for (const Product *product = products; product < products + COUNT_OF(products); product++) {
        assert_int_equal(calls_in_a_run(engine, product, ONNXD_FLOAT, true) == 0, packs);
        assert_true(calls_in_a_run(engine, product, ONNXD_DOUBLE, true) > 0);
        assert_true(packs || calls_in_a_run(engine, product, ONNXD_FLOAT, false) > 0);
    }
    onnxd_engine_free(engine);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(only_constant_floats_leave_openblas, "openblas"),
        cmocka_unit_test_prestate(only_constant_floats_leave_openblas, "auto"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
