#include "engine/media/mel.h"

#include "engine/runtime/memory.h"
#include "kernels/elementwise/elementwise.h"
#include "kernels/fft/fft.h"
#include "kernels/pool/pool.h"
#include "kernels/vector/vector.h"

#include <float.h>
#include <math.h>

/* Its factors are small, so the transform's tables are this long, and its buffer twice that. */
#define FRAME_SAMPLES 400
#define FREQUENCIES (FRAME_SAMPLES / 2 + 1)
#define LEAST_POWER 1e-10f
/* How many powers of ten below the loudest value are told apart. */
#define DYNAMIC_RANGE 8

/* Slaney's scale is linear up to a knee, and then takes 27 mels for each factor of 6.4. */
#define KNEE_HERTZ 1000.0
#define KNEE_MELS 15.0
#define LOG_PER_MEL (log(6.4) / 27)

typedef struct {
    size_t first, count;
    const double *weights;
} MelTriangle;

typedef struct {
    Fft fft;
    Complex tables[FRAME_SAMPLES], buffer[2 * FRAME_SAMPLES];
    double hann[FRAME_SAMPLES];
    MelTriangle triangles[MEL_MOST_BINS];
    double weights[2 * FREQUENCIES]; /* a frequency is under two triangles at most */
    float samples[MEL_WINDOW_SAMPLES];
} MelAnalyser;

/* The triangles' corners are evenly spaced in mels, up to half the sample rate. */
static double corner_hertz(size_t corner, size_t bins) {
    const double top = KNEE_MELS + log(AUDIO_SAMPLE_RATE / 2.0 / KNEE_HERTZ) / LOG_PER_MEL;
    const double mels = top * (double)corner / (double)(bins + 1);
    return KNEE_HERTZ * (mels < KNEE_MELS ? mels / KNEE_MELS : exp((mels - KNEE_MELS) * LOG_PER_MEL));
}

static void set_up(MelAnalyser *analyser, size_t bins) {
    const double spacing = (double)AUDIO_SAMPLE_RATE / FRAME_SAMPLES;
    analyser->fft = fft_make(FRAME_SAMPLES, analyser->tables, analyser->buffer);
    for (size_t i = 0; i < FRAME_SAMPLES; i++)
        analyser->hann[i] = 0.5 - 0.5 * cos(2 * M_PI * (double)i / FRAME_SAMPLES);
    double *weight = analyser->weights;
    for (size_t bin = 0; bin < bins; bin++) {
        const double low = corner_hertz(bin, bins), peak = corner_hertz(bin + 1, bins),
                     high = corner_hertz(bin + 2, bins);
        const size_t first = (size_t)(low / spacing) + 1,
                     end = MIN((size_t)(high / spacing) + 1, FREQUENCIES);
        analyser->triangles[bin] = (MelTriangle){first, end - first, weight};
        for (size_t i = first; i < end; i++) {
            const double hertz = (double)i * spacing;
            *weight++ = fmin((hertz - low) / (peak - low), (high - hertz) / (high - peak)) * 2 / (high - low);
        }
    }
}

/* The window is mirrored at both ends. */
static double sample_at(const float *samples, size_t count, ptrdiff_t position) {
    const size_t at = position < 0                    ? -position
                      : position < MEL_WINDOW_SAMPLES ? position
                                                      : 2 * (MEL_WINDOW_SAMPLES - 1) - position;
    return at < count ? samples[at] : 0;
}

/* Two frames go through one transform, as its real and imaginary parts. */
static void load_frames(MelAnalyser *analyser, size_t count, size_t frame) {
    const ptrdiff_t start = (ptrdiff_t)frame * MEL_HOP - FRAME_SAMPLES / 2;
    const double *hann = analyser->hann;
    const float *samples = analyser->samples;
    if (start >= 0 && (size_t)start + MEL_HOP + FRAME_SAMPLES <= count)
        for (ptrdiff_t i = 0; i < FRAME_SAMPLES; i++)
            analyser->buffer[i] =
                (Complex){hann[i] * samples[start + i], hann[i] * samples[start + MEL_HOP + i]};
    else
        for (ptrdiff_t i = 0; i < FRAME_SAMPLES; i++)
            analyser->buffer[i] = (Complex){hann[i] * sample_at(samples, count, start + i),
                                            hann[i] * sample_at(samples, count, start + MEL_HOP + i)};
}

/* The first frame's spectrum is the symmetric part of the transform, and the second's is the rest. */
static void store_powers(const MelAnalyser *analyser, const Complex *spectrum, size_t bins, float *column) {
    double powers[FREQUENCIES][2];
    for (size_t i = 1; i < FREQUENCIES; i++) {
        const Complex a = spectrum[i], b = spectrum[FRAME_SAMPLES - i];
        powers[i][0] = ((a.re + b.re) * (a.re + b.re) + (a.im - b.im) * (a.im - b.im)) / 4;
        powers[i][1] = ((a.re - b.re) * (a.re - b.re) + (a.im + b.im) * (a.im + b.im)) / 4;
    }
    for (size_t bin = 0; bin < bins; bin++, column += MEL_FRAMES) {
        const MelTriangle triangle = analyser->triangles[bin];
        double sums[2] = {0, 0};
        for (size_t i = 0; i < triangle.count; i++) {
            sums[0] += triangle.weights[i] * powers[triangle.first + i][0];
            sums[1] += triangle.weights[i] * powers[triangle.first + i][1];
        }
        column[0] = (float)MIN(sums[0], FLT_MAX);
        column[1] = (float)MIN(sums[1], FLT_MAX);
    }
}

/* (log10(power) + 4) / 4 */
static void take_logarithms(float *powers, size_t count) {
    const float least = fmaxf(pool_kernels()->largest(powers, count) * powf(10, -DYNAMIC_RANGE), LEAST_POWER);
    vector_kernels()->activate((Activation){ACTIVATION_CLIP, least, INFINITY}, powers, powers, count);
    unary_kernels()->loops[UNARY_LOG](powers, powers, count, 0, 0);
    vector_kernels()->affine(powers, (float)(M_LOG10E / 4), 1, powers, count);
}

static void analyse(MelAnalyser *analyser, size_t count, size_t bins, const Value *features) {
    set_up(analyser, bins);
    memset(features->f32, 0, features->count * sizeof(float));
    for (size_t frame = 0; frame < MEL_FRAMES && frame * MEL_HOP < count + FRAME_SAMPLES / 2; frame += 2) {
        load_frames(analyser, count, frame);
        store_powers(analyser, fft_forward(&analyser->fft, analyser->buffer), bins, features->f32 + frame);
    }
    take_logarithms(features->f32, features->count);
}

Status mel_features(const Sound *sound, size_t offset, size_t bins, onnxd_budget *budget, Value **features) {
    *features = NULL;
    if (bins < 1 || bins > MEL_MOST_BINS)
        return unsupported("a spectrogram of %zu mel bins: there may be 1 to %d", bins, MEL_MOST_BINS);
    MelAnalyser *analyser;
    TRY(MEMORY_NEW(budget, analyser, 1));
    Status status = tensor_new(budget, ONNXD_FLOAT, SHAPE(1, bins, MEL_FRAMES), features);
    if (status == OK)
        analyse(analyser, sound_read(sound, offset, MEL_WINDOW_SAMPLES, analyser->samples), bins, *features);
    onnxd_free(analyser);
    return status;
}
