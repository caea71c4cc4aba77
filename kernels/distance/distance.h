/* Squared Euclidean distances from one point to many, as sums of squared differences: the shorter way
 * through |a|^2 + |b|^2 - 2ab cancels badly on features that are not centred. */
#ifndef KERNELS_DISTANCE_DISTANCE_H
#define KERNELS_DISTANCE_DISTANCE_H

#include "kernels/isa/isa.h"

#include <stddef.h>

#define DISTANCE_PANEL 64

typedef struct {
    /* `points` is [panels][dimensions][DISTANCE_PANEL], and `distances` [panels][DISTANCE_PANEL]. */
    void (*squared)(const float *x, const float *points, size_t dimensions, size_t panels, float *distances);
} DistanceKernels;

ISA_TABLE(DistanceKernels, distance_kernels)

#endif
