#include "server/tasks/rows/answers.h"
#include "server/tasks/pipelines/pipelines.h"

/* A classifier with more labels gives only its best one. */
enum { MOST_SCORE_COLUMNS = 100, MOST_PARTS = 4 };

static const int64_t any_rows[] = {-1};
static const onnxd_port pair_ports[] = {{"query", {ONNXD_STRING}, 1, any_rows},
                                        {"text", {ONNXD_STRING}, 1, any_rows}};
static const onnxd_port photo_port = {"file", {ONNXD_STRING}, 1, any_rows};

void answers_choose_ports(const Task *task, FeatureSet *features) {
    if (!task_takes_texts(task) && !task_takes_photos(task))
        return;
    features->is_for_pipeline = true;
    features->port_count = task == &reranking_task ? 2 : 1;
    features->ports = task_takes_photos(task)   ? &photo_port
                      : task == &reranking_task ? pair_ports
                                                : pair_ports + 1;
}

static bool lists_all_scores(const Job *job) {
    size_t labels = pipeline_facts(job->target.instance).label_count;
    return job->task == &text_classification_task && labels > 1 && labels <= MOST_SCORE_COLUMNS;
}

Status answers_submit(RowSet *rows) {
    Job *job = rows->job;
    TRY(pipeline_begin(job, NULL, rows->count));
    PipelineWork *work = pipeline_work(job);
    for (size_t i = 0; i < rows->count; i++) {
        work->inputs[i].data = ((const String *)rows->inputs[0].elements.data)[i];
        if (rows->features->port_count > 1)
            work->inputs[i].second = ((const String *)rows->inputs[1].elements.data)[i];
    }
    if (rows->wants_columns) {
        work->options.top_k = lists_all_scores(job) ? 0 : work->options.top_k;
        work->options.wants_relevance = job->task == &reranking_task;
    }
    return OK;
}

static void release_tensor(void *tensor) {
    onnxd_value_release(tensor);
}

/* Its strings are not sealed, since the answers outlast it. */
static Status new_tensor(Job *job, onnxd_dtype dtype, size_t rows, size_t width, onnxd_value **tensor) {
    TRY(onnxd_tensor_new(job->budget, dtype, 2, (int64_t[]){(int64_t)rows, (int64_t)width}, tensor));
    return arena_defer(&job->arena, release_tensor, *tensor);
}

static Status add_part(Job *job, Results *results, const char *name, onnxd_dtype dtype, size_t width,
                       void **elements) {
    onnxd_value *tensor;
    TRY(new_tensor(job, dtype, results->rows, width, &tensor));
    results->parts[results->count++] = (ResultPart){name, tensor, width};
    results->width += width;
    *elements = onnxd_tensor_data(tensor);
    return OK;
}

static Status add_vectors(Job *job, const PipelineAnswer *answers, Results *results) {
    size_t width = answers->count;
    void *vectors;
    TRY(add_part(job, results, "embedding", ONNXD_FLOAT, width, &vectors));
    for (size_t row = 0; row < results->rows; row++)
        memcpy((float *)vectors + row * width, answers[row].vector, width * sizeof(float));
    return OK;
}

static Status add_best(Job *job, const PipelineAnswer *answers, Results *results) {
    void *labels = NULL, *scores;
    if (job->task != &reranking_task)
        TRY(add_part(job, results, "label", ONNXD_STRING, 1, &labels));
    TRY(add_part(job, results, "score", ONNXD_FLOAT, 1, &scores));
    for (size_t row = 0; row < results->rows; row++) {
        if (labels)
            ((String *)labels)[row] = answers[row].findings->label;
        ((float *)scores)[row] = answers[row].findings->score;
    }
    return OK;
}

static Status add_all_scores(Job *job, const PipelineAnswer *answers, Results *results) {
    PipelineFacts facts = pipeline_facts(job->target.instance);
    onnxd_value *labels;
    void *elements;
    TRY(new_tensor(job, ONNXD_STRING, 1, facts.label_count, &labels));
    memcpy(onnxd_tensor_data(labels), facts.labels, facts.label_count * sizeof *facts.labels);
    TRY(add_part(job, results, "scores", ONNXD_FLOAT, facts.label_count, &elements));
    results->parts[results->count - 1].labels = labels;
    float *score = elements;
    for (const PipelineAnswer *answer = answers; answer < answers + results->rows; answer++) {
        for (size_t i = 0; i < facts.label_count; i++) {
            size_t rank = 0;
            while (rank + 1 < answer->count && !string_equal(answer->findings[rank].label, facts.labels[i]))
                rank++;
            *score++ = answer->findings[rank].score;
        }
    }
    return OK;
}

static Status add_cuts(Job *job, const PipelineAnswer *answers, Results *results) {
    void *cuts;
    TRY(add_part(job, results, "truncated", ONNXD_BOOL, 1, &cuts));
    for (size_t row = 0; row < results->rows; row++)
        ((uint8_t *)cuts)[row] = answers[row].was_cut;
    return OK;
}

Status answers_results(Job *job, Results *results) {
    const PipelineAnswer *answers = pipeline_work(job)->answers;
    bool finds_entities = job->task == &token_classification_task;
    TRY(ARENA_NEW(&job->arena, results->parts, MOST_PARTS));
    if (finds_entities || job->task == &object_detection_task) {
        results->parts[results->count++] = (ResultPart){finds_entities ? "entities" : "objects", .width = 1};
        results->width++;
    } else {
        TRY((job->task == &embeddings_task ? add_vectors : add_best)(job, answers, results));
    }
    if (lists_all_scores(job))
        TRY(add_all_scores(job, answers, results));
    return task_takes_texts(job->task) ? add_cuts(job, answers, results) : OK;
}
