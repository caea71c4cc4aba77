/* Hypervisors and emulators have been known to report instructions that they get wrong. */
#include "kernels/quant/integer_gemm.h"

#ifdef __x86_64__

enum { ROWS = 7, DEPTH = 18, COLUMNS = INTEGER_MAX_PANEL };

bool vnni_self_check(void) {
    uint8_t a[ROWS * DEPTH];
    int8_t b[DEPTH * COLUMNS];
    for (int i = 0; i < ROWS * DEPTH; i++)
        a[i] = i < DEPTH ? UINT8_MAX : (uint8_t)(i * 89);
    for (int i = 0; i < DEPTH * COLUMNS; i++)
        b[i] = (int8_t)(i % COLUMNS == 0 ? INT8_MAX : i % COLUMNS == 1 ? INT8_MIN : i * 37 % 251 - 125);

    int32_t quads[CEIL_DIV(DEPTH, 4) * COLUMNS], sums[COLUMNS], c[ROWS * COLUMNS], zeros[ROWS] = {0};
    const PackedIntegers packed = {DEPTH, COLUMNS, quads, sums};
    integer_kernels_avx512.pack(&packed, (Strided){b, COLUMNS, 1}, false);
    integer_multiply_vnni(&(IntegerGemm){a, &packed, zeros, .c = c, .c_stride = COLUMNS},
                          (GemmBlock){0, ROWS, 0, COLUMNS});

    for (int i = 0; i < ROWS * COLUMNS; i++) {
        int32_t expected = 0;
        for (int k = 0; k < DEPTH; k++)
            expected += a[i / COLUMNS * DEPTH + k] * b[k * COLUMNS + i % COLUMNS];
        if (c[i] != expected)
            return false;
    }
    return true;
}

#else

bool vnni_self_check(void) {
    return false;
}

#endif
