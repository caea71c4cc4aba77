#include "server/protocols/common/message.h"
#include "engine/json/text.h"
#include "server/base/words.h"

/* An honest message unpacks to far less. One that repeats a singular field costs the square of its size. */
enum { MOST_BYTES_PER_BYTE = 256, SMALL_PART = 4000 };

/* Large parts are tensors, which are not worth clearing. */
static Status take_room(Arena *arena, size_t size, void *room) {
    return size > SMALL_PART ? arena_block(arena, arena->budget, size, 1, room)
                             : arena_alloc(arena, size, 1, room);
}

void *message_room(Job *job, size_t size) {
    void *room = NULL;
    if (!job->reply.error)
        job->reply.error = take_room(&job->body_arena, size, (void *)&room);
    return job->reply.error ? NULL : room;
}

char *message_text(Job *job, const char *text) {
    Buffer valid = {job->reply.budget};
    write_as_utf8(&valid, string_of(text));
    if (!job->reply.error)
        job->reply.error = buffer_terminate(&valid);
    char *copy = message_room(job, valid.size + 1);
    if (copy)
        memcpy(copy, valid.data, valid.size + 1);
    buffer_free(&valid);
    return copy ?: "";
}

char *message_number(Job *job, int64_t number) {
    Digits *digits = message_room(job, sizeof *digits);
    if (digits)
        *digits = digits_of(number);
    return digits ? digits->text : "";
}

void *message_list(Job *job, const ProtobufCMessageDescriptor *type, size_t count) {
    void **pointers = message_room(job, count * (sizeof(void *) + type->sizeof_message));
    for (size_t i = 0; pointers && i < count; i++) {
        pointers[i] = (char *)(pointers + count) + i * type->sizeof_message;
        protobuf_c_message_init(type, pointers[i]);
    }
    return pointers;
}

typedef struct {
    Arena *arena;
    size_t allowance;
    Status error;
} Unpacking;

static void *allocate(void *user, size_t size) {
    Unpacking *unpacking = user;
    void *room = NULL;
    if (size > unpacking->allowance || unpacking->error)
        return NULL;
    unpacking->allowance -= size;
    unpacking->error = take_room(unpacking->arena, size, (void *)&room);
    return unpacking->error ? NULL : room;
}

static void keep(void *user, void *memory) {
    (void)user, (void)memory;
}

Status message_parse(Job *job) {
    Unpacking unpacking = {&job->body_arena, SMALL_PART + MOST_BYTES_PER_BYTE * job->body.size};
    ProtobufCAllocator allocator = {allocate, keep, &unpacking};
    job->message = protobuf_c_message_unpack(job->route->message, &allocator, job->body.size,
                                             (const uint8_t *)job->body.data);
    buffer_free(&job->body);
    return unpacking.error || job->message
               ? unpacking.error
               : invalid_input("the message is not a protobuf of this method's request type");
}

const Protocol grpc_question = {message_parse};

void reply_message(Job *job, const ProtobufCMessage *message) {
    size_t size = job->reply.error ? 0 : protobuf_c_message_get_packed_size(message);
    char *room = size ? buffer_reserve(&job->reply, size) : NULL;
    if (room)
        job->reply.size += protobuf_c_message_pack(message, (uint8_t *)room);
}

TypedList typed_list_of(ProtobufCMessage *message, const char *field) {
    const ProtobufCFieldDescriptor *found =
        protobuf_c_message_descriptor_get_field_by_name(message->descriptor, field);
    return (TypedList){found, (size_t *)((char *)message + found->quantifier_offset),
                       (void **)((char *)message + found->offset)};
}

size_t items_per_element(onnxd_dtype dtype) {
    return dtype == ONNXD_COMPLEX64 || dtype == ONNXD_COMPLEX128 ? 2 : 1;
}

/* Elements of one or two bytes travel as 32-bit integers; the 16-bit floats as their bits. */
static Status narrow(const int32_t *items, size_t count, onnxd_dtype dtype, char *elements) {
    size_t size = dtype_size(dtype);
    int32_t span = 1 << 8 * size, lowest = dtype == ONNXD_INT8 || dtype == ONNXD_INT16 ? -span / 2 : 0;
    for (size_t i = 0; i < count; i++) {
        if (items[i] < lowest || items[i] >= lowest + span)
            return invalid_input("element %zu is outside the range of its type, %" PRId32 " to %" PRId32, i,
                                 lowest, lowest + span - 1);
        if (size == 1)
            elements[i] = (char)items[i];
        else
            ((uint16_t *)elements)[i] = (uint16_t)items[i];
    }
    return NULL;
}

Status typed_list_read(TypedList list, size_t count, onnxd_value *tensor) {
    onnxd_dtype dtype = onnxd_tensor_dtype(tensor);
    void *elements = onnxd_tensor_data(tensor);
    if (dtype == ONNXD_STRING) {
        const ProtobufCBinaryData *items = *list.items;
        for (size_t i = 0; i < count; i++)
            ((String *)elements)[i] = (String){(const char *)items[i].data ?: "", items[i].len};
    } else if (dtype_size(dtype) < sizeof(int32_t)) {
        return narrow(*list.items, count, dtype, elements);
    } else if (count) {
        memcpy(elements, *list.items, count * dtype_size(dtype));
    }
    return NULL;
}

void typed_list_write(Job *job, const onnxd_value *tensor, TypedList list) {
    onnxd_dtype dtype = onnxd_tensor_dtype(tensor);
    size_t count = onnxd_tensor_count(tensor);
    void *elements = onnxd_tensor_data(tensor);
    *list.items = elements;
    if (dtype == ONNXD_STRING) {
        const String *strings = elements;
        ProtobufCBinaryData *items = *list.items = message_room(job, count * sizeof *items);
        for (size_t i = 0; items && i < count; i++)
            items[i] = (ProtobufCBinaryData){strings[i].size, (uint8_t *)strings[i].data};
    } else if (dtype_size(dtype) < sizeof(int32_t)) {
        onnxd_dtype stored = dtype == ONNXD_FLOAT16 || dtype == ONNXD_BFLOAT16 ? ONNXD_UINT16 : dtype;
        if ((*list.items = message_room(job, count * sizeof(int32_t))) && count)
            onnxd_convert(stored, elements, ONNXD_INT32, *list.items, count);
    }
    *list.count = *list.items ? count * items_per_element(dtype) : 0;
}
