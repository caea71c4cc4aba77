/* Protobuf's wire form, apart from the product's readers of it. */
#ifndef TESTS_FUZZ_SUPPORT_FIELDS_H
#define TESTS_FUZZ_SUPPORT_FIELDS_H

#include "engine/runtime/buffer.h"

typedef struct {
    uint64_t number;
    enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 } type;
    uint64_t value;        /* of a varint */
    onnxd_string contents; /* of the other types */
} WireField;

/* Takes a field off the front of `rest`. False at the end, or where it is malformed. */
bool field_take(onnxd_string *rest, WireField *field);
void field_append(Buffer *out, WireField field);
/* Changes one field at any depth after the first `head` bytes, and mends the lengths around it, which
 * libFuzzer's own mutations seldom manage. Returns the new size. */
size_t fields_mutate(uint8_t *data, size_t size, size_t max_size, size_t head, unsigned seed);

#endif
