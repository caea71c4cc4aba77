/* The inner loops of attention. */
#ifndef KERNELS_ATTENTION_LOOPS_H
#define KERNELS_ATTENTION_LOOPS_H

#include "kernels/attention/attention.h"
#include "kernels/isa/isa.h"

/* Rows of scores and of packed values are padded to this many floats: whole vectors on every set. */
#define ATTENTION_LINE 16

typedef struct {
    size_t begin, end;
} KeyRange;

/* c[rows, columns] = a[rows, depth] b[depth, columns], each element summed in the order of depth. */
typedef struct {
    size_t rows, columns, depth; /* `columns` is a multiple of ATTENTION_LINE */
    const float *a, *b;
    float *c;
    size_t a_stride, b_stride, c_stride;
    bool continues;    /* the sums start from c */
    const float *next; /* as many floats as b has, which are fetched meanwhile */
} PageProduct;

typedef struct {
    float largest, total;
} RowWeights;

typedef struct {
    void (*multiply)(const PageProduct *product);
    /* Replaces the terms in the range, which is not empty, by exp(term + addend - largest), and the rest of
     * their vectors by zero. `largest` is at least `floor`. `addend` is optional. */
    RowWeights (*exponentiate)(float *terms, const float *addend, KeyRange range, float floor);
    /* target = factor source, with zeros positive. Returns whether all are finite. */
    bool (*scale_row)(const float *source, float factor, float *target, size_t count);
    /* Rounds factor terms in place, in the whole vectors that hold the range. */
    void (*round)(AttentionRounding rounding, float factor, float *terms, KeyRange range);
    void (*fill_where)(const uint8_t *flags, bool when, float fill, float *terms, size_t count);
    /* The largest absolute value in a matrix; NaN if it holds one. */
    float (*magnitude)(const float *matrix, size_t stride, size_t rows, size_t columns);
    MaskSurvey (*survey)(const float *mask, size_t count);
} AttentionLoops;

ISA_TABLE(AttentionLoops, attention_loops)

#endif
