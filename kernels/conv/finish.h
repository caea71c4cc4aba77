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
    Vec scale, bias, low, high;
    size_t lanes;
} Finish;

INLINE Finish finish_channels(const ConvImages *images, size_t channel, size_t lanes) {
    const Epilogue *epilogue = &images->epilogue;
    const bool clips = epilogue->activation.kind == ACTIVATION_CLIP;
    return (Finish){images->y + channel,
                    epilogue->residual ? epilogue->residual + channel : NULL,
                    epilogue->scale ? vec_load_some(epilogue->scale + channel, lanes) : vec_splat(1),
                    epilogue->bias ? vec_load_some(epilogue->bias + channel, lanes) : (Vec){0},
                    vec_splat(clips ? epilogue->activation.alpha : -INFINITY),
                    vec_splat(clips ? epilogue->activation.beta : INFINITY),
                    lanes};
}

/* `at` is the offset of the pixel. */
INLINE void finish_store(const Finish *finish, size_t at, Vec sum) {
    sum = vec_fma(sum, finish->scale, finish->bias);
    if (finish->residual)
        sum += vec_load_some(finish->residual + at, finish->lanes);
    sum = vec_min(finish->high, vec_max(finish->low, sum));
    vec_store_some(finish->y + at, sum, finish->lanes);
}

INLINE void finish_pixels(const ConvImages *images, size_t at, size_t pixels) {
    if (images->epilogue.activation.kind > ACTIVATION_CLIP)
        ISA_NAME(vector_kernels)
            .activate(images->epilogue.activation, images->y + at, images->y + at,
                      pixels * images->output_channels);
}

#endif
