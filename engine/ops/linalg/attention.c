/* Scores exist only for a block of queries at a time, so they stay in cache. On the packed route a head's K
 * and V are packed once for all its blocks, unless the queries are too few to repay it. */
#include "engine/ops/linalg/attention.h"

#include "engine/ops/linalg/product.h"

#define SCORE_BLOCK_FLOATS 24576
#define FEWEST_QUERIES_PACKED 3

typedef enum { WITH_BLAS, WITH_PACKING, ROW_BY_ROW } Method;

typedef struct {
    const Attention *attention;
    Method method;
    size_t block_rows, blocks; /* of one head */
    size_t score_stride, k_floats, v_floats;
} Job;

/* One block of queries of one head. */
typedef struct {
    size_t batch, head, first, rows;
    Matrix k, v; /* as [head_size, keys] and [keys, value_size] */
    PackedMatrix packed_k, packed_v;
    float *scores;
} Block;

/* c[rows, n] = a[rows, k] b, by dot products or scaled rows, whichever reads b in order. */
static void multiply_rows(const PackedGemm *product, Matrix b) {
    const VectorKernels *vectors = vector_kernels();
    const size_t k = product->b->k, n = product->b->n;
    for (size_t row = 0; row < product->m; row++) {
        const float *a = (const float *)product->a + row * product->a_stride;
        float *c = (float *)product->c + row * product->c_stride;
        if (b.transposed)
            vectors->dot_rows(a, b.data, b.stride, n, k, c);
        else
            vectors->combine_rows(a, b.data, b.stride, k, n, c);
    }
}

static void multiply(Method method, const PackedGemm *p, Matrix b) {
    if (method == WITH_PACKING)
        gemm_packed(p);
    else if (method == ROW_BY_ROW)
        multiply_rows(p, b);
    else
        gemm(&(Gemm){p->m, p->b->n, p->b->k, {p->a, p->a_stride}, b, p->c, p->c_stride, 1, 0});
}

static void weigh_row(const Attention *a, const Block *block, size_t query, float *terms) {
    const VectorKernels *vectors = vector_kernels();
    const float *mask = a->mask.data ? heads_row(&a->mask, block->batch, block->head, query) : NULL;
    float scale = a->scale;
    if (a->adjust_scores) {
        vectors->affine(terms, scale, 0, terms, a->keys);
        if (mask)
            vectors->accumulate(mask, 1, terms, a->keys);
        a->adjust_scores(a->user, block->batch, block->head, query, terms);
        scale = 1;
        mask = NULL;
    }
    if (!vectors->softmax(terms, scale, mask, terms, a->keys) && a->zero_undefined_rows)
        memset(terms, 0, a->keys * sizeof *terms);
    if (a->adjust_weights)
        a->adjust_weights(a->user, block->batch, block->head, query, terms);
}

static void prefetch_row(const Heads *heads, size_t batch, size_t head, size_t row, size_t length) {
    const float *start = heads_row(heads, batch, head, row);
    for (size_t at = 0; at < length; at += 16)
        __builtin_prefetch(start + at, 0, 2);
}

/* A head's rows lie too far apart for the CPU to foresee, so each query fetches one row of the next head. */
static void prefetch_next_head(const Attention *a, const Block *block, size_t row) {
    const bool wraps = block->head + 1 == a->heads;
    const size_t batch = block->batch + wraps, head = wraps ? 0 : block->head + 1;
    if (batch < a->batch && a->kv_heads == a->heads && !a->k_transposed && row < a->keys) {
        prefetch_row(&a->q, batch, head, row, a->head_size);
        prefetch_row(&a->k, batch, head, row, a->head_size);
        prefetch_row(&a->v, batch, head, row, a->value_size);
    }
}

static void attend(const Job *job, const Block *block) {
    const Attention *a = job->attention;
    const float *q = heads_row(&a->q, block->batch, block->head, block->first);
    float *out = heads_row(&a->out, block->batch, block->head, block->first);
    multiply(
        job->method,
        &(PackedGemm){block->rows, q, a->q.row_stride, &block->packed_k, block->scores, job->score_stride},
        block->k);
    for (size_t row = 0; row < block->rows; row++) {
        prefetch_next_head(a, block, block->first + row);
        weigh_row(a, block, block->first + row, block->scores + row * job->score_stride);
    }
    multiply(job->method,
             &(PackedGemm){block->rows, block->scores, job->score_stride, &block->packed_v, out,
                           a->out.row_stride},
             block->v);
}

static void attention_tile(void *argument, Tile tile) {
    const Job *job = argument;
    const Attention *a = job->attention;
    float *scratch = tile.scratch;
    Block block = {.packed_k = {GEMM_PACKED, a->head_size, a->keys, scratch},
                   .packed_v = {GEMM_PACKED, a->keys, a->value_size, scratch + job->k_floats},
                   .scores = scratch + job->k_floats + job->v_floats};
    for (size_t item = tile.begin; item < tile.end; item++) {
        block.batch = item / job->blocks / a->heads;
        block.head = item / job->blocks % a->heads;
        const size_t kv_head = block.head / (a->heads / a->kv_heads);
        const float *k = heads_row(&a->k, block.batch, kv_head, 0),
                    *v = heads_row(&a->v, block.batch, kv_head, 0);
        const bool packed_already = item > tile.begin && block.k.data == k && block.v.data == v;
        block.k = (Matrix){k, a->k.row_stride, !a->k_transposed};
        block.v = (Matrix){v, a->v.row_stride};
        if (job->method == WITH_PACKING && !packed_already) {
            gemm_pack(&block.packed_k, block.k);
            gemm_pack(&block.packed_v, block.v);
        }
        const size_t part = item % job->blocks, end = a->queries * (part + 1) / job->blocks;
        for (block.first = a->queries * part / job->blocks; block.first < end; block.first += block.rows) {
            block.rows = MIN(job->block_rows, end - block.first);
            attend(job, &block);
        }
    }
}

Status attention_run(OpCall *call, const Attention *a) {
    const size_t heads = a->batch * a->heads, step = gemm_row_step(), line = 16;
    if (!heads || !a->queries)
        return OK;
    TRY(product_check_size(MAX(MAX(a->keys + line, a->queries), MAX(a->head_size, a->value_size))));
    TRY(product_check_size(
        MAX(MAX(a->q.row_stride, a->k.row_stride), MAX(a->v.row_stride, a->out.row_stride))));
    Job job = {a, call->route == GEMM_OPENBLAS         ? WITH_BLAS
                  : a->queries < FEWEST_QUERIES_PACKED ? ROW_BY_ROW
                                                       : WITH_PACKING};
    job.score_stride = ROUND_UP(MAX(a->keys, (size_t)1), line);
    job.block_rows =
        MIN(CLAMP(SCORE_BLOCK_FLOATS / job.score_stride / step, (size_t)4, (size_t)24) * step, a->queries);
    if (job.method == WITH_PACKING) {
        job.k_floats = gemm_packed_count(GEMM_PACKED, a->head_size, a->keys);
        job.v_floats = gemm_packed_count(GEMM_PACKED, a->keys, a->value_size);
    }
    /* A head is cut into parts only to feed idle workers, or to keep each part short. */
    const double head_cycles = attention_flops(a) / (double)heads / 2 * PRODUCT_CYCLES_PER_TERM +
                               (double)a->queries * (60 + (double)a->keys);
    const size_t threads = op_threads(call), for_workers = threads > 1 ? CEIL_DIV(3 * threads, heads) : 1;
    job.blocks = MIN(MAX(for_workers, (size_t)(head_cycles / 1e7)), CEIL_DIV(a->queries, job.block_rows));
    const size_t floats = job.k_floats + job.v_floats + job.block_rows * job.score_stride;
    return op_parallel_scratch(call, heads * job.blocks, head_cycles / (double)job.blocks,
                               floats * sizeof(float), attention_tile, &job);
}
