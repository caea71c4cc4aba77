#include "engine/text/tokenizer/pre_tokenizer.h"

#include "engine/text/tokenizer/pattern.h"
#include "engine/text/tokenizer/unicode.h"

#define GPT2_PATTERN "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

/* What becomes of a delimiter. */
typedef enum { REMOVED, ISOLATED, MERGED_WITH_PREVIOUS, MERGED_WITH_NEXT, CONTIGUOUS } SplitBehavior;

typedef struct CuttingStep {
    enum { CUT_PATTERN, CUT_SCRIPTS, CUT_LENGTH, CUT_MARK_SPACES, CUT_ALPHABET } kind;
    Pattern pattern;
    SplitBehavior behavior;
    bool inverted; /* what does not match is the delimiter */
    int32_t length;
    String marker; /* for a space */
    PrependScheme prepend;
    bool marks_runs; /* one marker for a run of any white space, and none at the end */
} CuttingStep;

/* ---- Cutting ---- */

static Status run_step(WordCutter *cutter, size_t number, const Excerpt *text);

/* Gives a part of the text to the step after `number`. */
static inline Status hand_on(WordCutter *cutter, size_t number, const Excerpt *text, size_t start,
                             size_t end) {
    if (start == end || cutter->has_enough)
        return OK;
    const Excerpt part = excerpt_between(text, start, end);
    return number + 1 == cutter->pre_tokenizer->count ? cutter->take_word(cutter, &part)
                                                      : run_step(cutter, number + 1, &part);
}

static inline bool joins(SplitBehavior behavior, bool was_delimiter, bool is_delimiter) {
    return behavior == CONTIGUOUS ? was_delimiter == is_delimiter
           : behavior == MERGED_WITH_PREVIOUS
               ? !was_delimiter && is_delimiter
               : behavior == MERGED_WITH_NEXT && was_delimiter && !is_delimiter;
}

/* The text is a row of matches and of the gaps between them. A piece is one or more of those. */
static Status cut_at_matches(WordCutter *cutter, size_t number, const Excerpt *text, PatternSearch *search) {
    const CuttingStep *step = cutter->pre_tokenizer->steps[number];
    size_t piece = 0, at = 0;
    bool was_delimiter = false, is_match_due = false;
    while (at < text->text.size && !cutter->has_enough) {
        if (!is_match_due)
            TRY(pattern_search_next(search));
        const bool is_match = search->found && search->start == at, is_delimiter = is_match != step->inverted;
        is_match_due = !is_match;
        if (!joins(step->behavior, was_delimiter, is_delimiter)) {
            TRY(hand_on(cutter, number, text, piece, at));
            piece = at;
        }
        at = is_match ? search->end : search->found ? search->start : text->text.size;
        piece = is_delimiter && step->behavior == REMOVED ? at : piece;
        was_delimiter = is_delimiter;
    }
    return hand_on(cutter, number, text, piece, at);
}

/* The same, where every match and every gap is a word. */
static Status cut_into_rows(WordCutter *cutter, size_t number, const Excerpt *text, PatternSearch *search) {
    uint32_t edges[1 + LONGEST_CHAIN];
    for (size_t at = 0; at < text->text.size && !cutter->has_enough; at = search->end) {
        edges[0] = at;
        const size_t count = pattern_search_chain(search, edges + 1);
        if (count) {
            TRY(cutter->take_row(cutter, text->text, edges, count));
            continue;
        }
        TRY(pattern_search_next(search));
        TRY(hand_on(cutter, number, text, at, search->found ? search->start : text->text.size));
        if (!search->found)
            break;
        TRY(hand_on(cutter, number, text, search->start, search->end));
    }
    return OK;
}

/* As in the library, what comes before the first character that has a script is dropped. */
static Status cut_between_scripts(WordCutter *cutter, size_t number, const Excerpt *text) {
    size_t piece = 0;
    uint8_t current = 0;
    for (size_t at = 0, next = 0; at < text->text.size; at = next) {
        const uint8_t group = unicode_facts(utf8_take(text->text, &next))->script_group;
        if (group && group != current) {
            TRY(hand_on(cutter, number, text, current ? piece : at, at));
            piece = at;
            current = group;
        }
    }
    return current ? hand_on(cutter, number, text, piece, text->text.size) : OK;
}

static Status cut_by_length(WordCutter *cutter, size_t number, const Excerpt *text) {
    for (size_t start = 0, end = 0; start < text->text.size; start = end) {
        for (int32_t i = 0; i < cutter->pre_tokenizer->steps[number]->length && end < text->text.size; i++)
            end = utf8_next(text->text, end);
        TRY(hand_on(cutter, number, text, start, end));
    }
    return OK;
}

static bool wants_prefix(const CuttingStep *step, const Excerpt *text, size_t at) {
    const String rest = text_between(text->text, at, text->text.size);
    return (step->prepend == PREPEND_ALWAYS || (step->prepend == PREPEND_FIRST && text->is_first)) &&
           *rest.data != ' ' && !text_starts_with(rest, step->marker);
}

static void mark_spaces(const CuttingStep *step, Rewriter *rewriter) {
    const String text = rewriter->source.text;
    if (wants_prefix(step, &rewriter->source, 0))
        rewriter_put(rewriter, step->marker, 0);
    for (size_t at = 0, end; at < text.size; at = end + 1) {
        const char *space = memchr(text.data + at, ' ', text.size - at);
        end = space ? (size_t)(space - text.data) : text.size;
        rewriter_keep(rewriter, at, end);
        if (space)
            rewriter_put(rewriter, step->marker, end);
    }
}

static void mark_runs_of_space(const CuttingStep *step, Rewriter *rewriter) {
    const String text = rewriter->source.text;
    for (size_t at = unicode_skip_space(text, 0), end; at < text.size; at = unicode_skip_space(text, end)) {
        for (end = at; end < text.size && !unicode_is(utf8_at(text, end), IS_SPACE);)
            end = utf8_next(text, end);
        if (at ? !text_starts_with(text_between(text, at, end), step->marker)
               : wants_prefix(step, &rewriter->source, at))
            rewriter_put(rewriter, step->marker, at);
        rewriter_keep(rewriter, at, end);
    }
}

static Status rewrite(WordCutter *cutter, size_t number, const Excerpt *text) {
    const CuttingStep *step = cutter->pre_tokenizer->steps[number];
    Rewriter *rewriter = &cutter->rewriters[number];
    Excerpt result;
    rewriter_start(rewriter, *text, cutter->effort->budget);
    if (step->kind == CUT_ALPHABET)
        rewriter_put_alphabet(rewriter);
    else
        (step->marks_runs ? mark_runs_of_space : mark_spaces)(step, rewriter);
    TRY(rewriter_finish(rewriter, &result));
    return hand_on(cutter, number, &result, 0, result.text.size);
}

static Status run_step(WordCutter *cutter, size_t number, const Excerpt *text) {
    const CuttingStep *step = cutter->pre_tokenizer->steps[number];
    TRY(effort_spend(cutter->effort, text->text.size));
    switch (step->kind) {
    case CUT_PATTERN: {
        PatternSearch search = {&step->pattern, text->text, cutter->effort};
        const bool makes_rows =
            step->behavior == ISOLATED && !text->origins && number + 1 == cutter->pre_tokenizer->count;
        Status error = (makes_rows ? cut_into_rows : cut_at_matches)(cutter, number, text, &search);
        pattern_search_end(&search);
        return error;
    }
    case CUT_SCRIPTS: return cut_between_scripts(cutter, number, text);
    case CUT_LENGTH: return cut_by_length(cutter, number, text);
    default: return rewrite(cutter, number, text);
    }
}

Status word_cutter_cut(WordCutter *cutter, const Excerpt *text) {
    if (!text->text.size || cutter->has_enough)
        return OK;
    return cutter->pre_tokenizer->count ? run_step(cutter, 0, text) : cutter->take_word(cutter, text);
}

void word_cutter_free(WordCutter *cutter) {
    for (size_t i = 0; i < cutter->pre_tokenizer->count; i++)
        rewriter_free(&cutter->rewriters[i]);
}

/* ---- Reading ---- */

typedef struct {
    PreTokenizer *pre_tokenizer;
    Arena *arena;
} CuttingReader;

static Status add_step(CuttingReader *reader, CuttingStep step) {
    PreTokenizer *pre_tokenizer = reader->pre_tokenizer;
    TRY(check_stage_room(pre_tokenizer->count));
    /* Spaces become markers, and then a word starts at each. */
    const CuttingStep *first = pre_tokenizer->count == 1 ? pre_tokenizer->steps[0] : NULL;
    pre_tokenizer->cuts_at_space |= first && first->kind == CUT_MARK_SPACES &&
                                    step.behavior == MERGED_WITH_NEXT && !step.inverted &&
                                    string_equal(step.pattern.literal, first->marker);
    const size_t number = pre_tokenizer->count++;
    return ARENA_COPY(reader->arena, pre_tokenizer->steps[number], &step, 1);
}

static Status add_regex(CuttingReader *reader, const char *regex, RegexDialect dialect, CuttingStep step) {
    TRY(automaton_compile(reader->arena, string_of(regex), dialect, &step.pattern.automaton));
    return add_step(reader, step);
}

/* The words are the matches of `regex`, which has no white space. */
static Status add_words(CuttingReader *reader, const char *regex) {
    reader->pre_tokenizer->cuts_at_space |= reader->pre_tokenizer->count == 0;
    return add_regex(reader, regex, DIALECT_OWN, (CuttingStep){.behavior = REMOVED, .inverted = true});
}

static Status add_prefix_space(CuttingReader *reader) {
    return add_step(reader, (CuttingStep){CUT_MARK_SPACES, .marker = string_of(" ")});
}

static Status add_byte_level(CuttingReader *reader, const Json *stage) {
    if (stage_flag(stage, "add_prefix_space", true))
        TRY(add_prefix_space(reader));
    if (stage_flag(stage, "use_regex", true))
        TRY(add_regex(reader, GPT2_PATTERN, DIALECT_FANCY, (CuttingStep){.behavior = ISOLATED}));
    return add_step(reader, (CuttingStep){CUT_ALPHABET});
}

static Status add_metaspace(CuttingReader *reader, const Json *stage, bool splits) {
    static const char *const spaces[] = {"only_space", "any_unicode", NULL};
    CuttingStep step = {CUT_MARK_SPACES};
    int choice;
    TRY(stage_character(stage, "replacement", reader->arena, &step.marker));
    TRY(stage_prepend_scheme(stage, &step.prepend));
    TRY(stage_choice(stage, "whitespace_match", spaces, 0, &choice));
    step.marks_runs = choice;
    TRY(add_step(reader, step));
    return splits ? add_step(reader, (CuttingStep){CUT_PATTERN, {step.marker}, MERGED_WITH_NEXT}) : OK;
}

static Status add_split(CuttingReader *reader, const Json *stage, bool at_punctuation) {
    static const char *const behaviors[] = {"Removed",        "Isolated",   "MergedWithPrevious",
                                            "MergedWithNext", "Contiguous", NULL};
    int behavior;
    TRY(stage_choice(stage, "behavior", behaviors, ISOLATED, &behavior));
    CuttingStep step = {.behavior = behavior};
    if (at_punctuation) /* the library knows a newer Unicode only where it joins nothing */
        return add_regex(reader, behavior <= ISOLATED ? "\\p{punctuation}" : "\\p{old_punctuation}",
                         DIALECT_OWN, step);
    step.inverted = stage_flag(stage, "invert", false);
    TRY(pattern_read(stage, reader->arena, &step.pattern));
    return add_step(reader, step);
}

static Status read_pre_tokenizer(void *user, const Json *stage, const char *type) {
    CuttingReader *reader = user;
    CuttingStep step = {CUT_PATTERN};
    if (strcmp(type, "BertPreTokenizer") == 0)
        return add_words(reader, "[^\\s\\p{punctuation}]+|\\p{punctuation}");
    if (strcmp(type, "Whitespace") == 0)
        return add_words(reader, "\\w+|[^\\w\\s]+");
    if (strcmp(type, "WhitespaceSplit") == 0)
        return add_words(reader, "\\S+");
    if (strcmp(type, "ByteLevel") == 0)
        return add_byte_level(reader, stage);
    if (strcmp(type, "Metaspace") == 0)
        return add_metaspace(reader, stage, stage_flag(stage, "split", true));
    if (strcmp(type, "Split") == 0 || strcmp(type, "Punctuation") == 0)
        return add_split(reader, stage, strcmp(type, "Punctuation") == 0);
    if (strcmp(type, "Digits") == 0) {
        step.behavior = stage_flag(stage, "individual_digits", false) ? ISOLATED : CONTIGUOUS;
        return add_regex(reader, "\\p{numeric}", DIALECT_OWN, step);
    }
    if (strcmp(type, "CharDelimiterSplit") == 0) {
        TRY(stage_character(stage, "delimiter", reader->arena, &step.pattern.literal));
    } else if (strcmp(type, "UnicodeScripts") == 0) {
        step.kind = CUT_SCRIPTS;
    } else if (strcmp(type, "FixedLength") == 0) {
        step.kind = CUT_LENGTH;
        step.length = (int32_t)CLAMP(json_integer_or(json_get(stage, "length"), 5), 0, INT32_MAX);
        if (!step.length)
            return invalid_model("\"length\" must be at least 1");
    } else {
        return unknown_stage();
    }
    return add_step(reader, step);
}

static Status read_piece_normalizer(void *user, const Json *stage, const char *type) {
    return strcmp(type, "Metaspace") == 0     ? add_metaspace(user, stage, false)
           : strcmp(type, "PrefixSpace") == 0 ? add_prefix_space(user)
                                              : unknown_stage();
}

Status pre_tokenizer_read(const Json *file, Arena *arena, PreTokenizer *pre_tokenizer) {
    CuttingReader reader = {pre_tokenizer, arena};
    TRY(onnxd_error_wrap(
        read_stages(json_get(file, "piece_normalizer"), "piece_normalizers", read_piece_normalizer, &reader),
        "piece_normalizer"));
    TRY(onnxd_error_wrap(
        read_stages(json_get(file, "pre_tokenizer"), "pretokenizers", read_pre_tokenizer, &reader),
        "pre_tokenizer"));
    pre_tokenizer->is_byte_level = stage_flag(json_get(file, "model"), "byte_level", false);
    if (!pre_tokenizer->is_byte_level && pre_tokenizer->count &&
        pre_tokenizer->steps[pre_tokenizer->count - 1]->kind == CUT_ALPHABET) {
        pre_tokenizer->is_byte_level = true;
        pre_tokenizer->count--;
    }
    return OK;
}
