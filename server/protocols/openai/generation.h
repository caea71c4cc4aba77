/* What /v1/chat/completions and /v1/completions share: most parameters, and the frame of a reply. */
#ifndef SERVER_PROTOCOLS_OPENAI_GENERATION_H
#define SERVER_PROTOCOLS_OPENAI_GENERATION_H

#include "server/protocols/openai/common.h"
#include "server/tasks/generation/generation.h"

/* What has been written of one choice. */
typedef struct {
    bool has_begun, has_ended;
    size_t calls, characters;
} ChoiceProgress;

typedef struct {
    const char *id_prefix, *object, *chunk_object;
    /* Writes what is new of a choice, between its index and its finish_reason. */
    void (*write_choice)(Job *job, const ChoiceOutput *output, ChoiceProgress *progress);
} CompletionStyle;

enum { COMPLETION_ID_SIZE = 24 };

/* job->notes */
typedef struct {
    const CompletionStyle *style;
    char id[COMPLETION_ID_SIZE + 1];
    int64_t created;
    bool streams_usage;
    ChoiceProgress progress[MOST_CHOICES];
} CompletionNotes;

/* generation_request.c. Reads the parameters that both routes have, and refuses any others but `own_keys`,
 * which end with NULL. */
Status completion_decode(Job *job, const CompletionStyle *style, const char *const *own_keys,
                         GenerationRequest **result);

/* generation_reply.c */
Status completion_event(Job *job);
void completion_fail(Job *job);
/* Letters and digits, without a terminator. */
void random_name(char *name, size_t size);
void write_logprob(Buffer *out, float value);

extern const Protocol chat_protocol, completions_protocol;

#endif
