#include "engine/text/tokenizer/post_processor.h"

enum { TYPE_ID_END = 256 };

static Status add_item(TokenFrame *frame, FrameItem item) {
    if (frame->count == MOST_FRAME_ITEMS)
        return too_large("a template has more than %d items", MOST_FRAME_ITEMS);
    frame->items[frame->count++] = item;
    return OK;
}

/* An item is {"Sequence": {"id"}} or {"SpecialToken": {"id"}}, or in newer files {"seq"} or {"ids"}. */
static Status read_item(const Json *item, const Json *special_tokens, TokenFrame *frame) {
    const Json *sequence = json_get(item, "Sequence"), *special = json_get(item, "SpecialToken");
    const Json *type = json_get(sequence ?: special ?: item, "type_id");
    const char *text = json_text_or(sequence ? json_get(sequence, "id") : json_get(item, "seq"), NULL);
    FrameItem result = {text ? strcmp(text, "A") != 0 : FRAMING};
    if (type)
        TRY(read_index(type, "\"type_id\"", TYPE_ID_END, &result.type_id));
    if (text)
        return add_item(frame, result);
    const char *name = json_text_or(json_get(special, "id"), "");
    const Json *ids = json_get(special ? json_get(special_tokens, name) : item, "ids");
    if (!json_is(ids, JSON_ARRAY))
        return invalid_model("the special token '%.100s' has no \"ids\"", name);
    for (size_t i = 0; i < ids->count; i++) {
        TRY(read_index(&ids->items[i], "the id of a special token", MOST_TOKENS, &result.id));
        TRY(add_item(frame, result));
    }
    return OK;
}

static Status read_template(const Json *stage, bool is_pair, TokenFrame *frame) {
    const Json *items = json_get(stage, is_pair ? "pair" : "single");
    if (!items)
        return OK;
    frame->count = 0;
    for (size_t i = 0; i < json_count(items); i++)
        TRY(read_item(&items->items[i], json_get(stage, "special_tokens"), frame));
    int uses[2] = {0};
    for (size_t i = 0; i < frame->count; i++)
        if (frame->items[i].text != FRAMING)
            uses[frame->items[i].text]++;
    if (uses[0] == 1 && uses[1] == is_pair)
        return OK;
    frame->count = 0; /* many models that take no pairs have a careless template for them */
    return is_pair ? OK : unsupported("a template that does not have the text once is not supported");
}

static Status read_named_token(const Json *stage, const char *key, FrameItem *item) {
    const Json *token = json_get(stage, key);
    *item = (FrameItem){FRAMING};
    return onnxd_error_wrap(
        read_index(json_count(token) == 2 ? &token->items[1] : NULL, "the id", MOST_TOKENS, &item->id), "%s",
        key);
}

static Status read_cls_and_sep(const Json *stage, bool is_roberta, PostProcessor *processor) {
    FrameItem cls, sep;
    TRY(read_named_token(stage, "cls", &cls));
    TRY(read_named_token(stage, "sep", &sep));
    processor->single = (TokenFrame){{cls, {0}, sep}, 3};
    processor->pair = is_roberta ? (TokenFrame){{cls, {0}, sep, sep, {1}, sep}, 6}
                                 : (TokenFrame){{cls, {0}, sep, {1, .type_id = 1}, {FRAMING, sep.id, 1}}, 5};
    return OK;
}

static Status read_processor(void *user, const Json *stage, const char *type) {
    PostProcessor *processor = user;
    const bool is_roberta = strcmp(type, "RobertaProcessing") == 0,
               is_byte_level = strcmp(type, "ByteLevel") == 0;
    if ((is_roberta || is_byte_level) && stage_flag(stage, "trim_offsets", true)) {
        processor->trims_places = true;
        processor->keeps_prefix_space = stage_flag(stage, "add_prefix_space", true);
    }
    if (is_byte_level)
        return OK;
    if (processor->is_framed)
        return unsupported("a second stage that adds tokens is not supported");
    processor->is_framed = true;
    if (is_roberta || strcmp(type, "BertProcessing") == 0)
        return read_cls_and_sep(stage, is_roberta, processor);
    if (strcmp(type, "TemplateProcessing") != 0)
        return unknown_stage();
    TRY(read_template(stage, false, &processor->single));
    return read_template(stage, true, &processor->pair);
}

Status post_processor_read(const Json *stage, PostProcessor *processor) {
    *processor = (PostProcessor){{{{0}}, 1}, {{{0}, {1, .type_id = 1}}, 2}};
    return read_stages(stage, "processors", read_processor, processor);
}
