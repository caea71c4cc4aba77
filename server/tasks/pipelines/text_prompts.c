/* The prompts that sentence-transformers puts before a text, or before the first of a pair. */
#include "server/tasks/pipelines/texts.h"

static Status find_prompt(const TextSetup *text, String name, String *prompt) {
    for (size_t i = 0; i < text->prompt_count; i++) {
        if (string_equal(text->prompts[i].name, name)) {
            *prompt = text->prompts[i].text;
            return OK;
        }
    }
    Buffer names = {0};
    for (size_t i = 0; i < text->prompt_count; i++)
        buffer_format(&names, "%s'%.*s'", i ? ", " : "", STRING_ARGS(text->prompts[i].name));
    Status error = buffer_terminate(&names)
                       ?: invalid_input("no prompt is named '%.*s'; the model has %s", STRING_ARGS(name),
                                        names.size ? names.data : "none");
    buffer_free(&names);
    return error;
}

Status text_prompts_read(ModelFolder *folder, Arena *arena, TextSetup *text) {
    const Json *config;
    TRY(folder_json(folder, "config_sentence_transformers.json", &config));
    const Json *prompts = json_get(config, "prompts"), *usual = json_get(config, "default_prompt_name");
    text->prompt_count = json_is(prompts, JSON_OBJECT) ? prompts->count : 0;
    TRY(ARENA_NEW(arena, text->prompts, text->prompt_count));
    for (size_t i = 0; i < text->prompt_count; i++) {
        NamedPrompt *prompt = &text->prompts[i];
        *prompt = (NamedPrompt){prompts->items[i].key, string_of(json_text_or(&prompts->items[i], ""))};
        TRY(arena_text(arena, prompt->name, &prompt->name.data));
        TRY(arena_text(arena, prompt->text, &prompt->text.data));
    }
    return json_is(usual, JSON_STRING) ? find_prompt(text, usual->string, &text->default_prompt) : OK;
}

Status text_prompt_choose(Job *job) {
    const TextSetup *text = pipeline_of(job)->text;
    PipelineWork *work = pipeline_work(job);
    work->prompt = text->default_prompt;
    return work->options.prompt_name.data ? find_prompt(text, work->options.prompt_name, &work->prompt) : OK;
}
