/* The library's decoders each turn a list of tokens into another. Here each step passes a token on as soon as
 * no later one can change it, so that one mechanism decodes a whole text and a stream. */
#include "engine/json/text.h"
#include "engine/runtime/memory.h"
#include "engine/text/tokenizer/stages.h"

#include <ctype.h>
#include <stdlib.h>

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

typedef struct {
    bool has_begun, is_holding;
    size_t stripped;
    Buffer held, written;
    Rewriter rewriters[2];
    int turn; /* which of those is free */
} DecoderState;

struct DecodeStream {
    const Tokenizer *tokenizer;
    bool skips_special;
    bool is_raw; /* for single tokens: bytes stay bytes, and more text is taken to follow */
    Effort effort;
    Buffer *out;
    DecoderState states[]; /* one for each step */
};

static String contents(const Buffer *buffer) {
    return (String){buffer->data ?: "", buffer->size};
}

static Status push(DecodeStream *stream, size_t number, String token);

/* Gives the next step what is in one of this step's buffers, and empties that. */
static Status pass_buffer(DecodeStream *stream, size_t number, Buffer *buffer) {
    const String token = contents(buffer);
    buffer->size = 0;
    TRY(buffer_check(buffer));
    return push(stream, number + 1, token);
}

static Status replace(DecodeStream *stream, DecoderState *state, const Pattern *pattern, String content,
                      String *token) {
    Rewriter *rewriter = &state->rewriters[state->turn ^= 1];
    Excerpt result;
    rewriter_start(rewriter, (Excerpt){*token}, stream->effort.budget);
    TRY(pattern_replace(pattern, content, rewriter, &stream->effort));
    TRY(rewriter_finish(rewriter, &result));
    *token = result.text;
    return OK;
}

static Status clean_up(DecodeStream *stream, DecoderState *state, String *token) {
    static const char *const fixes[][2] = {
        {" .", "."},   {" ?", "?"},           {" !", "!"},   {" ,", ","},     {" ' ", "'"},   {" n't", "n't"},
        {" 'm", "'m"}, {" do not", " don't"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};
    for (size_t i = 0; i < COUNT_OF(fixes); i++)
        if (memmem(token->data, token->size, fixes[i][0], strlen(fixes[i][0])))
            TRY(replace(stream, state, &(Pattern){string_of(fixes[i][0])}, string_of(fixes[i][1]), token));
    return OK;
}

static void write_alphabet_bytes(Buffer *out, String token) {
    for (size_t at = 0; at < token.size;) {
        const int byte = alphabet_byte(utf8_take(token, &at));
        if (byte < 0) { /* as added tokens may be */
            out->size = 0;
            buffer_append(out, token.data, token.size);
            return;
        }
        buffer_char(out, (char)byte);
    }
}

/* How many bytes from `at` on are a character or could start one, and how many a whole one would have. */
static size_t fitting_bytes(String text, size_t at, size_t *whole) {
    const uint8_t lead = text.data[at];
    *whole = lead < 0x80 ? 1 : lead < 0xc2 || lead > 0xf4 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    uint8_t lowest = lead == 0xe0   ? 0xa0
                     : lead == 0xf0 ? 0x90
                                    : 0x80,
            highest = lead == 0xed   ? 0x9f
                      : lead == 0xf4 ? 0x8f
                                     : 0xbf;
    size_t size = 1;
    for (; size < *whole && at + size < text.size; size++, lowest = 0x80, highest = 0xbf)
        if ((uint8_t)text.data[at + size] < lowest || (uint8_t)text.data[at + size] > highest)
            break;
    return size;
}

/* Passes on the held bytes but for an unfinished character, with one U+FFFD for each broken one. */
static Status pass_characters(DecodeStream *stream, size_t number, bool is_last) {
    DecoderState *state = &stream->states[number];
    TRY(buffer_check(&state->held));
    const String bytes = contents(&state->held);
    size_t at = 0;
    for (size_t size, whole; at < bytes.size; at += size) {
        size = fitting_bytes(bytes, at, &whole);
        if (size == whole)
            buffer_append(&state->written, bytes.data + at, size);
        else if (whole && at + size == bytes.size && !is_last)
            break;
        else
            buffer_text(&state->written, REPLACEMENT_CHARACTER);
    }
    state->held.size -= at;
    if (state->held.size)
        memmove(state->held.data, bytes.data + at, state->held.size);
    return pass_buffer(stream, number, &state->written);
}

static bool is_byte_token(String token, char *byte) {
    if (token.size != strlen("<0xFF>") || !text_starts_with(token, string_of("<0x")) ||
        token.data[5] != '>' || !isxdigit((uint8_t)token.data[3]) || !isxdigit((uint8_t)token.data[4]))
        return false;
    *byte = (char)strtol(token.data + 3, NULL, 16);
    return true;
}

/* One bad byte spoils its whole run, so a run is held until it ends. */
static Status pass_byte_run(DecodeStream *stream, size_t number) {
    Buffer *run = &stream->states[number].held;
    TRY(buffer_check(run));
    if (is_utf8(contents(run)))
        return run->size ? pass_buffer(stream, number, run) : OK;
    for (; run->size; run->size--)
        TRY(push(stream, number + 1, string_of(REPLACEMENT_CHARACTER)));
    return OK;
}

static Status push_maybe_byte(DecodeStream *stream, size_t number, String token) {
    char byte;
    if (!is_byte_token(token, &byte)) {
        TRY(pass_byte_run(stream, number));
        return push(stream, number + 1, token);
    }
    if (stream->is_raw)
        return push(stream, byte & 0x80 ? stream->tokenizer->decoder.count : number + 1, (String){&byte, 1});
    buffer_char(&stream->states[number].held, byte);
    return OK;
}

static String strip(const DecoderStep *step, DecoderState *state, String token) {
    const size_t size = step->text.size;
    state->stripped = step->is_fused ? state->stripped : 0;
    for (; state->stripped < step->start && text_starts_with(token, step->text); state->stripped++)
        token = text_between(token, size, token.size);
    state->stripped = token.size ? SIZE_MAX : state->stripped;
    for (size_t i = 0; i < step->stop && token.size >= size &&
                       string_equal(text_between(token, token.size - size, token.size), step->text);
         i++)
        token.size -= size;
    return token;
}

/* The suffix is a space, except in the last token. */
static Status pass_suffixed(DecodeStream *stream, size_t number, bool is_last) {
    DecoderState *state = &stream->states[number];
    if (!state->is_holding)
        return OK;
    TRY(buffer_check(&state->held));
    String token = contents(&state->held);
    TRY(replace(stream, state, &stream->tokenizer->decoder.steps[number]->pattern,
                string_of(is_last ? "" : " "), &token));
    state->held.size = 0;
    return push(stream, number + 1, token);
}

static Status push_ctc(DecodeStream *stream, size_t number, String token) {
    const DecoderStep *step = stream->tokenizer->decoder.steps[number];
    DecoderState *state = &stream->states[number];
    if (string_equal(contents(&state->held), token))
        return OK;
    state->held.size = 0;
    buffer_append(&state->held, token.data, token.size);
    TRY(buffer_check(&state->held));
    if (step->text.size)
        TRY(replace(stream, state, &(Pattern){step->text}, string_of(""), &token));
    if (step->cleans_up) {
        TRY(clean_up(stream, state, &token));
        TRY(replace(stream, state, &step->pattern, string_of(" "), &token));
    }
    return token.size ? push(stream, number + 1, token) : OK;
}

static Status space_out(DecodeStream *stream, const DecoderStep *step, DecoderState *state, String *token) {
    if (state->has_begun && step->kind == DECODE_WORD_PIECE && text_starts_with(*token, step->text)) {
        *token = text_between(*token, step->text.size, token->size);
    } else if (state->has_begun) {
        state->written.size = 0;
        buffer_char(&state->written, ' ');
        buffer_append(&state->written, token->data, token->size);
        TRY(buffer_check(&state->written));
        *token = contents(&state->written);
    }
    state->has_begun = true;
    return step->cleans_up ? clean_up(stream, state, token) : OK;
}

static Status push(DecodeStream *stream, size_t number, String token) {
    const TokenDecoder *decoder = &stream->tokenizer->decoder;
    TRY(effort_spend(&stream->effort, token.size + 1));
    if (number == decoder->count) {
        buffer_append(stream->out, token.data, token.size);
        return buffer_check(stream->out);
    }
    const DecoderStep *step = decoder->steps[number];
    DecoderState *state = &stream->states[number];
    switch (step->kind) {
    case DECODE_SPACED:
    case DECODE_WORD_PIECE: TRY(space_out(stream, step, state, &token)); break;
    case DECODE_METASPACE:
        TRY(replace(stream, state, &step->pattern,
                    string_of(step->drops_first && (step->is_fused || !state->has_begun) ? "" : " "),
                    &token));
        state->has_begun = true;
        break;
    case DECODE_ALPHABET:
        write_alphabet_bytes(&state->written, token);
        return pass_buffer(stream, number, &state->written);
    case DECODE_UTF8:
        if (stream->is_raw)
            return push(stream, is_utf8(token) ? number + 1 : decoder->count, token);
        buffer_append(&state->held, token.data, token.size);
        return pass_characters(stream, number, false);
    case DECODE_BYTE_TOKENS: return push_maybe_byte(stream, number, token);
    case DECODE_GATHER: buffer_append(&state->held, token.data, token.size); return OK;
    case DECODE_STRIP: token = strip(step, state, token); break;
    case DECODE_REPLACE: TRY(replace(stream, state, &step->pattern, step->text, &token)); break;
    case DECODE_SUFFIX:
        TRY(pass_suffixed(stream, number, false));
        state->is_holding = true;
        buffer_append(&state->held, token.data, token.size);
        return OK;
    case DECODE_CTC: return push_ctc(stream, number, token);
    }
    return push(stream, number + 1, token);
}

static Status pass_held(DecodeStream *stream, size_t number) {
    switch (stream->tokenizer->decoder.steps[number]->kind) {
    case DECODE_UTF8: return pass_characters(stream, number, true);
    case DECODE_BYTE_TOKENS: return pass_byte_run(stream, number);
    case DECODE_GATHER: return pass_buffer(stream, number, &stream->states[number].held);
    case DECODE_SUFFIX: return pass_suffixed(stream, number, !stream->is_raw);
    default: return OK;
    }
}

static void restart(DecodeStream *stream, bool continues_text) {
    for (DecoderState *state = stream->states; state < stream->states + stream->tokenizer->decoder.count;
         state++) {
        state->has_begun = continues_text;
        state->stripped = continues_text ? SIZE_MAX : 0;
        state->is_holding = false;
        state->held.size = 0;
        state->held.budget = state->written.budget = stream->effort.budget;
    }
}

Status decode_stream_new(const Tokenizer *tokenizer, const DecodeOptions *options, onnxd_budget *budget,
                         DecodeStream **stream) {
    TRY(memory_new(budget, 1, sizeof **stream + tokenizer->decoder.count * sizeof(DecoderState),
                   (void *)stream));
    (*stream)->tokenizer = tokenizer;
    (*stream)->skips_special = options->skip_special;
    (*stream)->effort = (Effort){budget, options->checkpoint};
    effort_allow(&(*stream)->effort, 0);
    restart(*stream, options->continues_text);
    return OK;
}

Status decode_stream_push(DecodeStream *stream, int32_t id, Buffer *text) {
    const String token = tokenizer_token(stream->tokenizer, id);
    if (!token.data || (stream->skips_special && tokenizer_is_special(stream->tokenizer, id)))
        return OK;
    stream->out = text;
    effort_allow(&stream->effort, token.size);
    return push(stream, 0, token);
}

Status decode_stream_finish(DecodeStream *stream, Buffer *text) {
    stream->out = text;
    for (size_t number = 0; number < stream->tokenizer->decoder.count; number++)
        TRY(pass_held(stream, number));
    return OK;
}

void decode_stream_free(DecodeStream *stream) {
    for (size_t i = 0; stream && i < stream->tokenizer->decoder.count; i++) {
        buffer_free(&stream->states[i].held);
        buffer_free(&stream->states[i].written);
        rewriter_free(&stream->states[i].rewriters[0]);
        rewriter_free(&stream->states[i].rewriters[1]);
    }
    onnxd_free(stream);
}

static Status decode_all(DecodeStream *stream, const int32_t *ids, size_t count, Buffer *text) {
    for (size_t i = 0; i < count; i++)
        TRY(decode_stream_push(stream, ids[i], text));
    return decode_stream_finish(stream, text);
}

Status tokenizer_decode(const Tokenizer *tokenizer, const int32_t *ids, size_t count,
                        const DecodeOptions *options, Buffer *text) {
    DecodeStream *stream;
    TRY(decode_stream_new(tokenizer, options, text->budget, &stream));
    Status error = decode_all(stream, ids, count, text);
    decode_stream_free(stream);
    return error;
}

static Status decode_each(DecodeStream *stream, Buffer *all, Arena *arena, const String **bytes) {
    const size_t count = tokenizer_vocabulary_size(stream->tokenizer);
    String *table;
    TRY(ARENA_NEW(arena, table, count));
    for (int32_t id = 0; (size_t)id < count; id++) {
        const size_t start = all->size;
        restart(stream, true);
        TRY(decode_all(stream, &id, 1, all));
        table[id].size = all->size - start;
    }
    const char *next;
    TRY(arena_text(arena, contents(all), &next));
    for (size_t id = 0; id < count; next += table[id++].size)
        table[id].data = next;
    *bytes = table;
    return OK;
}

Status tokenizer_token_bytes(const Tokenizer *tokenizer, Arena *arena, const String **bytes) {
    DecodeStream *stream;
    Buffer all = {arena->budget};
    TRY(decode_stream_new(tokenizer, &(DecodeOptions){0}, arena->budget, &stream));
    stream->is_raw = true;
    Status error = decode_each(stream, &all, arena, bytes);
    buffer_free(&all);
    decode_stream_free(stream);
    return error;
}
