/* Regular expressions to automata, by Glushkov's construction and then subsets. Where dialects differ, as on
 * whether \w matches beyond ASCII, the automaton takes only what all of them do. The exception is `.`, which
 * takes U+2028 and U+2029, as it does everywhere but in ECMAScript. */
#include "engine/generate/grammar/rules.h"

#include <stdlib.h>

enum { MOST_POSITIONS = 1024, MOST_STATES = 2048, DEEPEST_GROUP = 32, SET_WORDS = MOST_POSITIONS / 64 };

typedef struct {
    uint64_t words[SET_WORDS];
} PositionSet;

typedef struct {
    PositionSet first, last;
    bool may_be_empty;
} PatternPiece;

typedef struct {
    GrammarBuilder *builder;
    const char *at, *end; /* followed by a zero */
    int depth;
    size_t count; /* of positions; 0 is the start */
    PositionSet follow[MOST_POSITIONS];
    PositionSet matching[PATTERN_SYMBOLS];
} PatternReader;

/* The symbols that every dialect matches, and those that some dialect might. */
typedef struct {
    bool surely[PATTERN_SYMBOLS], maybe[PATTERN_SYMBOLS];
} SymbolClass;

static Status refuse(const char *what) {
    return invalid_input("a 'pattern' with %s is not supported", what);
}

static bool has_position(const PositionSet *set, size_t position) {
    return set->words[position / 64] >> position % 64 & 1;
}

static void add_position(PositionSet *set, size_t position) {
    set->words[position / 64] |= 1ull << position % 64;
}

static void add_all(PositionSet *set, const PositionSet *more) {
    for (int i = 0; i < SET_WORDS; i++)
        set->words[i] |= more->words[i];
}

static void connect(PatternReader *reader, const PositionSet *from, const PositionSet *to) {
    reader->builder->work += reader->count;
    for (size_t i = 0; i < reader->count; i++)
        if (has_position(from, i))
            add_all(&reader->follow[i], to);
}

static void append_piece(PatternReader *reader, PatternPiece *whole, const PatternPiece *next) {
    connect(reader, &whole->last, &next->first);
    if (whole->may_be_empty)
        add_all(&whole->first, &next->first);
    if (!next->may_be_empty)
        whole->last = (PositionSet){0};
    add_all(&whole->last, &next->last);
    whole->may_be_empty &= next->may_be_empty;
}

static void add_range(SymbolClass *class, int low, int high) {
    for (int c = low; c <= high; c++)
        class->surely[c] = class->maybe[c] = true;
}

static void add_class(SymbolClass *class, const SymbolClass *more, bool is_negated) {
    for (int c = 0; c < PATTERN_SYMBOLS; c++) {
        class->surely[c] |= is_negated ? !more->maybe[c] : more->surely[c];
        class->maybe[c] |= is_negated ? !more->surely[c] : more->maybe[c];
    }
}

static Status new_position(PatternReader *reader, const SymbolClass *class, PatternPiece *piece) {
    if (reader->count == MOST_POSITIONS)
        return too_large("a 'pattern' has more than %d characters once its repeats are written out",
                         MOST_POSITIONS - 1);
    *piece = (PatternPiece){0};
    add_position(&piece->first, reader->count);
    piece->last = piece->first;
    for (int c = 0; c < PATTERN_SYMBOLS; c++)
        if (class->surely[c] && (c >= ' ' || (c && strchr(SHORT_ESCAPED, c))))
            add_position(&reader->matching[c], reader->count);
    reader->count++;
    return OK;
}

static bool take(PatternReader *reader, char c) {
    return *reader->at == c && ++reader->at;
}

static void add_shorthand(SymbolClass *class, char letter) {
    const char *ranges = (letter | 32) == 'd' ? "09" : (letter | 32) == 'w' ? "09AZ__az" : "\t\r  ";
    SymbolClass own = {.maybe[BEYOND_ASCII] = true};
    for (; *ranges; ranges += 2)
        add_range(&own, ranges[0], ranges[1]);
    add_class(class, &own, letter < 'a');
}

/* Gives the character, or adds a shorthand such as \d to the class and gives -1. */
static Status read_character(PatternReader *reader, SymbolClass *class, int *code) {
    static const char letters[] = "fnrtv", meanings[] = "\f\n\r\t\v";
    const bool is_escaped = take(reader, '\\');
    if (reader->at == reader->end)
        return invalid_input("a 'pattern' ends too early");
    *code = (uint8_t)*reader->at++;
    if (*code >= BEYOND_ASCII || !*code)
        return refuse("characters beyond ASCII");
    if (!is_escaped)
        return OK;
    if (strchr("dDwWsS", *code)) {
        add_shorthand(class, (char)*code);
        *code = -1;
    } else if (strchr(letters, *code)) {
        *code = meanings[strchr(letters, *code) - letters];
    } else if ((*code >= '0' && *code <= '9') || ((*code | 32) >= 'a' && (*code | 32) <= 'z')) {
        return invalid_input("a 'pattern' with \\%c is not supported", *code);
    }
    return OK;
}

static Status read_class(PatternReader *reader, SymbolClass *class) {
    const bool is_negated = take(reader, '^');
    SymbolClass listed = {0};
    if (*reader->at == ']')
        return refuse("an empty class");
    while (!take(reader, ']')) {
        int low, high;
        TRY(builder_spend(reader->builder, PATTERN_SYMBOLS));
        TRY(read_character(reader, &listed, &low));
        high = low;
        if (*reader->at == '-' && reader->at[1] != ']') {
            reader->at++;
            TRY(read_character(reader, &listed, &high));
            if (low < 0 || high < low)
                return refuse("a malformed range");
        }
        if (low >= 0)
            add_range(&listed, low, high);
    }
    add_class(class, &listed, is_negated);
    return OK;
}

static Status read_branches(PatternReader *reader, PatternPiece *piece);

static Status read_group(PatternReader *reader, PatternPiece *piece) {
    if (take(reader, '?') && !take(reader, ':'))
        return refuse("lookaround, flags or named groups");
    if (++reader->depth > DEEPEST_GROUP)
        return too_large("a 'pattern' nests more than %d groups", DEEPEST_GROUP);
    TRY(read_branches(reader, piece));
    reader->depth--;
    return take(reader, ')') ? OK : invalid_input("a 'pattern' leaves a group open");
}

static Status read_atom(PatternReader *reader, PatternPiece *piece) {
    TRY(builder_spend(reader->builder, PATTERN_SYMBOLS));
    if (take(reader, '('))
        return read_group(reader, piece);
    SymbolClass class = {0};
    if (take(reader, '[')) {
        TRY(read_class(reader, &class));
    } else if (take(reader, '.')) {
        add_range(&class, 0, BEYOND_ASCII);
        class.surely['\n'] = class.surely['\r'] = false;
    } else if (*reader->at && strchr("^$*+?{", *reader->at)) {
        return invalid_input("a 'pattern' with %c at that place is not supported", *reader->at);
    } else {
        int code;
        TRY(read_character(reader, &class, &code));
        if (code >= 0)
            add_range(&class, code, code);
    }
    return new_position(reader, &class, piece);
}

static bool read_repeats(PatternReader *reader, size_t *count) {
    const size_t digits = strspn(reader->at, "0123456789");
    if (!digits || digits > 6)
        return false;
    *count = strtoul(reader->at, NULL, 10);
    reader->at += digits;
    return true;
}

static Status read_quantifier(PatternReader *reader, size_t *least, size_t *most) {
    const char c = *reader->at;
    *least = c != '*' && c != '?';
    *most = c == '*' || c == '+' ? SIZE_MAX : 1;
    if (!c || !strchr("*+?{", c))
        return OK;
    reader->at++;
    if (c == '{') {
        const bool has_least = read_repeats(reader, least);
        *most = *least;
        if (take(reader, ',') && !read_repeats(reader, most))
            *most = SIZE_MAX;
        if (!has_least || !take(reader, '}') || *most < *least)
            return refuse("a malformed repeat");
    }
    take(reader, '?');
    return OK;
}

/* Each copy of a repeated atom needs positions of its own, so the atom is read again for each. */
static Status read_repeated(PatternReader *reader, PatternPiece *whole) {
    const char *atom = reader->at;
    PatternPiece piece;
    size_t least, most;
    TRY(read_atom(reader, &piece));
    TRY(read_quantifier(reader, &least, &most));
    const char *after = reader->at;
    const size_t copies = most == SIZE_MAX ? MAX(least, (size_t)1) : most;
    PatternPiece repeated = {.may_be_empty = true};
    PositionSet exits = {0};
    for (size_t i = 0; i < copies; i++) {
        reader->at = atom;
        if (i)
            TRY(read_atom(reader, &piece));
        if (most == SIZE_MAX && i + 1 == copies)
            connect(reader, &piece.last, &piece.first);
        append_piece(reader, &repeated, &piece);
        if (i + 1 >= least)
            add_all(&exits, &repeated.last);
    }
    repeated.last = exits;
    repeated.may_be_empty |= !least;
    append_piece(reader, whole, &repeated);
    reader->at = after;
    return OK;
}

/* A pattern is searched for, so anything may stand where it has no anchor. */
static Status append_anything(PatternReader *reader, PatternPiece *whole) {
    SymbolClass class = {0};
    PatternPiece piece;
    add_range(&class, 0, BEYOND_ASCII);
    TRY(new_position(reader, &class, &piece));
    connect(reader, &piece.last, &piece.first);
    piece.may_be_empty = true;
    append_piece(reader, whole, &piece);
    return OK;
}

static Status read_branches(PatternReader *reader, PatternPiece *piece) {
    const bool is_top = !reader->depth;
    *piece = (PatternPiece){0};
    do {
        PatternPiece branch = {.may_be_empty = true};
        TRY(builder_spend(reader->builder, SET_WORDS));
        if (is_top && !take(reader, '^'))
            TRY(append_anything(reader, &branch));
        while (reader->at < reader->end && *reader->at != '|' && *reader->at != (is_top ? '$' : ')'))
            TRY(*reader->at == ')' ? refuse("a stray parenthesis") : read_repeated(reader, &branch));
        if (is_top && !take(reader, '$'))
            TRY(append_anything(reader, &branch));
        add_all(&piece->first, &branch.first);
        add_all(&piece->last, &branch.last);
        piece->may_be_empty |= branch.may_be_empty;
    } while (take(reader, '|'));
    return OK;
}

typedef struct PatternState {
    PositionSet positions;
    uint16_t number;
    struct PatternState *next;
} PatternState;

typedef struct {
    Arena *scratch;
    Table known;
    PatternState *newest;
    StringPattern *pattern;
} PatternStates;

static Status state_of(PatternStates *states, const PositionSet *positions, uint16_t *number) {
    PatternState *state = table_get(&states->known, (String){(const char *)positions, sizeof *positions});
    if (!state) {
        if (states->pattern->states == MOST_STATES)
            return too_large("a 'pattern' needs more than %d states", MOST_STATES);
        TRY(ARENA_NEW(states->scratch, state, 1));
        *state = (PatternState){*positions, states->pattern->states++};
        TRY(table_put(&states->known, states->scratch,
                      (String){(const char *)&state->positions, sizeof *positions}, state));
        states->newest = states->newest->next = state;
    }
    *number = state->number;
    return OK;
}

static Status find_moves(PatternReader *reader, PatternStates *states, const PositionSet *from,
                         uint16_t *moves) {
    PositionSet reachable = {0}, previous = {0};
    TRY(builder_spend(reader->builder, reader->count + PATTERN_SYMBOLS * SET_WORDS));
    for (size_t i = 0; i < reader->count; i++)
        if (has_position(from, i))
            add_all(&reachable, &reader->follow[i]);
    uint16_t number = 0;
    for (int c = 0; c < PATTERN_SYMBOLS; c++) {
        PositionSet to;
        for (int i = 0; i < SET_WORDS; i++)
            to.words[i] = reachable.words[i] & reader->matching[c].words[i];
        if (memcmp(&to, &previous, sizeof to) != 0)
            TRY(state_of(states, &to, &number));
        moves[c] = number;
        previous = to;
    }
    return OK;
}

static Status determinize(PatternReader *reader, const PositionSet *final, Arena *scratch,
                          StringPattern *pattern) {
    PatternState head = {0};
    PatternStates states = {scratch, .newest = &head, .pattern = pattern};
    uint16_t number;
    TRY(state_of(&states, &(PositionSet){{0}}, &number));
    TRY(state_of(&states, &(PositionSet){{1}}, &number));
    for (const PatternState *state = head.next; state; state = state->next) {
        TRY(ARENA_GROW(scratch, pattern->next, state->number));
        TRY(ARENA_GROW(scratch, pattern->distance, state->number));
        TRY(find_moves(reader, &states, &state->positions, pattern->next[state->number]));
        bool is_final = false;
        for (int i = 0; i < SET_WORDS; i++)
            is_final |= (state->positions.words[i] & final->words[i]) != 0;
        pattern->distance[state->number] = is_final ? 0 : NO_DISTANCE;
    }
    TRY(ARENA_COPY(reader->builder->arena, pattern->next, pattern->next, pattern->states));
    return ARENA_COPY(reader->builder->arena, pattern->distance, pattern->distance, pattern->states);
}

/* States are numbered from the start outwards, so a few passes from the last one settle them. */
static Status find_distances(GrammarBuilder *builder, StringPattern *pattern) {
    uint16_t *distance = pattern->distance;
    for (bool changed = true; changed;) {
        TRY(builder_spend(builder, pattern->states * PATTERN_SYMBOLS / 2));
        changed = false;
        for (size_t state = pattern->states; state--;) {
            int least = distance[state];
            for (int c = 0; c < PATTERN_SYMBOLS; c++)
                least = MIN(least, distance[pattern->next[state][c]] + 1);
            changed |= least != distance[state];
            distance[state] = least;
        }
    }
    return OK;
}

/* A string that is still too short cannot take the nearest match, so each such length has a row. */
static Status find_viable(GrammarBuilder *builder, StringPattern *pattern) {
    const size_t states = pattern->states;
    TRY(builder_spend(builder, pattern->min_length * states * PATTERN_SYMBOLS / 2));
    TRY(ARENA_NEW(builder->arena, pattern->viable, pattern->min_length * states));
    for (size_t length = pattern->min_length; length--;) {
        bool *row = pattern->viable + length * states;
        for (size_t state = 0; state < states; state++)
            for (int c = 0; c < PATTERN_SYMBOLS && !row[state]; c++)
                row[state] = pattern_is_viable(pattern, length + 1, pattern->next[state][c]);
    }
    return OK;
}

static Status compile(GrammarBuilder *builder, String source, Arena *scratch, StringPattern *pattern) {
    PatternReader *reader;
    TRY(builder_spend(builder, sizeof *reader / 32));
    TRY(ARENA_NEW(scratch, reader, 1));
    reader->builder = builder;
    reader->at = source.data;
    reader->end = source.data + source.size;
    reader->count = 1;
    PatternPiece whole;
    TRY(read_branches(reader, &whole));
    if (reader->at != reader->end)
        return refuse("an anchor in its middle");
    reader->follow[0] = whole.first;
    if (whole.may_be_empty)
        add_position(&whole.last, 0);
    return determinize(reader, &whole.last, scratch, pattern);
}

Status pattern_compile(GrammarBuilder *builder, String source, uint32_t min_length, uint32_t max_length,
                       const StringPattern **result) {
    StringPattern *pattern;
    TRY(ARENA_NEW(builder->arena, pattern, 1));
    *pattern = (StringPattern){.min_length = min_length, .max_length = max_length};
    *result = pattern;
    Arena scratch = {builder->arena->budget};
    Status error = compile(builder, source, &scratch, pattern);
    arena_free(&scratch);
    return error ?: find_distances(builder, pattern) ?: find_viable(builder, pattern);
}
