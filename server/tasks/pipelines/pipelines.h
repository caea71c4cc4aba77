/* The tasks that take texts or photos and give one answer for each: a vector, ranked labels, entities or
 * boxes. This is all that a protocol or a command needs of them:
 *
 *     decode:  pipeline_begin, then fill in `inputs` and change `options`
 *     event:   read `answers`
 */
#ifndef SERVER_TASKS_PIPELINES_PIPELINES_H
#define SERVER_TASKS_PIPELINES_PIPELINES_H

#include "server/serving/job.h"

enum { MOST_PIPELINE_INPUTS = 8192 };

extern const Task embeddings_task, reranking_task, text_classification_task, token_classification_task,
    image_classification_task, object_detection_task;

typedef struct {
    String data;   /* UTF-8, or a photo's file. It must last as long as the job, as its body does */
    String second; /* of a pair of texts; else its data is NULL */
} PipelineInput;

typedef enum { SCORES_AS_MODEL, SCORES_RAW, SCORES_SIGMOID, SCORES_SOFTMAX } ScoreFunction;
typedef enum { GROUP_NONE, GROUP_SIMPLE, GROUP_FIRST, GROUP_AVERAGE, GROUP_MAX } EntityGrouping;

/* pipeline_begin sets them to the model's own. A task ignores those that are not for it. */
typedef struct {
    bool may_cut, cuts_left; /* a text that is too long */
    int64_t most_tokens;     /* where that is sooner than for the model, or 0 */
    int64_t second_tokens;   /* the most of a pair's second text, or 0 */

    String prompt_name; /* its data is NULL for the default prompt */
    bool normalizes;
    int64_t dimensions; /* 0 for all */

    ScoreFunction function;
    int64_t top_k;        /* 0 for all */
    bool wants_relevance; /* of a reranker: one score for each pair, from 0 to 1 unless SCORES_RAW */

    EntityGrouping grouping;
    const String *ignored_labels;
    size_t ignored_label_count;

    double threshold;
} PipelineOptions;

/* A label with its score, and for an entity or an object where it is. */
typedef struct {
    String label;
    float score;
    union {
        struct {
            String word;
            size_t start, end; /* in code points */
            size_t token;      /* its number, where they are not grouped */
        };
        struct {
            float left, top, right, bottom; /* in pixels of the upright photo */
        };
    };
} Finding;

typedef struct {
    const float *vector;     /* of embeddings */
    const Finding *findings; /* of the others; a classifier's are best first */
    size_t count;            /* of either */
    size_t tokens;
    bool was_cut;
} PipelineAnswer;

typedef struct {
    size_t count;
    PipelineInput *inputs;
    PipelineOptions options;
    PipelineAnswer *answers; /* in the same order. They last until the event is over */

    /* The task's own. Items before `done` have run, and those before `ready` can. */
    struct PipelineItem *items;
    size_t done, taken, ready;
    String prompt;
    size_t unpooled_tokens;
} PipelineWork;

static inline PipelineWork *pipeline_work(const Job *job) {
    return job->work;
}

/* Both take NULL. */
bool task_takes_texts(const Task *task);
bool task_takes_photos(const Task *task);

/* Fails, and says why, unless the model can do `wanted`; NULL stands for any of the tasks above. */
Status pipeline_check(const Instance *instance, const Task *wanted);
/* Does that check, chooses the model's task for the job, and makes room for `count` inputs. */
Status pipeline_begin(Job *job, const Task *wanted, size_t count);

typedef struct {
    size_t most_tokens, step_tokens; /* of one text and of one run; 0 for photos */
    const char *pooling;             /* or NULL */
    const String *labels;
    size_t label_count;
} PipelineFacts;

/* Of a model that passes pipeline_check. */
PipelineFacts pipeline_facts(const Instance *instance);

#endif
