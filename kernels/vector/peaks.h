/* A long row of scores in whole blocks, with the largest of each block beside it, so that most can be passed
 * over. */
#ifndef KERNELS_VECTOR_PEAKS_H
#define KERNELS_VECTOR_PEAKS_H

#include "kernels/isa/isa.h"

#include <stddef.h>
#include <stdint.h>

enum { PEAK_BLOCK = 64 }; /* a word of a mask */

typedef struct {
    /* Makes -infinity the scores whose bit in `mask`, if there is one, is clear, and finds the peaks. Returns
     * the largest, or NaN if any score was NaN or +infinity. */
    float (*find)(float *scores, const uint64_t *mask, size_t blocks, float *peaks);
    /* Turns scores and peaks into exp((score - largest) scale), or 0 where that is below 1e-30. */
    void (*weigh)(float *scores, float *peaks, size_t blocks, float largest, float scale);
    /* The sum of the weights that are at least `floor`, or with `counts` their number. */
    double (*tally)(const float *weights, const float *peaks, size_t blocks, float floor, bool counts);
} PeakKernels;

ISA_TABLE(PeakKernels, peak_kernels)

#endif
