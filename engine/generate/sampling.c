/* Nothing is sorted. Scores become weights, of which the largest is 1, and each cut is a floor on the weights
 * that bisection finds; a block whose peak is below the floor is never read. */
#include "engine/generate/sampling.h"
#include "kernels/vector/peaks.h"

#include <float.h>
#include <math.h>

#define GOLDEN_GAMMA 0x9E3779B97F4A7C15u

typedef struct {
    int32_t token;
    uint32_t in_reply; /* how often */
} SeenToken;

struct TokenSampler {
    SamplingOptions options;
    Arena *arena;
    size_t count, blocks;
    float *scores, *peaks; /* or weights, and the largest of each block */
    uint64_t *is_seen, *mask;
    SeenToken *seen;
    size_t seen_count;
    uint64_t random;
};

/* SplitMix64. */
static uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9u;
    x = (x ^ x >> 27) * 0x94D049BB133111EBu;
    return x ^ x >> 31;
}

static double next_uniform(TokenSampler *sampler) {
    sampler->random += GOLDEN_GAMMA;
    return (double)(scramble(sampler->random) >> 11) * 0x1p-53;
}

static Status check_range(const char *name, float value, float low, float high) {
    return value >= low && value <= high
               ? OK
               : invalid_input("%s must be from %g to %g, not %g", name, low, high, value);
}

static Status check_token(size_t count, int32_t token) {
    return (size_t)token < count ? OK
                                 : invalid_input("there is no token %d in a vocabulary of %zu", token, count);
}

static Status check_options(const SamplingOptions *options, size_t count) {
    if (!count || count > INT32_MAX)
        return invalid_model("cannot sample from %zu logits", count);
    TRY(check_range("temperature", options->temperature, 0, 100));
    TRY(check_range("top_p", options->top_p, 0, 1));
    TRY(check_range("min_p", options->min_p, 0, 1));
    TRY(check_range("repetition_penalty", options->repetition_penalty, 0.01f, 100));
    TRY(check_range("presence_penalty", options->presence_penalty, -100, 100));
    TRY(check_range("frequency_penalty", options->frequency_penalty, -100, 100));
    for (size_t i = 0; i < options->bias_count; i++) {
        TRY(check_token(count, options->biases[i].token));
        TRY(check_range("logit_bias", options->biases[i].value, -INFINITY, 1e4f));
    }
    return OK;
}

Status sampler_new(const SamplingOptions *options, size_t count, Arena *arena, TokenSampler **result) {
    TRY(check_options(options, count));
    TRY(ARENA_NEW(arena, *result, 1));
    TokenSampler *sampler = *result;
    *sampler = (TokenSampler){*options, arena, count, CEIL_DIV(count, PEAK_BLOCK),
                              .random = scramble(scramble(options->seed + GOLDEN_GAMMA) + options->stream)};
    if (options->bias_count)
        TRY(ARENA_COPY(arena, sampler->options.biases, options->biases, options->bias_count));
    TRY(arena_block(arena, arena->budget, sampler->blocks * PEAK_BLOCK, sizeof(float),
                    (void *)&sampler->scores));
    TRY(ARENA_NEW(arena, sampler->peaks, sampler->blocks));
    TRY(ARENA_NEW(arena, sampler->is_seen, CEIL_DIV(count, 64)));
    return ARENA_NEW(arena, sampler->mask, CEIL_DIV(count, 64));
}

static bool has_bit(const uint64_t *bits, size_t index) {
    return bits[index / 64] >> index % 64 & 1;
}

static Status note(TokenSampler *sampler, int32_t token, bool in_reply) {
    const SamplingOptions *options = &sampler->options;
    if (options->repetition_penalty == 1 &&
        (!in_reply || (!options->presence_penalty && !options->frequency_penalty)))
        return OK;
    if (has_bit(sampler->is_seen, token)) {
        for (size_t i = 0; in_reply && i < sampler->seen_count; i++)
            sampler->seen[i].in_reply += sampler->seen[i].token == token;
        return OK;
    }
    TRY(ARENA_GROW(sampler->arena, sampler->seen, sampler->seen_count));
    sampler->seen[sampler->seen_count++] = (SeenToken){token, in_reply};
    sampler->is_seen[token / 64] |= 1ull << token % 64;
    return OK;
}

Status sampler_note_prompt(TokenSampler *sampler, const int32_t *tokens, size_t count) {
    for (size_t i = 0; i < count; i++) {
        TRY(check_token(sampler->count, tokens[i]));
        TRY(note(sampler, tokens[i], false));
    }
    return OK;
}

static void load_logits(TokenSampler *sampler, const float *logits) {
    memcpy(sampler->scores, logits, sampler->count * sizeof *logits);
    for (size_t i = sampler->count; i < sampler->blocks * PEAK_BLOCK; i++)
        sampler->scores[i] = -INFINITY;
}

static void load_scores(TokenSampler *sampler, const float *logits) {
    const SamplingOptions *options = &sampler->options;
    float *scores = sampler->scores;
    load_logits(sampler, logits);
    for (size_t i = 0; i < options->bias_count; i++)
        scores[options->biases[i].token] += options->biases[i].value;
    for (size_t i = 0; i < sampler->seen_count; i++) {
        const SeenToken seen = sampler->seen[i];
        float score = scores[seen.token];
        score = score < 0 ? score * options->repetition_penalty : score / options->repetition_penalty;
        scores[seen.token] =
            score -
            (seen.in_reply ? options->presence_penalty + seen.in_reply * options->frequency_penalty : 0);
    }
}

static Status find_peaks(TokenSampler *sampler, const uint64_t *mask, float *largest) {
    *largest = peak_kernels()->find(sampler->scores, mask, sampler->blocks, sampler->peaks);
    if (isnan(*largest))
        return internal_error("the model gave a logit that is not a finite number");
    return *largest == -INFINITY ? invalid_input("no token is allowed next") : OK;
}

static int32_t first_of(const TokenSampler *sampler, float largest) {
    size_t at = 0;
    while (sampler->peaks[at / PEAK_BLOCK] != largest)
        at += PEAK_BLOCK;
    while (sampler->scores[at] != largest)
        at++;
    return (int32_t)at;
}

/* The sum, or the number, of the weights that reach the floor. */
static double tally(const TokenSampler *sampler, float floor, bool counts) {
    return peak_kernels()->tally(sampler->scores, sampler->peaks, sampler->blocks, floor, counts);
}

/* The highest floor from `least` to 1 whose tally reaches `wanted`. Positive floats are in the order of their
 * bits. */
static float highest_floor(const TokenSampler *sampler, float least, double wanted, bool counts) {
    union {
        float value;
        uint32_t bits;
    } low = {least}, high = {1}, middle;
    while (low.bits < high.bits) {
        middle.bits = high.bits - (high.bits - low.bits) / 2;
        const double found = tally(sampler, middle.value, counts);
        if (found == wanted)
            return middle.value;
        if (found > wanted)
            low = middle;
        else
            high.bits = middle.bits - 1;
    }
    return low.value;
}

static float find_floor(const TokenSampler *sampler) {
    const SamplingOptions *options = &sampler->options;
    float floor = FLT_MIN;
    if (options->top_k && options->top_k < sampler->count)
        floor = highest_floor(sampler, floor, (double)options->top_k, true);
    if (options->top_p < 1) {
        const double total = tally(sampler, floor, false);
        /* All the weights below this together are less than what is cut. */
        const float negligible = (float)((1 - options->top_p) * total / (double)sampler->count / 2);
        floor = highest_floor(sampler, MAX(floor, negligible), options->top_p * total, false);
    }
    return MAX(floor, options->min_p);
}

static int32_t draw(TokenSampler *sampler, float floor) {
    double left = next_uniform(sampler) * tally(sampler, floor, false);
    size_t first = 0, chosen = 0;
    for (size_t block = 0; block < sampler->blocks; block++) {
        if (sampler->peaks[block] < floor)
            continue;
        first = block * PEAK_BLOCK;
        const double weight =
            peak_kernels()->tally(sampler->scores + first, sampler->peaks + block, 1, floor, false);
        if (left < weight)
            break;
        left -= weight;
    }
    for (size_t i = first; i < first + PEAK_BLOCK && left >= 0; i++) {
        if (sampler->scores[i] >= floor) {
            chosen = i;
            left -= sampler->scores[i];
        }
    }
    return (int32_t)chosen;
}

static bool is_greedy(const SamplingOptions *options) {
    return options->temperature < FLT_MIN || options->top_k == 1;
}

static Status pick_among(TokenSampler *sampler, const float *logits, const uint64_t *mask, int32_t *token) {
    float largest;
    load_scores(sampler, logits);
    TRY(find_peaks(sampler, mask, &largest));
    if (is_greedy(&sampler->options)) {
        *token = first_of(sampler, largest);
    } else {
        peak_kernels()->weigh(sampler->scores, sampler->peaks, sampler->blocks, largest,
                              1 / sampler->options.temperature);
        *token = draw(sampler, find_floor(sampler));
    }
    return OK;
}

static Status advance(const SamplingStep *step, int32_t token, bool *accepted) {
    for (size_t i = 0; i < step->end_count; i++) {
        if (step->ends[i] == token) {
            *accepted = grammar_may_end(step->matcher);
            return OK;
        }
    }
    const String bytes = token_trie_bytes(step->trie, token);
    *accepted = false;
    return bytes.size ? grammar_advance(step->matcher, bytes, accepted) : OK;
}

static Status make_mask(TokenSampler *sampler, const SamplingStep *step) {
    if (token_trie_count(step->trie) > sampler->count)
        return invalid_model("the vocabulary has %zu tokens, but there are %zu logits",
                             token_trie_count(step->trie), sampler->count);
    memset(sampler->mask, 0, CEIL_DIV(sampler->count, 64) * sizeof *sampler->mask);
    TRY(grammar_mask(step->matcher, step->trie, sampler->mask));
    const uint64_t may_end = grammar_may_end(step->matcher);
    for (size_t i = 0; i < step->end_count; i++) {
        const int32_t end = step->ends[i];
        TRY(check_token(sampler->count, end));
        sampler->mask[end / 64] = (sampler->mask[end / 64] & ~(1ull << end % 64)) | may_end << end % 64;
    }
    return OK;
}

/* Drawing from all tokens, and from the allowed ones if that one is refused, gives each allowed token its
 * share: p + (1 - Z) p / Z = p / Z. That fails with a cut, which depends on the mask, so then the mask comes
 * first. */
static Status pick_allowed(TokenSampler *sampler, const float *logits, const SamplingStep *step,
                           int32_t *token) {
    const SamplingOptions *options = &sampler->options;
    bool accepted = false;
    if (is_greedy(options) || (!options->top_k && options->top_p == 1 && !options->min_p)) {
        TRY(pick_among(sampler, logits, NULL, token));
        TRY(advance(step, *token, &accepted));
    }
    if (accepted)
        return OK;
    TRY(make_mask(sampler, step));
    TRY(pick_among(sampler, logits, sampler->mask, token));
    TRY(advance(step, *token, &accepted));
    return accepted ? OK : internal_error("the grammar refuses a token of its own mask");
}

Status sampler_pick(TokenSampler *sampler, const float *logits, const SamplingStep *step, int32_t *token) {
    TRY(step && step->matcher ? pick_allowed(sampler, logits, step, token)
                              : pick_among(sampler, logits, NULL, token));
    return note(sampler, *token, true);
}

static size_t find_best(const TokenSampler *sampler, TokenScore *top, size_t wanted) {
    size_t found = 0;
    float bar = -INFINITY;
    for (size_t block = 0; wanted && block < sampler->blocks; block++) {
        for (size_t i = block * PEAK_BLOCK; sampler->peaks[block] > bar && i < (block + 1) * PEAK_BLOCK;
             i++) {
            if (sampler->scores[i] <= bar)
                continue;
            size_t at = found < wanted ? found++ : wanted - 1;
            for (; at && top[at - 1].value < sampler->scores[i]; at--)
                top[at] = top[at - 1];
            top[at] = (TokenScore){(int32_t)i, sampler->scores[i]};
            bar = found == wanted ? top[wanted - 1].value : bar;
        }
    }
    return found;
}

Status sampler_logprobs(TokenSampler *sampler, const float *logits, int32_t token, float *logprob,
                        TokenScore *top, size_t *top_count) {
    float largest;
    TRY(check_token(sampler->count, token));
    load_logits(sampler, logits);
    TRY(find_peaks(sampler, NULL, &largest));
    *top_count = find_best(sampler, top, *top_count);
    peak_kernels()->weigh(sampler->scores, sampler->peaks, sampler->blocks, largest, 1);
    const float log_total = (float)log(tally(sampler, FLT_MIN, false));
    *logprob = logits[token] - largest - log_total;
    for (size_t i = 0; i < *top_count; i++)
        top[i].value = top[i].value - largest - log_total;
    return OK;
}
