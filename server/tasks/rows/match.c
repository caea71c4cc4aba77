/* Matching a table's columns to features. A name that is exact wins. Otherwise case and surrounding spaces
 * are forgiven, and so is the '_' that converters put for a space or punctuation, if that leaves one meaning.
 */
#include "config/spelling.h"
#include "server/base/values.h"
#include "server/base/words.h"
#include "server/tasks/rows/features.h"

#include <ctype.h>
#include <stdio.h>
#include <utf8proc.h>

enum { LONGEST_FOLDED = 256, MOST_NAMES_LISTED = 40, MOST_COMPARISONS = 1 << 20 };

/* In by_folded_name, where two features differ only in what is forgiven. */
static const Feature contested;

typedef struct {
    utf8proc_int32_t characters[LONGEST_FOLDED];
    size_t count; /* 0 for a name that is too long, or not UTF-8 */
} FoldedName;

static void fold(String name, FoldedName *folded) {
    name = text_trim(name);
    utf8proc_ssize_t count = utf8proc_decompose(
        (const utf8proc_uint8_t *)name.data, (utf8proc_ssize_t)name.size, folded->characters, LONGEST_FOLDED,
        UTF8PROC_CASEFOLD | UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT);
    folded->count = count > 0 && count <= LONGEST_FOLDED ? count : 0;
}

static String key_of(const FoldedName *folded) {
    return (String){(const char *)folded->characters, folded->count * sizeof *folded->characters};
}

Status features_index(FeatureSet *features, Arena *arena) {
    for (const Feature *feature = features->items; feature < features->items + features->count; feature++) {
        if (!feature->name.size)
            continue;
        if (table_get(&features->by_name, feature->name))
            return invalid_input("column '%.*s' appears twice", STRING_ARGS(feature->name));
        TRY(table_put(&features->by_name, arena, feature->name, feature));
        FoldedName folded;
        fold(feature->name, &folded);
        String key = key_of(&folded);
        if (!key.size)
            continue;
        TRY(arena_text(arena, key, &key.data));
        TRY(table_put(&features->by_folded_name, arena, key,
                      table_get(&features->by_folded_name, key) ? &contested : feature));
    }
    return OK;
}

static const Feature *find_forgivingly(const FeatureSet *features, String name) {
    FoldedName folded;
    fold(name, &folded);
    const Feature *feature = table_get(&features->by_folded_name, key_of(&folded));
    for (size_t i = 0; i < folded.count; i++)
        if (folded.characters[i] < 0x80 && !isalnum(folded.characters[i]))
            folded.characters[i] = '_';
    feature = feature ?: table_get(&features->by_folded_name, key_of(&folded));
    return feature == &contested ? NULL : feature;
}

const Feature *features_find(const FeatureSet *features, String name) {
    return table_get(&features->by_name, name) ?: find_forgivingly(features, name);
}

/* Consumes the problem, and adds the columns that were received. */
static Status with_columns(Status problem, const String *names, size_t count) {
    Buffer list = {0};
    for (size_t i = 0; i < smaller(count, MOST_NAMES_LISTED); i++)
        buffer_format(&list, "%s'%.*s'", i ? ", " : "", STRING_ARGS(names[i]));
    buffer_text(&list, count > MOST_NAMES_LISTED ? ", ..." : count ? "" : "none");
    Status error =
        buffer_terminate(&list)
            ?: invalid_input("%s; the columns received are: %s", onnxd_error_message(problem), list.data);
    onnxd_error_free(problem);
    buffer_free(&list);
    return error;
}

/* A column that is no feature, and could be a slip for this one; or NULL. */
static const String *find_slip(const FeatureSet *features, const Feature *feature, const String *names,
                               size_t count) {
    char wanted[LONGEST_FOLDED];
    snprintf(wanted, sizeof wanted, "%.*s", STRING_ARGS(feature->name));
    for (size_t i = 0; i < count; i++)
        if (names[i].size && resembles(names[i].data, names[i].size, wanted) &&
            !features_find(features, names[i]))
            return &names[i];
    return NULL;
}

static Status missing_error(const FeatureSet *features, const Feature *feature, const String *names,
                            size_t count) {
    const String *slip = find_slip(features, feature, names, count);
    if (slip)
        return invalid_input("missing column '%.*s' (is '%.*s' meant to be it?)", STRING_ARGS(feature->name),
                             STRING_ARGS(*slip));
    return invalid_input("missing column '%.*s'%s", STRING_ARGS(feature->name),
                         features->required == 1 ? " (--columns, or \"columns\" in onnxd.json, names another)"
                                                 : "");
}

static Status check_features(const FeatureSet *features, const String *names, size_t count,
                             const size_t *columns) {
    size_t comparisons = 0;
    for (size_t i = 0; i < features->count; i++) {
        const Feature *feature = &features->items[i];
        if (columns[i] != NO_COLUMN && !port_has_rows(&features->ports[feature->input]))
            return invalid_input("input '%.*s' has no value for each row, so it cannot be a column",
                                 STRING_ARGS(feature->name));
        if (columns[i] != NO_COLUMN)
            continue;
        if (i < features->required)
            return missing_error(features, feature, names, count);
        if (!port_has_rows(&features->ports[feature->input]))
            continue;
        if ((comparisons += count) > MOST_COMPARISONS)
            return invalid_input("too many columns name no input");
        if (find_slip(features, feature, names, count))
            return missing_error(features, feature, names, count);
    }
    return OK;
}

Status features_match(const FeatureSet *features, const String *names, size_t count, size_t *columns) {
    for (size_t i = 0; i < features->count; i++)
        columns[i] = names || i >= features->required ? NO_COLUMN : i;
    if (!names)
        return OK;
    for (size_t i = 0; i < count; i++) {
        const Feature *feature = table_get(&features->by_name, names[i]);
        if (feature && columns[feature - features->items] != NO_COLUMN)
            return invalid_input("column '%.*s' appears twice", STRING_ARGS(names[i]));
        if (feature)
            columns[feature - features->items] = i;
    }
    for (size_t i = 0; i < count; i++) {
        const Feature *feature =
            table_get(&features->by_name, names[i]) ? NULL : find_forgivingly(features, names[i]);
        size_t *column = feature ? &columns[feature - features->items] : NULL;
        if (column && *column == NO_COLUMN)
            *column = i;
        else if (column && !string_equal(names[*column], feature->name))
            return invalid_input("both '%.*s' and '%.*s' could be column '%.*s'", STRING_ARGS(names[*column]),
                                 STRING_ARGS(names[i]), STRING_ARGS(feature->name));
    }
    Status problem = check_features(features, names, count, columns);
    return problem ? with_columns(problem, names, count) : OK;
}

/* ---- Models without names ---- */

/* What pandas calls its index, when it writes one and when it has read one back. */
static bool is_index(String name) {
    static const char unnamed[] = "Unnamed: ";
    return !text_trim(name).size || string_is(name, "index") ||
           (name.size > strlen(unnamed) && memcmp(name.data, unnamed, strlen(unnamed)) == 0);
}

/* A frame that was made of an array has the numbers of its columns for names, so its order can be checked. */
static bool sort_by_number(const String *names, size_t count, String *sorted, size_t width) {
    for (size_t i = 0; i < count; i++) {
        int64_t number = digits_read(text_trim(names[i]));
        if (is_index(names[i]))
            continue;
        if (number < 0 || (size_t)number >= width || sorted[number].size)
            return false;
        sorted[number] = names[i];
    }
    return true;
}

static Status name_after_header(FeatureSet *features, const String *names, size_t count, Arena *arena) {
    String *own;
    size_t width = 0;
    for (size_t i = 0; i < count; i++)
        width += !is_index(names[i]);
    TRY(ARENA_NEW(arena, own, width + 1));
    bool fits = width && width == (features->required ?: width);
    if (fits && sort_by_number(names, count, own, width))
        return features_make(features, own, width, arena);
    if (!features->in_order)
        return with_columns(
            invalid_input("the model has no names for its columns, so their order cannot be checked: "
                          "list them as \"columns\" in onnxd.json or with --columns A,B,..., or take "
                          "them as they come with --columns in-order"),
            names, count);
    if (!fits)
        return with_columns(
            invalid_input("the table has %zu columns, but the model takes %zu; to pass over some, "
                          "name the model's in \"columns\" or --columns",
                          width, features->required),
            names, count);
    for (size_t i = 0, next = 0; i < count; i++)
        if (!is_index(names[i]))
            own[next++] = names[i];
    return features_make(features, own, width, arena);
}

static bool knows_any(const FeatureSet *features, const String *names, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (features_find(features, names[i]))
            return true;
    return false;
}

Status features_for_table(const FeatureSet *model, const String *names, size_t count, Arena *arena,
                          const FeatureSet **features) {
    if (!names && (!count || count != (model->required ?: count)))
        return invalid_input("the rows have %zu values and no header, but the model takes %zu", count,
                             model->required);
    *features = model;
    if (model->items && (!names || !model->in_order || knows_any(model, names, count)))
        return OK;
    FeatureSet *own;
    String *blanks;
    TRY(ARENA_COPY(arena, own, model, 1));
    *features = own;
    if (names)
        return name_after_header(own, names, count, arena);
    TRY(ARENA_NEW(arena, blanks, count));
    return features_make(own, blanks, count, arena);
}
