#include "engine/text/tokenizer/normal_forms.h"

#include "engine/text/tokenizer/unicode.h"

enum { FEW_MARKS = 16, COMBINING_CLASSES = 256 };

typedef struct {
    int32_t character;
    uint8_t combining_class;
    /* How many characters of the source it uses up. The library's offsets go by these counts, which move with
     * the marks, and not by where a mark really came from. */
    uint8_t sources;
} FormCharacter;

static bool is_inert(NormalForm form, int32_t character) {
    const CharacterRun *facts = unicode_facts(character);
    const unsigned active =
        HAS_CANONICAL | form.compatible * HAS_COMPATIBLE | form.composed * IS_SECOND_OF_PAIR;
    return !(facts->flags & active) && !facts->combining_class;
}

/* Both ways are stable. */
static void sort_marks(FormCharacter *marks, size_t count, FormCharacter *spare) {
    if (count <= FEW_MARKS) {
        for (size_t i = 1; i < count; i++)
            for (size_t at = i; at > 0 && marks[at - 1].combining_class > marks[at].combining_class; at--) {
                const FormCharacter moved = marks[at];
                marks[at] = marks[at - 1];
                marks[at - 1] = moved;
            }
        return;
    }
    uint32_t starts[COMBINING_CLASSES + 1] = {0};
    for (size_t i = 0; i < count; i++)
        starts[marks[i].combining_class + 1]++;
    for (size_t class = 1; class < COMBINING_CLASSES; class ++)
        starts[class] += starts[class - 1];
    for (size_t i = 0; i < count; i++)
        spare[starts[marks[i].combining_class]++] = marks[i];
    memcpy(marks, spare, count * sizeof *marks);
}

/* Returns how many are left. */
static size_t compose(FormCharacter *characters, size_t count) {
    FormCharacter *starter = NULL, *end = characters;
    for (size_t i = 0; i < count; i++) {
        const FormCharacter next = characters[i];
        const bool reaches =
            starter && (starter == end - 1 || end[-1].combining_class < next.combining_class);
        const int32_t composed = reaches ? unicode_compose(starter->character, next.character) : 0;
        if (composed) {
            starter->character = composed;
            starter->sources += next.sources;
        } else {
            starter = next.combining_class ? starter : end;
            *end++ = next;
        }
    }
    return end - characters;
}

static Status decompose(NormalForm form, String text, Buffer *out, Effort *effort) {
    for (size_t at = 0; at < text.size;) {
        int32_t parts[LONGEST_MAPPING];
        const size_t count = unicode_decompose(utf8_take(text, &at), form.compatible, parts);
        for (size_t i = 0; i < count; i++) {
            const FormCharacter part = {parts[i], unicode_facts(parts[i])->combining_class, i == 0};
            buffer_append(out, &part, sizeof part);
        }
        TRY(effort_spend(effort, count));
    }
    buffer_reserve(out, out->size); /* for sorting */
    return buffer_check(out);
}

/* Of a stretch that nothing outside it affects. */
static Status write_stretch(NormalForm form, Rewriter *rewriter, size_t start, size_t end, Buffer *scratch,
                            Effort *effort) {
    const String text = rewriter->source.text;
    scratch->size = 0;
    TRY(decompose(form, text_between(text, start, end), scratch, effort));
    FormCharacter *characters = (FormCharacter *)scratch->data;
    size_t count = scratch->size / sizeof *characters;
    for (size_t first = 0, stop = 0; first < count; first = ++stop) {
        while (stop < count && characters[stop].combining_class)
            stop++;
        sort_marks(characters + first, stop - first, characters + count);
    }
    count = form.composed ? compose(characters, count) : count;
    for (size_t i = 0, at = start; i < count; i++) {
        rewriter_put_character(rewriter, characters[i].character, characters[i].sources || !at ? at : at - 1);
        for (size_t used = 0; used < characters[i].sources; used++)
            at = utf8_next(text, at);
    }
    return OK;
}

static size_t skip_while(NormalForm form, bool inert, String text, size_t at) {
    for (;;) {
        size_t next = at = inert ? utf8_skip_ascii(text, at) : at;
        if (at == text.size || is_inert(form, utf8_take(text, &next)) != inert)
            return at;
        at = next;
    }
}

Status normal_form_write(NormalForm form, Rewriter *rewriter, Effort *effort) {
    const String text = rewriter->source.text;
    Buffer scratch = {effort->budget};
    Status error = OK;
    for (size_t done = 0, end; done < text.size && !error; done = end) {
        size_t start = skip_while(form, true, text, done);
        end = skip_while(form, false, text, start);
        if (form.composed && start > done && start < end)
            start = utf8_previous(text, start);
        rewriter_keep(rewriter, done, start);
        error = start < end ? write_stretch(form, rewriter, start, end, &scratch, effort) : OK;
    }
    buffer_free(&scratch);
    return error;
}
