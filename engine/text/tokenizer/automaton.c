/* The terms become a program of choices. A state is the list of places in it that are alive, in the order in
 * which backtracking would try them, so a match cuts off the places after it. */
#include "engine/text/tokenizer/automaton.h"

#include "engine/runtime/memory.h"
#include "engine/runtime/table.h"
#include "engine/text/tokenizer/unicode.h"

enum { MOST_CLASSES = 256, MOST_INSTRUCTIONS = 4096, MOST_STATES = 4096, MOST_BUILD_STEPS = 1 << 24 };

typedef struct {
    enum { DO_MATCH, DO_READ, DO_LOOK_AHEAD, DO_LOOK_BEHIND, DO_EITHER } action;
    bool negated;
    uint16_t next, otherwise;
    const CharacterSet *set;
    const bool *has_class;
} RegexInstruction;

typedef struct {
    uint16_t class_before; /* 0 unless the program looks behind */
    uint16_t count, places[MOST_INSTRUCTIONS];
} LiveSet;

typedef struct {
    Arena scratch;
    Automaton *automaton;
    size_t steps;

    RegexInstruction program[MOST_INSTRUCTIONS];
    size_t program_size;

    ClassRun *runs;
    size_t run_count, class_count;
    int32_t examples[MOST_CLASSES];

    String states[MOST_STATES]; /* each the used bytes of a LiveSet */
    size_t state_count;
    Table known; /* from those bytes to their entry in `states` */
    const uint32_t *rows[MOST_STATES];

    LiveSet from, to;
    uint32_t visited[MOST_INSTRUCTIONS], visit;
    uint16_t stack[2 * MOST_INSTRUCTIONS + 1];
} AutomatonBuilder;

static Status too_complex(int limit, const char *what) {
    return too_large("it is too complex: it needs more than %d %s", limit, what);
}

static Status count_steps(AutomatonBuilder *builder, size_t steps) {
    builder->steps += steps;
    return builder->steps > MOST_BUILD_STEPS ? too_complex(MOST_BUILD_STEPS, "steps to compile") : OK;
}

/* ---- The program, written from its end. *entry is what comes after, and becomes what was added. ---- */

static Status emit(AutomatonBuilder *builder, RegexInstruction instruction, uint16_t *entry) {
    if (builder->program_size == MOST_INSTRUCTIONS)
        return too_complex(MOST_INSTRUCTIONS - 1, "parts once its repeats are written out");
    builder->automaton->looks_behind |= instruction.action == DO_LOOK_BEHIND;
    builder->program[builder->program_size] = instruction;
    *entry = builder->program_size++;
    return OK;
}

static Status emit_term(AutomatonBuilder *builder, const RegexTerm *term, uint16_t *entry);

static RegexInstruction again_or_leave(const RegexTerm *repeat, uint16_t again, uint16_t leave) {
    const bool is_lazy = repeat->manner == REPEAT_LAZY;
    return (RegexInstruction){DO_EITHER, .next = is_lazy ? leave : again,
                              .otherwise = is_lazy ? again : leave};
}

static Status emit_repeat(AutomatonBuilder *builder, const RegexTerm *repeat, uint16_t *entry) {
    const RegexTerm *body = repeat->last_part;
    uint16_t leave = *entry;
    if (repeat->manner == REPEAT_POSSESSIVE)
        TRY(emit(builder, (RegexInstruction){DO_LOOK_AHEAD, true, leave, .set = body->set}, &leave));
    if (repeat->most == UNBOUNDED) {
        TRY(emit(builder, (RegexInstruction){DO_EITHER}, entry));
        uint16_t again = *entry;
        TRY(emit_term(builder, body, &again));
        builder->program[*entry] = again_or_leave(repeat, again, leave);
    }
    for (int i = repeat->least; i < repeat->most; i++) {
        TRY(emit_term(builder, body, entry));
        TRY(emit(builder, again_or_leave(repeat, *entry, leave), entry));
    }
    for (int i = 0; i < repeat->least; i++)
        TRY(emit_term(builder, body, entry));
    return OK;
}

static Status emit_term(AutomatonBuilder *builder, const RegexTerm *term, uint16_t *entry) {
    const uint16_t after = *entry;
    TRY(count_steps(builder, 1));
    if (term->kind == TERM_REPEAT)
        return emit_repeat(builder, term, entry);
    if (term->set) {
        const int action = term->kind == TERM_CHARACTER ? DO_READ
                           : term->kind == TERM_AHEAD   ? DO_LOOK_AHEAD
                                                        : DO_LOOK_BEHIND;
        return emit(builder, (RegexInstruction){action, term->negated, after, .set = term->set}, entry);
    }
    for (const RegexTerm *part = term->last_part; part; part = part->previous) {
        if (term->kind == TERM_SEQUENCE || part == term->last_part) {
            TRY(emit_term(builder, part, entry));
        } else {
            uint16_t first = after;
            TRY(emit_term(builder, part, &first));
            TRY(emit(builder, (RegexInstruction){DO_EITHER, .next = first, .otherwise = *entry}, entry));
        }
    }
    return OK;
}

/* ---- Classes ---- */

static void mark_edge(uint64_t *edges, int32_t character) {
    edges[character / 64] |= (uint64_t)1 << character % 64;
}

/* Returns how many sets it met. */
static size_t mark_set_edges(uint64_t *edges, const CharacterSet *set) {
    size_t count = 1;
    if (set->kind == SET_RANGE) {
        mark_edge(edges, set->value);
        mark_edge(edges, set->highest + 1);
    }
    for (const CharacterSet *member = set->members; member; member = member->next)
        count += mark_set_edges(edges, member);
    return count;
}

/* Cuts the characters wherever any set may start or end. */
static Status list_runs(AutomatonBuilder *builder) {
    uint64_t *edges;
    size_t sets = 0;
    TRY(ARENA_NEW(&builder->scratch, edges, CHARACTER_END / 64 + 1));
    for (size_t i = 0; i < unicode_runs_count; i++)
        mark_edge(edges, unicode_runs[i].first);
    for (size_t i = 0; i < builder->program_size; i++)
        sets += builder->program[i].set ? mark_set_edges(edges, builder->program[i].set) : 0;
    for (int32_t word = 0; word < CHARACTER_END / 64; word++)
        for (uint64_t bits = edges[word]; bits; bits &= bits - 1) {
            TRY(ARENA_GROW(&builder->scratch, builder->runs, builder->run_count));
            builder->runs[builder->run_count++] = (ClassRun){word * 64 + __builtin_ctzll(bits)};
        }
    return count_steps(builder, sets * builder->run_count);
}

static Status split_classes(AutomatonBuilder *builder, const CharacterSet *set) {
    uint8_t halves[MOST_CLASSES][2] = {0};
    builder->class_count = 1;
    for (ClassRun *run = builder->runs; run < builder->runs + builder->run_count; run++) {
        uint8_t *half = &halves[run->class][character_set_has(set, run->first)];
        if (!*half) {
            if (builder->class_count == MOST_CLASSES)
                return too_complex(MOST_CLASSES - 1, "kinds of character");
            builder->examples[builder->class_count] = run->first;
            *half = builder->class_count++;
        }
        run->class = *half;
    }
    return OK;
}

static Status find_classes(AutomatonBuilder *builder) {
    TRY(list_runs(builder));
    TRY(split_classes(builder, &(CharacterSet){SET_FLAG, .value = IS_SPACE}));
    RegexInstruction *const end = builder->program + builder->program_size;
    for (RegexInstruction *instruction = builder->program; instruction < end; instruction++)
        if (instruction->set)
            TRY(split_classes(builder, instruction->set));
    for (RegexInstruction *instruction = builder->program; instruction < end; instruction++) {
        bool *has;
        TRY(ARENA_NEW(&builder->scratch, has, builder->class_count));
        for (size_t class = 1; instruction->set && class < builder->class_count; class ++) {
            has[class] = character_set_has(instruction->set, builder->examples[class]);
            if (instruction->action != DO_READ ||
                (has[class] && !unicode_is(builder->examples[class], IS_SPACE)))
                builder->automaton->reads_only_space = false;
        }
        instruction->has_class = has;
    }
    return OK;
}

static Status keep_classes(AutomatonBuilder *builder, Arena *arena) {
    Automaton *automaton = builder->automaton;
    ClassRun *runs = builder->runs;
    size_t count = 0;
    for (size_t i = 0; i < builder->run_count; i++)
        if (!count || runs[i].class != runs[count - 1].class)
            runs[count++] = runs[i];
    uint8_t *basic;
    TRY(ARENA_NEW(arena, basic, BASIC_PLANE_END));
    for (size_t i = 0; i < count && runs[i].first < BASIC_PLANE_END; i++) {
        const int32_t end = i + 1 < count ? MIN(runs[i + 1].first, BASIC_PLANE_END) : BASIC_PLANE_END;
        memset(basic + runs[i].first, runs[i].class, end - runs[i].first);
    }
    automaton->basic_classes = basic;
    automaton->run_count = count;
    return ARENA_COPY(arena, automaton->runs, runs, count);
}

/* ---- States ---- */

/* The state for `builder->to`, which is added if it is new. */
static Status find_state(AutomatonBuilder *builder, size_t class_before, uint32_t *state) {
    LiveSet *live = &builder->to;
    live->class_before = live->count && builder->automaton->looks_behind ? class_before : 0;
    const String key = {(const char *)live, offsetof(LiveSet, places) + live->count * sizeof *live->places};
    String *entry = table_get(&builder->known, key);
    if (!entry) {
        if (builder->state_count == MOST_STATES)
            return too_complex(MOST_STATES, "states");
        entry = &builder->states[builder->state_count++];
        entry->size = key.size;
        TRY(ARENA_COPY(&builder->scratch, entry->data, key.data, key.size));
        TRY(table_put(&builder->known, &builder->scratch, *entry, entry));
    }
    *state = (entry - builder->states) * builder->class_count;
    return OK;
}

/* Adds to `builder->to` where a character of `class` leads from `place`. True if it meets the match first. */
static bool follow(AutomatonBuilder *builder, uint16_t place, size_t class) {
    size_t depth = 0;
    builder->stack[depth++] = place;
    while (depth) {
        builder->steps++;
        place = builder->stack[--depth];
        if (builder->visited[place] == builder->visit)
            continue;
        builder->visited[place] = builder->visit;
        const RegexInstruction *instruction = &builder->program[place];
        const size_t seen = instruction->action == DO_LOOK_BEHIND ? builder->from.class_before : class;
        if (instruction->action == DO_MATCH)
            return true;
        if (instruction->action == DO_EITHER)
            builder->stack[depth++] = instruction->otherwise;
        else if (instruction->has_class[seen] == instruction->negated)
            continue;
        if (instruction->action == DO_READ)
            builder->to.places[builder->to.count++] = instruction->next;
        else
            builder->stack[depth++] = instruction->next;
    }
    return false;
}

static Status fill_row(AutomatonBuilder *builder, size_t state) {
    uint32_t *row;
    TRY(ARENA_NEW(&builder->scratch, row, builder->class_count));
    builder->rows[state] = row;
    memcpy(&builder->from, builder->states[state].data, builder->states[state].size);
    for (size_t class = 0; class < builder->class_count; class ++) {
        bool matched = false;
        builder->visit++;
        builder->to.count = 0;
        for (size_t i = 0; i < builder->from.count && !matched; i++)
            matched = follow(builder, builder->from.places[i], class);
        TRY(count_steps(builder, 1));
        TRY(find_state(builder, class, &row[class]));
        row[class] = 2 * row[class] + matched * MATCHED_BEFORE;
    }
    return OK;
}

static Status find_states(AutomatonBuilder *builder, uint16_t entry, Arena *arena) {
    const size_t width = builder->class_count;
    uint32_t *starts, *moves, dead;
    TRY(find_state(builder, 0, &dead));
    TRY(ARENA_NEW(arena, starts, width));
    builder->to.places[builder->to.count++] = entry;
    for (size_t class = 0; class < width; class ++)
        TRY(find_state(builder, class, &starts[class]));
    for (size_t state = 0; state < builder->state_count; state++)
        TRY(fill_row(builder, state));
    TRY(ARENA_NEW(arena, moves, builder->state_count * width));
    for (size_t state = 0; state < builder->state_count; state++)
        memcpy(moves + state * width, builder->rows[state], width * sizeof *moves);
    builder->automaton->starts = starts;
    builder->automaton->moves = moves;
    builder->automaton->reads_only_space &= !(moves[starts[0]] & MATCHED_BEFORE);
    return OK;
}

static Status chain_matches(const AutomatonBuilder *builder, Arena *arena) {
    Automaton *automaton = builder->automaton;
    const size_t width = builder->class_count, count = builder->state_count * width;
    const uint32_t *first_moves = automaton->moves + automaton->starts[0];
    bool is_possible = !automaton->looks_behind && count <= UINT16_MAX;
    for (size_t class = 0; class < width; class ++)
        is_possible &= !(first_moves[class] & MATCHED_BEFORE);
    if (!is_possible)
        return OK;
    ChainMove *chain;
    TRY(ARENA_NEW(arena, chain, count));
    for (size_t i = 0; i < count; i++) {
        const bool ends_match = automaton->moves[i] == MATCHED_BEFORE;
        chain[i] = (ChainMove){(ends_match ? first_moves[i % width] : automaton->moves[i]) / 2, ends_match};
    }
    automaton->chain_moves = chain;
    return OK;
}

static Status build(AutomatonBuilder *builder, String pattern, RegexDialect dialect, Arena *arena) {
    RegexTerm *term;
    uint16_t entry = 0;
    TRY(regex_parse(&builder->scratch, pattern, dialect, &term));
    TRY(emit(builder, (RegexInstruction){DO_MATCH}, &entry));
    TRY(emit_term(builder, term, &entry));
    TRY(find_classes(builder));
    TRY(keep_classes(builder, arena));
    TRY(find_states(builder, entry, arena));
    return chain_matches(builder, arena);
}

Status automaton_compile(Arena *arena, String pattern, RegexDialect dialect, Automaton *automaton) {
    AutomatonBuilder *builder;
    TRY(MEMORY_NEW(arena->budget, builder, 1));
    *automaton = (Automaton){.reads_only_space = true};
    builder->scratch.budget = arena->budget;
    builder->automaton = automaton;
    Status error = build(builder, pattern, dialect, arena);
    arena_free(&builder->scratch);
    onnxd_free(builder);
    return onnxd_error_wrap(error, "the pattern '%.*s'", STRING_ARGS(pattern));
}
