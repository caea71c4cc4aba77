/* From a window of a recording to the inputs that its decoder holds. GenAI's encoder gives them all.
 * Optimum's gives only its states, and a second run, of the decoder that takes no past, makes keys and values
 * of them. */
#ifndef SERVER_TASKS_SPEECH_ENCODER_H
#define SERVER_TASKS_SPEECH_ENCODER_H

#include "engine/media/sound.h"
#include "engine/runtime/value.h"
#include "server/tasks/common/folder.h"

typedef struct {
    onnxd_model *model;
    Value **blanks; /* for the inputs that do not matter */
    size_t input;   /* the one that does */
    bool *wanted;
    size_t *outputs; /* for each slot, or SIZE_MAX if this run does not fill it */
} EncoderPass;

/* Its runs fill slots: one for each input of the decoder, and a last one with the input of the next run. */
typedef struct {
    EncoderPass passes[2];
    size_t pass_count, slot_count;
    size_t bins;
    size_t bytes; /* of the models that it loaded */
} AudioEncoder;

/* For the decoder that is opening->model. All that it holds goes with the arena. */
Status audio_encoder_open(const TaskOpening *opening, Arena *arena, AudioEncoder *encoder);

/* Empties the slots, and puts there the window that begins at a frame of the sound. */
Status audio_encoder_feed(const AudioEncoder *encoder, const Sound *sound, size_t frame, onnxd_budget *budget,
                          Value **slots);
/* Of `options` it uses the budget and the deadline. */
Status audio_encoder_run(const AudioEncoder *encoder, size_t pass, Value *const *slots,
                         onnxd_run_options options, onnxd_run **run);
void audio_encoder_take(const AudioEncoder *encoder, size_t pass, const onnxd_run *run, Value **slots);
void audio_encoder_empty(const AudioEncoder *encoder, Value **slots);

#endif
