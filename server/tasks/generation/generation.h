/* The task of going on with a text or a conversation. A protocol fills in the request, and reads the choices
 * after each step of a stream or once at the end. */
#ifndef SERVER_TASKS_GENERATION_GENERATION_H
#define SERVER_TASKS_GENERATION_GENERATION_H

#include "engine/generate/decoder.h"
#include "engine/generate/grammar/tools.h"
#include "engine/generate/sampling.h"
#include "server/serving/job.h"

extern const Task generation_task;

enum { MOST_CHOICES = 128, MOST_ALTERNATIVES = 20 };

typedef enum { CALLS_NONE, CALLS_ALLOWED, CALL_REQUIRED } CallPolicy;

/* The trees are the body's. */
typedef struct {
    /* Either a conversation, in the form of OpenAI's API ... */
    const Json *messages;
    const Json *template_variables, *tools; /* each may be NULL */
    CallPolicy call_policy;
    const char *required_tool; /* or NULL for any */
    bool calls_once;
    /* ... or prompts, each a string or an array of token ids. */
    const Json *prompts;
    size_t prompt_count;
    bool echoes;

    size_t choices;     /* for each prompt */
    int64_t max_tokens; /* negative if it is not given */
    SamplingOptions sampling;
    bool is_seeded; /* by the client: each prompt then draws as it would alone */
    String stops[MOST_STOPS];
    size_t stop_count;
    bool ignores_end;
    bool is_json;
    const Json *schema; /* NULL for any object */
    bool has_logprobs;
    size_t alternatives;
} GenerationRequest;

typedef enum { FINISH_NOT_YET, FINISH_STOP, FINISH_LENGTH, FINISH_CALLS } FinishReason;

typedef struct {
    TokenScore chosen; /* NaN for the first token of a prompt */
    size_t alternative_count;
    TokenScore alternatives[MOST_ALTERNATIVES];
} TokenOdds;

/* What has come of one choice. The protocol empties the buffers as it writes them. */
typedef struct {
    Buffer text, odds; /* the second is of TokenOdds */
    const ToolCall *calls;
    size_t call_count;
    FinishReason finish;
} ChoiceOutput;

typedef struct {
    GenerationRequest request;

    ChoiceOutput *outputs; /* prompt by prompt */
    size_t output_count;
    size_t prompt_tokens, cached_tokens, generated_tokens;
    bool exceeds_context; /* why it failed */

    struct GenerationRun *run;
} Generation;

/* Chooses the task, or says why the job's model cannot do it. The request gets the folder's defaults. */
Status generation_begin(Job *job, Generation **result);
/* Perhaps part of a character. */
String generation_token_bytes(const Job *job, int32_t token);
/* Zeros for an instance, which may be NULL, that does not generate. */
DecoderPages generation_pages(const Instance *instance);

#endif
