#include "engine/ops/fused/dense_int8.h"

#include "engine/ops/linalg/product.h"
#include "kernels/gemm/bytes_rounding.h"

/* Below these, rounding a row costs about what it saves. That also spares a classifier's last product. */
#define SHORTEST_SIDE 64
#define FEWEST_WEIGHTS ((size_t)1 << 14)
#define ROUNDING_CYCLES_PER_ELEMENT 0.25

bool int8_suits(size_t k, size_t n) {
    return MIN(k, n) >= SHORTEST_SIDE && k * n >= FEWEST_WEIGHTS && k <= ROUNDED_MOST_TERMS;
}

typedef struct {
    const float *x;
    size_t k, stride;
    uint8_t *bytes;
    float *scales;
    int32_t *zeros;
} ByteRows;

static void round_rows(void *argument, Tile tile) {
    const ByteRows *rows = argument;
    for (size_t i = tile.begin; i < tile.end; i++)
        rounding_kernels()->row(rows->x + i * rows->k, rows->k, rows->bytes + i * rows->stride,
                                &rows->scales[i], &rows->zeros[i]);
}

/* Takes the weights' scales into the epilogue's. */
static Status join_scales(OpCall *call, const RoundedMatrix *weights, Epilogue *epilogue) {
    float *joined = NULL;
    if (epilogue->scale)
        TRY(op_scratch(call, weights->packed.n, sizeof *joined, (void *)&joined));
    for (size_t i = 0; joined && i < weights->packed.n; i++)
        joined[i] = weights->scales[i] * epilogue->scale[i];
    epilogue->scale = joined ? joined : weights->scales;
    return OK;
}

Status int8_multiply(OpCall *call, const float *x, size_t rows, const RoundedMatrix *weights,
                     Epilogue epilogue, float *y) {
    const PackedMatrix *b = &weights->packed;
    ByteRows left = {x, b->k, ROUND_UP(b->k, 64)};
    TRY(op_scratch(call, rows, left.stride, (void *)&left.bytes));
    TRY(op_scratch(call, rows, sizeof *left.scales, (void *)&left.scales));
    TRY(op_scratch(call, rows, sizeof *left.zeros, (void *)&left.zeros));
    TRY(op_parallel(call, rows, (double)b->k * ROUNDING_CYCLES_PER_ELEMENT, round_rows, &left));
    TRY(join_scales(call, weights, &epilogue));
    const IntegerTerms terms = {.a_zeros = left.zeros, .a_scales = left.scales, .result = RESULT_FLOAT};
    return product_run_packed(
        call, &(PackedGemm){rows, left.bytes, left.stride, b, y, b->n, epilogue, .integers = &terms});
}
