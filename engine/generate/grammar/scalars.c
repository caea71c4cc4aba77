/* The keywords that bound numbers and strings. */
#include "engine/generate/grammar/rules.h"
#include "engine/json/number.h"

#include <math.h>
#include <stdio.h>

/* Up to here every integer is a double, so it does not matter as which a number is read. */
#define LARGEST_BOUNDED ((FixedPoint)(1LL << 53) * FIXED_ONE)

#define YEAR "([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
#define FOURTH "(0[48]|[2468][048]|[13579][26])"
#define DATE                                                                                                 \
    "(" YEAR "-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([0-9]" \
    "{2}" FOURTH "|" FOURTH "00)-02-29)"
#define HOUR "([01][0-9]|2[0-3]):[0-5][0-9]"
#define TIME HOUR ":[0-5][0-9](\\.[0-9]{1,6})?(Z|[+-]" HOUR ")"
#define OCTET "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
#define HOST "([a-z0-9]+(-[a-z0-9]+)*\\.)+[a-z]{2,12}"
#define UNIT(letter) "[0-9]{1,4}" letter
#define SPAN "T(" UNIT("H") "(" UNIT("M") "(" UNIT("S") ")?)?|" UNIT("M") "(" UNIT("S") ")?|" UNIT("S") ")"

/* Each pattern admits only valid strings, though not all of them. */
static const struct {
    const char *name, *pattern;
} FORMATS[] = {
    {"date", "^" DATE "$"},
    {"time", "^" TIME "$"},
    {"date-time", "^" DATE "T" TIME "$"},
    {"duration", "^P(" UNIT("D") "(" SPAN ")?|" SPAN "|" UNIT("W") ")$"},
    {"uuid", "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"},
    {"ipv4", "^" OCTET "(\\." OCTET "){3}$"},
    {"email", "^[\\w+-]+(\\.[\\w+-]+)*@" HOST "$"},
    {"uri", "^https?://" HOST "(:[1-9][0-9]{0,3})?(/([\\w.~/?=&+,:@-]|%[0-9A-F]{2})*)?$"},
};

Status read_count(const Json *schema, const char *keyword, uint32_t *count) {
    const Json *value = json_get(schema, keyword);
    if (!value)
        return OK;
    const double number = json_number_or(value, -1);
    if (!(number >= 0) || number != floor(number))
        return invalid_input("'%s' must be a whole number that is not negative", keyword);
    *count = number < NO_LIMIT ? (uint32_t)number : NO_LIMIT;
    return OK;
}

/* What a client makes of the number's text. */
static long double as_read(FixedPoint number, bool is_whole) {
    const FixedPoint size = number < 0 ? -number : number;
    const long long whole = (long long)(size / FIXED_ONE);
    if (is_whole)
        return number < 0 ? -whole : whole;
    char text[2 * NUMBER_ROOM] = {0};
    snprintf(text, sizeof text, "%s%lld.%018lld", number < 0 ? "-" : "", whole,
             (long long)(size % FIXED_ONE));
    double value = 0;
    double_read(text, &value);
    return value;
}

/* The least number from -limit on that reads as at least `bound`, or as more; past `limit` if there is none.
 */
static FixedPoint least_above(long double bound, bool is_exclusive, bool is_whole, FixedPoint limit) {
    const FixedPoint unit = is_whole ? FIXED_ONE : 1;
    FixedPoint low = -limit / unit, high = limit / unit + 1;
    while (low < high) {
        const FixedPoint middle = low + (high - low) / 2;
        const long double value = as_read(middle * unit, is_whole);
        if (is_exclusive ? value > bound : value >= bound)
            high = middle;
        else
            low = middle + 1;
    }
    return low * unit;
}

Status read_number_keywords(GrammarBuilder *builder, const Json *schema, GrammarRule *rule) {
    static const struct {
        const char *name;
        int sign;
        bool is_exclusive;
    } keywords[] = {
        {"minimum", 1}, {"exclusiveMinimum", 1, true}, {"maximum", -1}, {"exclusiveMaximum", -1, true}};
    const bool is_whole = !(rule->types & ALLOWS_FRACTION);
    const FixedPoint limit = is_whole ? INT64_MAX * FIXED_ONE : LARGEST_BOUNDED - FIXED_ONE;
    rule->is_bounded = is_whole;
    rule->low = -limit;
    rule->high = limit;
    for (size_t i = 0; i < COUNT_OF(keywords); i++) {
        const Json *value = json_get(schema, keywords[i].name);
        if (!value)
            continue;
        if (isnan(json_number_or(value, NAN)))
            return invalid_input("'%s' must be a number", keywords[i].name);
        TRY(builder_spend(builder, is_whole ? 500 : 5000));
        const long double bound = value->kind == JSON_INTEGER ? (long double)value->integer : value->real;
        const FixedPoint least =
            least_above(keywords[i].sign * bound, keywords[i].is_exclusive, is_whole, limit);
        rule->is_bounded = true;
        if (keywords[i].sign > 0)
            rule->low = MAX(rule->low, least);
        else
            rule->high = MIN(rule->high, -least);
    }
    return OK;
}

Status read_string_keywords(GrammarBuilder *builder, const Json *schema, GrammarRule *rule) {
    const Json *pattern = json_get(schema, "pattern");
    const char *format = json_text_or(json_get(schema, "format"), NULL);
    TRY(read_count(schema, "minLength", &rule->min_length));
    TRY(read_count(schema, "maxLength", &rule->max_length));
    if (!(rule->types & ALLOWS_STRING) || (!pattern && !format))
        return OK;
    if (pattern && format)
        return invalid_input("'pattern' is not supported beside 'format'");
    if (pattern && pattern->kind != JSON_STRING)
        return invalid_input("'pattern' must be a string");
    if (pattern)
        return pattern_compile(builder, pattern->string, rule->min_length, rule->max_length, &rule->pattern);
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++)
        if (strcmp(format, FORMATS[i].name) == 0)
            return pattern_compile(builder, string_of(FORMATS[i].pattern), rule->min_length, rule->max_length,
                                   &rule->pattern);
    return invalid_input("the 'format' '%.*s' is not supported", STRING_ARGS(string_of(format)));
}
