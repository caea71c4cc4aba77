#ifndef TESTS_FUZZ_SUPPORT_JSON_MUTATOR_H
#define TESTS_FUZZ_SUPPORT_JSON_MUTATOR_H

#include <stddef.h>
#include <stdint.h>

/* libFuzzer's mutations, or else one that keeps JSON valid: a value becomes an awkward one or a copy of
 * another, or is repeated with its key. Returns the new size. */
size_t json_mutate(uint8_t *data, size_t size, size_t max_size, unsigned seed);

#endif
