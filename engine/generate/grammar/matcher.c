/* Steps every reading of the text by one byte. A reading is kept only if it can be completed, so dropping
 * those past MOST_READINGS narrows what is accepted and does no other harm. */
#include "engine/generate/grammar/reading.h"

enum { LONGEST_GAP = 65 }; /* a line feed and its indentation */
#define LONGEST_PAST ((size_t)1 << 30)

typedef struct {
    uint64_t hash, earlier;
} SeenKey;

typedef struct {
    GrammarMatcher *matcher;
    size_t first; /* the first reading that this step made */
    uint8_t byte;
    bool has_ended_value;
} MatcherStep;

static void take_byte(MatcherStep *step, GrammarReading reading);

static bool is_full(MatcherStep *step) {
    return reading_count(step->matcher) - step->first == MOST_READINGS || step->matcher->past.error;
}

static void keep(MatcherStep *step, const GrammarReading *reading) {
    if (!is_full(step))
        buffer_append(&step->matcher->readings, reading, sizeof *reading);
}

/* Every size is a multiple of 8. */
static uint32_t remember(GrammarMatcher *matcher, const void *data, size_t size) {
    const size_t link = matcher->past.size;
    if (link > LONGEST_PAST && !matcher->past.error)
        matcher->past.error = too_large("matching the schema needs more than %zu bytes", LONGEST_PAST);
    buffer_append(&matcher->past, data, size);
    return matcher->past.error ? 0 : (uint32_t)link;
}

static GrammarReading outer_of(const GrammarMatcher *matcher, const GrammarReading *reading) {
    return *(const GrammarReading *)(matcher->past.data + reading->outer);
}

static void finish_value(MatcherStep *step, const GrammarReading *reading) {
    const GrammarReading outer = outer_of(step->matcher, reading);
    step->has_ended_value = true;
    keep(step, &outer);
}

/* The first of the reading's words whose next byte is at least `byte`. */
static uint32_t first_word_from(const GrammarReading *reading, int byte) {
    uint32_t low = reading->first, high = reading->last;
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        const String text = reading->rule->words[middle].text;
        if (text.size > reading->count && (uint8_t)text.data[reading->count] >= byte)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool narrow_words(GrammarReading *reading, uint8_t byte) {
    reading->first = first_word_from(reading, byte);
    reading->last = first_word_from(reading, byte + 1);
    reading->count++;
    return reading->first < reading->last;
}

static bool has_whole_word(const GrammarReading *reading) {
    return reading->rule->words[reading->first].text.size == reading->count;
}

static void begin_word(MatcherStep *step, const GrammarRule *rule, uint32_t first, uint32_t last,
                       uint32_t outer) {
    GrammarReading reading = {rule, outer, IN_WORD, .first = first, .last = last};
    if (narrow_words(&reading, step->byte))
        keep(step, &reading);
}

static void begin_value(MatcherStep *step, const GrammarRule *rule, uint32_t outer) {
    static GrammarWord words[] = {{{"false", 5}}, {{"true", 4}}, {{"null", 4}}};
    static const GrammarRule keywords = {RULE_WORDS, .words = words};
    GrammarReading reading = {rule, outer, IN_NUMBER};
    unsigned type = 0;
    switch (step->byte) {
    case '"': type = ALLOWS_STRING, reading.place = IN_STRING, reading.first = 1; break;
    case '[': type = ALLOWS_ARRAY, reading.place = BEFORE_FIRST_ITEM; break;
    case '{': type = ALLOWS_OBJECT, reading.place = BEFORE_FIRST_KEY; break;
    case 'f':
    case 't': begin_word(step, &keywords, 0, rule->live & ALLOWS_BOOLEAN ? 2 : 0, outer); break;
    case 'n': begin_word(step, &keywords, 2, rule->live & ALLOWS_NULL ? 3 : 2, outer); break;
    default: type = (rule->live & ALLOWS_NUMBER) && number_take(&reading, step->byte) ? ALLOWS_NUMBER : 0;
    }
    if (rule->live & type)
        keep(step, &reading);
}

/* Takes the byte as the first of `rule`, after which the text goes on as `after`. */
static void begin(MatcherStep *step, const GrammarRule *rule, GrammarReading after) {
    after.part = 0;
    const uint32_t outer = remember(step->matcher, &after, sizeof after);
    for (uint32_t i = 0; i < rule->leaf_count && !is_full(step); i++) {
        const GrammarRule *leaf = rule->leaves[i];
        if (leaf->kind == RULE_WORDS)
            begin_word(step, leaf, 0, leaf->word_count, outer);
        else if (leaf->kind == RULE_VALUE)
            begin_value(step, leaf, outer);
        else if (leaf->live)
            take_byte(step, (GrammarReading){leaf, outer, IN_SERIES});
    }
}

/* NULL if the array can have no more. */
static const GrammarRule *next_item(const GrammarReading *array) {
    const GrammarRule *rule = array->rule;
    const GrammarRule *item = array->count < rule->part_count ? rule->parts[array->count] : rule->other_items;
    return array->count < rule->max_items && item->live ? item : NULL;
}

static void move_to(MatcherStep *step, GrammarReading *reading, ReadingPlace place) {
    reading->place = place;
    reading->part = 0;
    keep(step, reading);
}

static void take_in_array(MatcherStep *step, GrammarReading reading) {
    const GrammarRule *item = next_item(&reading);
    if (step->byte == ']') {
        if (reading.place != BEFORE_ITEM && reading.count >= reading.rule->min_items)
            finish_value(step, &reading);
    } else if (item && reading.place != AFTER_ITEM) {
        reading.place = AFTER_ITEM;
        reading.count++;
        begin(step, item, reading);
    } else if (item && step->byte == ',') {
        move_to(step, &reading, BEFORE_ITEM);
    }
}

static bool allows_listed_key(const GrammarMatcher *matcher, const GrammarReading *object, uint32_t first,
                              uint32_t last) {
    const char *seen = object->listed_seen ? matcher->past.data + object->listed_seen : NULL;
    for (uint32_t i = first; i < last; i++) {
        const GrammarWord *word = &object->rule->words[i];
        const bool waits = word->is_required && word->turn != object->required_seen;
        if (word->value->live && !waits && !(seen && (seen[i / 8] >> i % 8 & 1)))
            return true;
    }
    return false;
}

static bool allows_free_key(const GrammarReading *object) {
    const GrammarRule *rule = object->rule;
    const bool waits = object->required_seen < rule->required_count;
    return rule->other_properties && rule->other_properties->live && !waits;
}

static void take_in_listed_key(MatcherStep *step, GrammarReading reading) {
    if (!narrow_words(&reading, step->byte) ||
        !allows_listed_key(step->matcher, &reading, reading.first, reading.last))
        return;
    if (!has_whole_word(&reading)) {
        move_to(step, &reading, IN_LISTED_KEY);
        return;
    }
    uint8_t seen[MOST_PROPERTIES / 8] = {0};
    const size_t size = ROUND_UP(reading.rule->word_count, 64) / 8;
    if (reading.listed_seen)
        memcpy(seen, step->matcher->past.data + reading.listed_seen, size);
    seen[reading.first / 8] |= 1 << reading.first % 8;
    reading.listed_seen = remember(step->matcher, seen, size);
    reading.required_seen += reading.rule->words[reading.first].is_required;
    move_to(step, &reading, BEFORE_COLON);
}

static void close_free_key(MatcherStep *step, GrammarReading reading) {
    for (uint32_t i = 0; i < reading.rule->word_count; i++)
        if (reading.rule->words[i].hash == reading.hash)
            return;
    for (uint64_t link = reading.free_seen; link;) {
        const SeenKey *key = (const SeenKey *)(step->matcher->past.data + link);
        if (key->hash == reading.hash)
            return;
        link = key->earlier;
    }
    reading.free_seen = remember(step->matcher, &(SeenKey){reading.hash, reading.free_seen}, sizeof(SeenKey));
    reading.first = NO_LIMIT;
    move_to(step, &reading, BEFORE_COLON);
}

static void begin_key(MatcherStep *step, GrammarReading reading) {
    reading.count = reading.first = 0;
    reading.last = reading.rule->word_count;
    take_in_listed_key(step, reading);
    reading.hash = EMPTY_KEY_HASH;
    if (allows_free_key(&reading))
        move_to(step, &reading, IN_FREE_KEY);
}

static void take_in_object(MatcherStep *step, GrammarReading reading) {
    const GrammarRule *rule = reading.rule;
    const ReadingPlace place = reading.place;
    if (place == BEFORE_VALUE) {
        reading.place = AFTER_VALUE;
        begin(step, reading.first == NO_LIMIT ? rule->other_properties : rule->words[reading.first].value,
              reading);
    } else if (step->byte == ':' && place == BEFORE_COLON) {
        move_to(step, &reading, BEFORE_VALUE);
    } else if (step->byte == '"' && (place == BEFORE_FIRST_KEY || place == BEFORE_KEY)) {
        begin_key(step, reading);
    } else if (step->byte == ',' && place == AFTER_VALUE) {
        if (allows_free_key(&reading) || allows_listed_key(step->matcher, &reading, 0, rule->word_count))
            move_to(step, &reading, BEFORE_KEY);
    } else if (step->byte == '}' && (place == BEFORE_FIRST_KEY || place == AFTER_VALUE)) {
        if (reading.required_seen == rule->required_count)
            finish_value(step, &reading);
    }
}

/* A gap is one space, or one line feed and its indentation. */
static void take_space(MatcherStep *step, GrammarReading reading) {
    if (reading.part == LONGEST_GAP || step->byte == (reading.part ? '\n' : '\t'))
        return;
    reading.part = !reading.part && step->byte == ' ' ? LONGEST_GAP : reading.part + 1;
    keep(step, &reading);
}

static void take_in_string(MatcherStep *step, GrammarReading reading) {
    const ByteVerdict verdict = string_take(&reading, step->byte);
    if (verdict == BYTE_TAKEN)
        keep(step, &reading);
    else if (verdict == BYTE_CLOSES && reading.place == IN_STRING)
        finish_value(step, &reading);
    else if (verdict == BYTE_CLOSES)
        close_free_key(step, reading);
}

/* Whether the value could be over, though no byte has closed it. */
static bool may_be_over(const GrammarReading *reading) {
    return (reading->place == IN_NUMBER && number_may_end(reading)) ||
           (reading->place == IN_WORD && has_whole_word(reading)) ||
           (reading->place == IN_SERIES && reading->count == reading->rule->part_count);
}

static void take_byte(MatcherStep *step, GrammarReading reading) {
    const uint8_t byte = step->byte;
    if (may_be_over(&reading)) {
        step->has_ended_value = true;
        take_byte(step, outer_of(step->matcher, &reading));
    }
    switch (reading.place) {
    case AT_TEXT_END: break;
    case IN_SERIES:
        if (reading.count++ < reading.rule->part_count)
            begin(step, reading.rule->parts[reading.count - 1], reading);
        break;
    case IN_WORD:
    case IN_NUMBER:
        if (reading.place == IN_WORD ? narrow_words(&reading, byte) : number_take(&reading, byte))
            keep(step, &reading);
        break;
    case IN_LISTED_KEY: take_in_listed_key(step, reading); break;
    case IN_STRING:
    case IN_FREE_KEY: take_in_string(step, reading); break;
    default:
        if (byte == ' ' || byte == '\n' || byte == '\t')
            take_space(step, reading);
        else
            (reading.place <= AFTER_ITEM ? take_in_array : take_in_object)(step, reading);
    }
}

/* Readings of one value that end together become one again. */
static void drop_repeats(GrammarMatcher *matcher, size_t first) {
    char *readings = matcher->readings.data;
    const size_t size = sizeof(GrammarReading), count = reading_count(matcher);
    size_t kept = first;
    for (size_t i = first; i < count; i++) {
        size_t same = first;
        while (same < kept && memcmp(readings + same * size, readings + i * size, size) != 0)
            same++;
        if (same == kept)
            memmove(readings + kept++ * size, readings + i * size, size);
    }
    matcher->readings.size = kept * size;
}

size_t matcher_step(GrammarMatcher *matcher, size_t first, uint8_t byte) {
    MatcherStep step = {matcher, reading_count(matcher), byte};
    for (size_t i = first; i < step.first && !is_full(&step); i++)
        take_byte(&step, reading_at(matcher, i));
    if (step.has_ended_value)
        drop_repeats(matcher, step.first);
    return reading_count(matcher) - step.first;
}

Status matcher_check(GrammarMatcher *matcher) {
    return error_join(buffer_check(&matcher->readings), buffer_check(&matcher->past));
}

Status grammar_start(const Grammar *grammar, onnxd_budget *budget, GrammarMatcher *matcher) {
    *matcher = (GrammarMatcher){{budget}, {budget}};
    const GrammarReading end = {.place = AT_TEXT_END}, start = {grammar->whole, .place = IN_SERIES};
    buffer_append(&matcher->past, &end, sizeof end);
    buffer_append(&matcher->readings, &start, sizeof start);
    return matcher_check(matcher);
}

void grammar_matcher_free(GrammarMatcher *matcher) {
    buffer_free(&matcher->readings);
    buffer_free(&matcher->past);
}

Status grammar_advance(GrammarMatcher *matcher, String bytes, bool *accepted) {
    const size_t size = sizeof(GrammarReading), own = reading_count(matcher), past = matcher->past.size;
    size_t count = own;
    for (size_t i = 0; i < bytes.size && count; i++) {
        const size_t made = reading_count(matcher);
        count = matcher_step(matcher, made - count, bytes.data[i]);
        memmove(matcher->readings.data + own * size, matcher->readings.data + made * size, count * size);
        matcher->readings.size = (own + count) * size;
    }
    *accepted = count;
    if (count) {
        memmove(matcher->readings.data, matcher->readings.data + matcher->readings.size - count * size,
                count * size);
        matcher->readings.size = count * size;
    } else {
        matcher->readings.size = own * size;
        matcher->past.size = past;
    }
    return matcher_check(matcher);
}

bool grammar_may_end(const GrammarMatcher *matcher) {
    for (size_t i = 0; i < reading_count(matcher); i++) {
        GrammarReading reading = reading_at(matcher, i);
        while (may_be_over(&reading))
            reading = outer_of(matcher, &reading);
        if (reading.place == AT_TEXT_END)
            return true;
    }
    return false;
}
