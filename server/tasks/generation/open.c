/* A language model from the folder that Optimum or ONNX Runtime GenAI's builder wrote. */
#include "engine/runtime/memory.h"
#include "server/base/log.h"
#include "server/tasks/common/folder.h"
#include "server/tasks/generation/run.h"

/* Memory is reserved for the longest reply, so one without a limit must not mean a context of 128,000. */
enum { DEFAULT_MAX_TOKENS = 4096, LONGEST_CONTEXT = 1 << 24 };

typedef struct {
    const Json *model;                /* config.json */
    const Json *generation;           /* generation_config.json */
    const Json *genai, *genai_search; /* two parts of genai_config.json */
} FolderConfigs;

static Status read_configs(ModelFolder *folder, FolderConfigs *configs) {
    const Json *genai;
    TRY(folder_json(folder, "config.json", &configs->model));
    TRY(folder_json(folder, "generation_config.json", &configs->generation));
    TRY(folder_json(folder, "genai_config.json", &genai));
    configs->genai = json_get(genai, "model");
    configs->genai_search = json_get(genai, "search");
    return OK;
}

static Status names_language_model(ModelFolder *folder, const FolderConfigs *configs, bool *names) {
    bool is_causal, has_head;
    TRY(folder_class_ends_with(folder, "ForCausalLM", &is_causal));
    TRY(folder_class_ends_with(folder, "LMHeadModel", &has_head));
    bool has_encoder = json_get(configs->genai, "encoder") ||
                       json_bool_or(json_get(configs->model, "is_encoder_decoder"), false);
    bool has_other_class = json_count(json_get(configs->model, "architectures"));
    *names = task_is_stated(folder->opening) ||
             (!has_encoder && (is_causal || has_head || json_get(configs->genai, "decoder") ||
                               (configs->generation && !has_other_class)));
    return OK;
}

static Status open_decoder(LanguageModel *self, const TaskOpening *opening, const FolderConfigs *configs) {
    static const char *const keys[] = {"max_position_embeddings", "n_positions", "max_seq_len", "seq_length"};
    int64_t context = json_integer_or(json_get(configs->genai, "context_length"), 0);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        context = context ?: json_integer_or(json_get(configs->model, keys[i]), 0);
    if (context <= 0)
        return invalid_model("neither config.json (max_position_embeddings) nor genai_config.json says how "
                             "long its context is");
    const Json *head_size =
        json_get(json_get(configs->genai, "decoder"), "head_size") ?: json_get(configs->model, "head_dim");
    DecoderOptions options = {smaller(context, LONGEST_CONTEXT), json_integer_or(head_size, 0)};
    TRY(onnxd_budget_new(onnxd_system_memory() / 4, opening->options->memory, &options.budget));
    Status error = decoder_open(opening->model, options, &self->decoder);
    onnxd_budget_release(options.budget);
    TRY(error);
    self->traits = decoder_traits(self->decoder);
    return OK;
}

static Status add_end(LanguageModel *self, int64_t token) {
    if (token < 0 || (size_t)token >= self->traits->vocabulary)
        return OK;
    TRY(ARENA_GROW(&self->arena, self->ends, self->end_count));
    self->ends[self->end_count++] = (int32_t)token;
    return OK;
}

static Status read_ends(LanguageModel *self, ModelFolder *folder, const FolderConfigs *configs) {
    const Json *const files[] = {configs->generation, configs->genai, configs->model};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const Json *ends = json_get(files[i], "eos_token_id");
        TRY(add_end(self, json_integer_or(ends, NO_TOKEN)));
        for (size_t j = 0; j < json_count(ends); j++)
            TRY(add_end(self, json_integer_or(&ends->items[j], NO_TOKEN)));
    }
    const char *name;
    TRY(folder_special_token(folder, "eos_token", &name));
    return name ? add_end(self, tokenizer_id(self->tokenizer, string_of(name))) : OK;
}

static void read_defaults(LanguageModel *self, const Json *file) {
    bool samples = json_bool_or(json_get(file, "do_sample"), false);
    int64_t top_k = json_integer_or(json_get(file, "top_k"), 0),
            length = json_integer_or(json_get(file, "max_new_tokens"), 0);
    /* Older GenAI builders write this for greedy, and it would void the temperature that a request names. */
    if (!samples && top_k == 1)
        top_k = 0;
    self->sampling = (SamplingOptions){
        .temperature = samples ? (float)json_number_or(json_get(file, "temperature"), 1) : 0,
        .top_k = MAX(top_k, 0),
        .top_p = (float)json_number_or(json_get(file, "top_p"), 1),
        .min_p = (float)json_number_or(json_get(file, "min_p"), 0),
        .repetition_penalty = (float)json_number_or(json_get(file, "repetition_penalty"), 1)};
    self->max_tokens = length > 0 ? length : DEFAULT_MAX_TOKENS;
}

/* What is wrong with a template costs the model only the requests that need it. */
static Status note_problem(LanguageModel *self, Status error, const char **problem) {
    if (!error || onnxd_error_code(error) == ONNXD_NO_MEMORY)
        return error;
    Status status = arena_text(&self->arena, string_of(onnxd_error_message(error)), problem);
    onnxd_error_free(error);
    return status;
}

static Status read_templates(LanguageModel *self, ModelFolder *folder) {
    static const char *const watched[] = {"chat_template.jinja", "special_tokens_map.json",
                                          "additional_chat_templates/tool_use.jinja", "tokenizer.json"};
    Path path;
    for (size_t i = 0; i < COUNT_OF(watched); i++)
        TRY(folder_find(folder, watched[i], &path));
    FolderTemplates *templates = &self->templates;
    TRY(note_problem(self, template_load_folder(path_folder(path.text).text, &self->arena, templates),
                     &self->chat_problem));
    if (!self->chat_problem && !templates->plain)
        self->chat_problem = "its folder has no chat template; send a prompt to /v1/completions";
    if (self->chat_problem)
        return OK;
    return note_problem(self,
                        tool_format_discover(templates->with_tools, &templates->special_tokens, &self->arena,
                                             &self->tool_format),
                        &self->tools_problem);
}

static bool contains(String text, String part) {
    return text.size && part.size && memmem(text.data, text.size, part.data, part.size);
}

bool is_call_marker(const LanguageModel *model, int32_t token) {
    return tokenizer_is_special(model->tokenizer, token) &&
           (contains(model->tool_format.opening, model->token_bytes[token]) ||
            contains(model->tool_format.closing, model->token_bytes[token]));
}

static Status index_tokens(LanguageModel *self, Arena *scratch) {
    String *texts;
    self->token_count = tokenizer_vocabulary_size(self->tokenizer);
    TRY(tokenizer_token_bytes(self->tokenizer, &self->arena, &self->token_bytes));
    TRY(ARENA_NEW(scratch, texts, self->traits->vocabulary));
    for (int32_t id = 0; (size_t)id < smaller(self->token_count, self->traits->vocabulary); id++)
        if (!tokenizer_is_special(self->tokenizer, id) || is_call_marker(self, id))
            texts[id] = self->token_bytes[id];
    return token_trie_new(texts, self->traits->vocabulary, &self->arena, &self->trie);
}

static size_t step_bytes(const DecoderTraits *traits) {
    size_t sequences = traits->is_steady ? MOST_SEQUENCES : 1;
    return (traits->longest_piece + sequences) * traits->token_bytes +
           (sequences + MOST_ECHOED_ROWS) * traits->vocabulary * sizeof(float);
}

static Status load(LanguageModel *self, TaskOpening *opening, const FolderConfigs *configs) {
    TRY(folder_tokenizer(opening->folder, NULL, &self->tokenizer));
    TRY(open_decoder(self, opening, configs));
    TRY(read_ends(self, opening->folder, configs));
    read_defaults(self, configs->generation ?: configs->genai_search);
    TRY(read_templates(self, opening->folder));
    TRY(index_tokens(self, &opening->folder->arena));
    self->step_bytes = step_bytes(self->traits);
    opening->resident_bytes = self->arena.bytes + tokenizer_resident_bytes(self->tokenizer) +
                              self->traits->bytes + self->step_bytes;
    if (self->traits->obstacle)
        log_message(LOG_INFO, "%s %s: %s", opening->source->path,
                    self->traits->is_steady ? "reads prompts slowly" : "generates for one request at a time",
                    self->traits->obstacle);
    return OK;
}

static void close_model(void *state) {
    LanguageModel *self = state;
    decoder_free(self->decoder);
    tokenizer_free(self->tokenizer);
    arena_free(&self->arena);
    onnxd_free(self);
}

static Status open_if_named(TaskOpening *opening) {
    FolderConfigs configs;
    LanguageModel *self;
    bool is_named;
    TRY(read_configs(opening->folder, &configs));
    TRY(names_language_model(opening->folder, &configs, &is_named));
    if (!is_named)
        return OK;
    TRY(MEMORY_NEW(NULL, self, 1));
    Status error = load(self, opening, &configs);
    if (error)
        close_model(self);
    opening->state = error ? NULL : self;
    opening->close = close_model;
    return error;
}

Status language_model_open(TaskOpening *opening) {
    if (!task_is_stated(opening) && !signature_is_of_decoder(onnxd_model_signature(opening->model)))
        return OK;
    return task_excuse(opening, open_if_named(opening));
}
