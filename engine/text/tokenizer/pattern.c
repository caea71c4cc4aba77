#include "engine/text/tokenizer/pattern.h"

#include "engine/runtime/memory.h"
#include "engine/text/tokenizer/fields.h"

#define NO_END SIZE_MAX
/* An attempt that reads this many bytes in vain is remembered. */
enum { LONG_DETOUR = 32 };

Status pattern_read(const Json *stage, Arena *arena, Pattern *pattern) {
    static const char *const dialects[] = {"oniguruma", "fancy_regex", NULL};
    const Json *field = json_get(stage, "pattern"), *regex = json_get(field, "Regex");
    String source;
    int dialect;
    if (!regex) {
        TRY(stage_text(field, "String", NULL, arena, &pattern->literal));
        return pattern->literal.size
                   ? OK
                   : automaton_compile(arena, pattern->literal, DIALECT_OWN, &pattern->automaton);
    }
    TRY(json_is(regex, JSON_OBJECT) ? stage_text(regex, "pattern", NULL, arena, &source)
                                    : stage_text(field, "Regex", NULL, arena, &source));
    TRY(stage_choice(regex, "syntax", dialects, DIALECT_ONIGURUMA, &dialect));
    return automaton_compile(arena, source, dialect, &pattern->automaton);
}

static inline uint32_t start_state(const Automaton *automaton, String text, size_t at) {
    const bool looks = automaton->looks_behind && at > 0;
    return automaton->starts[looks ? automaton_class(automaton, utf8_at(text, utf8_previous(text, at))) : 0];
}

static inline uint32_t take_move(const Automaton *automaton, uint32_t state, String text, size_t *at) {
    return automaton->moves[state + (*at < text.size ? automaton_class(automaton, utf8_take(text, at)) : 0)];
}

/* Without this, " +$" would read a long run of spaces again from each of them. */
static Status remember_detour(PatternSearch *search, size_t start, size_t from, size_t to) {
    const Automaton *automaton = &search->pattern->automaton;
    if (!search->fruitless)
        TRY(MEMORY_NEW(search->effort->budget, search->fruitless, search->text.size));
    uint32_t state = start_state(automaton, search->text, start);
    for (size_t at = start; at < to; state = take_move(automaton, state, search->text, &at) / 2)
        if (at > from)
            search->fruitless[at] = state;
    search->fruitless_end = MAX(search->fruitless_end, to);
    return OK;
}

/* The end of the match that starts at `start`, or NO_END. */
static inline Status match_at(PatternSearch *search, size_t start, size_t *result) {
    const Automaton *automaton = &search->pattern->automaton;
    const String text = search->text;
    size_t at = start, end = NO_END;
    uint32_t state = start_state(automaton, text, start);
    while (state && !(at < search->fruitless_end && search->fruitless[at] == state)) {
        const size_t before = at;
        const uint32_t move = take_move(automaton, state, text, &at);
        end = move & MATCHED_BEFORE ? before : end;
        state = move / 2;
    }
    *result = end;
    const size_t useful = end == NO_END ? start : end;
    if (at - useful > LONG_DETOUR)
        TRY(remember_detour(search, start, useful, at));
    return effort_spend(search->effort, at - start);
}

/* The first position from `at` on whose character may start a match. */
static inline size_t skip_hopeless(const Automaton *automaton, String text, size_t at) {
    const uint32_t *row = automaton->moves + automaton->starts[0];
    for (size_t next = at; !automaton->looks_behind && at < text.size; at = next)
        if (row[automaton_class(automaton, utf8_take(text, &next))])
            break;
    return at;
}

static Status next_literal(PatternSearch *search) {
    const String text = search->text, literal = search->pattern->literal;
    const char *match = memmem(text.data + search->end, text.size - search->end, literal.data, literal.size);
    search->found = match != NULL;
    if (match) {
        search->start = match - text.data;
        search->end = search->start + literal.size;
    }
    return effort_spend(search->effort, literal.size);
}

Status pattern_search_next(PatternSearch *search) {
    const Automaton *automaton = &search->pattern->automaton;
    if (!automaton->moves)
        return next_literal(search);
    const String text = search->text;
    for (size_t at = search->end, end; at <= text.size; at = utf8_next(text, at)) {
        at = skip_hopeless(automaton, text, at);
        TRY(match_at(search, at, &end));
        if (end != NO_END &&
            !(search->found && end == search->end)) { /* no empty match right after another */
            search->found = true;
            search->start = at;
            search->end = end;
            return OK;
        }
    }
    search->found = false;
    return OK;
}

size_t pattern_search_chain(PatternSearch *search, uint32_t ends[LONGEST_CHAIN]) {
    const Automaton automaton = search->pattern->automaton;
    if (!automaton.chain_moves || search->end < search->fruitless_end)
        return 0;
    const String text = search->text;
    const size_t stop = MIN(text.size, search->end + LONGEST_CHAIN - 1);
    size_t count = 0, at = search->end, state = automaton.starts[0];
    while (state && at < stop) {
        ends[count] = at;
        const ChainMove *column = automaton.chain_moves + automaton_class(&automaton, utf8_take(text, &at));
        count += column[state].ends_match;
        state = column[state].state;
    }
    ends[count] = at;
    count += at == text.size && automaton.chain_moves[state].ends_match;
    if (count) {
        search->found = true;
        search->end = ends[count - 1];
    }
    return count;
}

static Status replace_matches(PatternSearch *search, String content, Rewriter *rewriter) {
    for (;;) {
        const size_t done = search->end;
        TRY(pattern_search_next(search));
        rewriter_keep(rewriter, done, search->found ? search->start : search->text.size);
        if (!search->found)
            return OK;
        TRY(effort_spend(search->effort, content.size));
        rewriter_put(rewriter, content, MAX(search->end, 1) - 1);
    }
}

Status pattern_replace(const Pattern *pattern, String content, Rewriter *rewriter, Effort *effort) {
    PatternSearch search = {pattern, rewriter->source.text, effort};
    Status error = search.text.size ? replace_matches(&search, content, rewriter) : OK;
    pattern_search_end(&search);
    return error;
}
