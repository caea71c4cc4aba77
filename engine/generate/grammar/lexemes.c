/* Strings and numbers, a byte at a time. A byte is taken only if the value can still be completed. */
#include "engine/generate/grammar/reading.h"

/* 1 to 3 count the bytes that a UTF-8 character lacks. */
enum { AFTER_BACKSLASH = 4, FIRST_HEX, SURROGATE_HEX, IN_ESCAPE };
/* The rest of a \u escape, from IN_ESCAPE on: x is a hex digit and c one from c to f. */
static const char ESCAPE_TAIL[] = "xx\\udcxx";
enum { THREE_MORE_HEX = IN_ESCAPE + sizeof ESCAPE_TAIL - 1, TWO_MORE_HEX = THREE_MORE_HEX - 2 };

static const StringPattern *pattern_of(const GrammarReading *reading) {
    return reading->place == IN_STRING ? reading->rule->pattern : NULL;
}

static bool admits(const GrammarReading *reading, int symbol) {
    const StringPattern *pattern = pattern_of(reading);
    if (pattern)
        return pattern_is_viable(pattern, reading->count + 1, pattern->next[reading->first][symbol]);
    return reading->place == IN_FREE_KEY || reading->count < reading->rule->max_length;
}

static bool take_symbol(GrammarReading *reading, int symbol) {
    if (!admits(reading, symbol))
        return false;
    if (pattern_of(reading))
        reading->first = pattern_of(reading)->next[reading->first][symbol];
    reading->count++;
    return true;
}

/* No overlong forms, no surrogates, nothing past U+10FFFF. */
static bool take_lead_byte(GrammarReading *reading, uint8_t byte) {
    reading->part = byte < 0xE0 ? 1 : byte < 0xF0 ? 2 : 3;
    reading->low = byte == 0xE0 ? 0xA0 : byte == 0xF0 ? 0x90 : 0x80;
    reading->high = byte == 0xED ? 0x9F : byte == 0xF4 ? 0x8F : 0xBF;
    return byte >= 0xC2 && byte <= 0xF4 && take_symbol(reading, BEYOND_ASCII);
}

/* Keys and strings under a pattern have one spelling, so that their bytes tell what they are. */
static bool take_escape_letter(GrammarReading *reading, uint8_t byte) {
    const bool is_free = reading->place == IN_STRING && !pattern_of(reading);
    reading->part = byte == 'u' ? FIRST_HEX : 0;
    if (byte == 'u' || byte == '/')
        return is_free && take_symbol(reading, '/');
    for (size_t i = 0; SHORT_ESCAPES[i]; i++)
        if (byte == SHORT_ESCAPES[i])
            return take_symbol(reading, SHORT_ESCAPED[i]);
    return false;
}

/* A surrogate comes only in a pair. */
static bool take_hex(GrammarReading *reading, uint8_t byte) {
    const uint8_t lower = byte >= 'A' && byte <= 'F' ? byte | 32 : byte;
    const bool is_hex = (byte >= '0' && byte <= '9') || (lower >= 'a' && lower <= 'f');
    const int part = reading->part;
    if (part == FIRST_HEX) {
        reading->part = lower == 'd' ? SURROGATE_HEX : THREE_MORE_HEX;
        return is_hex;
    }
    if (part == SURROGATE_HEX || part == THREE_MORE_HEX) {
        reading->part = part == SURROGATE_HEX && lower >= '8' ? IN_ESCAPE : TWO_MORE_HEX;
        return is_hex && (part == THREE_MORE_HEX || lower < 'c');
    }
    const char wanted = ESCAPE_TAIL[part - IN_ESCAPE];
    reading->part = ESCAPE_TAIL[part - IN_ESCAPE + 1] ? part + 1 : 0;
    return wanted == 'x' ? is_hex : wanted == 'c' ? is_hex && lower >= 'c' : lower == wanted;
}

static bool take_string_byte(GrammarReading *reading, uint8_t byte) {
    if (reading->part > AFTER_BACKSLASH)
        return take_hex(reading, byte);
    if (reading->part == AFTER_BACKSLASH)
        return take_escape_letter(reading, byte);
    if (reading->part) {
        const bool fits = byte >= reading->low && byte <= reading->high;
        reading->low = 0x80;
        reading->high = 0xBF;
        reading->part--;
        return fits;
    }
    if (byte >= 0x80)
        return take_lead_byte(reading, byte);
    if (byte != '\\')
        return byte >= ' ' && take_symbol(reading, byte);
    reading->part = AFTER_BACKSLASH;
    for (const char *symbol = SHORT_ESCAPED; *symbol; symbol++)
        if (admits(reading, *symbol))
            return true;
    return false;
}

ByteVerdict string_take(GrammarReading *reading, uint8_t byte) {
    if (byte == '"' && !reading->part) {
        const StringPattern *pattern = pattern_of(reading);
        const bool is_complete =
            reading->place == IN_FREE_KEY ||
            (reading->count >= reading->rule->min_length && (!pattern || !pattern->distance[reading->first]));
        return is_complete ? BYTE_CLOSES : BYTE_REFUSED;
    }
    if (reading->place == IN_FREE_KEY)
        reading->hash = key_hash_add(reading->hash, byte);
    return take_string_byte(reading, byte) ? BYTE_TAKEN : BYTE_REFUSED;
}

/* `count` is the digits of the present part. */
enum { BEFORE_SIGN, IN_WHOLE, IN_FRACTION, BEFORE_EXPONENT_SIGN, IN_EXPONENT };
enum { MOST_WHOLE_DIGITS = 19, MOST_FRACTION_DIGITS = 24, MOST_EXPONENT_DIGITS = 2 };

static FixedPoint last_place(const GrammarReading *reading) {
    uint64_t unit = (uint64_t)FIXED_ONE;
    for (uint32_t i = 0; reading->part == IN_FRACTION && i < reading->count; i++)
        unit /= 10;
    return unit;
}

/* Whether a number with this sign and a size from `least` to `most` is within the bounds. */
static bool meets_bounds(const GrammarReading *reading, FixedPoint least, FixedPoint most) {
    const GrammarRule *rule = reading->rule;
    return reading->low ? -most <= rule->high && -least >= rule->low
                        : least <= rule->high && most >= rule->low;
}

static FixedPoint size_so_far(const GrammarReading *reading) {
    return reading->whole * FIXED_ONE + reading->fraction * last_place(reading);
}

static bool can_meet_bounds(const GrammarReading *reading) {
    const GrammarRule *rule = reading->rule;
    if (reading->part == IN_WHOLE && !reading->count)
        return rule->low < 0;
    const FixedPoint largest = MAX(rule->high, -rule->low),
                     step = rule->types & ALLOWS_FRACTION ? 1 : FIXED_ONE;
    for (FixedPoint least = size_so_far(reading), unit = last_place(reading); least <= largest;
         least *= 10, unit *= 10) {
        if (meets_bounds(reading, least, least + unit - step))
            return true;
        if (reading->part == IN_FRACTION || !least)
            break;
    }
    return false;
}

static bool take_digit(GrammarReading *reading, int digit) {
    const uint32_t count = reading->count++;
    if (reading->part <= IN_WHOLE) {
        const bool follows_zero = count && !reading->whole;
        reading->part = IN_WHOLE;
        reading->whole = reading->whole * 10 + digit;
        return !follows_zero && count < MOST_WHOLE_DIGITS;
    }
    if (reading->part == IN_FRACTION) {
        reading->fraction = reading->fraction * 10 + digit;
        return count < (reading->rule->is_bounded ? FIXED_PLACES : MOST_FRACTION_DIGITS);
    }
    reading->part = IN_EXPONENT;
    return count < MOST_EXPONENT_DIGITS;
}

static bool take_mark(GrammarReading *reading, uint8_t byte) {
    const int part = reading->part;
    const bool has_digits = reading->count;
    reading->count = 0;
    if (byte == '-' && part == BEFORE_SIGN) {
        reading->part = IN_WHOLE;
        reading->low = true;
        return true;
    }
    if (byte == '-' || byte == '+') {
        reading->part = IN_EXPONENT;
        return part == BEFORE_EXPONENT_SIGN;
    }
    reading->part = byte == '.' ? IN_FRACTION : BEFORE_EXPONENT_SIGN;
    if (byte == '.')
        return has_digits && part == IN_WHOLE && (reading->rule->types & ALLOWS_FRACTION);
    return (byte == 'e' || byte == 'E') && has_digits && part <= IN_FRACTION && !reading->rule->is_bounded;
}

bool number_take(GrammarReading *reading, uint8_t byte) {
    const bool fits = byte >= '0' && byte <= '9' ? take_digit(reading, byte - '0') : take_mark(reading, byte);
    return fits && (!reading->rule->is_bounded || can_meet_bounds(reading));
}

bool number_may_end(const GrammarReading *reading) {
    return reading->count &&
           (!reading->rule->is_bounded || meets_bounds(reading, size_so_far(reading), size_so_far(reading)));
}
