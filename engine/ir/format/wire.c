#include "engine/ir/format/wire.h"

#include <inttypes.h>

#define MAX_FIELD_NUMBER ((1U << 29) - 1)

static Status malformed(uint64_t offset, const char *what) {
    return invalid_input("malformed protobuf at byte %" PRIu64 ": %s", offset, what);
}

static Status overrun(Span span, uint64_t needed) {
    if (span.end < span.source->size)
        return malformed(span.at, "a field runs past the end of its message");
    return invalid_input("cut short: a field at byte %" PRIu64 " needs %" PRIu64
                         " bytes, but only %zu follow",
                         span.at, needed, span_size(span));
}

static inline Status read_varint(Span *span, uint64_t *value) {
    const uint8_t *bytes;
    TRY(span_peek(*span, WIRE_MAX_VARINT, &bytes));
    size_t limit = MIN(span_size(*span), (size_t)WIRE_MAX_VARINT);
    uint64_t sum = 0;
    for (size_t i = 0; i < limit; i++) {
        sum |= (uint64_t)(bytes[i] & 0x7f) << (7 * i);
        if (bytes[i] < 0x80) {
            span->at += i + 1;
            *value = sum;
            return OK;
        }
    }
    return limit < WIRE_MAX_VARINT ? overrun(*span, limit + 1) : malformed(span->at, "a number is too long");
}

static size_t fixed_width(WireType type) {
    return type == WIRE_FIXED32 ? 4 : 8;
}

Status wire_next(Span *message, Field *field) {
    uint64_t start = message->at, tag = 0, size = 0;
    TRY(read_varint(message, &tag));
    if (tag >> 3 == 0 || tag >> 3 > MAX_FIELD_NUMBER)
        return malformed(start, "not a field number");
    field->number = (uint32_t)(tag >> 3);
    field->type = (WireType)(tag & 7);
    field->value = 0;
    switch (field->type) {
    case WIRE_VARINT:
        start = message->at;
        TRY(read_varint(message, &field->value));
        field->payload = (Span){message->source, start, message->at};
        return OK;
    case WIRE_BYTES: TRY(read_varint(message, &size)); break;
    case WIRE_FIXED32:
    case WIRE_FIXED64: size = fixed_width(field->type); break;
    default: return malformed(start, "not a wire type");
    }
    if (size > span_size(*message))
        return overrun(*message, size);
    field->payload = (Span){message->source, message->at, message->at + size};
    message->at += size;
    return OK;
}

Status wire_expect(const Field *field, WireType type) {
    if (field->type == type)
        return OK;
    return invalid_input("malformed protobuf at byte %" PRIu64 ": field %u has wire type %d, not %d",
                         field->payload.at, field->number, field->type, type);
}

Status wire_find(Span message, uint32_t number, WireType type, Field *found) {
    *found = (Field){.payload = {message.source, message.at, message.at}};
    while (span_size(message)) {
        Field field;
        TRY(wire_next(&message, &field));
        if (field.number == number) {
            TRY(wire_expect(&field, type));
            *found = field;
        }
    }
    return OK;
}

static Status count_packed_varints(Span run, size_t *count) {
    uint8_t last = 0;
    while (span_size(run)) {
        size_t size = MIN(span_size(run), (size_t)SPAN_PEEK_LIMIT), ends = 0;
        const uint8_t *bytes;
        TRY(span_peek(run, size, &bytes));
        for (size_t i = 0; i < size; i++)
            ends += bytes[i] < 0x80;
        *count += ends;
        last = bytes[size - 1];
        run.at += size;
    }
    return last < 0x80 ? OK : malformed(run.end, "a packed list ends inside a number");
}

static Status count_elements(const Field *field, WireType element, size_t *count) {
    if (field->type == element) {
        ++*count;
        return OK;
    }
    if (field->type != WIRE_BYTES)
        return wire_expect(field, element);
    if (element == WIRE_VARINT)
        return count_packed_varints(field->payload, count);
    if (span_size(field->payload) % fixed_width(element))
        return malformed(field->payload.end, "a packed list ends inside a number");
    *count += span_size(field->payload) / fixed_width(element);
    return OK;
}

Status list_measure(Span message, uint32_t number, WireType element, List *list) {
    *list = (List){.number = number, .element = element, .rest = message};
    while (span_size(message)) {
        Field field;
        TRY(wire_next(&message, &field));
        if (field.number != number)
            continue;
        TRY(count_elements(&field, element, &list->count));
        list->bytes += span_size(field.payload);
    }
    return OK;
}

static Status changed(void) {
    return onnxd_error_new(ONNXD_IO, "the file changed while it was being read");
}

Status list_next_bytes(List *list, Span *bytes) {
    while (span_size(list->rest)) {
        Field field;
        TRY(wire_next(&list->rest, &field));
        if (field.number == list->number) {
            *bytes = field.payload;
            return OK;
        }
    }
    return changed();
}

Status list_next_varint(List *list, uint64_t *value) {
    while (span_size(list->run) == 0)
        TRY(list_next_bytes(list, &list->run));
    return read_varint(&list->run, value);
}

/* Copies the next run to `target` at `*used`, which it advances. */
static Status copy_run(List *list, char *target, size_t *used) {
    TRY(list_next_bytes(list, &list->run));
    if (span_size(list->run) > list->bytes - *used)
        return changed();
    TRY(span_copy(list->run, target + *used));
    *used += span_size(list->run);
    return OK;
}

Status list_read_numbers(List *list, void *target) {
    if (list->element == WIRE_VARINT) {
        for (size_t i = 0; i < list->count; i++)
            TRY(list_next_varint(list, (uint64_t *)target + i));
        return OK;
    }
    for (size_t used = 0; used < list->bytes;)
        TRY(copy_run(list, target, &used));
    return OK;
}

Status list_read_strings(List *list, String *strings, char *text) {
    for (size_t i = 0, used = 0; i < list->count; i++) {
        strings[i].data = text + used;
        TRY(copy_run(list, text, &used));
        strings[i].size = span_size(list->run);
    }
    return OK;
}

void write_integer(Writer *writer, uint32_t number, uint64_t value) {
    write_tag(writer, number, WIRE_VARINT);
    write_varint(writer, value);
}

void write_header(Writer *writer, uint32_t number, size_t size) {
    write_tag(writer, number, WIRE_BYTES);
    write_varint(writer, size);
}

void write_bytes(Writer *writer, uint32_t number, const void *bytes, size_t size) {
    write_header(writer, number, size);
    if (writer->target && size)
        memcpy(writer->target + writer->size, bytes, size);
    writer->size += size;
}
