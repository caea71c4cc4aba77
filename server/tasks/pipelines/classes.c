/* The heads that score a whole text, pair or photo. A reranker is a classifier whose last class means
 * "relevant". */
#include "engine/runtime/memory.h"
#include "server/tasks/pipelines/labels.h"
#include "server/tasks/pipelines/texts.h"
#include "server/tasks/pipelines/ultralytics.h"

#include <float.h>
#include <math.h>

enum { USUAL_PHOTO_LABELS = 5 };

static Status recognize_text(ModelFolder *folder, bool *is_mine) {
    return folder_class_ends_with(folder, "ForSequenceClassification", is_mine);
}

static Status recognize_reranker(ModelFolder *folder, bool *is_mine) {
    const Json *config;
    TRY(recognize_text(folder, is_mine));
    TRY(folder_json(folder, "config.json", &config));
    const onnxd_signature *signature = onnxd_model_signature(folder->opening->model);
    const onnxd_port *output = signature->output_count ? signature->outputs : NULL;
    int64_t classes = output && output->rank == 2 && output->dims[1] > 0
                          ? output->dims[1]
                          : (int64_t)json_count(json_get(config, "id2label"));
    *is_mine &= classes == 1;
    return OK;
}

static Status recognize_photo(ModelFolder *folder, bool *is_mine) {
    const Json *config;
    bool has_teacher;
    if ((*is_mine = strcmp(ultralytics_task(folder->opening->model), "classify") == 0))
        return OK;
    TRY(folder_class_ends_with(folder, "ForImageClassification", is_mine));
    TRY(folder_class_ends_with(folder, "ForImageClassificationWithTeacher", &has_teacher));
    TRY(folder_json(folder, "config.json", &config));
    bool is_timm =
        json_get(config, "pretrained_cfg") && json_integer_or(json_get(config, "num_classes"), 0) > 0;
    *is_mine |= has_teacher || is_timm;
    return OK;
}

/* SCORES_AS_MODEL stays where it depends on the number of classes. */
static ScoreFunction stated_function(const onnxd_model *model, const Json *config) {
    const char *problem = json_text_or(json_get(config, "problem_type"), "");
    if (strcmp(problem, "regression") == 0 || *ultralytics_task(model))
        return SCORES_RAW;
    return strcmp(problem, "multi_label_classification") == 0 ? SCORES_SIGMOID : SCORES_AS_MODEL;
}

static Status open_classes(Pipeline *pipeline, ModelFolder *folder) {
    const Json *config;
    if (!pipeline_take_output(pipeline, (const char *[]){"logits", NULL}, 2, false))
        return invalid_model("the model has no output of [batch, classes]");
    TRY(folder_json(folder, "config.json", &config));
    pipeline->defaults.function = stated_function(pipeline->model, config);
    pipeline->defaults.top_k = pipeline->medium == &photo_medium ? USUAL_PHOTO_LABELS : 0;
    return labels_read(pipeline, folder) ?: labels_check(pipeline, pipeline_output_width(pipeline, 0));
}

typedef struct {
    float score;
    uint32_t number;
} ScoredClass;

static int better_first(const void *left, const void *right) {
    const ScoredClass *a = left, *b = right;
    return a->score != b->score ? (a->score < b->score) - (a->score > b->score)
                                : (a->number > b->number) - (a->number < b->number);
}

static Status keep_classes(Job *job, const ScoredClass *classes, size_t count, PipelineAnswer *answer) {
    Finding *findings;
    TRY(ARENA_NEW(&job->arena, findings, count));
    for (size_t i = 0; i < count; i++) {
        findings[i].score = fminf(fmaxf(classes[i].score, -FLT_MAX), FLT_MAX);
        TRY(label_of(job, classes[i].number, &findings[i].label));
    }
    answer->findings = findings;
    answer->count = count;
    return OK;
}

static Status rank_classes(Job *job, const float *scores, size_t count, PipelineAnswer *answer) {
    ScoredClass *classes;
    TRY(MEMORY_NEW(job->budget, classes, count));
    for (size_t i = 0; i < count; i++)
        classes[i] = (ScoredClass){scores[i], i};
    qsort(classes, count, sizeof *classes, better_first);
    Status error = keep_classes(job, classes,
                                smaller(count, (size_t)pipeline_work(job)->options.top_k ?: count), answer);
    onnxd_free(classes);
    return error;
}

static Status answer_classes(Job *job, const PipelineItem *item, const ItemOutput *logits,
                             PipelineAnswer *answer) {
    const PipelineOptions *options = &pipeline_work(job)->options;
    size_t count = logits->width;
    float *scores;
    (void)item;
    if (logits->rows != 1)
        return invalid_model("the model gave %zu rows of scores for one input", logits->rows);
    TRY(labels_check(pipeline_of(job), count));
    TRY(MEMORY_NEW(job->budget, scores, count));
    scores_of(options->function ?: count == 1 ? SCORES_SIGMOID : SCORES_SOFTMAX, logits->data, count, scores);
    Status error = options->wants_relevance
                       ? keep_classes(job, &(ScoredClass){scores[count - 1], count - 1}, 1, answer)
                       : rank_classes(job, scores, count, answer);
    onnxd_free(scores);
    return error;
}

const PipelineHead reranking_head = {&text_medium, recognize_reranker, open_classes, text_prompt_choose,
                                     answer_classes};
const PipelineHead text_classes_head = {&text_medium, recognize_text, open_classes, text_prompt_choose,
                                        answer_classes};
const PipelineHead photo_classes_head = {&photo_medium, recognize_photo, open_classes, NULL, answer_classes};
