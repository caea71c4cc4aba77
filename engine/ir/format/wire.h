/* Protobuf's wire format, for what protobuf-c would copy or could not explain. Errors are
 * ONNXD_INVALID_INPUT and give the offset in the source. */
#ifndef ENGINE_IR_FORMAT_WIRE_H
#define ENGINE_IR_FORMAT_WIRE_H

#include "engine/ir/format/source.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fixed-width numbers are copied as they are");

typedef enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 } WireType;

#define WIRE_MAX_VARINT 10

/* ---- Reading ---- */

typedef struct {
    uint32_t number;
    WireType type;
    uint64_t value; /* of a varint */
    Span payload;   /* without tag and length, so that a lone number looks like a packed run of one */
} Field;

/* Takes the next field off a message that has one. */
Status wire_next(Span *message, Field *field);
Status wire_expect(const Field *field, WireType type);
/* The last occurrence wins. An absent field is empty, and 0. */
Status wire_find(Span message, uint32_t number, WireType type, Field *found);

/* A repeated field, packed or not. Measure it, allocate, then read its `count` elements. */
typedef struct {
    size_t count, bytes;
    uint32_t number;
    WireType element;
    Span rest, run;
} List;

Status list_measure(Span message, uint32_t number, WireType element, List *list);
Status list_next_varint(List *list, uint64_t *value);
Status list_next_bytes(List *list, Span *bytes);
/* All elements: varints as int64_t, fixed-width numbers as they are. */
Status list_read_numbers(List *list, void *target);
/* All elements, pointing into `text`, which has room for `bytes`. */
Status list_read_strings(List *list, String *strings, char *text);

/* ---- Writing ---- */

/* With a NULL target it only counts. */
typedef struct {
    uint8_t *target;
    size_t size;
} Writer;

static inline void write_varint(Writer *writer, uint64_t value) {
    do {
        if (writer->target)
            writer->target[writer->size] = (uint8_t)(value > 0x7f ? value | 0x80 : value);
        writer->size++;
        value >>= 7;
    } while (value);
}

static inline void write_tag(Writer *writer, uint32_t number, WireType type) {
    write_varint(writer, (uint64_t)number << 3 | type);
}

void write_integer(Writer *writer, uint32_t number, uint64_t value);
/* Begins a field whose `size` bytes the caller writes next. */
void write_header(Writer *writer, uint32_t number, size_t size);
void write_bytes(Writer *writer, uint32_t number, const void *bytes, size_t size);

#endif
