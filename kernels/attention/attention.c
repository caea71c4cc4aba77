/* An item is some rows of one sequence that read the same head of K and V: its queries in order, each with
 * all the heads of the group, so that one query's heads share a pass over the keys. It is computed in blocks
 * of rows: scores, weights, values. Each page stays in the first cache while a block's rows go past it. */
#include "kernels/attention/pages.h"
#include "kernels/attention/weights.h"
#include "kernels/gemm/gemm.h"

#include <math.h>
#include <string.h>

#define MOST_BLOCK_ROWS 48
#define ROW_STEP 6
#define BLOCK_SCORES 24576
#define FEWEST_ROWS_PACKED 3
#define LONGEST_PART_CYCLES 1e7
/* A term this far below the largest has a weight of exactly zero. */
#define VANISHING_GAP 100

/* ---- Planning ---- */

static size_t rows_of(const Attention *a, const AttentionSequence *sequence) {
    return sequence->queries * (a->heads / a->kv_heads);
}

static bool packs(const AttentionPlan *plan, const AttentionSequence *sequence) {
    return plan->route == GEMM_PACKED && !plan->attention->is_paged &&
           rows_of(plan->attention, sequence) >= FEWEST_ROWS_PACKED;
}

/* Of one head of K and V. Reading them costs about as much as four more rows. */
static double cycles_of(const Attention *a, const AttentionSequence *sequence) {
    const KeyRange typical = window_of(a, sequence, sequence->queries / 2);
    const double per_key = (double)(a->head_size + a->value_size) / 16 + 1;
    return (double)(rows_of(a, sequence) + 4) * (60 + (double)(typical.end - typical.begin) * per_key);
}

static size_t parts_of(const AttentionPlan *plan, const AttentionSequence *sequence) {
    const size_t most = CEIL_DIV(rows_of(plan->attention, sequence), plan->block_rows);
    return (size_t)fmin(ceil(cycles_of(plan->attention, sequence) / plan->part_cycles), (double)most);
}

static size_t query_stride(const Attention *a) {
    return ROUND_UP(a->head_size + 1, ATTENTION_LINE);
}

AttentionPlan attention_plan(const Attention *a, GemmRoute route, size_t threads) {
    AttentionPlan plan = {a, route};
    const size_t distinct = a->sequences ? a->batch : 1;
    size_t keys = a->scores ? a->keys : 0, packed_keys = 0, rows = 1;
    double cycles = 0;
    for (size_t i = 0; i < distinct; i++) {
        const AttentionSequence sequence = attention_sequence(a, i);
        keys = MAX(keys, sequence.keys);
        packed_keys = packs(&plan, &sequence) ? keys : packed_keys;
        rows = MAX(rows, rows_of(a, &sequence));
        cycles += cycles_of(a, &sequence) * (double)(a->kv_heads * (a->sequences ? 1 : a->batch));
    }
    /* An odd number of lines spreads the rows over the cache's sets. */
    plan.score_stride = (CEIL_DIV(keys, ATTENTION_LINE) | 1) * ATTENTION_LINE;
    plan.block_rows = CLAMP(BLOCK_SCORES / plan.score_stride / ROW_STEP * ROW_STEP, 24, MOST_BLOCK_ROWS);
    plan.block_rows = MIN(plan.block_rows, rows);
    /* A head is cut into parts only to feed idle workers, or to keep each part short. */
    plan.part_cycles =
        threads > 1 ? fmin(cycles / (double)(3 * threads), LONGEST_PART_CYCLES) : LONGEST_PART_CYCLES;
    for (size_t i = 0; i < distinct; i++) {
        const AttentionSequence sequence = attention_sequence(a, i);
        const size_t parts = parts_of(&plan, &sequence);
        plan.parts = MAX(plan.parts, parts);
        plan.item_cycles = fmax(plan.item_cycles, parts ? cycles_of(a, &sequence) / (double)parts : 0);
    }
    plan.items = a->batch * a->kv_heads * plan.parts;
    plan.scratch_floats = plan.block_rows * (query_stride(a) + plan.score_stride + page_value_stride(a)) +
                          CEIL_DIV(packed_keys, ATTENTION_PAGE_KEYS) * page_head_floats(a);
    plan_surveys(&plan);
    return plan;
}

/* ---- The two products ---- */

typedef struct {
    const AttentionPlan *plan;
    const Attention *a;
    AttentionSequence sequence;
    size_t batch, kv_head;
    float *queries, *scores, *sums; /* of one block */
    float *packed;                  /* pages made from the tensors, or NULL */
    KeyRange keys;                  /* all that the item's rows could see */
    float key_magnitude;            /* negative until it is needed; NaN if a value is not finite */
} HeadWork;

static const float *page_at(const HeadWork *work, size_t key) {
    const size_t page = key / ATTENTION_PAGE_KEYS;
    return work->packed ? work->packed + page * page_head_floats(work->a)
                        : page_of_head(work->a, work->sequence.pages, page, work->kv_head);
}

static void multiply_page(const HeadWork *work, const PageProduct *p) {
    if (work->plan->route == GEMM_PACKED)
        attention_loops()->multiply(p);
    else
        gemm(&(Gemm){p->rows,
                     p->columns,
                     p->depth,
                     {p->a, p->a_stride},
                     {p->b, p->b_stride},
                     p->c,
                     p->c_stride,
                     1,
                     p->continues});
}

/* With rows too few to repay packing, by dot products or scaled rows, whichever reads b in order. */
static void multiply_tensor(const HeadWork *work, const Gemm *g) {
    if (work->plan->route == GEMM_OPENBLAS) {
        gemm(g);
        return;
    }
    for (size_t row = 0; row < g->m; row++) {
        const float *a = (const float *)g->a.data + row * g->a.stride;
        float *c = (float *)g->c + row * g->c_stride;
        if (g->b.transposed)
            vector_kernels()->dot_rows(a, g->b.data, g->b.stride, g->n, g->k, c);
        else
            vector_kernels()->combine_rows(a, g->b.data, g->b.stride, g->k, g->n, c);
    }
}

static void compute_scores(const HeadWork *work, size_t rows, KeyRange keys) {
    const Attention *a = work->a;
    const size_t stride = work->plan->score_stride;
    if (!work->packed && !a->is_paged) {
        const float *k = tensor_key(a, work->batch, work->kv_head, keys.begin);
        multiply_tensor(work, &(Gemm){rows,
                                      keys.end - keys.begin,
                                      a->head_size,
                                      {work->queries, query_stride(a)},
                                      {k, a->k.row_stride, !a->k_transposed},
                                      work->scores + keys.begin,
                                      stride,
                                      1});
        return;
    }
    const size_t end = ROUND_UP(keys.end, ATTENTION_LINE);
    for (size_t key = keys.begin / ATTENTION_LINE * ATTENTION_LINE, count; key < end; key += count) {
        count = page_run(key, end);
        const float *next = key + count < end ? page_at(work, key + count)
                                              : page_at(work, keys.begin) + page_values_offset(a);
        multiply_page(work, &(PageProduct){rows, count, a->head_size, work->queries,
                                           page_at(work, key) + key % ATTENTION_PAGE_KEYS, work->scores + key,
                                           query_stride(a), ATTENTION_PAGE_KEYS, stride, false, next});
    }
}

static void compute_sums(const HeadWork *work, size_t first, size_t rows, KeyRange keys) {
    const Attention *a = work->a;
    const size_t stride = work->plan->score_stride, width = page_value_stride(a);
    const float *weights = work->scores + first * stride;
    float *sums = work->sums + first * width;
    if (keys.begin == keys.end) {
        memset(sums, 0, rows * width * sizeof *sums);
    } else if (!work->packed && !a->is_paged) {
        const float *v = heads_row(&a->v, work->batch, work->kv_head, keys.begin);
        multiply_tensor(work, &(Gemm){rows,
                                      a->value_size,
                                      keys.end - keys.begin,
                                      {weights + keys.begin, stride},
                                      {v, a->v.row_stride},
                                      sums,
                                      width,
                                      1});
    } else {
        for (size_t key = keys.begin, count; key < keys.end; key += count) {
            count = page_run(key, keys.end);
            const float *v = page_at(work, key) + page_values_offset(a) + key % ATTENTION_PAGE_KEYS * width,
                        *next =
                            key + count < keys.end ? page_at(work, key + count) + page_values_offset(a) : v;
            multiply_page(work, &(PageProduct){rows, width, count, weights + key, v, sums, stride, width,
                                               width, key > keys.begin, next});
        }
    }
}

/* ---- Blocks ---- */

/* No score of the scaled query is larger in size. NaN if a key or value that it might skip is not finite. */
static float score_bound(HeadWork *work, const float *query) {
    const Attention *a = work->a;
    const AttentionLoops *loops = attention_loops();
    if (work->key_magnitude < 0) {
        const size_t row = work->keys.begin, count = work->keys.end - work->keys.begin;
        const float *k = tensor_key(a, work->batch, work->kv_head, row),
                    *v = heads_row(&a->v, work->batch, work->kv_head, row);
        work->key_magnitude = !isfinite(loops->magnitude(v, a->v.row_stride, count, a->value_size)) ? NAN
                              : a->k_transposed ? loops->magnitude(k, a->k.row_stride, a->head_size, count)
                                                : loops->magnitude(k, a->k.row_stride, count, a->head_size);
    }
    return loops->magnitude(query, 0, 1, a->head_size) * work->key_magnitude * (float)a->head_size;
}

/* The survey's gap is to the mask's largest term, so it proves something only if the window holds that. */
static void skip_masked_keys(HeadWork *work, const float *query, QueryRow *row) {
    const MaskSurvey *survey = survey_of(work->plan, row);
    const KeyRange left = {MAX(row->keys.begin, survey->begin), MIN(row->keys.end, survey->end)};
    const bool holds_largest =
        survey->is_plain ? left.begin < left.end : left.begin == survey->begin && left.end == survey->end;
    const bool skips = left.begin > row->keys.begin || left.end < row->keys.end;
    if (holds_largest && (!skips || 2 * score_bound(work, query) + VANISHING_GAP < survey->gap)) {
        row->keys = left;
        row->is_unmasked = survey->is_plain;
    }
}

/* Describes and scales the rows from number `first` on. Returns a range that holds the keys of them all. */
static KeyRange gather_rows(HeadWork *work, size_t first, size_t count, QueryRow *rows) {
    const Attention *a = work->a;
    const size_t group = a->heads / a->kv_heads;
    KeyRange all = {SIZE_MAX, 0};
    for (size_t i = 0, query = first / group, member = first % group; i < count; i++) {
        QueryRow *row = &rows[i];
        float *scaled = work->queries + i * query_stride(a);
        *row = (QueryRow){work->batch, work->kv_head * group + member, query,
                          window_of(a, &work->sequence, query)};
        attention_loops()->scale_row(heads_row(&a->q, row->batch, row->head, query), a->scale, scaled,
                                     a->head_size);
        if (work->plan->mask_rows)
            skip_masked_keys(work, scaled, row);
        if (row->keys.begin < row->keys.end)
            all = (KeyRange){MIN(all.begin, row->keys.begin), MAX(all.end, row->keys.end)};
        if (++member == group) {
            member = 0;
            query++;
        }
    }
    return (KeyRange){MIN(all.begin, all.end), all.end};
}

/* A head's rows lie far apart, where the processor does not look ahead by itself. */
static void fetch_rows(const HeadWork *work, const Heads *heads, size_t width, size_t first, size_t count) {
    const size_t group = work->a->heads / work->a->kv_heads;
    for (size_t i = 0, query = first / group, member = first % group; i < count; i++) {
        const float *row = heads_row(heads, work->batch, work->kv_head * group + member, query);
        for (size_t at = 0; at < width; at += ATTENTION_LINE)
            __builtin_prefetch(row + at, 0, 2);
        __asm__ volatile(""); /* or GCC drops the function, as one without effects */
        if (++member == group) {
            member = 0;
            query++;
        }
    }
}

static void compute_block(HeadWork *work, size_t first, size_t count) {
    const Attention *a = work->a;
    const AttentionLoops *loops = attention_loops();
    QueryRow rows[MOST_BLOCK_ROWS];
    float factors[MOST_BLOCK_ROWS];
    const KeyRange seen = gather_rows(work, first, count, rows), computed = a->scores ? work->keys : seen;
    fetch_rows(work, &a->out, a->value_size, first, count);
    if (computed.begin < computed.end)
        compute_scores(work, count, computed);
    for (size_t i = 0; i < count; i++)
        factors[i] = weigh_row(a, &rows[i], computed, work->scores + i * work->plan->score_stride);
    compute_sums(work, 0, count, seen);
    for (size_t i = 0; i < count; i++) {
        const QueryRow *row = &rows[i];
        const float *sums = work->sums + i * page_value_stride(a);
        float *out = heads_row(&a->out, row->batch, row->head, row->query);
        /* Zero times an infinite value that only the row's neighbours see must not reach it. */
        if (!loops->scale_row(sums, factors[i], out, a->value_size) &&
            (row->keys.begin != seen.begin || row->keys.end != seen.end)) {
            compute_sums(work, i, 1, row->keys);
            loops->scale_row(sums, factors[i], out, a->value_size);
        }
    }
}

static void pack_keys(const HeadWork *work) {
    for (size_t key = work->keys.begin, count; key < work->keys.end; key += count) {
        count = page_run(key, work->keys.end);
        page_write(work->a, work->batch, work->kv_head, key, count,
                   work->packed + key / ATTENTION_PAGE_KEYS * page_head_floats(work->a),
                   key % ATTENTION_PAGE_KEYS);
    }
}

void attention_compute(const AttentionPlan *plan, size_t item, float *scratch) {
    const Attention *a = plan->attention;
    const size_t head = item / plan->parts, batch = head / a->kv_heads, group = a->heads / a->kv_heads;
    HeadWork work = {
        plan, a, attention_sequence(a, batch), batch, head % a->kv_heads, scratch, .key_magnitude = -1};
    /* The last rows of causal attention take longest, so they start first. */
    const size_t parts = parts_of(plan, &work.sequence), part = plan->parts - 1 - item % plan->parts;
    if (part >= parts)
        return;
    const size_t rows = rows_of(a, &work.sequence), blocks = CEIL_DIV(rows, plan->block_rows),
                 begin = blocks * part / parts * plan->block_rows,
                 end = MIN(blocks * (part + 1) / parts * plan->block_rows, rows);
    work.keys = a->scores ? (KeyRange){0, a->keys}
                          : (KeyRange){window_of(a, &work.sequence, begin / group).begin,
                                       window_of(a, &work.sequence, (end - 1) / group).end};
    work.scores = work.queries + plan->block_rows * query_stride(a);
    work.sums = work.scores + plan->block_rows * plan->score_stride;
    fetch_rows(&work, &a->q, a->head_size, begin, MIN(2 * plan->block_rows, end - begin));
    if (packs(plan, &work.sequence)) {
        work.packed = work.sums + plan->block_rows * page_value_stride(a);
        pack_keys(&work);
    }
    for (size_t first = begin; first < end; first += plan->block_rows)
        compute_block(&work, first, MIN(plan->block_rows, end - first));
}
