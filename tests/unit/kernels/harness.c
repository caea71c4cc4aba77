#include "tests/unit/kernels/harness.h"

#include "kernels/gemm/format.h"

#include <stdarg.h>
#include <stdio.h>

#define GUARD_SIZE 64
#define GUARD_BYTE 0xa5

const size_t test_counts[] = {0, 1, 3, 4, 7, 8, 15, 16, 17, 33, 64, 67, 130, 1025, 2051};

typedef struct TestBlock {
    struct TestBlock *next;
    uint8_t *data;
    size_t size, guard;
} TestBlock;

static TestBlock *test_blocks;
static const char *running = "setup";

void fail_at(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: %s FAILED with %s: ", file, line, running, isa_name(isa_active));
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _Exit(EXIT_FAILURE);
}

void check_near(const char *file, int line, double actual, double expected, double tolerance) {
    if (!is_near(actual, expected, tolerance))
        fail_at(file, line, "%.10g is not within %.3g of %.10g", actual, tolerance, expected);
}

static void *guarded_block(size_t size, size_t guard) {
    TestBlock *block = malloc(sizeof *block);
    void *data;
    assert_true(block && posix_memalign(&data, 64, size + guard) == 0);
    *block = (TestBlock){test_blocks, data, size, guard};
    test_blocks = block;
    memset(block->data + size, GUARD_BYTE, guard);
    return memset(data, 0, size);
}

void *test_block(size_t size) {
    return guarded_block(size, 0);
}

void *result_block(size_t size) {
    return memset(guarded_block(size, GUARD_SIZE), GUARD_BYTE, size);
}

float *test_floats(size_t count) {
    float *numbers = random_floats(count), *copy = test_block(count * sizeof *copy);
    memcpy(copy, numbers, count * sizeof *copy);
    free(numbers);
    return copy;
}

static void free_blocks(void) {
    while (test_blocks) {
        TestBlock *block = test_blocks;
        for (size_t i = 0; i < block->guard; i++)
            assert_true(block->data[block->size + i] == GUARD_BYTE);
        test_blocks = block->next;
        free(block->data);
        free(block);
    }
}

int run_kernel_tests(const struct CMUnitTest *tests, size_t count, int (*setup)(void **state)) {
    const char *named = getenv("KERNEL_ISA");
    int sets = 0;
    for (isa_active = ISA_generic; isa_active < ISA_COUNT; isa_active++) {
        if (named ? strcmp(named, isa_name(isa_active)) != 0 : !isa_supported(isa_active))
            continue;
        void *state = NULL;
        assert_true(!setup || setup(&state) == 0);
        for (size_t i = 0; i < count; i++) {
            running = tests[i].name;
            tests[i].run(&state);
            free_blocks();
        }
        if (!named)
            printf("  %zu tests passed with %s\n", count, isa_name(isa_active));
        sets++;
    }
    if (!sets)
        fprintf(stderr, "this build has no instruction set called %s\n", named);
    return !sets;
}

#ifdef EMULATED
void gemm(const Gemm *g) {
    (void)g;
    fail_msg("this build has no OpenBLAS");
}

void multiply_with_blas(const PackedGemm *product, GemmBlock block) {
    (void)product, (void)block;
    fail_msg("this build has no OpenBLAS");
}
#endif
