/* Random numbers for operators; not for secrets. Draw number i of a stream is a function of the stream and
 * i alone (SplitMix64), so tiles can draw in any order and the result does not depend on the threads. */
#ifndef ENGINE_OPS_RANDOM_GENERATOR_H
#define ENGINE_OPS_RANDOM_GENERATOR_H

#include <stdint.h>

typedef struct {
    uint64_t key;
} RandomStream;

/* Always the same stream for the same seed. */
RandomStream random_stream_seeded(uint64_t seed);
/* Another stream on every call, from any thread, and in every process. */
RandomStream random_stream_fresh(void);

static inline uint64_t random_bits(RandomStream stream, uint64_t index) {
    uint64_t bits = stream.key + (index + 1) * 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return bits ^ bits >> 31;
}

/* Uniform in [0, 1). */
static inline double random_double(RandomStream stream, uint64_t index) {
    return (double)(int64_t)(random_bits(stream, index) >> 11) * 0x1p-53;
}

#endif
