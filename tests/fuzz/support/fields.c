#include "tests/fuzz/support/fields.h"
#include "server/base/common.h"

#include "tests/fuzz/fuzz.h"

enum { MOST_GROWTH = 64 };

static bool take_varint(onnxd_string *rest, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && rest->size; shift += 7) {
        uint8_t byte = *rest->data++;
        rest->size--;
        *value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

bool field_take(onnxd_string *rest, WireField *field) {
    onnxd_string at = *rest;
    uint64_t tag, size = 0;
    if (!take_varint(&at, &tag))
        return false;
    *field = (WireField){tag >> 3, tag & 7};
    if (field->type == WIRE_FIXED64 || field->type == WIRE_FIXED32)
        size = field->type == WIRE_FIXED64 ? 8 : 4;
    else if (field->type > WIRE_BYTES || !take_varint(&at, field->type == WIRE_BYTES ? &size : &field->value))
        return false;
    if (size > at.size)
        return false;
    field->contents = (onnxd_string){at.data, size};
    *rest = (onnxd_string){at.data + size, at.size - size};
    return true;
}

static void append_varint(Buffer *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        buffer_char(out, (char)(value | 0x80));
    buffer_char(out, (char)value);
}

void field_append(Buffer *out, WireField field) {
    append_varint(out, field.number << 3 | field.type);
    if (field.type == WIRE_VARINT || field.type == WIRE_BYTES)
        append_varint(out, field.type == WIRE_VARINT ? field.value : field.contents.size);
    buffer_append(out, field.contents.data, field.contents.size);
}

/* 0 unless it is a message. */
static size_t count_fields(onnxd_string message) {
    size_t count = 0;
    for (WireField field; field_take(&message, &field);)
        count++;
    return message.size ? 0 : count;
}

static void mutate_bytes(Buffer *out, onnxd_string bytes) {
    char *room = buffer_reserve(out, bytes.size + MOST_GROWTH);
    memcpy(room, bytes.data, bytes.size);
    out->size += LLVMFuzzerMutate((uint8_t *)room, bytes.size, bytes.size + MOST_GROWTH);
}

/* Small, or next to a power of two. */
static uint64_t awkward_number(unsigned *seed) {
    uint64_t offset = rand_r(seed) % 3 - 1;
    return rand_r(seed) % 2 ? (uint64_t)(rand_r(seed) % 32 - 1) : (UINT64_C(1) << rand_r(seed) % 64) + offset;
}

static void mutate_message(Buffer *out, onnxd_string message, unsigned *seed);

static void mutate_field(Buffer *out, WireField field, unsigned *seed) {
    Buffer contents = {0};
    switch (rand_r(seed) % 12) {
    case 0: return;
    case 1: field_append(out, field); break;
    case 2: field.number = rand_r(seed) % 18; break;
    default:
        field.value = awkward_number(seed);
        if (field.type == WIRE_BYTES) {
            mutate_message(&contents, field.contents, seed);
            field.contents = (onnxd_string){contents.data, contents.size};
        }
    }
    field_append(out, field);
    buffer_free(&contents);
}

static void mutate_message(Buffer *out, onnxd_string message, unsigned *seed) {
    size_t count = count_fields(message), chosen = rand_r(seed) % larger(count, 1);
    if (!count || rand_r(seed) % 8 == 0) {
        mutate_bytes(out, message);
        return;
    }
    for (WireField field; field_take(&message, &field); chosen--) {
        if (chosen)
            field_append(out, field);
        else
            mutate_field(out, field, seed);
    }
}

size_t fields_mutate(uint8_t *data, size_t size, size_t max_size, size_t head, unsigned seed) {
    if (size <= head || rand_r(&seed) % 8 == 0)
        return LLVMFuzzerMutate(data, size, max_size);
    Buffer out = {0};
    mutate_message(&out, (onnxd_string){(const char *)data + head, size - head}, &seed);
    size = smaller(out.size, max_size - head);
    if (size)
        memcpy(data + head, out.data, size);
    buffer_free(&out);
    return head + size;
}
