/* Applying an Epilogue to vectors of output channels, for the *.isa.c files here. */
#ifndef KERNELS_CONV_FINISH_H
#define KERNELS_CONV_FINISH_H

#include "kernels/conv/conv.h"
#include "kernels/vector/functions.h"

#include <math.h>

/* The part of an epilogue that is applied in registers. Other activations follow in finish_pixels. */
typedef struct {
    float *y;
    const float *residual;
    Vec bias, low, high;
    size_t lanes;
} Finish;

INLINE Vec load_lanes(const float *source, size_t lanes) {
    return lanes == LANES ? vec_load(source) : vec_load_first(source, lanes);
}

INLINE Finish finish_channels(const ConvImages *images, size_t channel, size_t lanes) {
    const Epilogue *epilogue = &images->epilogue;
    const bool clips = epilogue->activation.kind == ACTIVATION_CLIP;
    return (Finish){images->y + channel,
                    epilogue->residual ? epilogue->residual + channel : NULL,
                    epilogue->bias ? load_lanes(epilogue->bias + channel, lanes) : (Vec){0},
                    vec_splat(clips ? epilogue->activation.alpha : -INFINITY),
                    vec_splat(clips ? epilogue->activation.beta : INFINITY),
                    lanes};
}

/* `at` is the offset of the pixel. */
INLINE void finish_store(const Finish *finish, size_t at, Vec sum) {
    sum += finish->bias;
    if (finish->residual)
        sum += load_lanes(finish->residual + at, finish->lanes);
    sum = vec_min(finish->high, vec_max(finish->low, sum));
    if (finish->lanes == LANES)
        vec_store(finish->y + at, sum);
    else
        vec_store_first(finish->y + at, sum, finish->lanes);
}

INLINE void finish_pixels(const ConvImages *images, size_t at, size_t pixels) {
    if (images->epilogue.activation.kind > ACTIVATION_CLIP)
        ISA_NAME(vector_kernels)
            .activate(images->epilogue.activation, images->y + at, images->y + at,
                      pixels * images->output_channels);
}

#endif
