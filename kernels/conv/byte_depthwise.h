/* Depthwise convolution of unsigned bytes laid out [batch, height, width, channels], with exact sums. */
#ifndef KERNELS_CONV_BYTE_DEPTHWISE_H
#define KERNELS_CONV_BYTE_DEPTHWISE_H

#include "kernels/conv/conv.h"
#include "kernels/gemm/bytes.h"

/* So many outputs of one call keep the rows that they read in the L1 cache. */
#define BYTE_DEPTHWISE_SPAN 56

/* A word has the weights, less their zero point, of `rows_per_word` taps that stand above one another: four
 * of 8 bits or two of 16. */
typedef struct {
    size_t rows_per_word, stride; /* the stride is the channels, padded with zeros to whole vectors */
    int32_t *words;               /* [words down, taps across, stride] */
    int32_t *sums;                /* [stride]: of each channel's weights */
} ByteFilters;

/* [channels, height, width] */
typedef struct {
    const int16_t *weights;
    size_t channels, height, width;
} CentredFilters;

typedef struct {
    const uint8_t *x;
    void *y;
    size_t channels;
    ConvAxis height, width;
    ByteFilters filters;
    /* As in a product, with no terms by row, no residual and no signed bytes. The scale, the bias and an
     * addend by column are all there. */
    Epilogue epilogue;
    const IntegerTerms *terms;
} ByteImages;

typedef struct {
    /* In words. */
    size_t (*packed_count)(CentredFilters filters);
    ByteFilters (*pack)(CentredFilters filters, int32_t *memory);
    /* `count` outputs from column `first` of one row; rows are counted through the whole batch. */
    void (*convolve)(const ByteImages *images, size_t row, size_t first, size_t count);
} ByteDepthwiseKernels;

ISA_DOT_TABLE(ByteDepthwiseKernels, byte_depthwise_kernels)

#endif
