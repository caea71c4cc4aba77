#include "engine/ir/format/outline.h"

#include "engine/ir/format/external.h"

#include <inttypes.h>

enum {
    MAX_NESTING = 64,
    SELF_FIELD = 1000, /* an Extent of the message itself; never taken from the file */
    LENGTH_SIZE = 5,   /* a nested message's length is padded, so that it can be filled in afterwards */
    HEADER_ROOM = 64,  /* enough for a tag and a length, or for a whole Extent */
};

#define MAX_OUTLINE_BYTES ((size_t)1 << 30)
/* A byte of a real model's structure becomes at most about 20 of structs; of empty messages, over 100. */
#define STRUCT_ALLOWANCE(bytes) MIN(((size_t)64 << 20) + 32 * (bytes), (size_t)2 << 30)

typedef struct {
    Writer writer;
    size_t capacity, external_bytes;
} OutlineWriter;

static Status make_room(OutlineWriter *outline, size_t payload) {
    size_t needed = outline->writer.size + HEADER_ROOM + payload;
    if (needed <= outline->capacity)
        return OK;
    if (needed > MAX_OUTLINE_BYTES)
        return too_large("the model takes more than %zu MiB without its weights", MAX_OUTLINE_BYTES >> 20);
    size_t capacity = MAX(2 * needed, (size_t)1 << 16);
    void *larger;
    TRY(onnxd_alloc(NULL, capacity, &larger));
    if (outline->writer.size)
        memcpy(larger, outline->writer.target, outline->writer.size);
    onnxd_free(outline->writer.target);
    outline->writer.target = larger;
    outline->capacity = capacity;
    return OK;
}

static size_t begin_message(Writer *writer, uint32_t number) {
    write_tag(writer, number, WIRE_BYTES);
    return writer->size += LENGTH_SIZE;
}

static void end_message(Writer *writer, size_t begin) {
    size_t size = writer->size - begin;
    uint8_t *length = writer->target + begin - LENGTH_SIZE;
    for (int i = 0; i < LENGTH_SIZE; i++)
        length[i] = (uint8_t)((size >> (7 * i) & 0x7f) | (i + 1 < LENGTH_SIZE ? 0x80 : 0));
}

static Status add_extent(OutlineWriter *outline, uint32_t number, Span span) {
    TRY(make_room(outline, 0));
    size_t begin = begin_message(&outline->writer, number);
    write_integer(&outline->writer, 1, span.at);
    write_integer(&outline->writer, 2, span.end);
    end_message(&outline->writer, begin);
    return OK;
}

static Status add_scalar(OutlineWriter *outline, const ProtobufCFieldDescriptor *known, const Field *field) {
    Writer *writer = &outline->writer;
    size_t size = span_size(field->payload);
    TRY(make_room(outline, size));
    write_tag(writer, field->number, field->type);
    if (field->type == WIRE_BYTES)
        write_varint(writer, size);
    uint8_t *copy = writer->target + writer->size;
    TRY(span_copy(field->payload, copy));
    writer->size += size;
    /* protobuf-c would end the name there, and two names could become one. */
    if (known->type == PROTOBUF_C_TYPE_STRING && memchr(copy, 0, size))
        return invalid_model("the %s at byte %" PRIu64 " contains a NUL", known->name, field->payload.at);
    return OK;
}

static Status check_wire_type(const ProtobufCFieldDescriptor *known, const Field *field) {
    switch (known->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES: return wire_expect(field, WIRE_BYTES);
    case PROTOBUF_C_TYPE_FLOAT: return wire_expect(field, WIRE_FIXED32);
    default:
        if (known->label == PROTOBUF_C_LABEL_REPEATED && field->type == WIRE_BYTES)
            return OK;
        return wire_expect(field, WIRE_VARINT);
    }
}

/* protobuf-c merges the repeats of a single message, at quadratic cost. No exporter writes them. */
static Status check_first(const ProtobufCFieldDescriptor *known, const Field *field, uint64_t *seen) {
    uint64_t bit = (uint64_t)1 << (known->id % 64);
    if (known->label != PROTOBUF_C_LABEL_REPEATED && (*seen & bit))
        return invalid_model("a second '%s' at byte %" PRIu64 ", where only one may be", known->name,
                             field->payload.at);
    *seen |= bit;
    return OK;
}

static Status add_fields(OutlineWriter *outline, const ProtobufCMessageDescriptor *type, Span message,
                         int depth);

static Status add_message(OutlineWriter *outline, const ProtobufCMessageDescriptor *type, const Field *field,
                          int depth) {
    if (type == &onnxfile__extent__descriptor) {
        outline->external_bytes = MIN(outline->external_bytes, SIZE_MAX / 2) + external_bytes(field->payload);
        return add_extent(outline, field->number, field->payload);
    }
    if (depth > MAX_NESTING)
        return too_large("messages are nested more than %d deep at byte %" PRIu64, MAX_NESTING,
                         field->payload.at);
    TRY(make_room(outline, 0));
    size_t begin = begin_message(&outline->writer, field->number);
    TRY(add_fields(outline, type, field->payload, depth));
    end_message(&outline->writer, begin);
    return OK;
}

static Status add_fields(OutlineWriter *outline, const ProtobufCMessageDescriptor *type, Span message,
                         int depth) {
    if (protobuf_c_message_descriptor_get_field(type, SELF_FIELD))
        TRY(add_extent(outline, SELF_FIELD, message));
    uint64_t seen = 0;
    uint32_t skipped = SELF_FIELD; /* spares a look-up for each of an attribute's millions of entries */
    while (span_size(message)) {
        Field field;
        TRY(wire_next(&message, &field));
        if (field.number == skipped || field.number == SELF_FIELD)
            continue;
        const ProtobufCFieldDescriptor *known = protobuf_c_message_descriptor_get_field(type, field.number);
        if (!known) {
            skipped = field.number;
            continue;
        }
        TRY(check_wire_type(known, &field));
        if (known->type == PROTOBUF_C_TYPE_MESSAGE) {
            TRY(check_first(known, &field, &seen));
            TRY(add_message(outline, known->descriptor, &field, depth + 1));
        } else {
            TRY(add_scalar(outline, known, &field));
        }
    }
    return OK;
}

typedef struct {
    Arena *arena;
    size_t allowance;
    Status failure;
} Unpacker;

static void *unpacker_alloc(void *user, size_t size) {
    Unpacker *unpacker = user;
    void *memory = NULL;
    if (unpacker->failure)
        return NULL;
    if (size > unpacker->allowance) {
        unpacker->failure = too_large("the model has far more parts than its size can account for");
        return NULL;
    }
    unpacker->allowance -= size;
    unpacker->failure = arena_alloc(unpacker->arena, 1, size, (void *)&memory);
    return unpacker->failure ? NULL : memory;
}

static void unpacker_free(void *user, void *memory) {
    (void)user;
    (void)memory;
}

static Status unpack(const Writer *outline, size_t file_size, Arena *arena, Onnxfile__ModelProto **model) {
    Unpacker unpacker = {arena, STRUCT_ALLOWANCE(MIN(outline->size, file_size)), OK};
    ProtobufCAllocator allocator = {unpacker_alloc, unpacker_free, &unpacker};
    *model = onnxfile__model_proto__unpack(&allocator, outline->size, outline->target);
    TRY(unpacker.failure);
    /* The walk has checked everything else. */
    return *model ? OK : invalid_model("malformed protobuf in the dims of a sparse tensor");
}

Status outline_read(Source *file, Arena *arena, Onnxfile__ModelProto **model, size_t *external_total) {
    OutlineWriter outline = {0};
    Status status = add_fields(&outline, &onnxfile__model_proto__descriptor, source_span(file), 1);
    if (!status)
        status = unpack(&outline.writer, file->size, arena, model);
    onnxd_free(outline.writer.target);
    *external_total = outline.external_bytes;
    return status;
}
