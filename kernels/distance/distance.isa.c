#include "kernels/distance/distance.h"
#include "kernels/isa/simd.h"

#define VECTORS 4

static void squared(const float *x, const float *points, size_t dimensions, size_t panels, float *distances) {
    for (size_t first = 0; first < panels * DISTANCE_PANEL; first += VECTORS * LANES) {
        const float *part =
            points + first / DISTANCE_PANEL * DISTANCE_PANEL * dimensions + first % DISTANCE_PANEL;
        Vec sums[VECTORS] = {0};
        for (size_t i = 0; i < dimensions; i++, part += DISTANCE_PANEL) {
            UNROLL
            for (size_t v = 0; v < VECTORS; v++) {
                const Vec difference = vec_load(part + v * LANES) - x[i];
                sums[v] = vec_fma(difference, difference, sums[v]);
            }
        }
        UNROLL
        for (size_t v = 0; v < VECTORS; v++)
            vec_store(distances + first + v * LANES, sums[v]);
    }
}

const DistanceKernels ISA_NAME(distance_kernels) = {squared};
