/* Stockham's self-sorting passes for the factors 2, 3 and 5, and Bluestein's convolution for any other
 * length. */
#include "kernels/fft/fft.h"

#include "kernels/isa/simd.h"

#include <math.h>

#define MAX_RADIX 5

INLINE Complex add(Complex a, Complex b) {
    return (Complex){a.re + b.re, a.im + b.im};
}

INLINE Complex subtract(Complex a, Complex b) {
    return (Complex){a.re - b.re, a.im - b.im};
}

INLINE Complex multiply(Complex a, Complex b) {
    return (Complex){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

INLINE Complex conjugate(Complex a) {
    return (Complex){a.re, -a.im};
}

/* exp(-2 pi i k / n) */
static Complex root_of_unity(size_t k, size_t n) {
    const double angle = -2 * M_PI * (double)k / (double)n;
    return (Complex){cos(angle), sin(angle)};
}

/* A transform of `radix` numbers. roots[k * step] is the k-th of that many roots of unity. */
INLINE void butterfly(size_t radix, const Complex *a, const Complex *roots, size_t step, Complex *b) {
    if (radix == 2) {
        b[0] = add(a[0], a[1]);
        b[1] = subtract(a[0], a[1]);
    } else if (radix == 4) {
        const Complex even_sum = add(a[0], a[2]), even_difference = subtract(a[0], a[2]);
        const Complex odd_sum = add(a[1], a[3]), odd_turned = {a[1].im - a[3].im, a[3].re - a[1].re};
        b[0] = add(even_sum, odd_sum);
        b[1] = add(even_difference, odd_turned);
        b[2] = subtract(even_sum, odd_sum);
        b[3] = subtract(even_difference, odd_turned);
    } else {
        /* Terms k and radix - k share a cosine and have opposite sines, and so do results. */
        b[0] = a[0];
        UNROLL
        for (size_t r = 1; r <= radix / 2; r++) {
            Complex cosines = a[0], sines = {0, 0};
            UNROLL
            for (size_t k = 1; k <= radix / 2; k++) {
                const Complex root = roots[k * r % radix * step];
                const Complex sum = add(a[k], a[radix - k]), difference = subtract(a[k], a[radix - k]);
                cosines = add(cosines, (Complex){sum.re * root.re, sum.im * root.re});
                sines = add(sines, (Complex){-difference.im * root.im, difference.re * root.im});
            }
            b[0] = add(b[0], add(a[r], a[radix - r]));
            b[r] = add(cosines, sines);
            b[radix - r] = subtract(cosines, sines);
        }
    }
}

/* `done` is the product of the earlier passes' radices. */
INLINE void pass(size_t radix, const Fft *fft, size_t done, const Complex *restrict x, Complex *restrict y) {
    const size_t step = fft->smooth_length / radix;
    for (size_t first = 0; first < step; first += done) {
        for (size_t i = 0; i < done; i++) {
            Complex a[MAX_RADIX], b[MAX_RADIX];
            UNROLL
            for (size_t k = 0; k < radix; k++)
                a[k] = x[first + i + k * step];
            butterfly(radix, a, fft->roots, step, b);
            UNROLL
            for (size_t r = 0; r < radix; r++)
                y[first * radix + r * done + i] = r ? multiply(b[r], fft->roots[first * r]) : b[0];
        }
    }
}

/* Passes go back and forth between `x` and `y`; the one that holds the result is returned. */
static Complex *transform_smooth(const Fft *fft, Complex *x, Complex *y) {
    for (size_t done = 1; done < fft->smooth_length;) {
        const size_t left = fft->smooth_length / done;
        const size_t radix = left % 4 == 0 ? 4 : left % 2 == 0 ? 2 : left % 3 == 0 ? 3 : 5;
        if (radix == 4)
            pass(4, fft, done, x, y);
        else if (radix == 2)
            pass(2, fft, done, x, y);
        else if (radix == 3)
            pass(3, fft, done, x, y);
        else
            pass(5, fft, done, x, y);
        done *= radix;
        Complex *result = y;
        y = x;
        x = result;
    }
    return x;
}

static size_t smooth_length(size_t length) {
    size_t rest = length;
    for (size_t factor = 2; factor <= MAX_RADIX; factor++)
        while (rest % factor == 0)
            rest /= factor;
    if (rest == 1)
        return length;
    size_t best = SIZE_MAX;
    for (size_t odd = 1; odd <= MAX_RADIX; odd += 2) {
        size_t size = odd;
        while (size < 2 * length - 1)
            size *= 2;
        best = MIN(best, size);
    }
    return best;
}

size_t fft_table_count(size_t length) {
    const size_t size = smooth_length(length);
    return size == length ? length : 2 * size + length;
}

size_t fft_buffer_count(size_t length) {
    return 2 * smooth_length(length);
}

Fft fft_make(size_t length, Complex *tables, Complex *buffer) {
    const size_t size = smooth_length(length);
    Fft fft = {length, size, tables};
    for (size_t k = 0; k < size; k++)
        fft.roots[k] = 2 * k <= size ? root_of_unity(k, size) : conjugate(fft.roots[size - k]);
    if (size == length)
        return fft;
    fft.filter = tables + size;
    fft.chirp = tables + 2 * size;
    memset(buffer, 0, size * sizeof *buffer);
    for (size_t k = 0; k < length; k++) {
        fft.chirp[k] = root_of_unity(k * k % (2 * length), 2 * length);
        buffer[k] = buffer[k ? size - k : 0] = (Complex){fft.chirp[k].re / size, -fft.chirp[k].im / size};
    }
    memcpy(fft.filter, transform_smooth(&fft, buffer, buffer + size), size * sizeof *buffer);
    return fft;
}

Complex *fft_forward(const Fft *fft, Complex *buffer) {
    const size_t length = fft->length, size = fft->smooth_length;
    if (size == length)
        return transform_smooth(fft, buffer, buffer + size);
    for (size_t k = 0; k < size; k++)
        buffer[k] = k < length ? multiply(buffer[k], fft->chirp[k]) : (Complex){0, 0};
    Complex *x = transform_smooth(fft, buffer, buffer + size);
    /* Conjugating before and after makes the second transform an inverse. */
    for (size_t k = 0; k < size; k++)
        x[k] = conjugate(multiply(x[k], fft->filter[k]));
    x = transform_smooth(fft, x, x == buffer ? buffer + size : buffer);
    for (size_t k = 0; k < length; k++)
        x[k] = multiply(conjugate(x[k]), fft->chirp[k]);
    return x;
}
