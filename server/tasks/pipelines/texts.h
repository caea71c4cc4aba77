/* What the parts of the text medium share: texts.c tokenizes, text_prompts.c has what goes before a text,
 * text_inputs.c fills a model's inputs, and text_sharing.c finds out how texts may share a run. */
#ifndef SERVER_TASKS_PIPELINES_TEXTS_H
#define SERVER_TASKS_PIPELINES_TEXTS_H

#include "server/tasks/pipelines/pipeline.h"

typedef struct {
    String name, text;
} NamedPrompt;

typedef struct TextSetup {
    Tokenizer *tokenizer;
    bool lowers_case;
    size_t fixed_length; /* that the graph demands, or 0 */
    int32_t padding_id;
    int64_t first_position;
    const char *mask; /* the name of that input, or NULL */
    NamedPrompt *prompts;
    size_t prompt_count;
    String default_prompt;
} TextSetup;

/* Of the prompt and the text, as the model gets them. */
Status text_encode(const TextSetup *text, String prompt, const PipelineInput *input,
                   const EncodeOptions *options, Encoding *encoding);

Status text_prompts_read(ModelFolder *folder, Arena *arena, TextSetup *text);
/* For PipelineHead.begin. An unknown name fails with those that there are. */
Status text_prompt_choose(Job *job);

bool text_inputs_suit(const onnxd_signature *signature);
/* Checks that each can be filled, and sets `fixed_length` and `mask`. */
Status text_inputs_survey(const onnxd_signature *signature, TextSetup *text);
/* Unless they are packed, no item is longer than the first. */
Status text_inputs_make(const Pipeline *pipeline, const PipelineItem *const *items, size_t count,
                        onnxd_budget *budget, Values *inputs);

/* Sets `sharing`, and for packed rows the model and its outputs. */
Status text_sharing_choose(Pipeline *pipeline);

#endif
