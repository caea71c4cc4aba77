#include "engine/media/recording.h"

#include <math.h>
#include <pthread.h>
#include <soxr.h>
#include <stdio.h>

int64_t recording_read(Recording *recording, void *target, int64_t size) {
    size = MIN(size, (int64_t)recording->file.size - recording->offset);
    if (size <= 0)
        return 0;
    memcpy(target, recording->file.data + recording->offset, size);
    recording->offset += size;
    return size;
}

int64_t recording_seek(Recording *recording, int64_t offset, int whence) {
    offset += whence == SEEK_CUR ? recording->offset : whence == SEEK_END ? (int64_t)recording->file.size : 0;
    if (offset < 0)
        return -1;
    recording->offset = offset;
    return offset;
}

static Status too_long(void) {
    return too_large("the recording is longer than the limit of %d minutes: send it in parts",
                     AUDIO_MOST_SECONDS / 60);
}

static Status with_length(Status error, size_t samples) {
    return onnxd_error_wrap(error, "%zu s of the recording", samples / AUDIO_SAMPLE_RATE);
}

static Status keep(Sound *sound, const float *samples, size_t count) {
    const size_t total = sound->count + count;
    if (total > (size_t)AUDIO_MOST_SECONDS * AUDIO_SAMPLE_RATE)
        return too_long();
    for (size_t i = 0; i < count; i++)
        if (!isfinite(samples[i]))
            return invalid_input("the recording has samples that are not finite numbers");
    return with_length(sound_append(sound, samples, count), total);
}

/* With no `mono`, the input has ended. */
static Status resample(Recording *recording, const float *mono, size_t count) {
    for (size_t made = RECORDING_BLOCK, taken; count || made == RECORDING_BLOCK; count -= taken) {
        if (soxr_process(recording->resampler, mono, count, &taken, recording->resampled, RECORDING_BLOCK,
                         &made))
            return out_of_memory();
        TRY(keep(recording->sound, recording->resampled, made));
        mono = mono ? mono + taken : NULL;
    }
    return OK;
}

Status recording_flush(Recording *recording) {
    Status status = recording->resampler ? resample(recording, NULL, 0) : OK;
    soxr_delete(recording->resampler);
    recording->resampler = NULL;
    return status;
}

/* The library sets up shared tables, without a lock, when a resampler is made. */
static Status start_resampler(Recording *recording) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
    const soxr_runtime_spec_t one_thread = soxr_runtime_spec(1);
    pthread_mutex_lock(&lock);
    recording->resampler =
        soxr_create((double)recording->rate, AUDIO_SAMPLE_RATE, 1, NULL, NULL, &quality, &one_thread);
    pthread_mutex_unlock(&lock);
    return recording->resampler ? OK : out_of_memory();
}

Status recording_set_rate(Recording *recording, int64_t rate) {
    if (rate < AUDIO_LOWEST_RATE || rate > AUDIO_HIGHEST_RATE)
        return invalid_input("the sample rate is %lld Hz, and must be from %d to %d", (long long)rate,
                             AUDIO_LOWEST_RATE, AUDIO_HIGHEST_RATE);
    if (rate == recording->rate)
        return OK;
    TRY(recording_flush(recording));
    recording->rate = rate;
    return rate == AUDIO_SAMPLE_RATE ? OK : start_resampler(recording);
}

Status recording_expect(Recording *recording, int64_t frames) {
    if (frames > AUDIO_MOST_SECONDS * recording->rate)
        return too_long();
    onnxd_budget *budget = recording->sound->arena.budget;
    const size_t samples = frames * AUDIO_SAMPLE_RATE / recording->rate;
    TRY(with_length(onnxd_budget_charge(budget, samples * sizeof(float)), samples));
    onnxd_budget_refund(budget, samples * sizeof(float));
    return OK;
}

static void average_channels(float *block, size_t frames, int channels) {
    for (size_t frame = 0; channels > 1 && frame < frames; frame++) {
        float sum = 0;
        for (int channel = 0; channel < channels; channel++)
            sum += block[frame * channels + channel];
        block[frame] = sum / (float)channels;
    }
}

Status recording_add_block(Recording *recording, size_t frames, int channels) {
    TRY(checkpoint_pass(recording->checkpoint));
    if (!frames)
        return OK;
    average_channels(recording->block, frames, channels);
    if (recording->resampler)
        return resample(recording, recording->block, frames);
    return keep(recording->sound, recording->block, frames);
}

void recording_free(Recording *recording) {
    soxr_delete(recording->resampler);
    onnxd_free(recording->block);
}
