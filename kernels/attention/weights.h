/* From one query's scores to its weights. */
#ifndef KERNELS_ATTENTION_WEIGHTS_H
#define KERNELS_ATTENTION_WEIGHTS_H

#include "kernels/attention/loops.h"

typedef struct {
    size_t batch, head, query;
    KeyRange keys;    /* those that can have a weight */
    bool is_unmasked; /* the masks change nothing among them */
} QueryRow;

/* The keys that padding and the window leave in sight. Neither end falls as `query` grows. */
KeyRange window_of(const Attention *a, const AttentionSequence *sequence, size_t query);

/* Sets the plan's mask_rows, mask_heads and mask_queries. */
void plan_surveys(AttentionPlan *plan);
const MaskSurvey *survey_of(const AttentionPlan *plan, const QueryRow *row);

/* Turns the scaled scores of `computed`, a range around the row's keys, into weights. Returns the factor
 * that normalizes them. `terms` is indexed by key. */
float weigh_row(const Attention *a, const QueryRow *row, KeyRange computed, float *terms);

#endif
