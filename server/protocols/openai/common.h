/* What OpenAI's routes share. Their protocols parse with body_parse, and their rows choose with
 * choose_model_of_body. */
#ifndef SERVER_PROTOCOLS_OPENAI_COMMON_H
#define SERVER_PROTOCOLS_OPENAI_COMMON_H

#include "server/protocols/common/body.h"
#include "server/protocols/common/choice.h"

/* For Protocol.fail: {"error": {"message", "type", "param", "code"}}, as an event if the reply has begun. */
void openai_fail(Job *job);
/* The same with a "code" that clients act on, such as "context_length_exceeded"; NULL for the usual one. */
void openai_fail_with_code(Job *job, const char *code);

#endif
