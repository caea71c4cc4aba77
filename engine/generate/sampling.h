/* From a row of logits to a token, in transformers' order: bias, the repetition penalty, the presence and
 * frequency penalties, the grammar, temperature, top-k, top-p, min-p. Tokens that tie at a cut all stay.
 * A sampler belongs to one sequence, and its choices depend on nothing but what it is given. */
#ifndef ENGINE_GENERATE_SAMPLING_H
#define ENGINE_GENERATE_SAMPLING_H

#include "engine/generate/grammar/grammar.h"

typedef struct {
    int32_t token;
    float value;
} TokenScore;

/* Begin with SAMPLING_DEFAULTS, which changes nothing. */
typedef struct {
    float temperature; /* 0 is greedy: the first of the best */
    size_t top_k;      /* 0: all */
    float top_p, min_p;
    float repetition_penalty;                  /* on the tokens of the prompt and of the reply */
    float presence_penalty, frequency_penalty; /* on those of the reply */
    const TokenScore *biases;
    size_t bias_count;
    uint64_t seed, stream; /* the choices of one request share a seed and differ in stream */
} SamplingOptions;

#define SAMPLING_DEFAULTS ((SamplingOptions){.temperature = 1, .top_p = 1, .repetition_penalty = 1})

/* What holds for one step. Zeroed, nothing does. */
typedef struct {
    /* The sampler moves the matcher past the token that it picks. The tokens that end a reply are allowed
     * exactly where the grammar may end. */
    GrammarMatcher *matcher;
    const TokenTrie *trie; /* of no more tokens than there are logits */
    const int32_t *ends;
    size_t end_count;
} SamplingStep;

typedef struct TokenSampler TokenSampler;

/* Checks and copies the options. Lives in the arena, and takes about 4 bytes for each of `count` logits. */
Status sampler_new(const SamplingOptions *options, size_t count, Arena *arena, TokenSampler **result);
/* For the repetition penalty. */
Status sampler_note_prompt(TokenSampler *sampler, const int32_t *tokens, size_t count);
/* Picks a token and notes it for the penalties. `step` may be NULL. A logit that is NaN or +infinity is an
 * error. */
Status sampler_pick(TokenSampler *sampler, const float *logits, const SamplingStep *step, int32_t *token);
/* Log probabilities under the logits as they are: that of `token`, and the best *top_count tokens, best
 * first. *top_count is lowered if fewer are possible at all. */
Status sampler_logprobs(TokenSampler *sampler, const float *logits, int32_t token, float *logprob,
                        TokenScore *top, size_t *top_count);

#endif
