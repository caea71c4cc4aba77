/* Cuts the tokens of a text or a pair to a length, and frames them. */
#include "engine/text/tokenizer/text_tokens.h"

enum { GUESSED_TOKENS = 1 << 14, SPARE_TOKENS = 256 };

typedef struct {
    const Tokenizer *tokenizer;
    const EncodeOptions *options;
    Effort effort;
    size_t text_count;
    String texts[2];
    TextTokens tokens[2];
    size_t counts[2], kept[2];
} EncodeJob;

static Status check_text(String text) {
    if (text.size > LONGEST_TEXT)
        return too_large("a text is longer than %zu bytes", LONGEST_TEXT);
    const size_t valid = utf8_valid_prefix(text);
    return valid == text.size ? OK : invalid_input("a text is not valid UTF-8 at byte %zu", valid);
}

static Status read_texts(EncodeJob *job, size_t enough) {
    const EncodeOptions *options = job->options;
    for (size_t i = 0; i < job->text_count; i++) {
        const TextOrder order = {job->texts[i], options->user_ranges, i == 0 ? options->user_range_count : 0,
                                 options->with_places, enough};
        /* Most texts need no more, and so their tokens are never moved. */
        buffer_resize(&job->tokens[i].ids,
                      (MIN(order.text.size / 3, MIN(enough, GUESSED_TOKENS)) + SPARE_TOKENS) *
                          sizeof(int32_t));
        TRY(buffer_check(&job->tokens[i].ids));
        TRY(text_tokens(job->tokenizer, &order, &job->effort, &job->tokens[i]));
        job->counts[i] = job->tokens[i].ids.size / sizeof(int32_t);
    }
    return OK;
}

/* The shorter text stays whole if half of the room holds it. Otherwise the longer gets the odd token. */
static void share_room(EncodeJob *job, size_t room) {
    const size_t shorter = job->counts[0] > job->counts[1], longer = !shorter;
    job->kept[shorter] = MIN(job->counts[shorter], room / 2);
    job->kept[longer] = MIN(job->counts[longer], room - job->kept[shorter]);
}

static Status read_and_cut(EncodeJob *job, size_t framing) {
    const EncodeOptions *options = job->options;
    if (options->max_tokens && options->max_tokens < framing)
        return invalid_input("a limit of %zu tokens leaves no room for the %zu that frame a text",
                             options->max_tokens, framing);
    const size_t room = options->max_tokens ? MIN(options->max_tokens - framing, SIZE_MAX / 2) : SIZE_MAX / 2;
    const bool may_stop = !options->cut_left && !options->count_cut;
    TRY(read_texts(job, may_stop ? room + 1 : SIZE_MAX));
    if (may_stop && room % 2 && MIN(job->counts[0], job->counts[1]) > room) /* which is the longer? */
        TRY(read_texts(job, SIZE_MAX));
    share_room(job, room);
    return OK;
}

/* The arrays are one block, which starts with the ids. */
static Status allocate_encoding(size_t count, const EncodeOptions *options, Encoding *encoding) {
    const size_t places = options->with_places ? count : 0;
    const size_t each = sizeof *encoding->ids + sizeof *encoding->type_ids + sizeof *encoding->is_framing;
    TRY(onnxd_alloc(options->budget, count * each + places * sizeof(TokenPlace), (void **)&encoding->ids));
    TokenPlace *after_ids = (TokenPlace *)(encoding->ids + count);
    encoding->places = options->with_places ? after_ids : NULL;
    encoding->type_ids = (uint8_t *)(after_ids + places);
    encoding->is_framing = (bool *)(encoding->type_ids + count);
    return OK;
}

static void append_tokens(Encoding *encoding, const int32_t *ids, const TokenPlace *places, size_t count,
                          FrameItem item) {
    const size_t first = encoding->count;
    memcpy(encoding->ids + first, ids, count * sizeof *ids);
    for (size_t i = 0; encoding->places && places && i < count; i++)
        encoding->places[first + i] = (TokenPlace){places[i].start, places[i].end, places[i].word, item.text};
    memset(encoding->type_ids + first, item.type_id, count);
    memset(encoding->is_framing + first, item.text == FRAMING, count);
    encoding->count += count;
}

static Status run_job(EncodeJob *job, Encoding *encoding) {
    const EncodeOptions *options = job->options;
    const bool is_pair = job->text_count == 2;
    const TokenFrame *frame =
        is_pair ? &job->tokenizer->post_processor.pair : &job->tokenizer->post_processor.single;
    if (!frame->count)
        return invalid_input("the tokenizer has no template for a pair of texts");
    for (size_t i = 0; i < job->text_count; i++)
        TRY(check_text(job->texts[i]));
    const size_t framing = options->no_framing ? 0 : tokenizer_framing_count(job->tokenizer, is_pair);
    TRY(read_and_cut(job, framing));
    TRY(allocate_encoding(framing + job->kept[0] + job->kept[1], options, encoding));
    for (const FrameItem *item = frame->items; item < frame->items + frame->count; item++) {
        if (item->text == FRAMING) {
            append_tokens(encoding, &item->id, &(TokenPlace){.word = -1}, !options->no_framing, *item);
            continue;
        }
        const size_t kept = job->kept[item->text], cut = job->counts[item->text] - kept;
        const TextTokens *tokens = &job->tokens[item->text];
        const size_t first = options->cut_left ? cut : 0;
        if (kept)
            append_tokens(encoding, (const int32_t *)tokens->ids.data + first,
                          options->with_places ? (const TokenPlace *)tokens->places.data + first : NULL, kept,
                          *item);
        encoding->cut += cut;
    }
    return OK;
}

static Status encode(EncodeJob job, Encoding *encoding) {
    *encoding = (Encoding){0};
    job.effort = (Effort){job.options->budget, job.options->checkpoint};
    job.tokens[0] = job.tokens[1] = (TextTokens){{job.options->budget}, {job.options->budget}};
    Status error = run_job(&job, encoding);
    for (size_t i = 0; i < job.text_count; i++) {
        buffer_free(&job.tokens[i].ids);
        buffer_free(&job.tokens[i].places);
    }
    return error;
}

Status tokenizer_encode(const Tokenizer *tokenizer, String text, const EncodeOptions *options,
                        Encoding *encoding) {
    return encode((EncodeJob){tokenizer, options, .text_count = 1, .texts = {text}}, encoding);
}

Status tokenizer_encode_pair(const Tokenizer *tokenizer, String first, String second,
                             const EncodeOptions *options, Encoding *encoding) {
    return encode((EncodeJob){tokenizer, options, .text_count = 2, .texts = {first, second}}, encoding);
}

void encoding_free(Encoding *encoding) {
    onnxd_free(encoding->ids);
    *encoding = (Encoding){0};
}
