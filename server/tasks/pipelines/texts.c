/* Texts as a medium: the tokenizer, the length limit and cutting, as sentence-transformers has them. */
#include "server/tasks/pipelines/texts.h"

#include <utf8proc.h>

enum { USUAL_MOST_TOKENS = 512, LONGEST_REAL_LIMIT = 10000000, LEAST_STEP_TOKENS = 512, FREE_PADDING = 4 };

static void free_tokenizer(void *tokenizer) {
    tokenizer_free(tokenizer);
}

/* These count positions from after the padding token's id. */
static bool skips_positions(const Json *config) {
    static const char *const types[] = {"roberta", "xlm-roberta", "xlm-roberta-xl",      "camembert",
                                        "mpnet",   "longformer",  "data2vec-text",       "ibert",
                                        "luke",    "xmod",        "roberta-prelayernorm"};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (strcmp(json_text_or(json_get(config, "model_type"), ""), types[i]) == 0)
            return true;
    return false;
}

/* 0 if there is none. transformers writes 1e30 for that. */
static size_t stated_length(const Json *object, const char *key) {
    double length = json_number_or(json_get(object, key), 0);
    return length >= 1 && length <= LONGEST_REAL_LIMIT ? (size_t)length : 0;
}

static Status check_room(const TextSetup *text, size_t limit, bool is_pair) {
    return limit > tokenizer_framing_count(text->tokenizer, is_pair) + is_pair
               ? OK
               : invalid_input("a limit of %zu tokens leaves no room for a %s", limit,
                               is_pair ? "pair" : "text");
}

static Status read_limit(Pipeline *pipeline, ModelFolder *folder, const Json *config,
                         const Json *tokenizing) {
    TextSetup *text = pipeline->text;
    const Json *sentences;
    TRY(folder_json(folder, "sentence_bert_config.json", &sentences));
    if (json_get(json_get(sentences, "modality_config"), "message"))
        return unsupported("sentence_bert_config.json puts each text in a chat template (\"message\" in "
                           "\"modality_config\"), which is not supported");
    /* Entities are found by their places in the text, which this could move. */
    text->lowers_case =
        json_bool_or(json_get(sentences, "do_lower_case"), false) && pipeline->head != &entities_head;
    size_t positions =
        stated_length(config, "max_position_embeddings") ?: stated_length(config, "n_positions");
    positions = positions > (size_t)text->first_position ? positions - text->first_position : 0;
    const Json *processing = json_get(json_get(sentences, "processing_kwargs"), "text");
    size_t limit = (size_t)MODEL_SETTING(folder->opening->options, max_text_tokens)
                       ?: stated_length(processing, "max_length")
                       ?: stated_length(sentences, "max_seq_length")
                       ?: stated_length(tokenizing, "model_max_length") ?: positions ?: USUAL_MOST_TOKENS;
    limit = smaller(limit, smaller(positions ?: SIZE_MAX, text->fixed_length ?: SIZE_MAX));
    TRY(error_recode(check_room(text, limit, false), ONNXD_INVALID_INPUT, ONNXD_INVALID_MODEL));
    pipeline->facts.most_tokens = limit;
    pipeline->facts.step_tokens = larger(limit, MOST_STEP_UNITS);
    return OK;
}

static Status read_padding(TextSetup *text, ModelFolder *folder, const Json *config) {
    const char *token;
    TRY(folder_special_token(folder, "pad_token", &token));
    int64_t id =
        json_integer_or(json_get(config, "pad_token_id"),
                        token ? tokenizer_id(text->tokenizer, string_of(token)) : skips_positions(config));
    text->padding_id = id >= 0 && (size_t)id < tokenizer_vocabulary_size(text->tokenizer) ? (int32_t)id : 0;
    text->first_position = skips_positions(config) ? text->padding_id + 1 : 0;
    return OK;
}

static Status open_texts(Pipeline *pipeline, ModelFolder *folder) {
    const Json *config, *tokenizing;
    TRY(ARENA_NEW(&pipeline->arena, pipeline->text, 1));
    TextSetup *text = pipeline->text;
    TRY(text_inputs_survey(onnxd_model_signature(pipeline->model), text));
    TRY(folder_tokenizer(folder, pipeline->arena.budget, &text->tokenizer));
    TRY(arena_defer(&pipeline->arena, free_tokenizer, text->tokenizer));
    TRY(folder_json(folder, "config.json", &config));
    TRY(folder_json(folder, "tokenizer_config.json", &tokenizing));
    TRY(read_padding(text, folder, config));
    TRY(read_limit(pipeline, folder, config, tokenizing));
    TRY(text_prompts_read(folder, &pipeline->arena, text));
    pipeline->defaults.may_cut = true;
    pipeline->defaults.cuts_left =
        strcmp(json_text_or(json_get(tokenizing, "truncation_side"), ""), "left") == 0;
    return text_sharing_choose(pipeline);
}

/* Bytes that are not UTF-8 stay, for the tokenizer to refuse. */
static void append_lowered(Buffer *out, String text) {
    enum { DOTTED_CAPITAL_I = 0x130 };
    for (size_t at = 0; at < text.size;) {
        utf8proc_int32_t code;
        utf8proc_uint8_t bytes[4];
        utf8proc_ssize_t size =
            utf8proc_iterate((const uint8_t *)text.data + at, (ssize_t)(text.size - at), &code);
        if (size < 0)
            buffer_char(out, text.data[at]);
        else if (code == DOTTED_CAPITAL_I)
            buffer_text(out, "i\u0307");
        else
            buffer_append(out, bytes, utf8proc_encode_char(utf8proc_tolower(code), bytes));
        at += MAX(size, 1);
    }
}

/* Leaves *text as it is where nothing changes. */
static Status complete(const TextSetup *setup, String prompt, Buffer *room, String *text) {
    if (!text->data || (!prompt.size && !setup->lowers_case))
        return OK;
    const String parts[] = {prompt, *text};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (setup->lowers_case)
            append_lowered(room, parts[i]);
        else
            buffer_append(room, parts[i].data, parts[i].size);
    }
    TRY(buffer_terminate(room));
    *text = (String){room->data, room->size};
    return OK;
}

Status text_encode(const TextSetup *text, String prompt, const PipelineInput *input,
                   const EncodeOptions *options, Encoding *encoding) {
    Buffer first_room = {options->budget}, second_room = {options->budget};
    String first = input->data.data ? input->data : string_of(""), second = input->second;
    Status error =
        complete(text, prompt, &first_room, &first) ?: complete(text, (String){0}, &second_room, &second);
    if (!error)
        error = second.data ? tokenizer_encode_pair(text->tokenizer, first, second, options, encoding)
                            : tokenizer_encode(text->tokenizer, first, options, encoding);
    buffer_free(&first_room);
    buffer_free(&second_room);
    return error;
}

/* Ends the text with the last of its first `most` tokens. */
static Status shorten(const Tokenizer *tokenizer, EncodeOptions options, size_t most, String *text) {
    Encoding encoding;
    options.no_framing = options.with_places = true;
    options.cut_left = false;
    options.max_tokens = most;
    TRY(tokenizer_encode(tokenizer, *text, &options, &encoding));
    if (encoding.cut)
        text->size = encoding.places[encoding.count - 1].end;
    encoding_free(&encoding);
    return OK;
}

static Status prepare_text(const Job *job, Checkpoint checkpoint, PipelineItem *item) {
    const Pipeline *pipeline = pipeline_of(job);
    const PipelineWork *work = pipeline_work(job);
    const PipelineInput *whole = &work->inputs[item->index];
    PipelineInput input = *whole;
    size_t limit = smaller(pipeline->facts.most_tokens, (size_t)work->options.most_tokens ?: SIZE_MAX);
    size_t second_limit = work->options.second_tokens;
    EncodeOptions options = {job->budget, checkpoint, .with_places = pipeline->head == &entities_head,
                             .max_tokens = limit, .cut_left = work->options.cuts_left};
    if (input.second.data && pipeline->outputs[0].is_per_token)
        return invalid_input("this model takes single texts, and no pairs");
    TRY(check_room(pipeline->text, limit, input.second.data));
    if (input.second.data && second_limit && second_limit < limit)
        TRY(shorten(pipeline->text->tokenizer, options, second_limit, &input.second));
    TRY(text_encode(pipeline->text, work->prompt, &input, &options, &item->tokens));
    item->tokens.cut += input.second.size < whole->second.size;
    if (item->tokens.cut && !work->options.may_cut)
        return invalid_input("it is longer than the limit of %zu tokens, and the request forbids cutting it",
                             limit);
    if (!item->tokens.count)
        return invalid_input("the text has no tokens");
    item->units = pipeline->text->fixed_length ?: item->tokens.count;
    return OK;
}

static size_t units_beside(const Pipeline *pipeline, const PipelineItem *first, const PipelineItem *item) {
    size_t most_padding = pipeline->sharing == SHARING_PADDED ? larger(first->units / 8, FREE_PADDING) : 0;
    if (pipeline->sharing == SHARING_PACKED)
        return item->units;
    return item->units <= first->units && item->units + most_padding >= first->units ? first->units : 0;
}

const PipelineMedium text_medium = {"text",
                                    .window = MOST_PIPELINE_INPUTS,
                                    .least_units = LEAST_STEP_TOKENS,
                                    .suits = text_inputs_suit,
                                    .open = open_texts,
                                    .prepare = prepare_text,
                                    .units_beside = units_beside,
                                    .make_inputs = text_inputs_make};
