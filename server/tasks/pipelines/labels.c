#include "server/tasks/pipelines/labels.h"
#include "engine/json/text.h"
#include "server/base/words.h"
#include "server/tasks/pipelines/ultralytics.h"

#include <math.h>

enum { MOST_LABELS = 1 << 20 };

typedef struct {
    Arena *arena;
    String *names;
    size_t count;
} LabelList;

static Status too_many(void) {
    return invalid_model("a model may have %d labels", MOST_LABELS);
}

static Status add_label(void *user, String name) {
    LabelList *list = user;
    if (list->count == MOST_LABELS)
        return too_many();
    TRY(ARENA_GROW(list->arena, list->names, list->count));
    list->names[list->count].size = name.size;
    return arena_text(list->arena, name, &list->names[list->count++].data);
}

/* An empty line is a class too, unless only such follow it. */
static Status read_lines(LabelList *list, String file) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    if (!is_utf8(file) || memchr(file.data, 0, file.size))
        return invalid_model("labels.txt is not UTF-8: save it so");
    const char *at = file.data + (strncmp(file.data, byte_order_mark, 3) == 0 ? 3 : 0);
    String all = string_trim((String){at, file.data + file.size - at});
    if (!all.size)
        return invalid_model("labels.txt is empty");
    for (const char *end; at < all.data + all.size; at = end + 1 + (end[0] == '\r' && end[1] == '\n')) {
        end = at + strcspn(at, "\r\n");
        TRY(add_label(list, string_trim((String){at, end - at})));
    }
    return OK;
}

static Status read_numbered(LabelList *list, const Json *names) {
    for (const Json *name = names->items; name < names->items + names->count; name++) {
        int64_t number = digits_read(name->key);
        if (number >= MOST_LABELS)
            return too_many();
        if (number < 0)
            return invalid_model("config.json: \"id2label\" has the key '%.*s'", STRING_ARGS(name->key));
        list->count = larger(list->count, number + 1);
    }
    TRY(ARENA_NEW(list->arena, list->names, list->count));
    for (const Json *name = names->items; name < names->items + names->count; name++) {
        String *label = &list->names[digits_read(name->key)];
        if (name->kind == JSON_INTEGER)
            TRY(arena_format(list->arena, &label->data, "%" PRId64, name->integer));
        else if (name->kind == JSON_STRING)
            TRY(arena_text(list->arena, name->string, &label->data));
        label->size = label->data ? strlen(label->data) : 0;
    }
    return OK;
}

static Status read_any(LabelList *list, ModelFolder *folder) {
    String lines;
    const Json *config;
    TRY(folder_bytes(folder, "labels.txt", &lines));
    if (lines.data)
        return read_lines(list, lines);
    TRY(folder_json(folder, "config.json", &config));
    const Json *numbered = json_get(config, "id2label"), *listed = json_get(config, "label_names");
    if (json_is(numbered, JSON_OBJECT) && numbered->count)
        return read_numbered(list, numbered);
    for (size_t i = 0; i < json_count(listed); i++)
        TRY(add_label(list, string_of(json_text_or(&listed->items[i], ""))));
    return list->count ? OK : ultralytics_each_name(folder->opening->model, add_label, list);
}

Status labels_read(Pipeline *pipeline, ModelFolder *folder) {
    LabelList list = {&pipeline->arena};
    TRY(read_any(&list, folder));
    pipeline->facts.labels = list.names;
    pipeline->facts.label_count = list.count;
    return OK;
}

Status labels_check(const Pipeline *pipeline, size_t classes) {
    size_t count = pipeline->facts.label_count;
    return count && classes && count != classes
               ? invalid_model("the model has %zu classes, but there are %zu labels", classes, count)
               : OK;
}

Status label_of(Job *job, size_t number, String *label) {
    const PipelineFacts *facts = &pipeline_of(job)->facts;
    *label = number < facts->label_count ? facts->labels[number] : (String){0};
    if (label->size)
        return OK;
    TRY(arena_format(&job->arena, &label->data, "LABEL_%zu", number));
    label->size = strlen(label->data);
    return OK;
}

size_t best_of(const float *scores, size_t count) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        best = scores[i] > scores[best] ? i : best;
    return best;
}

static void softmax_of(const float *logits, size_t count, float *scores) {
    float peak = logits[best_of(logits, count)];
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += scores[i] =
            logits[i] == peak ? 1 : expf(logits[i] - peak); /* also where the peak is infinite */
    for (size_t i = 0; i < count; i++)
        scores[i] = (float)(scores[i] / sum);
}

void scores_of(ScoreFunction function, const float *logits, size_t count, float *scores) {
    if (function == SCORES_SOFTMAX)
        softmax_of(logits, count, scores);
    else
        for (size_t i = 0; i < count; i++)
            scores[i] = function == SCORES_SIGMOID ? 1 / (1 + expf(-logits[i])) : logits[i];
}
