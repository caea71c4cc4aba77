/* Making rules, and the checks that need all of them: cycles, oneOf, and which rules have an instance. */
#include "engine/generate/grammar/rules.h"

#include <stdlib.h>

enum { MOST_WORK = 50000000, DEEPEST_CHOICE = 128, DEEPEST_PROOF = 4 };

Status builder_spend(GrammarBuilder *builder, size_t work) {
    builder->work += work;
    return builder->work > MOST_WORK ? too_large("the schema takes more than %d steps to compile", MOST_WORK)
                                     : OK;
}

Status builder_rule(GrammarBuilder *builder, int kind, GrammarRule **rule) {
    TRY(ARENA_NEW(builder->arena, *rule, 1));
    **rule = (GrammarRule){kind, ALLOWS_ALL, .max_items = NO_LIMIT, .max_length = NO_LIMIT};
    TRY(ARENA_GROW(&builder->scratch, builder->rules, builder->rule_count));
    builder->rules[builder->rule_count++] = *rule;
    return OK;
}

Status builder_literal(GrammarBuilder *builder, String text, GrammarRule **rule) {
    TRY(builder_rule(builder, RULE_WORDS, rule));
    TRY(ARENA_NEW(builder->arena, (*rule)->words, 1));
    (*rule)->word_count = 1;
    (*rule)->words->text.size = text.size;
    return arena_text(builder->arena, text, &(*rule)->words->text.data);
}

void write_spelled(Buffer *out, String text) {
    buffer_char(out, '"');
    for (size_t i = 0; i < text.size; i++) {
        const char c = text.data[i], *escaped = c ? strchr(SHORT_ESCAPED, c) : NULL;
        if (escaped)
            buffer_format(out, "\\%c", SHORT_ESCAPES[strcspn(SHORT_ESCAPED, (char[]){c, 0})]);
        else if ((uint8_t)c < ' ')
            buffer_format(out, "\\u%04x", c);
        else
            buffer_char(out, c);
    }
    buffer_char(out, '"');
}

static int compare_words(const void *first, const void *second) {
    const String a = ((const GrammarWord *)first)->text, b = ((const GrammarWord *)second)->text;
    return memcmp(a.data, b.data, MIN(a.size, b.size)) ?: (a.size > b.size) - (a.size < b.size);
}

void sort_words(GrammarRule *rule) {
    if (rule->word_count)
        qsort(rule->words, rule->word_count, sizeof *rule->words, compare_words);
}

static const GrammarWord *find_word(const GrammarRule *rule, const GrammarWord *word) {
    return rule->word_count ? bsearch(word, rule->words, rule->word_count, sizeof *word, compare_words)
                            : NULL;
}

static Status add_leaf(GrammarBuilder *builder, GrammarRule *choice, GrammarRule *leaf) {
    if (leaf->types & ~choice->types)
        return invalid_input("'type' is not supported beside branches or a '$ref' that allow other types");
    TRY(builder_spend(builder, choice->leaf_count + 1));
    for (uint32_t i = 0; i < choice->leaf_count; i++)
        if (choice->leaves[i] == leaf)
            return OK;
    if (choice->leaf_count == MOST_READINGS)
        return too_large("the schema has a choice of more than %d branches", MOST_READINGS);
    TRY(ARENA_GROW(builder->arena, choice->leaves, choice->leaf_count));
    choice->leaves[choice->leaf_count++] = leaf;
    return OK;
}

static Status flatten(GrammarBuilder *builder, GrammarRule *rule, int depth) {
    if (rule->visit == VISITED)
        return OK;
    if (rule->visit == VISITING)
        return invalid_input("a '$ref' leads to itself with no object or array between");
    if (depth > DEEPEST_CHOICE)
        return too_large("the schema has more than %d references or choices in a row", DEEPEST_CHOICE);
    rule->visit = VISITING;
    if (rule->kind != RULE_CHOICE)
        TRY(add_leaf(builder, rule, rule));
    for (uint32_t i = 0; rule->kind == RULE_CHOICE && i < rule->part_count; i++) {
        TRY(flatten(builder, rule->parts[i], depth + 1));
        for (uint32_t j = 0; j < rule->parts[i]->leaf_count; j++)
            TRY(add_leaf(builder, rule, rule->parts[i]->leaves[j]));
    }
    rule->visit = VISITED;
    return OK;
}

static bool are_disjoint(GrammarBuilder *builder, const GrammarRule *a, const GrammarRule *b, int depth);

/* Equal scalars are spelled alike. Objects need not be, even inside arrays. */
static bool words_are_disjoint(GrammarBuilder *builder, const GrammarRule *a, const GrammarRule *b) {
    builder->work += 16 * (size_t)a->word_count;
    for (uint32_t i = 0; i < a->word_count; i++)
        if (find_word(b, &a->words[i]))
            return false;
    return !(a->types & b->types & (ALLOWS_ARRAY | ALLOWS_OBJECT));
}

/* By a property that either requires, and on whose value they disagree. */
static bool objects_are_disjoint(GrammarBuilder *builder, const GrammarRule *a, const GrammarRule *b,
                                 int depth) {
    builder->work += 16 * (size_t)a->word_count;
    for (uint32_t i = 0; i < a->word_count; i++) {
        const GrammarWord *own = &a->words[i], *other = find_word(b, own);
        const GrammarRule *value = other ? other->value : b->other_properties;
        if (own->is_required && value && are_disjoint(builder, own->value, value, depth + 1))
            return true;
    }
    return false;
}

static bool leaves_are_disjoint(GrammarBuilder *builder, const GrammarRule *a, const GrammarRule *b,
                                int depth) {
    const unsigned shared = a->types & b->types;
    if (!shared)
        return true;
    if (a->kind == RULE_WORDS && b->kind == RULE_WORDS)
        return words_are_disjoint(builder, a, b);
    return shared == ALLOWS_OBJECT && a->kind == RULE_VALUE && b->kind == RULE_VALUE &&
           depth < DEEPEST_PROOF &&
           (objects_are_disjoint(builder, a, b, depth) || objects_are_disjoint(builder, b, a, depth));
}

/* True only if it is proved that no value meets both. */
static bool are_disjoint(GrammarBuilder *builder, const GrammarRule *a, const GrammarRule *b, int depth) {
    for (uint32_t i = 0; i < a->leaf_count; i++)
        for (uint32_t j = 0; j < b->leaf_count; j++)
            if (++builder->work > MOST_WORK ||
                !leaves_are_disjoint(builder, a->leaves[i], b->leaves[j], depth))
                return false;
    return true;
}

static Status check_exclusive(GrammarBuilder *builder, const GrammarRule *rule) {
    for (uint32_t i = 0; i < rule->part_count; i++) {
        TRY(builder_spend(builder, i));
        for (uint32_t j = 0; j < i; j++)
            if (!are_disjoint(builder, rule->parts[i], rule->parts[j], 0))
                return invalid_input(
                    "'oneOf' is supported only where types, constants or a required property "
                    "tell its branches apart; use 'anyOf'");
    }
    return OK;
}

static unsigned live_types(const GrammarRule *rule) {
    unsigned live = rule->types;
    if (rule->is_bounded && rule->low > rule->high)
        live &= ~ALLOWS_NUMBER;
    if (rule->min_length > rule->max_length || (rule->pattern && !pattern_is_viable(rule->pattern, 0, 1)))
        live &= ~ALLOWS_STRING;
    if (rule->min_items > rule->max_items || (rule->min_items > rule->part_count && !rule->other_items->live))
        live &= ~ALLOWS_ARRAY;
    for (uint32_t i = 0; i < MIN(rule->min_items, rule->part_count); i++)
        if (!rule->parts[i]->live)
            live &= ~ALLOWS_ARRAY;
    for (uint32_t i = 0; i < rule->word_count; i++)
        if (rule->words[i].is_required && !rule->words[i].value->live)
            live &= ~ALLOWS_OBJECT;
    return live;
}

static unsigned liveness(const GrammarRule *rule) {
    if (rule->kind == RULE_VALUE)
        return live_types(rule);
    if (rule->kind == RULE_WORDS)
        return rule->word_count > 0;
    uint32_t count = 0;
    for (uint32_t i = 0; i < rule->part_count; i++)
        count += rule->parts[i]->live != 0;
    return rule->kind == RULE_CHOICE ? count > 0 : count == rule->part_count;
}

/* The least fixed point, so a value that must contain itself has no instance. Parts mostly follow their
 * whole. */
static Status find_live(GrammarBuilder *builder) {
    for (bool changed = true; changed;) {
        changed = false;
        for (size_t i = builder->rule_count; i--;) {
            GrammarRule *rule = builder->rules[i];
            TRY(builder_spend(builder,
                              4 + rule->part_count + (rule->kind == RULE_VALUE ? rule->word_count : 0)));
            const unsigned live = liveness(rule);
            changed |= live != rule->live;
            rule->live = live;
        }
    }
    return OK;
}

static Status finish(GrammarBuilder *builder, GrammarRule *root, const Grammar **grammar) {
    for (size_t i = 0; i < builder->rule_count; i++)
        TRY(flatten(builder, builder->rules[i], 0));
    for (size_t i = 0; i < builder->rule_count; i++)
        if (builder->rules[i]->is_exclusive)
            TRY(check_exclusive(builder, builder->rules[i]));
    TRY(find_live(builder));
    if (!root->live)
        return invalid_input("no value that can be generated meets the schema");
    GrammarRule *whole;
    TRY(builder_rule(builder, RULE_SERIES, &whole));
    TRY(ARENA_COPY(builder->arena, whole->parts, (void *)&root, 1));
    whole->part_count = 1;
    return ARENA_COPY(builder->arena, *grammar, &(Grammar){whole}, 1);
}

Status builder_finish(GrammarBuilder *builder, Status error, GrammarRule *root, const Grammar **grammar) {
    error = error ?: finish(builder, root, grammar);
    arena_free(&builder->scratch);
    return error;
}
