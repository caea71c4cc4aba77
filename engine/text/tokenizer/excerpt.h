/* Text on its way through the stages, which remembers where each of its bytes came from. */
#ifndef ENGINE_TEXT_TOKENIZER_EXCERPT_H
#define ENGINE_TEXT_TOKENIZER_EXCERPT_H

#include "engine/runtime/buffer.h"
#include "engine/runtime/utf8.h"

/* Of a text, and of what any stage makes of it. Positions fit in 32 bits. */
#define LONGEST_TEXT ((size_t)1 << 30)

/* The bytes of a character of the original. */
typedef struct {
    uint32_t start, end;
} Origin;

typedef struct {
    String text;           /* valid UTF-8 */
    const Origin *origins; /* one for each byte, or NULL if nobody asks */
    bool is_first;         /* it starts the whole text */
} Excerpt;

static inline String text_between(String text, size_t start, size_t end) {
    return (String){text.data + start, end - start};
}

static inline bool text_starts_with(String text, String start) {
    return text.size >= start.size && string_equal(text_between(text, 0, start.size), start);
}

static inline Excerpt excerpt_between(const Excerpt *whole, size_t start, size_t end) {
    return (Excerpt){text_between(whole->text, start, end), whole->origins ? whole->origins + start : NULL,
                     whole->is_first && start == 0};
}

/* Of at least one byte. */
static inline Origin excerpt_origin(const Excerpt *excerpt, size_t start, size_t end) {
    return (Origin){excerpt->origins[start].start, excerpt->origins[end - 1].end};
}

/* Writes a changed copy of an excerpt, and keeps its memory for the next. Failures wait for the finish. */
typedef struct {
    Excerpt source;
    Buffer bytes, origins;
} Rewriter;

void rewriter_start(Rewriter *rewriter, Excerpt source, onnxd_budget *budget);
/* Copies bytes of the source, and returns the copy, or NULL. */
char *rewriter_keep(Rewriter *rewriter, size_t start, size_t end);
/* These add text that stands for the source's byte number `from`. */
void rewriter_put(Rewriter *rewriter, String text, size_t from);
void rewriter_put_character(Rewriter *rewriter, int32_t character, size_t from);
/* Adds the whole source in GPT-2's alphabet. */
void rewriter_put_alphabet(Rewriter *rewriter);
/* The result lasts until the next start. */
Status rewriter_finish(Rewriter *rewriter, Excerpt *result);
void rewriter_free(Rewriter *rewriter);

#endif
