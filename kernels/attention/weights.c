#include "kernels/attention/weights.h"

#include "kernels/isa/arithmetic.h"
#include "kernels/vector/vector.h"

#include <math.h>
#include <string.h>

/* Below these, looking for keys to skip costs about what it could save. */
#define FEWEST_QUERIES_SURVEYED 8
#define FEWEST_KEYS_SURVEYED 32

KeyRange window_of(const Attention *a, const AttentionSequence *sequence, size_t query) {
    const int64_t position = sequence->position + (int64_t)query;
    int64_t begin = (int64_t)sequence->padding, end = (int64_t)sequence->keys;
    if (a->before.is_limited && (int64_t)a->before.keys < position)
        begin = MAX(begin, position - (int64_t)a->before.keys);
    if (a->after.is_limited && (int64_t)a->after.keys < end - position)
        end = MAX(position + (int64_t)a->after.keys + 1, 0);
    return (KeyRange){(size_t)MIN(begin, end), (size_t)end};
}

/* ---- Masks ---- */

static const float *mask_row(const Heads *mask, const QueryRow *row) {
    return mask->data && !row->is_unmasked ? heads_row(mask, row->batch, row->head, row->query) : NULL;
}

static const uint8_t *keep_row(const Attention *a, const QueryRow *row) {
    if (!a->keep.data || row->is_unmasked)
        return NULL;
    return (const uint8_t *)a->keep.data + heads_offset(&a->keep, row->batch, row->head, row->query);
}

static void add_mask(const float *mask, KeyRange keys, float *terms) {
    if (mask)
        vector_kernels()->accumulate(mask + keys.begin, 1, terms + keys.begin, keys.end - keys.begin);
}

/* Applies all but the last additive mask, and returns that. */
static const float *apply_first_masks(const Attention *a, const QueryRow *row, float *terms) {
    const KeyRange keys = row->keys;
    const uint8_t *flags = keep_row(a, row);
    const float *bias = mask_row(&a->bias, row), *mask = mask_row(&a->mask, row);
    if (!flags && !mask)
        return bias;
    add_mask(bias, keys, terms);
    if (flags)
        attention_loops()->fill_where(flags + keys.begin, !a->keeps_when, a->fill, terms + keys.begin,
                                      keys.end - keys.begin);
    return mask;
}

static void set_terms(float *terms, size_t begin, size_t end, float value) {
    for (size_t key = begin; key < end; key++)
        terms[key] = value;
}

/* What the masks make of scores of zero. */
static const float *joint_mask(const Attention *a, const QueryRow *row, float *scratch) {
    if (!a->keep.data && !a->bias.data != !a->mask.data)
        return mask_row(a->mask.data ? &a->mask : &a->bias, row);
    set_terms(scratch, row->keys.begin, row->keys.end, 0);
    add_mask(apply_first_masks(a, row, scratch), row->keys, scratch);
    return scratch;
}

void plan_surveys(AttentionPlan *plan) {
    const Attention *a = plan->attention;
    const Heads *const masks[] = {&a->keep, &a->bias, &a->mask};
    if (a->queries < FEWEST_QUERIES_SURVEYED || a->keys < FEWEST_KEYS_SURVEYED || a->scores || a->is_paged ||
        a->roundings)
        return;
    size_t batches = 0;
    for (size_t i = 0; i < COUNT_OF(masks); i++) {
        if (masks[i]->data) {
            batches = MAX(batches, masks[i]->batch_stride ? a->batch : 1);
            plan->mask_heads = MAX(plan->mask_heads, masks[i]->head_stride ? a->heads : 1);
            plan->mask_queries = MAX(plan->mask_queries, masks[i]->row_stride ? a->queries : 1);
        }
    }
    plan->mask_rows = batches * plan->mask_heads * plan->mask_queries;
}

void attention_survey(const AttentionPlan *plan, size_t number, float *scratch) {
    const Attention *a = plan->attention;
    const size_t matrix = number / plan->mask_queries;
    const QueryRow row = {
        matrix / plan->mask_heads, matrix % plan->mask_heads, number % plan->mask_queries, {0, a->keys}};
    MaskSurvey survey = attention_loops()->survey(joint_mask(a, &row, scratch), a->keys);
    if (a->keep.data && memchr(keep_row(a, &row) + survey.begin, !a->keeps_when, survey.end - survey.begin))
        survey.is_plain = false;
    plan->surveys[number] = survey;
}

const MaskSurvey *survey_of(const AttentionPlan *plan, const QueryRow *row) {
    const size_t batch = plan->mask_rows > plan->mask_heads * plan->mask_queries ? row->batch : 0,
                 head = plan->mask_heads > 1 ? row->head : 0, query = plan->mask_queries > 1 ? row->query : 0;
    return &plan->surveys[(batch * plan->mask_heads + head) * plan->mask_queries + query];
}

/* ---- Weights ---- */

static bool becomes_zero(const Attention *a, const QueryRow *row, float *terms) {
    if (a->undefined_rows != MASKED_ROWS_ARE_ZERO)
        return a->undefined_rows == UNDEFINED_ROWS_ARE_ZERO;
    const float *mask = joint_mask(a, row, terms);
    for (size_t key = row->keys.begin; key < row->keys.end; key++)
        if (mask[key] != -INFINITY)
            return false;
    return true;
}

/* Where the row's scores go, if this is the stage that is wanted of them. */
static float *report(const Attention *a, const QueryRow *row, ScoreStage stage, const float *terms) {
    if (!a->scores || a->stage != stage)
        return NULL;
    float *target = a->scores + ((row->batch * a->heads + row->head) * a->queries + row->query) * a->keys;
    return memcpy(target, terms, a->keys * sizeof *terms);
}

static void cap(float limit, float *terms, size_t count) {
    vector_kernels()->affine(terms, 1 / limit, 0, terms, count);
    vector_kernels()->activate((Activation){ACTIVATION_TANH}, terms, terms, count);
    vector_kernels()->affine(terms, limit, 0, terms, count);
}

static float exponentiate(const Attention *a, const QueryRow *row, const float *mask, float *terms) {
    const KeyRange keys = row->keys;
    if (keys.begin == keys.end)
        return 1;
    const float sink = a->sinks ? a->sinks[row->head] : -INFINITY;
    const RowWeights weights = attention_loops()->exponentiate(terms, mask, keys, sink);
    const float total = weights.total + (a->sinks ? expf(sink - weights.largest) : 0);
    if (!isnan(total))
        return 1 / total;
    const float weight = becomes_zero(a, row, terms) ? 0 : NAN;
    set_terms(terms, keys.begin, keys.end, weight);
    return 1 + weight;
}

/* Returns the factor that is left to apply. */
static float round_terms(AttentionRounding rounding, float factor, KeyRange keys, float *terms) {
    if (!rounding.step)
        return factor;
    attention_loops()->round(rounding, factor, terms, keys);
    return 1;
}

float weigh_row(const Attention *a, const QueryRow *row, KeyRange computed, float *terms) {
    const KeyRange keys = row->keys;
    const AttentionRoundings *roundings = a->roundings;
    for (size_t i = 0; roundings && i < COUNT_OF(roundings->scaled); i++)
        round_terms(roundings->scaled[i], 1, keys, terms);
    report(a, row, SCORES_SCALED, terms);
    if (a->softcap)
        cap(a->softcap, terms + computed.begin, computed.end - computed.begin);
    report(a, row, SCORES_CAPPED, terms);
    const float *mask = apply_first_masks(a, row, terms);
    if (roundings && roundings->masked.step) {
        add_mask(mask, keys, terms);
        mask = NULL;
        round_terms(roundings->masked, 1, keys, terms);
    }
    float *shown = report(a, row, SCORES_MASKED, terms);
    if (shown) {
        add_mask(mask, keys, shown);
        set_terms(shown, 0, keys.begin, -INFINITY);
        set_terms(shown, keys.end, a->keys, -INFINITY);
    }
    float factor = exponentiate(a, row, mask, terms);
    if (roundings)
        factor = round_terms(roundings->weights, factor, keys, terms);
    set_terms(terms, computed.begin, MIN(keys.begin, computed.end), 0);
    set_terms(terms, MAX(keys.end, computed.begin), computed.end, 0);
    shown = report(a, row, SCORES_NORMALIZED, terms);
    if (shown)
        vector_kernels()->affine(shown, factor, 0, shown, a->keys);
    return factor;
}
