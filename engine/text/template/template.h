/* Chat templates: the part of Jinja that they use, rendered as transformers renders it
 * (docs/generation.md). Templates and variables are both untrusted. A parsed template never changes, so
 * any number of threads may render it. */
#ifndef ENGINE_TEXT_TEMPLATE_TEMPLATE_H
#define ENGINE_TEXT_TEMPLATE_TEMPLATE_H

#include "engine/json/tree.h"
#include "engine/text/tokenizer/tokenizer.h"

#include <time.h>

typedef struct ChatTemplate ChatTemplate;

/* The template lives in `arena`, and keeps nothing of `source`. */
Status template_parse(String source, Arena *arena, const ChatTemplate **result);

typedef struct {
    /* Objects whose members are the variables; either may be NULL. The strings and keys inside `request` are
     * foreign. Those of `trusted`, such as bos_token, are not, and it wins where both have a name. */
    const Json *request, *trusted;
    /* Ended by NULL, or NULL. A string of the request that is exactly one of these is not foreign: list the
     * valid roles, since some templates make a special token of them. */
    const char *const *trusted_words;
    time_t now;                               /* for strftime_now, in local time */
    size_t max_steps, max_memory, max_output; /* 0: the default */
} TemplateInput;

typedef struct {
    String text;
    /* The bytes that came from the request, in which no special token may be recognized. In order, neither
     * empty nor touching: EncodeOptions.user_ranges. */
    const TextRange *foreign;
    size_t foreign_count;
} TemplateOutput;

/* The output lives in `arena`, whose budget also pays for the work. raise_exception and values that the
 * template cannot take give ONNXD_INVALID_INPUT, and a limit gives ONNXD_TOO_LARGE. */
Status template_render(const ChatTemplate *chat, const TemplateInput *input, Arena *arena,
                       TemplateOutput *output);

typedef struct {
    const ChatTemplate *plain;      /* NULL if the folder has none */
    const ChatTemplate *with_tools; /* the one named tool_use, or else `plain` */
    Json special_tokens;            /* bos_token, eos_token and their kin, for TemplateInput.trusted */
} FolderTemplates;

/* Finds and parses a model folder's templates. Everything lives in `arena`. */
Status template_load_folder(const char *folder, Arena *arena, FolderTemplates *result);

#endif
