/* Reading and writing messages with protobuf-c, in memory that a budget pays for. */
#ifndef SERVER_GRPC_MESSAGE_H
#define SERVER_GRPC_MESSAGE_H

#include "server/base/values.h"

#include <protobuf-c/protobuf-c.h>

/* Pieces of memory that are freed together. The first failure sticks. */
typedef struct {
    onnxd_budget *budget;
    struct WorkspaceBlock *blocks;
    char *next;
    size_t left;
    Status error;
} Workspace;

/* Not cleared; NULL after a failure. */
void *workspace_take(Workspace *space, size_t size);
/* A copy that is valid UTF-8, since clients refuse a whole message for one string that is not. */
char *workspace_text(Workspace *space, const char *text);
char *workspace_number(Workspace *space, int64_t number);
/* An array of `count` pointers to empty messages of a type. */
void *workspace_messages(Workspace *space, const ProtobufCMessageDescriptor *type, size_t count);
/* Leaves it empty and usable, and hands over its failure. */
Status workspace_clear(Workspace *space);

/* None of our types is recursive, so the depth needs no limit. */
Status message_unpack(Workspace *space, const ProtobufCMessageDescriptor *type, const Buffer *bytes,
                      void **message);
/* Messages of one type, end to end, read as one whose lists are joined. */
void message_append(Buffer *out, const ProtobufCMessage *message);

/* A repeated field of numbers or bytes, where it lies in its message. */
typedef struct {
    const ProtobufCFieldDescriptor *field;
    size_t *count;
    void **items;
} TypedList;

TypedList typed_list_of(ProtobufCMessage *message, const char *field);
/* Sets the first `count` elements of a tensor. Strings point into the list until the tensor is sealed. */
Status typed_list_read(TypedList list, size_t count, onnxd_value *tensor);
/* The list may point into the tensor. */
void typed_list_write(Workspace *space, const onnxd_value *tensor, TypedList list);
/* Two for complex numbers, else one. */
size_t items_per_element(onnxd_dtype dtype);

#endif
