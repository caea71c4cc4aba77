#include "server/grpc/message.h"
#include "engine/json/text.h"
#include "server/base/words.h"

enum { ALIGNMENT = 16, BLOCK_SIZE = 4000 };
/* An honest message unpacks to far less. One that repeats a singular field costs the square of its size. */
enum { MOST_BYTES_PER_BYTE = 256 };

typedef struct WorkspaceBlock {
    struct WorkspaceBlock *previous;
    _Alignas(ALIGNMENT) char bytes[];
} WorkspaceBlock;

static char *add_block(Workspace *space, size_t size) {
    void *memory;
    if ((space->error = onnxd_alloc(space->budget, sizeof(WorkspaceBlock) + size, &memory)))
        return NULL;
    WorkspaceBlock *block = memory;
    block->previous = space->blocks;
    space->blocks = block;
    return block->bytes;
}

void *workspace_take(Workspace *space, size_t size) {
    size = (larger(size, 1) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (space->error)
        return NULL;
    if (size > space->left) {
        if (size > BLOCK_SIZE / 4)
            return add_block(space, size);
        if (!(space->next = add_block(space, BLOCK_SIZE)))
            return NULL;
        space->left = BLOCK_SIZE;
    }
    space->left -= size;
    space->next += size;
    return space->next - size;
}

char *workspace_text(Workspace *space, const char *text) {
    Buffer valid = {space->budget};
    write_as_utf8(&valid, string_of(text));
    if (!space->error)
        space->error = buffer_terminate(&valid);
    char *copy = workspace_take(space, valid.size + 1);
    if (copy)
        memcpy(copy, valid.data, valid.size + 1);
    buffer_free(&valid);
    return copy ?: "";
}

char *workspace_number(Workspace *space, int64_t number) {
    Digits *digits = workspace_take(space, sizeof *digits);
    if (digits)
        *digits = digits_of(number);
    return digits ? digits->text : "";
}

void *workspace_messages(Workspace *space, const ProtobufCMessageDescriptor *type, size_t count) {
    void **pointers = workspace_take(space, count * (sizeof(void *) + type->sizeof_message));
    for (size_t i = 0; pointers && i < count; i++) {
        pointers[i] = (char *)(pointers + count) + i * type->sizeof_message;
        protobuf_c_message_init(type, pointers[i]);
    }
    return pointers;
}

Status workspace_clear(Workspace *space) {
    Status error = space->error;
    while (space->blocks) {
        WorkspaceBlock *block = space->blocks;
        space->blocks = block->previous;
        onnxd_free(block);
    }
    *space = (Workspace){space->budget};
    return error;
}

typedef struct {
    Workspace *space;
    size_t allowance;
} Unpacking;

static void *allocate(void *user, size_t size) {
    Unpacking *unpacking = user;
    if (size > unpacking->allowance)
        return NULL;
    unpacking->allowance -= size;
    return workspace_take(unpacking->space, size);
}

static void keep(void *user, void *memory) {
    (void)user, (void)memory;
}

Status message_unpack(Workspace *space, const ProtobufCMessageDescriptor *type, const Buffer *bytes,
                      void **message) {
    Unpacking unpacking = {space, BLOCK_SIZE + MOST_BYTES_PER_BYTE * bytes->size};
    ProtobufCAllocator allocator = {allocate, keep, &unpacking};
    *message = protobuf_c_message_unpack(type, &allocator, bytes->size, (const uint8_t *)bytes->data);
    if (*message)
        return NULL;
    return workspace_clear(space)
               ?: invalid_input("the message is not a protobuf of this method's request type");
}

void message_append(Buffer *out, const ProtobufCMessage *message) {
    size_t size = protobuf_c_message_get_packed_size(message);
    char *room = size ? buffer_reserve(out, size) : NULL;
    if (room)
        out->size += protobuf_c_message_pack(message, (uint8_t *)room);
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

void typed_list_write(Workspace *space, const onnxd_value *tensor, TypedList list) {
    onnxd_dtype dtype = onnxd_tensor_dtype(tensor);
    size_t count = onnxd_tensor_count(tensor);
    void *elements = onnxd_tensor_data(tensor);
    *list.items = elements;
    if (dtype == ONNXD_STRING) {
        const String *strings = elements;
        ProtobufCBinaryData *items = *list.items = workspace_take(space, count * sizeof *items);
        for (size_t i = 0; items && i < count; i++)
            items[i] = (ProtobufCBinaryData){strings[i].size, (uint8_t *)strings[i].data};
    } else if (dtype_size(dtype) < sizeof(int32_t)) {
        onnxd_dtype stored = dtype == ONNXD_FLOAT16 || dtype == ONNXD_BFLOAT16 ? ONNXD_UINT16 : dtype;
        if ((*list.items = workspace_take(space, count * sizeof(int32_t))) && count)
            onnxd_convert(stored, elements, ONNXD_INT32, *list.items, count);
    }
    *list.count = *list.items ? count * items_per_element(dtype) : 0;
}
