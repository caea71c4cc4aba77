#include "engine/text/tokenizer/decoder.h"

typedef struct {
    TokenDecoder *decoder;
    Arena *arena;
    bool is_fused;
} DecoderReader;

static bool can_take_parts(const DecoderStep *step) {
    switch (step->kind) {
    case DECODE_UTF8:
    case DECODE_GATHER:
    case DECODE_METASPACE: return true;
    case DECODE_STRIP: return step->stop == 0;
    case DECODE_REPLACE: return utf8_count(step->pattern.literal) == 1;
    default: return false;
    }
}

static Status add_step(DecoderReader *reader, DecoderStep step) {
    if (reader->is_fused && !can_take_parts(&step)) {
        TRY(add_step(reader, (DecoderStep){DECODE_GATHER}));
        reader->is_fused = false;
    }
    step.is_fused = reader->is_fused;
    TRY(check_stage_room(reader->decoder->count));
    const size_t number = reader->decoder->count++;
    return ARENA_COPY(reader->arena, reader->decoder->steps[number], &step, 1);
}

static Status read_literal(const Json *stage, const char *key, Arena *arena, DecoderStep *step) {
    TRY(stage_text(stage, key, NULL, arena, &step->pattern.literal));
    return step->pattern.literal.size ? OK : unsupported("an empty \"%s\" is not supported", key);
}

static Status read_step(const Json *stage, const char *type, Arena *arena, DecoderStep *step) {
    step->cleans_up = stage_flag(stage, "cleanup", true);
    if (strcmp(type, "WordPiece") == 0) {
        step->kind = DECODE_WORD_PIECE;
        return stage_text(stage, "prefix", "##", arena, &step->text);
    }
    if (strcmp(type, "Metaspace") == 0) {
        PrependScheme scheme;
        TRY(stage_prepend_scheme(stage, &scheme));
        *step = (DecoderStep){DECODE_METASPACE, .drops_first = scheme != PREPEND_NEVER};
        return stage_character(stage, "replacement", arena, &step->pattern.literal);
    }
    if (strcmp(type, "Strip") == 0) {
        *step = (DecoderStep){DECODE_STRIP, .start = MAX(json_integer_or(json_get(stage, "start"), 0), 0),
                              .stop = MAX(json_integer_or(json_get(stage, "stop"), 0), 0)};
        return stage_character(stage, "content", arena, &step->text);
    }
    if (strcmp(type, "Replace") == 0) {
        step->kind = DECODE_REPLACE;
        TRY(pattern_read(stage, arena, &step->pattern));
        return stage_text(stage, "content", NULL, arena, &step->text);
    }
    if (strcmp(type, "BPEDecoder") == 0) {
        step->kind = DECODE_SUFFIX;
        return read_literal(stage, "suffix", arena, step);
    }
    if (strcmp(type, "CTC") == 0) {
        step->kind = DECODE_CTC;
        TRY(stage_text(stage, "pad_token", "<pad>", arena, &step->text));
        return read_literal(stage, "word_delimiter_token", arena, step);
    }
    step->kind = DECODE_BYTE_TOKENS;
    return strcmp(type, "ByteFallback") == 0 ? OK : unknown_stage();
}

static Status read_decoder(void *user, const Json *stage, const char *type) {
    DecoderReader *reader = user;
    if (strcmp(type, "ByteLevel") == 0) {
        TRY(add_step(reader, (DecoderStep){DECODE_ALPHABET}));
        reader->is_fused = true;
        return add_step(reader, (DecoderStep){DECODE_UTF8});
    }
    if (strcmp(type, "Fuse") == 0) {
        reader->is_fused = true;
        return OK;
    }
    DecoderStep step = {0};
    TRY(read_step(stage, type, reader->arena, &step));
    return add_step(reader, step);
}

Status decoder_read(const Json *stage, Arena *arena, TokenDecoder *decoder) {
    DecoderReader reader = {decoder, arena};
    return stage ? read_stages(stage, "decoders", read_decoder, &reader)
                 : add_step(&reader, (DecoderStep){DECODE_SPACED});
}
