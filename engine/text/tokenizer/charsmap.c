#include "engine/text/tokenizer/charsmap.h"

#include "engine/json/text.h"
#include "engine/text/tokenizer/unicode.h"

#include <endian.h>

#define UNIT_LABEL 0x800000ffU
#define UNIT_VALUE 0x7fffffffU
enum { UNIT_HAS_LEAF = 1 << 8, UNIT_IS_FAR = 1 << 9, LONGEST_WHOLE_CLUSTER = 5, COMBINING_ACUTE = 0x301 };

/* Outside the array is a unit that no byte leads to. */
static uint32_t unit_at(const Charsmap *map, size_t place) {
    return place < map->unit_count ? le32toh(map->units[place]) : UINT32_MAX;
}

static uint32_t unit_offset(uint32_t unit) {
    return unit >> 10 << (unit & UNIT_IS_FAR ? 8 : 0);
}

/* The replacement for the shortest start of `key` that has one, or NULL. */
static const char *find_rule(const Charsmap *map, String key) {
    size_t place = unit_offset(unit_at(map, 0));
    for (size_t i = 0; i < key.size && key.data[i]; i++) {
        place ^= (uint8_t)key.data[i];
        const uint32_t unit = unit_at(map, place);
        if ((unit & UNIT_LABEL) != (uint8_t)key.data[i])
            break;
        place ^= unit_offset(unit);
        if (unit & UNIT_HAS_LEAF) {
            const size_t start = unit_at(map, place) & UNIT_VALUE;
            const bool is_valid =
                start < map->replacements.size && !utf8_is_continuation(map->replacements.data[start]);
            return is_valid ? map->replacements.data + start : NULL;
        }
    }
    return NULL;
}

Status charsmap_read(const Json *stage, Arena *arena, Charsmap *map) {
    const Json *field = json_get(stage, "precompiled_charsmap");
    if (!json_is(field, JSON_STRING))
        return invalid_model("\"precompiled_charsmap\" must be a string");
    char *bytes;
    size_t size = field->string.size;
    uint32_t array_size;
    TRY(ARENA_COPY(arena, bytes, field->string.data, size + 1));
    if (!base64_decode(bytes, &size) || size < sizeof array_size)
        return invalid_model("\"precompiled_charsmap\" is not the base64 of a map");
    bytes[size] = '\0';
    memcpy(&array_size, bytes, sizeof array_size);
    map->units = (const uint32_t *)bytes + 1;
    map->unit_count = le32toh(array_size) / sizeof *map->units;
    const size_t array_end = (map->unit_count + 1) * sizeof *map->units;
    if (array_end > size || !is_utf8(map->replacements = (String){bytes + array_end, size - array_end}))
        return invalid_model("\"precompiled_charsmap\" is damaged");
    for (size_t c = 0; c < COUNT_OF(map->keeps_ascii); c++)
        map->keeps_ascii[c] =
            c != '\r' && !find_rule(map, (String){&(char){(char)c}, 1}); /* CR LF is a cluster */
    map->keeps_space = (unit_at(map, unit_offset(unit_at(map, 0)) ^ ' ') & UNIT_LABEL) != ' ';
    return OK;
}

/* A mark that is newer than utf8proc still extends a cluster. */
static int32_t take_for_cluster(String text, size_t *at) {
    const int32_t c = utf8_take(text, at);
    return *unicode_category(c) == 'M' && utf8proc_category(c) == UTF8PROC_CATEGORY_CN ? COMBINING_ACUTE : c;
}

static size_t cluster_end(String text, size_t at) {
    int32_t state = 0, last = take_for_cluster(text, &at);
    for (size_t next = at; at < text.size; at = next) {
        const int32_t character = take_for_cluster(text, &next);
        if (utf8proc_grapheme_break_stateful(last, character, &state))
            break;
        last = character;
    }
    return at;
}

/* Each new character stands for the old one in its place, or for the last. *kept is what has been written. */
static Status put_rule(Rewriter *rewriter, const char *rule, size_t start, size_t end, size_t *kept,
                       Effort *effort) {
    const String replacement = string_of(rule);
    TRY(effort_spend(effort, replacement.size));
    rewriter_keep(rewriter, *kept, start);
    for (size_t at = 0; at < replacement.size; start = utf8_next(rewriter->source.text, start))
        rewriter_put_character(rewriter, utf8_take(replacement, &at), start = MIN(start, end - 1));
    *kept = end;
    return OK;
}

static size_t skip_plain_ascii(const Charsmap *map, String text, size_t at) {
    const uint8_t *bytes = (const uint8_t *)text.data;
    while (at + 1 < text.size && (bytes[at] | bytes[at + 1]) < 0x80 && map->keeps_ascii[bytes[at]])
        at++;
    return at;
}

Status charsmap_write(const Charsmap *map, Rewriter *rewriter, Effort *effort) {
    const String text = rewriter->source.text;
    size_t kept = 0;
    for (size_t at = 0, end; at < text.size; at = end) {
        at = skip_plain_ascii(map, text, at);
        end = cluster_end(text, at);
        TRY(effort_spend(effort, end - at));
        const bool is_short = end - at <= LONGEST_WHOLE_CLUSTER;
        const char *rule = is_short ? find_rule(map, text_between(text, at, end)) : NULL;
        if (rule)
            TRY(put_rule(rewriter, rule, at, end, &kept, effort));
        if (rule || (is_short && utf8_next(text, at) == end))
            continue;
        for (size_t next; at < end; at = next) {
            next = utf8_next(text, at);
            rule = find_rule(map, text_between(text, at, next));
            if (rule)
                TRY(put_rule(rewriter, rule, at, next, &kept, effort));
        }
    }
    rewriter_keep(rewriter, kept, text.size);
    return OK;
}
