/* A model that reads tokens and gives logits, with the state of each sequence held for it.
 *
 * A step takes the new tokens of many sequences. Each goes through a copy of the model's graph, which shares
 * its weights, and they meet at the products (engine/exec/lockstep.h). Where the attention is recognized, the
 * copy appends keys and values to pages in place, so one plan serves a sequence at every length.
 *
 * The decoder of an encoder-decoder is one too: what it reads besides tokens and its own past, such as the
 * encoder's states or the keys made of them, is computed once by the caller and held with the sequence.
 *
 * A decoder may be shared by threads. A sequence is one thread's at a time, and must not outlive it. */
#ifndef ENGINE_GENERATE_DECODER_H
#define ENGINE_GENERATE_DECODER_H

#include "engine/runtime/value.h"

typedef struct Decoder Decoder;
typedef struct DecoderSequence DecoderSequence;

typedef struct {
    size_t context;    /* the most tokens that a sequence may have */
    int64_t head_size; /* for a file that leaves it open, or 0 */
    /* For the trials: by the model's inputs, a value for each that decoder_holds_input names. Or NULL. */
    Value *const *held;
    onnxd_budget *budget; /* pays for the trials; may be NULL */
} DecoderOptions;

typedef struct {
    size_t context, vocabulary;
    size_t longest_piece; /* how many tokens a sequence may bring to one step */
    bool is_paged;
    /* A row of logits has the same bits in any company, and however the tokens before it were cut into
     * pieces. Without this, only a sequence that steps alone, in fixed pieces, is repeatable. */
    bool is_steady;
    bool ignores_company; /* in fixed pieces: all that attention to held keys can promise */
    bool reads_any_row;   /* else only the last of a piece */
    const char *obstacle; /* why it is not paged or not steady, or NULL */
    size_t bytes;         /* that the decoder holds itself */
    size_t token_bytes;   /* about what a step needs for each token, besides logits */
} DecoderTraits;

/* Whether the model takes tokens and gives logits. */
bool signature_is_of_decoder(const onnxd_signature *signature);
bool decoder_holds_input(const onnxd_signature *signature, size_t input);

/* Runs a few steps on the model's lane, so not from a worker. It retains the model. */
Status decoder_open(onnxd_model *model, DecoderOptions options, Decoder **result);
void decoder_free(Decoder *decoder);
const DecoderTraits *decoder_traits(const Decoder *decoder);

/* ---- Sequences ---- */

typedef struct {
    size_t capacity;    /* in tokens; at most the context */
    Value *const *held; /* as in DecoderOptions; they are retained */
    /* Or NULL. The sequence then shares pages with those of an equal scope, and this budget pays for the
     * pages that are kept for later ones. They are dropped whenever it, or one above it, is short. */
    onnxd_budget *cache;
    size_t cache_limit; /* for the kept pages of all decoders together */
    String scope;
} SequenceOptions;

/* The most that such a sequence will hold. Its memory is charged to no budget: reserve this much first, and
 * it cannot run short half way. */
size_t decoder_sequence_bytes(const Decoder *decoder, size_t capacity);
/* How much of that a fork saves, if it is made at this length. */
size_t decoder_shared_bytes(const Decoder *decoder, size_t length);
Status decoder_sequence_new(Decoder *decoder, const SequenceOptions *options, DecoderSequence **result);
void decoder_sequence_free(DecoderSequence *sequence);
size_t decoder_sequence_length(const DecoderSequence *sequence);
/* For an empty sequence: takes on as many of `tokens` as kept pages hold. */
Status decoder_sequence_reuse(DecoderSequence *sequence, const int32_t *tokens, size_t count);
/* Makes an empty sequence, with room enough, go on from where `source` is. */
Status decoder_sequence_fork(const DecoderSequence *source, DecoderSequence *fork);

typedef struct {
    size_t used, kept; /* bytes of the pages that exist, and of those that are kept for later */
} DecoderPages;

DecoderPages decoder_pages(const Decoder *decoder);
/* What budgets pay for the kept pages of all decoders. */
size_t decoders_kept_bytes(void);

/* ---- Steps ---- */

typedef struct {
    DecoderSequence *sequence;
    const int32_t *tokens;
    size_t count;
    size_t read;         /* for how many of the last tokens logits are wanted */
    const float *logits; /* from the step: [read, vocabulary] */
    Value *owner;        /* of the logits, for the caller to release; NULL if none are read */
} StepPart;

/* On a worker of the model's pool, or between pool_enter and pool_leave. Of `options` it uses the budget, the
 * deadline and the profile. After an error every sequence is as it was. */
Status decoder_step(Decoder *decoder, StepPart *parts, size_t count, const onnxd_run_options *options);

#endif
