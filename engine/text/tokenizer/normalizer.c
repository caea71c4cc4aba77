#include "engine/text/tokenizer/normalizer.h"

#include "engine/text/tokenizer/charsmap.h"
#include "engine/text/tokenizer/normal_forms.h"
#include "engine/text/tokenizer/pattern.h"
#include "engine/text/tokenizer/unicode.h"

enum { DROPPED = -1 };

/* What is done to each character alone, in this order. */
typedef struct {
    bool is_nmt;
    unsigned dropped; /* CharacterFlags */
    bool flattens_space, pads_ideographs, lowers;
    int8_t ascii[128]; /* the outcome */
} CharacterRules;

typedef struct NormalizerStep {
    enum {
        STEP_CHARACTERS,
        STEP_FORM,
        STEP_CHARSMAP,
        STEP_REPLACE,
        STEP_PREPEND,
        STEP_STRIP,
        STEP_ALPHABET
    } kind;
    CharacterRules rules;
    NormalForm form;
    Charsmap charsmap;
    Pattern pattern;
    String content;
    bool strips_left, strips_right;
} NormalizerStep;

/* ---- Applying ---- */

static int32_t nmt_character(int32_t c) {
    static const int32_t spaces[] = {'\t',   '\n',   '\f',   '\r',   0x1680, 0x200b, 0x200c, 0x200d,
                                     0x200e, 0x200f, 0x2028, 0x2029, 0x2581, 0xfeff, 0xfffd};
    for (size_t i = 0; i < COUNT_OF(spaces); i++)
        if (c == spaces[i])
            return ' ';
    return (c > 0 && c < ' ') || c == 0x7f || c == 0x8f || c == 0x9f ? DROPPED : c;
}

/* Writes what a character becomes, and returns how many that is. */
static size_t apply_rules(const CharacterRules *rules, int32_t character, int32_t *result) {
    const unsigned flags = unicode_facts(character)->flags;
    *result = rules->is_nmt                               ? nmt_character(character)
              : rules->flattens_space && flags & IS_SPACE ? ' '
                                                          : character;
    if (*result == DROPPED || flags & rules->dropped)
        return 0;
    if (rules->pads_ideographs && flags & IS_BERT_IDEOGRAPH) {
        result[0] = result[2] = ' ';
        result[1] = character;
        return 3;
    }
    return rules->lowers && flags & HAS_LOWER ? unicode_to_lower(character, result) : 1;
}

/* The end of the characters from `at` on that stay, or are ASCII and become one other. */
static size_t skip_simple(const CharacterRules *rules, String text, size_t at) {
    int32_t result[LONGEST_MAPPING];
    for (size_t next = at; at < text.size; at = next) {
        const int32_t c = utf8_take(text, &next);
        if (c < 0x80 ? rules->ascii[c] == DROPPED : apply_rules(rules, c, result) != 1 || *result != c)
            break;
    }
    return at;
}

static Status write_characters(const CharacterRules *rules, Rewriter *rewriter, Effort *effort) {
    const String text = rewriter->source.text;
    for (size_t at = 0; at < text.size; at = utf8_next(text, at)) {
        const size_t start = at;
        at = skip_simple(rules, text, at);
        int8_t *copy = (int8_t *)rewriter_keep(rewriter, start, at);
        for (size_t i = 0; copy && i < at - start; i++)
            if (copy[i] >= 0)
                copy[i] = rules->ascii[copy[i]];
        int32_t result[LONGEST_MAPPING];
        const size_t count = at < text.size ? apply_rules(rules, utf8_at(text, at), result) : 0;
        for (size_t i = 0; i < count; i++)
            rewriter_put_character(rewriter, result[i], at);
        TRY(effort_spend(effort, 1));
    }
    return OK;
}

static Status write_step(const NormalizerStep *step, Rewriter *rewriter, Effort *effort) {
    const String text = rewriter->source.text;
    switch (step->kind) {
    case STEP_CHARACTERS: return write_characters(&step->rules, rewriter, effort);
    case STEP_FORM: return normal_form_write(step->form, rewriter, effort);
    case STEP_CHARSMAP: return charsmap_write(&step->charsmap, rewriter, effort);
    case STEP_REPLACE: return pattern_replace(&step->pattern, step->content, rewriter, effort);
    case STEP_ALPHABET: rewriter_put_alphabet(rewriter); break;
    case STEP_PREPEND:
        rewriter_put(rewriter, step->content, 0);
        rewriter_keep(rewriter, 0, text.size);
        break;
    case STEP_STRIP: {
        const size_t start = step->strips_left ? unicode_skip_space(text, 0) : 0;
        const size_t end = step->strips_right ? unicode_skip_space_back(text, text.size) : text.size;
        rewriter_keep(rewriter, start, MAX(start, end));
    }
    }
    return OK;
}

Status normalizer_apply(const TextNormalizer *normalizer, Excerpt *excerpt, Rewriter rewriters[2],
                        Effort *effort) {
    for (size_t i = 0; i < normalizer->count && excerpt->text.size; i++) {
        Rewriter *rewriter = &rewriters[i % 2];
        rewriter_start(rewriter, *excerpt, effort->budget);
        TRY(write_step(normalizer->steps[i], rewriter, effort));
        TRY(rewriter_finish(rewriter, excerpt));
        TRY(effort_spend(effort, excerpt->text.size));
    }
    return OK;
}

/* ---- Reading ---- */

typedef struct {
    TextNormalizer *normalizer;
    Arena *arena;
} NormalizerReader;

static bool is_local(const NormalizerStep *step) {
    switch (step->kind) {
    case STEP_CHARSMAP: return step->charsmap.keeps_space;
    case STEP_REPLACE: return step->pattern.automaton.reads_only_space && string_is(step->content, " ");
    case STEP_ALPHABET: return false;
    default: return true;
    }
}

static Status add_step(NormalizerReader *reader, NormalizerStep step) {
    TextNormalizer *normalizer = reader->normalizer;
    TRY(check_stage_room(normalizer->count));
    normalizer->is_local &= is_local(&step);
    const size_t number = normalizer->count++;
    return ARENA_COPY(reader->arena, normalizer->steps[number], &step, 1);
}

static Status add_rules(NormalizerReader *reader, CharacterRules rules) {
    int32_t result[LONGEST_MAPPING];
    for (int32_t c = 0; c < (int32_t)COUNT_OF(rules.ascii); c++)
        rules.ascii[c] = (int8_t)(apply_rules(&rules, c, result) ? *result : DROPPED);
    return add_step(reader, (NormalizerStep){STEP_CHARACTERS, rules});
}

static Status add_bert(NormalizerReader *reader, const Json *stage) {
    const bool cleans = stage_flag(stage, "clean_text", true), lowers = stage_flag(stage, "lowercase", true);
    const bool strips = stage_flag(stage, "strip_accents", lowers);
    TRY(add_rules(reader, (CharacterRules){.dropped = cleans * IS_BERT_CONTROL,
                                           .flattens_space = cleans,
                                           .pads_ideographs = stage_flag(stage, "handle_chinese_chars", true),
                                           .lowers = lowers && !strips}));
    if (!strips)
        return OK;
    TRY(add_step(reader, (NormalizerStep){STEP_FORM}));
    return add_rules(reader, (CharacterRules){.dropped = IS_BERT_ACCENT, .lowers = lowers});
}

static Status read_normalizer(void *user, const Json *stage, const char *type) {
    static const char *const forms[] = {"NFD", "NFC", "NFKD", "NFKC"};
    NormalizerReader *reader = user;
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        if (strcmp(type, forms[i]) == 0)
            return add_step(reader, (NormalizerStep){STEP_FORM, .form = {i / 2, i % 2}});
    if (strcmp(type, "BertNormalizer") == 0)
        return add_bert(reader, stage);
    if (strcmp(type, "Lowercase") == 0)
        return add_rules(reader, (CharacterRules){.lowers = true});
    if (strcmp(type, "StripAccents") == 0)
        return add_rules(reader, (CharacterRules){.dropped = IS_MARK});
    if (strcmp(type, "Nmt") == 0)
        return add_rules(reader, (CharacterRules){.is_nmt = true});
    NormalizerStep step = {0};
    if (strcmp(type, "ByteLevel") == 0) {
        step.kind = STEP_ALPHABET;
    } else if (strcmp(type, "Strip") == 0) {
        step.kind = STEP_STRIP;
        step.strips_left = stage_flag(stage, "strip_left", true);
        step.strips_right = stage_flag(stage, "strip_right", true);
    } else if (strcmp(type, "Prepend") == 0) {
        step.kind = STEP_PREPEND;
        TRY(stage_text(stage, "prepend", NULL, reader->arena, &step.content));
    } else if (strcmp(type, "Replace") == 0) {
        step.kind = STEP_REPLACE;
        TRY(pattern_read(stage, reader->arena, &step.pattern));
        TRY(stage_text(stage, "content", NULL, reader->arena, &step.content));
    } else if (strcmp(type, "Precompiled") == 0) {
        step.kind = STEP_CHARSMAP;
        TRY(charsmap_read(stage, reader->arena, &step.charsmap));
    } else {
        return unknown_stage();
    }
    return add_step(reader, step);
}

Status normalizer_read(const Json *stage, Arena *arena, TextNormalizer *normalizer) {
    normalizer->is_local = true;
    return read_stages(stage, "normalizers", read_normalizer, &(NormalizerReader){normalizer, arena});
}
