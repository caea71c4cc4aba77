/* Reading and writing gRPC's messages with protobuf-c, in a job's arenas.
 *
 * The parts of a reply fail as the reply itself does: the first failure sticks in job->reply.error, after
 * which they are all NULL and reply_message writes nothing. */
#ifndef SERVER_PROTOCOLS_COMMON_MESSAGE_H
#define SERVER_PROTOCOLS_COMMON_MESSAGE_H

#include "server/base/values.h"
#include "server/serving/job.h"

#include <protobuf-c/protobuf-c.h>

/* Begins a row of the route table, which goes on with its access. */
#define GRPC_METHOD(name, request) METHOD_GRPC, name, .message = &request##__descriptor, .after_model = NULL

/* The `parse` of every gRPC method. None of our types is recursive, so the depth needs no limit. */
Status message_parse(Job *job);
/* For those that run no model. */
extern const Protocol grpc_question;

void *message_room(Job *job, size_t size);
/* A copy that is valid UTF-8, since clients refuse a whole message for one string that is not. */
char *message_text(Job *job, const char *text);
char *message_number(Job *job, int64_t number);
/* An array of `count` pointers to empty messages of a type. */
void *message_list(Job *job, const ProtobufCMessageDescriptor *type, size_t count);
/* Messages of one type, end to end, read as one whose lists are joined. */
void reply_message(Job *job, const ProtobufCMessage *message);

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
void typed_list_write(Job *job, const onnxd_value *tensor, TypedList list);
/* Two for complex numbers, else one. */
size_t items_per_element(onnxd_dtype dtype);

#endif
