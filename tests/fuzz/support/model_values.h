/* Random numbers, words, tensors and attribute values, drawn mostly from the edges of their ranges.
 * Nothing is changed in place, all that is made lives in the arena, and running out of memory aborts. */
#ifndef TESTS_FUZZ_SUPPORT_MODEL_VALUES_H
#define TESTS_FUZZ_SUPPORT_MODEL_VALUES_H

#include "engine/ir/definition.h"

typedef struct {
    uint64_t state;
    Arena *arena;
    size_t most_elements; /* of one tensor */
} Dice;

/* From 0 to below `count`; 0 when that is 0. */
size_t roll(Dice *dice, size_t count);
#define ONE_IN(dice, count) (roll(dice, count) == 0)
#define PICK(dice, array) ((array)[roll(dice, COUNT_OF(array))])

/* A copy of `count` items with a cleared one after them. */
void *one_longer(Dice *dice, const void *items, size_t count, size_t size);

int64_t other_int(Dice *dice, int64_t old);
int64_t other_size(Dice *dice, int64_t old);
Shape other_shape(Dice *dice, Shape shape);

/* The elements of `old`, converted and repeated as needed. A shape of too many elements is made empty. */
Value *tensor_like(Dice *dice, const Value *old, DType dtype, Shape shape);
Value *small_tensor(Dice *dice, DType dtype);
Value *other_elements(Dice *dice, const Value *old);

/* A cleared value may be given for any type but a graph. */
AttrValue other_attribute_value(Dice *dice, const char *name, AttrType type, AttrValue value);

#endif
