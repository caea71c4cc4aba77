/* The rows of the task table: opening a pipeline, and starting a job on it. */
#include "server/tasks/pipelines/pipeline.h"

static const struct {
    const Task *task;
    const PipelineHead *head;
} heads[] = {
    {&embeddings_task, &embeddings_head},
    {&reranking_task, &reranking_head},
    {&text_classification_task, &text_classes_head},
    {&token_classification_task, &entities_head},
    {&image_classification_task, &photo_classes_head},
    {&object_detection_task, &objects_head},
};

static const PipelineHead *head_of(const Task *task) {
    for (size_t i = 0; i < COUNT_OF(heads); i++)
        if (heads[i].task == task)
            return heads[i].head;
    return NULL;
}

bool task_takes_texts(const Task *task) {
    return head_of(task) && head_of(task)->medium == &text_medium;
}

bool task_takes_photos(const Task *task) {
    return head_of(task) && head_of(task)->medium == &photo_medium;
}

static bool holds_reals(const onnxd_port *port) {
    onnxd_dtype dtype = port->type.dtype;
    return port_is_tensor(port) && (dtype == ONNXD_FLOAT || dtype == ONNXD_FLOAT16 ||
                                    dtype == ONNXD_BFLOAT16 || dtype == ONNXD_DOUBLE);
}

bool pipeline_take_output(Pipeline *pipeline, const char *const *names, int rank, bool is_per_token) {
    const onnxd_signature *signature = onnxd_model_signature(pipeline->model);
    size_t count = signature->output_count, found = count;
    for (; *names && found == count; names++)
        found = port_find(signature->outputs, count, string_of(*names));
    for (size_t i = 0; rank && i < count && found == count; i++)
        if (holds_reals(&signature->outputs[i]) && (signature->outputs[i].rank == rank || count == 1))
            found = i;
    if (found == count || !holds_reals(&signature->outputs[found]))
        return false;
    int declared = signature->outputs[found].rank;
    if (rank && declared >= 0 && declared != rank)
        return false;
    pipeline->outputs[pipeline->output_count++] = (PipelineOutput){found, is_per_token};
    pipeline->wanted[found] = true;
    return true;
}

size_t pipeline_output_width(const Pipeline *pipeline, size_t output) {
    const onnxd_port *port = &onnxd_model_signature(pipeline->model)->outputs[pipeline->outputs[output].port];
    return port->rank > 1 ? (size_t)MAX(port->dims[port->rank - 1], 0) : 0;
}

static void close_pipeline(void *state) {
    Pipeline *pipeline = state;
    onnxd_budget *budget = pipeline->arena.budget;
    arena_free(&pipeline->arena);
    onnxd_budget_release(budget);
    free(pipeline);
}

static Status fill_pipeline(Pipeline *pipeline, TaskOpening *opening) {
    const onnxd_signature *signature = onnxd_model_signature(opening->model);
    const PipelineHead *head = head_of(opening->task);
    *pipeline = (Pipeline){.medium = head->medium, .head = head, .model = opening->model};
    if (!head->medium->suits(signature))
        return invalid_model("the model has no input for a %s", head->medium->noun);
    TRY(onnxd_budget_new(SIZE_MAX, opening->arena->budget, &pipeline->arena.budget));
    TRY(ARENA_NEW(&pipeline->arena, pipeline->wanted, signature->output_count));
    TRY(head->open(pipeline, opening->folder));
    return head->medium->open(pipeline, opening->folder);
}

static Status open_pipeline(TaskOpening *opening) {
    const PipelineHead *head = head_of(opening->task);
    bool is_mine = task_is_stated(opening);
    Status error = !is_mine && head->medium->suits(onnxd_model_signature(opening->model))
                       ? head->recognize(opening->folder, &is_mine)
                       : OK;
    if (error)
        opening->task = NULL;
    if (error || !is_mine)
        return task_excuse(opening, error);
    Pipeline *pipeline = calloc(1, sizeof *pipeline);
    if (!pipeline)
        return out_of_memory();
    if ((error = fill_pipeline(pipeline, opening))) {
        close_pipeline(pipeline);
        return task_excuse(opening, onnxd_error_wrap(error, "%s", opening->task->name));
    }
    opening->state = pipeline;
    opening->close = close_pipeline;
    opening->resident_bytes = onnxd_budget_used(pipeline->arena.budget);
    return OK;
}

Status pipeline_check(const Instance *instance, const Task *wanted) {
    const Task *own = instance->task;
    if (instance->task_problem && (!wanted || !own || own == wanted))
        return invalid_input("this model takes only tensors: %s", instance->task_problem);
    if (!own)
        return invalid_input("this model takes only tensors: its folder names no task (--task)");
    if (wanted ? own != wanted : !head_of(own))
        return invalid_input("this model is for %s, and this route is for %s", own->name,
                             wanted ? wanted->name : "other tasks");
    return OK;
}

Status pipeline_begin(Job *job, const Task *wanted, size_t count) {
    TRY(pipeline_check(job->target.instance, wanted));
    const char *noun = pipeline_of(job)->medium->noun;
    if (!count)
        return invalid_input("the request has no %s", noun);
    if (count > MOST_PIPELINE_INPUTS)
        return too_large("a request may have %d %ss, and this has %zu", MOST_PIPELINE_INPUTS, noun, count);
    TRY(job_choose_task(job, job->target.instance->task));
    PipelineWork *work = pipeline_work(job);
    TRY(ARENA_NEW(&job->arena, work->inputs, count));
    TRY(ARENA_NEW(&job->arena, work->answers, count));
    TRY(ARENA_NEW(&job->arena, work->items, count));
    for (size_t i = 0; i < count; i++)
        work->items[i].index = i;
    work->count = count;
    work->options = pipeline_of(job)->defaults;
    job->rows = (int64_t)count;
    return OK;
}

PipelineFacts pipeline_facts(const Instance *instance) {
    return ((const Pipeline *)instance->task_state)->facts;
}

#define PIPELINE_TASK(task_name)                                                                        \
    {                                                                                                   \
        task_name, open_pipeline,                                                                       \
            .work_size = sizeof(PipelineWork), .prepare = pipeline_prepare, .keeps_body = true,         \
            .join = pipeline_join, .begin_step = pipeline_begin_step, .end_step = pipeline_end_step,    \
            .event_size = pipeline_event_size, .results = pipeline_results, .release = pipeline_release \
    }

const Task embeddings_task = PIPELINE_TASK("embeddings");
const Task reranking_task = PIPELINE_TASK("reranking");
const Task text_classification_task = PIPELINE_TASK("text-classification");
const Task token_classification_task = PIPELINE_TASK("token-classification");
const Task image_classification_task = PIPELINE_TASK("image-classification");
const Task object_detection_task = PIPELINE_TASK("object-detection");
