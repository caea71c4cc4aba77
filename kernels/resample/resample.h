/* The two passes that resize 8-bit RGB in fixed point: across rows, and then down columns. */
#ifndef KERNELS_RESAMPLE_RESAMPLE_H
#define KERNELS_RESAMPLE_RESAMPLE_H

#include "kernels/isa/isa.h"

#include <stddef.h>
#include <stdint.h>

/* The rows that one pass across takes. No vector has more lanes. */
#define RESAMPLE_BAND 16
#define RESAMPLE_CHANNELS 3

#define PILLOW_WEIGHT_BITS 22
#define OPENCV_WEIGHT_BITS 11

typedef enum {
    ROUND_AS_PILLOW, /* each pass rounds to the nearest byte */
    ROUND_AS_OPENCV, /* the first keeps 7 bits of fraction, and the second cuts each product to 2 */
} PassRounding;

/* One output is the weighted sum of `count` inputs from `first` on. */
typedef struct {
    int32_t first, count;
    const int32_t *weights;
} ResampleTaps;

typedef struct {
    PassRounding rounding;
    const ResampleTaps *taps; /* neither end of their ranges ever falls */
    size_t outputs, inputs;   /* pixels in a row */
    size_t plane_stride; /* between a target's channels: `outputs`, rounded up to RESAMPLE_BAND or more */
    void *scratch;       /* aligned to 64 bytes */
} AcrossPass;

/* `span` is the most inputs that RESAMPLE_BAND outputs in a row read. */
static inline size_t resample_scratch_size(size_t span) {
    return (span * RESAMPLE_CHANNELS + 4 * RESAMPLE_BAND) * RESAMPLE_BAND * sizeof(int32_t);
}

typedef struct {
    PassRounding rounding;
    const int32_t *const *rows; /* one for each tap, as `across` left it */
    ResampleTaps taps;
} DownPass;

typedef struct {
    /* From RESAMPLE_BAND rows of pixels to as many rows of three planes. */
    void (*across)(const AcrossPass *pass, const uint8_t *const *rows, int32_t *const *targets);
    /* y = scale byte + shift, for the plane that begins `offset` into each row. */
    void (*down)(const DownPass *pass, size_t offset, float scale, float shift, float *y, size_t count);
} ResampleKernels;

ISA_TABLE(ResampleKernels, resample_kernels)

#endif
