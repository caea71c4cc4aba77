/* StringConcat, StringSplit and StringNormalizer. None depends on a locale. */
#include "engine/op/analysis/rules.h"
#include "engine/ops/text/pieces.h"
#include "engine/ops/text/utf8.h"
#include "engine/runtime/table.h"

#define STRINGS_PER_CHECKPOINT 4096

static Status concat_shape(OpCall *call) {
    Shape shape;
    TRY(shape_broadcast(&call->in[0]->shape, &call->in[1]->shape, &shape));
    return op_set_shape(call, 0, &shape);
}

/* Adds up the size of the result in *size, and writes it to `text` unless that is NULL. */
static Status concatenate(OpCall *call, char *text, size_t *size) {
    const Value *y = call->out[0];
    int64_t strides[2][MAX_RANK], index[MAX_RANK] = {0};
    for (int side = 0; side < 2; side++)
        shape_broadcast_strides(&call->in[side]->shape, &y->shape, strides[side]);
    *size = 0;
    for (size_t i = 0; i < y->count; i++, shape_next(&y->shape, index)) {
        const size_t begin = *size;
        for (int side = 0; side < 2; side++) {
            int64_t offset = 0;
            for (int axis = 0; axis < y->shape.rank; axis++)
                offset += index[axis] * strides[side][axis];
            const String part = call->in[side]->strings[offset];
            if (text && part.size)
                memcpy(text + *size, part.data, part.size);
            if (__builtin_add_overflow(*size, part.size, size))
                return too_large("the joined strings are too long");
        }
        if (text)
            y->strings[i] = (String){text + begin, *size - begin};
        if ((i + 1) % STRINGS_PER_CHECKPOINT == 0)
            TRY(op_checkpoint(call));
    }
    return OK;
}

static Status concat_run(OpCall *call) {
    size_t size;
    char *text;
    TRY(concatenate(call, NULL, &size));
    TRY(OP_SCRATCH(call, text, MAX(size, 1)));
    return concatenate(call, text, &size);
}

static bool is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static Status split_at_spaces(String text, uint64_t splits, Pieces *pieces) {
    while (text.size && is_space(text.data[text.size - 1]))
        text.size--;
    for (size_t at = 0; at < text.size; splits--) {
        while (is_space(text.data[at]))
            at++;
        const size_t begin = at;
        while (at < text.size && (splits == 0 || !is_space(text.data[at])))
            at++;
        TRY(pieces_add(pieces, substring(text, begin, at)));
    }
    return OK;
}

/* An empty string has no pieces, as in ONNX Runtime. */
static Status split_at_delimiter(String text, String delimiter, uint64_t splits, Pieces *pieces) {
    if (text.size == 0)
        return OK;
    size_t at = 0;
    for (; splits > 0; splits--) {
        const char *found = memmem(text.data + at, text.size - at, delimiter.data, delimiter.size);
        if (!found)
            break;
        TRY(pieces_add(pieces, substring(text, at, found - text.data)));
        at = found - text.data + delimiter.size;
    }
    return pieces_add(pieces, substring(text, at, text.size));
}

static Status split_run(OpCall *call) {
    const StringSplitAttrs *attrs = call->attrs;
    const Value *x = call->in[0];
    const uint64_t splits =
        attrs->has.maxsplit && attrs->maxsplit >= 0 ? (uint64_t)attrs->maxsplit : UINT64_MAX;
    Pieces pieces = {call};
    TRY(op_output(call, 1, &x->shape));
    int64_t *counts = call->out[1]->i64;
    for (size_t i = 0; i < x->count; i++) {
        const size_t before = pieces.count;
        TRY(attrs->delimiter.size ? split_at_delimiter(x->strings[i], attrs->delimiter, splits, &pieces)
                                  : split_at_spaces(x->strings[i], splits, &pieces));
        counts[i] = (int64_t)(pieces.count - before);
    }
    return pieces_output(&pieces, counts, string_of(""));
}

typedef enum { CASE_NONE, CASE_LOWER, CASE_UPPER } Case;

/* Changing a character's case turns at most 2 bytes into 3. */
#define CASE_GROWTH 2
#define SHARP_S 0xdf

/* Maps valid text character by character into `target`, as the C library does in a UTF-8 locale. So ß stays,
 * where utf8proc alone would make it the rare capital. */
static String change_case(Case action, String text, char *target) {
    const uint8_t *bytes = (const uint8_t *)text.data;
    const uint8_t first_letter = action == CASE_LOWER ? 'A' : 'a';
    size_t size = 0;
    for (size_t at = 0; at < text.size;) {
        int32_t character = bytes[at];
        if (character < 0x80) {
            target[size++] =
                (char)((uint8_t)(character - first_letter) < 26 ? character ^ ('a' - 'A') : character);
            at++;
            continue;
        }
        at += utf8proc_iterate(bytes + at, text.size - at, &character);
        if (character != SHARP_S)
            character = action == CASE_LOWER ? utf8proc_tolower(character) : utf8proc_toupper(character);
        size += utf8proc_encode_char(character, (uint8_t *)target + size);
    }
    return (String){target, size};
}

typedef struct {
    Case action;
    bool folds_case; /* stop words are held, and looked up, in lower case */
    Table stop_words;
} Normalizer;

static Status normalizer_prepare(Node *node, Compiler *compiler) {
    const StringNormalizerAttrs *attrs = node->attrs;
    Normalizer *normalizer;
    int action;
    TRY(OP_PARAMS(node, compiler, normalizer));
    TRY(OP_CHOICE("case_change_action", attrs->case_change_action, &action, "NONE", "LOWER", "UPPER"));
    normalizer->action = action;
    normalizer->folds_case = !attrs->is_case_sensitive && attrs->stopwords.count;
    for (size_t i = 0; i < attrs->stopwords.count; i++) {
        String word = attrs->stopwords.items[i];
        if (utf8_valid_prefix(word) != word.size)
            return invalid_model("stop word %zu is not valid UTF-8", i);
        if (normalizer->folds_case) {
            char *folded;
            TRY(ARENA_NEW(compiler->arena, folded, word.size * CASE_GROWTH));
            word = change_case(CASE_LOWER, word, folded);
        } else {
            TRY(arena_text(compiler->arena, word, &word.data));
        }
        TRY(table_put(&normalizer->stop_words, compiler->arena, word, normalizer));
    }
    return OK;
}

static Status normalize_strings(OpCall *call, Pieces *kept) {
    const Normalizer *normalizer = call->params;
    const Value *x = call->in[0];
    size_t size = 1;
    char *room;
    for (size_t i = 0; i < x->count; i++)
        size += x->strings[i].size * CASE_GROWTH;
    TRY(OP_SCRATCH(call, room, size));
    for (size_t i = 0; i < x->count; i++) {
        String text = x->strings[i];
        if ((i + 1) % STRINGS_PER_CHECKPOINT == 0)
            TRY(op_checkpoint(call));
        if (normalizer->folds_case || normalizer->action != CASE_NONE)
            TRY(utf8_check(x, i));
        if (table_get(&normalizer->stop_words,
                      normalizer->folds_case ? change_case(CASE_LOWER, text, room) : text))
            continue;
        if (normalizer->action != CASE_NONE) {
            text = change_case(normalizer->action, text, room);
            room += text.size;
        }
        TRY(pieces_add(kept, text));
    }
    return OK;
}

static Status normalizer_run(OpCall *call) {
    Shape shape = call->in[0]->shape;
    if (shape.rank != 1 && (shape.rank != 2 || shape.dims[0] != 1))
        return invalid_input("the input has shape %s, but must be [C] or [1, C]", SHAPE_TEXT(&shape));
    Pieces kept = {call};
    TRY(normalize_strings(call, &kept));
    shape.dims[shape.rank - 1] = (int64_t)MAX(kept.count, 1);
    TRY(op_output(call, 0, &shape));
    for (size_t i = 0; i < kept.count; i++)
        call->out[0]->strings[i] = kept.items[i];
    return OK;
}

static const OpImpl rows[] = {
    {OP_StringConcat, .flags = OP_VARIABLE_TIME, .shape = concat_shape, .run = concat_run,
     .rules = BROADCAST_RULES},
    {OP_StringSplit, .flags = OP_VARIABLE_TIME, .run = split_run},
    {OP_StringNormalizer, .flags = OP_VARIABLE_TIME | OP_TRANSIENT_ATTRS, .prepare = normalizer_prepare,
     .run = normalizer_run},
};
OP_FAMILY(text_strings, rows);
