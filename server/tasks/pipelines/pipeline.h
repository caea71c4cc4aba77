/* How the tasks of pipelines.h are put together. A medium (texts.c, photos.c) turns inputs into tensors, a
 * head (embeddings.c, classes.c, entities.c, objects.c) turns outputs into answers, and steps.c, which is the
 * same for all, decides what shares a run. A Pipeline never changes once it is open. */
#ifndef SERVER_TASKS_PIPELINES_PIPELINE_H
#define SERVER_TASKS_PIPELINES_PIPELINE_H

#include "engine/media/photo.h"
#include "server/base/values.h"
#include "server/tasks/common/folder.h"
#include "server/tasks/pipelines/pipelines.h"

enum { MOST_PIPELINE_OUTPUTS = 2, MOST_STEP_UNITS = 8192 };

/* One input, ready to run. */
typedef struct PipelineItem {
    size_t index; /* among the job's inputs */
    size_t units; /* tokens, or patches of 16 by 16 pixels; 0 until it is ready */
    Encoding tokens;
    onnxd_value *pixels;
    PhotoGeometry geometry;
} PipelineItem;

/* One item's share of an output: a row for each token or box, or a single one. */
typedef struct {
    const float *data;
    size_t rows, width;
} ItemOutput;

typedef struct {
    size_t port;
    bool is_per_token;
} PipelineOutput;

typedef enum {
    SHARING_NONE,   /* an item's company could change its answer */
    SHARING_ALIKE,  /* items of one size share a run */
    SHARING_PADDED, /* and those of about one size */
    SHARING_PACKED, /* any do, end to end */
} RunSharing;

typedef struct Pipeline {
    Arena arena; /* its budget is its own */
    const struct PipelineMedium *medium;
    const struct PipelineHead *head;
    onnxd_model *model; /* the instance's, or its packed variant */
    RunSharing sharing;
    PipelineOutput outputs[MOST_PIPELINE_OUTPUTS];
    size_t output_count;
    bool *wanted; /* the same, for each of the model's outputs */
    PipelineOptions defaults;
    PipelineFacts facts;

    struct TextSetup *text;
    PhotoRecipe recipe;
    void *head_state;
} Pipeline;

typedef struct PipelineMedium {
    const char *noun;
    size_t window;      /* how many items of a job are made ready at a time */
    size_t least_units; /* a run of fewer spends its time fetching weights */
    /* By the signature alone, so that other models' folders are not read. */
    bool (*suits)(const onnxd_signature *signature);
    /* After the head's. */
    Status (*open)(Pipeline *pipeline, ModelFolder *folder);
    /* Or NULL. What is quick to tell of any input, before the first is made ready. */
    Status (*check)(const PipelineInput *input);
    /* Several threads may be in this for one job. */
    Status (*prepare)(const Job *job, Checkpoint checkpoint, PipelineItem *item);
    /* What an item adds to a run that `first` leads, or 0 if it cannot be in it. */
    size_t (*units_beside)(const Pipeline *pipeline, const PipelineItem *first, const PipelineItem *item);
    Status (*make_inputs)(const Pipeline *pipeline, const PipelineItem *const *items, size_t count,
                          onnxd_budget *budget, Values *inputs);
} PipelineMedium;

typedef struct PipelineHead {
    const PipelineMedium *medium;
    Status (*recognize)(ModelFolder *folder, bool *is_mine);
    /* Chooses the outputs. */
    Status (*open)(Pipeline *pipeline, ModelFolder *folder);
    /* Or NULL. Checks the job's options, before any input is made ready. */
    Status (*begin)(Job *job);
    /* The outputs hold no NaN. What it keeps goes in the job's arena. */
    Status (*answer)(Job *job, const PipelineItem *item, const ItemOutput *outputs, PipelineAnswer *answer);
} PipelineHead;

extern const PipelineMedium text_medium, photo_medium;
extern const PipelineHead embeddings_head, reranking_head, text_classes_head, entities_head,
    photo_classes_head, objects_head;

static inline const Pipeline *pipeline_of(const Job *job) {
    return job->target.instance->task_state;
}

/* ---- tasks.c ---- */

/* Adds the first output that has one of the names, which end with NULL; or else the first of that rank,
 * unless it is 0. Returns whether there is one. */
bool pipeline_take_output(Pipeline *pipeline, const char *const *names, int rank, bool is_per_token);
/* The declared size of an output's last axis, or 0. */
size_t pipeline_output_width(const Pipeline *pipeline, size_t output);

/* ---- steps.c ---- */

Status pipeline_prepare(Job *job);
Joining pipeline_join(Batch *batch, Job *job);
Status pipeline_begin_step(Batch *batch, onnxd_run **run);
Status pipeline_end_step(Batch *batch, onnxd_run *run);
size_t pipeline_event_size(const Job *job);
Status pipeline_results(Job *job, struct TaskResults *results);
void pipeline_release(Job *job);

/* ---- runs.c ---- */

/* `options` has only its budget and deadline. */
Status pipeline_run_new(const Pipeline *pipeline, const PipelineItem *const *items, size_t count,
                        onnxd_run_options options, onnxd_run **run);

/* Hands out the outputs of such a run, to its items in order. */
typedef struct {
    const Pipeline *pipeline;
    onnxd_value *floats[MOST_PIPELINE_OUTPUTS];
    size_t count, next, tokens_passed;
} OutputReader;

/* Close it also when this fails. */
Status output_reader_open(OutputReader *reader, const Pipeline *pipeline, const onnxd_run *run, size_t count,
                          onnxd_budget *budget);
Status output_reader_next(OutputReader *reader, const PipelineItem *item, ItemOutput *outputs);
void output_reader_close(OutputReader *reader);

/* Fills `count` elements of a tensor of any number type, from number `first` on. */
static inline void convert_into(onnxd_value *tensor, size_t first, onnxd_dtype from, const void *source,
                                size_t count) {
    onnxd_dtype to = onnxd_tensor_dtype(tensor);
    onnxd_convert(from, source, to, (char *)onnxd_tensor_data(tensor) + first * dtype_size(to), count);
}

#endif
