/* The attention core against a plain loop in double precision, and the steadiness of its paged form. */
#include "kernels/attention/attention.h"
#include "kernels/gemm/blas.h"
#include "tests/unit/kernels/harness.h"

#include <float.h>

#ifdef EMULATED
static const GemmRoute routes[] = {GEMM_PACKED};
#else
static const GemmRoute routes[] = {GEMM_PACKED, GEMM_OPENBLAS};
#endif

/* Memory that must be written before it counts. */
static float *poisoned(size_t count) {
    return memset(malloc(MAX(count, 1) * sizeof(float)), 0xff, count * sizeof(float));
}

static void run(const Attention *a, GemmRoute route, size_t threads) {
    AttentionPlan plan = attention_plan(a, route, threads);
    plan.surveys = calloc(plan.mask_rows + 1, sizeof *plan.surveys);
    float *scratch = poisoned(plan.scratch_floats), *row = poisoned(a->keys);
    for (size_t i = 0; i < plan.mask_rows; i++)
        attention_survey(&plan, i, row);
    for (size_t i = 0; i < plan.items; i++)
        attention_compute(&plan, i, scratch);
    free(plan.surveys);
    free(scratch);
    free(row);
}

static Heads random_heads(size_t batch, size_t rows, size_t heads, size_t size) {
    return (Heads){test_floats(batch * rows * heads * size), rows * heads * size, size, heads * size};
}

static Attention random_attention(size_t batch, size_t kv_heads, size_t group, size_t queries, size_t keys,
                                  size_t head_size, size_t value_size) {
    const size_t heads = kv_heads * group;
    return (Attention){batch,
                       heads,
                       queries,
                       keys,
                       head_size,
                       value_size,
                       kv_heads,
                       random_heads(batch, queries, heads, head_size),
                       random_heads(batch, keys, kv_heads, head_size),
                       random_heads(batch, keys, kv_heads, value_size),
                       random_heads(batch, queries, heads, value_size),
                       .scale = 0.7f};
}

static bool is_in_sight(const Attention *a, const AttentionSequence *s, size_t query, size_t key) {
    const int64_t distance = (int64_t)key - s->position - (int64_t)query;
    return key >= s->padding && !(a->before.is_limited && -distance > (int64_t)a->before.keys) &&
           !(a->after.is_limited && distance > (int64_t)a->after.keys);
}

static double plain_term(const Attention *a, size_t batch, size_t head, size_t query, size_t key) {
    const float *q = heads_row(&a->q, batch, head, query),
                *k = heads_row(&a->k, batch, head / (a->heads / a->kv_heads), key);
    double term = 0;
    for (size_t i = 0; i < a->head_size; i++)
        term += (double)q[i] * k[i] * a->scale;
    if (a->softcap)
        term = a->softcap * tanh(term / a->softcap);
    /* A large mask swallows the score, as it does in any float engine. */
    if (a->bias.data)
        term = (float)term + heads_row(&a->bias, batch, head, query)[key];
    if (a->keep.data &&
        ((uint8_t *)a->keep.data)[heads_offset(&a->keep, batch, head, query) + key] != a->keeps_when)
        term = a->fill;
    return a->mask.data ? (float)term + heads_row(&a->mask, batch, head, query)[key] : term;
}

static void check_row(const Attention *a, size_t batch, size_t head, size_t query, double tolerance) {
    const AttentionSequence s = attention_sequence(a, batch);
    double terms[400], sums[100] = {0}, largest = a->sinks ? a->sinks[head] : -INFINITY;
    for (size_t key = 0; key < s.keys; key++) {
        terms[key] = is_in_sight(a, &s, query, key) ? plain_term(a, batch, head, query, key) : -INFINITY;
        largest = fmax(largest, terms[key]);
    }
    double total = a->sinks ? exp(a->sinks[head] - largest) : 0;
    for (size_t key = 0; key < s.keys; key++) {
        if (!is_in_sight(a, &s, query, key))
            continue;
        const double weight = exp(terms[key] - largest);
        const float *v = heads_row(&a->v, batch, head / (a->heads / a->kv_heads), key);
        total += weight;
        for (size_t i = 0; i < a->value_size; i++)
            sums[i] += weight * v[i];
    }
    const float *out = heads_row(&a->out, batch, head, query);
    for (size_t i = 0; i < a->value_size; i++)
        assert_near(out[i], total == 0 ? 0 : sums[i] / total, tolerance);
}

static void check_output(const Attention *a, double tolerance) {
    for (size_t batch = 0; batch < a->batch; batch++)
        for (size_t head = 0; head < a->heads; head++)
            for (size_t query = 0; query < attention_sequence(a, batch).queries; query++)
                check_row(a, batch, head, query, tolerance);
}

static void check(const Attention *a, double tolerance) {
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        memset(a->out.data, 0x7f, a->batch * a->out.batch_stride * sizeof(float));
        run(a, routes[i], 1 + 4 * (a->keys % 2));
        check_output(a, tolerance);
    }
}

static void sizes_and_windows(void **state) {
    (void)state;
    static const size_t sizes[][5] = {{1, 1, 1, 1, 1},     {1, 2, 70, 65, 67}, {3, 1, 131, 64, 64},
                                      {1, 4, 17, 32, 32},  {1, 53, 47, 8, 48}, {2, 5, 64, 5, 96},
                                      {1, 101, 193, 3, 5}, {1, 3, 0, 2, 2}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const size_t *size = sizes[i];
        Attention a = random_attention(2, 2, size[0], size[1], size[2], size[3], size[4]);
        check(&a, 5e-6);
        a.position = (int64_t)a.keys - (int64_t)a.queries;
        a.after = (AttentionReach){true, 0};
        check(&a, 5e-6);
        a.before = (AttentionReach){true, 20};
        a.after.keys = 3;
        a.softcap = 2;
        a.sinks = (const float[]){0, 3, -1, 200, 1, -200};
        check(&a, 5e-6);
    }
}

static void sequences_of_different_lengths(void **state) {
    (void)state;
    Attention a = random_attention(4, 2, 2, 79, 79, 16, 16);
    a.sequences = (const AttentionSequence[]){{1, 1}, {70, 70}, {0, 0}, {79, 79, .padding = 18}};
    *heads_row(&a.v, 1, 0, 69) = *heads_row(&a.v, 1, 1, 70) = *heads_row(&a.k, 3, 0, 4) = NAN;
    check(&a, 5e-6);
    a.after.is_limited = true;
    check(&a, 5e-6);
}

enum { MASK_SIZE = 70, MASK_COUNT = MASK_SIZE * MASK_SIZE };

/* Causal with padding on the left, so that the first rows are all masked. */
static void check_masks(Attention a, float hidden, double tolerance) {
    float mask[MASK_COUNT], padding[MASK_SIZE];
    uint8_t flags[MASK_COUNT];
    for (size_t i = 0; i < MASK_COUNT; i++) {
        const size_t query = i / MASK_SIZE, key = i % MASK_SIZE;
        flags[i] = key <= query;
        padding[key] = key < 19 ? hidden : 0;
        mask[i] = key < 19 || key > query ? hidden : query % 3 ? 0 : (float)key / 50;
    }
    mask[30 * MASK_SIZE + 66] = NAN;
    a.bias = (Heads){mask, .row_stride = MASK_SIZE};
    check(&a, tolerance);
    a.mask = (Heads){padding};
    check(&a, tolerance);
    a.bias.data = NULL;
    a.after.is_limited = true;
    check(&a, tolerance);
    a.after.is_limited = false;
    a.keep = (Heads){(float *)flags, .row_stride = MASK_SIZE};
    a.keeps_when = true;
    a.fill = hidden;
    check(&a, tolerance);
    a.bias.data = mask;
    a.fill = 0;
    check(&a, tolerance);
}

static void masks_mean_what_the_formula_says(void **state) {
    (void)state;
    Attention a = random_attention(1, 2, 1, MASK_SIZE, MASK_SIZE, 4, 4);
    check_masks(a, -INFINITY, 5e-6);
    check_masks(a, -FLT_MAX, 5e-6);
    check_masks(a, -10000, 2e-3);
    check_masks(a, -5, 5e-6);
    /* One head has a score that outweighs its mask, and the other a NaN under it. */
    a.k.data[68 * a.k.row_stride] = 1e9f;
    a.v.data[2 * a.v.row_stride + a.v.head_stride] = NAN;
    check_masks(a, -10000, 2e-3);
    a.k.data[68 * a.k.row_stride] = NAN;
    check_masks(a, -INFINITY, 5e-6);
}

enum { TOKENS = 140, PAGES = CEIL_DIV(TOKENS, ATTENTION_PAGE_KEYS), OTHER_LAYER = 32 };

/* Reads the one sequence of `whole` into pages, so many tokens at a time. */
static void read_in_pieces(const Attention *whole, GemmRoute route, size_t threads, size_t piece) {
    const size_t floats = attention_page_floats(whole->kv_heads, whole->head_size, whole->value_size);
    float *pages[PAGES];
    for (size_t i = 0; i < PAGES; i++)
        pages[i] = poisoned(OTHER_LAYER + floats);
    memset(whole->out.data, 0x7f, whole->out.batch_stride * sizeof(float));
    for (size_t past = 0; past < TOKENS; past += piece) {
        const size_t rows = MIN(piece, TOKENS - past);
        Attention a = *whole;
        a.sequences = &(AttentionSequence){rows, past + rows, (int64_t)past, 0, pages, past};
        a.is_paged = true;
        a.page_offset = OTHER_LAYER;
        Heads *const parts[] = {&a.q, &a.k, &a.v, &a.out};
        for (size_t i = 0; i < COUNT_OF(parts); i++)
            parts[i]->data = heads_row(parts[i], 0, 0, past);
        for (size_t head = 0; head < a.kv_heads; head++)
            attention_append_head(&a, 0, head);
        run(&a, route, threads);
    }
    for (size_t i = 0; i < PAGES; i++)
        free(pages[i]);
}

static void check_steadiness(const Attention *a) {
    static const size_t pieces[] = {1, 2, 3, 5, 7, 33, 64, 65, TOKENS};
    const size_t bytes = a->out.batch_stride * sizeof(float);
    read_in_pieces(a, routes[COUNT_OF(routes) - 1], 1, 33);
    check_output(a, 5e-6);
    read_in_pieces(a, GEMM_PACKED, 1, TOKENS);
    check_output(a, 5e-6);
    float *expected = memcpy(malloc(bytes), a->out.data, bytes);
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        read_in_pieces(a, GEMM_PACKED, 1 + i, pieces[i]);
        assert_memory_equal(a->out.data, expected, bytes);
    }
    free(expected);
}

static void pages_are_steady(void **state) {
    (void)state;
    Attention a = random_attention(1, 2, 2, TOKENS, TOKENS, 6, 20);
    a.after.is_limited = true;
    a.v.data[100 * a.v.row_stride] = INFINITY;
    check_steadiness(&a);
    a.before = (AttentionReach){true, 70};
    a.softcap = 3;
    a.sinks = (const float[]){0, 1, 2, 3};
    check_steadiness(&a);
}

static int start_blas(void **state) {
    (void)state;
#ifndef EMULATED
    assert_false(blas_start(isa_active));
#endif
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_and_windows),
        cmocka_unit_test(sequences_of_different_lengths),
        cmocka_unit_test(masks_mean_what_the_formula_says),
        cmocka_unit_test(pages_are_steady),
    };
    return RUN_ON_EACH_ISA(tests, start_blas);
}
