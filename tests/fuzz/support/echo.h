/* A protocol's view of a model whose outputs are its inputs, with no engine behind it.
 *
 * The first ECHO_HEAD bytes of an input choose the element type, the signature and the options, as
 * seeds/echo.py writes them. The rest is the body. */
#ifndef TESTS_FUZZ_SUPPORT_ECHO_H
#define TESTS_FUZZ_SUPPORT_ECHO_H

#include "server/tasks/tensors/tensors.h"

enum { ECHO_HEAD = 3, MOST_ECHO_PORTS = 4 };

/* Bits of the options. The others are each target's own. */
enum { ECHO_TIGHT_LIMITS = 1, ECHO_LITTLE_MEMORY = 2 };

typedef struct {
    onnxd_port ports[MOST_ECHO_PORTS];
    onnxd_signature signature;
    Limits limits;
    unsigned options;
    onnxd_string body;
    onnxd_budget *budget;
    size_t live_bytes; /* at the start */
    Values sent;       /* what echo_answer decoded; empty if the reply leaves some of it out */
} Echo;

/* False if the input is too short. */
bool echo_open(Echo *echo, const uint8_t *data, size_t size);
/* Requires that all memory has come back. */
void echo_close(Echo *echo);
/* A job of no service, whose body has no spare room, so that AddressSanitizer sees a read past its padding.
 */
Job *echo_job(const Echo *echo, onnxd_string body);
void echo_job_free(Job *job);
/* Decodes and encodes. False if either refuses, which must be for a fault of the client's. */
bool echo_answer(Echo *echo, Job *job, const Protocol *protocol);
/* Requires that `request`, which was made from the reply, decodes to what was sent. */
void echo_require_same(const Echo *echo, const Buffer *request, const Protocol *protocol);
/* Either may be NULL, which is the same as none. */
void require_same_value(const onnxd_value *a, const onnxd_value *b);
/* Whether there is no error. One must have a message and a 4xx status, and is freed. */
bool is_accepted(onnxd_error *error);

#endif
