/* Prints one core's peak in GFLOP/s: multiply-adds on registers alone, the best of many short trials.
 * Built once for each instruction set. */
#include "kernels/isa/simd.h"

#include <stdio.h>
#include <time.h>

/* Twelve independent sums hide the latency of two FMA ports, and fit AVX2's sixteen registers. */
enum { SUMS = 12, STEPS = 2000000, TRIALS = 50 };

static volatile float opaque = 0.5F;

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static double trial(void) {
    Vec sums[SUMS], factor = vec_splat(opaque);
    UNROLL for (int i = 0; i < SUMS; i++) sums[i] = vec_splat(opaque);
    double start = nanoseconds();
    for (int step = 0; step < STEPS; step++) {
        UNROLL for (int i = 0; i < SUMS; i++) sums[i] = vec_fma(sums[i], factor, factor);
    }
    double elapsed = nanoseconds() - start;
    UNROLL for (int i = 1; i < SUMS; i++) sums[0] += sums[i];
    opaque = sums[0][0] / (2 * SUMS); /* each sum has converged to 1 */
    return 2.0 * LANES * SUMS * STEPS / elapsed;
}

int main(void) {
    double best = 0;
    for (int i = 0; i < TRIALS; i++) {
        double gflops = trial();
        best = gflops > best ? gflops : best;
    }
    printf("%.1f\n", best);
    return 0;
}
