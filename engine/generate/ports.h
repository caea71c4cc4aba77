/* What each input and output of a decoder is for, by the names that exporters give them. */
#ifndef ENGINE_GENERATE_PORTS_H
#define ENGINE_GENERATE_PORTS_H

#include "engine/generate/decoder.h"

typedef enum {
    INPUT_HELD,
    INPUT_TOKENS,
    INPUT_MASK,
    INPUT_POSITIONS,
    INPUT_HAS_PAST, /* which branch of a merged decoder runs */
    INPUT_PAST,
} DecoderRole;

typedef struct {
    DecoderRole role;
    const onnxd_port *port;
    size_t number; /* in the signature */
    /* Of a past: its shape before the first token, the axis that grows, and the output that replaces it. */
    Shape empty;
    int axis;
    size_t present;
} DecoderInput;

typedef struct {
    DecoderInput *inputs; /* in the order of the graph's, which has none with a default */
    size_t count, past_count;
    size_t logits; /* among the outputs */
} DecoderPorts;

/* The output that is named like an input for a past, which may be another model's; or SIZE_MAX. */
size_t signature_find_present(const onnxd_signature *signature, const char *past);

Status decoder_ports_find(const onnxd_signature *signature, int64_t head_size, Arena *arena,
                          DecoderPorts *ports);

/* For `count` tokens that follow `past` others. `tokens` may be NULL for zeros. A past has a shape and no
 * elements, and a held input is left NULL. */
Status decoder_input_new(const DecoderInput *input, const int32_t *tokens, size_t count, size_t past,
                         onnxd_budget *budget, Value **value);

#endif
