#include "engine/text/tokenizer/excerpt.h"

#include "engine/text/tokenizer/unicode.h"

void rewriter_start(Rewriter *rewriter, Excerpt source, onnxd_budget *budget) {
    rewriter->source = source;
    rewriter->bytes.budget = rewriter->origins.budget = budget;
    rewriter->bytes.size = rewriter->origins.size = 0;
}

static char *append(Buffer *bytes, String text) {
    if (bytes->size + text.size > LONGEST_TEXT) {
        if (!bytes->error)
            bytes->error = too_large("the tokenizer makes this text longer than %zu bytes", LONGEST_TEXT);
        return NULL;
    }
    char *room = text.size ? buffer_reserve(bytes, text.size) : NULL;
    if (!room)
        return NULL;
    bytes->size += text.size;
    return memcpy(room, text.data, text.size);
}

char *rewriter_keep(Rewriter *rewriter, size_t start, size_t end) {
    char *copy = append(&rewriter->bytes, text_between(rewriter->source.text, start, end));
    if (copy && rewriter->source.origins)
        buffer_append(&rewriter->origins, rewriter->source.origins + start, (end - start) * sizeof(Origin));
    return copy;
}

void rewriter_put(Rewriter *rewriter, String text, size_t from) {
    if (append(&rewriter->bytes, text) && rewriter->source.origins)
        for (size_t i = 0; i < text.size; i++)
            buffer_append(&rewriter->origins, rewriter->source.origins + from, sizeof(Origin));
}

void rewriter_put_character(Rewriter *rewriter, int32_t character, size_t from) {
    uint8_t bytes[4];
    if (character < 0x80 && !rewriter->source.origins && rewriter->bytes.size < LONGEST_TEXT)
        buffer_char(&rewriter->bytes, (char)character);
    else
        rewriter_put(rewriter, (String){(char *)bytes, utf8proc_encode_char(character, bytes)}, from);
}

void rewriter_put_alphabet(Rewriter *rewriter) {
    for (size_t at = 0; at < rewriter->source.text.size; at++)
        rewriter_put_character(rewriter, alphabet_character(rewriter->source.text.data[at]), at);
}

Status rewriter_finish(Rewriter *rewriter, Excerpt *result) {
    *result = (Excerpt){{rewriter->bytes.data ?: "", rewriter->bytes.size},
                        rewriter->source.origins ? (const Origin *)rewriter->origins.data : NULL,
                        rewriter->source.is_first};
    TRY(buffer_check(&rewriter->bytes));
    return buffer_check(&rewriter->origins);
}

void rewriter_free(Rewriter *rewriter) {
    buffer_free(&rewriter->bytes);
    buffer_free(&rewriter->origins);
}
