/* What the files of the task share.
 *
 * Memory: before its first step a job is charged the most that it could come to hold. From then on its
 * sequences, samplers and reply take memory that no limit can refuse, and steps take what the model was
 * charged when it loaded. So nothing that other requests do can cut a stream. */
#ifndef SERVER_TASKS_GENERATION_RUN_H
#define SERVER_TASKS_GENERATION_RUN_H

#include "server/tasks/generation/generation.h"

/* Of one step. */
enum { MOST_SEQUENCES = 64, MOST_ECHOED_ROWS = 32 };

typedef struct {
    Arena arena;
    Decoder *decoder;
    const DecoderTraits *traits;
    Tokenizer *tokenizer;
    const String *token_bytes; /* [token_count] */
    size_t token_count;
    const TokenTrie *trie;
    int32_t *ends;
    size_t end_count;
    SamplingOptions sampling;
    size_t max_tokens; /* for a request that names none */
    size_t step_bytes; /* about the most that a step needs */
    FolderTemplates templates;
    const char *chat_problem, *tools_problem; /* or NULL */
    ToolFormat tool_format;
} LanguageModel;

typedef struct {
    const int32_t *tokens;
    size_t count, max_tokens;
    String text; /* only if it is echoed */
    bool has_begun;
    size_t missed_steps; /* that had no room for it */
} Prompt;

/* The first choice of a prompt reads it, and the others then fork from that one. */
typedef struct {
    Prompt *prompt;
    ChoiceOutput *output;
    DecoderSequence *sequence; /* NULL once it has finished */
    size_t generated;
    int32_t last_token;
    TokenSampler *sampler;
    GrammarMatcher matcher;
    bool is_constrained;
    DecodeStream *decoding;
    StopMatcher stops;
    ToolParser *parser; /* or NULL */
} Continuation;

typedef struct GenerationRun {
    const LanguageModel *model;
    Prompt *prompts;
    Continuation *choices;
    size_t turn;            /* the choice that is the first to be given a place in a step */
    const Grammar *grammar; /* or NULL */
    bool constrains_calls;  /* the grammar holds only from the opening of a call to its end */
    const Json *tools;      /* their names, if calls are looked for */
    Arena arena;            /* on the budget that refuses nothing */
    Buffer decoded, passed;
    size_t reserved;
    int64_t last_token_at;
} GenerationRun;

/* open.c */
Status language_model_open(TaskOpening *opening);
/* Whether a special token is part of how the model writes a call, and so counts as text. */
bool is_call_marker(const LanguageModel *model, int32_t token);

/* conversation.c. The text lasts as long as the body. */
Status conversation_render(Job *job, TemplateOutput *output);

/* prepare.c */
Status generation_prepare(Job *job);
void generation_release(Job *job);

/* continuation.c */
Status continuation_start(const Generation *generation, size_t index);
/* For a token of a prompt that is echoed. `logits` are those of the token before it, or NULL. */
Status continuation_note_odds(const Generation *generation, Continuation *choice, const float *logits,
                              int32_t token);
/* Picks the next token, and passes its text on to the output. */
Status continuation_extend(Generation *generation, Continuation *choice, const float *logits);
void continuation_free(Continuation *choice);

#endif
