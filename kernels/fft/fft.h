/* The forward discrete Fourier transform of any length in O(n log n), in double precision. */
#ifndef KERNELS_FFT_FFT_H
#define KERNELS_FFT_FFT_H

#include <stddef.h>

typedef struct {
    double re, im;
} Complex;

/* Read-only once made, so threads can share it. */
typedef struct {
    size_t length;
    size_t smooth_length; /* `length` if that has only small factors, else that of Bluestein's convolution */
    Complex *roots, *chirp, *filter;
} Fft;

/* How many numbers the tables, and the buffer of one transform, take. `length` is positive. */
size_t fft_table_count(size_t length);
size_t fft_buffer_count(size_t length);

/* Overwrites `buffer`. */
Fft fft_make(size_t length, Complex *tables, Complex *buffer);

/* Transforms the signal at the start of `buffer`, and returns where in `buffer` the spectrum is. */
Complex *fft_forward(const Fft *fft, Complex *buffer);

#endif
