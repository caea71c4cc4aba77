#include "engine/json/number.h"
#include "engine/json/text.h"
#include "server/base/json/value_writer.h"
#include "server/base/words.h"
#include "server/protocols/common/pipeline_json.h"

#include <math.h>

size_t pipeline_begin_reply(Job *job) {
    const PipelineWork *work = pipeline_work(job);
    size_t cut = 0;
    for (size_t i = 0; i < work->count; i++)
        cut += work->answers[i].was_cut;
    if (cut)
        reply_header(job, "X-Truncated-Inputs", digits_of((int64_t)cut).text);
    return cut;
}

size_t pipeline_token_count(const Job *job) {
    const PipelineWork *work = pipeline_work(job);
    size_t tokens = 0;
    for (size_t i = 0; i < work->count; i++)
        tokens += work->answers[i].tokens;
    return tokens;
}

void write_score(Buffer *out, float score) {
    char text[NUMBER_ROOM];
    buffer_append(out, text, float_write(text, score) - text);
}

static void write_finding(Buffer *out, const Job *job, const Finding *finding) {
    bool is_entity = job->task == &token_classification_task;
    bool is_token = is_entity && pipeline_work(job)->options.grouping == GROUP_NONE;
    buffer_text(out, is_token ? "{\"entity\":" : is_entity ? "{\"entity_group\":" : "{\"label\":");
    json_write_string(out, finding->label);
    buffer_text(out, ",\"score\":");
    write_score(out, finding->score);
    if (is_token)
        buffer_format(out, ",\"index\":%zu", finding->token);
    if (is_entity) {
        buffer_text(out, ",\"word\":");
        json_write_string(out, finding->word);
        buffer_format(out, ",\"start\":%zu,\"end\":%zu", finding->start, finding->end);
    }
    if (job->task == &object_detection_task) /* adding 0 turns -0 into 0 */
        buffer_format(out, ",\"box\":{\"xmin\":%.0f,\"ymin\":%.0f,\"xmax\":%.0f,\"ymax\":%.0f}",
                      truncf(finding->left) + 0, truncf(finding->top) + 0, truncf(finding->right) + 0,
                      truncf(finding->bottom) + 0);
    buffer_char(out, '}');
}

void pipeline_write_findings(Buffer *out, const Job *job, const PipelineAnswer *answer) {
    buffer_char(out, '[');
    for (size_t i = 0; i < answer->count; i++) {
        buffer_text(out, i ? "," : "");
        write_finding(out, job, &answer->findings[i]);
    }
    buffer_char(out, ']');
}

void pipeline_write_answer(Job *job, const PipelineAnswer *answer) {
    if (job->task == &embeddings_task)
        json_write_array(&job->reply, ONNXD_FLOAT, answer->vector, answer->count, 0);
    else
        pipeline_write_findings(&job->reply, job, answer);
}

void pipeline_write_answers(Job *job) {
    const PipelineWork *work = pipeline_work(job);
    buffer_char(&job->reply, '[');
    for (size_t i = 0; i < work->count; i++) {
        buffer_text(&job->reply, i ? "," : "");
        pipeline_write_answer(job, &work->answers[i]);
    }
    buffer_char(&job->reply, ']');
}

static int more_relevant_first(const void *left, const void *right, void *user) {
    const PipelineAnswer *answers = user;
    size_t i = *(const size_t *)left, j = *(const size_t *)right;
    float a = answers[i].findings->score, b = answers[j].findings->score;
    return a != b ? (a < b) - (a > b) : (i > j) - (i < j);
}

Status pipeline_rank_documents(Job *job, size_t **order) {
    const PipelineWork *work = pipeline_work(job);
    TRY(ARENA_NEW(&job->arena, *order, work->count));
    for (size_t i = 0; i < work->count; i++)
        (*order)[i] = i;
    qsort_r(*order, work->count, sizeof **order, more_relevant_first, work->answers);
    return OK;
}
