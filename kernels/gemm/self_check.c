#include "kernels/gemm/bytes.h"

#include <stdalign.h>

enum { ROWS = 7, DEPTH = 18, COLUMNS = GEMM_WIDEST_PANEL };

bool gemm_self_check(void) {
    uint8_t a[ROWS * DEPTH];
    int8_t b[DEPTH * COLUMNS];
    for (int i = 0; i < ROWS * DEPTH; i++)
        a[i] = i < DEPTH ? UINT8_MAX : (uint8_t)(i * 89);
    for (int i = 0; i < DEPTH * COLUMNS; i++)
        b[i] = (int8_t)(i % COLUMNS == 0 ? INT8_MAX : i % COLUMNS == 1 ? INT8_MIN : i * 37 % 251 - 125);

    alignas(64) char memory[4 * sizeof b]; /* as if every vector were spilled */
    int32_t c[ROWS * COLUMNS];
    const PackedMatrix packed = {GEMM_PACKED, DEPTH, COLUMNS, memory, WEIGHTS_BYTES};
    gemm_pack_bytes(&packed, (Strided){b, COLUMNS, 1}, false);
    gemm_packed(&(PackedGemm){ROWS, a, DEPTH, &packed, c, COLUMNS,
                              .integers = &(IntegerTerms){.result = RESULT_INT32}});

    for (int i = 0; i < ROWS * COLUMNS; i++) {
        int32_t expected = 0;
        for (int k = 0; k < DEPTH; k++)
            expected += a[i / COLUMNS * DEPTH + k] * b[k * COLUMNS + i % COLUMNS];
        if (c[i] != expected)
            return false;
    }
    return true;
}
